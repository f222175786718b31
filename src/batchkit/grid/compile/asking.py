"""The probes and verdicts that hang off a path.

Most are made once the path is complete. One that a later turn reads is made then, and the path remembers it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from batchkit.domain.calls.recipes import Recipe
from batchkit.grid import limits
from batchkit.grid.compile.binding import Binder
from batchkit.grid.compile.graph import Node, Place
from batchkit.grid.compile.judges import Judged, JudgeMaker
from batchkit.grid.compile.mistakes import WorkLimit
from batchkit.grid.compile.paths import PlannedTurn, Quotes, ScriptPath, named
from batchkit.grid.compile.probes import ProbeMaker
from batchkit.grid.compile.recipes import Recipes
from batchkit.grid.compile.references import References
from batchkit.grid.compile.side_calls import SideCalls
from batchkit.grid.compile.targets import Targets


class Askers:
    """What makes probes and verdicts for every path. They are added to `nodes`."""

    def __init__(
        self, binder: Binder, targets: Targets, references: References, nodes: dict[bytes, Node], work: WorkLimit
    ) -> None:
        self.binder, self.nodes, self.work = binder, nodes, work
        self.probes = ProbeMaker(binder, targets)
        self.judges = JudgeMaker(binder, targets, references)

    def measure(self, reference: str, path: ScriptPath, quotes: Quotes) -> Recipe | None:
        """How the next turn of a path reads `measures.REFERENCE`, or None if no turn so far has it."""
        for turns in (path.turns, list(path.before_restart)):
            asked = PathAsking(self, replace(path, turns=turns), complete=False)
            if recipe := Recipes(self.binder, asked, quotes).latest(reference, path.gate):
                if not quotes:  # A recipe is reached through a quote, even if it reads only factors.
                    quotes[turns[-1].node] = 0
                path.asked = asked.made
                return recipe
        return None


class PathAsking:
    """A `recipes.CallsOnPath`. On a path that is not `complete`, it is not known which turn is the last."""

    def __init__(self, askers: Askers, path: ScriptPath, *, complete: bool) -> None:
        self.path, self._askers, self._complete = path, askers, complete
        self._binder, self._grid = askers.binder, askers.binder.design.grid
        self.made = dict(path.asked)
        taken = {place.node.key for places in self.made.values() for place in places}
        self.side_calls = SideCalls(askers.nodes, askers.work, taken)
        self._depth = 0

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Count one measure that a call reads, directly or through others."""
        self._askers.work.add(1, ("measures", name))
        self._depth += 1
        if self._depth > limits.MEASURE_DEPTH:
            message = f"a call reads this through more than {limits.MEASURE_DEPTH} measures that depend on each other"
            raise self._binder.mistakes.fatal(("measures", name), message)
        yield
        self._depth -= 1

    def subjects(self, of: str | None) -> list[PlannedTurn]:
        """The turns that a measure's `of` names, or that the probe of that name follows."""
        turns = self.path.turns
        if not of:
            return [turn for turn in turns if turn.node.prompt.spec.is_measured]
        probe = self._grid.probes.get(of)
        if probe is None:
            return named(turns, of)
        if not self._binder.holds(probe.when, ("probes", of, "when"), self.path.context):
            return []
        if "each" in probe.after:
            return turns
        chosen = {turn.node for after in probe.after if after != "last" for turn in named(turns, after)}
        if self._complete and "last" in probe.after:
            chosen.add(turns[-1].node)
        return [turn for turn in turns if turn.node in chosen]

    def probe(self, name: str, turn: PlannedTurn) -> list[Place]:
        """A probe's samples after a turn."""
        key = ("probe", name, turn.node)
        if key not in self.made:
            is_last = self._complete and turn is self.path.turns[-1]
            self.made[key] = self._askers.probes.places(name, self.path, turn, self.side_calls, last=is_last)
        return self.made[key]

    def subject(self, of: str | None, turn: PlannedTurn) -> Node:
        """The node whose reply a measure reads at a turn."""
        return self.probe(of, turn)[0].node if of and of in self._grid.probes else turn.node

    def verdicts(self, name: str, turn: PlannedTurn) -> list[Place]:
        """The verdicts of a measure's judges at a turn, or that of its fallback."""
        return self._verdicts(name, Judged(self.path, turn, self.subject(self._grid.measures[name].of, turn)))

    def verdicts_on_whole(self, name: str) -> list[list[Place]]:
        """The verdicts on the conversation, for each time that they were wanted up to now."""
        *before, last = self.path.turns
        earlier = [self.made[key] for turn in before if (key := ("judge", name, turn.node)) in self.made]
        since = earlier[-1][0].turn if earlier else 0
        return [*earlier, self._verdicts(name, Judged(self.path, last, last.node, since))]

    def _verdicts(self, name: str, judged: Judged) -> list[Place]:
        key = ("judge", name, judged.turn.node)
        places = self.made.get(key)
        if places is None:
            judges = self._askers.judges
            make = judges.verdicts if self._grid.measures[name].judge else judges.fallback
            places = self.made[key] = make(name, judged, self.side_calls, self._recipes)
        return places

    def _recipes(self, quotes: Quotes) -> Recipes:
        return Recipes(self._binder, self, quotes)
