"""Seeded schedules of faults, kills, signals, freezes and revisions, with two runners, against the ledger."""

import math
import os
import random
import threading
from dataclasses import replace

import pytest

from batchkit.simulator import Faults
from batchkit.store import batches, steps
from tests.engine.mortals import attempt, audit, audit_tools, mortal, python_tool
from tests.lab import EVERY_HOST, MODELS, ladder

SCHEDULES = int(os.environ.get("SCHEDULES", "12"))  # For each database. SCHEDULES=500 runs it at length.
GROUP = 12
LEASE = 0.3
EVENTS = (
    "rate_limited", "server_error", "create_accepted_500", "create_accepted_dropped", "create_refused_500",
    "stranger_at_create", "upload_not_found", "batch_not_found", "expire", "cancel_outside", "stall",
    "no_output_file", "wrong_counts", "download_broken", "delete_fails", "keep_alive", "zero_usage", "few_choices",
)  # fmt: skip
SHARES = ("line_error", "line_status_0", "line_missing", "line_not_json", "line_repeated", "line_unknown")
BILLED_FOR_NOTHING = ("live_billed_504", "live_billed_dropped", "aborted", "no_choices")
# Models that give several answers to one request or cache shared text, each with enough samples for that to begin.
SAMPLED = (
    (EVERY_HOST["azure"], 5),
    ("openai/gpt-5.6-terra", 16),
    (EVERY_HOST["mistral"], 10),
    ("anthropic/claude-sonnet-4-6", 52),
)
SKEWS = (0, 7200, -7200)
RULE = """
    import pathlib, time
    def measure(**_):
        mood = pathlib.Path(__file__).with_name("mood").read_text()
        time.sleep(60 if mood == "hangs" else 0)
        return 1 / (mood != "raises")
"""


class Schedule:
    def __init__(self, lab, engines, seed):
        self.lab, self.engines, self.rng = lab, engines, random.Random(seed)
        self.running = []  # A frozen engine stays here while the other one runs.
        rng = self.rng
        self.freezing = threading.Lock()
        self.cut_off = set()  # The live calls that were in flight at a kill or a freeze.
        self.billed_for_nothing = 0
        provider = rng.choice(list(MODELS.values()))
        on_endpoint = {"id": "local/small", "price": {"input": 0.5, "output": 2}}
        model = rng.choice([provider, provider, provider, {"id": provider, "batch": False}, on_endpoint])
        self.grid = ladder([model], rng.randint(1, 3), rng.randint(1, 4), name=f"study{seed}")
        self.grid["endpoints"] = lab.endpoint(concurrency=2)
        if rng.random() < 0.25:
            self.grid["measures"] = {"rule": {"python": "moody"}}
            self.grid["turns"] += [{"user": "And then?", "when": "measures.rule"}, {"user": "Thank you."}]
        self.loop = None
        if seed % 3 == 1:
            self.add_loop(rng.choice(["self", {"id": MODELS["groq"], "batch": False}, MODELS["openai"]]))
        self.probe = None
        if seed % 3 == 2:
            self.add_samples(*SAMPLED[seed // 3 % len(SAMPLED)])
        if seed % 4 == 0:
            self.grid |= python_tool(lab) | {"replicates": min(self.grid["replicates"], 2)}
        lab.write(rng.choice(["works", "raises", "hangs"]), "mood")
        self.grid["execution"] = {"max_attempts": rng.randint(1, 3), "stall_after": "0.2s"}
        self.budget = rng.choice([None, None, 0.003, 0.02])
        if self.budget and self.probe:
            self.budget *= 40
        if self.budget and seed % 2:
            self.budget = {"usd": self.budget, "hard": False}
        self.may_spend = 0
        self.first_entry = len(lab.sim.ledger.entries)
        lab.sim.config.batch_seconds = rng.choice([0, 0.03, 0.1])
        self.study = lab.submit(self.grid, budget=self.budget, trust=True, approve=self.note_plan)

    def note_plan(self, plan):
        """Every revision may have calls in flight, so what each could pass a soft budget by adds up."""
        self.may_spend = (self.may_spend or plan.budget_usd or math.inf) + plan.overrun_usd

    def add_loop(self, model):
        """Put a loop in place of the later plain turns. It ends at random, or by a rule that may fail."""
        grid = self.grid
        grid["actors"] = {"caller": {"model": model, "system": "You are a customer.", "params": {"max_tokens": 300}}}
        until = "measures.rule and measures.over" if "measures" in grid else "measures.over"
        grid["measures"] = grid.get("measures", {}) | {"over": {"match": "Goodbye|Thanks|week", "part": "user"}}
        self.loop = {"repeat": 3, "until": until, "user": {"by": "caller"}}
        grid["turns"] = [self.loop, grid["turns"][-1]]

    def add_samples(self, model, samples):
        """Ask a question many times, after a conversation that is long enough to cache."""
        self.probe = {"user": "Do you agree?", "options": ["I do", "I do not"], "samples": samples}
        self.grid |= {"models": [model], "replicates": 3, "probes": {"agrees": self.probe}}
        self.grid["system"] += " Be clear, true and kind." * 180
        config = self.lab.sim.config
        config.cache_hit_1h = config.cache_hit_openai = self.rng.choice([0, 0.9, 0.9])

    def step(self, engine, longest_jump):
        """Run one due step, or let time pass until one is due."""
        with self.lab.store.read() as tx:
            pending = steps.pending(tx)
        if due := [step for step in pending if step.due]:
            self.running.append(engine)
            attempt(lambda: engine.run(self.rng.choice(due).id))
            self.running.pop()
            if engine.store.dead:
                self.note_cut_off()
            engine.store.dead = False  # Its successor starts.
            engine.stopping.clear()
        elif pending:
            soonest = min(step.lease_until if step.owner else step.due_at for step in pending)
            self.lab.clock.time += min(max(soonest - self.lab.store.now(), 0) + 1e-3, longest_jump)

    def note_cut_off(self):
        with self.lab.store.read() as tx:
            self.cut_off |= {batch.id for batch in batches.open_in(tx, self.study.id) if batch.state == "live"}

    def at(self, point):
        if not (running := list(self.running)):
            return
        engine, dice = running[-1], self.rng.random()
        if dice < 0.02 and point != "before request":
            engine.store.dead = True
        elif 0.02 <= dice < 0.04:
            engine.stopping.set()  # All that Ctrl-C, a termination or a hang-up does.
        elif dice > 0.96 and point != "before commit" and len(running) == 1 and self.freezing.acquire(blocking=False):
            # A request may outlast its sender's lease, but not its timeout. A process may sleep for any time.
            jump = 0.2 if point == "before request" else 30
            self.lab.clock.time += LEASE + self.rng.uniform(0, jump)
            for _ in range(self.rng.randint(1, 8)):
                self.note_cut_off()
                self.step(self.engines[engine is self.engines[0]], jump)
            self.freezing.release()

    def fault(self):
        rng = self.rng
        faults = dict.fromkeys(rng.sample(EVENTS, 2), 1) | {rng.choice(SHARES): 0.3}
        extras = [{}, {}, {"credit_out": "usual"}, {"queue_tokens": 100}, {"queue_batches": 1}, {"list_delay": 1}]
        extras += [{"refuses_n": True}] if self.probe else []
        self.set_faults(**faults, **rng.choice(extras), **{rng.choice(BILLED_FOR_NOTHING): 1}, stall_seconds=3)
        self.lab.write(rng.choice(["works", "raises", "hangs"]), "mood")

    def set_faults(self, **faults):
        """Replace the faults. Once none is left, the count is of those that struck."""
        config = self.lab.sim.config
        for name in BILLED_FOR_NOTHING:
            self.billed_for_nothing += faults.get(name, 0) - getattr(config.faults, name)
        config.faults = Faults(**faults)

    def revise(self):
        rng, grid = self.rng, self.grid
        change = rng.choice(["replicates", "model", "reword", "branch", "judge"])
        if self.loop and rng.random() < 0.5:
            self.loop["repeat"] = rng.randint(1, 5)
        elif self.probe and rng.random() < 0.5:
            self.probe["samples"] = max(self.probe["samples"] + rng.randint(-3, 5), 2)
        elif change == "replicates":
            grid["replicates"] = rng.randint(1, 4)
        elif change == "model":
            kept = rng.choice(grid["models"])
            grid["models"] = [kept, rng.choice([model for model in MODELS.values() if model not in str(kept)])]
        elif change == "reword":
            grid["turns"][rng.choice([0, -1])] = {"user": f"Write it in style {rng.randint(1, 2)}."}
        elif change == "branch" and not any("branch" in turn for turn in grid["turns"]):
            grid["turns"].append({"branch": "end", "arms": {"none": [], "more": [{"user": "{{ end }}, please."}]}})
        else:
            judge = {"models": [MODELS["groq"]], "prompt": "Is this kind?\n{{ reply }}", "answer": "boolean"}
            grid["measures"] = grid.get("measures", {}) | {"kind": {"judge": judge}}
        self.lab.submit(grid, budget=self.budget, approve=self.note_plan)

    def outlast_leases(self):
        """A dead process's lease is longer by however far the clock has been set back since."""
        with self.lab.store.read() as tx:
            ends = [step.lease_until for step in steps.pending(tx) if step.owner]
        self.lab.clock.time = max([self.lab.clock.time, *ends])

    def play(self):
        rng, study, ledger = self.rng, self.study, self.lab.sim.ledger
        for _ in range(45):
            dice = rng.random()
            if dice < 0.12:
                self.fault()
            elif dice < 0.16:
                self.revise()
            elif dice < 0.17:
                self.lab.clock.set_back(7200)
            elif dice < 0.21:
                rng.choice([study.cancel, study.resume, study.resume, study.retry])()
            else:
                self.step(rng.choice(self.engines), 30)
        self.set_faults()
        self.lab.write("works", "mood")
        self.outlast_leases()
        self.lab.drive()
        spent = sum(entry.cost_usd for entry in ledger.entries[self.first_entry :])
        assert spent <= self.may_spend
        study.resume(100).retry()
        self.lab.drive()
        status = study.status()
        planned = self.lab.plan(self.grid)
        assert (status["state"], planned.new_calls) == ("done", 0), status
        assert status["calls"]["done"] == (status["calls"]["total"] if self.loop else planned.calls), status
        assert {each["state"] for each in study.transcripts()} == {"done"}
        assert status["reserved_usd"] == 0
        audit(self.lab, study, ledger.entries[self.first_entry :])
        needed = sum(row["outcome"] == "ok" for row in self.lab.rows(study, "calls"))
        billed = len(ledger.entries) - self.first_entry
        assert billed <= needed + len(self.cut_off) + self.billed_for_nothing
        if "tools" in self.grid:
            audit_tools(self.lab, study, ledger.entries[self.first_entry :])
        else:
            self.lab.assert_own_histories(study)


@pytest.mark.parametrize("first", range(0, SCHEDULES, GROUP))
def test_any_schedule_pays_once_and_keeps_every_reply(lab, first, monkeypatch):
    monkeypatch.syspath_prepend(lab.folder)
    monkeypatch.setenv("BATCHKIT_FUNCTION_SECONDS", "0.5")
    lab.install_function("moody", RULE)
    lab.sim.config.compat_price = (0.5, 2)
    skew = SKEWS[(first // GROUP + lab.store.postgres + 1) % len(SKEWS)]
    lab.sim.config.clock = lambda: lab.clock.true_time() + skew
    lab.settings = replace(lab.settings, lease_seconds=LEASE, function_seconds=0.5)
    lab.workspace.settings = lab.engine.settings = replace(lab.engine.settings, function_seconds=0.5)
    engines = [mortal(lab, "one"), mortal(lab, "two")]
    for seed in range(first, min(first + GROUP, SCHEDULES)):
        print("seed", seed := seed + 100_000 * lab.store.postgres)
        schedule = Schedule(lab, engines, seed)
        for engine in engines:
            engine.store.at = schedule.at
        lab.sim.config.before_request = lambda *_, schedule=schedule: schedule.at("before request")
        lab.sim.config.after_request = lambda *_, schedule=schedule: schedule.at("after request")
        schedule.play()
    for engine in engines:
        engine.store.close()
