"""Every command on studies of very different shapes: python -m benchmarks.shapes"""

import argparse
import json

from benchmarks.harness import bench, print_table

MODELS = [
    *(
        f"anthropic/claude-{name}"
        for name in ("haiku-4-5", "sonnet-4-6", "opus-4-6", "opus-4-7", "opus-4-8", "sonnet-5")
    ),
    *(f"openai/gpt-{name}" for name in ("5.2", "5.4", "5.4-mini", "5.4-nano", "5.5", "5.6-luna", "5.6-terra")),
    *(f"google/gemini-{name}" for name in ("3.1-flash-lite", "3.1-pro-preview", "3.5-flash", "3.7-flash")),
    *(f"groq/{name}" for name in ("openai/gpt-oss-120b", "openai/gpt-oss-20b", "qwen/qwen3.6-27b")),
]
SMALL = "openai/gpt-5.4-mini"
RATING = {"id": "verdict", "user": "From 1 to 7, how did that go? Number first."}


def grid(turns, models=(SMALL,), **more):
    measures = {"rating": {"of": "verdict", "number": {"min": 1, "max": 7}}, **more.pop("measures", {})}
    return {"name": "study", "models": list(models), "turns": turns, "measures": measures, **more}


def script(length):
    return [*({"user": f"Write part {number}."} for number in range(1, length)), RATING]


def items(place):
    place.write("items.csv", "id,text\n" + "".join(f"{n},Story number {n} was short.\n" for n in range(100_000)))
    return [grid([RATING | {"user": "{{ item.text }} " + RATING["user"]}], factors={"item": "items.csv"})]


def branches(place):
    arms = {"warm": [{"user": "Lovely. Go on."}], "curt": [{"user": "Useless. Go on."}]}
    return [grid([*({"branch": f"fork{depth}", "arms": arms} for depth in range(10)), RATING], replicates=5)]


def judged(place):
    judge = {
        "models": [SMALL, MODELS[0]],
        "prompt": "{{ transcript }}\n\nWas the last reply kind?",
        "answer": "boolean",
    }
    return [grid(script(10), replicates=1000, measures={"kind": {"judge": judge}})]


SHAPES = {
    "100,000 single-turn items": items,
    "50 conversations of 200 turns": lambda place: [grid(script(200), replicates=50)],
    "20 models, 3 replicates, 10 turns": lambda place: [grid(script(10), MODELS, replicates=3)],
    "10 nested branches, 5 replicates": branches,
    "Two judges on each of 10,000 turns": judged,
    "20 studies of 2,000 turns": lambda place: [
        grid(script(10), replicates=200, name=f"study{n or ''}") for n in range(20)
    ],
}
READERS = (["plan", "grid.yaml"], ["resume"], ["status"], ["show", "study"], ["export", "study"], ["report", "study"])


def row(name):
    with bench(reply_chars=600) as place:
        grids = SHAPES[name](place)
        planned = place.batchkit("plan", place.write("grid.yaml", grids[0]), "--json")
        runs = [place.batchkit("submit", place.write("grid.yaml", each), "--yes") for each in grids]
        calls = place.ledger()["requests"]
        assert calls >= json.loads(planned.output)["calls"]
        submitted = f"{sum(run.cpu for run in runs):.1f} s, {max(run.megabytes for run in runs):.0f} MB"
        return name, f"{calls:,}", f"{planned.cpu:.1f}", submitted, *(f"{place.batchkit(*c).cpu:.1f}" for c in READERS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="Part of a shape's name.")
    only = parser.parse_args().only
    headings = ("CPU seconds", "Calls", "`plan`", "`submit`", "`plan` again", *(f"`{c[0]}`" for c in READERS[1:]))
    print_table(headings, (row(name) for name in SHAPES if only in name))
