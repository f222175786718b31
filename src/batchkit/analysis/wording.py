"""A report's values as people read them, in the terminal, on a page and in a figure."""

import re
from typing import Any

from batchkit.jsonio import Json
from batchkit.units import counted

TROUBLES = ("stopped", "failed", "running", "truncated", "refused", "blocked", "empty")
# What would be unseen, would reorder the text around it, or is not allowed in XML.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Control characters are shown by their numbers."""
    return _UNSEEN.sub(lambda found: f"[U+{ord(found[0]):04X}]", text.replace("\r\n", "\n"))


def number(value: float | None, share: bool = False) -> str:
    if value is None:
        return "-"
    return f"{value:.1%}" if share else f"{value:.2g}" if 0 < abs(value) < 0.01 else f"{value:,.2f}"


def interval(row: Json, share: bool) -> str:
    return "-" if row["low"] is None else f"{number(row['low'], share)} to {number(row['high'], share)}"


def missing(row: Json) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in row["missing"].items())


def label(value: Any) -> str:
    return "-" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def result(found: Json, share: bool | None = None) -> str:
    """A row in one line. A hypothesis says itself whether it is a share."""
    share = found["share"] if share is None else share
    figure = f"{number(found['estimate'], share)} (95% interval {interval(found, share)})"
    units = f" in {counted(found['units'], found['unit'])}" if found["units"] != found["n"] else ""
    return f"{figure}, n = {found['n']:,}{units}; missing: {missing(found) or 'none'}"


def event(change: Json) -> str:
    """What a revision did to a hypothesis."""
    parts = f" ({', '.join(change['parts'])})" if change["parts"] else ""
    when = f"{change['at']}, {'after' if change['after_data'] else 'before'} data arrived"
    return f"{change['change'].capitalize()}{parts} in revision {change['revision']}, {when}"
