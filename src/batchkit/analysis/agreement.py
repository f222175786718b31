"""Agreement between judges or measures. None and NaN are missing values, and a figure that is undefined is None."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, Literal, NamedTuple


class Confusion(NamedTuple):
    """`counts[i][j]` items had `labels[i]` from the first measure and `labels[j]` from the second.

    `n` items had both values, and `missing` lacked one or both. `agreement` is the share of `n` that are the same.
    """

    labels: list[Hashable]
    counts: list[list[int]]
    n: int
    missing: int
    agreement: float | None


def krippendorff_alpha(
    items: Iterable[Iterable[Hashable]], level: Literal["nominal", "interval"] = "nominal"
) -> float | None:
    """Alpha, from the values that each item was given by any number of judges.

    Items with fewer than two values are left out. None if no item remains or all the values are the same.
    """
    disagreement = {"nominal": _unequal_pairs, "interval": _squared_differences}[level]
    rated = [values for item in items if len(values := [value for value in item if _is_present(value)]) > 1]
    pooled = [value for values in rated for value in values]
    if len(set(pooled)) < 2:
        return None
    observed = sum(disagreement(values) / (len(values) - 1) for values in rated)
    return 1 - observed / (disagreement(pooled) / (len(pooled) - 1))


def confusion(first: Iterable[Hashable], second: Iterable[Hashable]) -> Confusion:
    """The table of two measures' values for the same items, with numbers in order and then text."""
    pairs = list(zip(first, second, strict=True))
    counts = Counter((a, b) for a, b in pairs if _is_present(a) and _is_present(b))
    labels = sorted({value for pair in counts for value in pair}, key=lambda value: (isinstance(value, str), value))
    n = counts.total()
    agreement = sum(counts[label, label] for label in labels) / n if n else None
    return Confusion(labels, [[counts[a, b] for b in labels] for a in labels], n, len(pairs) - n, agreement)


def _is_present(value: Hashable) -> bool:
    return value is not None and value == value


def _unequal_pairs(values: list[Hashable]) -> float:
    return len(values) ** 2 - sum(count * count for count in Counter(values).values())


def _squared_differences(values: list[Any]) -> float:
    """The sum over all ordered pairs, from the variance, so that it takes linear time."""
    mean = math.fsum(values) / len(values)
    return 2 * len(values) * math.fsum((value - mean) ** 2 for value in values)
