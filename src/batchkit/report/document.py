"""The report as one HTML file. The dashboard shares its templates and styles."""

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from batchkit import units
from batchkit.domain.status import Status, activity_words
from batchkit.expr import writing
from batchkit.grid.writing import as_yaml
from batchkit.report import grouping, passages, typesetting, wording
from batchkit.report.files import Files, analyses_of, font_warning, sheets_of, stem
from batchkit.report.layout import Layout, lay_out, lay_out_quality
from batchkit.report.selection import Number, Part, Section
from batchkit.report.shapes import AnalysisReport, Report

if TYPE_CHECKING:
    from batchkit.report.appendix import Appendix
    from batchkit.report.drawing.sheet import Sheet

_ROWS = 2_000  # A browser slows down on longer tables. The CSV has every row.
_PIXELS = 120  # To an inch of a figure, on a screen with room for it.


@cache
def environment(*packages: str) -> Environment:
    """Everything that a template prints is escaped, and its control characters are made visible."""
    made = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "batchkit.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: wording.visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.globals |= {"wording": wording, "grouping": grouping, "writing": writing, "units": units}
    made.globals |= {"Number": Number, "Part": Part, "Section": Section}
    made.filters |= {"count": "{:,}".format, "usd": units.usd, "label": wording.label, "moment": wording.moment}
    made.filters["yaml"] = lambda grid: as_yaml(grid).decode()
    made.filters["with_code"] = _with_code
    made.globals |= {"passages": passages, "activity_words": activity_words}
    made.filters |= {"as_written": typesetting.as_written, "as_markdown": typesetting.as_markdown}
    made.filters |= {"isolated": typesetting.isolated, "direction": typesetting.direction}
    made.filters["json"] = lambda value, indent=None: json.dumps(value, indent=indent, ensure_ascii=False)
    return made


def _with_code(message: str) -> Markup:
    """A message of batchkit's, with what it quotes in backticks set as code."""
    escaped = str(escape(wording.visible(message)))  # Left as Markup, it would escape the tags that are put in.
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


class Image(NamedTuple):
    """One sheet of a figure. As an image it can run no script, and its ids and styles cannot meet the page's."""

    name: str
    address: str
    pixels: int


class ReportSection(AnalysisReport):
    """An analysis on the page, with its first rows and its figure, which `narrow` reshapes for a phone if need be."""

    layout: Layout
    images: list[Image]
    narrow: list[Image]
    font_warning: str


@dataclass
class Document:
    """Nothing is drawn until a page or a file needs it."""

    report: Report
    status: Status
    appendix: "Appendix | None" = None

    @cached_property
    def files(self) -> Files:
        """NAME.csv for each analysis, and NAME.svg and NAME.pdf for each that can be drawn."""
        return Files(self.report)

    @cached_property
    def sections(self) -> list[ReportSection]:
        return [_section(self.report, analysis) for analysis in analyses_of(self.report)]

    def html(self) -> str:
        return self.render("report.html", self.appendix.address if self.appendix else None)

    def numbers(self) -> list[Number]:
        """Every number on the page that has observations of the report's own revision behind it."""
        found: list[Number] = []

        def note(number: Number) -> str:
            if number.revision is None:
                found.append(number)
            return ""

        self.render("results.html", note)
        return found

    def render(
        self, template: str, transcripts: Callable[[Number], str] | None = None, download: str | None = None
    ) -> str:
        """`transcripts` gives the address of the observations behind a number, and `download` the files'."""
        links = {"transcripts": transcripts, "download": download, "appendix": self.appendix}
        quality = lay_out_quality(self.report["quality"], self.report["quality"]["rows"][:_ROWS])
        shown = {"report": self.report, "status": self.status, "sections": self.sections, "quality": quality}
        return environment().get_template(template).render(**shown, **links, most_rows=_ROWS)


def _section(report: Report, analysis: AnalysisReport) -> ReportSection:
    wide = sheets_of(report, analysis)
    narrow = sheets_of(report, analysis, narrow=True) if wide and not wide[0].frame.is_narrow else []
    return {
        **analysis,
        "layout": lay_out(analysis, _ROWS),
        "images": _images(analysis, wide),
        "narrow": _images(analysis, narrow),
        "font_warning": font_warning(analysis, wide),
    }


def _images(analysis: AnalysisReport, sheets: list["Sheet"]) -> list[Image]:
    """The page has an analysis's notes as text, so its images leave them out."""
    images = []
    for index, sheet in enumerate(sheets):
        (svg,) = sheet.render(["svg"], with_notes=False)
        address = "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
        images.append(Image(stem(analysis, index), address, round(sheet.frame.width * _PIXELS)))
    return images
