"""Tiles: the counts of one measure against another, and each level of a comparison against each other level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, ListedColormap, to_rgba
from matplotlib.figure import SubFigure

from batchkit.report import wording
from batchkit.report.drawing import panels
from batchkit.report.drawing.panels import Panels, Place, Plot
from batchkit.report.drawing.sheet import Crowded, Frame, Sheet
from batchkit.report.drawing.style import BAND, INK, SMALL, TINY, height_of, width_of, wrapped
from batchkit.report.drawing.value_axis import ValueAxis, axis_title
from batchkit.report.grouping import absent, levels
from batchkit.report.scales import with_unseen
from batchkit.report.shapes import AnalysisReport, TableRow, Value
from batchkit.stats.scales import UNBOUNDED, Scale

_MOST_LEVELS = 30
_TILE = 0.29  # The least length of a tile's side.
_SHADES = ListedColormap(colormaps["Blues"](np.linspace(0.06, 0.92, 20)))  # Darker is more, in grey too.


class Tile(NamedTuple):
    value: float | None
    text: str
    remark: str = ""


Tiles = dict[tuple[Value, Value], Tile]  # By the value down and the value across.


@dataclass(frozen=True)
class Matrix:
    """`names` are what the values down and across are values of. `tiles` gives those of one panel."""

    order: list[Value]
    names: Sequence[str]
    titles: Sequence[str]
    tiles: Callable[[Sequence[TableRow]], Tiles]
    scale: ValueAxis
    scale_title: Callable[[float], str]
    remark: Callable[[Sequence[TableRow]], str]
    key: str


def confusions(frame: Frame, analysis: AnalysisReport, by: list[str]) -> list[Sheet]:
    rows, names = analysis["rows"], analysis["axes"]
    seen = dict.fromkeys(label for row in rows for label in row["labels"])
    low, high = analysis["caption"]["scale"]
    ends = UNBOUNDED if low is None or high is None else Scale(low, high)
    order = with_unseen(sorted(seen, key=lambda value: (isinstance(value, str), value)), ends)

    def tiles(own: Sequence[TableRow]) -> Tiles:
        found = {(down, across): Tile(None, "0") for down in order for across in order}
        for down, counts in zip(own[0]["labels"], own[0]["counts"], strict=True):
            for across, count in zip(own[0]["labels"], counts, strict=True):
                found[down, across] = Tile(count or None, f"{count:,}")
        return found

    def remark(own: Sequence[TableRow]) -> str:
        return panels.sizes(own) + (f"; {wording.number(own[0]['estimate'], True)} agree" if own[0]["n"] else "")

    most = max(count for row in rows for counts in row["counts"] for count in counts)
    titles, scale_title = [wording.title_of(analysis, name) for name in names], partial(axis_title, analysis["caption"])
    scale, key = ValueAxis(0, most, (0, most)), "The two agree on the diagonal."
    return _sheets(frame, analysis, by, Matrix(order, names, titles, tiles, scale, scale_title, remark, key))


def pairs(frame: Frame, analysis: AnalysisReport, by: list[str]) -> list[Sheet]:
    name, share = analysis["by"][-2], analysis["share"]
    order, title = levels(analysis["rows"], name), wording.title_of(analysis, name)

    def tile(row: TableRow) -> Tile:
        value = row["estimate"]
        text = "–" if value is None else f"{value * 100:.0f}" if share else f"{value:.2f}"
        return Tile(value, text, f"({row['n']:,})")

    def tiles(own: Sequence[TableRow]) -> Tiles:
        return {(row["group"][name], row["group"]["against"]): tile(row) for row in own}

    def remark(own: Sequence[TableRow]) -> str:
        """A pair has two tiles, one from each side, and counts once."""
        once = {frozenset((row["group"][name], row["group"]["against"])): row for row in own}
        return panels.sizes(own, absent(once.values()))

    matrix = Matrix(
        order,
        (name, name),
        (title, f"Opponent ({title})"),
        tiles,
        ValueAxis(0, 1, (0, 1), percent=share),
        partial(axis_title, analysis["caption"]),
        remark,
        "Each tile is for its row against its column, with n in brackets.",
    )
    return _sheets(frame, analysis, [each for each in by if each not in (name, "against")], matrix)


def _sheets(frame: Frame, analysis: AnalysisReport, by: list[str], matrix: Matrix) -> list[Sheet]:
    """A matrix that no sheet could hold is cut into blocks."""
    if len(matrix.order) > _MOST_LEVELS:
        raise Crowded
    down, across = (
        {value: wrapped(wording.level(analysis, name, value), 1.2, SMALL) for value in matrix.order}
        for name in matrix.names
    )
    texts = [tile.text for tile in matrix.tiles(analysis["rows"]).values()]
    left = max(width_of(label, SMALL) for label in down.values()) + 0.4
    wide = max(_TILE, *(width_of(text, SMALL) + 0.05 for text in texts))
    wide = max(wide, *(height_of(label, SMALL) + 0.03 for label in across.values()))
    tall = max(_TILE, *(height_of(label, SMALL) + 0.03 for label in down.values()))
    columns = _blocks(matrix.order, (frame.inside - left - 0.15) / wide)
    if len(columns) > 1 and frame.is_narrow:
        raise Crowded
    made = []
    for rows in _blocks(matrix.order, (frame.room - 3) / tall):
        for block in columns:
            arranged = Panels(frame, analysis, by, wide * len(block), 1.2 * wide * len(block), left)
            labels = {value: down[value] for value in rows}, {value: across[value] for value in block}
            made += panels.sheets(arranged, _plot(matrix, arranged, *labels, tall))
    return made


def _blocks(order: list[Value], most: float) -> list[list[Value]]:
    size = -(-len(order) // -(-len(order) // max(int(most), 1)))
    return [order[start : start + size] for start in range(0, len(order), size)]


def _plot(matrix: Matrix, arranged: Panels, down: dict[Value, str], across: dict[Value, str], tall: float) -> Plot:
    norm = BoundaryNorm(np.linspace(matrix.scale.low, matrix.scale.high, _SHADES.N + 1), _SHADES.N, clip=True)
    widest, wide = max(width_of(label, SMALL) for label in across.values()), arranged.width / len(across)
    is_upright = widest + 0.04 > wide

    def draw(axes: Axes, own: list[TableRow], place: Place) -> None:
        tiles, colours = matrix.tiles(own), np.zeros((len(down), len(across), 4))
        for y, row in enumerate(down):
            for x, column in enumerate(across):
                if tile := tiles.get((row, column)):
                    colours[y, x] = _tile(axes, x, y, tile, None if tile.value is None else int(norm(tile.value)))
        axes.pcolormesh(colours, edgecolor="white", linewidth=0.8)
        axes.set(xlim=(0, len(across)), ylim=(len(down), 0), xticks=[], yticks=[], frame_on=False)
        if place.is_lowest:
            axes.set_xticks(np.arange(len(across)) + 0.5, across.values(), rotation=90 * is_upright)
        if place.is_leftmost:
            axes.set_yticks(np.arange(len(down)) + 0.5, down.values())
        axes.tick_params(length=0)

    title = matrix.scale_title(arranged.frame.inside * 0.6)

    def colour_bar(body: SubFigure, made: list[Axes]) -> None:
        length = arranged.columns * arranged.width
        shrink, ticks = min(1.8 / length, 0.9), matrix.scale.ticks(4)
        gap = 0.1 / (body.bbox.height / body.dpi)
        mapping = ScalarMappable(norm, _SHADES)
        bar = body.colorbar(mapping, ax=made, location="top", shrink=shrink, aspect=22, pad=gap, label=title)
        ticks = [tick for tick in ticks if matrix.scale.high == 1 or float(tick).is_integer()]
        bar.set_ticks(ticks, labels=matrix.scale.labels(ticks))
        bar.minorticks_off()

    return Plot(
        draw,
        len(down) * max(tall, min(wide, 0.5) * 0.8),
        partial(wrapped, matrix.titles[1]),
        partial(wrapped, matrix.titles[0]),
        matrix.key,
        below=0.06 + (widest if is_upright else max(height_of(label, SMALL) for label in across.values())),
        remark=matrix.remark,
        finish=colour_bar,
        extra=height_of(title) + 0.4,
    )


def _tile(axes: Axes, x: int, y: int, tile: Tile, shade: int | None) -> tuple[float, ...]:
    """Write a tile's text, and give its colour."""
    colour = "white" if shade is not None and shade >= 0.6 * _SHADES.N else INK
    write = partial(axes.text, x + 0.5, ha="center", va="center", color=colour, in_layout=False)
    write(y + (0.34 if tile.remark else 0.52), tile.text, size=SMALL)
    if tile.remark:
        write(y + 0.72, tile.remark, size=TINY)
    return to_rgba(BAND) if shade is None else _SHADES(shade)
