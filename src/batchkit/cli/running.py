"""Commands that plan and run studies."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchkit.cli import streams
from batchkit.cli.asking import confirm, has_terminal
from batchkit.cli.options import (
    AnyStudy,
    AsJson,
    Budget,
    Detach,
    GridFile,
    Pilot,
    Simulate,
    Soft,
    StudyName,
    Trust,
    Verbose,
    Yes,
)
from batchkit.domain.studies import BudgetArgument
from batchkit.errors import InputError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from batchkit import Plan, Study, Workspace

commands = typer.Typer()


def _budget(usd: float | None, *, soft: bool) -> BudgetArgument:
    if not soft:
        return usd
    if usd is None:
        raise InputError("--soft goes with --budget USD.")
    return {"usd": usd, "hard": False}


def _refuse_study_name(grid: Path, workspace: "Workspace") -> None:
    """Other commands take a study's name, so it is easily given in place of a grid."""
    if not os.path.lexists(grid) and str(grid) in (study.name for study in workspace.studies()):
        raise InputError(
            f"`{grid}` is a study, and this command takes a grid file. `batchkit resume {grid}` carries on with it, "
            f"and `batchkit grid {grid} -o FOLDER` writes its grid out."
        )


def _ask_for_trust(risks: list[str]) -> None:
    confirm("Do you trust this grid with that?", f"{' '.join(risks)} To allow it, pass --trust.")


def _ask_to_run_files(study: "Study", *, trust: bool) -> None:
    from batchkit.cli import terminal

    if not trust and (risks := study.needs_trust()):
        terminal.say(f"{' '.join(risks)} `batchkit grid {study.name} -o FOLDER` writes it out for you to read.")
        confirm("Do you trust this study with that?", "To allow it, pass --trust.")


def _ask_to_run_here(warning: str) -> None:
    confirm("Run it here as well?", f"{warning} To run it here, pass --yes.")


def _ask_to_take_over(study: "Study", *, yes: bool, trust: bool) -> None:
    """Show what an unpacked study would do, and raise unless the user agrees to what needs it."""
    from batchkit.cli import terminal, views

    if (takeover := study.takeover()) is None:
        return
    terminal.say(f"{study.name} came from a pack. From now on this store runs it, on your keys.")
    terminal.console(stderr=True).print(*views.addresses(takeover), *views.risks(takeover), sep="\n")
    if takeover.needs_trust and not trust:
        _ask_for_trust(takeover.needs_trust)
    if yes:
        return
    if takeover.runs_elsewhere:
        _ask_to_run_here(takeover.runs_elsewhere)
    elif has_terminal() and (status := study.status())["state"] != "done":
        terminal.console(stderr=True).print(views.headline(status))
        confirm("Buy the calls that are left?", "Pass --yes.")


def _ask_to_spend(planned: "Plan") -> None:
    """A budget stands for a yes to new calls where nobody can be asked, but never to abandoning paid ones."""
    from batchkit.cli import views
    from batchkit.units import counted

    if planned.runs_elsewhere:
        _ask_to_run_here(planned.runs_elsewhere)
    is_asked_about_waits = planned.is_slowed and has_terminal()
    if is_asked_about_waits:
        confirm(f"{views.slowdown(planned)} Each can take hours. Go ahead?", "Pass --yes.")
    if planned.abandoned_calls and not planned.simulated:
        loss = f"{counted(planned.abandoned_calls, 'call')} already bought for {planned.study}"
        confirm(
            f"Abandon {loss}, and go ahead?",
            f"This would abandon {loss}. If it is another study, change the grid's `name`. Otherwise pass --yes.",
        )
    elif is_asked_about_waits:
        return
    elif (planned.new_calls or planned.abandoned_calls) and (planned.budget_usd is None or has_terminal()):
        confirm("Go ahead?", "Pass --yes, or set a budget.")


def approval(view: Callable[["Plan"], "RenderableType"], *, yes: bool, trust: bool) -> Callable[["Plan"], None]:
    """What shows a plan, and raises unless the user agrees to all that it needs."""
    from batchkit.cli import terminal

    def approve(planned: "Plan") -> None:
        terminal.console(stderr=True).print(view(planned), "")
        if planned.needs_trust and not trust:
            _ask_for_trust(planned.needs_trust)
        if not yes:
            _ask_to_spend(planned)

    return approve


@commands.command()
def plan(
    grid: GridFile,
    as_json: AsJson = False,
    simulate: Simulate = False,
    budget: Budget = None,
    soft: Soft = False,
    pilot: Pilot = None,
) -> None:
    """Check a grid, and show its calls and cost. Sends nothing."""
    from batchkit.api import Workspace
    from batchkit.cli import terminal, views

    workspace = Workspace()
    _refuse_study_name(grid, workspace)
    planned = workspace.plan(grid, simulate=simulate, budget=_budget(budget, soft=soft), pilot=pilot)
    if as_json:
        streams.print_json(planned.as_dict())
    else:
        terminal.console().print(views.plan(planned, example=True), crop=False)


@commands.command()
def submit(
    grid: GridFile,
    yes: Yes = False,
    trust: Trust = False,
    simulate: Simulate = False,
    detach: Detach = False,
    budget: Budget = None,
    soft: Soft = False,
    pilot: Pilot = None,
    verbose: Verbose = 0,
) -> None:
    """Run a grid, or continue or revise the study of its name."""
    from batchkit.api import Workspace
    from batchkit.cli import following, views

    workspace = Workspace()
    _refuse_study_name(grid, workspace)
    approve = approval(lambda planned: views.plan(planned, example=False), yes=yes, trust=trust)
    # `approve` has raised unless the user agreed to all that the plan needs.
    study = workspace.submit(
        grid,
        simulate=simulate,
        budget=_budget(budget, soft=soft),
        pilot=pilot,
        approve=approve,
        trust=True,
        take_over=True,
    )
    following.follow([study], detach=detach)


@commands.command()
def resume(
    study: AnyStudy = None,
    budget: Budget = None,
    soft: Soft = False,
    detach: Detach = False,
    yes: Yes = False,
    trust: Trust = False,
    verbose: Verbose = 0,
) -> None:
    """Carry on with a study, or with every unfinished one of yours."""
    from batchkit.api import Workspace
    from batchkit.cli import following, terminal

    terms = _budget(budget, soft=soft)
    workspace = Workspace()
    if study:
        named = workspace.study(study)
        _ask_to_run_files(named, trust=trust)
        _ask_to_take_over(named, yes=yes, trust=trust)
        following.follow([named.resume(terms, trust=True, take_over=True)], detach=detach)
        return
    workspace.store.require_writable()
    statuses = {each: each.status() for each in workspace.studies()}
    unfinished = [each for each, status in statuses.items() if status["state"] in ("running", "paused")]
    chosen = [each for each in unfinished if each.is_mine()]
    others = [each.name for each in unfinished if each not in chosen]
    if others:
        terminal.say(
            f"Left alone, as submitted by another user or with other keys, or unpacked: {', '.join(others)}. "
            "`batchkit resume STUDY` takes one over, on your keys."
        )
    if budget is not None and len(chosen) > 1:
        raise InputError(f"A budget is for one study. Name one of: {', '.join(each.name for each in chosen)}.")
    if not chosen:
        cancelled = [each.name for each, status in statuses.items() if status["state"] == "cancelled"]
        if cancelled:
            terminal.say(f"Left alone, as cancelled: {', '.join(cancelled)}. `batchkit resume STUDY` undoes that.")
        else:
            terminal.say("No study of yours is unfinished." if others else "No study is unfinished.")
        return
    for each in chosen:
        if each.needs_trust():
            _ask_to_run_files(each, trust=trust)
            each.trust()
    # A study that is being cancelled still has batches to collect, but must not start buying again.
    following.follow([each if statuses[each]["cancelled"] else each.resume(terms) for each in chosen], detach=detach)


@commands.command(hidden=True)
def background(study: StudyName, verbose: Verbose = 0) -> None:
    """The process that --detach starts. Unlike `resume`, it does not undo a cancel."""
    from batchkit.api import Workspace
    from batchkit.cli import following

    following.follow([Workspace().study(study)])


@commands.command()
def cancel(study: StudyName, verbose: Verbose = 0) -> None:
    """Cancel a study's batches, and keep what was paid for."""
    from batchkit.api import Workspace
    from batchkit.cli import following

    following.follow([Workspace().study(study).cancel()], cancelling=True)


@commands.command()
def retry(study: StudyName, detach: Detach = False, verbose: Verbose = 0) -> None:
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
    verbose: Verbose = 0,
) -> None:
    """Give up a lost batch, and pay for its calls again."""
    from batchkit.api import Workspace
    from batchkit.cli import following

    chosen = Workspace().study(study)
    chosen.store.require_writable()
    if not yes:
        confirm(f"Batch {batch} may have been billed. Buy its calls again?", "Pass --yes to buy its calls again.")
    following.follow([chosen.settle(batch)], detach=detach)
