"""Finding the data files whose first row may have been taken for the wrong thing: an item for a header, or the reverse.

A grid that names one of a file's columns shows that the file has a header, so only the others are in doubt.
"""

import re
from collections.abc import Iterator

from batchkit.expr import writing
from batchkit.expr.values import number
from batchkit.grid.design import Design
from batchkit.grid.loading.data import is_named_by_content
from batchkit.grid.loading.source import Where
from batchkit.grid.schema.factors import FileFactor

_HAS_HEADER_ROW = re.compile(r"\.(xlsx|[ct]sv(\.gz)?)$", re.IGNORECASE)
_MOST_WORDS = 5  # In a column's name.
_SHOWN_CHARACTERS = 60


def check_headers(design: Design) -> Iterator[tuple[Where, str]]:
    """A mistake for each header in doubt that reads like an item."""
    for factor, file, names in _in_doubt(design):
        if any(map(_reads_like_data, names)):
            message = f"`{file}` seems to have no header: {_advice(file, names)} If it is the header, add `id: []`"
            yield ("factors", factor), message


def header_notes(design: Design) -> Iterator[str]:
    """A remark on each header in doubt, and on each first item that reads like a header."""
    for factor, file, names in _in_doubt(design):
        yield f"The grid names no column of `{factor}`, so check that `{file}` has a header: {_advice(file, names)}"
    for factor, given in design.grid.factors.items():
        if isinstance(given, FileFactor) and given.columns:
            first = next(iter(design.tables[factor].values()))
            if any(first.get(name, "").strip().lower() == name.lower() for name in given.columns if len(name) > 1):
                yield (
                    f"The first row of `{given.file}` looks like a header, and is run as an item of `{factor}`. "
                    "If it is one, leave out `columns`."
                )


def _in_doubt(design: Design) -> Iterator[tuple[str, str, list[str]]]:
    """Each factor whose header nothing in the grid bears out, with its file and the names in that header."""
    for factor, given in design.grid.factors.items():
        file = FileFactor(file=given) if isinstance(given, str) else given
        if not isinstance(file, FileFactor) or file.columns or file.id is not None:
            continue
        table = design.tables.get(factor, {})
        if _HAS_HEADER_ROW.search(file.file) and is_named_by_content(table):
            names = list(next(iter(table.values())))
            any_name = "|".join(map(re.escape, names))
            reads_column = re.compile(rf"\b{re.escape(factor)}\s*(\[|\.\s*({any_name})(?!\w))")
            if not any(map(reads_column.search, _texts(design.grid.dump()))):
                yield factor, file.file, names


def _texts(part: object) -> Iterator[str]:
    """Every key and text in a part of a grid."""
    if isinstance(part, str):
        yield part
    elif isinstance(part, dict):
        yield from _texts([*part, *part.values()])
    elif isinstance(part, list):
        for inner in part:
            yield from _texts(inner)


def _reads_like_data(name: str) -> bool:
    return number(name) is not None or name.endswith(tuple(".?!\u3002\uff1f\uff01")) or len(name.split()) > _MOST_WORDS


def _advice(file: str, names: list[str]) -> str:
    row = ", ".join(names)
    shown = row if len(row) <= _SHOWN_CHARACTERS else f"{row[:_SHOWN_CHARACTERS]}..."
    columns = "text" if len(names) == 1 else ", ".join(f"column{index + 1}" for index in range(len(names)))
    return (
        f"the row `{shown}` is taken for the names of its columns, and is not run. "
        f"If that is an item, name the columns yourself: {{file: {writing.literal(file)}, columns: [{columns}]}}."
    )
