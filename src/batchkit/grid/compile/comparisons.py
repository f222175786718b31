"""Pairing the conversations of a block that a comparison sets side by side."""

from collections import defaultdict
from functools import partial
from itertools import combinations

from batchkit.domain.calls.comparison import COMPARED, Comparison
from batchkit.grid.compile.graph import Cell, Node, Place, Prompt, digest
from batchkit.grid.compile.paths import ScriptPath, named
from batchkit.grid.compile.script import Script
from batchkit.grid.compile.side_calls import OptionTargets, SideCalls
from batchkit.grid.compile.variables import Context
from batchkit.grid.loading.source import Where
from batchkit.grid.options import differ_at_once
from batchkit.grid.schema import measures as schema
from batchkit.grid.schema.transcripts import SOURCE
from batchkit.jsonio import canonical

Conversations = list[tuple[ScriptPath, Cell]]


def _side(cell: Cell, comparison: schema.ComparisonSection) -> tuple[str | None, ...]:
    """A cell's levels of the factors that are compared."""
    return tuple(cell.model if factor == "model" else cell.factors.get(factor) for factor in comparison.among)


class ComparisonMaker:
    def __init__(self, script: Script) -> None:
        self._binder, self._targets, self._grid = script.binder, script.targets, script.grid
        self._script = script
        self._imported = script.imported if self._grid.only_imports else None
        self.used: set[str] = set()  # The comparisons that have found a pair.

    def add_to(self, conversations: Conversations) -> None:
        """Add each comparison's nodes to the cell that is shown first in them."""
        side_calls = SideCalls(self._script.turns.nodes, self._script.work, set())
        for name, comparison in self._grid.comparisons.items():
            for group in self._groups(name, comparison, conversations):
                if pairs := self._pairs(comparison, group):
                    self.used.add(name)
                    self._add_pairs(name, comparison, group, pairs, side_calls)

    def _groups(
        self, name: str, comparison: schema.ComparisonSection, conversations: Conversations
    ) -> list[Conversations]:
        """The conversations that take part, in groups that differ only in the factors of `among`."""
        groups = defaultdict(list)
        for path, cell in conversations:
            levels = {"model": cell.model, **cell.factors}
            compared = [levels.pop(factor, None) for factor in comparison.among]
            if None in compared or (comparison.levels and compared[0] not in comparison.levels):
                continue
            if self._imported and "model" in comparison.among and SOURCE in levels:
                levels[SOURCE] = self._imported.pairing(levels[SOURCE])  # Each model's transcript is a row of its own.
            if comparison.of and not named(path.turns, comparison.of):
                continue
            if self._binder.holds(comparison.when, ("comparisons", name, "when"), path.context):
                groups[frozenset(levels.items())].append((path, cell))
        return list(groups.values())

    def _pairs(self, comparison: schema.ComparisonSection, group: Conversations) -> list[tuple[int, int]]:
        """The members of a group that are set side by side, by their positions, in both orders."""
        sides = [_side(cell, comparison) for _, cell in group]
        labels = [" / ".join(map(str, side)) for side in sides]
        baseline = self._binder.design.baseline(comparison)
        # Two imported transcripts may be of one model, and are then no pair.
        pairs = [(one, other) for one, other in combinations(range(len(group)), 2) if sides[one] != sides[other]]
        if baseline:
            pairs = [(one, other) for one, other in pairs if baseline in (labels[one], labels[other])]
        if comparison.pairs:
            # A pair's lot depends on nothing else, so that raising the number keeps the pairs already drawn.
            existing, (_, cell) = self._script.existing, group[0]
            shared = {name: level for name, level in cell.factors.items() if existing.get(name) != level}
            salt = canonical([comparison.seed, {name: shared[name] for name in shared.keys() - set(comparison.among)}])
            pairs.sort(key=lambda pair: digest(salt, canonical(sorted(labels[member] for member in pair))))
            del pairs[comparison.pairs :]
        return sorted([*pairs, *((other, one) for one, other in pairs)])

    def _add_pairs(
        self,
        name: str,
        comparison: schema.ComparisonSection,
        group: Conversations,
        pairs: list[tuple[int, int]],
        side_calls: SideCalls,
    ) -> None:
        any_path, _ = group[0]
        context = _shared(any_path.context, comparison)
        params = (("comparisons", name, "params"), comparison.params)
        has_probabilities, is_brief = differ_at_once(comparison.answers), comparison.is_brief
        system = self._binder.renderer.text(comparison.system, ("comparisons", name, "system"), context)
        last_turns = [_last_shown(path, comparison.of) for path, _ in group]
        for wording, source in comparison.wordings.items():
            where = ("comparisons", name, "prompt", wording)
            make = partial(self._prompt, comparison, source, where, system)
            prompt, blanks = make(any_path.context), self._binder.blanks
            if blanks.factor:
                template = self._binder.mistakes.compiled(source, where)
                prompt = blanks.noted(prompt, [template], any_path.context, make)
            for judge in comparison.judges:
                target = partial(self._targets.judge, judge, any_path.model, params, context, brief=is_brief)
                targets = OptionTargets(target(probabilities=has_probabilities), target(probabilities=False))
                for first, second in pairs:
                    (_, cell), (_, other) = group[first], group[second]
                    shown = (last_turns[first], last_turns[second])
                    nodes = side_calls.samples(prompt, targets, comparison.samples, None, shown)
                    if blanks.factor:
                        blanks.note_samples(prompt, nodes)
                    for repeat, node in enumerate(nodes, 1):
                        place = Place("comparison", name, 0, node, judge.label, repeat, wording or None, other)
                        cell.places.append(place)

    def _prompt(
        self, comparison: schema.ComparisonSection, source: str, where: Where, system: str, context: Context
    ) -> Prompt[Comparison]:
        bound = self._binder.late.bind(source, where, _shared(context, comparison), left_open=COMPARED)
        return Prompt(Comparison(bound, system))


def _shared(context: Context, comparison: schema.ComparisonSection) -> Context:
    """What the two sides of a pair have in common."""
    return {factor: level for factor, level in context.items() if factor not in comparison.among}


def _last_shown(path: ScriptPath, of: str | None) -> Node:
    return (named(path.turns, of) if of else path.turns)[-1].node
