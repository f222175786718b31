"""From a finished path to a cell: its turns, and the probes, judges and embeddings that hang off them."""

from collections.abc import Iterator
from dataclasses import replace

from batchkit.domain.calls.embedding import Embedding
from batchkit.grid import conditions
from batchkit.grid.compile.asking import PathAsking
from batchkit.grid.compile.graph import Cell, Place, Prompt
from batchkit.grid.compile.paths import ScriptPath, named
from batchkit.grid.compile.script import Script
from batchkit.grid.compile.unused import Unused
from batchkit.grid.compile.variables import Context
from batchkit.grid.loading.source import Where
from batchkit.grid.schema.measures import RULES, Measure


class CellMaker:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._binder, self._targets, self._grid = script.binder, script.targets, script.grid
        self.unused = Unused(script.binder)
        measures = self._grid.measures.items()
        self._rule_measures = [(name, measure) for name, measure in measures if measure.kind in RULES]
        self._bought_measures = [(name, measure) for name, measure in measures if measure.models]

    def cell(self, path: ScriptPath) -> Cell:
        applies, context = self._binder.applies, path.context
        places = [Place("turn", turn.id, turn.node.turn, turn.node) for turn in path.turns]
        self._check_rules(context)
        if self._grid.probes or self._bought_measures:
            asking = PathAsking(self._script.askers, path, complete=True)
            places += self._probes(asking)
            for name, measure in self._bought_measures:
                if applies(name, measure, context):
                    places += self._bought(name, measure, asking)
        if self.unused.measures or self.unused.probes:
            self.unused.see(path, _probed(places))
        self._script.work.add(len(places) // 4, ("turns",))
        if draws := self._grid.draws:
            factors = {name: level for name, level in path.factors.items() if name not in draws}
            return Cell(path.model.label, factors, places, drawn={name: path.factors[name] for name in draws})
        return Cell(path.model.label, path.factors, places)

    def check_measures(self, path: ScriptPath, cell: Cell, context: Context) -> None:
        """Check the measures of a cell that is like this one, but has another context."""
        self._check_rules(context)
        if self.unused.measures:
            self.unused.see(replace(path, context=context), _probed(cell.places))

    def _check_rules(self, context: Context) -> None:
        """Render each rule, so that its mistakes are found before money is spent."""
        for name, measure in self._rule_measures:
            if self._binder.applies(name, measure, context):
                self._binder.rule(name, measure, context)

    def _probes(self, asking: PathAsking) -> Iterator[Place]:
        for name, probe in self._grid.probes.items():
            if not self._binder.holds(probe.when, ("probes", name, "when"), asking.path.context):
                continue
            for after in probe.after:
                if after not in ("each", "last"):
                    self._expect_turn(asking.path, after, ("probes", name, "after"))
            for turn in asking.subjects(name):
                yield from asking.probe(name, turn)

    def _bought(self, name: str, measure: Measure, asking: PathAsking) -> list[Place]:
        """The calls of a measure that has a judge, a fallback or an embedding."""
        if conditions.is_of_conversation(measure, self._binder.design):
            return [place for places in asking.verdicts_on_whole(name) for place in places]
        if measure.of and measure.of not in self._grid.probes:
            self._expect_turn(asking.path, measure.of, ("measures", name, "of"))
        turns, embedding = asking.subjects(measure.of), measure.embedding
        if embedding is None:
            return [place for turn in turns for place in asking.verdicts(name, turn)]
        mask = self._binder.words(embedding.mask or [], ("measures", name, "embedding", "mask"), asking.path.context)
        prompt = Prompt(Embedding(tuple(sorted(mask)), embedding.placeholder))
        target = self._targets.embedder(embedding.model, embedding.dimensions)
        nodes = [asking.side_calls.node(prompt, target, None, (asking.subject(measure.of, turn),)) for turn in turns]
        return [Place("embedding", name, node.turn, node) for node in nodes]

    def _expect_turn(self, path: ScriptPath, name: str, where: Where) -> None:
        complaint = f"no conversation that this applies to has a turn `{name}`"
        self._script.references.expect_somewhere(bool(named(path.turns, name)), where, complaint)


def _probed(places: list[Place]) -> set[str]:
    return {place.name or "" for place in places if place.kind == "probe"}
