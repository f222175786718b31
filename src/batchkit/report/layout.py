"""The report's tables as columns of cells: the one model that the terminal, the page and the CSV each draw."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import repeat
from typing import Literal

from batchkit.report import grouping, wording
from batchkit.report.selection import Number, Part, Section
from batchkit.report.shapes import AnalysisReport, Bin, DifferenceSide, Quality, QualityRow, TableRow, Value

_EXTRAS: tuple[Literal["chance", "range", "unanimous"], ...] = ("chance", "range", "unanimous")


class Role(StrEnum):
    """What a column holds. A view shows the roles that it has room for."""

    GROUP = "group"  # A level, or another value that tells the rows apart.
    SIDE = "side"  # The estimate at one level of a difference.
    BIN = "bin"  # The count in one bin of a histogram.
    ESTIMATE = "estimate"
    FIGURE = "figure"  # Any other number.
    LIST = "list"  # Several values in one cell.
    SIZE = "size"
    UNITS = "units"
    MISSING = "missing"


@dataclass(frozen=True)
class TableCell:
    """A value as people read it. `behind` names its observations, and `hint` gives it in full."""

    text: str
    value: Value = None
    behind: Number | None = None
    hint: str | None = None
    aside: str = ""  # Stands beside the text, in smaller type.
    sampled: bool = False
    missing: "TableCell | None" = None  # Where one cell stands for a row, the count of its missing observations.


@dataclass(frozen=True)
class Column:
    role: Role
    heading: str
    cells: list[TableCell]

    @property
    def is_empty(self) -> bool:
        return not any(cell.value for cell in self.cells)


@dataclass(frozen=True)
class Crosstab:
    """Cells by two keys. Each line has its labels, which `corner` heads, and a cell or a gap under each heading."""

    caption: str
    corner: list[str]
    headings: list[str]
    lines: list[tuple[list[str], list[TableCell | None]]]
    sampled: bool = False

    def split(self, most: int) -> Iterator["Crosstab"]:
        """The same cells in tables of at most so many columns, each with the lines' labels."""
        for start in range(0, len(self.headings), most):
            lines = [(labels, cells[start : start + most]) for labels, cells in self.lines]
            yield replace(self, headings=self.headings[start : start + most], lines=lines)


@dataclass(frozen=True)
class Mark:
    """One point, bar or tile of a figure, as a line of its CSV."""

    group: list[Value]
    values: dict[str, Value]


@dataclass(frozen=True)
class Layout:
    """A table, with a cell in each column for each row. Curves and matrices also have `crosstabs`."""

    columns: list[Column]
    crosstabs: list[Crosstab] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)

    def of(self, *roles: Role) -> list[Column]:
        """The columns with these roles."""
        return [column for column in self.columns if column.role in roles]

    def without(self, *roles: Role) -> list[Column]:
        return [column for column in self.columns if column.role not in roles]


def lay_out(table: AnalysisReport, most_rows: int | None = None) -> Layout:
    """An analysis, or only its first rows."""
    rows = table["rows"][:most_rows]
    if not rows:
        return Layout([])
    figures = _bins(table, rows) if table["figure"] == "histogram" else _estimates(table, rows)
    columns = [*_groups(table, rows), *figures, *_sizes(table, rows)]
    crosstabs = _CROSSTABS[table["figure"]](table, rows) if table["figure"] in _CROSSTABS else []
    return Layout(columns, list(crosstabs), [mark for row in rows for mark in _marks(row)])


def lay_out_quality(quality: Quality, rows: Sequence[QualityRow]) -> Layout:
    """Some rows of the table of data quality, with a column for each trouble that the study has had."""
    columns = list(_groups(quality, rows))
    for name in ("conversations", "turns", *wording.troubles(quality["rows"])):
        cells = []
        for row in rows:
            count = wording.count_of(row, name)
            cells.append(TableCell(f"{count:,}", count, Number(Section.QUALITY, name, row["group"]) if count else None))
        columns.append(Column(Role.FIGURE, name.replace("_", " "), cells))
    return Layout(columns)


def _groups(table: AnalysisReport | Quality, rows: Sequence[TableRow | QualityRow]) -> Iterator[Column]:
    for name in table["by"]:
        cells = [TableCell(wording.level(table, name, row["group"][name])) for row in rows]
        yield Column(Role.GROUP, wording.heading(table, name), cells)


def _behind(table: AnalysisReport, row: TableRow, count: int, part: Part = Part.VALUES, *of: Value) -> Number | None:
    """The name of a part of a row, unless it has no observations."""
    return Number(Section.ANALYSIS, table["name"], row["group"], part, of) if count else None


def _estimates(table: AnalysisReport, rows: Sequence[TableRow]) -> Iterator[Column]:
    share = table["share"]

    def number(row: TableRow, value: float | None, as_share: bool = share, difference: bool = False) -> TableCell:
        return TableCell(wording.number(value, as_share, difference), value, _behind(table, row, row["n"]))

    def side(row: TableRow, own: DifferenceSide) -> TableCell:
        behind, hint = _behind(table, row, own["n"], Part.SIDE, own["level"]), wording.result(own, row["unit"], share)
        return TableCell(wording.number(own["estimate"], share), own["estimate"], behind, hint)

    def differing(row: TableRow) -> TableCell:
        count = row["differing"]
        return TableCell(f"{count:,}", count, _behind(table, row, count, Part.DIFFERING))

    for index, first in enumerate(rows[0].get("sides", [])):
        (factor,) = table["difference"] or {}
        level = wording.level(table, factor, first["level"])
        yield Column(Role.SIDE, level, [side(row, row["sides"][index]) for row in rows])
    heading = "difference" if table["difference"] else "estimate"
    yield Column(Role.ESTIMATE, heading, [number(row, row["estimate"], difference="sides" in row) for row in rows])
    yield Column(Role.FIGURE, "95% interval", [TableCell(wording.interval(row, share)) for row in rows])
    for name in _EXTRAS:
        if any(row.get(name) is not None for row in rows):
            as_share = share or name != "range"
            yield Column(Role.FIGURE, name, [number(row, row.get(name), as_share, name == "range") for row in rows])
    if "differing" in rows[0]:
        yield Column(Role.FIGURE, "differing", [differing(row) for row in rows])


def _bins(table: AnalysisReport, rows: Sequence[TableRow]) -> Iterator[Column]:
    def count(row: TableRow, own: Bin) -> TableCell:
        if not own["count"]:
            return TableCell("0", 0)
        hint = f"{wording.number(own['share'], True)} (95% interval {wording.interval(own, True)})"
        behind = _behind(table, row, own["count"], Part.BIN, own["value"])
        return TableCell(f"{own['count']:,}", own["count"], behind, hint)

    for index, first in enumerate(rows[0]["bins"]):
        heading = wording.named(table["caption"]["values"], first["value"])
        yield Column(Role.BIN, heading, [count(row, row["bins"][index]) for row in rows])


def _sizes(table: AnalysisReport, rows: Sequence[TableRow]) -> Iterator[Column]:
    def size(row: TableRow) -> TableCell:
        aside = f"in {row['units']:,}" if row["n"] and row["units"] != row["n"] else ""
        behind = _behind(table, row, row["n"])
        return TableCell(f"{row['n']:,}", row["n"], behind, aside=aside, sampled=row.get("sampled", False))

    yield Column(Role.SIZE, "n", [size(row) for row in rows])
    if any(row["units"] != row["n"] for row in rows):
        yield Column(Role.UNITS, "units", [TableCell(f"{row['units']:,}", row["units"]) for row in rows])
    yield Column(Role.MISSING, "missing", [_missing(table, row, wording.missing(row)) for row in rows])


def _missing(table: AnalysisReport, row: TableRow, text: str) -> TableCell:
    count = grouping.absent([row])
    if "unrated" in row["missing"]:  # A link would show the rater whose replies are still to come.
        return TableCell(text, count)
    return TableCell(text, count, _behind(table, row, count, Part.MISSING))


def _point(table: AnalysisReport, row: TableRow | None) -> TableCell | None:
    """A row as one cell."""
    if row is None:
        return None
    text = wording.number(row["estimate"], table["share"], "sides" in row)
    hint = wording.result(row, row["unit"], table["share"])
    missing = _missing(table, row, f"{grouping.absent([row]):,}") if row["missing"] else None
    return TableCell(text, row["estimate"], _behind(table, row, row["n"]), hint, f"n {row['n']:,}", missing=missing)


def _labels(table: AnalysisReport, names: Iterable[str], values: Iterable[Value]) -> list[str]:
    """Each value as a level of its name."""
    return [wording.level(table, name, value) for name, value in zip(names, values, strict=False)]


def _curves(table: AnalysisReport, rows: Sequence[TableRow]) -> Iterator[Crosstab]:
    """A line for each curve, with the turns across."""
    by, turns = grouping.without(table["by"], "turn"), grouping.turns(rows)
    lines = []
    for key, own in grouping.grouped(rows, by).items():
        placed = {row["group"]["turn"]: row for row in own}
        lines.append((_labels(table, by, key), [_point(table, placed.get(turn)) for turn in turns]))
    corner = [wording.heading(table, name) for name in by]
    yield Crosstab("", corner, [f"turn {turn}" if turn == turns[0] else str(turn) for turn in turns], lines)


def _confusions(table: AnalysisReport, rows: Sequence[TableRow]) -> Iterator[Crosstab]:
    down, across = table["axes"]
    for row in rows:
        labels, lines = row["labels"], []
        for label, counts in zip(labels, row["counts"], strict=True):
            cells: list[TableCell | None] = []
            for other, count in zip(labels, counts, strict=True):
                cells.append(TableCell(f"{count:,}", count, _behind(table, row, count, Part.TILE, label, other)))
            lines.append((_labels(table, [down], [label]), cells))
        if labels:
            group = "".join(f"{level}. " for level in _labels(table, row["group"], row["group"].values()))
            caption = f"{group}Down: {wording.heading(table, down)}. Across: {wording.heading(table, across)}."
            yield Crosstab(caption, [""], _labels(table, repeat(across), labels), lines)


def _pairs(table: AnalysisReport, rows: Sequence[TableRow]) -> Iterator[Crosstab]:
    *by, name, _ = table["by"]
    for key, own in grouping.grouped(rows, by).items():
        order, square = grouping.square(own, name)
        lines = [
            (_labels(table, [name], [level]), [_point(table, row) for row in line])
            for level, line in zip(order, square, strict=True)
        ]
        sampled = any(row["sampled"] for row in own)
        caption = " · ".join(_labels(table, by, key))
        yield Crosstab(caption, ["row against column"], _labels(table, repeat(name), order), lines, sampled)


_CROSSTABS: dict[str, Callable[[AnalysisReport, Sequence[TableRow]], Iterator[Crosstab]]] = {
    "curve": _curves,
    "matrix": _confusions,
    "pairwise": _pairs,
}


def _marks(row: TableRow) -> Iterator[Mark]:
    """A mark for each bin or tile of a row, or else one for the row itself."""
    own: dict[str, Value] = {
        name: row[name]
        for name in (
            "estimate",
            "low",
            "high",
            "n",
            "units",
            "unit",
            "method",
            "sampled",
            "chance",
            "range",
            "unanimous",
        )
        if name in row
    }
    parts: list[dict[str, Value]] = []
    for each in row.get("bins", []):
        share: dict[str, Value] = {"estimate": each["share"], "low": each["low"], "high": each["high"]}
        parts.append({"value": each["value"], "count": each["count"], **share})
    for down, counts in zip(row.get("labels", []), row.get("counts", []), strict=True):
        for across, count in zip(row["labels"], counts, strict=True):
            parts.append({"down": down, "across": across, "count": count})
    missing: dict[str, Value] = {"missing": grouping.absent([row]), "missing_because": wording.missing(row)}
    for part in parts or [{}]:
        yield Mark(list(row["group"].values()), own | part | missing)
