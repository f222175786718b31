"""Making the nodes that hang off conversations: probes, judges, embeddings and comparisons."""

from dataclasses import replace
from typing import NamedTuple

from batchkit.domain.calls.sampling import Sampled
from batchkit.domain.calls.spec import CallSpec
from batchkit.grid.compile.graph import Node, Prompt, Target, digest
from batchkit.grid.compile.mistakes import WorkLimit


class OptionTargets(NamedTuple):
    """The two ways to put a question with options to one model."""

    with_probabilities: Target
    plain: Target


class SideCalls:
    """Arms that ask the same about a shared turn get the same node. Within one cell, no two are the same.

    So each cell has its own of these. `taken` holds the keys that the cell has already.
    """

    def __init__(self, nodes: dict[bytes, Node], work: WorkLimit, taken: set[bytes]) -> None:
        self._nodes, self._work, self._taken = nodes, work, taken

    def node(
        self, prompt: Prompt[CallSpec], target: Target, parent: Node | None, quotes: tuple[Node, ...], repeat: int = 0
    ) -> Node:
        """The node that asks this, which is added to the block if it is new."""
        kind = prompt.spec.kind
        needs = (parent, *quotes) if parent else quotes
        parts = (kind.encode(), prompt.key, target.key, repeat.to_bytes(4), *[need.key for need in needs])
        key = digest(*parts)
        while key in self._taken:
            key = digest(b"twin", key)
        self._taken.add(key)
        node = self._nodes.get(key)
        if node is None:
            self._work.add(1, ("turns",))
            preamble = parent.preamble if parent else None
            node = self._nodes[key] = Node(parts, key, kind, prompt, target, preamble, parent, quotes, needs[0].turn)
            if quotes and not quotes[0].is_sure_behind(None) and 0 in prompt.spec.needs().subjects:
                node.certainty, node.gate = quotes[0].certainty, quotes[0].gate
        return node

    def samples(
        self, prompt: Prompt[Sampled], targets: OptionTargets, count: int, parent: Node | None, quotes: tuple[Node, ...]
    ) -> list[Node]:
        """One node where probabilities come back, and `count` where they do not."""
        if not targets.with_probabilities.shape.logprobs:
            return [self.node(prompt, targets.plain, parent, quotes, repeat) for repeat in range(count)]
        first = self.node(prompt, targets.with_probabilities, parent, quotes)
        if not targets.with_probabilities.model.may_omit_logprobs:
            return [first]
        # Many servers silently leave probabilities out, so spare samples stand by.
        spare = Prompt(replace(prompt.spec, spare_for=len(quotes)))
        spares = [self.node(spare, targets.plain, parent, (*quotes, first), repeat) for repeat in range(1, count)]
        for node in spares:
            node.certainty = "fallback"
        return [first, *spares]
