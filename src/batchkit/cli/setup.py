"""Commands that help to write a grid."""

from pathlib import Path
from typing import Annotated

import typer

from batchkit.errors import InputError

commands = typer.Typer()


@commands.command()
def init(path: Annotated[Path, typer.Argument(metavar="[FILE]")] = Path("grid.yaml")) -> None:
    """Write a commented starter grid."""
    from importlib.resources import files

    from batchkit.cli.terminal import say

    target = path / "grid.yaml" if path.is_dir() else path
    try:
        with target.open("xb") as file:
            file.write(files("batchkit.grid").joinpath("starter.yaml").read_bytes())
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from None
    say(f"Wrote {target}. Rehearse it for free with: batchkit submit {target} --simulate")


@commands.command()
def schema() -> None:
    """Print the grid's JSON Schema, for an editor."""
    from batchkit.cli.terminal import print_json
    from batchkit.grid.schema import json_schema

    print_json(json_schema())
