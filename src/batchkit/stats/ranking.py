"""A Bradley-Terry ranking: each contestant has a strength, and a difference in strength is the log odds of winning.

Each contestant is given one made-up draw against an opponent of average strength, so that one who never loses has a
finite strength. An interval takes the larger of two variances: the model's own, and one that is robust to
clusters, which allows for games that share a conversation or an item.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from batchkit.stats.distributions import t_quantile
from batchkit.stats.intervals import RISK

_MOST_STEPS = 100


class Games(NamedTuple):
    """For each game, the numbers of its two contestants, the first one's score from 0 to 1, and its unit."""

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    score: NDArray[np.float64]
    unit: NDArray[np.int64]


class Strength(NamedTuple):
    """A contestant's strength with its 95% interval, which is None if there is only one unit."""

    estimate: float
    low: float | None
    high: float | None


def strengths(games: Games, count: int, baseline: int | None = None) -> list[Strength | None]:
    """The strength of each of `count` contestants, above the baseline's or else above the mean.

    One that no chain of games links to the baseline, or else to most others, cannot be placed, and gets None.
    """
    linked = _linked(games, count, baseline)
    games = Games._make(column[linked[games.first]] for column in games)
    fitted = _fit(games, count)
    origin = linked / linked.sum() if baseline is None else np.eye(count)[baseline]
    contrasts = np.eye(count) - origin
    inverse = np.linalg.inv(_information(games, fitted)).astype(np.float64)
    own = np.einsum("ij,jk,ik->i", contrasts, inverse, contrasts)
    units, between = _robust_variances(games, fitted, inverse, contrasts)
    estimates = contrasts @ fitted
    found: list[Strength | None] = []
    for contestant in range(count):
        estimate = float(estimates[contestant])
        if not linked[contestant]:
            found.append(None)
        elif units < 2 or contestant == baseline:
            found.append(Strength(estimate, None, None))
        else:
            reach = float(t_quantile(units - 1, 1 - RISK / 2) * np.sqrt(max(own[contestant], between[contestant])))
            found.append(Strength(estimate, estimate - reach, estimate + reach))
    return found


def _linked(games: Games, count: int, baseline: int | None) -> NDArray[np.bool_]:
    """Which contestants are linked by games to the baseline, or else make up the largest linked set."""
    from scipy.sparse import coo_array  # Slow to load, and few reports need it.
    from scipy.sparse.csgraph import connected_components

    played = coo_array((np.ones(len(games.first)), (games.first, games.second)), shape=(count, count))
    _, sets = connected_components(played, directed=False)
    return np.asarray(sets == (np.bincount(sets).argmax() if baseline is None else sets[baseline]))


def _fit(games: Games, count: int) -> NDArray[np.float64]:
    """Newton's method, with no step longer than 1."""
    fitted = np.zeros(count)
    for _ in range(_MOST_STEPS):
        surprise = _surprise(games, fitted)
        slope = np.bincount(games.first, surprise, count) - np.bincount(games.second, surprise, count)
        step = np.linalg.solve(_information(games, fitted), slope + 0.5 - expit(fitted))
        longest = np.abs(step).max()
        fitted += step / max(longest, 1)
        if longest < 1e-9:
            break
    return fitted


def _surprise(games: Games, fitted: NDArray[np.float64]) -> NDArray[np.float64]:
    """By how much each score is above what these strengths predict."""
    return np.asarray(games.score - expit(fitted[games.first] - fitted[games.second]))


def _information(games: Games, fitted: NDArray[np.float64]) -> NDArray[np.float64]:
    chance = expit(fitted[games.first] - fitted[games.second])
    between = np.zeros((len(fitted), len(fitted)))
    np.add.at(between, (games.first, games.second), chance * (1 - chance))
    between += between.T
    return np.asarray(np.diag(between.sum(axis=1) + expit(fitted) * expit(-fitted)) - between)


def _robust_variances(
    games: Games, fitted: NDArray[np.float64], inverse: NDArray[np.float64], contrasts: NDArray[np.float64]
) -> tuple[int, NDArray[np.float64]]:
    """The number of units, and each contrast's variance from how far each unit pulls it."""
    distinct, unit = np.unique(games.unit, return_inverse=True)
    count, surprise = len(distinct), _surprise(games, fitted)
    slopes = np.zeros((count, len(fitted)))
    np.add.at(slopes, (unit, games.first), surprise)
    np.add.at(slopes, (unit, games.second), -surprise)
    moves = slopes @ inverse @ contrasts.T
    return count, np.asarray((moves**2).sum(axis=0) * count / max(count - 1, 1))
