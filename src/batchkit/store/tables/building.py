"""The kinds of column and index that the tables are made of."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    MetaData,
    false,
    text,
)

from batchkit.store.columns import Id

metadata = MetaData()


def required(name: str, kind: Any, *more: Any) -> Column[Any]:
    return Column(name, kind, *more, nullable=False)


def counter(name: str, kind: Any = BigInteger) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text("0"))


def flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default=false())


def id_column(name: str = "id", *, given: bool = False) -> Column[int]:
    return Column(name, Id, primary_key=True, autoincrement=not given)


def study_id_column() -> Column[int]:
    return required("study_id", Id, ForeignKey("studies.id"))


def partial_index(name: str, condition: str, *columns: str) -> Index:
    """On PostgreSQL a migration makes it. To name that dialect here would load that for every command."""
    return Index(name, *columns, sqlite_where=text(condition))
