"""The time of each page of the dashboard, on a large study. Run `python -m benchmarks.dashboard --help`.

The study is that of `benchmarks.scoring`, with each item in two tones. A page should answer within 300 ms, and Results
should be up to date within 3 s of new replies. A list may answer before its search has ended, so both times are given.
"""

import argparse
import html
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

from benchmarks import scoring
from benchmarks.harness import ROOT, print_table

GRID = scoring.GRID | {
    "factors": {"item": "items.csv", "tone": ["kindly", "briefly"]},
    "system": "Answer {{ tone }}.",
    "measures": scoring.GRID["measures"] | {"warmth": {"rated": {"min": 0, "max": 3}}},
}
HOME = f"/studies/{scoring.STUDY}"
LISTS = {
    "Every conversation": "",
    "A filter on measures": f"where={scoring.FILTER}",
    "A filter on a level": "by.tone=briefly",
    "A filter that is never true": "where=turn > 9999",
    "Sorted by a measure": "sort=-rating",
    "Filtered and sorted": "where=upset > 1&sort=rating",
    "Behind a number": 'analysis=by_topic&row={"item.topic":"t3"}',
    "Behind a count of missing values": 'analysis=by_topic&row={"item.topic":"t4"}&part=missing',
    "A text in replies": "text=thomas would&in=replies",
}
LANDINGS = 3  # Each brings the last turn of a tenth of the conversations.


class LateReplies:
    """Holds back some replies of a store, and lets them land later."""

    def __init__(self, store):
        self.store = store
        with self.writing() as database:
            database.execute(
                "CREATE TABLE late AS SELECT replies.*, row_number() OVER () % 10 AS landing FROM replies "
                f"JOIN calls ON calls.id = call_id WHERE turn = {scoring.TURNS}"
            )
            database.execute(f"DELETE FROM late WHERE landing >= {LANDINGS}")
            database.execute("DELETE FROM replies WHERE call_id IN (SELECT call_id FROM late)")
            database.execute("UPDATE calls SET state = 'ready' WHERE id IN (SELECT call_id FROM late)")

    @contextmanager
    def writing(self):
        with closing(sqlite3.connect(self.store, timeout=60)) as database, database:
            yield database
            database.execute("DELETE FROM tallies")
            database.execute("INSERT INTO tallies SELECT shape_id, turn, state, count(*) FROM calls GROUP BY 1, 2, 3")

    def land(self, landing):
        columns, own = "call_id, step, finish, tokens, cached, text", f"FROM late WHERE landing = {landing}"
        with self.writing() as database:
            database.execute(f"INSERT INTO replies ({columns}) SELECT {columns} {own}")
            database.execute(f"UPDATE calls SET state = 'done' WHERE id IN (SELECT call_id {own})")


def link(page, pattern):
    return html.unescape(re.search(rf'{pattern} href="([^"#]+)', page)[1])


def timed(client, address):
    """A page, and its milliseconds."""
    response = client.get(address).raise_for_status()
    return response.text, response.elapsed.total_seconds() * 1000


def until_ready(client, address):
    """The seconds until a page no longer waits for work in the background."""
    began = time.monotonic()
    while (
        "being worked out" in (response := client.get(address).raise_for_status()).text or response.status_code == 202
    ):
        time.sleep(0.05)
    return time.monotonic() - began


def time_list(client, query):
    """As a browser does, ask until the list has its count and its lines, and then open it again."""
    address, times, lines, page = f"{HOME}/transcripts?{query}", [], 0, ""
    while not times or "data-searching" in page:
        page, milliseconds = timed(client, f"{address}&more=1&skip={lines}" if times else address)
        times.append(milliseconds)
        lines += page.count('<a id="n-')
    count = re.search(r'id="tally".*?<b>(.*?)</b>', page, re.DOTALL)[1]
    return count, *(f"{each:.0f}" for each in (times[0], max(times), sum(times), timed(client, address)[1]))


def time_pages(client):
    def row(name, address):
        times = sorted(timed(client, address)[1] for _ in range(5))
        return name, f"{times[2]:.0f}", f"{times[-1]:.0f}"

    listed = timed(client, f"{HOME}/transcripts?{LISTS['Behind a number']}&skip=4999&shown=5000")[0]
    one = link(listed, r'id="n-\d+"')
    following = link(timed(client, one)[0], 'rel="next"')
    client.post(f"{HOME}/rate/warmth/draw")
    until_ready(client, f"{HOME}/rate/warmth")
    pages = {"Studies": "/", "Overview": HOME, "A conversation": one.partition("?")[0], "A selection's next": following}
    pages |= {"Side by side": following.replace("?", "/beside?"), "Rating": f"{HOME}/rate/warmth"}
    until_ready(client, f"{HOME}/results")
    return [row(name, address) for name, address in (pages | {"Results": f"{HOME}/results"}).items()]


def measure(client, late):
    rows = [("The first, with no stored readings", f"{until_ready(client, f'{HOME}/results'):.1f}")]
    for landing in range(LANDINGS):
        late.land(landing)
        rows.append(("After new replies land", f"{until_ready(client, f'{HOME}/results'):.1f}"))
    print_table(("Results", "Seconds until up to date"), rows)
    rows = [(name, *time_list(client, query)) for name, query in LISTS.items()]
    print_table(("List", "It holds", "First answer, ms", "Slowest answer, ms", "Whole search, ms", "Again, ms"), rows)
    print_table(("Page", "Median ms", "Slowest ms"), time_pages(client))


def print_memory(server):
    """The peaks of the server and of its processes, where the system tells them."""
    children = Path(f"/proc/{server.pid}/task").glob("*/children")
    for pid in [server.pid, *(each for path in children for each in path.read_text().split())]:
        status = Path(f"/proc/{pid}/status")
        if status.exists() and (peak := re.search(r"VmHWM:\s+(\d+)", status.read_text())):
            print(
                f"Peak memory of {'the server' if pid == server.pid else 'a process that it started'}: {int(peak[1]) // 1024} MB"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1_000_000)
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="Write the study here, or use the one that is here."
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        written = (given.keep or Path(scratch)).resolve() / f"dashboard-{given.turns}.db"
        if not written.exists():
            written.parent.mkdir(exist_ok=True)
            scoring.write_store(ROOT, written, given.turns // 2, GRID)
        store = Path(shutil.copy(written, Path(scratch) / "served.db"))
        late, environ = LateReplies(store), scoring.Version(ROOT, store).bench.environ
        command = [sys.executable, "-m", "batchkit", "ui", "--port", "0"]
        with subprocess.Popen(command, env=environ, cwd=scratch, stderr=subprocess.PIPE, text=True) as server:
            try:
                address = re.search(r"(http://\S+)/", server.stderr.readline())[1]
                with httpx.Client(
                    base_url=address, headers={"Origin": address}, timeout=120, trust_env=False
                ) as client:
                    measure(client, late)
                print_memory(server)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
