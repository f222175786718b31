"""Finding a data file whose rows all give the same graph, but for the text of some prompts."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, get_args

from batchkit.expr.templates import EARLIER, Kind, TemplateMistake, compiled
from batchkit.grid.design import Design, walk
from batchkit.grid.loading.source import Where
from batchkit.grid.schema.turns import Borrowed

_FEWEST_ROWS = 8
_MAY_READ_ROW = ("name", "analyses", "hypotheses", "exclude")  # A stencil tries `exclude` on each row.
_WORD = re.compile(r"\w+")


class RowFactor(NamedTuple):
    name: str
    is_measured: bool  # Some measure that no call reads depends on the row, and must be checked for each.


def row_factor(design: Design) -> RowFactor | None:
    """The factor with the longest data file, if its rows cannot change the shape of the graph.

    So it is if they are read only by the templates of `_blanks`, and by measures that no call reads. Any text that
    could be a template or an expression is taken for one.
    """
    grid = design.grid
    if not design.tables or grid.transcripts or grid.draws or grid.sample or grid.comparisons:
        return None
    name = max(design.tables, key=lambda factor: len(design.tables[factor]))
    if len(design.tables[name]) < _FEWEST_ROWS:
        return None
    if any(turn.copies or Borrowed in (type(turn.user), type(turn.assistant)) for _, turn in walk(grid.turns)):
        return None  # A copy holds the text of its original.

    dumped = {key: part for key, part in grid.dump().items() if key not in _MAY_READ_ROW}
    known = {name, *grid.measures}
    reads = {where: _names_read(text) & known for where, text in _texts(dumped, ()) if _mentions(text, known)}
    reads.pop(("factors", name), None)  # The file's own name.
    for where in _blanks(design):
        reads.get(where, set()).discard(name)

    varying = {name}  # With the measures that depend on it.
    while places := [where for where, names in reads.items() if names & varying]:
        for where in places:
            if where[0] != "measures" or grid.measures[str(where[1])].models:
                return None
            varying.add(str(where[1]))
            del reads[where]
    return RowFactor(name, len(varying) > 1)


def _blanks(design: Design) -> Iterator[Where]:
    """The places of the templates whose prompts are noted in `Blanks`."""
    grid = design.grid
    yield ("system",)
    yield from (("actors", name, "system") for name in grid.actors)
    yield from (("measures", name, "judge", "prompt") for name in grid.measures)
    for where, turn in walk(grid.turns):
        if isinstance(turn.user, str) and _names_read(turn.user).isdisjoint(EARLIER):
            yield (*where, "user")


def _texts(part: object, where: Where) -> Iterator[tuple[Where, str]]:
    if isinstance(part, str):
        yield where, part
    elif isinstance(part, dict | list):
        for key, inner in part.items() if isinstance(part, dict) else enumerate(part):
            yield from _texts(inner, (*where, key))


def _mentions(text: str, names: set[str]) -> bool:
    return not names.isdisjoint(_WORD.findall(text))


def _names_read(text: str) -> set[str]:
    """The names that a text may read, with each NAME of `measures.NAME`."""
    names: set[str] = set()
    for kind in get_args(Kind):
        with suppress(TemplateMistake):
            template = compiled(text, kind)
            names.update(template.reads, template.local)
            names.update(_WORD.findall(" ".join(template.attributes.get("measures", ()))))
    return names
