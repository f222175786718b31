"""Commands that report on a study, and that validate its measures."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchkit.cli import streams
from batchkit.cli.options import AsJson, Revision, StudyName, TrustMeasures

if TYPE_CHECKING:
    from batchkit.api import Study
    from batchkit.report.document import Document

commands = typer.Typer()
RatedMeasure = Annotated[str, typer.Argument(metavar="MEASURE", help="A `rated` measure of the grid.")]


@commands.command()
def report(
    study: StudyName,
    as_json: AsJson = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="Write one self-contained page.")
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save each figure as SVG and PDF, with its CSV.")
    ] = None,
    transcripts: Annotated[
        float,
        typer.Option(metavar="MB", help="With -o, include up to this much of the conversations behind the numbers."),
    ] = 0,
    revision: Revision = None,
    trust: TrustMeasures = False,
) -> None:
    """Print hypotheses, tables, data quality and provenance, or write them with figures as a page."""
    from batchkit.api import Workspace
    from batchkit.errors import InputError

    if output and output.suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(f"-o writes a web page, so name a file such as report.html, not {output.name}.")
    if transcripts and not output:
        raise InputError("--transcripts adds conversations to the page, so it needs -o FILE.html.")
    chosen = Workspace().study(study)
    if trust:
        chosen.trust(revision=revision)
    document = chosen.document(revision=revision, transcripts_mb=transcripts) if output or figures else None
    made = document.report if document else chosen.report(revision=revision)
    if document:
        _save(chosen, document, output, figures)
    if as_json:
        streams.print_json(made)
    elif not document:
        from batchkit.cli import report_view

        console = report_view.console()
        console.print(report_view.report(made, console.width))


def _save(study: "Study", document: "Document", output: Path | None, folder: Path | None) -> None:
    from batchkit.api import files
    from batchkit.cli import terminal
    from batchkit.errors import InputError

    contents = {output: document.html().encode()} if output else {}
    if folder:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from None
        contents |= {folder / name: content for name, content in document.files.items()}
    inputs = study.input_files()
    for path in contents:
        files.refuse_store(path)
        files.refuse_input(path, inputs)
    for path, content in contents.items():
        with files.replaced(path) as sink:
            sink.write(content)
    saved = [str(output)] if output else []
    if folder:
        saved.append(f"{len(document.files)} files in {folder}")
    for warning in document.files.warnings() if folder else ():
        terminal.say(warning)
    terminal.say(f"Wrote {' and '.join(saved)}.")
    if appendix := document.appendix:
        included = f"{len(appendix.conversations):,} of the {appendix.wanted:,}"
        terminal.say(f"The page includes {included} conversations behind its numbers.")


@commands.command()
def sample(
    study: StudyName,
    measure: RatedMeasure,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE.csv")] = None,
) -> None:
    """Write a blinded, shuffled sample of turns for a person to rate."""
    from batchkit.api import Workspace
    from batchkit.cli import files, terminal

    chosen = Workspace().study(study)
    if output:
        chosen.sample(measure, output)
    else:
        with files.standard_output(text=True) as sink:
            chosen.sample(measure, sink)
    terminal.say(f"Fill in the column `rating`, then: batchkit ratings {study} {measure} {output or 'FILE.csv'}")


@commands.command()
def ratings(study: StudyName, measure: RatedMeasure, file: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Import a person's ratings of a sample."""
    from batchkit.api import Workspace
    from batchkit.cli import terminal

    rated, size = Workspace().study(study).rate(measure, file)
    terminal.say(f"{rated:,} of the sample's {size:,} turns have a rating.")
