"""How well a score separates two classes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from batchkit.stats.intervals import Floats


def auc(labels: ArrayLike, scores: ArrayLike) -> float | None:
    """The chance that a true row outscores a false one, a tie being half. None when either class is absent."""
    return weighted_auc(labels, scores)(np.ones(np.shape(labels)))


def weighted_auc(labels: ArrayLike, scores: ArrayLike) -> Callable[[Floats], float | None]:
    """The AUC as a function of how often each row counts. The scores are sorted once, however often it is asked."""
    truth, values = np.asarray(labels, dtype=np.float64), np.asarray(scores, dtype=np.float64)
    present = ~(np.isnan(truth) | np.isnan(values))
    truth = truth[present]
    if not np.isin(truth, (0, 1)).all():
        raise ValueError("an AUC needs labels that are true or false")
    _, ranks = np.unique(values[present], return_inverse=True)

    def at(weights: Floats) -> float | None:
        true, false = (np.bincount(ranks, weights[present] * is_in_class) for is_in_class in (truth, 1 - truth))
        pairs = true.sum() * false.sum()
        outscored = np.cumsum(false) - false / 2
        return float((true * outscored).sum() / pairs) if pairs else None

    return at
