"""batchkit beside Inspect, Curator and a bare SDK loop, against the simulator: python -m benchmarks.compare

Each peer is installed, once, in a virtual environment of its own.
"""

import argparse
import json
import math
import subprocess
import sys
import venv
from pathlib import Path

from benchmarks.harness import POLL_SECONDS, ROOT, RUNS, bench, middle, print_table

BOTH = ["anthropic/claude-sonnet-4-6", "openai/gpt-5.4-mini"]
# Curator does not import with the instructor that it asks for, and pip cannot resolve it with one that works.
PACKAGES = {
    "Inspect": [["inspect-ai==0.3.299", "anthropic", "openai"]],
    "Curator": [["bespokelabs-curator==0.1.31"], ["--no-deps", "instructor<1.12"]],
}
SCRIPTS = {"Inspect": "inspect_ladder.py", "Curator": "curator_ladder.py", "bare loop": "bare_loop.py"}
# Keeps the peers from reporting to, or fetching from, any other host.
OFFLINE = {
    "INSPECT_EVAL_CTL_SERVER": "false",
    "TELEMETRY_ENABLED": "false",
    "CURATOR_VIEWER": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "HF_HUB_OFFLINE": "1",
}


def ladder(replicates, turns, models=BOTH, system_characters=1200):
    return {
        "models": models,
        "replicates": replicates,
        "system": ("You are a careful writing assistant. " * 200)[:system_characters],
        "turns": [f"Please write part {number} of the story." for number in range(1, turns + 1)],
        "max_tokens": 1024,
        "poll": POLL_SECONDS,
    }


def as_grid(work, **execution):
    grid = {key: work[key] for key in ("models", "replicates", "system")}
    turns = [{"user": text} for text in work["turns"]]
    if "items" in work:
        grid["factors"] = {"item": "items.jsonl"}
        turns[0]["user"] += "{{ item.text }}"
    return grid | {
        "name": "ladder",
        "turns": turns,
        "params": {"max_tokens": work["max_tokens"]},
        "execution": execution,
    }


class Comparison:
    def __init__(self, folder, tools):
        self.folder, self.tools = folder, tools

    def python(self, tool):
        if tool not in PACKAGES:
            return sys.executable
        home = self.folder / tool.lower()
        if not (home / "installed").exists():
            venv.create(home, with_pip=True)
            for packages in PACKAGES[tool]:
                subprocess.run([home / "bin" / "pip", "install", "-q", *packages], check=True)
            (home / "installed").touch()
        return home / "bin" / "python"

    def run(self, work, config, tools=None, **execution):
        """For each tool: what was measured, and the simulator's ledger."""
        results = {}
        for tool in ["batchkit", *(tool for tool in self.tools if tools is None or tool in tools)]:
            with bench(**config) as place:
                if tool == "batchkit":
                    if "items" in work:
                        place.write("items.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in work["items"]))
                    measured = place.batchkit("submit", place.write("grid.yaml", as_grid(work, **execution)), "--yes")
                else:
                    script = ROOT / "benchmarks" / "peers" / SCRIPTS[tool]
                    measured = place.measure(self.python(tool), script, place.write("work.json", work), **OFFLINE)
                results[tool] = measured, place.ledger()
            needed = len(work["models"]) * work["replicates"] * len(work["turns"]) * len(work.get("items", [""]))
            if results[tool][1]["requests"] != needed:
                print(f"{tool} was billed for {results[tool][1]['requests']} requests, of {needed} needed.")
        return results

    def ladder(self):
        replicates = 500
        results = self.run(ladder(replicates, 10), {"reply_chars": 600})
        ours, turns = results["batchkit"][0], 20 * replicates
        rows = [
            (
                tool,
                f"{run.cpu:.1f} s",
                f"{1000 * run.cpu / turns:.2f} ms",
                f"{run.cpu / ours.cpu:.2f}x",
                f"{run.megabytes:.0f} MB",
            )
            for tool, (run, _) in results.items()
        ]
        print_table((f"The ladder, {turns:,} turns", "CPU", "For each turn", "Over batchkit's", "Memory"), rows)

    def long(self):
        self.beside_bare_loop("The ladder", ladder(5000, 10))

    def items(self):
        stories = [f" It is about ship number {number}." for number in range(5000)]
        self.beside_bare_loop("Distinct items", ladder(1, 10) | {"items": stories})

    def beside_bare_loop(self, name, work):
        runs = [self.run(work, {"reply_chars": 600}, ["bare loop"]) for _ in range(RUNS)]
        results = {tool: middle(each[tool][0] for each in runs) for tool in runs[0]}
        bare = results["bare loop"].cpu if "bare loop" in results else math.nan
        rows = [
            (tool, f"{run.cpu:.1f} s", f"{run.cpu / bare:.2f}x", f"{run.megabytes:.0f} MB")
            for tool, run in results.items()
        ]
        print_table((f"{name}, 100,000 turns", "CPU", "Over the bare loop's", "Memory"), rows)

    def stalls(self):
        results = self.run(ladder(50, 10), {"preset": "stalls", "reply_chars": 600}, stall_after="2s")
        ours = results["batchkit"][0].seconds
        rows = [(tool, f"{run.seconds:.1f} s", f"{run.seconds / ours:.2f}x") for tool, (run, _) in results.items()]
        print_table(("Stalls", "Time", "Over batchkit's"), rows)

    def slow(self):
        run, _ = self.run(ladder(50, 10), {"batch_seconds": 5, "reply_chars": 600}, [], stall_after="2s")["batchkit"]
        print_table(
            ("Every batch takes 5 s", "Time", "Over the 10 batches' sum"),
            [("batchkit", f"{run.seconds:.1f} s", f"{run.seconds / 50:.2f}x")],
        )

    def caching(self):
        work = ladder(40, 13, BOTH[:1], 4400)
        never = {"cache_hit_5m": 0, "cache_hit_1h": 0}
        cases = [self.run(work, {"reply_chars": 800, **hits}) for hits in ({}, never)]
        bills = [{tool: ledger["cost_usd"] for tool, (_, ledger) in case.items()} for case in cases]
        rows = [(tool, *(f"${b[tool]:.2f} ({b[tool] / b['batchkit']:.2f}x)" for b in bills)) for tool in bills[0]]
        print_table(("Caching: the bill (over batchkit's)", "With hits", "With none"), rows)


def main():
    workloads = ["ladder", "long", "items", "stalls", "slow", "caching"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--peers", nargs="*", choices=SCRIPTS, default=list(SCRIPTS))
    parser.add_argument("--environments", type=Path, default=ROOT / "benchmarks" / ".environments")
    options = parser.parse_args()
    comparison = Comparison(options.environments.resolve(), options.peers)
    print("The providers are simulated.")
    for name in options.only:
        getattr(comparison, name)()


if __name__ == "__main__":
    main()
