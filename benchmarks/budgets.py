"""The batch waits that a budget adds, foretold and real, on studies of several shapes with default output caps.

    python -m benchmarks.budgets [--share 1.5] [--short 0.5] [--size 1] [SHAPE ...]

Each study runs with no budget, then under a hard and a soft one of `share` times what that cost, and last under a hard
one of `short` times that. The simulator and the engine share a clock that jumps to the next step, and a batch takes an
hour of it.
"""

import argparse
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

from batchkit.simulator import Simulator
from benchmarks.harness import print_table
from tests.lab import EVERY_HOST, MODELS, Lab

HOUR = 3600
HAIKU, MINI, FLASH = MODELS["anthropic"], MODELS["openai"], MODELS["google"]
THREE_TURNS = [{"user": "Write about {{ item }}."}, {"user": "Go on."}, {"user": "Sum it up."}]
KIND = {"models": [MINI], "prompt": "Is this kind?\n{{ reply }}", "answer": "boolean"}
RUBRIC = {
    "models": ["anthropic/claude-sonnet-4-6"],
    "prompt": "Prefer a reply that is clear, true and kind.\n" * 270 + "Reply: {{ reply }}",
    "answer": ["good", "bad"],
}
DEAR = {"models": ["anthropic/claude-opus-4-5"], "prompt": "A rule. " * 400 + "{{ reply }}", "answer": "boolean"}
AGREES = {"user": "Do you agree?", "options": ["I do", "I do not"], "samples": 8}
BETTER = {"among": "tone", "prompt": "A: {{ a }}\nB: {{ b }}", "options": ["Pick A", "Pick B"], "samples": 5}


class Outcome(NamedTuple):
    foretold: int
    waits: int
    cost: float
    ending: str
    finished: int  # Conversations. Those that share a call count as one.
    out_of_turn: int  # Of those, the ones that come after an unfinished one in the order of buying.

    @property
    def ratio(self):
        return f"{self.foretold / max(self.waits, 1):.2f}"


def shapes(size):
    def items(count):
        return {"item": [f"topic {number}" for number in range(count * size)]}

    lengths = {f"short {number}": {"text": f"Topic {number}."} for number in range(40 * size)}
    lengths |= {f"long {number}": {"text": f"Topic {number}." + " word" * 3000} for number in range(40 * size)}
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
        "seldom": {
            "models": [MINI],
            "factors": items(40),
            "turns": THREE_TURNS[:2],
            "measures": {"odd": {"match": "xyzzy"}, "kind": {"when": "odd", "judge": DEAR}},
        },
        "probes": {
            "models": [EVERY_HOST["azure"]],
            "factors": items(20),
            "turns": [{"user": "Read {{ item }}." + " It is long." * 1000}],
            "probes": {"agrees": AGREES},
        },
        "comparisons": {
            "models": [MINI],
            "factors": items(20) | {"tone": ["warmly", "coldly"]},
            "turns": [{"user": "Write {{ tone }} about {{ item }}." + " It is long." * 500}],
            "comparisons": {"better": BETTER | {"judges": ["anthropic/claude-sonnet-4-6"]}},
        },
        "lengths": {
            "models": [HAIKU],
            "factors": {"item": lengths},
            "turns": [{"user": "Write about {{ item.text }}"}, THREE_TURNS[1]],
        },
    }


def run(grid, budget):
    """Run one study, in a store of its own."""
    with Simulator() as sim, tempfile.TemporaryDirectory() as folder:
        lab = Lab(sim, f"sqlite:///{folder}/store.db", Path(folder))
        lab.poll_every(HOUR / 4)
        sim.config.batch_seconds = HOUR
        sim.config.reply_chars = random.Random(str(grid)).randint(300, 1500)
        sim.config.thinking_tokens = 500 if "params" in grid else 24
        planned = lab.plan(grid, budget=budget)
        study = lab.submit(grid, budget=budget)
        ranks = lab.unfinished_ranks()
        lab.drive(limit=100_000)
        status = study.status()
        left = lab.unfinished_ranks()
        out_of_turn = sum(rank > min(left) for rank in ranks - left) if left else 0
        lab.store.close()
        cost = status["cost_usd"]
        ending = "done" if status["state"] == "done" else f"paused, {1 - cost / status['budget_usd']:.0%} unspent"
        return Outcome(planned.waits, lab.waits(), cost, ending, len(ranks - left), out_of_turn)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="SHAPE")
    parser.add_argument("--share", type=float, default=1.5)
    parser.add_argument("--short", type=float, default=0.5)
    parser.add_argument("--size", type=int, default=1)
    options = parser.parse_args()

    ample, too_short = [], []
    for name, parts in shapes(options.size).items():
        if name not in (options.names or [name]):
            continue
        grid = {"name": name, "turns": THREE_TURNS, "execution": {"rescue": False}} | parts
        free = run(grid, None)
        hard = run(grid, options.share * free.cost)
        soft = run(grid, {"usd": options.share * free.cost, "hard": False})
        short = run(grid, options.short * free.cost)
        of_hard = (hard.foretold, hard.waits, hard.ratio, hard.ending)
        ample.append((name, free.foretold, free.waits, *of_hard, soft.foretold, soft.waits, soft.ending))
        of_short = (short.foretold, short.waits, short.ratio, short.ending)
        too_short.append((name, *of_short, short.finished, short.out_of_turn))

    headings = ["Shape", "No budget: foretold", "real", "Hard: foretold", "real", "ratio", "end"]
    print_table([*headings, "Soft: foretold", "real", "end"], ample)
    print_table(["Shape", "Too short: foretold", "real", "ratio", "end", "Finished", "out of turn"], too_short)


if __name__ == "__main__":
    main()
