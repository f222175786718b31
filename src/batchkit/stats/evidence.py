"""The observations behind one figure, which can be estimated again under other assumptions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from batchkit.stats import intervals
from batchkit.stats.distributions import normal_quantile
from batchkit.stats.intervals import RISK, Estimate, Floats
from batchkit.stats.scales import SHARE, Scale, unseen_margin

_MOST_ROWS = 200_000  # A sample is not doubled past this.


class Span(NamedTuple):
    """The values from `low` to `high`."""

    low: float
    high: float


class Evidence(Protocol):
    """What a hypothesis is decided on."""

    @property
    def missing(self) -> int:
        """How many observations should have had a value, and have none."""

    def estimate(self, risk: float = RISK) -> Estimate: ...

    def reach(self) -> Span:
        """Where the estimate could lie, whatever the missing values are. There must be an estimate."""

    def doubt(self, risk: float = RISK) -> Span | None:
        """The values that the evidence leaves open, or None if there is no interval."""

    def limit(self) -> Span:
        """What the doubt shrinks to with ever more units. There must be an estimate."""

    def doubled(self) -> "Evidence | None":
        """The same observations from twice as many units, unless that is too much work."""


class Observed(NamedTuple):
    """Values with their units' numbers, and the units of the observations that are missing."""

    values: Floats
    units: NDArray[np.int64]
    missing_units: NDArray[np.int64]

    def filled(self, value: float) -> "Observed":
        """As it would be if every missing observation had this value."""
        values = np.append(self.values, np.full(len(self.missing_units), value))
        return Observed(values, np.append(self.units, self.missing_units), self.missing_units[:0])


@dataclass(frozen=True)
class Average:
    """A mean or a rate, or with two sides the first's less the second's."""

    sides: Sequence[Observed]
    is_rate: bool
    scale: Scale = SHARE
    paired: bool = False

    @property
    def missing(self) -> int:
        return sum(len(side.missing_units) for side in self.sides)

    def estimate(self, risk: float = RISK) -> Estimate:
        a, b = self.sides[0], self.sides[-1]
        if len(self.sides) == 1:
            if self.is_rate:
                return intervals.rate(a.values, a.units, by_unit=self.paired, risk=risk)
            return intervals.mean(a.values, a.units, scale=self.scale, by_unit=self.paired, risk=risk)
        both = (a.values, a.units, b.values, b.units)
        if self.is_rate:
            return intervals.rate_difference(*both, paired=self.paired, risk=risk)
        return intervals.mean_difference(*both, scale=self.scale, paired=self.paired, risk=risk)

    def reach(self) -> Span:
        least, most = (each.estimate().estimate if each else None for each in self._extremes())
        return Span(-math.inf if least is None else least, math.inf if most is None else most)

    def doubt(self, risk: float = RISK) -> Span | None:
        """A difference must also hold with the missing values at their worst: else they could be all of the effect."""
        found = self.estimate(risk)
        if found.low is None or found.high is None:
            return None
        ends = [found.low, found.high]
        if len(self.sides) > 1 and self.missing:
            for extreme in filter(None, self._extremes()):
                filled = extreme.estimate(risk)
                ends += [end for end in (filled.low, filled.high) if end is not None]
        return Span(min(ends), max(ends))

    def limit(self) -> Span:
        own = _point(self.estimate())
        if len(self.sides) == 1:
            return own
        ends = [end for end in (*self.reach(), *own) if math.isfinite(end)]
        return Span(min(ends), max(ends))

    def doubled(self) -> "Average | None":
        numbers = np.concatenate([units for side in self.sides for units in (side.units, side.missing_units)])
        if 2 * len(numbers) > _MOST_ROWS:
            return None

        def twice(units: NDArray[np.int64]) -> NDArray[np.int64]:
            return np.append(2 * units, 2 * units + 1)

        sides = [Observed(np.tile(side.values, 2), twice(side.units), twice(side.missing_units)) for side in self.sides]
        return replace(self, sides=sides)

    def _extremes(self) -> tuple["Average | None", "Average | None"]:
        """With the missing values that give the least estimate, and the greatest. None where a scale has no end."""

        def filled(*ends: float) -> Average | None:
            chosen = list(zip(self.sides, ends, strict=False))
            if any(math.isinf(end) and len(side.missing_units) for side, end in chosen):
                return None
            return replace(self, sides=[side.filled(end) for side, end in chosen])

        return filled(self.scale.low, self.scale.high), filled(self.scale.high, self.scale.low)


@dataclass(frozen=True)
class Separation:
    """An AUC, over so many observations that are true and false."""

    at_risk: Callable[[float], Estimate]
    true: int
    false: int
    missing: int

    def estimate(self, risk: float = RISK) -> Estimate:
        """A bootstrap sees no doubt where nothing overlaps, so room is left for overlaps that the sample missed."""
        found = self.at_risk(risk)
        if found.estimate is None or found.low is None or found.high is None:
            return found
        weight = normal_quantile(risk / 2) ** 2 / (self.true + self.false)
        low = found.estimate - unseen_margin(found.estimate, weight)
        high = found.estimate + unseen_margin(1 - found.estimate, weight)
        return found._replace(low=min(found.low, low), high=max(found.high, high))

    def reach(self) -> Span:
        """The missing observations could be of either kind, and every pair that they add could go either way."""
        true = self.true + np.arange(self.missing + 1)
        known = self.true * self.false / float((true * (self.true + self.false + self.missing - true)).max())
        least = self.limit().low * known
        return Span(least, least + 1 - known)

    def doubt(self, risk: float = RISK) -> Span | None:
        found = self.estimate(risk)
        return None if found.low is None or found.high is None else Span(found.low, found.high)

    def limit(self) -> Span:
        return _point(self.estimate())

    def doubled(self) -> None:
        return None


def _point(found: Estimate) -> Span:
    assert found.estimate is not None
    return Span(found.estimate, found.estimate)
