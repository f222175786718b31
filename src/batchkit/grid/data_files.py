"""Reading the data files that a grid's factors name."""

import os
from collections.abc import Iterator

from batchkit.errors import GridError, Mistake
from batchkit.grid import code
from batchkit.grid.loading import data, rows
from batchkit.grid.loading.formats.base import DataFile
from batchkit.grid.loading.source import Source, Where
from batchkit.grid.schema.factors import FileFactor, FileToRead
from batchkit.grid.schema.grid import Grid


def read_tables(grid: Grid, source: Source, mistakes: list[Mistake]) -> dict[str, data.Table]:
    """The rows of each factor that comes from a file. What cannot be read is added to `mistakes`."""
    tables = {}
    for name, given in grid.factors.items():
        try:
            if isinstance(given, str):
                tables[name] = _table(FileFactor(file=given), source, ("factors", name))
            elif isinstance(given, FileFactor):
                tables[name] = _table(given, source, ("factors", name))
        except GridError as error:
            mistakes += error.mistakes
    return tables


def named_files(grid: Grid) -> Iterator[str]:
    """The path of each file that a grid reads, as the grid spells it."""
    for given in grid.factors.values():
        if isinstance(given, str):
            yield given
        elif isinstance(given, FileFactor):
            yield from (each.file for each in (given, *given.join))
    if grid.transcripts:
        yield grid.transcripts.file
    yield from (reference.path for _, reference in code.references(grid))


def _table(given: FileFactor, source: Source, where: Where) -> data.Table:
    table = data.read_table(_found(given, source, where), given.id)
    if given.join and not (given.id or (given.id is None and "id" in next(iter(table.values())))):
        raise GridError([source.mistake((*where, "join"), "files are joined on a column: name it with `id`")])
    for index, other in enumerate(given.join):
        data.join(table, _found(other, source, (*where, "join", index)), other.id or given.id or ["id"])
    return table


def _found(given: FileToRead, source: Source, where: Where) -> DataFile:
    """A file's path is relative to the grid file that names it."""
    path = source.place(where)[0].parent / os.path.expanduser(given.file)
    if not rows.is_data_file(path):
        advice = "Save it as one" if os.path.isfile(path) else f"For a single level, write [{given.file}]"
        raise GridError([source.mistake(where, f"`{given.file}` is not a {rows.FORMATS} file. {advice}")])
    if not os.path.exists(path):
        raise GridError([source.mistake(where, f"there is no file {path}")])
    return DataFile(path, given.columns, sheet=given.sheet, rows=given.rows)
