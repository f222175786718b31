"""A revision's cells, places and replies, read as columns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, LargeBinary, Select, Text, and_, cast, func, select, type_coerce

from batchkit.store import ids, loops
from batchkit.store.columns import AnyText, unescaped
from batchkit.store.exchanges import Exchanges
from batchkit.store.reply_text import ReplyText
from batchkit.store.tables import calls, cells, nodes, places, prompts, renders, replies
from batchkit.store.transaction import Tx

REPLICATES = ids.REPLICATES
_TEXT_AT_A_TIME = 8_000_000  # Bytes.
_FINAL = ("done", "silent")  # A verdict that is still being checked has an answer, but perhaps not its last.

CELLS = pl.Schema(
    {
        "cell": pl.Int64,
        "name": pl.String,
        "model": pl.String,
        "factors": pl.String,
        "replicates": pl.Int64,
        "replicates_before": pl.Int64,
    }
)
PLACES = pl.Schema(
    {
        "cell": pl.Int64,
        "position": pl.Int32,
        "kind": pl.String,  # turn (scripted ones too), forgotten, probe, judge, embedding or comparison.
        "name": pl.String,
        "at": pl.Int32,  # Its turn's position in the script, which also counts turns that were skipped.
        "node": pl.Int64,
        "shared": pl.Boolean,
        "generated": pl.Boolean,  # Whether it is a turn that the model writes, or wrote in an imported transcript.
        "judge": pl.String,
        "repeat": pl.Int32,
        "wording": pl.String,
        "other_cell": pl.Int64,
    }
)
OUTCOMES = pl.Schema({"call": pl.Int64, "state": pl.String, "finish": pl.String, "history_dropped": pl.Boolean})
_STEPS = pl.Schema([*OUTCOMES.items(), ("step", pl.Int32())])


def cell_ids(tx: Tx, study_id: int, revision: int) -> range:
    """The ids of a revision's cells, which follow one another in the grid's order."""
    own = (cells.c.study_id == study_id, cells.c.revision == revision)
    first, last = (tx.scalar(select(end(cells.c.id)).where(*own)) for end in (func.min, func.max))
    return range(first, last + 1) if first is not None else range(0)


def cells_named(tx: Tx, study_id: int, revision: int, name: str) -> list[int]:
    """The ids of a revision's cell of this name. Under `draws` it has one for each replicate."""
    own = (cells.c.study_id == study_id, cells.c.revision == revision, cells.c.name == name.replace("\0", ""))
    return [row[0] for row in tx.all(select(cells.c.id).where(*own).order_by(cells.c.replicates_before))]


def place_count(tx: Tx, cell_id: int) -> int:
    """How many calls one conversation of a cell has."""
    return int(tx.scalar(select(func.count()).where(places.c.cell_id == cell_id)))


def cells_of(tx: Tx, wanted: Collection[int]) -> pl.DataFrame:
    """These cells, as `CELLS`. Their factors are JSON."""
    chosen = (cells.c.id, cells.c.name, cells.c.model, type_coerce(cells.c.factors, Text), cells.c.replicates)
    query = select(*chosen, cells.c.replicates_before).where(tx.among(cells.c.id, wanted))
    return _frame(tx, query, CELLS).sort("cell")


def places_of(tx: Tx, wanted_cells: Collection[int]) -> pl.DataFrame:
    """The places of these cells, as `PLACES`."""
    query = select(
        places.c.cell_id,
        places.c.position,
        places.c.kind,
        places.c.name,
        places.c.turn,
        places.c.node_id,
        places.c.shared,
        nodes.c.kind.in_(("turn", "imported")),
        places.c.judge,
        places.c.repeat,
        places.c.wording,
        places.c.other_cell_id,
    )
    query = query.join(nodes, nodes.c.id == places.c.node_id).where(tx.among(places.c.cell_id, wanted_cells))
    return _frame(tx, query, PLACES).sort("cell", "position")


def repeated_places(tx: Tx, wanted_cells: Collection[int], shift: int) -> int | None:
    """How many places these cells have, or None unless the cells whose ids are less by `shift` have each one too."""
    twins = places.alias()
    is_twin = and_(
        twins.c.cell_id == places.c.cell_id - shift,
        twins.c.other_cell_id.is_not_distinct_from(places.c.other_cell_id - shift),
        *(
            twins.c[column.name].is_not_distinct_from(column) if column.nullable else twins.c[column.name] == column
            for column in places.columns
            if column.name not in ("cell_id", "other_cell_id")
        ),
    )
    query = select(func.count(), func.count(twins.c.cell_id)).select_from(places.outerjoin(twins, is_twin))
    ((own, repeated),) = tx.raw(query.where(tx.among(places.c.cell_id, wanted_cells)))
    return int(own) if own == repeated else None


def outcomes_of(tx: Tx, wanted_calls: Collection[int]) -> pl.DataFrame:
    """How these calls stand, as `OUTCOMES`. Only one that is answered has a `finish`."""
    dropped = type_coerce(replies.c.detail, Text).contains('"history_dropped":true', autoescape=True)
    answered = and_(replies.c.call_id == calls.c.id, calls.c.state.in_(_FINAL))
    query = select(calls.c.id, calls.c.state, replies.c.finish, dropped, replies.c.step).outerjoin(replies, answered)
    steps = _frame(tx, query.where(tx.among(calls.c.id, wanted_calls)), _STEPS)
    found = (
        steps.sort("call", "step")
        .group_by("call", maintain_order=True)
        .agg(pl.col("state", "finish").last(), pl.col("history_dropped").any())
    )
    if found.height == len(wanted_calls):
        return found
    later = loops.states_without_rows(tx, set(wanted_calls).difference(found["call"]))
    rows = [(call, state.value, None, False) for call, state in later.items()]
    return pl.concat([found, pl.DataFrame(rows, OUTCOMES, orient="row")])


def by_text_size(tx: Tx, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """A frame with the column `call`, in pieces whose replies take a few megabytes, however long each is."""
    size = _bytes_in(tx, replies.c.text) + func.coalesce(_bytes_in(tx, replies.c.detail), 0)
    total = tx.scalar(select(func.sum(size)).where(tx.among(replies.c.call_id, rows["call"].to_list()))) or 0
    if total <= _TEXT_AT_A_TIME or rows.height == 1:
        yield rows
        return
    for piece in rows.iter_slices(max(rows.height * _TEXT_AT_A_TIME // (2 * total), 1)):
        yield from by_text_size(tx, piece)


def _bytes_in(tx: Tx, text: ColumnElement[Any]) -> ColumnElement[int]:
    return func.octet_length(text) if tx.postgres else func.length(cast(text, LargeBinary))


def texts_of(tx: Tx, answered_calls: Collection[int], *, with_user: bool = False) -> Mapping[int, ReplyText]:
    """The replies of these calls. All but `reply` and `finish` need `with_user`, which is much slower."""
    if with_user:
        return _in_full(tx, answered_calls)
    steps, of_several_steps = _reply_steps(tx, answered_calls)
    return {call: ReplyText(unescaped(text), finish) for call, _, text, finish in steps} | of_several_steps


def replies_of(tx: Tx, answered_calls: Collection[int]) -> dict[int, str]:
    """Only the `reply` of `texts_of`, which is quicker."""
    steps, of_several_steps = _reply_steps(tx, answered_calls)
    found = {call: unescaped(text) for call, _, text, _ in steps}
    return found | {call: whole.reply for call, whole in of_several_steps.items()}


def _reply_steps(tx: Tx, answered_calls: Collection[int]) -> tuple[Sequence[tuple[Any, ...]], dict[int, ReplyText]]:
    """Each step's call, number, escaped text and finish; and in full, the replies that took several steps."""
    query = select(replies.c.call_id, replies.c.step, replies.c.text, replies.c.finish)
    steps = tx.raw(query.where(tx.among(replies.c.call_id, answered_calls)))
    return steps, _in_full(tx, {call for call, number, _, _ in steps if number})


def _in_full(tx: Tx, answered_calls: Collection[int]) -> dict[int, ReplyText]:
    exchanges = Exchanges(tx, answered_calls)
    return {call: ReplyText.of(exchanges[call]) for call in answered_calls}


def users_of(tx: Tx, answered_calls: Collection[int]) -> dict[int, str]:
    """Only the `user` of `texts_of`, in a quarter of the time."""
    query = (
        select(calls.c.id, func.coalesce(func.nullif(renders.c.text, ""), prompts.c.text))
        .join(nodes, nodes.c.id == calls.c.node_id)
        .join(prompts, prompts.c.id == nodes.c.prompt_id)
        .outerjoin(renders, renders.c.call_id == calls.c.id)
    )
    return {call: unescaped(text) for call, text in tx.raw(query.where(tx.among(calls.c.id, answered_calls)))}


def _frame(tx: Tx, query: Select[*tuple[Any, ...]], schema: pl.Schema) -> pl.DataFrame:
    """A query's rows, in no order."""
    columns = zip(schema.items(), tx.columns(query), strict=True)
    rows = pl.DataFrame([_column(name, dtype, values) for (name, dtype), values in columns])
    for name, column in zip(schema, query.selected_columns, strict=True):
        if isinstance(column.type, AnyText):
            texts = {text: column.type.process_result_value(text, None) for text in rows[name].drop_nulls().unique()}
            rows = rows.with_columns(pl.col(name).replace(texts))
    return rows


def _column(name: str, dtype: pl.DataType, values: list[Any]) -> pl.Series:
    return pl.Series(name, values, pl.Int8 if dtype == pl.Boolean else dtype).cast(dtype)


def vectors_of(tx: Tx, embedding_calls: Collection[int]) -> dict[int, bytes]:
    """The vectors of those of these calls that have one, as little-endian float32."""
    query = select(replies.c.call_id, replies.c.native).where(tx.among(replies.c.call_id, embedding_calls))
    return {call: vector for call, vector in tx.all(query) if vector}
