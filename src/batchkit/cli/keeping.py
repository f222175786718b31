"""Commands that move, write out and delete studies, and add up their cost."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchkit.cli import streams
from batchkit.cli.options import AsJson, Revision, StudyName, Yes

if TYPE_CHECKING:
    from batchkit.domain.status import Status

commands = typer.Typer()


@commands.command()
def pack(
    study: StudyName, output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The pack to write.")]
) -> None:
    """Write a whole study to one file, for another store."""
    from batchkit.api import Workspace
    from batchkit.cli import terminal, views

    packed = Workspace().study(study).pack(output)
    terminal.say(f"Packed into {output}: {views.headline(packed).plain}")
    if packed["state"] != "done":
        terminal.say(
            "It is unfinished. If it is resumed in another store and carries on here too, both pay for the calls "
            f"that are left. `batchkit cancel {study}` stops it here.",
            "yellow",
        )


@commands.command()
def unpack(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A pack.")],
    name: Annotated[str | None, typer.Option("--as", metavar="NAME", help="Another name for the study.")] = None,
) -> None:
    """Add a pack's study to this store. Runs and sends nothing."""
    from batchkit.api import Workspace
    from batchkit.cli import terminal, views

    terminal.console().print(views.status(Workspace().unpack(file, name).status()))


@commands.command()
def grid(
    study: StudyName,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="It is made if need be.")],
    revision: Revision = None,
) -> None:
    """Write a study's grid and its data files back out."""
    from batchkit.api import Workspace
    from batchkit.cli import terminal
    from batchkit.errors import write_error

    chosen = Workspace().study(study)
    try:
        path = chosen.write_grid(output, revision=revision)
    except OSError as error:
        raise write_error(output, error) from None
    terminal.say(f"Wrote {path}.")
    if chosen.simulated:
        terminal.say(f"Submit it with --simulate to revise {study}. Without that, it is a new study, and is billed.")
    if pilot := chosen.status()["pilot"]:
        terminal.say(f"{study} is a pilot. Without --pilot {pilot}, submitting the grid buys the rest.")


@commands.command()
def delete(study: StudyName, yes: Yes = False) -> None:
    """Remove a study and its replies from the store, for good."""
    from batchkit.api import Workspace
    from batchkit.cli import asking, terminal, views

    def approve(status: "Status") -> None:
        terminal.console(stderr=True).print(views.headline(status))
        if status["simulated"]:
            terminal.say(views.SIMULATED, "yellow")
        if not yes:
            asking.confirm(
                f"Delete {study} and its replies for good?", "Pass --yes to delete it.", "Nothing was deleted."
            )

    Workspace().study(study).delete(approve)
    terminal.say(f"Deleted {study}.")


@commands.command()
def spend(
    since: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d", "%Y-%m"], metavar="DATE", help="Such as 2027-01-31, in UTC.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what studies have cost, by study, provider and month."""
    from batchkit.api import Workspace
    from batchkit.cli import spend_view, terminal

    spent = Workspace().spend(since.date() if since else None)
    if as_json:
        streams.print_json(spent)
    else:
        terminal.console().print(*spend_view.lines(spent), sep="\n")
