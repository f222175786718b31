"""The ladder at 100,000 and at 1,000,000 turns, on each database: python -m benchmarks.scale"""

import argparse
import shutil
from contextlib import ExitStack
from pathlib import Path

from benchmarks.compare import as_grid, ladder
from benchmarks.harness import bench, print_table
from tests.servers import Postgres


def measure(database, turns, keep):
    with bench(reply_chars=600) as place, ExitStack() as stack:
        if database == "postgresql":
            place.environ["BATCHKIT_DATABASE_URL"] = stack.enter_context(Postgres()).new_database()
        run = place.batchkit("submit", place.write("grid.yaml", as_grid(ladder(turns // 20, 10))), "--yes")
        assert place.ledger()["requests"] == turns
        status = place.batchkit("status", "ladder", "--json").seconds
        if keep and database == "sqlite":
            shutil.move(place.folder, keep / str(turns))
        return run, status


def rows(databases, sizes, keep):
    for database in databases:
        first = None
        for turns in sizes:
            run, status = measure(database, turns, keep)
            each = 1000 * run.cpu / turns
            first = first or each
            yield (
                database,
                f"{turns:,}",
                f"{each:.3f} ms",
                f"{each / first:.2f}x",
                f"{run.megabytes:.0f} MB",
                f"{status:.2f} s",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", nargs="+", default=["sqlite", "postgresql"])
    parser.add_argument("--turns", nargs="+", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keep the SQLite stores here.")
    options = parser.parse_args()
    headings = ("Database", "Turns", "CPU for each turn", "Over the first", "Memory", "`status`")
    print_table(headings, rows(options.databases, options.turns, options.keep))
