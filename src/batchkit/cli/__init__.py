"""The `batchkit` command. Its modules import little at the top, so that `--help` answers at once."""

import gc
import os
import sys

import typer

from batchkit.cli import cluster, dashboard, reading, reporting, running, setup
from batchkit.errors import BatchkitError, StoreError

app = typer.Typer(
    help="Run scripted multi-turn conversations through batch APIs, then judge and score them.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (setup, running, reading, reporting, dashboard, cluster):
    app.add_typer(module.commands)


def main() -> None:
    gc.set_threshold(100_000, 20, 100)  # Bulk work makes millions of objects and hardly any cycles.
    try:
        run()
    finally:
        gc.freeze()  # Spares the interpreter a last sweep over the SDKs' thousands of classes.


def run() -> None:
    try:
        app(prog_name="batchkit")
    except BatchkitError as error:
        from batchkit.cli.terminal import say

        say(str(error))
        if isinstance(error, StoreError):
            say("Nothing recorded is lost, and batches keep running. Once this is mended, run the command again.")
        sys.exit(error.exit_status)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python complains again as it exits.
        sys.exit(141)
