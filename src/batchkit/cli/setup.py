"""Commands that help to write a grid."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()
_GENERIC_NAMES = ("grid", "study", "config", "experiment", "batchkit")


@commands.command()
def init(path: Annotated[Path, typer.Argument(metavar="[FILE]")] = Path("grid.yaml")) -> None:
    """Write a commented starter grid. Its study is named after the file, or after the folder of a grid.yaml."""
    from importlib.resources import files

    from batchkit.api.files import refuse_store
    from batchkit.cli.terminal import say
    from batchkit.errors import write_error

    target = path / "grid.yaml" if path.is_dir() else path
    refuse_store(target)
    name, quoted = _study_name(target), shlex.quote(str(target))
    values = {"STUDY": name, "FILE": quoted if quoted.isprintable() else "FILE"}
    starter = files("batchkit.grid").joinpath("starter.yaml").read_text(encoding="utf-8")
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write(re.sub("STUDY|FILE", lambda found: values[found[0]], starter))
    except OSError as error:
        raise write_error(target, error) from None
    say(f"Wrote {target}, for the study {name}. Rehearse it for free with: batchkit submit {quoted} --simulate")


def _study_name(file: Path) -> str:
    """The file's name, or its folder's if the file's says nothing. Two grids of one name would be one study."""
    words = file.resolve().parent.name if file.stem.lower() in _GENERIC_NAMES else file.stem
    return re.sub(r"[^\w-]+", "-", words).strip("-")[:100] or "study"


@commands.command()
def schema() -> None:
    """Print the grid's JSON Schema, for an editor."""
    from batchkit.api import grid_schema
    from batchkit.cli.streams import print_json

    print_json(grid_schema())
