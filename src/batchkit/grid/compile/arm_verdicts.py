"""Finding the verdicts that several arms want on a turn which they share, each under its own `when`.

A `when` that reads the branch is stored with its arm, so each arm has a node. Their request is bought once.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

from batchkit.domain.calls.judge import Judge
from batchkit.grid.compile.graph import Cell, Node, Prompt


def link_verdicts(cells: Iterable[Cell]) -> None:
    """Set `other_arms` on each such node of a block."""
    by_request: dict[Hashable, dict[Node, None]] = defaultdict(dict)
    for cell in cells:
        for place in cell.places:
            node, spec = place.node, place.node.prompt.spec
            if isinstance(spec, Judge) and spec.when and node.quotes[0].uses > node.uses:
                asked = Prompt(replace(spec, when=None)).key
                by_request[place.name, place.judge, place.repeat, node.quotes[0], node.target, asked][node] = None
    for nodes in by_request.values():
        for node in nodes:
            node.other_arms = tuple(other for other in nodes if other is not node)


def shared_verdicts(nodes: Iterable[Node]) -> list[list[Node]]:
    """The nodes of each request that several arms make. The first of them has the most replicates."""
    found = []
    seen: set[Node] = set()
    for node in nodes:
        if node.other_arms and node not in seen:
            seen.update(node.other_arms)
            found.append(sorted((node, *node.other_arms), key=lambda arm: -arm.replicates))
    return found
