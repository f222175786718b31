"""The members of a selection, as a frame."""

from collections.abc import Generator
from typing import Any

import polars as pl

from batchkit.expr.missing import Missing
from batchkit.report import wording

# A member is a conversation, perhaps at one turn, or with the `other` of a pair. `note` is its value, or its error.
MEMBERS = pl.Schema({"conversation": pl.Int64, "at": pl.Int32, "other": pl.Int64, "note": pl.String})

# Work that can be paused. It yields how many conversations it has just read, and returns the members that it found.
Steps = Generator[int, None, pl.DataFrame]


def as_members(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows with at least a `conversation`, in the columns of MEMBERS."""
    lacking = [pl.lit(None, kind).alias(name) for name, kind in MEMBERS.items() if name not in rows.columns]
    return rows.with_columns(lacking).select(MEMBERS.names()).cast(MEMBERS)


def noted(value: Any) -> str:
    """A value, or the reason for none, as a member's note."""
    if isinstance(value, tuple):
        return ", ".join(map(noted, value))
    if isinstance(value, Missing):
        return value.reason.replace("_", " ")
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else wording.label(value)
