"""Each feature at its usual size and at ten times that, by command, from Python and on the dashboard.

A command's figure is the CPU of its process, start-up included. Python's is the CPU of the call, once the libraries are
loaded. A page's is the time until it is complete. Work that grows no faster than its input has a ratio of at most 10.
"""

import argparse
import csv
import gc
import io
import os
import shlex
import time
from collections.abc import Callable
from contextlib import chdir, contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import batchkit
from batchkit.api import Filter, Selection
from benchmarks import feature_studies
from benchmarks.dashboard import link, served
from benchmarks.harness import bench, print_table

USUAL_ITEMS = 100
WARM_UP_ITEMS = 10
HOME = "/studies/study"
RESULTS = f"{HOME}/results"
FILTER, TEXT = "common > 3", "and the"
FIRST = "FIRST"  # In an address, it stands for the page of the first conversation.
EVERY = tuple(feature_studies.STUDIES)
JUDGED, COMPARED, AGENTS, IMPORTED = ((name,) for name in EVERY)
INTERFACES = ["command", "python", "page"]
FOR_PAGES = ("Submit", "The first report", "Draw a sample to rate")  # The commands without which they are empty.


class Operation(NamedTuple):
    """One thing to do, through each interface that offers it. `python` is given the workspace."""

    name: str
    studies: tuple[str, ...]
    command: str | None = None
    python: Callable[[batchkit.Workspace], object] | None = None
    page: str | None = None
    before: Callable[[], object] = lambda: None  # Not timed.


def of_study(work):
    return lambda workspace: work(workspace.study("study"))


def into(name, write):
    """The work of writing a file of this name."""

    def work(study):
        with Path(name).open("wb") as sink:
            write(study, sink)

    return of_study(work)


def export(table, form, studies=JUDGED):
    command = f"export study --table {table} -o out.{form}"
    python = into(f"out.{form}", lambda study, sink: study.export(table, form, sink))
    return Operation(f"Export `{table}` as {form}", studies, command, python)


def search(name, selection, studies=JUDGED):
    """The first 25 conversations of a selection. Its page also counts them all."""
    command = f"show study --limit 25 --selection '?{selection.query()}'"
    python = of_study(lambda study: list(islice(study.selected(selection), 25)))
    return Operation(name, studies, command, python, f"{HOME}/transcripts?{selection.query()}")


def submit(name, grid, studies):
    def python(workspace):
        assert workspace.submit(grid, trust=True).wait()["state"] == "done"

    return Operation(name, studies, f"submit {grid} --yes --trust", python)


def try_judge(workspace):
    trial = batchkit.start_trial(workspace, "revised.yaml")
    trial.study.wait()
    trial.finish()


def draw_everything(study):
    document = study.document(transcripts_mb=5)
    return document.html(), dict(document.files)


def fill_in_ratings():
    sample = csv.DictReader(io.StringIO(Path("sample.csv").read_text("utf-8-sig")))
    ratings = "".join(f"{row['id']},{len(row['reply']) % 7 + 1}\n" for row in sample)
    Path("rated.csv").write_text("id,rating\n" + ratings)


# In the order in which they are done.
OPERATIONS = [
    Operation("Plan", JUDGED + IMPORTED, "plan grid.yaml", lambda workspace: workspace.plan("grid.yaml")),
    Operation("Check", JUDGED, "check grid.yaml --yes --trust", lambda each: each.check("grid.yaml", trust=True)),
    submit("Submit", "grid.yaml", EVERY),
    Operation("Status", JUDGED, "status study", of_study(lambda study: study.status()), HOME),
    Operation("Spend", JUDGED, "spend", lambda workspace: workspace.spend()),
    Operation("The first report", EVERY, "report study", of_study(lambda study: study.report())),
    Operation(
        "Draw a sample to rate",
        JUDGED,
        "sample study by_eye -o sample.csv",
        into("sample.csv", lambda study, sink: study.sample("by_eye", sink)),
    ),
    Operation(
        "Rate",
        JUDGED,
        "ratings study by_eye rated.csv",
        of_study(lambda study: study.rate("by_eye", "rated.csv")),
        f"{HOME}/rate/by_eye?place=1",
        before=fill_in_ratings,
    ),
    Operation("A later report", JUDGED + COMPARED, "report study", of_study(lambda study: study.report())),
    Operation(
        "A report with figures",
        JUDGED + COMPARED + AGENTS,
        "report study -o report.html --figures figures --transcripts 5",
        of_study(draw_everything),
        RESULTS,
    ),
    Operation("One figure's PDF", JUDGED, page=f"{HOME}/files/main.pdf"),
    Operation("Every transcript", EVERY, "show study", of_study(lambda study: sum(1 for _ in study.transcripts()))),
    Operation(
        "One transcript",
        JUDGED + COMPARED,
        "show study --limit 1",
        of_study(lambda one: next(one.transcripts())),
        FIRST,
    ),
    Operation("Side by side", JUDGED + COMPARED, page=f"{FIRST}/beside"),
    Operation("Count", JUDGED, python=of_study(lambda study: study.count(FILTER))),
    search("Filter and sort", Selection(Filter(FILTER), sort="-common")),
    search("Search the text", Selection(Filter(text=TEXT))),
    search("Behind a number", Selection.from_address('?analysis=main&row={"model":"one"}'), COMPARED),
    *(export("turns", form) for form in ("jsonl", "csv", "parquet")),
    export("measures", "csv"),
    export("probes", "jsonl"),
    export("calls", "parquet"),
    export("chats", "jsonl", AGENTS + IMPORTED),
    export("comparisons", "csv", COMPARED),
    Operation("A data frame", JUDGED, python=of_study(lambda study: study.table("measures", columns=["item.topic"]))),
    Operation("Write the grid", IMPORTED, "grid study -o copy", of_study(lambda study: study.write_grid("copy"))),
    Operation("Pack", JUDGED, "pack study -o study.pack", into("study.pack", lambda study, sink: study.pack(sink))),
    Operation("Unpack", JUDGED, "unpack study.pack --as copy", lambda each: each.unpack("study.pack", "copy")),
    Operation("Delete", JUDGED, "delete copy --yes", lambda workspace: workspace.study("copy").delete()),
    Operation("Try a judge", JUDGED, "try revised.yaml --yes", try_judge),
    submit("Add a judge", "revised.yaml", JUDGED + IMPORTED),
    Operation("The report after that", JUDGED, "report study", of_study(lambda study: study.report())),
]


@contextmanager
def prepared(study, items):
    """A new store, with the study's files in the working folder."""
    with bench(reply_chars=500) as place, chdir(place.folder):
        feature_studies.write(place, study, items)
        yield place


def by_python(study, items, operations):
    """The seconds of each operation, by its name."""
    seconds = {}
    with (
        prepared(study, items) as place,
        patch.dict(os.environ, place.environ, clear=True),
        batchkit.Workspace() as workspace,
    ):
        for operation in operations:
            operation.before()
            if operation.python:
                began = time.process_time()
                operation.python(workspace)
                seconds[operation.name] = time.process_time() - began
    return seconds


def by_command(place, operations):
    seconds = {}
    for operation in operations:
        operation.before()
        if operation.command:
            seconds[operation.name] = place.batchkit(*shlex.split(operation.command)).cpu
    return seconds


def by_page(place, operations):
    """The pages are of the study as the commands have left it."""
    with served(place) as dashboard:
        first = link(dashboard.get(f"{HOME}/transcripts").page, r'id="n-\d+"').partition("?")[0]
        pages = {each.name: each.page.replace(FIRST, first) for each in operations if each.page}
        return {name: until_complete(dashboard, address) for name, address in pages.items()}


def until_complete(dashboard, address):
    """The seconds for which a browser asks, until nothing is being worked out or searched."""
    began = time.monotonic()
    page = (dashboard.when_ready(address)[0] if address == RESULTS else dashboard.get(address)).page
    while "data-searching" in page:
        page = dashboard.get(f"{address}&more=1&skip=25").page
    return time.monotonic() - began


def timed(study, items, interfaces):
    """The seconds of each operation, by interface and name."""
    operations = [each for each in OPERATIONS if study in each.studies]
    found = {"python": by_python(study, items, operations)} if "python" in interfaces else {}
    if interfaces != ["python"]:
        needed = operations if "command" in interfaces else [each for each in operations if each.name in FOR_PAGES]
        with prepared(study, items) as place:
            found["command"] = by_command(place, needed)
            if "page" in interfaces:
                found["page"] = by_page(place, operations)
    return found


def rows(study, items, interfaces):
    usual, large = (timed(study, size, interfaces) for size in (items, 10 * items))
    for name in (each.name for each in OPERATIONS):
        pairs = [(usual[each].get(name), large[each].get(name)) for each in interfaces]
        if any(few for few, _ in pairs):
            yield name, *(f"{few:.2f}, {many:.2f} ({many / few:.1f}x)" if few else "" for few, many in pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=USUAL_ITEMS, help="The usual size.")
    parser.add_argument("--only", nargs="+", default=[], choices=[*EVERY, *INTERFACES], help="Studies or interfaces.")
    given = parser.parse_args()
    interfaces = [each for each in INTERFACES if each in given.only] or INTERFACES
    if "python" in interfaces:
        timed("judged", WARM_UP_ITEMS, ["python"])  # Loads the libraries.
        gc.freeze()  # Or a sweep over them would be charged to whichever operation came next.
    for study in [each for each in EVERY if each in given.only] or EVERY:
        heading = f"`{study}`: seconds for {given.items:,} items, and for {10 * given.items:,}"
        print_table([heading, *map(str.capitalize, interfaces)], rows(study, given.items, interfaces))


if __name__ == "__main__":
    main()
