"""Copying a study into another store, under ids of that store."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from sqlalchemy import ColumnElement, Integer, Table, exists, func, or_, select, update

from batchkit.domain.calls.gate import Gate
from batchkit.domain.states import ANSWERED
from batchkit.errors import PackError
from batchkit.store import ids, parts, studies, tables, transitions
from batchkit.store.columns import JsonText
from batchkit.store.packed_rows import ROWS_AT_A_TIME
from batchkit.store.parts import Part
from batchkit.store.transaction import Row, Tx

Renumber = Callable[[int], int]
_LAST_TIME = 1e11  # In the year 5138.


def only_study(tx: Tx) -> int:
    """The id of the one study in a store that was made from a pack. Raises PackError unless it hangs together."""
    found = tx.run(select(tables.studies.c.id).limit(2)).scalars().all()
    if len(found) != 1 or not 0 < found[0] <= ids.LAST_STUDY:
        raise PackError("it does not hold exactly one study")
    study_id: int = found[0]
    for part in parts.PACKED:
        if tx.scalar(select(exists().where(or_(~parts.owned(part, study_id), *_out_of_range(part.table))))):
            raise PackError(f"`{part.table.name}` has a row of another study, or a number that is out of range")
        for name, target in part.references.items():
            _check_references(tx, part.table, name, target)
    nodes = tables.nodes
    earlier = (nodes.c.parent_id, nodes.c.gate_id)
    if any(tx.scalar(select(exists().where(column >= nodes.c.id))) for column in earlier):  # So none runs in a circle.
        raise PackError("a turn follows a later one")
    links = tx.all(select(nodes.c.id, nodes.c.replaced_id).where(nodes.c.replaced_id.is_not(None)))
    try:
        TopologicalSorter({node_id: [replaced_id] for node_id, replaced_id in links}).prepare()
    except CycleError:
        raise PackError("calls replace each other in a circle") from None
    gates = select(nodes.c.id).where(nodes.c.kind == Gate.kind)  # A gate is done without a reply.
    answered = tables.calls.c.state.in_(ANSWERED) & tables.calls.c.node_id.not_in(gates)
    if tx.scalar(select(exists().where(answered, tables.calls.c.id.not_in(select(tables.replies.c.call_id))))):
        raise PackError("an answered call has no reply")
    return study_id


def _out_of_range(table: Table) -> Iterator[ColumnElement[bool]]:
    """Conditions for a number that PostgreSQL's INTEGER cannot hold, and for a time that has no date."""
    for column in table.c:
        if type(column.type) is Integer:
            yield ~column.between(-(2**31), 2**31 - 1)
        elif column.name.endswith("_at"):
            yield ~column.between(0, _LAST_TIME)


def _check_references(tx: Tx, table: Table, name: str, target: Table) -> None:
    if table is target and name == "id":
        return
    column, known = table.c[name], select(target.alias().c.id)
    if isinstance(column.type, JsonText):
        listed = func.json_each(column).table_valued("value")
        dangling = exists(select(listed.c.value).where(listed.c.value.not_in(known)).correlate(table))
        query = select(column).where(~func.json_valid(column) | dangling)
    else:
        query = select(column).where(column.not_in(known))
    if tx.scalar(select(query.where(column.is_not(None)).exists())):
        raise PackError(f"`{table.name}.{name}` names a row of `{target.name}` that is missing")


def copy(source: Tx, old_id: int, target: Tx, name: str) -> int:
    """Copy the study that `only_study` has checked, and return its new id. The name must be free in the target."""
    new_id = studies.ensure(target, name)
    if studies.get(target, new_id).revision:
        raise studies.name_taken(name)
    numbering: dict[Table, Renumber] = {tables.studies: lambda _: new_id}
    for table, range_of in parts.RANGES.items():
        numbering[table] = partial(int.__add__, range_of(new_id)[0] - range_of(old_id)[0])
    for part in parts.PACKED:
        if part.table is tables.studies:
            _copy_terms(source, target, new_id)
            continue
        if "id" in part.references and part.table not in numbering:
            numbering[part.table] = _new_ids(source, target, part.table).__getitem__
        for rows in _chunks(source, part.table):
            target.insert(part.table, _renumbered(part, rows, numbering))
    batches = tables.batches
    target.run(update(batches).where(batches.c.study_id == new_id, batches.c.sent_as.is_(None)).values(sent_as=old_id))
    transitions.recount(target, new_id)
    return new_id


def _copy_terms(source: Tx, target: Tx, new_id: int) -> None:
    """Copy the study's own row, but for what follows from its name."""
    table = tables.studies
    values = source.run(select(table)).one()._asdict()
    for column in ("id", "name", "simulated"):
        del values[column]
    values["outlook"] = (values["outlook"] or {}) | {"rounds": {}, "later_calls": {}}
    target.run(update(table).where(table.c.id == new_id).values(values))


def _new_ids(source: Tx, target: Tx, table: Table) -> dict[int, int]:
    """An unused id of the target for each row of a table that the database numbers, in the same order."""
    old = source.run(select(table.c.id).order_by(table.c.id)).scalars().all()
    new: Sequence[int]
    if target.postgres:
        following = func.nextval(func.pg_get_serial_sequence(table.name, "id"))
        new = sorted(target.run(select(following).select_from(func.generate_series(1, len(old)))).scalars())
    else:
        first = (target.scalar(select(func.max(table.c.id))) or 0) + 1
        new = range(first, first + len(old))
    return dict(zip(old, new, strict=True))


def _chunks(tx: Tx, table: Table) -> Iterator[Sequence[Row]]:
    return tx.run(select(table).execution_options(yield_per=ROWS_AT_A_TIME)).partitions()


def _renumbered(part: Part, rows: Sequence[Row], numbering: dict[Table, Renumber]) -> list[tuple[Any, ...]]:
    columns: dict[str, Sequence[Any]] = dict(zip(part.table.c.keys(), zip(*rows, strict=True), strict=True))
    for name, target in part.references.items():
        renumber = numbering[target]
        if isinstance(part.table.c[name].type, JsonText):
            columns[name] = [None if value is None else list(map(renumber, value)) for value in columns[name]]
        else:
            columns[name] = [None if value is None else renumber(value) for value in columns[name]]
    return list(zip(*columns.values(), strict=True))
