"""A report's values as people read them, in the terminal, on a page and in a figure."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import cast

from batchkit.report.shapes import (
    AnalysisReport,
    Bin,
    CaptionedTable,
    Change,
    DifferenceSide,
    Estimated,
    Figures,
    HypothesisReport,
    Quality,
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


def number(value: float | None, share: bool = False, difference: bool = False) -> str:
    """A difference of shares is in percentage points."""
    if value is None:
        return "-"
    if share and difference:
        return f"{value * 100:z.1f} points"
    return f"{value:.1%}" if share else f"{value:.2g}" if 0 < abs(value) < 0.01 else f"{value:,.2f}"


def interval(row: Figures | Bin, share: bool) -> str:
    return "-" if row["low"] is None else span(row["low"], row["high"], share, "sides" in row)


def span(low: float | None, high: float | None, share: bool, difference: bool) -> str:
    return f"{number(low, share, difference).removesuffix(' points')} to {number(high, share, difference)}"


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


def plain(value: object) -> str:
    """A value as a grid would spell it: a whole number has no decimals."""
    return label(int(value) if isinstance(value, float) and value.is_integer() else value)


def spelled(name: str) -> str:
    """A name such as `first_turn` as words."""
    words = name.replace("_", " ").replace("-", " ").replace(".", ": ")
    return words[:1].upper() + words[1:]


def title(named: AnalysisReport | HypothesisReport) -> str:
    """Of an analysis or a hypothesis. Without a title or a label, its name is spelled as words."""
    return str(named["title"] or named.get("label") or spelled(named["name"]))


def named(words: Mapping[str, str], value: object) -> str:
    """A value, by the words that the grid gives it if there are any. A number keeps its digits."""
    given = words.get(plain(value))
    if given and type(value) in (int, float):
        return f"{plain(value)} ({given})"
    return given or label(value)


def heading(table: CaptionedTable | Quality, name: str) -> str:
    """What heads the column of one of a table's `by`: its label, or else the name that filters know it by."""
    return table["names"][name]["label"] or name


def with_level(label: str, name: str, level: str) -> str:
    """A level after its factor: "tone warm", or by a label "Tone of voice: warm"."""
    return f"{label}: {level}" if label else f"{name} {level}"


def title_of(table: CaptionedTable, name: str) -> str:
    """One of a table's `by`, always in words."""
    return table["names"][name]["title"]


def level(table: CaptionedTable | Quality, name: str, value: object) -> str:
    """A value of one of a table's `by`."""
    return named(table["names"][name]["values"], value)


def group(table: CaptionedTable, names: Sequence[str], values: Sequence[object]) -> str:
    """Some levels, each with its factor: "Model: mini, Tone: warm"."""
    pairs = zip(names, values, strict=True)
    return ", ".join(f"{title_of(table, name)}: {level(table, name, value)}" for name, value in pairs)


def grouped_by(quality: Quality) -> str:
    """What tells the rows of data quality apart. They are not cells, since they pool the items of a data file."""
    return ", ".join(heading(quality, name) for name in quality["by"])


def claim(table: CaptionedTable, bounds: Mapping[str, float]) -> str:
    """A hypothesis in words."""
    unit = "" if not table["share"] else " percentage points" if table["difference"] else "%"
    factor = 100 if table["share"] else 1
    wanted = " and ".join(f"{name.replace('_', ' ')} {bound * factor:g}{unit}" for name, bound in bounds.items())
    return f"{table['caption']['description']} Predicted: {wanted}."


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
    bounds = "no interval" if found["low"] is None else f"95% interval {interval(found, share)}"
    figure = f"{number(found['estimate'], share, 'sides' in found)} ({bounds})"
    units = f" in {_units(found['units'], unit)}" if found["units"] != found["n"] else ""
    return f"{figure}, n = {found['n']:,}{units}; missing: {missing(found) or 'none'}"


def _units(count: int, unit: str | None) -> str:
    """A number of units. A factor's name may be any word, so it is not made plural."""
    if unit == "conversation":
        return counted(count, unit)
    return counted(count, "unit") + (f" ({unit})" if unit else "")


def moment(when: str | float) -> str:
    """A time, given in ISO form or in seconds since 1970."""
    return utc_time(datetime.fromisoformat(when).timestamp() if isinstance(when, str) else when)


def event(change: Change) -> str:
    """What a revision did to a hypothesis."""
    parts = f" ({', '.join(change['parts'])})" if change["parts"] else ""
    when = f"{moment(change['at'])}, {'after' if change['after_data'] else 'before'} data arrived"
    return f"{change['change'].capitalize()}{parts} in revision {change['revision']}, {when}"


def judges_words(readings: Sequence[ShownReading]) -> list[str | None]:
    """What to show of the judge's answer beside each reading. The criteria of a rubric share one, after the last."""
    last = {(each["measure"].partition(".")[0], each["judge"], each["repeat"]): each for each in readings}
    shown = {id(each) for each in last.values()}
    return [each["explanation"] or each["raw"] if id(each) in shown else None for each in readings]
