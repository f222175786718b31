"""Data quality: how each cell's conversations and turns ended."""

from collections import Counter
from typing import cast

import polars as pl

from batchkit.expr import writing
from batchkit.measures.columns import looked_up
from batchkit.measures.conversations import IS_ANSWERED, Conversations
from batchkit.measures.revision import Revision, level_column
from batchkit.report.captions import naming
from batchkit.report.copies import Copies
from batchkit.report.labels import Labels
from batchkit.report.shapes import Quality, QualityRow, StoppedConversations
from batchkit.report.wording import FINISHES
from batchkit.store import causes

STATES = ("done", "stopped", "failed", "running")
_NO_TEXT = "A reply had no text to continue from."
# Which answered turns each count is of.
OF_TURNS = {word: (pl.col("finish") == finish) & pl.col("generated") for finish, word in FINISHES.items()}
OF_TURNS["history_dropped"] = pl.col("history_dropped")


def designed_factors(revision: Revision) -> list[str]:
    """Those that make a row of a default table. Draws, and the items of a data file, are pooled."""
    return [name for name in revision.factors if name not in (*revision.design.tables, *revision.grid.draws)]


def stopped(conversations: Conversations) -> pl.DataFrame:
    """The conversations that stopped, each with its `cause`."""
    rows = conversations.states.filter(pl.col("state") == "stopped")
    errors = causes.errors(conversations.revision.tx, set(rows["held_at"]))
    found = [errors.get(call) or _NO_TEXT for call in rows["held_at"]]
    return rows.with_columns(cause=pl.Series(found, dtype=pl.String))


class QualityTable:
    """Takes in conversations, and then gives the counts. Each arm counts the turns of its trunk."""

    def __init__(self, revision: Revision) -> None:
        self.revision, self.by = revision, designed_factors(revision)
        self._columns = [level_column(name) for name in self.by]
        self.copies = Copies()
        self._counts: list[pl.DataFrame] = []
        self._stops: Counter[str] = Counter()

    def add(self, conversations: Conversations) -> None:
        self.copies.add(conversations, self._columns)
        states = conversations.states.group_by("cell", maintain_order=True).agg(
            conversations=pl.len(), **{state: (pl.col("state") == state).sum() for state in STATES}
        )
        answered = conversations.turns.select("cell", "finish", "history_dropped", "absent", "generated").filter(
            IS_ANSWERED
        )
        turns = answered.group_by("cell").agg(turns=pl.len(), **{name: held.sum() for name, held in OF_TURNS.items()})
        counts = looked_up(
            looked_up(conversations.cells.rows.select("cell", *self._columns), states, ["cell"]), turns, ["cell"]
        )
        self._counts.append(counts.drop("cell").group_by(self._columns, maintain_order=True).sum())
        self._stops.update(stopped(conversations)["cause"])

    def table(self, unread: dict[str, int]) -> Quality:
        rows, identical = [], self.copies.by_levels(self._columns)
        for counts in pl.concat(self._counts).group_by(self._columns, maintain_order=True).sum().iter_rows(named=True):
            levels = [counts.pop(column) for column in self._columns]
            counts["identical"] = identical.get(tuple(levels), 0)
            where = writing.all_of(map(writing.equals, self.by, levels))
            rows.append(cast(QualityRow, {"group": dict(zip(self.by, levels, strict=True)), **counts, "where": where}))
        models: list[object] = list(self.revision.design.level_names("model"))
        rows.sort(key=lambda row: models.index(row["group"]["model"]))
        stops = [StoppedConversations(cause=cause, conversations=count) for cause, count in self._stops.most_common()]
        names = {name: naming(Labels(self.revision.grid), name) for name in self.by}
        return {"by": self.by, "names": names, "rows": rows, "stops": stops, "unread": unread}
