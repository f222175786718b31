"""`batchkit plan` on a million calls, in several shapes: python -m benchmarks.plan"""

import json

from benchmarks.harness import bench, print_table
from benchmarks.shapes import SMALL, grid, script


def from_rows(place, rows, turns, **more):
    place.write("items.csv", "id,text\n" + "".join(f"{n},Story number {n} was short.\n" for n in range(rows)))
    return grid([{"user": "Retell this: {{ item.text }}"}, *script(turns - 1)], factors={"item": "items.csv"}, **more)


JUDGE = {"kind": {"judge": {"models": [SMALL], "prompt": "Is this kind?\n{{ reply }}", "answer": "boolean"}}}
SHAPES = {
    "100,000 replicates of 10 turns": lambda place: grid(script(10), replicates=100_000),
    "5,000 rows, 20 replicates, 10 turns": lambda place: from_rows(place, 5_000, 10, replicates=20),
    "100,000 rows, 10 turns": lambda place: from_rows(place, 100_000, 10),
    "100,000 rows, 5 turns, each judged": lambda place: from_rows(place, 100_000, 5, measures=JUDGE),
}


def row(name):
    with bench() as place:
        run = place.batchkit("plan", place.write("grid.yaml", SHAPES[name](place)), "--json")
    return name, f"{json.loads(run.output)['calls']:,}", f"{run.seconds:.1f} s", f"{run.megabytes:.0f} MB"


if __name__ == "__main__":
    print_table(("`plan`", "Calls", "Time", "Memory"), map(row, SHAPES))
