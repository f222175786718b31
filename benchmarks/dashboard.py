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
    "A text that is nowhere": "text=zebra crossing",
}
LANDINGS = 3  # Each brings the last turn of a tenth of the conversations.
POLL_SECONDS = 0.1  # As in dashboard.js.
TIMES = 5  # That each kind of page is opened.
RAW_BYTES = 1_000  # Of a provider's whole answer, which the ledger keeps.


class Replies:
    """The replies of a store, of which some are held back so that they can land later."""

    def __init__(self, store):
        self.store = store

    def hold_back(self):
        """Take out the late replies. The rest are recorded as bought, in a batch for each turn."""
        with self.writing() as database:
            database.execute(
                "CREATE TABLE late AS SELECT replies.*, row_number() OVER () % 10 AS landing FROM replies "
                f"JOIN calls ON calls.id = call_id WHERE turn = {scoring.TURNS}"
            )
            database.execute(f"DELETE FROM late WHERE landing >= {LANDINGS}")
            database.execute("DELETE FROM replies WHERE call_id IN (SELECT call_id FROM late)")
            database.execute("UPDATE calls SET state = 'ready' WHERE id IN (SELECT call_id FROM late)")
            record_attempts(database, "SELECT id AS call_id, turn AS batch FROM calls WHERE state = 'done'")

    def land(self, landing):
        """Commit one batch of the late replies."""
        columns, own = "call_id, step, finish, tokens, cached, text", f"FROM late WHERE landing = {landing}"
        with self.writing() as database:
            database.execute(f"INSERT INTO replies ({columns}) SELECT {columns} {own}")
            database.execute(f"UPDATE calls SET state = 'done' WHERE id IN (SELECT call_id {own})")
            record_attempts(database, f"SELECT call_id, {scoring.TURNS + 1 + landing} AS batch {own}")

    def count(self):
        with closing(sqlite3.connect(self.store)) as database:
            return database.execute("SELECT count(*) FROM replies").fetchone()[0]

    @contextmanager
    def writing(self):
        with closing(sqlite3.connect(self.store, timeout=60)) as database, database:
            yield database
            database.execute("DELETE FROM tallies")
            database.execute("INSERT INTO tallies SELECT shape_id, turn, state, count(*) FROM calls GROUP BY 1, 2, 3")


def record_attempts(database, bought):
    """Fill the ledger, which Results read too. `bought` is a query of calls and their batches."""
    database.execute(
        "INSERT INTO batches (id, study_id, lane_id, revision, label, tier, state, account, size, answered, tokens, "
        "reserved_usd, created_at, closed_at) SELECT batch, study_id, lanes.id, 1, batch, 'batch', 'closed', '', "
        f"count(*), count(*), 0, 0, :now, :now FROM ({bought}), lanes GROUP BY batch",
        {"now": time.time()},
    )
    database.execute(
        "INSERT INTO attempts (call_id, batch_id, step, recorded_at, outcome, served_model, raw) "
        f"SELECT call_id, batch, 0, ?, 'ok', 'claude-haiku-4-5', zeroblob({RAW_BYTES}) FROM ({bought})",
        [time.time()],
    )


class Dashboard:
    """A client of a running dashboard, which can tell the CPU time that the server has used where the system does."""

    def __init__(self, client, server_id, starting_seconds):
        self.client, self.server_id, self.starting_seconds = client, server_id, starting_seconds

    def processes(self):
        """The folders of the server and of the processes that it started. There are none except on Linux."""
        own = Path(f"/proc/{self.server_id}")
        children = [each for path in own.glob("task/*/children") for each in path.read_text().split()]
        return [each for each in (own, *(Path("/proc", child) for child in children)) if each.exists()]

    def cpu(self):
        fields = [(each / "stat").read_text().rpartition(")")[2].split() for each in self.processes()]
        # Its own user and system time, and those of its processes that have ended.
        return sum(int(ticks) for own in fields for ticks in own[11:15]) / os.sysconf("SC_CLK_TCK")

    def get(self, address):
        began = self.cpu()
        response = self.client.get(address).raise_for_status()
        return Answer(response.text, response.elapsed.total_seconds(), self.cpu() - began)

    def when_ready(self, address):
        """Ask as often as a browser does, until a page no longer waits for work in the background.

        Returns the whole wait, with the last page, and the slowest answer on the way.
        """
        began, cpu = time.monotonic(), self.cpu()
        answers = [self.get(address)]
        while re.search("being worked out|<progress", answers[-1].page):
            time.sleep(POLL_SECONDS)
            answers.append(self.get(address))
        return Answer(answers[-1].page, time.monotonic() - began, self.cpu() - cpu), slowest(answers)


@contextmanager
def served(place):
    """The dashboard of a bench's store."""
    command = [sys.executable, "-m", "batchkit", "ui", "--port", "0"]
    with subprocess.Popen(command, env=place.environ, cwd=place.folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"(http://\S+)/", server.stderr.readline())[1]
            with httpx.Client(base_url=address, headers={"Origin": address}, timeout=120, trust_env=False) as client:
                waited = client.get("/health").elapsed.total_seconds()  # It loads the studies' grids first.
                yield Dashboard(client, server.pid, waited)
        finally:
            server.terminate()


class Answer(NamedTuple):
    page: str
    seconds: float
    cpu: float

    def __str__(self):
        return f"{self.seconds * 1000:,.0f} ({self.cpu * 1000:,.0f})"


def slowest(answers):
    return max(answers, key=attrgetter("seconds"))


def link(page, pattern):
    return html.unescape(re.search(rf'{pattern} href="([^"#]+)', page)[1])


def time_results(dashboard, replies):
    """From the commit of some replies to the first page whose numbers take them in."""
    rows = []
    for landing in (None, *range(LANDINGS)):
        if landing is not None:
            replies.land(landing)
        answer, meanwhile = dashboard.when_ready(f"{HOME}/results")
        shown = answered_turns(answer.page)
        if shown != replies.count():
            raise SystemExit(f"Results show {shown:,} replies, but the store has {replies.count():,}.")
        rows.append(
            ("The server's first" if landing is None else "After new replies land", f"{shown:,}", answer, meanwhile)
        )
    return rows


def answered_turns(page):
    """The count under Data quality, which comes from the same pass over the study as the analyses."""
    return int(re.search(r'quality=turns">([\d,]+) turns', page)[1].replace(",", ""))


def time_list(dashboard, query):
    """As a browser does, ask until the list has its count and its lines, and then open it again."""
    address = f"{HOME}/transcripts?{query}"
    answers = [dashboard.get(address)]
    while "data-searching" in answers[-1].page:
        lines = sum(each.page.count('<a id="n-') for each in answers)
        answers.append(dashboard.get(f"{address}&more=1&skip={lines}"))
    count = re.search(r'id="tally".*?<b>(.*?)</b>', answers[-1].page, re.DOTALL)[1]
    whole = Answer("", sum(each.seconds for each in answers), sum(each.cpu for each in answers))
    return count, answers[0], slowest(answers), whole, dashboard.get(address)


def time_pages(dashboard):
    """No conversation is opened twice, and those that are opened afresh lie far apart in the study."""

    def row(name, answers):
        return name, sorted(answers, key=attrgetter("seconds"))[len(answers) // 2], slowest(answers)

    def walked(address):
        answers = []
        for _ in range(TIMES):
            answers.append(dashboard.get(address))
            address = link(answers[-1].page, 'rel="next"')
        return answers

    def member(query, position):
        page = dashboard.get(f"{HOME}/transcripts?{query}&skip={position}&shown={position + 1}").page
        return link(page, r'id="n-\d+"')

    count = int(time_list(dashboard, "")[0].split()[0].replace(",", ""))
    far_apart = [member("", count * place // TIMES).partition("?")[0] for place in range(TIMES)]
    beside = member(LISTS["A filter on measures"], 50).replace("?", "/beside?")
    rows = [
        row("A selection's next", walked(member(LISTS["A filter on measures"], 0))),
        row("Side by side, and its next", walked(beside)),
        row("A conversation", [dashboard.get(address) for address in far_apart]),
    ]
    dashboard.client.post(f"{HOME}/rate/warmth/draw")
    rows.append(("Rating, while its sample is drawn", "", dashboard.when_ready(f"{HOME}/rate/warmth")[1]))
    dashboard.when_ready(f"{HOME}/results")
    pages = {"Rating": f"{HOME}/rate/warmth", "Studies": "/", "Overview": HOME, "Results": f"{HOME}/results"}
    return rows + [row(name, [dashboard.get(address) for _ in range(TIMES)]) for name, address in pages.items()]


def measure(dashboard, replies):
    print("Times are in milliseconds, with the server's CPU time in brackets.")
    print(f"The server was ready {dashboard.starting_seconds * 1000:,.0f} ms after it had printed its address.")
    print_table(("Results", "Replies", "Until they show", "Slowest answer meanwhile"), time_results(dashboard, replies))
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
            Replies(written).hold_back()
        # The first reading of every reply is what `benchmarks.scoring` measures. It stays with the study.
        scoring.Version(ROOT, written).bench.batchkit("report", scoring.STUDY, "--json")
        store = Path(shutil.copy(written, Path(scratch) / "served.db"))
        with served(scoring.Version(ROOT, store).bench) as dashboard:
            measure(dashboard, Replies(store))


if __name__ == "__main__":
    main()
