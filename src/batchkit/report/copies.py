"""Replicates that are copies of one another, as when a server ignores the temperature."""

from collections.abc import Iterator, Sequence
from functools import partial
from hashlib import blake2b

import polars as pl

from batchkit.measures.columns import looked_up, rows_in
from batchkit.measures.conversations import IS_ANSWERED, SPOT, Conversations
from batchkit.measures.series import origin
from batchkit.store import frames
from batchkit.store.transaction import Tx

_LONG = 120  # Characters. Shorter replies are often the same by chance.
_MOST = 0.5
_NODE = pl.col("call") // frames.REPLICATES
_IS_COPY = pl.struct("cell", _NODE, "digest").is_duplicated()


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
        turns = conversations.turns.filter(IS_ANSWERED, "generated").select(*SPOT, "cell", "call")
        turns = rows_in(turns, cells, "cell")
        revision, wanted = conversations.revision, turns.select("call").unique()
        digests = revision.cache.rows("digests of replies", wanted, partial(_digests, revision.tx), key=["call"])
        self._replies.append(looked_up(turns, digests, ["call"]))
        self._cells.append(cells)

    def histories(self) -> pl.DataFrame | None:
        """The spots at which replicates do not vary as samples would, or None if there are none.

        Those are the turns at which most replies are long copies, and every turn of a cell whose replicates are all the
        same, if one reply is long. Spots have the same `history` if their replicates agree in every reply up to there.
        """
        if not self._replies:
            return None
        replies = pl.concat(self._replies).with_columns(is_copy=_IS_COPY & pl.col("is_long"), node=_NODE)
        if not replies["is_copy"].any():
            return None
        replies = replies.with_columns(variants=pl.col("digest").n_unique().over("cell", "node"))
        is_crowded = pl.col("is_copy").mean().over("cell", "node") > _MOST
        is_uniform = ((pl.col("variants").max() == 1) & pl.col("is_copy").any()).over("cell")
        so_far = (pl.col("digest") // 2**20).cum_sum().over("conversation")
        found = replies.with_columns(history=origin("node", so_far)).filter(is_crowded | is_uniform)
        return None if found.is_empty() else found.select(*SPOT, "history")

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
        for model, copies, total, _ in models.filter(pl.col("of_cell") > _MOST).sort("model").iter_rows():
            yield (
                f"Replicates of {model} are identical: {copies:,} of its {total:,} long replies are word for word "
                "those of another replicate. Its temperature may be 0, or ignored by its server. Copies add no "
                "evidence, so intervals over them are too narrow, and a hypothesis counts them once."
            )

    def _compared(self) -> pl.DataFrame:
        replies = pl.concat(self._replies).filter("is_long")
        return replies.with_columns(is_copy=_IS_COPY).join(pl.concat(self._cells).unique("cell"), on="cell")


def _digests(tx: Tx, wanted: pl.DataFrame) -> pl.DataFrame:
    """A number that stands for each call's reply, and whether the reply is long."""
    rows = []
    for piece in frames.by_text_size(tx, wanted):
        for call, said in frames.texts_of(tx, piece["call"].to_list()).items():
            digest = blake2b(said.reply.encode(errors="replace"), digest_size=8).digest()
            rows.append((call, int.from_bytes(digest), len(said.reply) >= _LONG))
    return pl.DataFrame(rows, {"call": pl.Int64, "digest": pl.UInt64, "is_long": pl.Boolean}, orient="row")
