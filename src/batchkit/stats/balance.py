"""Which cells a table may pool, so that a difference in coverage never passes for a finding."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from batchkit.expr import writing

Levels = tuple[str | None, ...]
_NAMED = 8


class Coverage(NamedTuple):
    """A cell, as a table sees it."""

    model: str
    group: Hashable  # Its row of the table, and its side of a difference.
    pooled: Levels  # Its levels of the factors other than `model` that the table pools.


class Balance(NamedTuple):
    dropped: set[int]
    left_out: list[str]
    where: str
    uneven: bool  # Whether what is kept is still not evenly covered.


def balance(cells: Mapping[int, Coverage], factors: Sequence[str], *, pools_models: bool) -> Balance:
    """Keep the models that ran everything, and then the pooled levels that every group has."""
    ran: dict[str, set[tuple[Hashable, Levels]]] = defaultdict(set)
    for cell in cells.values():
        ran[cell.model].add((cell.group, cell.pooled))
    everything = set().union(*ran.values())
    whole = {model for model, own in ran.items() if own == everything}
    partial = [model for model in ran if model not in whole] if pools_models and whole else []
    kept = {key: cell for key, cell in cells.items() if cell.model not in partial}

    # With no model that ran everything, each model must at least have the same part of the grid.
    by_model = pools_models and not whole
    held: dict[Hashable, set[Levels]] = defaultdict(set)
    for cell in kept.values():
        held[cell.group, cell.model if by_model else None].add(cell.pooled)
    common = set.intersection(*held.values()) if held else set()
    rare = list(dict.fromkeys(cell.pooled for cell in kept.values() if cell.pooled not in common)) if common else []
    kept = {key: cell for key, cell in kept.items() if not common or cell.pooled in common}

    pooled: dict[Hashable, set[tuple[str | None, Levels]]] = defaultdict(set)
    for cell in kept.values():
        pooled[cell.group].add((cell.model if pools_models else None, cell.pooled))
    parts = _described(rare, common, factors)
    excluded = [writing.all_of(writing.equals(*pair) for pair in part) for part in parts]
    where = [f"model not in {writing.literal(partial)}"] if partial else []
    where += [f"not ({each})" for each in excluded]
    return Balance(
        cells.keys() - kept.keys(),
        [*partial, *(", ".join(f"{name} = {level}" for name, level in part) for part in parts)],
        writing.all_of(where),
        len({frozenset(own) for own in pooled.values()}) > 1,
    )


def _described(rare: list[Levels], common: set[Levels], factors: Sequence[str]) -> list[list[tuple[str, str | None]]]:
    """The combinations that are left out, each by a single level where that is enough to tell it."""
    kept = [set(column) for column in zip(*common, strict=True)]
    parts: dict[tuple[tuple[str, str | None], ...], None] = {}
    for levels in rare:
        pairs = list(zip(factors, levels, strict=True))
        telling = [pair for pair, present in zip(pairs, kept, strict=True) if pair[1] not in present]
        parts[tuple(telling[:1] or pairs)] = None
    return [list(part) for part in parts]


def listed(names: Sequence[str]) -> str:
    """What a table left out, for its note. A long list ends with a count of the rest."""
    more = f"; and {len(names) - _NAMED} more" if len(names) > _NAMED + 4 else ""
    return "; ".join(names[:_NAMED] if more else names) + more
