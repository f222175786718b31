"""Which models answered a study's calls. The ledger is too large to read for each report, so its sums are kept."""

import sys

import polars as pl

from batchkit.measures.revision import Revision
from batchkit.store import provenance
from batchkit.store.provenance import Served

_RULE = "models that answered"
_GROUP = {
    "provider": pl.String,
    "model": pl.String,
    "served_model": pl.String,
    "served_by": pl.String,
    "revision": pl.Int64,
}
_SCHEMA = pl.Schema({**_GROUP, "replies": pl.Int64, "first_at": pl.Float64, "last_at": pl.Float64})


def served_models(revision: Revision) -> list[Served]:
    """The replies of the whole study, by the model that gave them and the revision that asked for them."""
    tx, study_id = revision.tx, revision.study.id
    unread, sums = _kept(revision)
    unsettled = provenance.first_unsettled_batch(tx, study_id)
    if unsettled > unread:
        sums = _with_batches(revision, sums, range(unread, unsettled))
        answered = provenance.answered_in(tx, study_id, range(unsettled))
        revision.cache.replace(_RULE, sums.select(pl.lit(unsettled).alias("unread"), pl.all(), answered=answered))
        unread = unsettled
    return [Served(*row) for row in _with_batches(revision, sums, range(unread, sys.maxsize)).iter_rows()]


def _kept(revision: Revision) -> tuple[int, pl.DataFrame]:
    """The first batch that the kept sums leave out, and those sums. A late reply to an earlier batch voids them."""
    kept = revision.cache.whole(_RULE)
    if kept is not None:
        unread, answered = kept["unread", "answered"].row(0)
        if answered == provenance.answered_in(revision.tx, revision.study.id, range(unread)):
            return unread, kept.select(_SCHEMA.names())
    return 0, _SCHEMA.to_frame()


def _with_batches(revision: Revision, sums: pl.DataFrame, batch_ids: range) -> pl.DataFrame:
    more = pl.DataFrame(provenance.served(revision.tx, revision.study.id, batch_ids), _SCHEMA, orient="row")
    groups = pl.concat([sums, more]).group_by(list(_GROUP))
    return groups.agg(pl.sum("replies"), pl.min("first_at"), pl.max("last_at")).sort(list(_GROUP))
