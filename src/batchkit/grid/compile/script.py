"""Following a script for one model and one combination of factors, forking at each branch."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from batchkit.domain.calls.gate import Gate
from batchkit.domain.calls.templates import BoundTemplate
from batchkit.expr.values import wrap
from batchkit.grid.compile.asking import Askers
from batchkit.grid.compile.binding import Binder
from batchkit.grid.compile.blanks import Exclusion, Identity
from batchkit.grid.compile.entries import ScriptEntry, entries_of
from batchkit.grid.compile.exclusion import is_excluded
from batchkit.grid.compile.graph import digest
from batchkit.grid.compile.imported import ImportedTurns
from batchkit.grid.compile.mistakes import WorkLimit
from batchkit.grid.compile.paths import Conditions, ScriptPath
from batchkit.grid.compile.preambles import Preambles
from batchkit.grid.compile.references import References
from batchkit.grid.compile.targets import Targets
from batchkit.grid.compile.turns import TurnMaker
from batchkit.grid.compile.variables import Context
from batchkit.grid.loading.source import Where
from batchkit.grid.schema.models import Model
from batchkit.jsonio import canonical

_UNCONDITIONAL = Conditions()


class Script:
    """Each method for a construct takes a path, and returns the paths that it has become.

    `elements` holds what each `each` around the construct has reached, and `conditions` each `when` on replies.
    """

    def __init__(self, binder: Binder, targets: Targets, existing: Mapping[str, str]) -> None:
        self.binder, self.targets, self.grid = binder, targets, binder.design.grid
        self.work = WorkLimit(binder.mistakes)
        self.references = References(binder, self.work, lambda *wanted: self.askers.measure(*wanted))
        self.turns = TurnMaker(binder, targets, self.references, self.work)
        self.askers: Askers = Askers(binder, targets, self.references, self.turns.nodes, self.work)
        rows = binder.design.imported_rows
        self.imported = ImportedTurns(self.grid, rows) if rows else None
        self.existing = existing
        self._preambles = Preambles(binder)
        self._entries = entries_of(self.grid.turns, ("turns",), binder.mistakes)
        self._deferred_lists: dict[Where, Any] = {}

    def start_block(self) -> None:
        self.turns.nodes.clear()
        self.work.done = 0

    def conversations(self, model: Model, factors: dict[str, str], replicate: int = 1) -> list[ScriptPath]:
        """Every path through the script. Their nodes are added to `turns.nodes`. Only draws vary by `replicate`."""
        self.work.add(1, ("factors",))
        if self.grid.exclude and self.excludes(model, factors):
            return []
        if self.grid.draws:
            factors = factors | self.drawn(factors, replicate)
        context = self.binder.context(model, factors)
        preamble = self._preambles.of_cell(context)
        blanks = self.binder.blanks
        if blanks.factor and (system := self.binder.mistakes.compiled(self.grid.system, ("system",))):
            blanks.is_atypical |= preamble is None and blanks.reads_row(system)
            preamble = preamble and blanks.noted(preamble, [system], context, self._preambles.of_cell)
        has_tools = preamble is not None and bool(preamble.spec.tools)
        path = ScriptPath(model, factors, context, preamble, has_tools, self.identity(model, factors))
        if self.imported:
            self.imported.begin(path, self.targets.signature(model), self.turns.nodes)
        self.references.arm_ends = {}
        return self._follow(self._entries, [path], {}, _UNCONDITIONAL)

    def drawn(self, factors: dict[str, str], replicate: int) -> dict[str, str]:
        """The level of each draw."""
        return self.binder.contexts.draw(factors, canonical([self._telling(factors), replicate]))

    def excludes(self, model: Model, factors: dict[str, str]) -> bool:
        if self.grid.draws:  # No rule may read one.
            factors = {name: level for name, level in factors.items() if name not in self.grid.draws}
        excluded = is_excluded(self.binder, model, factors)
        if self.binder.blanks.factor:
            self.binder.blanks.exclusions.append(Exclusion(model, factors, excluded))
        return excluded

    def identity(self, model: Model, factors: dict[str, str]) -> bytes:
        """A hash of what makes a sample its own."""
        key = digest(canonical([model.id, self._telling(factors)]))
        if self.binder.blanks.factor:
            self.binder.blanks.identities.append(Identity(key, model, factors))
        return key

    def _telling(self, factors: dict[str, str]) -> dict[str, str]:
        """The levels that tell cells apart in keys.

        A level that stored data belongs to is left out, as it was then. So is a draw, which reaches a key only through
        the text that it changes.
        """
        if self.imported:
            factors = self.imported.identity(factors)
        existing, draws = self.existing, self.grid.draws
        if not (existing or draws):
            return factors
        return {name: level for name, level in factors.items() if existing.get(name) != level and name not in draws}

    def _follow(
        self, entries: list[ScriptEntry], paths: list[ScriptPath], elements: Context, conditions: Conditions
    ) -> list[ScriptPath]:
        self.work.add(len(entries) * len(paths), entries[0].where if entries else ("turns",))
        for entry in entries:
            if entry.plain_template and entry.is_one_turn and not conditions.templates:
                for path in paths:
                    self.turns.add_plain(entry, path, elements)
                continue
            follow = self._entry if entry.given.each is None else self._each
            paths_before = len(paths)
            paths = [after for path in paths for after in follow(entry, path, elements, conditions)]
            if len(paths) > paths_before:
                entries_left = len(entries) - 1 - entries.index(entry)
                self.work.add((len(paths) - paths_before) * entries_left, entry.where)
        return paths

    def _each(
        self, entry: ScriptEntry, path: ScriptPath, elements: Context, conditions: Conditions
    ) -> list[ScriptPath]:
        each, where, context = entry.given.each, (*entry.where, "each"), path.context | elements
        if isinstance(each, str):
            values = self.binder.renderer.elements(each, where, context)
        else:
            if where not in self._deferred_lists:
                self._deferred_lists[where] = self.binder.variables.defer(each, where)
            values = self.binder.variables.render_ready(self._deferred_lists[where], context)
        if not isinstance(values, list | tuple):
            self.binder.mistakes.note(where, f"`{each}` is not a list")
            return [path]
        paths = [path]
        for value in values:
            self.work.add(len(paths), where)
            inner = elements | {entry.given.element or "": wrap(value)}
            paths = [after for path in paths for after in self._entry(entry, path, inner, conditions)]
        return paths

    def _entry(
        self, entry: ScriptEntry, path: ScriptPath, elements: Context, conditions: Conditions
    ) -> list[ScriptPath]:
        given = entry.given
        if given.when is not None:
            context, quotes = path.context | elements, conditions.positions()
            find = self.references.finder(path, context, quotes)
            condition = self.binder.late.condition(given.when, (*entry.where, "when"), context, find)
            if isinstance(condition, BoundTemplate):
                conditions = Conditions((*conditions.templates, condition), tuple(quotes))
            elif not condition:
                return [path]
        if given.repeat:
            self._loop(entry, given.repeat, path, elements, conditions)
            return [path]
        if given.turns is not None:
            return self._follow(entry.inner, [path], elements, conditions)
        if given.branch:
            return self._branch(entry, given.branch, path, elements, conditions)
        if given.restart:
            self._restart(entry, path, conditions)
        elif given.copies:
            self._copy(entry, given.copies, path, elements, conditions)
        else:
            self._turn(entry, path, elements, conditions)
        return [path]

    def _turn(self, entry: ScriptEntry, path: ScriptPath, elements: Context, conditions: Conditions) -> None:
        if (entry.plain_template or entry.says_elements) and not conditions.templates:
            self.turns.add_plain(entry, path, elements)
        else:
            self.turns.add(entry, path, elements, conditions)

    def _loop(
        self, entry: ScriptEntry, passes: int, path: ScriptPath, elements: Context, conditions: Conditions
    ) -> None:
        """Add every pass that may take place. A loop holds no branch, so the path stays one."""
        until, where, context = entry.given.until, (*entry.where, "until"), path.context | elements
        outer_gate = path.gate
        for number in range(1, passes + 1):
            self.work.add(1 + len(path.turns) // 64, entry.where)
            if entry.given.turns:
                self._follow(entry.inner, [path], elements, conditions)
            else:
                self._turn(entry, path, elements, conditions)
            if until is None:
                continue
            quotes, nodes_before = conditions.positions(), len(self.turns.nodes)
            is_over = self.binder.late.condition(until, where, context, self.references.finder(path, context, quotes))
            if number > 1:  # A verdict on the conversation so far belongs to this pass, since the last pass had one.
                for node in islice(reversed(self.turns.nodes.values()), len(self.turns.nodes) - nodes_before):
                    node.gate = node.gate or path.gate
            if is_over is True or number == passes:
                break
            if isinstance(is_over, BoundTemplate):
                self.turns.add_gate(Gate(is_over, conditions.templates), path, quotes, where)
        path.gate = outer_gate

    def _restart(self, entry: ScriptEntry, path: ScriptPath, conditions: Conditions) -> None:
        if conditions.templates:
            self.binder.mistakes.note(entry.where, "`restart` cannot depend on a reply")
        if path.turns:
            path.forgotten = (*path.forgotten, tuple(path.turns))
        path.turns = []

    def _copy(
        self, entry: ScriptEntry, names: list[str], path: ScriptPath, elements: Context, conditions: Conditions
    ) -> None:
        context = path.context | elements
        originals = []
        for name in names:
            originals += self.references.to_copy(name, entry.given.arm, entry.where, path, context)
        self.work.add(len(originals), entry.where)
        for original in originals:
            self.turns.add_copy(original, entry, path, conditions)

    def _branch(
        self, entry: ScriptEntry, name: str, path: ScriptPath, elements: Context, conditions: Conditions
    ) -> list[ScriptPath]:
        if name in path.factors:
            self.binder.mistakes.note((*entry.where, "branch"), f"this conversation has already branched on `{name}`")
            return [path]
        paths = []
        for arm, entries in entry.arms.items():
            factors = path.factors | {name: arm}
            self.work.add(2 + len(path.turns) // 16, entry.where)
            if self.grid.exclude and self.excludes(path.model, factors):
                continue
            fork = replace(
                path,
                factors=factors,
                context=path.context | {name: self.binder.contexts.arm(arm)},
                identity=self.identity(path.model, factors),
                turns=list(path.turns),
            )
            ends = self._follow(entries, [fork], elements, conditions)
            self.references.end_arm(arm, ends, entry.where)
            paths += ends
        return paths
