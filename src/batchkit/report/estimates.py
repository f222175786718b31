"""From a group's observations to the figures of its row."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from batchkit.expr import writing
from batchkit.report.observations import GroupSample
from batchkit.report.scales import DISTINCT, with_unseen
from batchkit.report.shapes import Bin, Counts, Figures, Value
from batchkit.stats import intervals
from batchkit.stats.auc import weighted_auc
from batchkit.stats.evidence import Average, Observed, Separation
from batchkit.stats.intervals import Estimate, Floats
from batchkit.stats.scales import SHARE, Scale

_RESAMPLES = 400
_RESAMPLED_ROWS = 2_000_000  # In all. Fewer resamples are drawn of a large sample, but never under 100.
_BINS = 10


def figures(estimate: Estimate, missing: Counter[str]) -> Figures:
    """An estimate as the report holds it."""
    value, low, high = (None if number is None else float(number) for number in estimate[:3])
    return {
        "estimate": value,
        "low": low,
        "high": high,
        "n": estimate.n,
        "units": estimate.units,
        "method": estimate.method,
        "missing": dict(missing),
    }


def average(statistic: str, samples: Sequence[GroupSample], scale: Scale = SHARE, *, paired: bool = False) -> Average:
    """The evidence for a `mean` on this scale or a `rate`, or with two samples for the first's less the second's."""
    sides = [Observed(each.values.astype(np.float64), each.units, each.missing_units) for each in samples]
    return Average(sides, statistic == "rate", SHARE if statistic == "rate" else scale, paired)


def averaged(evidence: Average, samples: Sequence[GroupSample]) -> Figures:
    """The figures of that evidence, with what its samples lack."""
    return figures(evidence.estimate(), sum((sample.missing for sample in samples), Counter()))


def by_model(samples: Sequence[GroupSample]) -> dict[str, Counts]:
    """Each model's part in these samples. It is empty unless they pool several models and lack some values."""
    if not any(sample.missing for sample in samples):
        return {}
    found: dict[str, Counts] = {}
    for number, model in enumerate(samples[0].missing_by_model):
        n = sum(int((sample.models == number).sum()) for sample in samples)
        missing: Counter[str] = sum((sample.missing_by_model[model] for sample in samples), Counter())
        if n or missing:
            found[model] = {"n": n, "missing": dict(missing)}
    return found if len(found) > 1 else {}


def separation(sample: GroupSample) -> Separation:
    """The evidence for an AUC, from pairs of a score and a truth value."""
    labels, scores = [held for _, held in sample.values], [score for score, _ in sample.values]
    true, at_risk = sum(labels), resampled(weighted_auc(labels, scores), sample)
    return Separation(at_risk, true, len(sample.values) - true, len(sample.missing_units))


def resampled(statistic: Callable[[Floats], float | None], sample: GroupSample) -> Callable[[float], Estimate]:
    """Any statistic, by the risk that its interval may take: percentiles of a seeded bootstrap of whole units.

    `statistic` is told how often each of the sample's values counts.
    """
    (unit_of_value,), units = intervals.numbered_units([sample.units])
    size = len(sample.values)
    estimate = statistic(np.ones(size))
    defined: list[float] = []
    if estimate is not None and units > 1:
        random, count = np.random.default_rng(0), min(_RESAMPLES, max(_RESAMPLED_ROWS // size, 100))
        draws = (np.bincount(random.integers(units, size=units), minlength=units) for _ in range(count))
        found = [statistic(times.astype(np.float64)[unit_of_value]) for times in draws]
        if found.count(None) <= 0.1 * count:
            defined = [value for value in found if value is not None]

    def at_risk(risk: float) -> Estimate:
        low, high = np.quantile(defined, (risk / 2, 1 - risk / 2)) if defined else (None, None)
        return Estimate(estimate, low, high, size, units, "cluster-bootstrap")

    return at_risk


def counted(sample: GroupSample) -> Figures:
    """The figures of a histogram's row, which has sizes but no estimate of its own."""
    units = pl.Series(sample.units).n_unique()
    return figures(Estimate(None, None, None, len(sample.values), units, "wilson"), sample.missing)


class Bins:
    """The bins that all rows of a histogram share: one for each value, or ranges where numbers are many."""

    def __init__(self, source: str, samples: Sequence[GroupSample], scale: Scale, listed: Sequence[str]) -> None:
        """`scale` and `listed` tell which numbers and which labels there could have been."""
        seen: Counter[Any] = Counter()
        for sample in samples:
            seen.update(sample.values.tolist())
        numbers = [value for value in seen if not isinstance(value, str)]
        self.edges: list[float] = []
        if len(seen) > DISTINCT and len(numbers) == len(seen):
            ends = (scale.low, scale.high) if math.isfinite(scale.high - scale.low) else None
            self.edges = np.histogram_bin_edges(numbers, _BINS, ends).tolist()
            spans = list(zip(self.edges, self.edges[1:], strict=False))
            self.labels: list[Value] = [f"{low:.3g} to {high:.3g}" for low, high in spans]
            self.conditions = [
                f"({source}) >= {low!r} and ({source}) {'<=' if high == self.edges[-1] else '<'} {high!r}"
                for low, high in spans
            ]
            return
        common = [value for value, _ in seen.most_common(DISTINCT)]
        self.labels = sorted(common, key=lambda value: (isinstance(value, str), value))
        if 0 < len(seen) <= DISTINCT:
            self.labels = with_unseen(self.labels, scale, listed)
        self.conditions = [writing.equals(source, value) for value in self.labels]
        self._index = {value: index for index, value in enumerate(self.labels)}
        if len(seen) > DISTINCT:
            self.conditions.append(f"({source}) not in {writing.literal(self.labels)}")
            self.labels.append("(other)")

    def label_of(self, value: Value) -> Value:
        """The label of the bin that holds one of the table's values."""
        return self.labels[int(self._places(np.array([value], dtype=object))[0])]

    def _places(self, values: NDArray[np.object_]) -> NDArray[np.intp]:
        if self.edges:
            return np.digitize(values.astype(float), self.edges[1:-1])
        return np.fromiter(map(self._index.get, values.tolist(), repeat(DISTINCT)), np.intp, len(values))

    def of(self, sample: GroupSample, where: str) -> list[Bin]:
        """The count and share of each bin in one row, whose conversations `where` selects."""
        places = self._places(sample.values)
        bins: list[Bin] = []
        for index, (label, condition) in enumerate(zip(self.labels, self.conditions, strict=True)):
            share = figures(intervals.rate(places == index, sample.units), Counter())
            bins.append(
                {
                    "value": label,
                    "count": int((places == index).sum()),
                    "share": share["estimate"],
                    "low": share["low"],
                    "high": share["high"],
                    "where": writing.all_of([where, condition]),
                }
            )
            if self.edges:
                bins[-1]["span"] = self.edges[index : index + 2]
        return bins
