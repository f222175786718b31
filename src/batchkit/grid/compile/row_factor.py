"""Finding the data file whose rows can share stencils, and which of its rows have graphs of the same shape."""

import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, get_args

from batchkit.expr.templates import Compiled, Kind, TemplateMistake, compiled
from batchkit.expr.typed import as_json
from batchkit.expr.values import ITSELF, Level
from batchkit.grid.design import Design, walk
from batchkit.grid.loading.source import Where
from batchkit.grid.schema.fields import Params
from batchkit.grid.schema.grid import Grid
from batchkit.grid.schema.turns import Borrowed

FEWEST_ROWS = 8
_NO_PART_OF_GRAPH = ("name", "analyses", "hypotheses")
_WORD = re.compile(r"\w+")


class RowFactor(NamedTuple):
    """A factor from a data file, with all that reads its rows but the templates of blanks."""

    name: str
    switches: list[Compiled]  # The conditions and parameters that read the row and nothing else.
    columns: list[str]  # That anything else in the graph reads.
    is_measured: bool  # Some measure that no call reads depends on the row, and must be checked for each.

    def traits(self, row: Level) -> Hashable:
        """A value that two rows share only if their graphs differ in nothing but the blanks."""
        outcomes = [_outcome(switch, {self.name: row}) for switch in self.switches]
        if not self.columns:
            return tuple(outcomes)
        cells = {column: row.variables[column] for column in self.columns if column in row.variables}
        return as_json(cells), *outcomes


def _outcome(switch: Compiled, context: dict[str, Level]) -> Hashable:
    try:
        result = switch(context)
    except TemplateMistake:
        return None  # It is reported if the row's expansion gets that far.
    return bool(result) if switch.kind == "expression" else str(result)


def row_factor(design: Design) -> RowFactor | None:
    """The factor with the longest data file, unless each of its rows may have a graph of its own shape.

    Any text that could be a template or an expression is taken for one.
    """
    grid = design.grid
    if not design.tables or _rules_out_stencils(grid):
        return None
    name = max(design.tables, key=lambda factor: len(design.tables[factor]))
    if len(design.tables[name]) < FEWEST_ROWS:
        return None

    known = {name, *grid.measures}
    dumped = {key: part for key, part in grid.dump().items() if key not in _NO_PART_OF_GRAPH}
    texts = {where: text for where, text in _texts(dumped, ()) if not known.isdisjoint(_WORD.findall(text))}
    texts.pop(("factors", name), None)  # The file's own name.
    reads = {where: _names_read(text) & known for where, text in texts.items()}
    in_graph = _in_graph(grid, reads)
    blanks, conditions = set(_blanks(grid)), set(_conditions(grid))

    switches = []
    columns: set[str] = set()
    for where, text in texts.items():
        if name not in reads[where] or where not in in_graph or where in blanks:
            continue
        if switch := _switch(name, text, where, is_condition=where in conditions):
            switches.append(switch)
        elif where[0] != "exclude":  # A stencil tries those rules on each row.
            read = _columns_read(name, text)
            if read is None:
                return None
            columns |= read
    is_measured = any(name in names for where, names in reads.items() if where not in in_graph)
    return RowFactor(name, switches, sorted(columns), is_measured)


def _rules_out_stencils(grid: Grid) -> bool:
    if grid.transcripts:
        return True
    if any(comparison.pairs for comparison in grid.comparisons.values()):
        return True  # Each row has its own pairs.
    if grid.draws and (grid.comparisons or any(isinstance(draw.candidates, str) for draw in grid.draws.values())):
        return True  # What is drawn cannot be told from the levels alone.
    # A copy holds the text of its original.
    return any(turn.copies or Borrowed in (type(turn.user), type(turn.assistant)) for _, turn in walk(grid.turns))


def _in_graph(grid: Grid, reads: dict[Where, set[str]]) -> set[Where]:
    """These places, less those in the measures that neither make calls nor are read by one."""
    measures = {name for name, measure in grid.measures.items() if measure.models}
    while True:
        places = {where for where in reads if where[0] != "measures" or where[1] in measures}
        read = {name for where in places for name in reads[where] if name in grid.measures}
        if read <= measures:
            return places
        measures |= read


def _blanks(grid: Grid) -> Iterator[Where]:
    """The places of the templates whose prompts are noted in `Blanks`."""
    yield ("system",)
    yield from (("actors", name, "system") for name in grid.actors)
    yield from (("probes", name, "user") for name in grid.probes)
    yield from (("measures", name, "judge", "prompt") for name in grid.measures)
    for name, comparison in grid.comparisons.items():
        yield ("comparisons", name, "prompt")
        yield from (("comparisons", name, "prompt", wording) for wording in comparison.wordings)
    for where, _ in walk(grid.turns):
        yield from ((*where, "user"), (*where, "assistant"))


def _conditions(grid: Grid) -> Iterator[Where]:
    for section in ("tools", "probes", "measures", "comparisons"):
        yield from ((section, name, "when") for name in getattr(grid, section))
    yield from ((*where, "when") for where, _ in walk(grid.turns))
    yield from (("exclude", index) for index in range(len(grid.exclude)))


def _switch(factor: str, text: str, where: Where, *, is_condition: bool) -> Compiled | None:
    """A condition or a parameter, compiled, if it reads only the row."""
    is_parameter = where[-2:-1] == ("params",) and where[-1] in Params.__annotations__
    if not (is_condition or is_parameter):
        return None
    try:
        template = compiled(text, "expression" if is_condition else "text")
    except TemplateMistake:
        return None
    sets_names = is_parameter and template.local
    return template if template.reads.keys() == {factor} and not sets_names else None


def _columns_read(factor: str, text: str) -> set[str] | None:
    """None if the text may read any column, or the row's name."""
    columns: set[str] = set()
    for template in _ways_to_read(text):
        attributes = template.reads.get(factor, set())
        if attributes is None or ITSELF in attributes or factor in template.local:
            return None
        columns |= attributes
    return columns


def _texts(part: object, where: Where) -> Iterator[tuple[Where, str]]:
    if isinstance(part, str):
        yield where, part
    elif isinstance(part, dict | list):
        for key, inner in part.items() if isinstance(part, dict) else enumerate(part):
            yield from _texts(inner, (*where, key))


def _ways_to_read(text: str) -> Iterable[Compiled]:
    for kind in get_args(Kind):
        with suppress(TemplateMistake):
            yield compiled(text, kind)


def _names_read(text: str) -> set[str]:
    """The names that a text may read, with each NAME of `measures.NAME`."""
    names: set[str] = set()
    for template in _ways_to_read(text):
        names.update(template.reads, template.local)
        names.update(_WORD.findall(" ".join(template.attributes.get("measures", ()))))
    return names
