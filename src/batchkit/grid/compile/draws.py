"""What each replicate draws.

What was drawn is recorded like a factor's level, by a name, from which its value is found again. How the draws follow
from the seed is a stored format: changing it would buy other calls.
"""

from dataclasses import dataclass
from typing import Any

from batchkit.expr.templates import TemplateMistake, compiled
from batchkit.expr.values import Level, wrap
from batchkit.grid.compile.graph import digest
from batchkit.grid.compile.mistakes import Mistakes
from batchkit.grid.compile.variables import Context, TemplateVariables
from batchkit.grid.design import element_name
from batchkit.grid.schema.factors import Draw
from batchkit.jsonio import canonical, dumps, loads


@dataclass(slots=True)
class _Elements:
    """What there is to draw from."""

    inputs: Context  # What the draw's expression read.
    named: list[tuple[str, Any]]
    level: str | None = None  # The name of what was last drawn from them,
    value: Any = None  # and what templates see of that.


class Drawer:
    """Makes one of the grid's draws. In each method, `context` holds the factors and the earlier draws."""

    def __init__(self, name: str, draw: Draw, variables: TemplateVariables, mistakes: Mistakes) -> None:
        self._name, self._draw, self._variables, self._mistakes = name, draw, variables, mistakes
        self._salt = canonical([name, draw.seed])
        self._where = ("draws", name, draw.kind)
        self._listed = variables.defer(draw.candidates, self._where) if isinstance(draw.candidates, list) else None
        # A cell's replicates, models and arms all ask for the same, so the latest is kept.
        self._latest: _Elements | None = None

    def level(self, context: Context, seed: bytes) -> str:
        """The name of what is drawn. Each element gets a random rank of its own, so their order does not matter."""
        own_seed = digest(seed, self._salt)
        seen: dict[str, int] = {}
        ranked = []
        for name, _ in self._elements(context).named:
            seen[name] = seen.get(name, 0) + 1
            ranked.append((digest(own_seed, seen[name].to_bytes(4), name.encode()), name))
        if self._draw.pick:
            return min(ranked)[1]
        return dumps([name for _, name in sorted(ranked)]).decode()

    def value(self, context: Context, level: str) -> Any:
        """What templates see of the draw that has this name."""
        elements = self._elements(context)
        if elements.level != level:
            by_name = dict(elements.named)
            drawn = by_name[level] if self._draw.pick else [by_name[name] for name in loads(level)]
            elements.level, elements.value = level, wrap(drawn)
        return elements.value

    def _elements(self, context: Context) -> _Elements:
        """After a mistake, which is noted, there is one element, which is a question mark."""
        if self._latest and all(context.get(name) is value for name, value in self._latest.inputs.items()):
            return self._latest
        try:
            elements = self._listed or self._evaluated(context)
            named = [(element_name(self._variables.as_written(element)), element) for element in elements]
            by_name = dict(named)
            for name, element in named:
                if isinstance(element, dict) and element != by_name[name]:
                    raise TemplateMistake(f"two elements have the id `{name}`")
        except TemplateMistake as error:
            levels = ", ".join(f"{name} = {level}" for name, level in context.items() if isinstance(level, Level))
            self._mistakes.note(self._where, f"{error} (for {levels})" if levels else str(error))
            return _Elements({}, [("?", "?")])
        reads = {} if self._listed else compiled(str(self._draw.candidates), "expression").reads
        self._latest = _Elements({name: context.get(name) for name in reads}, named)
        return self._latest

    def _evaluated(self, context: Context) -> list[Any]:
        source = str(self._draw.candidates)
        elements = compiled(source, "expression")(context)
        if not isinstance(elements, list | tuple):
            raise TemplateMistake(f'`{source}` is not a list. To make one of text, write {source}.split("|")')
        if not elements:
            raise TemplateMistake(f"`{source}` is empty, so there is nothing to draw")
        try:
            dumps(elements)
        except TypeError:
            raise TemplateMistake(f"an element of `{source}` has no value. Check its spelling") from None
        return list(elements)
