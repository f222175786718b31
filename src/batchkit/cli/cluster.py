"""Commands that run and watch the cluster. This is the only module of the core that imports the two services."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from batchkit.cli import streams
from batchkit.cli.options import AsJson, Verbose
from batchkit.errors import InputError, StoreError

if TYPE_CHECKING:
    from batchkit.cluster.health import ProcessReport

commands = typer.Typer()
_SHOWN_STEPS = 3


@contextmanager
def _extra() -> Iterator[None]:
    try:
        import redis  # noqa: F401  Celery would miss it only when it first connects.

        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("celery", "kombu", "redis", "prometheus_client"):
            raise
        raise InputError("This command needs the extra `cluster`: pip install '.[cluster]' in a checkout.") from None


@commands.command()
def scheduler(
    metrics_port: Annotated[
        int | None, typer.Option(metavar="PORT", min=1, max=65535, help="Serve Prometheus metrics on this port.")
    ] = None,
    metrics_host: Annotated[str, typer.Option(metavar="HOST", help="The address to serve them on.")] = "127.0.0.1",
    verbose: Verbose = 0,
) -> None:
    """Queue due steps for the cluster's workers."""
    with _extra():
        from batchkit_scheduler.service import serve

    serve(metrics_host, metrics_port)


@commands.command()
def worker(
    threads: Annotated[int | None, typer.Option(metavar="N", min=1, help="Steps at a time; by default 32.")] = None,
    endpoint_key: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A further variable that grids may send to their endpoints. Repeatable."),
    ] = None,
    trust: Annotated[bool, typer.Option("--trust", help="Run the Python files of any study in the store.")] = False,
    verbose: Verbose = 0,
) -> None:
    """Send, poll and collect batches for the cluster."""
    with _extra():
        from batchkit_worker.service import serve

    raise typer.Exit(serve(threads, endpoint_key or (), trust=trust))


@commands.command()
def workers(as_json: AsJson = False) -> None:
    """Show the cluster's processes, and what each is doing."""
    from batchkit.api import Workspace
    from batchkit.cli import terminal

    with Workspace() as workspace:
        listed, now = workspace.processes(), workspace.now()
    if as_json:
        streams.print_json(listed)
    elif not listed:
        terminal.say("No scheduler or worker is running. Start them with `batchkit scheduler` and `batchkit worker`.")
    else:
        headings = ("Name", "Role", "State", "Serves", "Current steps", "Last progress", "Steps", "Failures")
        console = terminal.console()
        console.print(terminal.table(headings, (_row(process, now) for process in listed), left=5))
        for process in listed:
            for label, text in (("", process["problem"]), ("Last error: ", process["last_error"])):
                if text:
                    console.print(terminal.plain(f"{process['name']}: {label}{text}", "yellow"))


def _row(process: "ProcessReport", now: float) -> tuple[str, ...]:
    from batchkit.units import duration

    steps = [f"{step['kind']} {step['study']}" for step in process["steps"]]
    more = [f"{len(steps) - _SHOWN_STEPS} more"] if len(steps) > _SHOWN_STEPS else []
    return (
        process["name"],
        process["role"],
        "dead" if not process["alive"] else "unhealthy" if process["problem"] else "alive",
        ", ".join(process["serves"]),
        ", ".join(steps[:_SHOWN_STEPS] + more),
        "none yet" if process["progress_at"] is None else f"{duration(now - process['progress_at'])} ago",
        f"{process['steps_done']:,}",
        f"{process['failures']:,}",
    )


@commands.command()
def health(
    local: Annotated[bool, typer.Option("--local", help="Only the processes on this host or container.")] = False,
) -> None:
    """Check that the cluster's work is moving. Exits with 1 if not."""
    from batchkit.api import Workspace
    from batchkit.cli import terminal

    try:
        with Workspace() as workspace:
            raised = workspace.alarms(socket.gethostname() if local else None)
    except StoreError as error:
        raised = [str(error)]
    print(terminal.safe("\n".join(raised) or "Healthy."))
    raise typer.Exit(int(bool(raised)))
