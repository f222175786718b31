"""Finding the factor whose levels can share stencils, and which of them have graphs of the same shape.

Its levels are called rows, since most such factors come from a data file.
"""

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
_NO_PART_OF_GRAPH = ("name", "analyses", "hypotheses", "factors")  # Their variables are looked at apart.
_DONE_FOR_EACH_ROW = ("exclude", "draws")  # Also with a stencil.
_WORD = re.compile(r"\w+")


class RowFactor(NamedTuple):
    """A factor, with all that reads its rows but the templates of blanks."""

    name: str
    carriers: frozenset[str]  # What else may hold the row's text: draws, and factors or `model` through variables.
    switches: list[Compiled]  # The conditions and parameters that read the row and nothing else.
    columns: list[str]  # That anything else in the graph reads.
    is_measured: bool  # Some measure that no call reads depends on the row, and must be checked for each.
    has_own_draws: bool  # Each row draws from lists of its own, and only blanks read what it draws.

    def traits(self, row: Level) -> Hashable:
        """A value that two rows share only if their graphs differ in nothing but the blanks."""
        outcomes = [_outcome(switch, {self.name: row}) for switch in self.switches]
        if not self.columns:
            return tuple(outcomes)
        cells = {column: row.variables[column] for column in self.columns if column in row.variables}
        return as_json(cells), *outcomes


class _Variable(NamedTuple):
    """A variable of a level or of a model, which is a template."""

    owner: str
    name: str  # `ITSELF` for the level's own name.
    template: Compiled

    def is_read_by(self, text: str) -> bool:
        attributes = _attributes_read(self.owner, text)
        return attributes is None or self.name in attributes


def _outcome(switch: Compiled, context: dict[str, Level]) -> Hashable:
    try:
        result = switch(context)
    except TemplateMistake:
        return None  # It is reported if the row's expansion gets that far.
    return bool(result) if switch.kind == "expression" else str(result)


def row_factor(design: Design) -> RowFactor | None:
    """The factor with the most levels, of those whose levels do not each have a graph of its own shape."""
    names = [name for name, levels in design.levels.items() if len(levels) >= FEWEST_ROWS]
    if not names or _rules_out_stencils(design.grid):
        return None
    try:
        variables = list(_variables(design))
    except TemplateMistake:
        return None  # It is reported when its level is expanded.
    if any(variable.template.reads.keys() - {"model", *design.levels} for variable in variables):
        return None  # It is rendered only where it is used.
    if variables and _draws_from_expression(design.grid):
        return None  # A draw sees variables before they are rendered.
    names = [name for name in names if all(variable.owner != name for variable in variables)]
    names = [name for name in names if all(name not in each.among for each in design.grid.comparisons.values())]
    names.sort(key=lambda name: -len(design.levels[name]))
    return next(filter(None, (_as_row_factor(name, design.grid, variables) for name in names)), None)


def _as_row_factor(name: str, grid: Grid, variables: list[_Variable]) -> RowFactor | None:
    """Any text of the grid that could be a template or an expression is taken for one."""
    if not any(name in _names_read(variable.template.source) for variable in variables):
        variables = []
    own_draws = set(grid.draws) if _draws_from_expression(grid) else set()
    carriers = frozenset([*own_draws, *(variable.owner for variable in variables)])
    known = {name, *carriers, *grid.measures}
    dumped = {key: part for key, part in grid.dump().items() if key not in _NO_PART_OF_GRAPH}
    texts = {
        where: text
        for where, text in _texts(dumped, ())
        if not known.isdisjoint(_WORD.findall(text)) and (where[0], *where[2:3]) != ("models", "vars")
    }
    reads = {where: _names_read(text) & known for where, text in texts.items()}
    in_graph = _in_graph(grid, reads)
    blanks, conditions = set(_blanks(grid)), set(_conditions(grid))

    switches, others = [], []
    for where, text in texts.items():
        if where not in in_graph or where in blanks:
            continue
        if switch := _switch(name, text, where, is_condition=where in conditions):
            switches.append(switch)
        elif where[0] not in _DONE_FOR_EACH_ROW:
            others.append(text)
    if any(_names_read(text) & own_draws for text in others):
        return None
    if any(variable.is_read_by(text) for variable in variables for text in others):
        others += [variable.template.source for variable in variables]
    columns: set[str] = set()
    for text in others:
        read = _attributes_read(name, text)
        if read is None or ITSELF in read:
            return None
        columns |= read
    is_measured = any(names & {name, *carriers} for where, names in reads.items() if where not in in_graph)
    return RowFactor(name, carriers, switches, sorted(columns), is_measured, bool(own_draws))


def _variables(design: Design) -> Iterator[_Variable]:
    """The templates among the names and variables of the models, and of the levels that the grid lists."""
    owned = [("model", model.vars) for model in design.grid.models]
    for factor in design.levels.keys() - design.tables.keys():
        owned += [(factor, {**own, ITSELF: level}) for level, own in design.levels[factor].items()]
    for owner, own in owned:
        for where, text in _texts(own, ()):
            template = compiled(text)
            if not template.literal:
                yield _Variable(owner, str(where[0]), template)


def _rules_out_stencils(grid: Grid) -> bool:
    if grid.transcripts:
        return True
    if any(comparison.pairs for comparison in grid.comparisons.values()):
        return True  # Each row has its own pairs.
    if grid.draws and grid.comparisons:
        return True  # The cells of one block may each have their own draws.
    # A copy holds the text of its original.
    return any(turn.copies or Borrowed in (type(turn.user), type(turn.assistant)) for _, turn in walk(grid.turns))


def _draws_from_expression(grid: Grid) -> bool:
    return any(isinstance(draw.candidates, str) for draw in grid.draws.values())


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
    yield from (("measures", name, "judge", "prompt") for name in grid.measures)
    if not _arms_may_ask_differently(grid):
        yield from (("probes", name, "user") for name in grid.probes)
        yield from (("measures", name, "judge", "system") for name in grid.measures)
    for name, comparison in grid.comparisons.items():
        yield ("comparisons", name, "prompt")
        yield from (("comparisons", name, "prompt", wording) for wording in comparison.wordings)
    for where, _ in walk(grid.turns):
        yield from ((*where, "user"), (*where, "assistant"))


def _arms_may_ask_differently(grid: Grid) -> bool:
    """Whether a branch decides what a probe asks or a judge's system prompt says, or whether either is used.

    Arms that ask the same about a shared turn have one node. That may then be so in some rows, and not in others.
    """
    texts = [text for probe in grid.probes.values() for text in (probe.user, probe.when)]
    for measure in grid.measures.values():
        if measure.judge and measure.judge.system:
            texts += [measure.judge.system, measure.when]
    branches = {turn.branch for _, turn in walk(grid.turns)}
    return any(_names_read(text) & branches for text in texts if text)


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


def _attributes_read(factor: str, text: str) -> set[str] | None:
    """What a text may read of a factor's level. None if that is anything."""
    found: set[str] = set()
    for template in _ways_to_read(text):
        attributes = template.reads.get(factor, set())
        if attributes is None or factor in template.local:
            return None
        found |= attributes
    return found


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
