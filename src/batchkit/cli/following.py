"""Following studies to their end, with live progress on standard error."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import typer
from rich.console import Group
from rich.live import Live

from batchkit.api import Progress, Study
from batchkit.cli import terminal, views
from batchkit.engine.status import exit_status
from batchkit.errors import StoreError
from batchkit.jsonio import Json
from batchkit.settings import data_folder
from batchkit.units import counted, usd

INTERRUPTED = 130
_LOG_SECONDS = 5
_ECHO_SECONDS = 0.2  # A wrapper such as `timeout` delivers one interrupt twice.


def follow(chosen: Sequence[Study], *, detach: bool = False, cancelling: bool = False) -> None:
    if detach:
        for study in chosen:
            _detach(study)
        return
    again = (
        "batchkit resume" if len(chosen) > 1 else f"batchkit {'cancel' if cancelling else 'resume'} {chosen[0].name}"
    )

    def farewell() -> None:
        terminal.say(f"Interrupted. Batches keep running at the providers, and nothing is lost. To carry on: {again}")

    stopped_at: float | None = None

    def interrupt(*_: object) -> None:
        nonlocal stopped_at
        if stopped_at is None:
            stopped_at = time.monotonic()
            raise KeyboardInterrupt
        if time.monotonic() - stopped_at > _ECHO_SECONDS:
            terminal.console(stderr=True).show_cursor()
            farewell()
            os._exit(INTERRUPTED)

    def stopping() -> None:
        nonlocal stopped_at
        stopped_at = stopped_at or time.monotonic()
        terminal.say("Finishing the requests under way. Press Ctrl-C to quit at once.")

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    try:
        with progress() as show:
            statuses = chosen[0].workspace.wait(chosen, show, stopping)
    except KeyboardInterrupt:
        farewell()
        raise typer.Exit(INTERRUPTED) from None
    for status in statuses:
        terminal.console().print(views.status(status))
    worst = max(map(exit_status, statuses))
    raise typer.Exit(0 if cancelling and not statuses[0]["batches"] else worst)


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

    def log(statuses: list[Json]) -> None:
        nonlocal logged, logged_at
        reasons = [reason for status in statuses for reason in status["waiting_for"]]
        if time.monotonic() - logged_at > _LOG_SECONDS or not logged.issuperset(reasons):
            lines = [line for status in statuses for line in _lines(status)] + reasons
            for line in (line for line in lines if line not in logged):
                terminal.say(line)
            logged, logged_at = set(lines), time.monotonic()

    yield log


def _lines(status: Json) -> Iterator[str]:
    yield views.headline(status).plain
    for model in status["models"]:
        turns = model["turns"]
        batches = f"{counted(model['batches'], 'batch', 'batches')} ({model['batches_in_flight']:,} in flight)"
        yield f"  {model['model']}: {turns['done']:,}/{turns['total']:,} turns, {batches}, {usd(model['cost_usd'])}"


def _detach(study: Study) -> None:
    if study.on_cluster:
        for reason in study.status()["waiting_for"]:
            terminal.say(reason, "yellow")
        terminal.say(f"The cluster has {study.name}. Follow it with: batchkit status {study.name} --watch")
        return
    log = data_folder() / "logs" / f"{study.name}.log"
    command = [sys.executable, "-P", "-m", "batchkit", "background", study.name]
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as out:
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out, start_new_session=True)
    except OSError as error:
        raise StoreError(f"Cannot start a background process that logs to {log}: {error.strerror}.") from None
    terminal.say(f"Process {child.pid} is running {study.name}, and logs to {log}.")
    terminal.say(f"Follow it with: batchkit status {study.name} --watch")
