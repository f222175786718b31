"""A report's values as people read them, in the terminal, on a page and in a figure."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import cast

from batchkit.report.shapes import (
    AnalysisReport,
    Bin,
    Change,
    DifferenceSide,
    Estimated,
    Figures,
    HypothesisReport,
    QualityRow,
    Report,
    ShownReading,
    ShownVerdict,
)
from batchkit.units import counted, utc_time

# The finishes that are not ordinary, each with the word for it.
FINISHES = {"length": "truncated", "refusal": "refused", "blocked": "blocked", "empty": "empty"}
TROUBLES = ("stopped", "failed", "running", "truncated", "refused", "blocked", "empty", "history_dropped", "identical")
# What would be unseen, would reorder the text around it, or is not allowed in XML.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

_WORD = r'"[\w./-]+"'
# A comparison with plain levels. Any other quotation is matched too, so that what it holds is left alone.
_LEVELS = re.compile(rf' (==|!=|not in|in) ({_WORD}|\[{_WORD}(?:, {_WORD})*\])|"(?:\\.|[^"\\])*"|\'[^\']*\'')
_VERBS = {"==": "is", "!=": "is not", "in": "is one of", "not in": "is none of"}
_METHODS = {
    "t": "Student's t",
    "welch": "Welch's t",
    "wilson": "Wilson's score",
    "newcombe": "Newcombe's hybrid score",
    "bootstrap": "the bootstrap",
    "bradley-terry": "a Bradley-Terry fit",
}


def visible(text: str) -> str:
    """Control characters are shown by their numbers."""
    return _UNSEEN.sub(lambda found: f"[U+{ord(found[0]):04X}]", text.replace("\r\n", "\n"))


def number(value: float | None, share: bool = False) -> str:
    if value is None:
        return "-"
    return f"{value:.1%}" if share else f"{value:.2g}" if 0 < abs(value) < 0.01 else f"{value:,.2f}"


def interval(row: Figures | Bin, share: bool) -> str:
    return "-" if row["low"] is None else f"{number(row['low'], share)} to {number(row['high'], share)}"


def missing(row: Figures) -> str:
    """A row's missing observations by reason, for each of its sides and models."""
    if not row["missing"]:
        return ""
    parts = []
    for side in cast(Estimated, row).get("sides") or [cast(DifferenceSide, row)]:
        lacking = {model: own for model, own in side.get("models", {}).items() if own["missing"]}
        for model, own in (lacking or {"": side}).items():
            whose = ", ".join(filter(None, (side.get("level"), model)))
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in own["missing"].items()) or "none"
            parts.append(f"{whose}: {reasons}" if whose else reasons)
    return "; ".join(parts) + (" (uneven)" if cast(Estimated, row).get("missing_differs") else "")


def label(value: object) -> str:
    return "-" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def title(named: AnalysisReport | HypothesisReport) -> str:
    """Of an analysis or a hypothesis. Without one, its name is spelled as words."""
    name = named["name"].replace("_", " ")
    return str(named["title"] or name[:1].upper() + name[1:])


def in_words(described: str) -> str:
    """`tone == "warm"` reads as `tone is warm`. The rest of an expression stays as it was written."""

    def spelled(found: re.Match[str]) -> str:
        if not found[1] or found[1].endswith("in") != found[2].startswith("["):
            return found[0]
        return f" {_VERBS[found[1]]} " + found[2].translate(str.maketrans("[]", "()", '"'))

    return _LEVELS.sub(spelled, described)


def method(name: str) -> str:
    if name in _METHODS:
        return _METHODS[name]
    variant, _, plain = name.rpartition("-")
    words = variant.replace("cluster", "clustered").replace("bounded", "fitted to the scale").replace("-", ", ")
    return _METHODS.get(plain, plain) + (f" ({words})" if words else "")


def count_of(row: QualityRow, name: str) -> int:
    """One of the counts of data quality, by its key."""
    return cast(dict[str, int], row)[name]


def troubles(rows: Sequence[QualityRow]) -> list[str]:
    """The troubles that any of these rows has."""
    return [name for name in TROUBLES if any(count_of(row, name) for row in rows)]


def finding(decided: ShownVerdict) -> str:
    """A hypothesis's figures in one line."""
    return result(decided, decided["unit"], decided["share"])


def grounds(decided: ShownVerdict) -> str:
    """What stands beside a verdict: the estimate's own, and why it is inconclusive or how it fares when corrected."""
    if decided["by_estimate"] not in ("pass", "fail"):
        return ""
    lost = (
        "It does not survive the correction for several hypotheses." if decided["survives_correction"] is False else ""
    )
    return f"By the estimate alone: {decided['by_estimate']}. {decided['reason'] or lost}".rstrip()


def correction(report: Report) -> str:
    """How many hypotheses were tested, and which verdicts survive a correction for that."""
    count = report["hypotheses_tested"]
    if count < 2:
        return "1 hypothesis was tested, so there is nothing to correct for." if count else ""
    survivors = ", ".join(each["name"] for each in report["hypotheses"] if each["survives_correction"])
    return f"{count:,} hypotheses were tested. Verdicts that survive Holm's correction for that: {survivors or 'none'}."


def result(found: Figures, unit: str | None, share: bool) -> str:
    """A row in one line."""
    figure = f"{number(found['estimate'], share)} (95% interval {interval(found, share)})"
    units = f" in {counted(found['units'], unit or '')}" if found["units"] != found["n"] else ""
    return f"{figure}, n = {found['n']:,}{units}; missing: {missing(found) or 'none'}"


def event(change: Change) -> str:
    """What a revision did to a hypothesis."""
    parts = f" ({', '.join(change['parts'])})" if change["parts"] else ""
    at = utc_time(datetime.fromisoformat(change["at"]).timestamp())
    when = f"{at}, {'after' if change['after_data'] else 'before'} data arrived"
    return f"{change['change'].capitalize()}{parts} in revision {change['revision']}, {when}"


def judges_words(readings: Sequence[ShownReading]) -> list[str | None]:
    """What to show of the judge's answer beside each reading. The criteria of a rubric share one, after the last."""
    last = {(each["measure"].partition(".")[0], each["judge"], each["repeat"]): each for each in readings}
    shown = {id(each) for each in last.values()}
    return [each["explanation"] or each["raw"] if id(each) in shown else None for each in readings]
