"""The members behind the counts of data quality, and behind failures."""

import polars as pl

from batchkit.errors import InputError
from batchkit.measures.columns import rows_in
from batchkit.measures.conversations import IS_ANSWERED
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.revision import level_column
from batchkit.report import quality, unread
from batchkit.report.copies import Copies
from batchkit.report.kept import KeptReadings
from batchkit.report.members import MEMBERS, Steps, as_members
from batchkit.report.selection import ANY_FAILURE, Number
from batchkit.report.wording import TROUBLES
from batchkit.store import failed_calls
from batchkit.store.frames import REPLICATES
from batchkit.suggestions import suggest

_COUNTS = ("conversations", "turns", "unread", *TROUBLES)


class QualityTrace:
    """Finds the conversations, turns or replies behind a count of data quality."""

    def __init__(self, readings: KeptReadings, number: Number) -> None:
        if number.name not in _COUNTS:
            raise InputError(f"Data quality has no count `{number.name}`.{suggest(number.name, _COUNTS)}")
        if unknown := number.row.keys() - set(readings.revision.factors):
            raise InputError(f"The study has no factor `{min(unknown)}`.")
        if number.name == "unread" and number.of not in [(name,) for name in unread.measures(readings.revision)]:
            raise InputError("Only a `number` or a `choice` of the study leaves replies unread.")
        self._readings, self._number = readings, number
        self.names: set[str] = set()
        of_conversations = number.name in ("conversations", *quality.STATES)
        self.unit = "conversation" if of_conversations else "reply" if number.name == "unread" else "turn"

    def members(self) -> Steps:
        parts, copies = [], Copies()
        for readings in self._readings:
            cells = readings.conversations.cells.rows
            for name, level in self._number.row.items():
                cells = cells.filter(pl.col(level_column(name)).eq_missing(pl.lit(level, pl.String)))
            if self._number.name == "identical":
                copies.add(readings.conversations, ["model"])
            parts.append(rows_in(self._counted(readings), cells, "cell"))
            yield readings.conversations.rows.height
        rows = pl.concat(parts)
        if self._number.name == "identical":
            rows = rows.join(copies.turns(), on=["cell", "call"], how="semi", maintain_order="left")
        if self._number.name == "unread":
            rows = rows.unique("call", keep="first", maintain_order=True)
        return as_members(rows)

    def _counted(self, readings: ConversationReadings) -> pl.DataFrame:
        conversations, name, of = readings.conversations, self._number.name, self._number.of
        if name == "conversations":
            return conversations.rows
        if name == "stopped":
            stopped = quality.stopped(conversations).rename({"cause": "note"})
            return stopped.filter(pl.col("note") == str(of[0])) if of else stopped
        if name in quality.STATES:
            return conversations.states.filter(pl.col("state") == name)
        if name == "unread":
            return unread.replies(readings, str(of[0]))
        turns = conversations.turns.filter(IS_ANSWERED, quality.OF_TURNS.get(name, pl.lit(True)))
        return turns.select("conversation", "at", "cell", "call")


def failures(readings: KeptReadings, like: str) -> Steps:
    """The failed calls, each in the first conversation that has it, with its error."""
    revision, parts = readings.revision, [MEMBERS.to_frame()]
    failed = failed_calls.with_nodes(revision.tx, revision.study.id, None if like == ANY_FAILURE else like)
    for chunk in readings:
        if failed.is_empty():
            break
        found = chunk.conversations.places.join(failed, on="node")
        found = found.with_columns(
            conversation=pl.col("cell") * REPLICATES + pl.col("replicate"),
            at=pl.when(~pl.col("kind").is_in(["forgotten", "comparison"])).then("at"),
            other=pl.col("other_cell") * REPLICATES + pl.col("replicate"),
            note="error",
        )
        found = rows_in(found, chunk.conversations.rows).sort("conversation", "position")
        parts.append(as_members(found.unique("call", keep="first", maintain_order=True)))
        failed = failed.join(found, on="call", how="anti")
        yield chunk.conversations.rows.height
    return pl.concat(parts)
