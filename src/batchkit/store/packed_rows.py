"""A study's rows as plain values, out of a store and into an empty one. Bytes are text, a character for each."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, MetaData, TypeDecorator, exc, literal, select, type_coerce

from batchkit.errors import PackError, StoreError
from batchkit.store import parts, sqlite, upgrading
from batchkit.store.parts import Part
from batchkit.store.tables.creating import VERSION_TABLE
from batchkit.store.transaction import Tx

ROWS_AT_A_TIME = 200  # Few, since a reply may be long.
_BYTES_AS_TEXT = "latin-1"
# The kinds of value that a pack may hold in a column of each type. The rest are held as they are.
_WRITTEN_AS: dict[type, set[type]] = {bytes: {str}, float: {float, int}}


class PackedRows(NamedTuple):
    """Rows of one table, a few at a time."""

    table: str
    columns: Sequence[str]
    chunks: Iterable[Sequence[Sequence[object]]]


def read(tx: Tx, study_id: int) -> Iterator[PackedRows]:
    """All that a pack holds of a study. JSON and escaped text stay as they are stored."""
    for part in parts.PACKED:
        yield PackedRows(part.table.name, part.table.c.keys(), _chunks(tx, part, study_id))


def _chunks(tx: Tx, part: Part, study_id: int) -> Iterator[Sequence[Sequence[object]]]:
    query = select(*(_as_stored(part, column) for column in part.table.c)).where(parts.owned(part, study_id))
    query = query.order_by(*part.table.primary_key).execution_options(yield_per=ROWS_AT_A_TIME)
    binary = [index for index, column in enumerate(part.table.c) if _python_type(column) is bytes]
    for found in tx.run(query).partitions():
        rows = [list(row) for row in found]
        for index in binary:
            for row in rows:
                if row[index] is not None:
                    row[index] = row[index].decode(_BYTES_AS_TEXT)
        yield rows


def _as_stored(part: Part, column: Column[Any]) -> ColumnElement[Any]:
    if column.name in part.left_behind:
        return literal(part.left_behind[column.name], column.type)
    if isinstance(column.type, TypeDecorator):
        return type_coerce(column, column.type.impl_instance)
    return column


def _python_type(column: Column[Any]) -> type:
    return str if isinstance(column.type, TypeDecorator) else column.type.python_type


def write(path: Path, store_format: str, tables: Iterable[PackedRows]) -> None:
    """Make a SQLite store of that format from rows that may be damaged. Raises PackError if they do not fit it."""
    with _new_store(path, store_format) as connection:
        schema = MetaData()
        schema.reflect(connection)
        for name, columns, chunks in tables:
            table = schema.tables.get(name)
            if table is None or name == VERSION_TABLE or sorted(columns) != sorted(table.c.keys()):
                raise PackError(f"its table `{name}` is not one of format {store_format}")
            quoted = ", ".join(f'"{column}"' for column in columns)
            statement = f"INSERT INTO {name} ({quoted}) VALUES ({', '.join('?' * len(columns))})"
            for rows in chunks:
                try:
                    by_column = zip(columns, zip(*rows, strict=True), strict=True)
                    values = [_checked(table.c[column], given) for column, given in by_column]
                    connection.exec_driver_sql(statement, list(zip(*values, strict=True)))
                except (ValueError, OverflowError, exc.IntegrityError):
                    raise PackError(f"a row of `{name}` does not fit that table") from None


@contextmanager
def _new_store(path: Path, store_format: str) -> Iterator[Connection]:
    engine = sqlite.writing_engine(path)
    try:
        with engine.connect() as connection:
            # It is thrown away if anything fails, so it needs no log.
            connection.exec_driver_sql("PRAGMA journal_mode = OFF")
            connection.exec_driver_sql("PRAGMA synchronous = OFF")
            connection.exec_driver_sql("BEGIN")
            upgrading.upgrade(connection, store_format)
            yield connection
            connection.commit()
    except exc.OperationalError as error:
        raise StoreError(f"Cannot write the temporary file {path}: {error.orig}.") from None
    finally:
        engine.dispose()


def _checked(column: Column[Any], values: Sequence[Any]) -> Sequence[object]:
    """The values to store in a column. Raises ValueError for one of the wrong type, which SQLite would take."""
    kind = _python_type(column)
    kinds = set(map(type, values))
    if column.nullable:
        kinds.discard(type(None))
    if not kinds <= _WRITTEN_AS.get(kind, {kind}):
        raise ValueError
    if kind is bytes:
        return [None if value is None else value.encode(_BYTES_AS_TEXT) for value in values]
    if kind is str and any("\0" in value for value in values if value):
        raise ValueError
    return values
