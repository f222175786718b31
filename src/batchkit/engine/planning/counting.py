"""Counting a proposal's calls, and those of them that the store already holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from batchkit.domain.calls.actor import Actor
from batchkit.domain.calls.turn import Turn
from batchkit.engine.planning.shared_text import LEAST_SHARED_BYTES, SharedText, shared_text
from batchkit.engine.planning.stored_calls import StoredCalls
from batchkit.engine.planning.waits import Waits, longest_chain
from batchkit.engine.policies.estimates import Load
from batchkit.grid.compile.arm_verdicts import shared_verdicts
from batchkit.grid.compile.graph import Block, Cell, Node, Target
from batchkit.grid.compile.stencil import NodeInRows, StencilledRows
from batchkit.store.transaction import Tx


@dataclass(slots=True)
class CallGroup:
    """The calls that go to one target, are of one kind, and are equally sure to be made."""

    target: Target
    kind: str
    certainty: str
    after_loop: bool
    new: Load  # Those still to buy.
    calls: int = 0
    shared: SharedText | None = None  # Of the new calls, if they can save on it.
    # Only a plan with a budget counts these:
    by_round: dict[int, Load] = field(default_factory=dict)  # Those still to buy.
    ends: int = 0  # The calls whose history no later call sends.

    def count_for_budget(self, node: Node, times: int, new_calls: int, fixed: int) -> None:
        """Count a node so many times. `fixed` is its size in all of them together."""
        if not node.later_turns:
            self.ends += times * node.replicates
        if new_calls:
            load = self.by_round.setdefault(node.round, Load(node.kind, node.steps))
            load.calls += times * new_calls
            load.fixed += new_calls * fixed
            load.replies += times * new_calls * node.replies
            load.carried += times * new_calls * node.carried


class CallCounter:
    """Adds up blocks one at a time, so that memory does not grow with the study."""

    def __init__(self, tx: Tx, study_id: int | None, *, raises_repeat: bool = False, has_budget: bool = False) -> None:
        self.stored = StoredCalls(tx, study_id, raises_repeat=raises_repeat)
        self._has_budget = has_budget
        self._groups: dict[tuple[Target, str, str, bool], CallGroup] = {}
        self.first_cell: Cell | None = None
        self.cells = self.conversations = self.rounds = 0
        self.waits = Waits()
        self.has_loops = False  # That may end early.
        self._every_round_waits = study_id is None

    @property
    def groups(self) -> list[CallGroup]:
        return list(self._groups.values())

    def add(self, block: Block) -> None:
        if self.first_cell is None and block.cells:
            self.first_cell = block.cells[0]
        to_buy = self.stored.to_buy(block)
        self._count(block, to_buy, 1, {})
        if self._every_round_waits:
            self.waits = Waits(self.rounds, self.rounds, self.rounds, self.rounds)
        else:
            bought = {node for node, count in to_buy.items() if not count}
            self.waits = self.waits.longer(longest_chain(block.nodes, bought))

    def add_rows(self, part: StencilledRows) -> None:
        """Add rows of which nothing is stored. They wait as long as their stencils, which have been added."""
        self._end_runs()  # A stencil's nodes come again, but stand for other conversations.
        for stencil, rows in part.by_stencil().items():
            varied = {each.node: each for each in stencil.nodes_in(rows)}
            self._count(Block(stencil.cells, stencil.nodes), {}, len(rows), varied)
            self._end_runs()

    def _end_runs(self) -> None:
        for group in self._groups.values():
            if group.shared:
                group.shared.end_run()

    def _count(self, block: Block, to_buy: Mapping[Node, int], times: int, varied: Mapping[Node, NodeInRows]) -> None:
        """Count a block so many times, with the sizes that `varied` gives. `to_buy` is as `StoredCalls` gives it."""
        for cell in block.cells:
            self.cells += 0 if cell.replicates_before else times
            self.conversations += times * cell.replicates
        copies = {node for arms in shared_verdicts(block.nodes) for node in arms[1:]}
        for node in block.nodes:  # This runs for every node of a study, so it calls few functions.
            if node.target is None or node in copies:
                continue
            certainty = "conditional" if node.gate and node.certainty == "sure" else node.certainty
            key = (node.target, node.kind, certainty, node.after_loop)
            group = self._groups.get(key)
            if group is None:
                group = self._groups[key] = CallGroup(*key, Load(node.kind, node.steps))
                self._note_group(node, group)
            group.calls += times * node.replicates
            new_calls = to_buy.get(node, node.replicates)
            fixed = longest = node.fixed  # In all the rows, and in the longest.
            if varied:
                added = varied[node].added_bytes
                fixed, longest = times * fixed + sum(added), longest + max(added)
            if group.shared and (longest >= LEAST_SHARED_BYTES or node.kind != Turn.kind):
                group.shared.add(varied.get(node) or NodeInRows(node), new_calls)
            if self._has_budget:
                group.count_for_budget(node, times, new_calls, fixed)
            load = group.new
            load.calls += times * new_calls
            load.fixed += new_calls * fixed
            load.replies += times * new_calls * node.replies
            load.carried += times * new_calls * node.carried
            if longest + node.carried > load.largest:
                load.largest = longest + node.carried
            if node.round > self.rounds:
                self.rounds = node.round

    def _note_group(self, first: Node, group: CallGroup) -> None:
        group.shared = shared_text(group.target)
        self.has_loops |= first.gate is not None or first.after_loop
        has_tools = group.kind == Turn.kind and first.steps > 1
        if has_tools or group.kind == Actor.kind or group.certainty == "conditional" or not group.target.batched:
            self._every_round_waits = False
