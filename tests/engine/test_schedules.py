"""Seeded schedules of faults, kills, freezes and revisions, with two runners, against the simulator's ledger."""

import os
import random
from dataclasses import replace

import pytest

from batchkit.simulator import Faults
from batchkit.store import steps
from tests.engine.mortals import attempt, audit, mortal
from tests.lab import MODELS, ladder

SCHEDULES = int(os.environ.get("SCHEDULES", "12"))  # For each database. SCHEDULES=500 runs it at length.
GROUP = 12
LEASE = 0.3
EVENTS = (
    "rate_limited", "server_error", "create_accepted_500", "create_accepted_dropped", "create_refused_500",
    "stranger_at_create", "upload_not_found", "batch_not_found", "expire", "cancel_outside", "stall",
    "no_output_file", "wrong_counts", "download_broken", "delete_fails",
)  # fmt: skip
SHARES = ("line_error", "line_status_0", "line_missing", "line_not_json", "line_repeated", "line_unknown")


class Schedule:
    def __init__(self, lab, engines, seed):
        self.lab, self.engines, self.rng = lab, engines, random.Random(seed)
        self.running = []  # A frozen engine stays here while the other one runs.
        rng = self.rng
        self.grid = ladder(rng.sample(list(MODELS), 1), rng.randint(1, 3), rng.randint(1, 4), name=f"study{seed}")
        self.grid["execution"] = {"max_attempts": rng.randint(1, 3), "stall_after": "0.2s"}
        self.budget = rng.choice([None, None, 0.003, 0.02])
        self.first_entry = len(lab.sim.ledger.entries)
        lab.sim.config.batch_seconds = rng.choice([0, 0.03, 0.1])
        self.study = lab.submit(self.grid, budget=self.budget)

    def step(self, engine, longest_jump):
        """Run one due step, or let time pass until one is due."""
        with self.lab.store.read() as tx:
            pending = steps.pending(tx)
        if due := [step for step in pending if step.due]:
            self.running.append(engine)
            attempt(lambda: engine.run(self.rng.choice(due).id))
            self.running.pop()
            engine.store.dead = False  # Its successor starts.
        elif pending:
            soonest = min(step.lease_until if step.owner else step.due_at for step in pending)
            self.lab.clock.time += min(max(soonest - self.lab.store.now(), 0) + 1e-3, longest_jump)

    def at(self, point):
        if not self.running:
            return
        engine, dice = self.running[-1], self.rng.random()
        if dice < 0.02 and point != "before request":
            engine.store.dead = True
        elif dice > 0.96 and point != "before commit" and len(self.running) == 1:
            # A request may outlast its sender's lease, but not its timeout. A process may sleep for any time.
            jump = 0.2 if point == "before request" else 30
            self.lab.clock.time += LEASE + self.rng.uniform(0, jump)
            for _ in range(self.rng.randint(1, 8)):
                self.step(self.engines[engine is self.engines[0]], jump)

    def fault(self):
        rng = self.rng
        faults = dict.fromkeys(rng.sample(EVENTS, 2), 1) | {rng.choice(SHARES): 0.3}
        extras = [{}, {}, {"credit_out": "usual"}, {"queue_tokens": 100}, {"queue_batches": 1}, {"list_delay": 1}]
        self.lab.sim.config.faults = Faults(**faults, **rng.choice(extras), stall_seconds=3)

    def revise(self):
        rng, grid = self.rng, self.grid
        change = rng.choice(["replicates", "model", "reword", "branch", "judge"])
        if change == "replicates":
            grid["replicates"] = rng.randint(1, 4)
        elif change == "model":
            grid["models"] = list(dict.fromkeys([rng.choice(grid["models"]), rng.choice(list(MODELS.values()))]))
        elif change == "reword":
            grid["turns"][rng.choice([0, -1])] = {"user": f"Write it in style {rng.randint(1, 2)}."}
        elif change == "branch" and not any("branch" in turn for turn in grid["turns"]):
            grid["turns"].append({"branch": "end", "arms": {"none": [], "more": [{"user": "{{ end }}, please."}]}})
        else:
            judge = {"models": [MODELS["groq"]], "prompt": "Is this kind?\n{{ reply }}", "answer": "boolean"}
            grid["measures"] = {"kind": {"judge": judge}}
        self.lab.submit(grid, budget=self.budget)

    def play(self):
        rng, study, ledger = self.rng, self.study, self.lab.sim.ledger
        for _ in range(45):
            dice = rng.random()
            if dice < 0.12:
                self.fault()
            elif dice < 0.16:
                self.revise()
            elif dice < 0.2:
                rng.choice([study.cancel, study.resume, study.resume, study.retry])()
            else:
                self.step(rng.choice(self.engines), 30)
        self.lab.sim.config.faults = Faults()
        self.lab.drive()
        spent = sum(entry.cost_usd for entry in ledger.entries[self.first_entry :])
        assert self.budget is None or spent <= self.budget
        study.resume(100).retry()
        self.lab.drive()
        status = study.status()
        assert (status["state"], status["calls"]["done"]) == ("done", self.lab.plan(self.grid).calls), status
        assert status["reserved_usd"] == 0
        audit(self.lab, study, ledger.entries[self.first_entry :])
        self.lab.assert_own_histories(study)


@pytest.mark.parametrize("first", range(0, SCHEDULES, GROUP))
def test_any_schedule_pays_once_and_keeps_every_reply(lab, first):
    lab.settings = replace(lab.settings, lease_seconds=LEASE)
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
