"""Commands that report on a study, and that validate its measures."""

from pathlib import Path
from typing import Annotated

import typer

from batchkit.cli.options import AsJson, Revision, StudyName

commands = typer.Typer()
RatedMeasure = Annotated[str, typer.Argument(metavar="MEASURE", help="A `rated` measure of the grid.")]


@commands.command()
def report(study: StudyName, as_json: AsJson = False, revision: Revision = None) -> None:
    """Print hypotheses, tables, data quality and provenance."""
    from batchkit.api import Workspace
    from batchkit.cli import report_view, terminal

    made = Workspace().study(study).report(revision=revision)
    if as_json:
        terminal.print_json(made)
    else:
        console = terminal.console()
        console.width = min(console.width, 120)
        console.print(report_view.report(made, console.width))


@commands.command()
def sample(
    study: StudyName,
    measure: RatedMeasure,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE.csv")] = None,
) -> None:
    """Write a blinded, shuffled sample of turns for a person to rate."""
    from batchkit.api import Workspace
    from batchkit.cli import files, terminal
    from batchkit.errors import InputError

    chosen = Workspace().study(study)
    if output and output.is_file():
        raise InputError(f"{output} exists, and may hold ratings. Name another file.")
    with files.replaced(output) if output else files.standard_output(text=True) as sink:
        chosen.sample(measure, sink)
    terminal.say(f"Fill in the column `rating`, then: batchkit ratings {study} {measure} {output or 'FILE.csv'}")


@commands.command()
def ratings(study: StudyName, measure: RatedMeasure, file: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Import a person's ratings of a sample."""
    from batchkit.api import Workspace
    from batchkit.cli import terminal

    rated, size = Workspace().study(study).rate(measure, file)
    terminal.say(f"{rated:,} of the sample's {size:,} turns have a rating.")
