"""Keeping a stencil for each kind of row: one for each set of traits, at each combination of the other factors."""

from collections import Counter
from collections.abc import Hashable

from batchkit.expr.values import Level
from batchkit.grid.compile.row_factor import RowFactor
from batchkit.grid.compile.sampling import Combinations, Levels
from batchkit.grid.compile.script import Script
from batchkit.grid.compile.stencil import Stencil

_MOST_KEPT = 50_000  # Nodes, in all stencils.
_MOST_COUNTED = 100_000  # Kinds that have no stencil.
_TRIES = range(2, 7)  # The rows of a kind that try to make one. The first does not, since it may be the only one.


class Stencils:
    """In each method, `levels` are those that a group of the combinations has fixed."""

    def __init__(self, script: Script, factor: RowFactor, combinations: Combinations) -> None:
        self.factor, self._script, self._combinations = factor, script, combinations
        self._contexts, self._position = script.binder.contexts, combinations.outer.index(factor.name)
        self._kept: dict[Hashable, Stencil] = {}
        self._kept_nodes = 0
        self._levels_before: Levels = ()  # Of the factors that the grid lists before the row's.
        self._seen: Counter[int] = Counter()  # By its hash, the rows of each kind that found no stencil.

    def level(self, levels: Levels) -> Level:
        return self._contexts.row(self.factor.name, levels[self._position])

    def kind(self, levels: Levels, row: Level, replicate: int) -> Hashable:
        """What the combinations that can share a stencil have in common. Only draws vary by `replicate`."""
        others = levels[: self._position] + levels[self._position + 1 :] + self._combinations.sampled_within(levels)
        if self.factor.has_own_draws:
            others += (str(replicate),)
        elif self._script.grid.draws:
            drawn = self._script.drawn(dict(zip(self._combinations.outer, levels, strict=True)), replicate)
            others += (str(replicate), *drawn.values())
        if self.factor.switches or self.factor.columns:
            return others, self.factor.traits(row)
        return others

    def get(self, kind: Hashable) -> Stencil | None:
        return self._kept.get(kind)

    def is_wanted(self, kind: Hashable, levels: Levels) -> bool:
        """Whether a row that has found no stencil is to make one."""
        if levels[: self._position] != self._levels_before:  # The combinations so far do not come again.
            self._levels_before, self._kept_nodes = levels[: self._position], 0
            self._kept.clear()
        if len(self._seen) > _MOST_COUNTED:
            self._seen.clear()
        self._seen[hash(kind)] += 1
        return self._seen[hash(kind)] in _TRIES and self._kept_nodes < _MOST_KEPT

    def keep(self, kind: Hashable, stencil: Stencil) -> None:
        self._kept[kind] = stencil
        self._kept_nodes += len(stencil.nodes)
