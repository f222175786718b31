"""The axis on which a figure shows its values: its title, its ends and its ticks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from batchkit.report import wording
from batchkit.report.drawing.style import MUTED, SMALL, width_of, wrapped
from batchkit.report.shapes import AnalysisReport, Bin, Caption, TableRow

# The value that means no effect, for the kinds of table that have one.
_NEUTRAL = dict.fromkeys(("auc", "tone", "position", "scores", "wins", "rule"), 0.5) | {"ranking": 0, "agreement": 0}
_SHORT_UNIT = 12  # Characters. A longer one is not broken off from the middle of a line.


@dataclass(frozen=True)
class ValueAxis:
    """It runs from `low` to `high`. `ends` are those of them that end the scale, which always get a tick."""

    low: float
    high: float
    ends: Sequence[float] = ()
    percent: bool = False
    neutral: float | None = None

    @classmethod
    def over(
        cls, values: Iterable[float], scale: Sequence[float | None], percent: bool = False, neutral: float | None = None
    ) -> "ValueAxis":
        """An axis that holds these values, and as much of the scale as has an end."""
        ends = [end for end in scale if end is not None]
        known = [value for value in (*values, *ends, neutral) if value is not None and not math.isnan(value)] or [0]
        low, high = min(known), max(known)
        if low == high:
            reach = 0.05 if percent else abs(low) / 10 or 1
            low, high = low - reach * (scale[0] is None), high + reach * (scale[1] is None or scale[0] == scale[1])
        return cls(low, high, ends, percent, neutral)

    @classmethod
    def of(cls, analysis: AnalysisReport) -> "ValueAxis":
        """The one axis that all panels of an analysis share."""
        values = [value for name in ("estimate", "low", "high", "chance") for value in numbers(analysis["rows"], name)]
        neutral = 0 if analysis["difference"] else _NEUTRAL.get(analysis["kind"])
        return cls.over(values, analysis["caption"]["scale"], analysis["share"], neutral)

    def ticks(self, most: int) -> list[float]:
        """Round values, with at most so many steps between them."""
        span = self.high - self.low
        if len(self.ends) == 2:
            for count in range(most, 1, -1):
                step = span / count
                is_round = count in (2, 4, 5) if span == 1 else step.is_integer()
                if is_round:
                    return [self.low + step * index for index in range(count + 1)]
        found = MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=2).tick_values(self.low, self.high)
        inside = [float(tick) for tick in found if self.low - span / 50 <= tick <= self.high + span / 50]
        clear = [tick for tick in inside if all(abs(tick - end) > 0.7 * span / most for end in self.ends)]
        return sorted([*clear, *self.ends])

    def ticks_along(self, length: float) -> list[float]:
        """As many ticks as have room for their labels side by side."""
        widest = max(width_of(label, SMALL) for label in self.labels(self.ticks(5)))
        return self.ticks(min(max(int(length / (widest + 0.13)), 1), 6))

    def labels(self, ticks: Sequence[float]) -> list[str]:
        return [tick_label(tick * 100 if self.percent else tick) for tick in ticks]

    def apply(self, axes: Axes, along: Literal["x", "y"], length: float, labelled: bool = True) -> None:
        """Set one axis of a panel, which is about this long."""
        pad = 0.04 * (self.high - self.low)
        ticks = self.ticks_along(length) if along == "x" else self.ticks(min(int(length / 0.2), 6))
        axis = axes.xaxis if along == "x" else axes.yaxis
        axis.set_ticks(ticks, self.labels(ticks))
        axis.set_tick_params(label1On=labelled, gridOn=True)
        axes.set(**{f"{along}lim": (self.low - pad, self.high + pad)})
        if self.neutral is not None:
            line = axes.axvline if along == "x" else axes.axhline
            line(self.neutral, color=MUTED, linewidth=0.7, linestyle=(0, (3, 2)), zorder=1)


def tick_label(value: float) -> str:
    return format(value, ",.10g" if abs(value) < 1e7 else ".5g").replace("-", "−") if abs(value) > 1e-14 else "0"


def axis_title(caption: Caption, length: float) -> str:
    """The quantity with its unit, and under it what the points of its scale mean."""
    title = [caption["quantity"], f"({caption['unit']})"] if caption["unit"] else [caption["quantity"]]
    if caption["quantity"].endswith(")") and 0 < len(caption["unit"]) < _SHORT_UNIT:  # Not two brackets in a row.
        title = [f"{caption['quantity']}, {caption['unit']}"]
    elif len(caption["unit"]) < _SHORT_UNIT or width_of(" ".join(title)) <= length:
        title = [" ".join(title)]
    ends = {end: caption["values"].get(wording.plain(end)) for end in caption["scale"] if end is not None}
    meanings = ", ".join(f"{tick_label(end)} = {words}" for end, words in ends.items() if words)
    return "\n".join(wrapped(line, length) for line in (*title, meanings) if line)


def numbers(rows: Sequence[TableRow | Bin | None], name: str) -> list[float]:
    """One figure of each row. What is missing leaves a gap."""
    found = [row.get(name) if row else None for row in rows]
    return [value if isinstance(value, int | float) else math.nan for value in found]
