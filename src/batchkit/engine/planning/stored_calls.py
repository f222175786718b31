"""Finding how much of a proposal's graph the store already holds."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from itertools import chain

from batchkit.domain.calls.gate import Gate
from batchkit.domain.states import ANSWERED, NOT_SENT, CallState
from batchkit.engine.planning import raised_loop
from batchkit.grid.compile.arm_verdicts import shared_verdicts
from batchkit.grid.compile.graph import Block, Node, Target
from batchkit.store import ids, known_nodes, loops, same_verdicts
from batchkit.store.known_nodes import KnownNode, NodeProgress
from batchkit.store.transaction import Tx


class StoredCalls:
    """Looks blocks up in a study, one at a time, and adds up what it finds."""

    def __init__(self, tx: Tx, study_id: int | None, *, raises_repeat: bool) -> None:
        self._tx, self._study_id, self._raises_repeat = tx, study_id, raises_repeat
        self.shape_ids: dict[Target, int] = {}  # Of the targets that the store knows.
        self.answered = self.in_flight = 0
        self.usd = 0.0
        # Of the calls that were bought, those that both the latest revision and this one want.
        self.kept_calls = 0
        self.kept_usd = 0.0

    def to_buy(self, block: Block) -> dict[Node, int]:
        """How many calls are still to buy, for those of a block's nodes where that may not be all."""
        if self._study_id is None:
            return {}
        listed = [node for node in block.nodes if node.target or node.kind == Gate.kind]
        known = known_nodes.by_key(self._tx, self._study_id, {node.key for node in listed})
        settled, reused = self._settled(self._study_id, block, listed, known)
        found = {}
        for node in listed:
            if count := settled.get(node.key):  # Under `draws` a key recurs, and all that have it are of one size.
                own = count if count < node.replicates else node.replicates
                settled[node.key] = count - own
                found[node] = node.replicates - own
        shared = shared_verdicts(listed)
        of_arms = {node.key for arms in shared for node in arms}
        self.answered += sum(count for key, count in reused.items() if key not in of_arms)
        return found | self._for_arms(shared, known, found, reused)

    def _settled(
        self, study_id: int, block: Block, listed: list[Node], known: Mapping[bytes, KnownNode]
    ) -> tuple[dict[bytes, int], Counter[bytes]]:
        """Count what is stored of some nodes.

        Returns, by key, how many of each one's calls will not be bought, and how many of those take another's verdict.
        """
        by_id: dict[int, Node] = {}
        call_ids: list[range] = []
        for node in listed:
            if stored := known.get(node.key):
                if node.target and stored.shape_id:
                    self.shape_ids[node.target] = stored.shape_id
                by_id[stored.id] = node
                call_ids.append(ids.of_replicates(stored.id, node.replicates_before, node.replicates))
        settled: dict[bytes, int] = defaultdict(int)
        in_study: set[bytes] = set()
        for group in known_nodes.progress(self._tx, chain.from_iterable(call_ids)):
            node = by_id[group.node_id]
            if node.kind == Gate.kind:
                if group.state not in (*NOT_SENT, CallState.DONE):
                    settled[node.key] += group.calls
                continue
            if group.state not in NOT_SENT:
                settled[node.key] += group.calls
            if group.wanted:
                in_study.add(node.key)
            self._keep(group)
        if self._raises_repeat:
            for key, kept in self._kept_after_loop(study_id, block).items():
                settled[key] += kept
        reused: Counter[bytes] = Counter()
        for key, count in self._reused_verdicts(study_id, block, in_study, by_id).items():
            reused[key] = max(count - settled[key], 0)  # A trial may have given the node some calls of its own.
            settled[key] += reused[key]
        # A gate counts the conversations that did not get through it, or through one before it.
        for key, gate_key in {node.key: node.gate.key for node in listed if node.gate}.items():
            settled[key] += settled[gate_key]
        return settled, reused

    def _for_arms(
        self,
        shared: list[list[Node]],
        known: Mapping[bytes, KnownNode],
        to_buy: Mapping[Node, int],
        reused: Counter[bytes],
    ) -> dict[Node, int]:
        """For verdicts that arms share, in how many replicates any of the arms has yet to buy one.

        A verdict that several of them have is counted as stored once.
        """
        call_ids = {
            node: ids.of_replicates(known[node.key].id, node.replicates_before, node.replicates)
            for node in chain.from_iterable(shared)
            if node.key in known
        }
        states = loops.states(self._tx, set(chain.from_iterable(call_ids.values()))) if call_ids else {}
        found: dict[Node, int] = {}
        for arms in shared:
            own = [(ids.replicate_of(call), states.get(call)) for node in arms for call in call_ids.get(node, ())]
            answered = [replicate for replicate, state in own if state in ANSWERED]
            taken = {node.key: min(reused[node.key], node.replicates) for node in arms}
            reused.subtract(taken)  # Under `draws` a key recurs, and `reused` counts all its replicates.
            self.answered += max(len(set(answered)), *taken.values()) - len(answered)

            new_arms = [node for node in arms if node not in call_ids]
            unsent = {replicate for replicate, state in own if state is None or state in NOT_SENT}
            unsent.update(node.replicates_before + 1 + each for node in new_arms for each in range(node.replicates))
            unsent -= {replicate for replicate, state in own if state and is_bought(state)}
            # `to_buy` also knows what earlier revisions leave to take over, which is the same for every new arm.
            most = sum(to_buy.get(node, node.replicates) for node in arms if node in call_ids)
            most += max((to_buy.get(node, node.replicates) for node in new_arms), default=0)
            found |= dict.fromkeys(arms, min(len(unsent), most))
        return found

    def _keep(self, group: NodeProgress) -> None:
        if group.state in ANSWERED:
            self.answered += group.calls
        elif group.state == "sent":
            self.in_flight += group.calls
        self.usd += group.cost_usd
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
            self.usd += group.cost_usd
            if group.wanted:
                self.kept_usd += group.cost_usd
                self.kept_calls += group.calls
        return Counter(node.key for node, call_ids in sources if any(call_id in answered for call_id in call_ids))


def is_bought(state: str) -> bool:
    return state in ANSWERED or state == "sent"
