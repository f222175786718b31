"""The time of each page of the dashboard, on a large study. Run `python -m benchmarks.dashboard --help`.

The study is that of `benchmarks.scoring`, with each item in two tones. A page should answer within 300 ms, and Results
should be up to date within 3 s of new replies. A list may answer before its search has ended, so both times are given.
"""

import argparse
import html
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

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
            # The readings that are stored of those calls must go too. The first Results store them all again.
            database.execute("DELETE FROM readings")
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


class Dashboard:
    """A client of a running dashboard, which can tell the CPU time that the server has used where the system does."""

    def __init__(self, client, server_id):
        self.client, self.server_id = client, server_id

    def processes(self):
        """The folders of the server and of the processes that it started. There are none except on Linux."""
        own = Path(f"/proc/{self.server_id}")
        children = [each for path in own.glob("task/*/children") for each in path.read_text().split()]
        return [each for each in (own, *(Path("/proc", child) for child in children)) if each.exists()]

    def cpu(self):
        fields = [(each / "stat").read_text().rpartition(")")[2].split() for each in self.processes()]
        return sum(int(own[11]) + int(own[12]) for own in fields) / os.sysconf("SC_CLK_TCK")

    def get(self, address):
        began = self.cpu()
        response = self.client.get(address).raise_for_status()
        return Answer(response.text, response.elapsed.total_seconds(), self.cpu() - began)

    def when_ready(self, address):
        """Ask until a page no longer waits for work in the background."""
        began, cpu = time.monotonic(), self.cpu()
        while re.search("being worked out|<progress", page := self.get(address).page):
            time.sleep(0.05)
        return Answer(page, time.monotonic() - began, self.cpu() - cpu)


class Answer(NamedTuple):
    page: str
    seconds: float
    cpu: float

    def __str__(self):
        return f"{self.seconds * 1000:,.0f} ({self.cpu * 1000:,.0f})"


def link(page, pattern):
    return html.unescape(re.search(rf'{pattern} href="([^"#]+)', page)[1])


def time_list(dashboard, query):
    """As a browser does, ask until the list has its count and its lines, and then open it again."""
    address = f"{HOME}/transcripts?{query}"
    answers = [dashboard.get(address)]
    while "data-searching" in answers[-1].page:
        lines = sum(each.page.count('<a id="n-') for each in answers)
        answers.append(dashboard.get(f"{address}&more=1&skip={lines}"))
    count = re.search(r'id="tally".*?<b>(.*?)</b>', answers[-1].page, re.DOTALL)[1]
    whole = Answer("", sum(each.seconds for each in answers), sum(each.cpu for each in answers))
    return count, answers[0], max(answers, key=attrgetter("seconds")), whole, dashboard.get(address)


def time_pages(dashboard):
    def row(name, address):
        answers = sorted((dashboard.get(address) for _ in range(5)), key=attrgetter("seconds"))
        return name, answers[2], answers[-1]

    listed = dashboard.get(f"{HOME}/transcripts?{LISTS['Behind a number']}&skip=24").page
    one = link(listed, r'id="n-\d+"')
    following = link(dashboard.get(one).page, 'rel="next"')
    dashboard.client.post(f"{HOME}/rate/warmth/draw")
    dashboard.when_ready(f"{HOME}/rate/warmth")
    dashboard.when_ready(f"{HOME}/results")
    pages = {"Studies": "/", "Overview": HOME, "A conversation": one.partition("?")[0], "A selection's next": following}
    pages |= {"Side by side": following.replace("?", "/beside?"), "Rating": f"{HOME}/rate/warmth"}
    return [row(name, address) for name, address in (pages | {"Results": f"{HOME}/results"}).items()]


def measure(dashboard, late):
    print("Times are in milliseconds, with the server's CPU time in brackets.")
    rows = [("The first", dashboard.when_ready(f"{HOME}/results"))]
    for landing in range(LANDINGS):
        late.land(landing)
        rows.append(("After new replies land", dashboard.when_ready(f"{HOME}/results")))
    print_table(("Results", "Until up to date"), rows)
    rows = [(name, *time_list(dashboard, query)) for name, query in LISTS.items()]
    print_table(("List", "It holds", "First answer", "Slowest answer", "Whole search", "Again"), rows)
    print_table(("Page", "Median", "Slowest"), time_pages(dashboard))
    peaks = [re.search(r"VmHWM:\s+(\d+)", (each / "status").read_text())[1] for each in dashboard.processes()]
    print("\nPeak memory of the server and its processes, in MB:", *(int(peak) // 1024 for peak in peaks))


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
                    measure(Dashboard(client, server.pid), late)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
