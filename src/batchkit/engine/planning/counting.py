"""Counting a proposal's calls, and those of them that the store already holds."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from itertools import chain

from batchkit.domain.calls.actor import Actor
from batchkit.domain.calls.gate import Gate
from batchkit.domain.calls.turn import Turn
from batchkit.domain.states import ANSWERED, NOT_SENT, CallState
from batchkit.engine.planning import raised_loop
from batchkit.engine.planning.shared_text import LEAST_SHARED_BYTES, SharedText, shared_text
from batchkit.engine.planning.waits import Waits, longest_chain
from batchkit.engine.policies.estimates import Load
from batchkit.grid.compile.graph import Block, Cell, Node, Target
from batchkit.grid.compile.stencil import NodeInRows, StencilledRows
from batchkit.store import ids, known_nodes, loops, same_verdicts
from batchkit.store.known_nodes import NodeProgress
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
        self._tx, self._study_id = tx, study_id
        self._raises_repeat, self._has_budget = raises_repeat, has_budget
        self._groups: dict[tuple[Target, str, str, bool], CallGroup] = {}
        self.first_cell: Cell | None = None
        self.cells = self.conversations = self.rounds = 0
        self.waits = Waits()
        self.has_loops = False  # That may end early.
        self._every_round_waits = study_id is None
        self.shape_ids: dict[Target, int] = {}  # Of the targets that the store knows.
        self.stored_calls = self.in_flight_calls = 0
        self.stored_usd = 0.0
        # Of the calls that were bought, those that both the latest revision and this one want.
        self.kept_calls = 0
        self.kept_usd = 0.0

    @property
    def groups(self) -> list[CallGroup]:
        return list(self._groups.values())

    def add(self, block: Block) -> None:
        if self.first_cell is None and block.cells:
            self.first_cell = block.cells[0]
        settled = self._look_up(self._study_id, block) if self._study_id else None
        bought = self._count(block, settled, 1, {})
        if self._every_round_waits:
            self.waits = Waits(self.rounds, self.rounds, self.rounds, self.rounds)
        else:
            self.waits = self.waits.longer(longest_chain(block.nodes, bought))

    def add_rows(self, part: StencilledRows) -> None:
        """Add rows of which nothing is stored. They wait as long as their stencils, which have been added."""
        self._end_runs()  # A stencil's nodes come again, but stand for other conversations.
        for stencil, rows in part.by_stencil().items():
            varied = {each.node: each for each in stencil.nodes_in(rows)}
            self._count(Block(stencil.cells, stencil.nodes), None, len(rows), varied)
            self._end_runs()

    def _end_runs(self) -> None:
        for group in self._groups.values():
            if group.shared:
                group.shared.end_run()

    def _count(
        self, block: Block, settled: Counter[bytes] | None, times: int, varied: Mapping[Node, NodeInRows]
    ) -> set[Node]:
        """Count a block so many times, with the sizes that `varied` gives. Returns its nodes that are all bought."""
        for cell in block.cells:
            self.cells += 0 if cell.replicates_before else times
            self.conversations += times * cell.replicates
        bought: set[Node] = set()
        for node in block.nodes:  # This runs for every node of a study, so it calls few functions.
            if node.target is None:
                continue
            certainty = "conditional" if node.gate and node.certainty == "sure" else node.certainty
            key = (node.target, node.kind, certainty, node.after_loop)
            group = self._groups.get(key)
            if group is None:
                group = self._groups[key] = CallGroup(*key, Load(node.kind, node.steps))
                self._note_group(node, group)
            group.calls += times * node.replicates
            new_calls = node.replicates
            if settled:  # Under `draws` a key recurs, and all that have it are of one size.
                not_bought = min(settled[node.key], new_calls)
                settled[node.key] -= not_bought
                new_calls -= not_bought
                if not new_calls:
                    bought.add(node)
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
        return bought

    def _note_group(self, first: Node, group: CallGroup) -> None:
        group.shared = shared_text(group.target)
        self.has_loops |= first.gate is not None or first.after_loop
        has_tools = group.kind == Turn.kind and first.steps > 1
        if has_tools or group.kind == Actor.kind or group.certainty == "conditional" or not group.target.batched:
            self._every_round_waits = False

    def _look_up(self, study_id: int, block: Block) -> Counter[bytes]:
        """Count what is stored of a block's nodes. Returns, by key, how many of each one's calls will not be bought."""
        by_key: dict[bytes, list[Node]] = defaultdict(list)
        for node in block.nodes:
            if node.target or node.kind == Gate.kind:
                by_key[node.key].append(node)
        key_of: dict[int, bytes] = {}
        call_ids: list[range] = []
        for key, known in known_nodes.by_key(self._tx, study_id, list(by_key)).items():
            node = by_key[key][0]
            if node.target and known.shape_id:
                self.shape_ids[node.target] = known.shape_id
            key_of[known.id] = key
            call_ids += [ids.of_replicates(known.id, each.replicates_before, each.replicates) for each in by_key[key]]
        settled: Counter[bytes] = Counter()
        in_study: set[bytes] = set()
        for group in known_nodes.progress(self._tx, chain.from_iterable(call_ids)):
            if by_key[key_of[group.node_id]][0].kind == Gate.kind:
                if group.state not in (*NOT_SENT, CallState.DONE):
                    settled[key_of[group.node_id]] += group.calls
                continue
            if group.state not in NOT_SENT:
                settled[key_of[group.node_id]] += group.calls
            if group.wanted:
                in_study.add(key_of[group.node_id])
            self._keep(group)
        if self._raises_repeat:
            settled += self._kept_after_loop(study_id, block)
        for key, reused in self._reused_verdicts(study_id, block, in_study, key_of).items():
            beyond_own = max(reused - settled[key], 0)  # A trial may have given the node some calls of its own.
            settled[key] += beyond_own
            self.stored_calls += beyond_own
        for node, *_ in by_key.values():
            if node.gate:  # A gate counts the conversations that did not get through it, or through one before it.
                settled[node.key] += settled[node.gate.key]
        return settled

    def _keep(self, group: NodeProgress) -> None:
        if group.state in ANSWERED:
            self.stored_calls += group.calls
        elif group.state == "sent":
            self.in_flight_calls += group.calls
        self.stored_usd += group.cost_usd
        if group.wanted:
            self.kept_usd += group.cost_usd
            if is_bought(group.state):
                self.kept_calls += group.calls

    def _kept_after_loop(self, study_id: int, block: Block) -> Counter[bytes]:
        """Count the calls that a higher `repeat` leaves as they were. Returns how many are settled for each key."""
        stand_ins = raised_loop.stand_ins(self._tx, study_id, block)
        call_ids = {stand_in.call_id for stand_in in stand_ins}
        for group in known_nodes.progress(self._tx, iter(call_ids)):
            self._keep(group)
        states = loops.states(self._tx, call_ids)
        to_buy = (*NOT_SENT, CallState.FAILED, CallState.BLOCKED, None)
        return Counter(node.key for node, call_id in stand_ins if states.get(call_id) not in to_buy)

    def _reused_verdicts(
        self, study_id: int, block: Block, in_study: set[bytes], counted: Container[int]
    ) -> Counter[bytes]:
        """Count the verdicts that were bought under another `when`. Returns how many there are for each key.

        `in_study` has the keys that the study wants already, and `counted` the ids of the block's own stored nodes.
        """
        sources = [
            (node, [ids.beside(call_id, old_id) for old_id in old_ids])
            for node, old_ids in same_verdicts.find(self._tx, study_id, block.cells, in_study).items()
            for call_id in ids.of_replicates(old_ids[0], node.replicates_before, node.replicates)
        ]
        if not sources:
            return Counter()
        answered = same_verdicts.answered(self._tx, [call_id for _, call_ids in sources for call_id in call_ids])
        for group in known_nodes.progress(self._tx, (each for each in answered if ids.node_of(each) not in counted)):
            self.stored_usd += group.cost_usd
            if group.wanted:
                self.kept_usd += group.cost_usd
                self.kept_calls += group.calls
        return Counter(node.key for node, call_ids in sources if any(call_id in answered for call_id in call_ids))


def is_bought(state: str) -> bool:
    return state in ANSWERED or state == "sent"
