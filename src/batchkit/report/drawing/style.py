"""The look of every figure: its colours, its type, and the fonts that can draw its text. Lengths are in inches."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import NamedTuple

import matplotlib.style
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

from batchkit.jsonio import Json
from batchkit.report import wording

INK, MUTED, RULE, BAND = "#1c2330", "#4d5666", "#d9dde4", "#f1f3f6"
# Okabe and Ito's colours, which stay apart under each common colour blindness. In grey, markers and dashes do that.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#000000", "#e69f00", "#56b4e9", "#7a7a7a")
MARKERS = "os^DvPX*"
DASHES = ("-", "--", ":", "-.") * 2
TITLE, TEXT, SMALL, TINY = 9.5, 8.0, 7.0, 6.0  # Points.
_FAMILIES = ("sans-serif", "DejaVu Sans")  # The second comes with matplotlib.
_SETTINGS = {
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": TEXT,
    "text.parse_math": False,  # A label with two dollar signs stays as it is.
    "text.color": INK,
    "text.hinting": "none",  # Text is then measured as SVG and PDF draw it.
    "svg.fonttype": "none",
    "svg.hashsalt": "batchkit",
    "pdf.fonttype": 42,  # TrueType. Many journals refuse the default, Type 3.
    "figure.labelsize": TEXT,
    "axes.labelcolor": INK,
    "axes.titlesize": SMALL + 0.5,
    "axes.titleweight": "bold",
    "axes.titley": 1,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.facecolor": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "grid.linewidth": 0.5,
    **{f"{axis}tick.{name}": value for axis in "xy" for name, value in (
        ("color", MUTED), ("labelcolor", INK), ("labelsize", SMALL), ("major.size", 2), ("major.width", 0.6),
        ("major.pad", 2),
    )},
}  # fmt: skip
_DRAWING = threading.RLock()  # matplotlib's settings are shared by all threads.
_PIECE = re.compile(r"[/_-]*[^ /_-]+[/_-]* ?|.")  # Up to a place where a line may break.


class Fonts(NamedTuple):
    """The families that draw some text, and its characters that no installed font has."""

    families: tuple[str, ...] = _FAMILIES
    lacking: str = ""


@contextmanager
def styled(fonts: Fonts) -> Iterator[None]:
    """The same figure whatever the user's own matplotlib settings."""
    settings: list[str | Json] = ["default", _SETTINGS, {"font.family": list(fonts.families)}]
    with _DRAWING, matplotlib.style.context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `Fonts.lacking` tells of these.
        yield


def fonts_for(text: str) -> Fonts:
    """The usual fonts, and then any installed ones that have the characters which those lack."""
    families = list(_FAMILIES)
    with styled(Fonts()):
        lacking = {each for each in text if each.isprintable()} - _characters(findfont(_FAMILIES[1]))
        for font in sorted(fontManager.ttflist, key=lambda font: font.name) if lacking else ():
            is_regular = font.style == "normal" and font.weight == 400 and not font.name.startswith("Last Resort")
            if is_regular and (found := lacking & _characters(findfont(FontProperties(family=[font.name])))):
                families.append(font.name)
                lacking -= found
            if not lacking:
                break
    return Fonts(tuple(families), "".join(sorted(lacking)))


@lru_cache(maxsize=16)
def _characters(font: str) -> frozenset[str]:
    return frozenset(map(chr, get_font(font).get_charmap()))


def width_of(text: str, size: float = TEXT, bold: bool = False) -> float:
    """The width of a text's longest line."""
    families = tuple(matplotlib.rcParams["font.family"])
    return max(sum(_advance(each, bold, families) for each in line) for line in text.split("\n")) * size / 72


@cache
def _advance(character: str, bold: bool, families: tuple[str, ...]) -> float:
    """How far a character moves the pen, as a share of the type's size."""
    font = FontProperties(family=list(families), size=100, weight="bold" if bold else "normal")
    around, bare = (
        text_to_path.get_text_width_height_descent(text, font, False)[0] for text in (f"|{character}|", "||")
    )
    return (around - bare) / 100


def height_of(text: str, size: float = TEXT) -> float:
    return (text.count("\n") + 1) * size * 1.2 / 72 if text else 0


def wrapped(text: str, width: float, size: float = TEXT, bold: bool = False) -> str:
    """The whole text, on as many lines as it needs. Only a word that no line could hold is broken."""
    lines, used = [""], 0.0
    for word in _PIECE.findall(" ".join(wording.visible(text).split())):
        for piece in word if width_of(word.rstrip(), size, bold) > width else [word]:
            if lines[-1] and used + width_of(piece.rstrip(), size, bold) > width + 1e-6:
                lines.append("")
                used = 0
            lines[-1] += piece
            used += width_of(piece, size, bold)
    return "\n".join(line.strip() for line in lines)
