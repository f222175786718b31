"""Reading and changing one row by its id. The store's named transitions are made of these."""

from functools import cache
from typing import NamedTuple

from sqlalchemy import ColumnElement, Executable, Table, Update, bindparam, select, update

from batchkit.store.transaction import Row, Tx


class More(NamedTuple):
    """A value for `change` that is added to the column's own."""

    amount: float


@cache
def _by_id(table: Table) -> Executable:
    """Building a statement costs several times what running it does."""
    return select(table).where(table.c.id == bindparam("id"))


@cache
def _update_by_id(table: Table, added_to: tuple[str, ...]) -> Update:
    sums = {name: table.c[name] + bindparam(f"more_{name}") for name in added_to}
    return update(table).where(table.c.id == bindparam("row")).values(sums)


def get(tx: Tx, table: Table, row_id: int) -> Row:
    return tx.run(_by_id(table), {"id": row_id}).one()


def change(tx: Tx, table: Table, row_id: int, *guards: ColumnElement[bool], **values: object) -> bool:
    """Update the row if the guards hold, and say whether they did."""
    parameters: dict[str, object] = {"row": row_id}
    added_to = []
    for name, value in values.items():
        if isinstance(value, More):
            parameters[f"more_{name}"] = value.amount
            added_to.append(name)
        else:
            parameters[name] = value
    statement = _update_by_id(table, tuple(added_to))
    return tx.run(statement.where(*guards) if guards else statement, parameters).rowcount == 1


def increased(**amounts: float) -> dict[str, More]:
    """The values that add these amounts to their columns."""
    return {name: More(amount) for name, amount in amounts.items() if amount}


def increase(tx: Tx, table: Table, row_id: int, **amounts: float) -> None:
    if values := increased(**amounts):
        change(tx, table, row_id, **values)
