"""The command that serves the dashboard."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def ui(
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8765,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs BATCHKIT_UI_TOKEN.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A further name by which it is reached. Repeatable.")
    ] = None,
) -> None:
    """Serve the dashboard: progress, transcripts, results and rating."""
    from batchkit.api import Workspace
    from batchkit.cli import terminal
    from batchkit.web import app, guard

    with Workspace() as workspace:
        checks = guard.Guard(host, workspace.settings.environ.get(guard.TOKEN), allow_host or ())
        with app.listen(host, port) as listener:
            server = app.server(app.create(workspace, checks))
            shown = f"[{host}]" if ":" in host else host
            terminal.say(f"The dashboard is at http://{shown}:{listener.getsockname()[1]}/ (Ctrl-C stops it)")
            server.run([listener])
