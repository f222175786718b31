"""Small multiples. Each column holds one level of a factor, and each row one combination of the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.transforms import offset_copy

from batchkit.report import wording
from batchkit.report.drawing.sheet import EDGE, Crowded, Frame, Sheet, paged
from batchkit.report.drawing.style import MUTED, SMALL, TINY, height_of, wrapped
from batchkit.report.grouping import Key, absent, grouped, nested
from batchkit.report.shapes import AnalysisReport, TableRow

_MOST_PANELS = 80


class Place(NamedTuple):
    """Where a panel stands. Only those at the edges label their ticks, as does each one of a single column."""

    is_leftmost: bool
    is_lowest: bool


class Panels:
    """The panels of an analysis, arranged for a frame.

    Each is at least `least` wide, and `ideal` if there is room. `left` is the room for ticks and a title beside them.
    """

    def __init__(
        self, frame: Frame, analysis: AnalysisReport, by: list[str], least: float, ideal: float, left: float
    ) -> None:
        self.analysis, self.by, self.rows = analysis, by, grouped(analysis["rows"], by)
        if len(self.rows) > _MOST_PANELS:
            raise Crowded
        most = max(int((frame.inside - left) / (least + 2 * EDGE)), 1)
        self.lines, self.key = self._arranged(most)
        self.columns = max(map(len, self.lines))
        self.frame = frame.fitted(left + self.columns * (ideal + 2 * EDGE))
        self.width = (self.frame.inside - left) / self.columns - 2 * EDGE
        self.centre = (1 + left / self.frame.width) / 2

    def _arranged(self, most: int) -> tuple[list[list[Key | None]], str]:
        """The panels line by line, with a gap where a combination has none, and a sentence that says how."""
        keys, titles = nested(self.rows), [wording.title_of(self.analysis, name) for name in self.by]
        if not self.by:
            return [[()]], ""
        levels = [list(dict.fromkeys(key[at] for key in keys)) for at in range(len(self.by))]
        fitting = [at for at in reversed(range(len(self.by))) if len(levels[at]) <= most]
        at = max(fitting, key=lambda at: len(levels[at]), default=len(self.by) - 1)
        count = -(-len(levels[at]) // -(-len(levels[at]) // most))  # Levels that need several lines fill them evenly.
        lines: list[list[Key | None]] = []
        for others in dict.fromkeys((*key[:at], *key[at + 1 :]) for key in keys):
            wanted = [(*others[:at], level, *others[at:]) for level in levels[at]]
            placed = [key if key in self.rows else None for key in wanted]
            lines += [placed[start : start + count] for start in range(0, len(placed), count)]
        return [line for line in lines if any(line)], f"Panels: {' · '.join(titles)}."

    def heading(self, key: Key) -> str:
        levels = " · ".join(map(partial(wording.level, self.analysis), self.by, key))
        return wrapped(levels, self.width, SMALL + 0.5, bold=True)


def sizes(rows: Sequence[TableRow], missing: int | None = None) -> str:
    """What a panel rests on."""
    low, high = min(row["n"] for row in rows), max(row["n"] for row in rows)
    missing = absent(rows) if missing is None else missing
    parts = [f"n = {low:,}" if low == high else f"n = {low:,}–{high:,}", f"{missing:,} missing"]
    return ", ".join(parts + ["sampled"] * any(row.get("sampled") for row in rows))


@dataclass(frozen=True)
class Plot:
    """What goes in and around each panel. `below` is the room for its ticks, and `extra` for what `finish` adds."""

    draw: Callable[[Axes, list[TableRow], Place], None]
    height: float
    x_title: Callable[[float], str]  # Each gives its title, wrapped to a length.
    y_title: Callable[[float], str]
    key: str
    below: float = 0.18
    remark: Callable[[Sequence[TableRow]], str] = sizes
    finish: Callable[[SubFigure, list[Axes]], None] | None = None
    extra: float = 0


def sheets(panels: Panels, plot: Plot) -> list[Sheet]:
    frame = panels.frame.explained(panels.key, plot.key)
    remarks = {key: wrapped(plot.remark(rows), panels.width, TINY + 0.5) for key, rows in panels.rows.items()}

    def above(key: Key) -> float:
        return height_of(panels.heading(key), SMALL + 0.5) + height_of(remarks[key], TINY + 0.5)

    tall = plot.height + 0.16 + (plot.below if panels.columns == 1 else 0)
    heights = [max(above(key) for key in line if key is not None) + tall for line in panels.lines]
    x_title = plot.x_title(2 * frame.width * (1 - panels.centre) - 2 * EDGE)
    around = (plot.below if panels.columns > 1 else 0) + height_of(x_title) + plot.extra + 2 * EDGE
    made = []
    for page in paged(heights, range(len(heights)), frame.room - around):
        height = sum(heights[page.start : page.stop])
        paint = partial(_paint, panels, plot, panels.lines[page.start : page.stop], remarks, x_title, height)
        made.append(Sheet(frame, height + around, paint))
    return made


def _paint(
    panels: Panels,
    plot: Plot,
    lines: list[list[Key | None]],
    remarks: dict[Key, str],
    x_title: str,
    height: float,
    body: SubFigure,
) -> None:
    grid, made = body.add_gridspec(len(lines), panels.columns), []
    placed = {(y, x): key for y, line in enumerate(lines) for x, key in enumerate(line) if key is not None}
    for (y, x), key in placed.items():
        axes = body.add_subplot(grid[y, x])
        is_leftmost = not any((y, before) in placed for before in range(x))
        is_lowest = panels.columns == 1 or not any((under, x) in placed for under in range(y + 1, len(lines)))
        plot.draw(axes, panels.rows[key], Place(is_leftmost, is_lowest))
        above = offset_copy(axes.transAxes, axes.get_figure(root=True), y=0.03)
        axes.text(0, 1, remarks[key], transform=above, va="bottom", size=TINY + 0.5, color=MUTED)
        axes.set_title(panels.heading(key), loc="left", pad=72 * height_of(remarks[key], TINY + 0.5) + 5)
        made.append(axes)
    body.supxlabel(x_title, x=panels.centre)
    if len(lines) == 1:
        made[0].set_ylabel(plot.y_title(plot.height + 0.3))
    else:
        body.supylabel(plot.y_title(height - 0.3), ma="center")
    if plot.finish:
        plot.finish(body, made)
