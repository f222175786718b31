"""A store, a simulator and a clock, wired together as a researcher would have them."""

import io
import json
import os
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from textwrap import dedent

import pytest

from batchkit import Settings, Workspace, build, load
from batchkit.engine.core import Engine
from batchkit.store import calls, steps, studies
from batchkit.store.database import Store

MODELS = {
    "anthropic": "anthropic/claude-haiku-4-5",
    "openai": "openai/gpt-5.4-mini",
    "google": "google/gemini-3.1-flash-lite",
    "groq": "groq/openai/gpt-oss-120b",
}
MORE_WITH_BATCHES = {
    "openrouter": "openrouter/anthropic/claude-haiku-4.5",
    "mistral": "mistral/mistral-small-latest",
    "azure": "azure/gpt-5.4-mini-batch",
}
LIVE_ONLY = {
    "deepseek": "deepseek/deepseek-v4-flash",
    "xai": "xai/grok-4.3",
    "together": "together/meta-llama/Llama-3.3-70B-Instruct-Turbo",
    "fireworks": "fireworks/accounts/fireworks/models/gpt-oss-120b",
    "ollama": "ollama/llama3.2",
}
EVERY_HOST = MODELS | MORE_WITH_BATCHES | LIVE_ONLY
POLL = 0.02


def ladder(models=("anthropic",), turns=3, replicates=4, **more):
    """A plain grid. A provider's name stands for one of its models."""
    return {
        "name": "study",
        "models": [EVERY_HOST.get(model, model) if isinstance(model, str) else model for model in models],
        "params": {"max_tokens": 300},
        "replicates": replicates,
        "system": "You are a writing assistant.",
        "turns": [{"user": f"Write part {number}."} for number in range(1, turns + 1)],
    } | more


class Clock:
    """Stands still until it is moved, so that tests neither wait nor depend on the machine's speed."""

    def __init__(self):
        self.time = time.time()
        self.behind = 0

    def __call__(self):
        return self.time

    def set_back(self, seconds):
        self.time -= seconds
        self.behind += seconds

    def true_time(self):
        return self.time + self.behind


class Lab:
    def __init__(self, sim, database_url, folder):
        self.sim, self.folder, self.clock = sim, folder, Clock()
        self.environ = dict(sim.env())
        self.settings = Settings(database_url, poll_seconds=POLL, environ=self.environ)
        self.workspace = Workspace(self.settings)
        self.store = self.workspace.store = Store(database_url, self.clock)
        self.engine = Engine(self.store, self.settings)
        sim.config.clock = self.clock

    def endpoint(self, **more):
        """The `endpoints` section for a compatible server called `local`."""
        return {"local": {"base_url": f"{self.sim.url}/compat/local/v1", **more}}

    def write(self, text, name="grid.yaml"):
        path = self.folder / name
        path.write_text(json.dumps(text) if isinstance(text, dict) else dedent(text), encoding="utf-8")
        return path

    def design(self, grid):
        """From a dict, YAML text or a path."""
        if isinstance(grid, dict):
            return build(grid, self.folder)
        return load(self.write(grid) if isinstance(grid, str) else grid)

    def plan(self, grid, **options):
        return self.workspace.plan(self.design(grid), **options)

    def submit(self, grid, **options):
        return self.workspace.submit(self.design(grid), **options)

    def run(self, grid, **options):
        study = self.submit(grid, **options)
        self.drive()
        return study

    def drive(self, until=lambda: False, engine=None, limit=5_000):
        """Run due steps one at a time, jumping the clock to the next, until nothing can move or `until()` holds."""
        engine = engine or self.engine
        for _ in range(limit):
            with engine.store.read() as tx:
                pending = steps.pending(tx)
            if until() or all(step.stuck for step in pending):
                return
            if due := [step for step in pending if step.due]:
                engine.run(due[0].id)
            else:
                soonest = min(step.lease_until if step.owner else step.due_at for step in pending)
                self.clock.time += soonest - engine.store.now() + 1e-4
        pytest.fail(f"Still busy after {limit} steps: {[study.status() for study in self.workspace.studies()][-1]}")

    def drive_for(self, seconds, **options):
        end = self.clock() + seconds
        self.drive(until=lambda: self.clock() > end, **options)

    def poll_every(self, seconds):
        """Poll as seldom as a real run does. A wait within a step then also moves the clock, and takes no time."""

        def wait(seconds):
            self.clock.time += seconds
            return False

        self.engine.settings = replace(self.settings, poll_seconds=seconds)
        self.engine.stopping.wait = wait

    def waits(self, since=0):
        """The most batches that ran one after another, of those created since a time."""
        count, free_at = 0, since
        for batch in sorted(self.sim.batches, key=lambda batch: batch.ends_at):
            if batch.created_at >= free_at:
                count, free_at = count + 1, batch.ends_at
        return count

    def unfinished_ranks(self):
        """The places in the order of buying that the store's one study has yet to finish."""
        with self.store.read() as tx:
            (study,) = studies.every(tx)
            return {group.part for group in calls.unfinished(tx, study.id, "rank")}

    def install_function(self, name, code):
        """Make `measure` in this code the Python measure `name`, for processes that have the folder on their path."""
        (self.folder / f"{name}-1.dist-info").mkdir(exist_ok=True)
        self.write(f"Name: {name}\nVersion: 1\n", f"{name}-1.dist-info/METADATA")
        self.write(f"[batchkit.measures]\n{name} = {name}:measure\n", f"{name}-1.dist-info/entry_points.txt")
        self.write(code, f"{name}.py")

    def rows(self, study, table="turns", **options):
        sink = io.BytesIO()
        study.export(table, "jsonl", sink, **options)
        return [json.loads(line) for line in sink.getvalue().splitlines()]

    def assert_exact(self, study):
        """The study is done, each call was billed once and stored once, and the cost is the ledger's."""
        status, ledger = study.status(), self.sim.ledger
        assert (status["state"], status["failures"]) == ("done", [])
        assert status["calls"]["done"] == status["calls"]["total"]
        bought = [row for row in self.rows(study, "calls") if row["outcome"] == "ok"]
        assert len(bought) == len({(row["call"], row["step"]) for row in bought}) == ledger.requests
        assert status["cost_usd"] == pytest.approx(ledger.cost_usd) == sum(row["cost_usd"] for row in bought)

    def assert_own_histories(self, study):
        """Each stored turn is the provider's answer to exactly its conversation so far. For grids without tools."""
        billed = Counter((*map(tuple, entry.messages), ("assistant", entry.text)) for entry in self.sim.ledger.entries)
        so_far = {}
        for row in self.rows(study):
            said = (*so_far.get(row["conversation"], ()), ("user", row["user"]), ("assistant", row["reply"]))
            so_far[row["conversation"]] = said
            assert row["finish"] == "scripted" or billed[said] >= 1

    def process_environment(self, **more):
        """For a real process, which goes by the real clock; so from here on the simulator does too."""
        self.sim.config.clock = self.store._clock = time.time
        own = {"BATCHKIT_DATABASE_URL": self.settings.database_url, "BATCHKIT_POLL_SECONDS": str(POLL)}
        merged = os.environ | self.environ | own | {"XDG_DATA_HOME": str(self.folder / "data")} | more
        return {name: value for name, value in merged.items() if value is not None}

    def start(self, *arguments, **variables):
        """`batchkit ARGUMENTS` as a process. A variable set to None is left out."""
        return subprocess.Popen(
            [sys.executable, "-m", "batchkit", *map(str, arguments)],
            env=self.process_environment(**variables),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def cli(self, *arguments, status=0, **variables):
        with self.start(*arguments, **variables) as process:
            try:
                out, err = process.communicate(timeout=120)
            finally:
                process.kill()
        assert process.returncode == status, out + err
        return subprocess.CompletedProcess(process.args, status, out, err)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "The condition never came to hold."
        time.sleep(0.02)
    return result
