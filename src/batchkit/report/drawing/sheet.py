"""One page of a figure: a heading, a body and notes, which matplotlib's constrained layout places."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure, SubFigure

from batchkit.report.drawing.style import MUTED, SMALL, TITLE, Fonts, height_of, styled, wrapped

COLUMN, PAGE = 3.5, 7.2  # A journal's one column, which also suits a phone, and its two.
TALLEST = 9.0
EDGE = 0.06  # The margin, and the space around each part.
_WIDTHS = (COLUMN, 5.0, PAGE)
_MOST_SHEETS = 12
_NOTES = 1.2  # The most height that an analysis's notes may take.
_UNDATED = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None, "Creator": None, "Producer": None}}


class Crowded(Exception):
    """There is too much for a figure."""


@dataclass(frozen=True)
class Frame:
    """The words around a figure. `key` says how to read it, and `notes` are those of its analysis."""

    title: str
    description: str
    fonts: Fonts
    width: float
    key: Sequence[str]
    notes: Sequence[str]

    def fitted(self, wanted: float) -> "Frame":
        """The frame at the narrowest of a journal's widths that holds a body, if its own width does."""
        return replace(self, width=next((width for width in _WIDTHS if wanted <= width < self.width), self.width))

    def explained(self, *sentences: str) -> "Frame":
        """The frame with more of a key."""
        return replace(self, key=[" ".join(filter(None, sentences)), *self.key])

    @property
    def is_narrow(self) -> bool:
        return self.width <= COLUMN

    @property
    def inside(self) -> float:
        return self.width - 2 * EDGE

    @property
    def room(self) -> float:
        """The greatest height of a body."""
        return TALLEST - self.height(with_notes=True) - height_of("A title that its number makes longer", TITLE)

    def texts(self, with_notes: bool) -> tuple[str, str, str]:
        """The title, the description and the footnotes, wrapped."""
        notes = [wrapped(note, self.inside, SMALL) for note in self.notes if with_notes]
        while height_of("\n".join(notes), SMALL) > _NOTES:
            notes[-2:] = ["The report has further notes on this figure."]
        footnotes = "\n".join([*(wrapped(line, self.inside, SMALL) for line in self.key), *notes])
        return wrapped(self.title, self.inside, TITLE, bold=True), wrapped(self.description, self.inside), footnotes

    def height(self, with_notes: bool) -> float:
        title, description, footnotes = self.texts(with_notes)
        return height_of(title, TITLE) + height_of(description) + height_of(footnotes, SMALL) + 6 * EDGE


@dataclass(frozen=True)
class Sheet:
    """`paint` draws the body, which is about `height` tall. Nothing is drawn until the sheet is rendered."""

    frame: Frame
    height: float
    paint: Callable[[SubFigure], None]

    def render(self, formats: Sequence[str], with_notes: bool = True) -> list[bytes]:
        """The sheet as "svg" or "pdf". The same sheet always gives the same bytes."""
        with styled(self.frame.fonts):
            figure, files = self.laid_out(with_notes), []
            for kind in formats:
                sink = io.BytesIO()
                figure.savefig(sink, format=kind, metadata=_UNDATED[kind])
                files.append(sink.getvalue())
            return files

    def laid_out(self, with_notes: bool = True) -> Figure:
        """The figure, with everything in its place. Call this under `styled`."""
        frame = self.frame
        title, description, footnotes = frame.texts(with_notes)
        figure = Figure((frame.width, frame.height(with_notes) + self.height), dpi=72)
        FigureCanvasSVG(figure)
        figure.set_layout_engine("constrained", w_pad=EDGE, h_pad=EDGE / 1.5, wspace=0, hspace=0)
        left = EDGE / frame.width
        figure.suptitle(title, x=left, ha="left", size=TITLE, weight="bold")
        figure.supxlabel(footnotes, x=left, ha="left", size=SMALL, color=MUTED)
        described = figure.add_subfigure(figure.add_gridspec()[0])
        described.suptitle(description, x=left, ha="left", color=MUTED, size="medium")
        self.paint(described.add_subfigure(described.add_gridspec()[0]))
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)  # Or each format would be laid out again.
        return figure


def numbered(sheets: list[Sheet]) -> list[Sheet]:
    """The sheets of one figure, each saying which it is."""
    if len(sheets) > _MOST_SHEETS:
        raise Crowded
    if len(sheets) == 1:
        return sheets
    return [
        replace(sheet, frame=replace(sheet.frame, title=f"{sheet.frame.title} ({number} of {len(sheets)})"))
        for number, sheet in enumerate(sheets, 1)
    ]


def paged(heights: Sequence[float], groups: Sequence[object], room: float) -> list[range]:
    """Which lines go on each sheet. The sheets are about equally full, and a group is split only if it must be."""
    if max(heights) > room:
        raise Crowded
    blocks: list[list[int]] = []
    for index, group in enumerate(groups):
        if not index or group != groups[index - 1]:
            blocks.append([])
        blocks[-1].append(index)
    fitting = [own for block in blocks for own in _whole_or_split(block, heights, room)]
    fewest = _filled(fitting, heights, room)
    attempts = (_filled(fitting, heights, room * tenths / 10) for tenths in range(5, 10))
    return next((pages for pages in attempts if len(pages) == len(fewest)), fewest)


def _whole_or_split(block: list[int], heights: Sequence[float], room: float) -> list[list[int]]:
    return [block] if sum(heights[index] for index in block) <= room else [[index] for index in block]


def _filled(blocks: list[list[int]], heights: Sequence[float], room: float) -> list[range]:
    pages: list[range] = []
    for block in blocks:
        if pages and sum(heights[pages[-1].start : block[-1] + 1]) <= room:
            pages[-1] = range(pages[-1].start, block[-1] + 1)
        else:
            pages.append(range(block[0], block[-1] + 1))
    return pages
