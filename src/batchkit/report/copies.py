"""Replicates that are copies of one another, as when a server ignores the temperature."""

from collections.abc import Iterator, Sequence
from functools import partial
from hashlib import blake2b

import polars as pl

from batchkit.measures.columns import looked_up, rows_in
from batchkit.measures.conversations import IS_ANSWERED, Conversations
from batchkit.store import frames
from batchkit.store.transaction import Tx

_LONG = 120  # Characters. Shorter replies are often the same by chance.


class Copies:
    """Takes in conversations, and counts the long replies that another replicate gave at the same turn."""

    def __init__(self) -> None:
        self._replies: list[pl.DataFrame] = []
        self._cells: list[pl.DataFrame] = []

    def add(self, conversations: Conversations, levels: Sequence[str]) -> None:
        """`levels` are the columns by which the counts will be grouped. `model` is among them."""
        cells = conversations.cells.rows.filter(pl.col("replicates") > 1).select("cell", *levels)
        if cells.is_empty():
            return
        turns = rows_in(conversations.turns.filter(IS_ANSWERED, "generated").select("cell", "call"), cells, "cell")
        revision, wanted = conversations.revision, turns.select("call").unique()
        digests = revision.cache.rows("digests", wanted, partial(_digests, revision.tx), key=["call"])
        long = looked_up(turns, digests, ["call"]).drop_nulls("digest")
        self._replies.append(long)
        self._cells.append(cells)

    def by_levels(self, levels: Sequence[str]) -> dict[tuple[str | None, ...], int]:
        """How many turns are such copies, for each combination of levels."""
        if not self._replies:
            return {}
        counts = self._compared().group_by(levels).agg(pl.col("is_copy").sum())
        return {row[:-1]: row[-1] for row in counts.iter_rows()}

    def turns(self) -> pl.DataFrame:
        """The `cell` and `call` of each turn that is such a copy."""
        if not self._replies:
            return pl.DataFrame(schema={"cell": pl.Int64, "call": pl.Int64})
        return self._compared().filter("is_copy").select("cell", "call")

    def warnings(self) -> Iterator[str]:
        """A warning for each model that has a cell in which most long replies are copies."""
        if not self._replies:
            return
        compared = self._compared().with_columns(of_cell=pl.col("is_copy").mean().over("cell")).unique("call")
        models = compared.group_by("model").agg(pl.col("is_copy").sum(), pl.len(), pl.col("of_cell").max())
        for model, copies, total, _ in models.filter(pl.col("of_cell") > 0.5).sort("model").iter_rows():
            yield (
                f"Replicates of {model} are identical: {copies:,} of its {total:,} long replies are word for word "
                "those of another replicate. Its temperature may be 0, or ignored by its server. Copies add no "
                "evidence, so intervals over them are too narrow."
            )

    def _compared(self) -> pl.DataFrame:
        replies = pl.concat(self._replies)
        is_copy = pl.struct("cell", pl.col("call") // frames.REPLICATES, "digest").is_duplicated()
        return replies.with_columns(is_copy=is_copy).join(pl.concat(self._cells).unique("cell"), on="cell")


def _digests(tx: Tx, wanted: pl.DataFrame) -> pl.DataFrame:
    """A number that stands for each call's reply, or null if the reply is short."""
    rows = []
    for piece in frames.by_text_size(tx, wanted):
        for call, said in frames.texts_of(tx, piece["call"].to_list()).items():
            digest = blake2b(said.reply.encode(errors="replace"), digest_size=8).digest()
            rows.append((call, int.from_bytes(digest) if len(said.reply) >= _LONG else None))
    return pl.DataFrame(rows, {"call": pl.Int64, "digest": pl.UInt64}, orient="row")
