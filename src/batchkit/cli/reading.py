"""Commands that read studies."""

import re
import time
from pathlib import Path
from typing import Annotated

import typer

from batchkit.cli import streams
from batchkit.cli.options import AnyStudy, AsJson, Revision, StudyName, TrustMeasures
from batchkit.errors import ClosedOutputError, InputError

commands = typer.Typer()
_BETWEEN_COLUMNS = re.compile(r",(?=\s*\w+[.\[])")  # A comma before a factor's name. Others are in a column's.
_OTHER_PROGRAMS = ("xlsx", "xls", "ods", "tsv", "sav", "dta", "rds", "rdata", "feather", "pkl")  # Their files' endings.


@commands.command()
def status(
    study: AnyStudy = None,
    as_json: AsJson = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep looking until nothing is running.")] = False,
) -> None:
    """Show a study's progress, batches and spend, or a line for each study."""
    from batchkit.api import Workspace
    from batchkit.cli import following, terminal, views

    workspace = Workspace()
    chosen = [workspace.study(study)] if study else workspace.studies()
    statuses = [each.status() for each in chosen]
    if watch:
        with following.progress() as show:
            while running := [status for status in statuses if status["state"] == "running"]:
                show(running)
                if streams.progress_is_unread():
                    raise typer.Exit(ClosedOutputError.exit_status)
                time.sleep(min(max(workspace.settings.poll_seconds, 0.2), 2))
                statuses = [each.status() for each in chosen]
    if as_json:
        streams.print_json(statuses[0] if study else statuses)
    elif not statuses:
        terminal.say("The store holds no study yet. Start one with: batchkit submit GRID")
    elif study:
        terminal.console().print(views.status(statuses[0]))
    else:
        terminal.console().print(*map(views.status_line, statuses), sep="\n", soft_wrap=True)


@commands.command()
def show(
    study: StudyName,
    conversation: Annotated[str | None, typer.Argument(metavar="[CONVERSATION]")] = None,
    where: Annotated[str | None, typer.Option(metavar="EXPR", help="Such as: tone == 'warm' and rating > 0")] = None,
    sort: Annotated[
        str | None, typer.Option(metavar="MEASURE", help="Lowest first, or after a minus highest first: --sort -rating")
    ] = None,
    selection: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The conversations that this page of the dashboard lists.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="At most N conversations.")] = None,
    revision: Revision = None,
) -> None:
    """Print transcripts."""
    from itertools import islice

    from batchkit.api import Selection, Workspace
    from batchkit.cli import terminal, transcript_view, views

    chosen, console = Workspace().study(study), terminal.console()
    if sort is None and selection is None:
        found = chosen.transcripts(conversation, where=where, revision=revision)
    elif conversation:
        raise InputError("Name a conversation, or give --sort or --selection, but not both.")
    else:
        found = chosen.selected(Selection.from_address(selection or "").narrowed(where, sort), revision=revision)
    if chosen.simulated:
        console.print(terminal.plain(views.SIMULATED + "\n", "yellow"))
    shown = 0
    for transcript in islice(found, limit):
        shown += 1
        if console.is_terminal:
            console.print(*transcript_view.styled(transcript), sep="\n", soft_wrap=True)
        else:
            print(transcript_view.unstyled(transcript))
    if not shown:
        terminal.say("No conversation matches.")


@commands.command()
def export(
    study: StudyName,
    table: Annotated[str, typer.Option(help="turns, probes, measures, comparisons, calls or chats.")] = "turns",
    form: Annotated[
        str | None, typer.Option("--format", help="jsonl, csv or parquet; by default as FILE ends.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE")] = None,
    columns: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Add columns of data files: item.category,item.answer")
    ] = None,
    revision: Revision = None,
    trust: TrustMeasures = False,
) -> None:
    """Write a table, to standard output without -o."""
    from batchkit.api import Workspace
    from batchkit.cli import files, terminal, views

    chosen = Workspace().study(study)
    if trust:
        chosen.trust(revision=revision)
    form = form or _format_of(output)
    wanted = [name for listed in columns or () for name in _BETWEEN_COLUMNS.split(listed)]
    with chosen.writing(output) if output else files.standard_output(text=form != "parquet") as sink:
        chosen.export(table, form, sink, revision=revision, columns=wanted)
    if chosen.simulated:
        terminal.say(views.SIMULATED, "yellow")
    if output:
        terminal.say(f"Wrote the table {table} to {output}.")


def _format_of(output: Path | None) -> str:
    """The format that a file's name asks for. Raises InputError if it is one that cannot be written."""
    if output is None:
        return "jsonl"
    ending = output.suffix.lower().lstrip(".")
    if ending in _OTHER_PROGRAMS:
        raise InputError(
            f"A table is written as csv, parquet or jsonl, not as {ending}. "
            f"Spreadsheets and statistics programs open {output.with_suffix('.csv')}."
        )
    return ending if ending in ("csv", "parquet") else "jsonl"
