"""A report, laid out for a terminal."""

from collections.abc import Iterable, Iterator

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from batchkit.api.presentation import grouping, layout, shapes, wording
from batchkit.cli import terminal
from batchkit.cli.terminal import plain, table
from batchkit.cli.views import SIMULATED
from batchkit.units import counted, usd

_VERDICTS = {"pass": "bold green", "fail": "bold red"}
_ROWS = 60
_WIDTH = 120
_BARS = " ▁▂▃▄▅▆▇█"


def console() -> Console:
    """Standard output, no wider than tables are easy to read at."""
    made = terminal.console()
    made.width = min(made.width, _WIDTH)
    return made


def first_table(made: shapes.Report, width: int) -> Group:
    return Group(*(_section(made["analyses"][0], width) if made["analyses"] else ()))


def report(made: shapes.Report, width: int) -> Group:
    return Group(*_report(made, width))


def _report(made: shapes.Report, width: int) -> Iterator[RenderableType]:
    yield plain(f"{made['study']}, revision {made['revision']}", "bold")
    if made["simulated"]:
        yield plain(SIMULATED, "yellow")
    yield from (plain(warning, "bold yellow") for warning in made["warnings"])
    if made["hypotheses"]:
        yield _heading("Hypotheses")
    for hypothesis in made["hypotheses"]:
        yield from _hypothesis(hypothesis)
    if made["hypotheses_tested"]:
        yield plain(wording.correction(made))
    notes = [note for note in made["notes"] if note not in made["warnings"]]
    if notes:
        yield _heading("Notes")
    yield from (plain(note, "yellow") for note in notes)
    for analysis in made["analyses"]:
        yield from _section(analysis, width)
    yield _heading("Data quality")
    yield from _quality(made["quality"])
    yield _heading("Provenance")
    yield from _provenance(made["provenance"])


def _section(analysis: shapes.AnalysisReport, width: int) -> Iterator[RenderableType]:
    yield _heading(analysis["title"] or analysis["label"] or analysis["name"])
    yield plain(analysis["of"], "dim")
    yield from _analysis(analysis, width) if analysis["rows"] else [plain("No conversation has this.")]
    yield from (plain(note, "yellow") for note in analysis["notes"])


def _heading(text: str) -> Text:
    return plain(f"\n{text}", "bold cyan")


def _hypothesis(found: shapes.HypothesisReport) -> Iterator[RenderableType]:
    verdict = plain(found["verdict"].replace("_", " ").upper(), _VERDICTS.get(found["verdict"], "bold yellow"))
    change = plain(f"  {found['change'].upper()} AFTER DATA ARRIVED" if found["change"] else "", "bold red")
    yield Text.assemble(verdict, "  ", plain(found["title"] or found["name"], "bold"), change)
    lines = [plain(found["claim"]), *_finding(found), *(plain(note, "yellow") for note in found["notes"])]
    lines.append(plain(f"First stated {wording.moment(found['frozen_at'])}", "dim"))
    lines += [plain(wording.event(event)) for event in found["history"]]
    if (original := found["original"]) and found["change"] != "removed":
        lines.append(plain(f"Original: {original['verdict'].upper()}  {original['claim']}", "bold"))
        lines += _finding(original)
    yield Padding(Group(*lines), (0, 0, 1, 2), expand=False)


def _finding(decided: shapes.ShownVerdict) -> list[Text]:
    return [plain(line) for line in (wording.finding(decided), wording.grounds(decided)) if line]


def _analysis(analysis: shapes.AnalysisReport, width: int) -> Iterator[RenderableType]:
    laid = layout.lay_out(analysis)
    if analysis["figure"] == "curve" and len(analysis["rows"]) > _ROWS:
        yield from _curves(analysis, laid.crosstabs[0])
        return
    columns, bins = laid.without(layout.Role.SIDE), laid.of(layout.Role.BIN)
    if bins and sum(len(column.heading) + 3 for column in bins) >= width // 2:
        first = columns.index(bins[0])
        columns[first : first + len(bins)] = [_folded(bins)]
    yield _drawn([column for column in columns if not (column.role is layout.Role.MISSING and column.is_empty)])
    if analysis["figure"] == "matrix":
        for counts in laid.crosstabs:
            yield plain(f"\n{counts.caption}")
            lines = [(*labels, *(cell.text if cell else "" for cell in cells)) for labels, cells in counts.lines]
            yield table((*counts.corner, *counts.headings), lines)


def _folded(bins: list[layout.Column]) -> layout.Column:
    """A histogram's bins as one column, where they would not fit side by side."""
    cells = []
    for own in zip(*(column.cells for column in bins), strict=True):
        counts = [f"{column.heading}: {cell.text}" for column, cell in zip(bins, own, strict=True) if cell.value]
        cells.append(layout.TableCell("\n".join(counts)))
    return layout.Column(layout.Role.LIST, "counts", cells)


def _drawn(columns: list[layout.Column]) -> RenderableType:
    """Figures are never folded; names and reasons give way."""
    texts = ([f"{cell.text} sampled" if cell.sampled else cell.text for cell in column.cells] for column in columns)
    made = table(map(_column_heading, columns), zip(*texts, strict=True), left=0)
    made.padding = (0, 1, 0, 0)
    for drawn, column in zip(made.columns, columns, strict=True):
        if column.role in (layout.Role.GROUP, layout.Role.LIST, layout.Role.MISSING):
            drawn.justify = "left"
        else:
            drawn.no_wrap = True
    return made


def _column_heading(column: layout.Column) -> str:
    if column.role in (layout.Role.GROUP, layout.Role.BIN, layout.Role.SIZE):  # Their letter case has a meaning.
        return column.heading
    return column.heading.capitalize()


def _curves(analysis: shapes.AnalysisReport, curves: layout.Crosstab) -> Iterator[RenderableType]:
    """Many curves, each as a line of bars."""
    known = [row["estimate"] for row in analysis["rows"] if row["estimate"] is not None] or [0]
    low, high = min(known), max(known)

    def bar(point: layout.TableCell) -> str:
        if not isinstance(point.value, float):
            return "·"
        return _BARS[1 + round((point.value - low) / (high - low or 1) * 7)]

    def column(role: layout.Role, heading: str, texts: Iterable[str]) -> layout.Column:
        return layout.Column(role, heading, [layout.TableCell(text) for text in texts])

    points = [[cell for cell in cells if cell] or [layout.TableCell("-")] for _, cells in curves.lines]
    rows = grouping.grouped(analysis["rows"], grouping.without(analysis["by"], "turn")).values()
    columns = [
        column(layout.Role.GROUP, name, (labels[index] for labels, _ in curves.lines))
        for index, name in enumerate(curves.corner)
    ]
    columns += [
        column(layout.Role.LIST, "by turn", ("".join(map(bar, own)) for own in points)),
        column(layout.Role.FIGURE, "first", (own[0].text for own in points)),
        column(layout.Role.FIGURE, "last", (own[-1].text for own in points)),
        column(layout.Role.SIZE, "n", (f"{sum(row['n'] for row in own):,}" for own in rows)),
        column(layout.Role.MISSING, "missing", (f"{grouping.absent(own):,}" for own in rows)),
    ]
    yield _drawn(columns)
    span = wording.span(low, high, analysis["share"], bool(analysis["difference"]))
    yield plain(f"Bars run from {span}. --json has each turn's interval and its reasons for missing values.", "dim")


def _quality(quality: shapes.Quality) -> Iterator[RenderableType]:
    rows = quality["rows"]
    troubled = [row for row in rows if wording.troubles([row])]
    conversations = counted(sum(row["conversations"] for row in rows), "conversation")
    turns = counted(sum(row["turns"] for row in rows), "turn")
    whole = f"{len(rows) - len(troubled):,} of {counted(len(rows), 'group')} by {wording.grouped_by(quality)}"
    yield plain(f"{conversations}, {turns}. Every reply is whole in {whole}.")
    for stop in quality["stops"]:
        yield plain(f"{counted(stop['conversations'], 'conversation')} stopped: {stop['cause']}")
    if troubled:
        yield _drawn(layout.lay_out_quality(quality, troubled).columns)


def _provenance(provenance: shapes.Provenance) -> Iterator[RenderableType]:
    for each in provenance["revisions"]:
        size = counted(each["conversations"], "conversation") + (" (a pilot)" if each["pilot"] else "")
        at = wording.moment(each["at"])
        yield plain(f"Revision {each['revision']}: {at}, {size}, batchkit {each['version']}")
    rows = [
        (
            m["requested"],
            wording.label(m["served"]) + (f", by {m['served_by']}" if m["served_by"] else ""),
            m["revision"],
            f"{m['replies']:,}",
        )
        for m in provenance["models"]
    ]
    yield table(("Requested", "Served", "Revision", "Replies"), rows, left=2)
    yield plain(f"Cost: {usd(provenance['cost_usd'])}")
