"""Values by turn: a curve for each level of the last factor that has few enough, and a panel for each of the rest."""

import math
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from batchkit.jsonio import Json
from batchkit.report import wording
from batchkit.report.drawing import panels
from batchkit.report.drawing.panels import Panels, Place, Plot
from batchkit.report.drawing.sheet import Frame, Sheet
from batchkit.report.drawing.style import COLOURS, DASHES, MARKERS, height_of, width_of, wrapped
from batchkit.report.drawing.value_axis import ValueAxis, axis_title, numbers
from batchkit.report.grouping import grouped, levels, turns, without
from batchkit.report.shapes import AnalysisReport, TableRow

_KEY = "Bands are 95% intervals. n is for each point, and missing is for the whole panel."
_HANDLE = 0.5  # The width of a legend's sample of a curve, with the space around it.


def sheets(frame: Frame, analysis: AnalysisReport, by: list[str]) -> list[Sheet]:
    rows, by, steps = analysis["rows"], without(by, "turn"), turns(analysis["rows"])
    series = [name for name in by if len(levels(rows, name)) <= len(COLOURS)][-1:]
    styles: dict[object, Json] = {
        key: {"color": colour, "marker": marker, "linestyle": dashes, "markersize": 2.8, "linewidth": 1}
        for key, colour, marker, dashes in zip(grouped(rows, series), COLOURS, MARKERS, DASHES, strict=False)
    }
    count = len(grouped(rows, without(by, *series)))
    arranged = Panels(frame, analysis, without(by, *series), 1.3 if count > 6 else 1.9, 3.2, left=0.6)
    scale, height = ValueAxis.of(analysis), min(max(arranged.width * (0.55 if count > 12 else 0.75), 0.8), 2.4)

    def draw(axes: Axes, own: list[TableRow], place: Place) -> None:
        for key, curve in grouped(own, series).items():
            placed = {row["group"]["turn"]: row for row in curve}
            line = [placed.get(turn) for turn in steps]
            low, high, colour = numbers(line, "low"), numbers(line, "high"), styles[key]["color"]
            axes.fill_between(steps, low, high, color=colour, alpha=min(0.15, 0.32 / len(styles)), linewidth=0)
            for at in _alone(low):
                axes.vlines(steps[at], low[at], high[at], color=colour, alpha=0.4, linewidth=1.5)
            axes.plot(steps, numbers(line, "estimate"), **styles[key])
        scale.apply(axes, "y", height, place.is_leftmost)
        first, last = min(steps, default=1), max(steps, default=1)
        ticks = MaxNLocator(int(arranged.width / 0.22), integer=True, steps=[1, 2, 5, 10]).tick_values(first, last)
        axes.set(xticks=[tick for tick in ticks if tick.is_integer() and first <= tick <= last])
        axes.set(xlim=(first - 0.5, last + 0.5))
        axes.tick_params(labelbottom=place.is_lowest)

    inside = arranged.frame.inside
    names = [wording.level(analysis, name, level) for name in series for level in levels(rows, name)]
    labels = [wrapped(name, inside - _HANDLE) for name in names]
    across = max(min(int(inside / (max(map(width_of, ["", *labels])) + _HANDLE)), len(labels)), 1)
    down = -(-len(labels) // across)
    title = wrapped(wording.title_of(analysis, series[0]), inside - 0.1, bold=True) if series else ""

    def legend(body: SubFigure, made: list[Axes]) -> None:
        handles = [Line2D([], [], **style) for style in styles.values()]
        body.legend(
            handles, labels, loc="outside upper left", ncols=-(-len(labels) // down), title=title, alignment="left",
            title_fontproperties={"weight": "bold"}, frameon=False, columnspacing=1.2, handletextpad=0.5,
            handlelength=2.6, borderpad=0.1, labelspacing=0.3,
        )  # fmt: skip

    extra = height_of(title) + down * (max(map(height_of, ["", *labels])) + 0.04) + 0.15 if series else 0
    x_title, y_title = partial(wrapped, wording.title_of(analysis, "turn")), partial(axis_title, analysis["caption"])
    has_bare_points = any(row["estimate"] is not None and row["low"] is None for row in rows)
    key = f"{_KEY} A point with no band has no interval." if has_bare_points else _KEY
    plot = Plot(draw, height, x_title, y_title, key, finish=legend if series else None, extra=extra)
    return panels.sheets(arranged, plot)


def _alone(bounds: list[float]) -> list[int]:
    """The places of the intervals that have no neighbour, where a band would have no width."""
    known = {at for at, bound in enumerate(bounds) if not math.isnan(bound)}
    return [at for at in sorted(known) if known.isdisjoint((at - 1, at + 1))]
