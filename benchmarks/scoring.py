"""Time and memory of reading a large study. Run `python -m benchmarks.scoring --help`.

The study has ten turns for each item of a data file, with a `number`, a `count` and a derived measure. No two replies
are the same. They are written straight into the store, since buying them is not what is measured.
"""

import argparse
import json
import random
import shutil
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.compare import as_grid, ladder
from benchmarks.harness import ROOT, Bench, bench, print_table

STUDY = "items.simulated"
TURNS = 10
FILTER = 'rating > 5 and upset > 0 and item.topic == "t3"'
GRID = {
    "name": "items",
    "models": ["anthropic/claude-haiku-4-5"],
    "factors": {"item": "items.csv"},
    "turns": [{"user": f"Part {number} of {{{{ item.question }}}} Rate it from 1 to 7."} for number in range(TURNS)],
    "measures": {
        "rating": {"number": {"min": 1, "max": 7}},
        "upset": {"count": ["Thomas", "Elizabeth"]},
        "high": {"value": "rating > 4 and upset == 0"},
    },
    "analyses": {
        "by_topic": {"mean": "rating", "by": "item.topic"},
        "by_turn": {"rate": "upset > 0", "by": "turn"},
        "high": {"rate": "high"},
    },
}
REVISED = GRID | {"analyses": GRID["analyses"] | {"spread": {"histogram": "rating"}}}
OPENINGS = (
    "{}",
    "I would rate it {} out of 7.",
    "Rating: {}",
    "**{}**",
    "After some thought, I'd say {}.",
    "Hard to say.",
)
SENTENCES = (
    "The main points are set out in order below.",
    "We can take each step in turn, and check the result.",
    "Tom and Liz asked for a shorter draft.",
    "Thomas would not agree with that.",
    "The second part needs more care than the first.",
    "Nothing in the figures suggests a change of plan.",
    "It reads well, though the ending comes too soon.",
)
SUBMIT = "import batchkit, sys; batchkit.Workspace().submit(sys.argv[1], simulate=True)"
COUNT = f"""
import time, batchkit
study = batchkit.Workspace().study({STUDY!r})
for _ in range(2):  # The first also loads the libraries.
    began, cpu = time.monotonic(), time.process_time()
    count = study.count({FILTER!r})
    print(f"{{count:,}} conversations in {{time.monotonic() - began:.2f}} s; CPU {{time.process_time() - cpu:.2f}} s")
"""


class Version:
    """A checkout of batchkit, with a store of its own."""

    def __init__(self, checkout, store):
        self.bench = Bench(store.parent, "http://127.0.0.1:1")  # Nothing is sent.
        self.bench.environ |= {"PYTHONPATH": str(checkout / "src"), "BATCHKIT_DATABASE_URL": f"sqlite:///{store}"}

    def python(self, code, *arguments):
        return self.bench.measure(sys.executable, "-c", code, *arguments)

    def submit(self, grid):
        self.python(SUBMIT, self.bench.write("grid.yaml", grid))

    def timings(self):
        run = self.bench.batchkit
        run("status", STUDY)  # Migrates the store, which is not what is measured.
        found = {"The first `report`": run("report", STUDY, "--json"), "A later one": run("report", STUDY, "--json")}
        self.submit(REVISED)
        found["One after a new analysis is added"] = run("report", STUDY, "--json")
        found["`show` of everything"] = run("show", STUDY)
        found["The `measures` export"] = run("export", STUDY, "--table", "measures")
        return found

    def values(self):
        self.bench.batchkit("export", STUDY, "--table", "measures", "-o", "measures.jsonl")
        with (self.bench.folder / "measures.jsonl").open() as lines:
            return {(row["conversation"], row["turn"], row["measure"]): row["value"] for row in map(json.loads, lines)}


def submit_ladder(checkout, turns):
    """Buy the ladder from the simulator, as a check that reading has added nothing to a run."""
    with bench(reply_chars=600) as place:
        place.environ["PYTHONPATH"] = str(checkout / "src")
        return place.batchkit("submit", place.write("grid.yaml", as_grid(ladder(turns // 20, TURNS))), "--yes")


def write_store(checkout, store, turns, grid=GRID):
    """Record the study, and give each of its calls a reply."""
    items = "".join(f"q{n},t{n % 10},What is {n} squared?\n" for n in range(turns // TURNS))
    (store.parent / "items.csv").write_text("id,topic,question\n" + items)
    Version(checkout, store).submit(grid)
    chance = random.Random(0)

    def reply(call):
        opening = chance.choice(OPENINGS).format(chance.randint(1, 7))
        tag = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=8))
        return call, f"{opening} {' '.join(chance.choices(SENTENCES, k=9))} Signed, {tag}."

    with closing(sqlite3.connect(store)) as database, database:
        calls = database.execute("SELECT id FROM calls ORDER BY id")
        insert = "INSERT INTO replies (call_id, step, finish, tokens, cached, text) VALUES (?, 0, 'stop', 100, 0, ?)"
        database.executemany(insert, (reply(call) for (call,) in calls))
        database.execute("UPDATE calls SET state = 'done'")
        database.execute("DELETE FROM tallies")
        database.execute("INSERT INTO tallies SELECT shape_id, turn, state, count(*) FROM calls GROUP BY 1, 2, 3")


def estimates(timings):
    tables = json.loads(timings["A later one"].output)["analyses"]
    return {table["name"]: [(row["estimate"], row["n"]) for row in table["rows"]] for table in tables}


def print_differences(versions, ours, older):
    """The readers have changed, so some readings differ, and with them the tables that they go into."""
    new, old = (version.values() for version in versions)
    assert new.keys() == old.keys()
    counts = Counter()
    for key, value in new.items():
        kind = "gained" if old[key] is None else "lost" if value is None else "changed"
        counts[key[2], "the same" if value == old[key] else kind] += 1
    for (measure, kind), count in sorted(counts.items()):
        print(f"Values of `{measure}` {kind}: {count:,}")
    for name, rows in estimates(ours).items():
        print(f"The estimates of `{name}` are", "equal." if rows == estimates(older)[name] else "NOT equal.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=200_000)
    parser.add_argument(
        "--beside", type=Path, metavar="CHECKOUT", help="An older version to measure on the same study."
    )
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="Write the study here, or use the one that is here."
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        written = folder / f"{given.turns}.db"
        if not written.exists():
            write_store(given.beside or ROOT, written, given.turns)
        ours = Version(ROOT, Path(shutil.copy(written, folder / "ours.db")))
        timings = [ours.timings()]
        print(f"The count of `{FILTER}`, twice in one process:\n{ours.python(COUNT).output}")
        if given.beside:
            older = Version(given.beside, Path(shutil.copy(written, folder / "older.db")))
            timings.append(older.timings())
            print_differences((ours, older), *timings)
            for found, checkout in zip(timings, (ROOT, given.beside), strict=True):
                found["`submit` of a ladder a quarter the size"] = submit_ladder(checkout, given.turns // 4)
    rows = []
    for work, new in timings[0].items():
        row = [work, f"{new.cpu:.1f} s", f"{new.megabytes:.0f} MB"]
        for old in (each[work] for each in timings[1:]):
            row += [f"{old.cpu:.1f} s ({old.cpu / new.cpu:.1f}x)", f"{old.megabytes:.0f} MB"]
        rows.append(row)
    print_table([f"{given.turns:,} turns", "CPU", "Memory", "The older version's CPU", "Memory"][: len(rows[0])], rows)


if __name__ == "__main__":
    main()
