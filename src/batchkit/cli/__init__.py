"""The `batchkit` command. Its modules import little at the top, so that `--help` answers at once."""

import gc
import os
import sys
from typing import Annotated

import typer

from batchkit.cli import (
    checking,
    cluster,
    dashboard,
    keeping,
    reading,
    reporting,
    running,
    setup,
    signals,
    streams,
    trying,
)
from batchkit.collector import collecting_seldom
from batchkit.errors import BatchkitError, ClosedOutputError

app = typer.Typer(
    help="Run scripted multi-turn conversations through batch APIs, then judge and score them.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (setup, running, trying, checking, reading, reporting, keeping, dashboard, cluster):
    app.add_typer(module.commands)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"batchkit {version('batchkit')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@collecting_seldom()
def main() -> None:
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Or NumPy's idle threads spin for a tenth of a second.
    streams.install()
    signals.exit_cleanly()
    try:
        run()
    finally:
        gc.freeze()  # Spares the interpreter a last sweep over the SDKs' thousands of classes.


def run() -> None:
    """Run the command that the arguments name. An error ends it with one message and its exit status."""
    try:
        try:
            app(prog_name="batchkit")
        finally:
            sys.stdout.flush()
    except ClosedOutputError as error:
        sys.exit(error.exit_status)
    except BatchkitError as error:
        from batchkit.cli.terminal import say

        say(f"{error} {error.advice}".rstrip())
        sys.exit(error.exit_status)
