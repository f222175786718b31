"""Points with their intervals: a line for each group, with its labels at the left and its size at the right."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.patches import Rectangle
from matplotlib.transforms import blended_transform_factory, offset_copy

from batchkit.jsonio import Json
from batchkit.report import wording
from batchkit.report.drawing.sheet import EDGE, Crowded, Frame, Sheet, paged
from batchkit.report.drawing.style import BAND, COLOURS, INK, MUTED, SMALL, height_of, width_of, wrapped
from batchkit.report.drawing.value_axis import ValueAxis, axis_title, numbers
from batchkit.report.grouping import Key, absent, grouped, levels, nested, without
from batchkit.report.shapes import AnalysisReport, TableRow

_MOST_LINES = 240
_FEW_LINES = 16  # With more, a factor goes across.
_GAP = 0.1  # Between columns.
_LEADING = 0.05  # Between lines.
_PLOT, _SHARED_PLOT = 1.5, 0.95  # The least width of the only panel, and of one of several.
_LABEL = 0.8  # What several panels must leave for each column of labels.
_MARKS = {"sampled": "Hollow points are estimated from samples.", "chance": "× is what chance alone would give."}


class Line(NamedTuple):
    """A group's label in each column. On a narrow sheet, `heading` names its outer levels above it."""

    key: Key
    labels: list[str]
    heading: str = ""

    @property
    def above(self) -> float:
        return height_of(self.heading, SMALL) + _LEADING if self.heading else 0

    @property
    def height(self) -> float:
        return self.above + max(map(height_of, ["-", *self.labels])) + _LEADING


class Panel(NamedTuple):
    title: str
    rows: dict[Key, TableRow]


def sheets(frame: Frame, analysis: AnalysisReport, by: list[str]) -> list[Sheet]:
    rows = analysis["rows"]
    sizes = max(width_of(text, SMALL) for text in ("n", *map(_size, rows))) + _GAP
    across = _across(rows, by, (frame.inside - _LABEL * (len(by) - 1)) / (sizes + _SHARED_PLOT + 2 * EDGE))
    names = without(by, *across)
    keys, parts = nested(grouped(rows, names)), grouped(rows, across)
    if len(keys) > _MOST_LINES:
        raise Crowded
    plots = len(parts) * (sizes + (_SHARED_PLOT if across else _PLOT) + 2 * EDGE)
    natural = [_natural_width(analysis, name) for name in names]
    used = [text for name, text in _MARKS.items() if any(row.get(name) for row in rows)]
    if any(row["estimate"] is not None and row["low"] is None for row in rows):
        used.append("A point with no bar has no interval.")
    missing = "In brackets is the number missing." if absent(rows) else "Nothing is missing."
    frame = frame.fitted(sum(natural) + _GAP * len(names) + plots).explained("Bars are 95% intervals.", missing, *used)

    room = max(frame.inside - plots, 1.0)
    is_headed = frame.is_narrow and len(names) > 1 and sum(natural) + _GAP * len(names) > room
    widths = _shared_out(natural[-1:] if is_headed else natural, room)
    left = sum(widths) + _GAP * len(widths)
    plot = (frame.inside - left) / len(parts) - sizes - 2 * EDGE
    panels = [
        Panel(
            wrapped(wording.group(analysis, across, key), plot, SMALL + 0.5, bold=True),
            {line: own[0] for line, own in grouped(part, names).items()},
        )
        for key, part in parts.items()
    ]
    centre = (left + frame.width - sizes) / 2
    title = axis_title(analysis["caption"], 2 * (min(centre, frame.width - centre) - EDGE))
    table = Forest(analysis, names, widths, panels, plot, title, centre / frame.width, frame.inside)
    around = max(map(height_of, ["n", *table.headings, *(panel.title for panel in panels)])) + height_of(title) + 0.36
    heights = [line.height for line in table.lines(keys)]
    repeated = max((table.lines([key])[0].height - height for key, height in zip(keys, heights, strict=True)))
    made = []
    for page in paged(heights, [key[:1] for key in keys], frame.room - around - repeated):
        lines = table.lines(keys[page.start : page.stop])
        made.append(Sheet(frame, sum(line.height for line in lines) + around, partial(table.paint, lines)))
    return made


def _across(rows: Sequence[TableRow], by: list[str], most: float) -> list[str]:
    """Where lines are many, the factor of few levels that saves the most of them by having a panel for each."""
    few = [name for name in by if len(levels(rows, name)) <= most] if len(rows) > _FEW_LINES and len(by) > 1 else []
    lines = {name: len(grouped(rows, without(by, name))) for name in reversed(few)}
    crossed = [name for name, count in lines.items() if count * len(levels(rows, name)) <= 2 * len(rows)]
    return sorted((name for name in crossed if lines[name] <= 0.7 * len(rows)), key=lines.__getitem__)[:1]


def _natural_width(analysis: AnalysisReport, name: str) -> float:
    """The width of a column in which no level is wrapped. Its heading may be."""
    widest = max(width_of(wording.level(analysis, name, level)) for level in levels(analysis["rows"], name))
    title = wording.title_of(analysis, name)
    return max(widest, width_of(wrapped(title, max(widest, _LABEL, width_of(title) * 0.6))))


def _shared_out(natural: list[float], room: float) -> list[float]:
    """The columns' widths. The narrow keep theirs, and the wide share what is left."""
    left, widths = room - _GAP * len(natural), list(natural)
    for done, index in enumerate(sorted(range(len(natural)), key=natural.__getitem__)):
        widths[index] = min(natural[index], left / (len(natural) - done))
        left -= widths[index]
    if any(width < min(wanted, 0.4) for width, wanted in zip(widths, natural, strict=True)):
        raise Crowded
    return widths


def _size(row: TableRow) -> str:
    return f"{row['n']:,} ({absent([row]):,})" if row["missing"] else f"{row['n']:,}"


@dataclass(frozen=True)
class Forest:
    """What all sheets of the figure share. The last of `names` have a column each, and any others head the groups."""

    analysis: AnalysisReport
    names: list[str]
    widths: list[float]
    panels: list[Panel]
    plot: float  # The width of a panel.
    title: str
    centre: float  # Of the panels, as a share of the sheet's width.
    inside: float

    @property
    def _outer(self) -> int:
        return len(self.names) - len(self.widths)

    @property
    def headings(self) -> list[str]:
        titles = [wording.title_of(self.analysis, name) for name in self.names[self._outer :]]
        return list(map(wrapped, titles, self.widths))

    def lines(self, keys: Sequence[Key]) -> list[Line]:
        """A label is left out where it repeats the one above."""
        lines, outer = [], self._outer
        for before, key in zip([(), *keys], keys, strict=False):
            labels = [
                wrapped(wording.level(self.analysis, self.names[at], key[at]), width)
                if before[: at + 1] != key[: at + 1]
                else ""
                for at, width in enumerate(self.widths, outer)
            ]
            heading = wording.group(self.analysis, self.names[:outer], key[:outer])
            is_first = before[:outer] != key[:outer]
            lines.append(Line(key, labels, wrapped(heading, self.inside, SMALL, bold=True) if is_first else ""))
        return lines

    def paint(self, lines: list[Line], body: SubFigure) -> None:
        tops = [0.0, *accumulate(line.height for line in lines)]
        places = [top + line.above + (line.height - line.above) / 2 for top, line in zip(tops, lines, strict=False)]
        scale, made = ValueAxis.of(self.analysis), body.subplots(1, len(self.panels), squeeze=False)[0]
        for axes, panel in zip(made, self.panels, strict=True):
            rows = [panel.rows.get(line.key) for line in lines]
            _points(axes, rows, places)
            scale.apply(axes, "x", self.plot)
            axes.set(ylim=(tops[-1], 0), yticks=[])
            axes.spines.left.set_visible(False)
            axes.set_title(panel.title, pad=4.5)
            sizes = [_size(row) if row else "" for row in rows]
            right = max(width_of(text, SMALL) for text in ("n", *sizes)) + _GAP / 2
            _column(axes, 1, right, "n", sizes, places, ha="right", size=SMALL, color=MUTED)
        first, left = made[0], sum(self.widths) + _GAP * len(self.widths)
        for at, heading in enumerate(self.headings):
            offset = sum(self.widths[:at]) + _GAP * at - left
            _column(first, 0, offset, heading, [line.labels[at] for line in lines], places)
        self._groups(first, body, lines, tops)
        body.supxlabel(self.title, x=self.centre)

    def _groups(self, axes: Axes, body: SubFigure, lines: list[Line], tops: list[float]) -> None:
        """Shade each group's heading, or else every other group."""
        across = blended_transform_factory(body.transSubfigure, axes.transData)
        groups = [line.key[: max(len(self.names) - 1, 1)] for line in lines]
        shaded = set(list(dict.fromkeys(groups))[::2])
        for line, group, top in zip(lines, groups, tops, strict=False):
            if line.heading:
                box: Json = {"transform": across, "va": "center", "size": SMALL, "weight": "bold", "in_layout": False}
                body.text(EDGE / (self.inside + 2 * EDGE), top + line.above / 2, line.heading, zorder=3, **box)
                body.add_artist(Rectangle((0, top), 1, line.above, transform=across, color=BAND, lw=0, zorder=2))
            elif group in shaded and not self._outer and len(lines) > 1:
                body.add_artist(Rectangle((0, top), 1, line.height, transform=across, color=BAND, lw=0.2, zorder=-1))


def _column(
    axes: Axes, side: int, offset: float, heading: str, texts: list[str], places: list[float], **style: Any
) -> None:
    """A column of texts, some inches from the left (0) or the right (1) of a panel."""
    figure = axes.get_figure(root=True)
    above = offset_copy(axes.transAxes, figure, offset, 0.04)
    axes.text(side, 1, heading, transform=above, va="bottom", **{"color": MUTED, **style})
    beside, widest = offset_copy(axes.get_yaxis_transform(), figure, offset), max(texts, key=width_of)
    for text, place in zip(texts, places, strict=True):
        if text:  # The layout need measure only the widest.
            axes.text(side, place, text, transform=beside, va="center", in_layout=text is widest, **style)


def _points(axes: Axes, rows: Sequence[TableRow | None], places: list[float]) -> None:
    axes.hlines(places, numbers(rows, "low"), numbers(rows, "high"), color=COLOURS[0], linewidth=1.2)
    for sampled, fill in ((False, COLOURS[0]), (True, "white")):
        own = [row if row and bool(row.get("sampled")) == sampled else None for row in rows]
        axes.plot(numbers(own, "estimate"), places, "o", color=COLOURS[0], markerfacecolor=fill, markersize=4)
    axes.plot(numbers(rows, "chance"), places, "x", color=INK, markersize=4, markeredgewidth=0.8)
