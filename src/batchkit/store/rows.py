"""Reading and changing one row by its id. The store's named transitions are made of these."""

from functools import cache

from sqlalchemy import ClauseElement, ColumnElement, Executable, Table, bindparam, select, update

from batchkit.store.transaction import Row, Tx


@cache
def _by_id(table: Table) -> Executable:
    """Building a statement costs several times what running it does."""
    return select(table).where(table.c.id == bindparam("id"))


@cache
def _update_by_id(table: Table) -> Executable:
    return update(table).where(table.c.id == bindparam("row"))


def get(tx: Tx, table: Table, row_id: int) -> Row:
    return tx.run(_by_id(table), {"id": row_id}).one()


def change(tx: Tx, table: Table, row_id: int, *guards: ColumnElement[bool], **values: object) -> bool:
    """Update the row if the guards hold, and say whether they did."""
    if guards or any(isinstance(value, ClauseElement) for value in values.values()):
        return tx.run(update(table).where(table.c.id == row_id, *guards).values(values)).rowcount == 1
    return tx.run(_update_by_id(table), {"row": row_id, **values}).rowcount == 1


def increased(table: Table, **amounts: float) -> dict[str, ColumnElement[float]]:
    """The values that add these amounts to their columns."""
    return {name: table.c[name] + amount for name, amount in amounts.items() if amount}


def increase(tx: Tx, table: Table, row_id: int, **amounts: float) -> None:
    if values := increased(table, **amounts):
        change(tx, table, row_id, **values)
