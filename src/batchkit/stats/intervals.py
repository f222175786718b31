"""Estimates with 95% intervals over independent units.

Every function takes a value and a unit label for each row. Rows of one unit may be correlated, and units may have
uneven numbers of rows. An estimate weighs each row equally; a paired difference weighs each unit equally.

- A mean has a t interval with the cluster-robust CR2 variance, and Satterthwaite's degrees of freedom for the
  correlation seen within units, in the manner of Imbens and Kolesár. With one row a unit, that is Student's interval.
- A difference of means sums each unit's influence on both groups, so units may lie in either or both. With one row a
  unit it is Welch's interval for separate groups and the paired t interval for the same units.
- A rate has Wilson's interval. With clustered rows it uses Korn and Graubard's effective sample size, never more than
  the number of rows. At 0% and 100% the data say nothing of the correlation, so each unit counts once; the size
  moves smoothly to that limit as fewer units have the rarer outcome, which keeps rare events covered.
- A difference of rates combines the two Wilson intervals as Newcombe does, with the correlation that shared units give
  and the degrees of freedom of both groups together.

- On a scale with an end, a mean's interval is widened by the margins of `scales` where they are greater, and stays on
  the scale. So is a difference's.

With fewer than two units in a group there is no interval. Nor is there where the units do not differ at all and the
scale lacks an end, since nothing then says how far they might.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchkit.stats.distributions import normal_quantile, t_quantile
from batchkit.stats.scales import UNBOUNDED, Scale, skewed_margin, unseen_margin

Units = Sequence[int] | Sequence[str] | NDArray[np.int64]
Floats = NDArray[np.float64]

RISK = 0.05  # How often an interval may miss the truth.
_NO_SPREAD = 1e-12  # A margin below this share of the estimate is an error of rounding.


class Estimate(NamedTuple):
    """An estimate, its interval, and the numbers of rows and units behind it. With no rows the estimate is None."""

    estimate: float | None
    low: float | None
    high: float | None
    n: int
    units: int
    method: str


@dataclass(frozen=True)
class _Group:
    """One group's rows, summed by unit. A unit that is only in the other group has no rows and no weight."""

    rows: Floats
    means: Floats
    weights: Floats
    correlation: float  # Between the rows of one unit.
    risk: float

    def t(self, degrees: float) -> float:
        """The number of standard errors in a margin."""
        return t_quantile(max(degrees, 1), 1 - self.risk / 2)

    @property
    def z(self) -> float:
        return normal_quantile(1 - self.risk / 2)

    @property
    def n(self) -> int:
        return int(self.rows.sum())

    @property
    def units(self) -> int:
        return int(np.count_nonzero(self.rows))

    @property
    def mean(self) -> float:
        return float((self.weights * self.means).sum() / self.weights.sum())

    @property
    def influence(self) -> Floats:
        """Each unit's term in the error of the mean. The squares sum to the CR2 variance."""
        shares = self.weights / self.weights.sum()
        return np.asarray(shares * (self.means - self.mean) / np.sqrt(1 - shares))

    @property
    def loads(self) -> Floats:
        """What each unit is expected to add to the variance, up to a factor. Correlated, long units dominate it."""
        return np.square(self.weights) * (self.correlation + (1 - self.correlation) / np.maximum(self.rows, 1))


class _Margins(NamedTuple):
    """How far a group's mean may be out in one direction, by each reckoning."""

    t: float
    seen: float  # The t margin, or more where the values are skewed.
    unseen: float


def mean(
    values: ArrayLike, units: Units, *, scale: Scale = UNBOUNDED, by_unit: bool = False, risk: float = RISK
) -> Estimate:
    """The mean of the rows, or with `by_unit` of the units' own means."""
    (group,) = _weighed(_groups(risk, (values, units)), by_unit)
    method = "t" if group.n == group.units else "cluster-t"
    result = Estimate(group.mean if group.n else None, None, None, group.n, group.units, method)
    if group.units < 2:
        return result
    down, up = _margins(group, scale)
    return _around(result, max(down), max(up), down.t, scale)


def rate(values: ArrayLike, units: Units, *, by_unit: bool = False, risk: float = RISK) -> Estimate:
    """The share of the rows that are true, or with `by_unit` the mean of the units' own shares."""
    (group,) = _weighed(_groups(risk, (_binary(values), units)), by_unit)
    method = "wilson" if group.n == group.units else "cluster-wilson"
    if group.units < 2:
        return Estimate(group.mean if group.n else None, None, None, group.n, group.units, method)
    return Estimate(group.mean, *_wilson(group, _degrees(group)), group.n, group.units, method)


def mean_difference(
    a: ArrayLike,
    a_units: Units,
    b: ArrayLike,
    b_units: Units,
    *,
    scale: Scale = UNBOUNDED,
    paired: bool = False,
    risk: float = RISK,
) -> Estimate:
    """The mean of `a` less that of `b`. `paired` keeps only the units in both, and averages their own differences."""
    first, second = _weighed(_groups(risk, (a, a_units), (b, b_units)), paired)
    result = _difference(first, second, "paired-t" if paired else "welch")
    if result.estimate is None or min(first.units, second.units) < 2:
        return result
    margin = first.t(_joint_degrees(first, second)) * math.sqrt(np.square(first.influence - second.influence).sum())
    (a_down, a_up), (b_down, b_up) = _margins(first, scale), _margins(second, scale)

    def widened(x: _Margins, y: _Margins) -> float:
        stretch = math.hypot(x.seen, y.seen) / math.hypot(x.t, y.t) if x.t or y.t else 1.0
        return max(margin * stretch, math.hypot(x.unseen, y.unseen))

    return _around(result, widened(a_down, b_up), widened(a_up, b_down), margin, scale.less(scale))


def rate_difference(
    a: ArrayLike, a_units: Units, b: ArrayLike, b_units: Units, *, paired: bool = False, risk: float = RISK
) -> Estimate:
    """The rate of `a` less that of `b`. `paired` keeps only the units in both, and averages their own differences."""
    first, second = _weighed(_groups(risk, (_binary(a), a_units), (_binary(b), b_units)), paired)
    result = _difference(first, second, "paired-newcombe" if paired else "newcombe")
    if result.estimate is None or min(first.units, second.units) < 2:
        return result
    degrees = _joint_degrees(first, second)
    (low_a, high_a), (low_b, high_b) = _wilson(first, degrees), _wilson(second, degrees)
    correlation = _correlation(first, second)

    def margin(x: float, y: float) -> float:
        return math.sqrt(x * x + y * y - 2 * correlation * x * y)

    return result._replace(
        low=max(result.estimate - margin(first.mean - low_a, high_b - second.mean), -1.0),
        high=min(result.estimate + margin(high_a - first.mean, second.mean - low_b), 1.0),
    )


def _margins(group: _Group, scale: Scale) -> tuple[_Margins, _Margins]:
    """The margins below a group's mean, and above it."""
    t = group.t(_degrees(group)) * math.sqrt(np.square(group.influence).sum())
    if scale == UNBOUNDED:
        return _Margins(t, t, 0), _Margins(t, t, 0)
    centre, means = group.mean, group.means[group.rows > 0]
    variance = float((group.weights * np.square(group.means - centre)).sum() / group.weights.sum())
    weight = group.z**2 / _effective_units(group.weights)

    def towards(extreme: float, end: float) -> _Margins:
        skewed = skewed_margin(variance, abs(float(extreme) - centre), weight)
        return _Margins(t, max(t, skewed), unseen_margin(abs(end - centre), weight))

    return towards(means.min(), scale.low), towards(means.max(), scale.high)


def _around(result: Estimate, down: float, up: float, t_margin: float, scale: Scale) -> Estimate:
    """An estimate with these margins. Its method says so if they are not those of t."""
    centre = result.estimate
    assert centre is not None
    if t_margin <= _NO_SPREAD * abs(centre) and math.isinf(scale.high - scale.low):
        return result
    low, high = min(scale.clipped(centre - down), centre), max(scale.clipped(centre + up), centre)
    is_plain = (low, high) == (centre - t_margin, centre + t_margin)
    return result._replace(low=low, high=high, method=result.method if is_plain else f"bounded-{result.method}")


def _binary(values: ArrayLike) -> Floats:
    array = np.asarray(values, dtype=np.float64)
    if not ((array == 0) | (array == 1)).all():
        raise ValueError("a rate needs values that are true or false; leave out the missing ones")
    return array


def _groups(risk: float, *samples: tuple[ArrayLike, Units]) -> list[_Group]:
    codes, count = numbered_units([units for _, units in samples])
    groups = []
    for (values, _), code in zip(samples, codes, strict=True):
        array = np.asarray(values, dtype=np.float64)
        if array.shape != code.shape:
            raise ValueError(f"{array.size} values have {code.size} unit labels")
        if not np.isfinite(array).all():
            raise ValueError("a mean needs finite values; leave out the missing ones")
        rows = np.bincount(code, minlength=count).astype(np.float64)
        means = np.bincount(code, array, count) / np.maximum(rows, 1)
        correlation = _within_correlation(array, means[code], np.count_nonzero(rows))
        groups.append(_Group(rows, means, rows, correlation, risk))
    return groups


def numbered_units(labels: list[Units]) -> tuple[list[NDArray[np.intp]], int]:
    """Each sample's units as numbers from 0, in the order in which they first come, and how many there are."""
    arrays = [own if isinstance(own, np.ndarray) else np.array(list(own)) for own in labels]
    every, ends = np.concatenate(arrays), np.cumsum([len(own) for own in labels[:-1]], dtype=np.intp)
    if len(every) and (every[1:] >= every[:-1]).all():  # As they most often come, and then nothing need be sorted.
        numbers = np.cumsum(np.append(False, every[1:] != every[:-1]), dtype=np.intp)
        return np.split(numbers, ends), int(numbers[-1]) + 1
    _, first_rows, numbers = np.unique(every, return_index=True, return_inverse=True)
    ranks = first_rows.argsort().argsort()
    return np.split(ranks[numbers], ends), len(ranks)


def _within_correlation(values: Floats, unit_means: Floats, units: int | np.intp) -> float:
    """The share of the variance that does not lie within units."""
    if len(values) == units or not (total := float(values.var(ddof=1))):
        return 0.0
    return max(1 - float(np.square(values - unit_means).sum() / (len(values) - units)) / total, 0.0)


def _weighed(groups: list[_Group], by_unit: bool) -> list[_Group]:
    """With `by_unit`, the groups keep the units that all of them have, and weigh those equally."""
    if not by_unit:
        return groups
    shared = (groups[0].rows * groups[-1].rows > 0).astype(np.float64)
    return [replace(group, rows=group.rows * shared, weights=shared) for group in groups]


def _difference(first: _Group, second: _Group, method: str) -> Estimate:
    """A difference without its interval."""
    n, units = first.n + second.n, int(np.count_nonzero(first.rows + second.rows))
    if n > units and not method.startswith("paired"):
        method = f"cluster-{method}"
    return Estimate(first.mean - second.mean if first.n and second.n else None, None, None, n, units, method)


def _degrees(group: _Group) -> float:
    return _effective_units(group.loads) - 1


def _joint_degrees(first: _Group, second: _Group) -> float:
    """Satterthwaite's degrees of freedom, over the units in the first group, in the second, and in both."""
    squares = np.square(first.influence - second.influence)
    if not squares.any():
        return min(_degrees(first), _degrees(second))
    in_first, in_second = first.rows > 0, second.rows > 0
    loads = first.loads + second.loads
    spread = sum(
        (squares[part].sum() / squares.sum()) ** 2 / max(_effective_units(loads[part]) - 1, 1)
        for part in (in_first & ~in_second, in_second & ~in_first, in_first & in_second)
        if part.any()
    )
    return float(1 / spread)


def _effective_units(weights: Floats) -> float:
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _effective_rows(group: _Group, degrees: float) -> float:
    """How many independent rows would tell as much about this rate."""
    if group.n == group.units:
        return group.n
    units = _effective_units(group.weights)
    if not 0 < group.mean < 1:
        return units
    binomial = group.mean * (1 - group.mean)
    variance = max(float(np.square(group.influence).sum()), binomial / group.n)
    estimated = binomial / variance * (group.t(group.n - 1) / group.t(min(degrees, group.n - 1))) ** 2
    # The correlation is seen only in the units that have the rarer outcome. With few, lean towards counting units.
    witnesses = np.count_nonzero(group.rows * (group.means if group.mean < 0.5 else 1 - group.means))
    doubt = 1 / (1 + (int(witnesses) / 2) ** 3)
    return 1 / (doubt / units + (1 - doubt) / estimated)


def _wilson(group: _Group, degrees: float) -> tuple[float, float]:
    # SciPy's version takes only whole counts.
    p, k = group.mean, group.z**2 / _effective_rows(group, degrees)
    centre, margin = (p + k / 2) / (1 + k), math.sqrt(k * p * (1 - p) + k * k / 4) / (1 + k)
    return (centre - margin if p > 0 else 0.0), (centre + margin if p < 1 else 1.0)


def _correlation(first: _Group, second: _Group) -> float:
    """The correlation of two rates, with Newcombe's continuity correction, which keeps it below 1."""
    x, y = first.influence, second.influence
    scale = math.sqrt(np.square(x).sum() * np.square(y).sum())
    if scale < 1e-15:
        return 0.0
    correlation = float((x * y).sum()) / scale
    if correlation <= 0:
        return correlation
    # Where no unit differs, the rows say nothing of how far one might, so the correction is of a unit, not a row.
    a, b = (first.units, second.units) if math.isclose(correlation, 1) else (first.n, second.n)
    return max(correlation - 1 / (2 * scale * math.sqrt(a * (a - 1) * b * (b - 1))), 0.0)
