"""Choosing a pilot's conversations."""

import random
from collections import Counter
from collections.abc import Mapping

from batchkit.grid.design import Design
from batchkit.grid.expand import blocks

_CANDIDATES = 64


def spread(design: Design, existing: Mapping[str, str], size: int) -> dict[str, int]:
    """Replicates by cell name, `size` in all, covering the levels of every factor as evenly as it can."""
    cells = [(c.name, (("model", c.model), *c.factors.items())) for b in blocks(design, existing) for c in b.cells]
    each, rest = divmod(min(size, len(cells) * design.grid.replicates), len(cells))
    chosen = {name: each for name, _ in cells} if each else {}
    random.Random(0).shuffle(cells)
    covered: Counter[tuple[str, str]] = Counter()
    for _ in range(rest):
        candidates = range(max(len(cells) - _CANDIDATES, 0), len(cells))
        name, levels = cells.pop(min(candidates, key=lambda i: sum(covered[level] for level in cells[i][1])))
        covered.update(levels)
        chosen[name] = each + 1
    return chosen
