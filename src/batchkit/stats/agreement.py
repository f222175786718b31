"""Agreement between judges or measures. None and NaN are missing values, and a figure that is undefined is None."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from batchkit.stats.intervals import Floats

Level = Literal["nominal", "interval"]


class Confusion(NamedTuple):
    """`counts[i][j]` items had `labels[i]` from the first measure and `labels[j]` from the second.

    `n` items had both values, and `missing` lacked one or both. `agreement` is the share of `n` that are the same.
    """

    labels: list[Hashable]
    counts: list[list[int]]
    n: int
    missing: int
    agreement: float | None


def krippendorff_alpha(items: Iterable[Iterable[Hashable]], level: Level = "nominal") -> float | None:
    """Alpha, from the values that each item was given by any number of judges.

    Items with fewer than two values are left out. None if no item remains or all the values are the same.
    """
    listed = list(items)
    return weighted_alpha(listed, level)(np.ones(len(listed)))


def weighted_alpha(items: Iterable[Iterable[Hashable]], level: Level) -> Callable[[Floats], float | None]:
    """Alpha as a function of how often each item counts. Items repeat a few patterns, and each is read only once."""
    disagreement = {"nominal": _unequal_pairs, "interval": _squared_differences}[level]
    patterns: dict[tuple[Hashable, ...], int] = {}
    pattern_of_item = np.array([patterns.setdefault(tuple(item), len(patterns)) for item in items], dtype=np.intp)
    within = np.zeros(len(patterns))
    codes: dict[Hashable, int] = {}  # By value.
    given: list[tuple[int, int]] = []  # A pattern's number and a code, for each value in each pattern.
    for pattern, number in patterns.items():
        own = Counter(filter(_is_present, pattern))
        if own.total() > 1:
            counts = np.fromiter(own.values(), np.float64)
            within[number] = disagreement(np.fromiter(own, object), counts) / (own.total() - 1)
            given += [(number, codes.setdefault(value, len(codes))) for value in own.elements()]
    pattern_of_value, code_of_value = np.array(given, dtype=np.intp).reshape(-1, 2).T
    values = np.array(list(codes), dtype=np.float64 if level == "interval" else object)

    def at(weights: Floats) -> float | None:
        times = np.bincount(pattern_of_item, weights)
        pooled = np.bincount(code_of_value, times[pattern_of_value]).astype(np.float64)
        if np.count_nonzero(pooled) < 2:
            return None
        return float(1 - (times * within).sum() / (disagreement(values, pooled) / (pooled.sum() - 1)))

    return at


def level_of(items: Iterable[Iterable[Hashable]]) -> Level:
    """The level at which values are compared: numbers by their distance, and labels only as the same or not."""
    return "nominal" if any(isinstance(value, str) for item in items for value in item) else "interval"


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


def _unequal_pairs(values: ArrayLike, counts: Floats) -> float:
    return float(counts.sum() ** 2 - np.square(counts).sum())


def _squared_differences(values: ArrayLike, counts: Floats) -> float:
    """The sum over all ordered pairs, from the variance, so that it takes linear time."""
    numbers = np.asarray(values, dtype=np.float64)
    mean = (numbers * counts).sum() / counts.sum()
    return float(2 * counts.sum() * (counts * np.square(numbers - mean)).sum())
