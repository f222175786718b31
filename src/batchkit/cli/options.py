"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def _study_names(incomplete: str) -> list[str]:
    from batchkit.api import Workspace

    return [study.name for study in Workspace().studies() if study.name.startswith(incomplete)]


def _show_log(verbosity: int) -> int:
    if verbosity:
        from batchkit import logs

        logs.show(verbosity)
    return verbosity


GridFile = Annotated[Path, Argument(metavar="GRID", help="The grid file.")]
StudyName = Annotated[str, Argument(metavar="STUDY", autocompletion=_study_names)]
AnyStudy = Annotated[str | None, Argument(metavar="[STUDY]", autocompletion=_study_names)]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Budget = Annotated[float | None, Option(metavar="USD", help="A hard cap on the study's total.")]
Soft = Annotated[bool, Option("--soft", help="Make --budget a soft one: fewer waits, but it may be passed.")]
Simulate = Annotated[bool, Option("--simulate", help="Rehearse on the simulator, free, as NAME.simulated.")]
Pilot = Annotated[int | None, Option(metavar="N", help="Only N conversations, which the full run reuses.")]
Detach = Annotated[bool, Option("--detach", help="Leave the work to the cluster or a background process.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]
Trust = Annotated[bool, Option("--trust", help="Let the grid run its Python files, or send a key to another address.")]
Verbose = Annotated[
    int,
    Option(
        "--verbose", "-v", count=True, callback=_show_log, show_default=False, help="Show the log; -vv, every request."
    ),
]
Revision = Annotated[int | None, Option(metavar="N", help="A revision other than the latest.")]
TrustMeasures = Annotated[bool, Option("--trust", help="Run the measures in the study's Python files, from now on.")]
