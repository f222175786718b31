"""`batchkit plan` on large studies of several shapes: python -m benchmarks.plan"""

import argparse
import json
import sys
from pathlib import Path

from benchmarks.harness import bench, print_table
from benchmarks.shapes import SMALL, grid, script


def from_rows(place, rows, turns, **more):
    place.write("items.csv", "id,text\n" + "".join(f"{n},Story number {n} was short.\n" for n in range(rows)))
    return grid([{"user": "Retell this: {{ item.text }}"}, *script(turns - 1)], factors={"item": "items.csv"}, **more)


def shuffled(place):
    rows = [{"text": f"What is {n} + 1?", "options": [str(n + k) for k in range(4)]} for n in range(20_000)]
    place.write("items.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    question = "{{ item.text }}{% for option in order %}\n{{ 'ABCD'[loop.index0] }}. {{ option }}{% endfor %}"
    draws = {"order": {"shuffle": "item.options"}}
    return grid([{"user": question}, *script(4)], factors={"item": "items.jsonl"}, draws=draws, measures=JUDGE)


def judge(prompt):
    return {"kind": {"judge": {"models": [SMALL], "prompt": prompt, "answer": "boolean"}}}


JUDGE = judge("Is this kind?\n{{ reply }}")
SHUFFLED = "20,000 rows, 5 turns, each judged, with four options shuffled for each row"
PILOT = "A pilot of 20, from 100,000 rows"
REVISION = "A second judge, on a stored study of 20,000 rows"
SHAPES = {
    "100,000 replicates of 10 turns": lambda place: grid(script(10), replicates=100_000),
    "5,000 rows, 20 replicates, 10 turns": lambda place: from_rows(place, 5_000, 10, replicates=20),
    "100,000 rows, 10 turns": lambda place: from_rows(place, 100_000, 10),
    "100,000 rows, 5 turns, each judged": lambda place: from_rows(place, 100_000, 5, measures=JUDGE),
    "The same, with a judge that reads the row": lambda place: from_rows(
        place, 100_000, 5, measures=judge("Is this true to the story?\n{{ item.text }}\n{{ reply }}")
    ),
    "The same, with a parameter that reads the row": lambda place: from_rows(
        place, 100_000, 5, measures=JUDGE, params={"max_tokens": "{{ 500 if item.text else 100 }}"}
    ),
    SHUFFLED: shuffled,
    PILOT: lambda place: from_rows(place, 100_000, 5, measures=JUDGE),
    REVISION: lambda place: from_rows(place, 20_000, 5, measures=JUDGE),
    "20,000 rows, 5 turns, each judged, and each expanded in full": lambda place: from_rows(
        place, 20_000, 5, measures=JUDGE, params={"seed": "{{ item }}"}
    ),
}


def planned(place, name, design):
    if name == REVISION:  # The study is stored, and nothing is sent.
        place.write("grid.yaml", design)
        place.measure(sys.executable, "-c", "import batchkit; batchkit.Workspace().submit('grid.yaml')")
        design = design | {"measures": JUDGE | {"rude": judge("Is this rude?\n{{ reply }}")["kind"]}}
    options = ["--pilot", "20"] if name == PILOT else []
    return place.batchkit("plan", place.write("grid.yaml", design), "--json", *options)


def row(name, beside):
    with bench() as place:
        design = SHAPES[name](place)
        run = planned(place, name, design)
        calls = json.loads(run.output)["calls"]
        figures = [name, f"{calls:,}", f"{run.cpu:.1f} s", f"{run.megabytes:.0f} MB"]
        if beside and name == SHUFFLED and not (beside / "src/batchkit/grid/compile/draws.py").exists():
            figures.append("It has no draws")
        elif beside:
            place.environ["PYTHONPATH"] = str(beside.resolve() / "src")
            place.environ["BATCHKIT_DATABASE_URL"] += ".older"
            older = planned(place, name, design)
            assert json.loads(older.output)["calls"] == calls
            figures.append(f"{older.cpu:.1f} s ({older.cpu / run.cpu:.1f}x)")
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="Part of a shape's name.")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="An older version, to plan the same grids.")
    given = parser.parse_args()
    headings = ["`plan`", "Calls", "CPU", "Memory", *(["The older version's CPU"] if given.beside else [])]
    print_table(headings, (row(name, given.beside) for name in SHAPES if given.only in name))
