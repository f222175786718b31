"""Following studies to their end, with live progress on standard error."""

import os
import shlex
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import typer
from rich.console import Group
from rich.live import Live

from batchkit.api import Progress, Study, exit_status, start_in_background
from batchkit.cli import terminal, views
from batchkit.cli.signals import INTERRUPTED, Interrupts
from batchkit.domain.status import Status
from batchkit.errors import BatchkitError, ClosedOutputError, StoreError
from batchkit.units import counted, usd

_LOG_SECONDS = 5
_SMALL_STUDY_CALLS = 2_000  # Its report takes about a second.
_LAST_LOOK_SECONDS = 3
_SHOW_CURSOR = "\x1b[?25h"


def follow(chosen: Sequence[Study], *, detach: bool = False, cancelling: bool = False) -> None:
    """Run the studies, print how they ended, and exit with the status that says so."""
    if detach:
        for study in chosen:
            _detach(study)
        return
    again = "batchkit resume"
    if len(chosen) == 1:
        again = f"batchkit {'cancel' if cancelling else 'resume'} {chosen[0].name}"
    statuses = run(chosen, again)
    _print_outcome(chosen, statuses)
    worst = max(map(exit_status, statuses))
    raise typer.Exit(0 if cancelling and not statuses[0]["batches"] else worst)


def run(chosen: Sequence[Study], again: str) -> list[Status]:
    """Run the studies with live progress. An interrupt says that `again` carries on, and exits."""
    interrupts = Interrupts(lambda: _quit_now(chosen, again))

    def stopping() -> None:
        interrupts.note_stopping()
        terminal.say("Finishing the requests under way. Ctrl-C quits at once, and loses the replies to live calls.")

    interrupts.install()
    try:
        with progress() as show:
            return chosen[0].workspace.wait(chosen, show, stopping)
    except KeyboardInterrupt:
        terminal.say(_farewell(0, again))
        raise typer.Exit(INTERRUPTED) from None


def _print_outcome(chosen: Sequence[Study], statuses: list[Status]) -> None:
    """Print the final statuses. If they cannot be written, the exit status is still the run's."""
    try:
        for study, status in zip(chosen, statuses, strict=True):
            terminal.console().print(views.status(status))
            if status["state"] == "done" and status["calls"]["done"]:
                _print_way_on(study, status)
    except ClosedOutputError:
        pass
    except BatchkitError as error:
        terminal.say(str(error))


def _print_way_on(study: Study, status: Status) -> None:
    """Say how to read a finished study. A small rehearsal shows its first table at once."""
    if status["simulated"] and status["calls"]["total"] <= _SMALL_STUDY_CALLS:
        from batchkit.cli import report_view

        console = report_view.console()
        console.print(report_view.first_table(study.report(), console.width))
    name = shlex.quote(study.name)
    if status["pilot"]:
        terminal.say(f"\nNext: read the pilot with `batchkit show {name}`. For the rest, submit again without --pilot.")
    else:
        terminal.say(f"\nNext: `batchkit report {name}` prints every result, and `batchkit ui` opens the dashboard.")


def _farewell(cut_off: int | None, again: str) -> str:
    """What an interrupt has cost. `cut_off` counts the live calls left in flight, and is None if that is unknown."""
    if cut_off == 0:
        return f"Interrupted. Batches keep running at the providers, and nothing is lost. To carry on: {again}"
    calls = "Any live calls in flight" if cut_off is None else f"{counted(cut_off, 'live call')} in flight"
    return (
        f"Interrupted. {calls} got no reply, may have been billed, and will be bought again. "
        f"Batches keep running at the providers. To carry on: {again}"
    )


def _quit_now(chosen: Sequence[Study], again: str) -> None:
    """End the process from a signal handler, which must not wait for a lock that the interrupted code holds."""
    cut_off = None

    def look() -> None:
        nonlocal cut_off
        with suppress(StoreError):
            cut_off = sum(study.status()["live_calls"] for study in chosen if not study.on_cluster)
            chosen[0].workspace.close()

    looking = threading.Thread(target=look, daemon=True)
    looking.start()
    looking.join(_LAST_LOOK_SECONDS)
    cursor = _SHOW_CURSOR if os.isatty(2) else ""
    with suppress(OSError):
        os.write(2, f"{cursor}{_farewell(cut_off, again)}\n".encode())
    os._exit(INTERRUPTED)


@contextmanager
def progress() -> Iterator[Progress]:
    """A table that redraws itself on a terminal; elsewhere, a few lines whenever something has changed."""
    console = terminal.console(stderr=True)
    if console.is_terminal:
        with Live(console=console, auto_refresh=False, transient=True) as live:
            yield lambda statuses: live.update(Group(*map(views.status, statuses)), refresh=True)
        return
    logged: set[str] = set()
    logged_at = 0.0

    def log(statuses: list[Status]) -> None:
        nonlocal logged, logged_at
        warnings = [warning for status in statuses for warning in status["warnings"]]
        reasons = [reason for status in statuses for reason in status["waiting_for"]]
        if time.monotonic() - logged_at > _LOG_SECONDS or not logged.issuperset(warnings + reasons):
            lines = warnings + [line for status in statuses for line in _lines(status)] + reasons
            for line in (line for line in lines if line not in logged):
                terminal.say(line)
            logged, logged_at = set(lines), time.monotonic()

    yield log


def _lines(status: Status) -> Iterator[str]:
    yield views.headline(status).plain
    for model in status["models"]:
        kind, tally = ("turns", model["turns"]) if model["turns"]["total"] else ("calls", model["calls"])
        batches = f"{counted(model['batches'], 'batch', 'batches')} ({model['batches_in_flight']:,} in flight)"
        yield f"  {model['model']}: {tally['done']:,}/{tally['total']:,} {kind}, {batches}, {usd(model['cost_usd'])}"


def _detach(study: Study) -> None:
    if study.on_cluster:
        for reason in study.status()["waiting_for"]:
            terminal.say(reason, "yellow")
        terminal.say(f"The cluster has {study.name}. Follow it with: batchkit status {study.name} --watch")
        return
    process_id, log = start_in_background(study)
    terminal.say(f"Process {process_id} is running {study.name}, and logs to {log}.")
    terminal.say(f"Follow it with: batchkit status {study.name} --watch")
