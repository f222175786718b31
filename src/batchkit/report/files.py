"""The files that go with a report: each analysis as CSV, and its figure as SVG and PDF."""

import io
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from batchkit.report import export, wording
from batchkit.report.layout import lay_out
from batchkit.report.selection import PAIRWISE
from batchkit.report.shapes import AnalysisReport, Report
from batchkit.report.tables import ExportedTable

if TYPE_CHECKING:
    from batchkit.report.drawing.sheet import Sheet

FORMATS = ("svg", "pdf")


class Files(Mapping[str, bytes]):
    """The files by name, after any `others`. Each is made when it is first asked for."""

    def __init__(self, report: Report, others: Mapping[str, bytes] | None = None) -> None:
        self._report, self._others = report, list(others or ())
        self._made = dict(others or {})

    @cached_property
    def _figures(self) -> dict[str, tuple[AnalysisReport, int]]:
        """For each sheet's name, its analysis and its place among that one's sheets."""
        return {
            stem(analysis, index): (analysis, index)
            for analysis in analyses_of(self._report)
            for index in range(len(sheets_of(self._report, analysis)))
        }

    def __iter__(self) -> Iterator[str]:
        yield from self._others
        yield from (f"{analysis['name']}.csv" for analysis in analyses_of(self._report))
        yield from (f"{name}.{kind}" for name in self._figures for kind in FORMATS)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, file: str) -> bytes:
        name, _, kind = file.rpartition(".")
        if kind == "csv":
            sink = io.BytesIO()
            export.write_csv(
                _table(self._report, {each["name"]: each for each in analyses_of(self._report)}[name]), sink
            )
            return sink.getvalue()
        if kind in FORMATS and file not in self._made:
            analysis, index = self._figures[name]
            drawn = sheets_of(self._report, analysis)[index].render(FORMATS)
            self._made |= {f"{name}.{each}": content for each, content in zip(FORMATS, drawn, strict=True)}
        return self._made[file]

    def warnings(self) -> list[str]:
        """A sentence for each figure whose PDF cannot show all of its text."""
        found = (font_warning(each, sheets_of(self._report, each)) for each in analyses_of(self._report))
        return [warning for warning in found if warning]


def analyses_of(report: Report) -> Iterator[AnalysisReport]:
    """The analyses, each followed by its table of pairs if it has one."""
    for analysis in report["analyses"]:
        yield analysis
        if pairwise := analysis.get("pairwise"):
            title = f"{wording.title(analysis)}, pair by pair"
            yield {**analysis, **pairwise, "name": analysis["name"] + PAIRWISE, "title": title}


def sheets_of(report: Report, analysis: AnalysisReport, narrow: bool = False) -> list["Sheet"]:
    """An analysis's figure for a journal's page, or for one column."""
    from batchkit.report.drawing import figure, sheet  # They load matplotlib, which takes a second.

    width = sheet.COLUMN if narrow else sheet.PAGE
    return figure.sheets(analysis, simulated=report["simulated"], caveats=_caveats(report), width=width)


def stem(analysis: AnalysisReport, index: int) -> str:
    """The name of a sheet's files."""
    return f"{analysis['name']}+{index + 1}" if index else analysis["name"]


def font_warning(analysis: AnalysisReport, sheets: list["Sheet"]) -> str:
    if not (sheets and (lacking := sheets[0].frame.fonts.lacking)):
        return ""
    return (
        f"No installed font has some characters of {analysis['name']}, such as {lacking[:5]}, so its PDF shows boxes "
        "for them. Install one that does and delete matplotlib's font cache, or use the SVG, which keeps the text."
    )


def _caveats(report: Report) -> list[str]:
    return [] if report["complete"] else ["From a pilot." if report["pilot"] else "From an unfinished study."]


def _table(report: Report, analysis: AnalysisReport) -> ExportedTable:
    """A line for each mark of the figure. A factor that shares a name with a column is called `by.NAME`."""
    marks = lay_out(analysis).marks
    own = list(dict.fromkeys(name for mark in marks for name in mark.values))
    notes = " ".join([*_caveats(report), *analysis["notes"]])
    about = {"simulated": report["simulated"], "notes": notes, "pilot": bool(report["pilot"])}
    by = [f"by.{name}" if name in (*own, *about) else name for name in analysis["by"]]
    rows = ((*mark.group, *map(mark.values.get, own), *about.values()) for mark in marks)
    return ExportedTable(dict.fromkeys([*by, *own, *about], object), rows)
