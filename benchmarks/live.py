"""Live calls: their time, their pace under limits, and their CPU: python -m benchmarks.live

The runs that mostly wait go several at a time. On a small machine, give `--together 1` for steadier figures.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import ROOT, RUNS, Bench, Measured, middle, print_table

SECONDS = 0.5  # Of each call.
SHAPES = {"Distinct items": (True, 1), "Conversations of 5 turns": (True, 5), "Replicates": (False, 1)}
# Each limit, and the calls in a second that it allows.
LIMITS = {
    "A bucket of 50, refilled at 50 a second": (["bucket", 50, 50], 50),
    "100 in each window of 2 s": (["fixed_window", 100, 2], 50),
    "25 at once": (["at_once", 25], 25 / SECONDS),
}


class Run(NamedTuple):
    program: Measured
    seconds: float  # From the server's first request to its last reply.
    answered: int
    refused: int
    peak: int


def submit(place, url, width, calls, shape):
    distinct, turns = SHAPES[shape]
    stories = range(calls // turns if distinct else 1)
    grid = {
        "name": "live",
        "endpoints": {"local": {"base_url": url, "concurrency": width}},
        "models": [{"id": "local/small", "price": {"input": 1, "output": 1}}],
        "params": {"max_tokens": 300},
        "turns": [{"user": f"Write part {turn} of story {{{{ story.id }}}}."} for turn in range(turns)],
        "factors": {"story": place.write("stories.csv", "id\n" + "".join(f"{number}\n" for number in stories))},
        "replicates": 1 if distinct else calls // turns,
    }
    return place.batchkit("submit", place.write("grid.yaml", grid), "--yes")


def bare_loop(place, url, width, calls, shape):
    _, turns = SHAPES[shape]
    work = json.dumps([url, width, calls // turns, turns])
    return place.measure(sys.executable, ROOT / "benchmarks" / "peers" / "bare_live.py", work)


def run(program, width, calls, shape="Distinct items", limit=("no_limit",), retry_after=False, errors=0):
    config = json.dumps({"seconds": SECONDS, "limit": limit, "retry_after": retry_after, "errors": errors})
    command = [sys.executable, "-m", "benchmarks.live_server", config]
    with (
        tempfile.TemporaryDirectory(prefix="batchkit-bench-") as folder,
        subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server,
    ):
        url = server.stdout.readline().strip()
        place = Bench(Path(folder), url)
        del place.environ["BATCHKIT_POLL_SECONDS"]  # Waits after a setback are then as long as a user's.
        measured = program(place, url, width, calls, shape)
        result = Run(measured, **json.loads(server.communicate()[0]))
    assert result.answered == calls and result.peak <= width, result
    return result


def time_taken(calls, pool):
    floor = calls / 100 * SECONDS
    noise = ["at_random", 0.05]
    cases = {
        "Distinct items": {},
        "Conversations of 5 turns": {"shape": "Conversations of 5 turns"},
        "One in twenty refused": {"limit": noise},
        "The same, with Retry-After: 1": {"limit": noise, "retry_after": True},
        "One in twenty gets a 500": {"errors": 0.05},
    }
    runs = pool.map(lambda case: run(submit, 100, calls, **case), cases.values())
    rows = [
        (name, f"{done.seconds / floor:.2f}x", f"{done.program.seconds / floor:.2f}x")
        for name, done in zip(cases, runs, strict=True)
    ]
    print_table((f"{calls:,} calls, 100 at a time, over {floor:g} s", "The calls", "The whole command"), rows)


def pace(calls, pool):
    calls //= 3

    def row(name, retry_after):
        limit, rate = LIMITS[name]
        done = run(submit, 100, calls, limit=limit, retry_after=retry_after)
        least = calls / rate
        shares = (least / done.seconds, least / done.program.seconds, done.refused / (calls + done.refused))
        return name, "Yes" if retry_after else "No", *(f"{share:.0%}" for share in shares)

    rows = [pool.submit(row, name, retry_after) for name in LIMITS for retry_after in (False, True)]
    headings = (
        f"{calls:,} calls under a limit",
        "Retry-After",
        "Of its rate",
        "Over the whole command",
        "Requests refused",
    )
    print_table(headings, (row.result() for row in rows))


def cpu(calls, _):
    def row(shape):
        pairs = [[run(program, 200, calls, shape).program for program in (submit, bare_loop)] for _ in range(RUNS)]
        ours, bare = (middle(runs).cpu for runs in zip(*pairs, strict=True))
        return shape, f"{ours:.1f} s", f"{bare:.1f} s", f"{ours / bare:.2f}x"

    print_table((f"CPU of {calls:,} calls, 200 at a time", "batchkit", "A bare loop", "Ratio"), map(row, SHAPES))


if __name__ == "__main__":
    parts = {"time": time_taken, "pace": pace, "cpu": cpu}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--calls", type=int, default=3000)
    parser.add_argument("--together", type=int, default=2)
    options = parser.parse_args()
    with ThreadPoolExecutor(options.together) as runs:
        for part in options.only:
            parts[part](options.calls, runs)
