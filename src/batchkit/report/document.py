"""The report as one HTML file, with each figure as SVG and CSV. The dashboard shares its templates and styles."""

import base64
import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from batchkit import units
from batchkit.domain.status import Status, activity_words
from batchkit.expr import writing
from batchkit.report import export, grouping, passages, typesetting, wording
from batchkit.report.layout import Layout, lay_out, lay_out_quality
from batchkit.report.selection import Number, Part, Section
from batchkit.report.shapes import AnalysisReport, Report
from batchkit.report.tables import ExportedTable

_ROWS = 2_000  # A browser slows down on longer tables. The CSV has every row.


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
    made.filters |= {"count": "{:,}".format, "usd": units.usd, "label": wording.label, "moment": _moment}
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


def _moment(when: str | float) -> str:
    parsed = datetime.fromisoformat(when) if isinstance(when, str) else datetime.fromtimestamp(when, UTC)
    return f"{parsed:%Y-%m-%d %H:%M} UTC"


class ReportSection(AnalysisReport):
    """An analysis on the page, with its first rows and its figure in two widths."""

    layout: Layout
    image: str | None
    narrow: str | None


@dataclass
class Document:
    """`files` has NAME.csv for each analysis, and NAME.svg for each that can be drawn."""

    report: Report
    status: Status
    sections: list[ReportSection]
    files: dict[str, bytes]

    def html(self) -> str:
        return self.render("report.html")

    def render(
        self, template: str, transcripts: Callable[[Number], str] | None = None, download: str | None = None
    ) -> str:
        """`transcripts` gives the address of the observations behind a number, and `download` the files'."""
        links = {"transcripts": transcripts, "download": download}
        quality = lay_out_quality(self.report["quality"], self.report["quality"]["rows"][:_ROWS])
        return environment().get_template(template).render(**vars(self), **links, most_rows=_ROWS, quality=quality)


def document(report: Report, status: Status) -> Document:
    from batchkit.report import canvas, figures  # They load matplotlib, which takes a second.

    sections: list[ReportSection] = []
    files, simulated = {}, report["simulated"]
    unfinished = [] if report["complete"] else ["From a pilot." if report["pilot"] else "From an unfinished study."]
    for analysis in _analyses(report):
        name, sink = analysis["name"], io.BytesIO()
        export.write_csv(_table(analysis, simulated), sink)
        files[f"{name}.csv"] = sink.getvalue()
        if svg := figures.draw(analysis, simulated=simulated, notes=unfinished):
            files[f"{name}.svg"] = svg
        narrow = figures.draw(analysis, simulated=simulated, notes=unfinished, width=canvas.NARROW) if svg else None
        sections.append(
            {**analysis, "layout": lay_out(analysis, _ROWS), "image": _image(svg), "narrow": _image(narrow)}
        )
    return Document(report, status, sections, files)


def _image(svg: bytes | None) -> str | None:
    """As an image, a figure can run no script, and its ids and styles cannot meet those of the page."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode() if svg else None


def _analyses(report: Report) -> Iterator[AnalysisReport]:
    for analysis in report["analyses"]:
        yield analysis
        if pairwise := analysis.get("pairwise"):
            title = f"{wording.title(analysis)}, pair by pair"
            yield {**analysis, **pairwise, "name": f"{analysis['name']}+pairwise", "title": title}


def _table(analysis: AnalysisReport, simulated: bool) -> ExportedTable:
    """A line for each mark of the figure. A factor that shares a name with a column is called `by.NAME`."""
    marks = lay_out(analysis).marks
    own = list(dict.fromkeys(name for mark in marks for name in mark.values))
    about = {"simulated": simulated, "notes": " ".join(analysis["notes"])}
    by = [f"by.{name}" if name in (*own, *about) else name for name in analysis["by"]]
    rows = ((*mark.group, *map(mark.values.get, own), *about.values()) for mark in marks)
    return ExportedTable(dict.fromkeys([*by, *own, *about], object), rows)
