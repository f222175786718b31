"""Distributions: a panel for each group, with numbers along their scale and labels down the side."""

import math
from functools import partial
from itertools import pairwise

from matplotlib.axes import Axes

from batchkit.report import wording
from batchkit.report.drawing import panels
from batchkit.report.drawing.panels import Panels, Place, Plot
from batchkit.report.drawing.sheet import Frame, Sheet
from batchkit.report.drawing.style import COLOURS, MUTED, SMALL, height_of, width_of, wrapped
from batchkit.report.drawing.value_axis import ValueAxis, axis_title, numbers
from batchkit.report.shapes import AnalysisReport, Bin, TableRow

_KEY = "Each bar is a share of the observations that have a value. Whiskers are 95% intervals."
_SHARE = partial(wrapped, "Share of observations (%)")
_FILL = COLOURS[6]


def sheets(frame: Frame, analysis: AnalysisReport, by: list[str]) -> list[Sheet]:
    rows = analysis["rows"]
    tallest = [value for row in rows for name in ("share", "high") for value in numbers(row["bins"], name)]
    shares = ValueAxis.over(tallest, (0, None), percent=True)
    places = [_place(each) for each in rows[0]["bins"]]
    if known := [place for place in places if place is not None and None not in places]:
        return _along_a_scale(frame, analysis, by, shares, known)
    return _by_label(frame, analysis, by, shares)


def _place(own: Bin) -> float | None:
    """Where a bin stands on a scale, if it is of numbers."""
    if "span" in own:
        return sum(own["span"]) / 2
    return None if isinstance(own["value"], str | bool) else own["value"]


def _along_a_scale(
    frame: Frame, analysis: AnalysisReport, by: list[str], shares: ValueAxis, places: list[float]
) -> list[Sheet]:
    arranged, caption = Panels(frame, analysis, by, 1.35, 2.3, left=0.55), analysis["caption"]
    edges = [edge for each in analysis["rows"][0]["bins"] for edge in each.get("span", ())]
    scale = ValueAxis.over([*places, *edges], caption["scale"])
    span, height = scale.high - scale.low, min(max(arranged.width * 0.45, 0.75), 1.5)
    step = min((right - left for left, right in pairwise(places)), default=span / 10)
    step = min(max(step, span / 60), span / 2)
    fit = len(places) * (max(width_of(label, SMALL) for label in scale.labels(places)) + 0.05) <= arranged.width
    is_every_value = not edges and math.isclose(step * (len(places) - 1), span)
    ticks = places if is_every_value and fit else scale.ticks_along(arranged.width)
    pad = span / 30 if edges else step * 0.6

    def draw(axes: Axes, own: list[TableRow], place: Place) -> None:
        bins = own[0]["bins"]
        axes.bar(places, numbers(bins, "share"), color=_FILL, width=step * (0.94 if edges else 0.8))
        axes.vlines(places, numbers(bins, "low"), numbers(bins, "high"), color=MUTED, linewidth=0.6)
        shares.apply(axes, "y", height, place.is_leftmost)
        axes.set_xticks(ticks, scale.labels(ticks))
        axes.set(xlim=(scale.low - pad, scale.high + pad), ylim=(0, None))
        axes.tick_params(labelbottom=place.is_lowest)

    return panels.sheets(arranged, Plot(draw, height, partial(axis_title, caption), _SHARE, _KEY))


def _by_label(frame: Frame, analysis: AnalysisReport, by: list[str], shares: ValueAxis) -> list[Sheet]:
    caption = analysis["caption"]
    names = [wording.named(caption["values"], each["value"]) for each in analysis["rows"][0]["bins"]]
    labels = [wrapped(name, frame.inside / 3, SMALL) for name in names]
    heights = [height_of(label, SMALL) + 0.06 for label in labels]
    places = [sum(heights[:index]) + own / 2 for index, own in enumerate(heights)]
    arranged = Panels(frame, analysis, by, 1.15, 1.8, left=max(width_of(label, SMALL) for label in labels) + 0.4)

    def draw(axes: Axes, own: list[TableRow], place: Place) -> None:
        bins = own[0]["bins"]
        axes.barh(places, numbers(bins, "share"), color=_FILL, height=min(heights) * 0.72)
        axes.hlines(places, numbers(bins, "low"), numbers(bins, "high"), color=MUTED, linewidth=0.6)
        shares.apply(axes, "x", arranged.width, place.is_lowest)
        axes.set_yticks(places, labels)
        axes.set(xlim=(0, None), ylim=(sum(heights), 0))
        axes.tick_params(labelleft=place.is_leftmost)

    height = max(sum(heights), 0.9 if len(arranged.lines) == 1 else 0.4)
    return panels.sheets(arranged, Plot(draw, height, _SHARE, partial(wrapped, caption["quantity"]), _KEY))
