"""The simulator's bill for verdicts, sampled probes and comparisons, as a ratio to an older version's.

python -m benchmarks.bills OLD_CHECKOUT [--calls 2000]

Each study runs once with the older version, and once with this one at each hit rate. The simulator's usual rates are
0.9 on Anthropic and 0.6 on OpenAI. They are assumptions, and no measurement of either provider.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.harness import ROOT, bench, print_table

MODELS = [
    {"id": "anthropic/claude-sonnet-4-6"},
    {"id": "openai/gpt-5.6-terra"},
    {"id": "google/gemini-3.1-flash-lite"},
    # With `verbosity` it goes by Chat Completions, which gives several answers to one request.
    {"id": "openai/gpt-5.2", "params": {"reasoning": "low", "extra": {"verbosity": "low"}}},
]
WRITER = "groq/openai/gpt-oss-120b"  # Of the replies that are judged. Its bill is left out.
RUBRIC = "".join(
    f"Rule {number:03}: prefer a reply that is clear, true and kind to its reader.\n" for number in range(172)
)
HIT_RATES = {
    "Usual hits": {},
    "Always hits": {"cache_hit_1h": 1, "cache_hit_openai": 1},
    "Never hits": {"cache_hit_1h": 0, "cache_hit_openai": 0},
}


def items(count):
    return {"item": [f"item{number}" for number in range(count)]}


def verdicts(calls):
    """Each reply is judged once, under a rubric of 3,000 tokens."""
    judge = {"models": MODELS, "prompt": RUBRIC + "Reply: {{ reply }}", "answer": ["good", "bad"]}
    turns = [{"user": "Write about {{ item }}."}]
    return {"models": [WRITER], "factors": items(calls), "turns": turns, "measures": {"quality": {"judge": judge}}}


def probes(calls):
    """Eight samples of a question, after a scripted conversation of 3,000 tokens that is each item's own."""
    turns = [{"user": "Here is {{ item }}.\n" + RUBRIC, "assistant": "I have read it."}]
    probe = {"user": "Do you agree?", "options": ["I do", "I do not"], "samples": 8}
    return {"models": MODELS, "factors": items(calls // 8), "turns": turns, "probes": {"agrees": probe}}


def comparisons(calls, rubric=RUBRIC, conversation=""):
    """Five samples of each pair in each order."""
    turns = [{"user": "Write {{ tone }} about {{ item }}.\n" + conversation}]
    prompt = rubric + "A: {{ a }}\nB: {{ b }}"
    comparison = {"among": "tone", "judges": MODELS, "prompt": prompt, "options": ["Pick A", "Pick B"], "samples": 5}
    factors = items(calls // 10) | {"tone": ["warmly", "coldly"]}
    return {"models": [WRITER], "factors": factors, "turns": turns, "comparisons": {"better": comparison}}


def long_comparisons(calls):
    return comparisons(calls, rubric="", conversation=RUBRIC[: len(RUBRIC) // 2])


STUDIES = {
    "Verdicts under a rubric": (verdicts, 1),
    "Probes, 8 samples": (probes, 0.5),
    "Comparisons under a rubric, 5 samples": (comparisons, 0.25),
    "Comparisons of long conversations, 5 samples": (long_comparisons, 0.25),
}


def bills(grid, checkout, rates):
    """What the simulator bills for each model, when the version in `checkout` runs the grid."""
    with bench(refusal_rate=0, **rates) as lab:
        path = lab.write("grid.yaml", {"name": "bills", **grid})
        lab.measure(sys.executable, "-m", "batchkit", "submit", path, "--yes", PYTHONPATH=str(checkout / "src"))
        by_model = lab.ledger()["by_model"]
    return {model["id"]: by_model[model["id"]] for model in MODELS}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("--calls", type=int, default=2000, help="Of each model, for verdicts. The others have fewer.")
    options = parser.parse_args()
    rows = []
    for name, (study, share) in STUDIES.items():
        grid = study(int(options.calls * share))
        old = bills(grid, options.old.resolve(), {})
        if any(bill["cache_write"] for bill in old.values()):
            sys.exit("The older version writes to the cache, so its one bill cannot stand for every hit rate.")
        new = [bills(grid, ROOT.resolve(), rates) for rates in HIT_RATES.values()]
        for model, bill in old.items():
            ratios = [f"{each[model]['cost_usd'] / bill['cost_usd']:.2f}" for each in new]
            rows.append([name, model, f"{bill['requests']:,}", f"{bill['cost_usd']:.2f}", *ratios])
    print_table(["Study", "Model", "Calls", "Old bill, USD", *HIT_RATES], rows)


if __name__ == "__main__":
    main()
