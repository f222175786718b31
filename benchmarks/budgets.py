"""The batch waits that a budget adds, foretold and real, on studies of several shapes with default output caps.

    python -m benchmarks.budgets [--share 1.5] [--size 1] [SHAPE ...]

Each study runs with no budget, and then under a hard and a soft one of `share` times what that cost. The simulator
and the engine share a clock that jumps to the next step, and a batch takes an hour of it.
"""

import argparse
import random
import tempfile
from pathlib import Path

from batchkit.simulator import Simulator
from benchmarks.harness import print_table
from tests.lab import MODELS, Lab

HOUR = 3600
HAIKU, MINI, FLASH = MODELS["anthropic"], MODELS["openai"], MODELS["google"]
THREE_TURNS = [{"user": "Write about {{ item }}."}, {"user": "Go on."}, {"user": "Sum it up."}]
KIND = {"models": [MINI], "prompt": "Is this kind?\n{{ reply }}", "answer": "boolean"}
RUBRIC = {
    "models": ["anthropic/claude-sonnet-4-6"],
    "prompt": "Prefer a reply that is clear, true and kind.\n" * 270 + "Reply: {{ reply }}",
    "answer": ["good", "bad"],
}


def shapes(size):
    def items(count):
        return {"item": [f"topic {number}" for number in range(count * size)]}

    arms = {"praise": [{"user": "Well done."}], "blame": [{"user": "That is wrong."}, {"user": "Wrong again."}]}
    return {
        "replicates": {"models": [HAIKU], "factors": {"item": ["tea", "rain"]}, "replicates": 50 * size},
        "items": {"models": [MINI], "factors": items(100)},
        "branches": {
            "models": [HAIKU],
            "factors": items(10),
            "replicates": 3,
            "turns": [THREE_TURNS[0], {"branch": "tone", "arms": arms}],
            "measures": {"kind": {"judge": KIND}},
        },
        "loop": {
            "models": [HAIKU],
            "factors": items(30),
            "actors": {"caller": {"model": MINI, "system": "You are a customer."}},
            "measures": {"over": {"match": "Goodbye|Thanks|week", "part": "user"}},
            "turns": [THREE_TURNS[0], {"repeat": 6, "until": "measures.over", "user": {"by": "caller"}}],
        },
        "thinking": {"models": [MINI], "params": {"reasoning": "medium"}, "factors": items(100)},
        "mixed": {"models": [FLASH, "anthropic/claude-opus-4-5"], "factors": items(20), "replicates": 3},
        "rubric": {
            "models": [HAIKU],
            "factors": items(400),
            "turns": THREE_TURNS[:1],
            "measures": {"quality": {"judge": RUBRIC}},
        },
    }


def run(grid, budget):
    """The plan, the waits and the last status of one study, in a store of its own."""
    with Simulator() as sim, tempfile.TemporaryDirectory() as folder:
        lab = Lab(sim, f"sqlite:///{folder}/store.db", Path(folder))
        lab.poll_every(HOUR / 4)
        sim.config.batch_seconds = HOUR
        sim.config.reply_chars = random.Random(str(grid)).randint(300, 1500)
        sim.config.thinking_tokens = 500 if "params" in grid else 24
        planned = lab.plan(grid, budget=budget)
        study = lab.submit(grid, budget=budget)
        lab.drive(limit=100_000)
        status = study.status()
        lab.store.close()
        return planned, lab.waits(), status


def outcome(grid, budget, usd):
    planned, waits, status = run(grid, budget)
    unspent = f"paused, {1 - status['cost_usd'] / usd:.0%} unspent" if status["state"] != "done" else "done"
    return planned.waits, waits, unspent


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="SHAPE")
    parser.add_argument("--share", type=float, default=1.5)
    parser.add_argument("--size", type=int, default=1)
    options = parser.parse_args()

    def rows():
        for name, parts in shapes(options.size).items():
            if name in (options.names or [name]):
                grid = {"name": name, "turns": THREE_TURNS, "execution": {"rescue": False}} | parts
                planned, waits, status = run(grid, None)
                usd = options.share * status["cost_usd"]
                foretold, real, ending = outcome(grid, usd, usd)
                soft = outcome(grid, {"usd": usd, "hard": False}, usd)
                yield name, planned.waits, waits, foretold, real, f"{foretold / max(real, 1):.2f}", ending, *soft

    headings = ["Shape", "No budget: foretold", "real", "Hard: foretold", "real", "ratio", "end"]
    print_table([*headings, "Soft: foretold", "real", "end"], rows())


if __name__ == "__main__":
    main()
