"""Writing a design back out, as a grid file and its data files."""

import csv
import io
import re
import tempfile
from pathlib import Path, PurePosixPath

from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter

from batchkit.errors import GridError, InputError
from batchkit.expr.typed import as_json
from batchkit.grid import code
from batchkit.grid.checks.secrets import without_secrets
from batchkit.grid.design import Design
from batchkit.grid.load import read_unchecked
from batchkit.grid.loading.data import Table
from batchkit.grid.schema.transcripts import SOURCE
from batchkit.jsonio import Json

GRID_FILE = "grid.yaml"
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_PLAIN_NAME = re.compile(r"\w[\w .-]{0,99}")
_BARE_TEXT = re.compile(r"(?!(?i:true|false|null)$)[A-Za-z_][\w ./?!'-]*")
_BLOCK_TEXT = re.compile(r"\S.*\n.*", re.DOTALL)


def files(design: Design, name: str, transcripts: bytes = b"") -> dict[str, bytes]:
    """A grid for the study of this name, and its data files, by their paths in one folder.

    `transcripts` holds the rows of its transcripts file, as JSON Lines.
    They are read back first, so that files which would buy other calls are never given out.
    """
    grid = without_secrets(design.grid.dump()) | {"name": name}
    written: dict[str, bytes] = {}
    if design.imported:
        path = _path(SOURCE, grid["transcripts"]["file"].removesuffix(".gz"))
        grid["transcripts"]["file"] = path = str(PurePosixPath(path).with_suffix(".jsonl"))
        written[path] = transcripts
        for option in ("sheet", "rows"):
            grid["transcripts"].pop(option, None)
    for factor, table in design.tables.items():
        if design.imported and factor == SOURCE:
            continue
        given = grid["factors"][factor]
        options = given if isinstance(given, dict) else {"file": given}
        path = _path(factor, options["file"].removesuffix(".gz"))
        if options.get("join"):  # Its rows may differ in their columns, and hold more than text.
            path = str(PurePosixPath(path).with_suffix(".jsonl"))
        content = _data_file(path, table)
        if any(path.lower() == other.lower() and (path, content) != (other, written[other]) for other in written):
            path = f"factors/{len(written)}/{PurePosixPath(path).name}"
        written[path] = content
        grid["factors"][factor] = path if options.get("id") is None else {"file": path, "id": options["id"]}
    _add_code(design, grid, written)
    written[GRID_FILE] = as_yaml(grid)
    _check(written, grid, design)
    return written


def _add_code(design: Design, grid: Json, written: dict[str, bytes]) -> None:
    """Add the Python files, and have the grid name them where they now are."""
    paths = {}
    for number, (given, source) in enumerate(design.code.items(), 1):
        path = str(_inside("code", given))
        if path.lower() in map(str.lower, written):
            path = f"code/{number}/{PurePosixPath(path).name}"
        paths[given], written[path] = path, source.encode()
    for (section, name, key), reference in code.references(design.grid):
        grid[str(section)][name][key] = f"{paths[reference.path]}:{reference.name}"


def _inside(stem: str, given: str) -> PurePosixPath:
    """The file's own path if it stays inside the folder, and otherwise its name alone, or else `stem`."""
    path = PurePosixPath(given)
    if not _PLAIN_NAME.fullmatch(path.name):
        path = PurePosixPath(stem + path.suffix)
    elif not all(map(_PLAIN_NAME.fullmatch, path.parts)):
        path = PurePosixPath(path.name)
    return path


def _path(factor: str, given: str) -> str:
    """Where a data file is written."""
    path = _inside(factor, given)
    if path.suffix.lower() not in (*_DELIMITERS, ".ndjson"):
        path = path.with_suffix(".jsonl")
    return str(path)


def _data_file(path: str, table: Table) -> bytes:
    delimiter = _DELIMITERS.get(PurePosixPath(path).suffix.lower())
    if delimiter is None:
        return b"".join(as_json(row) + b"\n" for row in table.values())
    text = io.StringIO()
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    writer = csv.DictWriter(text, columns, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(table.values())
    return text.getvalue().encode()


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, value: str) -> ScalarNode:
        """Text is quoted unless it is plainly text. Several lines are written as lines, where YAML can hold them so."""
        style = '"'
        if _BARE_TEXT.fullmatch(value):
            style = ""
        elif _BLOCK_TEXT.fullmatch(value) and value.replace("\n", "").isprintable() and not value.endswith("\n\n"):
            style = "|"
        elif value.isprintable() and value == value.strip() and ('"' in value or "\\" in value):
            style = "|" if "'" in value else "'"  # Either needs no escapes.
        return self.represent_scalar("tag:yaml.org,2002:str", value, style)


_Representer.add_representer(str, _Representer.text)


def as_yaml(grid: Json) -> bytes:
    """A grid as a person would write it, with each prompt on its own lines."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**30  # No line is folded.
    yaml.indent(mapping=2, sequence=4, offset=2)
    stream = io.BytesIO()
    yaml.dump(grid, stream)
    return stream.getvalue()


def save(written: dict[str, bytes], folder: Path) -> None:
    """Write files into a folder, which is made if need be. Raises InputError rather than replace a different file."""
    for name, content in written.items():
        path = folder / name
        if path.is_symlink() or (path.exists() and not _holds(path, content)):
            raise InputError(f"{path} exists and is different, so nothing was written. Name another folder.")
    for name, content in written.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _check(written: dict[str, bytes], grid: Json, design: Design) -> None:
    with tempfile.TemporaryDirectory(prefix="batchkit-") as folder:
        save(written, Path(folder))
        try:
            loaded = read_unchecked(Path(folder) / GRID_FILE)
        except GridError as error:
            raise InputError(f"This grid cannot be written as files: {error.mistakes[0].message}") from None
    if as_json([loaded.grid.dump(), loaded.tables]) != as_json([grid, design.tables]):
        raise InputError("This grid cannot be written as files that give the same study.")
