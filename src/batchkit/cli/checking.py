"""The command that tries a grid's models for real."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from batchkit.cli import streams
from batchkit.cli.asking import confirm
from batchkit.cli.options import AsJson, GridFile, Trust, Yes

if TYPE_CHECKING:
    from batchkit.api import CheckPlan, Finding

commands = typer.Typer()
_SOMETHING_FAILS = 3

Wait = Annotated[float, typer.Option(metavar="MINUTES", min=0, help="How long to wait for the batches.")]
Simulate = Annotated[bool, typer.Option("--simulate", help="Rehearse on the simulator, free.")]


@commands.command()
def check(
    grid: GridFile,
    yes: Yes = False,
    trust: Trust = False,
    simulate: Simulate = False,
    wait: Wait = 10,
    as_json: AsJson = False,
) -> None:
    """Try each model's key, parameters and a one-line batch, for a few cents."""
    from batchkit.api import Workspace
    from batchkit.cli import terminal, views
    from batchkit.units import counted, usd

    def approve(planned: "CheckPlan") -> None:
        tries = f"{counted(planned.live_calls, 'live call')} and {counted(planned.batches, 'batch', 'batches')}"
        terminal.say(f"{tries}: expected {usd(planned.expected_usd)}, worst case {usd(planned.worst_usd)}")
        if simulate:
            return
        for line in views.addresses(planned):
            terminal.say(line.plain)
        if planned.needs_trust and not trust:
            risks = " ".join(planned.needs_trust)
            terminal.say(risks, "bold red")
            confirm("Do you trust this grid with that?", "To allow it, pass --trust.")
        if not yes:
            confirm("Go ahead?", "Pass --yes.")

    def show_progress(finding: "Finding") -> None:
        terminal.say(f"{finding.model}, {finding.tried}: {finding.verdict}", "dim")

    # `approve` has raised unless the user gave the trust that the check needs.
    findings = Workspace().check(
        grid, simulate=simulate, wait_seconds=60 * wait, approve=approve, progress=show_progress, trust=True
    )
    if as_json:
        streams.print_json({"simulated": simulate, "findings": [asdict(finding) for finding in findings]})
    else:
        rows = [(each.model, each.tried, each.settings, each.verdict, each.detail) for each in findings]
        out = terminal.console()
        out.print(terminal.table(("Model", "Tried", "With", "Result", "Detail"), rows, left=5))
        costs = [finding.cost_usd for finding in findings]
        spent = f"{'At least ' if None in costs else ''}{usd(sum(filter(None, costs)))} spent"
        out.print("Simulated: no provider was called." if simulate else f"{spent}. Nothing was stored.")
    if any(finding.verdict == "fails" for finding in findings):
        raise typer.Exit(_SOMETHING_FAILS)
