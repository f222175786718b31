"""Commands that plan and run studies."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from batchkit.cli.options import AnyStudy, AsJson, Budget, Detach, GridFile, Pilot, Simulate, StudyName, Yes
from batchkit.errors import InputError

if TYPE_CHECKING:
    from batchkit.engine.plan import Plan

commands = typer.Typer()


def _confirm(question: str, otherwise: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError(f"There is no terminal to ask on. {otherwise}")
    try:
        agreed = typer.confirm(question, err=True)
    except typer.Abort:  # Its own exit status is 1, which here means that a study is done.
        raise KeyboardInterrupt from None
    if not agreed:
        raise InputError("Nothing was stored or sent.")


@commands.command()
def plan(
    grid: GridFile, as_json: AsJson = False, simulate: Simulate = False, budget: Budget = None, pilot: Pilot = None
) -> None:
    """Check a grid, and show its calls and cost. Sends nothing."""
    from batchkit.api import Workspace
    from batchkit.cli import terminal, views

    planned = Workspace().plan(grid, simulate=simulate, budget=budget, pilot=pilot)
    if as_json:
        terminal.print_json(planned.as_dict())
    else:
        terminal.console().print(views.plan(planned, example=True))


@commands.command()
def submit(
    grid: GridFile,
    yes: Yes = False,
    simulate: Simulate = False,
    detach: Detach = False,
    budget: Budget = None,
    pilot: Pilot = None,
) -> None:
    """Run a grid, or continue or revise the study of its name."""
    from batchkit.api import Workspace
    from batchkit.cli import following, terminal, views

    def approve(planned: "Plan") -> None:
        terminal.console(stderr=True).print(views.plan(planned, example=False), "")
        unattended = planned.budget_usd is not None and not (sys.stdin and sys.stdin.isatty())
        if (planned.new_calls or planned.abandoned_calls) and not (yes or unattended):
            _confirm("Go ahead?", "Pass --yes, or set a budget.")

    study = Workspace().submit(grid, simulate=simulate, budget=budget, pilot=pilot, approve=approve)
    following.follow([study], detach=detach)


@commands.command()
def resume(study: AnyStudy = None, budget: Budget = None, detach: Detach = False) -> None:
    """Carry on with a study, or with every unfinished one."""
    from batchkit.api import Workspace
    from batchkit.cli import following, terminal

    workspace = Workspace()
    if study:
        following.follow([workspace.study(study).resume(budget)], detach=detach)
        return
    statuses = {each: each.status() for each in workspace.studies()}
    chosen = [each for each, status in statuses.items() if status["state"] in ("running", "paused")]
    if budget is not None and len(chosen) > 1:
        raise InputError(f"A budget is for one study. Name one of: {', '.join(each.name for each in chosen)}.")
    if not chosen:
        terminal.say("No study is unfinished.")
        return
    # A study that is being cancelled still has batches to collect, but must not start buying again.
    following.follow([each if statuses[each]["cancelled"] else each.resume(budget) for each in chosen], detach=detach)


@commands.command(hidden=True)
def background(study: StudyName) -> None:
    """The process that --detach starts. Unlike `resume`, it does not undo a cancel."""
    from batchkit.api import Workspace
    from batchkit.cli import following

    following.follow([Workspace().study(study)])


@commands.command()
def cancel(study: StudyName) -> None:
    """Cancel a study's batches, and keep what was paid for."""
    from batchkit.api import Workspace
    from batchkit.cli import following

    following.follow([Workspace().study(study).cancel()], cancelling=True)


@commands.command()
def retry(study: StudyName, detach: Detach = False) -> None:
    """Give a study's failed calls a new start."""
    from batchkit.api import Workspace
    from batchkit.cli import following

    following.follow([Workspace().study(study).retry()], detach=detach)


@commands.command()
def settle(
    study: StudyName,
    batch: Annotated[int, typer.Argument(help="As `status` numbers it.")],
    yes: Yes = False,
    detach: Detach = False,
) -> None:
    """Give up a lost batch, and pay for its calls again."""
    from batchkit.api import Workspace
    from batchkit.cli import following

    chosen = Workspace().study(study)
    if not yes:
        _confirm(f"Batch {batch} may have been billed. Buy its calls again?", "Pass --yes to buy its calls again.")
    following.follow([chosen.settle(batch)], detach=detach)
