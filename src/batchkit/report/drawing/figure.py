"""An analysis as a figure, on as many sheets as it needs."""

import json
from collections.abc import Callable, Sequence

from batchkit.report import wording
from batchkit.report.drawing import curves, histograms, intervals, matrices
from batchkit.report.drawing.sheet import PAGE, Crowded, Frame, Sheet, numbered
from batchkit.report.drawing.style import fonts_for, styled
from batchkit.report.grouping import levels
from batchkit.report.shapes import AnalysisReport

SIMULATED = "SIMULATED: the replies are made up."
_LONGEST = 2_000  # Characters in a label. No sheet could hold more.
_KINDS: dict[str, Callable[[Frame, AnalysisReport, list[str]], list[Sheet]]] = {
    "intervals": intervals.sheets,
    "curve": curves.sheets,
    "histogram": histograms.sheets,
    "matrix": matrices.confusions,
    "pairwise": matrices.pairs,
}


def sheets(
    analysis: AnalysisReport, *, simulated: bool, caveats: Sequence[str] = (), width: float = PAGE
) -> list[Sheet]:
    """The sheets, none wider than `width`. There are none if there is nothing to draw, or too much."""
    rows = analysis["rows"]
    values = {name: levels(rows, name) for name in analysis["by"]}
    shown = [value for own in values.values() for value in own]
    shown += [value for row in rows for value in (*row.get("labels", ()), *(b["value"] for b in row.get("bins", ())))]
    if not any(row["n"] for row in rows) or any(len(str(value)) > _LONGEST for value in shown):
        return []
    # What is the same in every row is said once, under the title.
    fixed = [name for name, own in values.items() if len(own) == 1 and name != "turn"]
    said = [f"{wording.group(analysis, [name], values[name])}." for name in fixed]
    title = wording.title(analysis) + " (simulated)" * simulated
    description = " ".join([analysis["caption"]["description"], *said])
    notes = [note for note in analysis["notes"] if "`" not in note and "batchkit " not in note]  # Those are advice.
    fonts = fonts_for(json.dumps([title, shown, notes, analysis["caption"], analysis["names"]], ensure_ascii=False))
    frame = Frame(title, description, fonts, width, [*caveats, *[SIMULATED] * simulated], notes)
    with styled(fonts):
        try:
            return numbered(_KINDS[analysis["figure"]](frame, analysis, [name for name in values if name not in fixed]))
        except Crowded:
            return []
