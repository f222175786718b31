"""A transaction, with the bulk operations that each database does its own way."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import sqlalchemy
from sqlalchemy import (
    ARRAY,
    BigInteger,
    BindParameter,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    CursorResult,
    Executable,
    LargeBinary,
    Select,
    String,
    Table,
    Text,
    TypeDecorator,
    any_,
    bindparam,
    cast,
    func,
    literal,
    select,
    text,
)
from sqlalchemy.dialects import sqlite

from batchkit.jsonio import dumps, loads

Row = sqlalchemy.Row[*tuple[Any, ...]]  # As a query gives it. It never leaves the store.
Query = Select[*tuple[Any, ...]]
Among = Callable[[ColumnElement[Any]], ColumnElement[bool]]  # Says that a column holds one of the ids in question.
Named = TypeVar("Named", bound=tuple[Any, ...])
_ROWS_AT_ONCE = 25  # In one INSERT, which SQLite does in little more than half the time of as many single ones.
_LONG_COLUMN = 1_000
_LISTED = text("SELECT value FROM json_each(:ids)")  # As text, since building it takes longer than a small query.
_CUT_UP = text("SELECT substr(:joined, value, :size) FROM json_each(:starts)")
_TALLY = text(
    "INSERT INTO tallies (shape_id, turn, state, calls) VALUES (:shape_id, :turn, :state, :calls) "
    "ON CONFLICT (shape_id, turn, state) DO UPDATE SET calls = tallies.calls + excluded.calls"
)


def _among(listed: BindParameter[str], postgres: bool, column: ColumnElement[Any]) -> ColumnElement[bool]:
    if postgres:
        return column == any_(cast(listed, ARRAY(BigInteger)))
    return column.in_(_LISTED.bindparams(listed))


@cache
def _built(query: Callable[[Among], Executable], postgres: bool) -> Executable:
    return query(partial(_among, bindparam("ids", type_=String), postgres))


def _by_column(query: Query, postgres: bool) -> Query:
    """A query for one row, which holds each column of this one as a JSON list."""
    gathered = func.json_agg if postgres else func.json_group_array
    return select(*(cast(gathered(column), Text) for column in query.subquery().columns))


_constant_by_column = cache(_by_column)


@cache
def _built_by_column(query: Callable[[Among], Query]) -> Query:
    return _by_column(query(partial(_among, bindparam("ids", type_=String), False)), postgres=False)


def _literals(columns: Mapping[str, Sequence[Any]]) -> dict[str, str]:
    """The SQL for each long column that is all NULL, or one whole number. SQLite takes that quicker than parameters."""
    return {
        name: "NULL" if own[0] is None else str(int(own[0]))
        for name, own in columns.items()
        if len(own) >= _LONG_COLUMN and isinstance(own[0], int | None) and own[0] == own[-1] and len(set(own)) == 1
    }


class Tx:
    def __init__(self, connection: Connection, now: float) -> None:
        self.connection = connection
        self.now = now
        self.postgres = connection.dialect.name == "postgresql"
        self.tally: Counter[tuple[int, int, str]] = Counter()  # Changes to `tallies`, written just before commit.

    def run(self, statement: Executable, parameters: Any = None) -> CursorResult[Any]:
        return self.connection.execute(statement, parameters)

    def all(self, statement: Executable, **parameters: Any) -> Sequence[Row]:
        return self.connection.execute(statement, parameters).all()

    def tuples(self, kind: type[Named], statement: Executable) -> Iterator[Named]:
        """Rows as named tuples, whose fields are quicker to read than a row's."""
        return map(partial(tuple.__new__, kind), self.all(statement))

    def raw(self, statement: Executable, **parameters: Any) -> Sequence[tuple[Any, ...]]:
        """A query's rows as the driver gives them, which takes half the time. No column's type converts its values."""
        with self.run(statement, parameters) as result:
            return result.cursor.fetchall()

    def about(
        self, query: Callable[[Among], Executable], ids: Collection[int], **parameters: Any
    ) -> Sequence[tuple[Any, ...]]:
        """As `raw`, for a query about some ids. It is built only once, since that takes longer than a small query."""
        return self.raw(_built(query, self.postgres), ids=self._listed(ids), **parameters) if ids else ()

    def run_about(
        self, statement: Callable[[Among], Executable], ids: Collection[int], **parameters: Any
    ) -> CursorResult[Any]:
        """As `run`, for a statement about some ids, which is built only once."""
        return self.run(_built(statement, self.postgres), {"ids": self._listed(ids), **parameters})

    def change_each(
        self, statement: Callable[[Among], Executable], changes: Sequence[tuple[Collection[int], Mapping[str, Any]]]
    ) -> None:
        """Run a statement about some ids several times, each with its own ids and parameters."""
        if changes:
            self.run(_built(statement, self.postgres), [{"ids": self._listed(ids), **own} for ids, own in changes])

    def wide(self, constant: Query, **parameters: Any) -> Iterable[tuple[Any, ...]]:
        """As `wide_about`, for a query that its module builds once."""
        if self.postgres:
            return self.raw(constant, **parameters)
        lists = self.raw(_constant_by_column(constant, False), **parameters)[0]
        return zip(*map(loads, lists), strict=True)

    def wide_about(self, query: Callable[[Among], Query], ids: Collection[int]) -> Iterable[tuple[Any, ...]]:
        """As `about`, for rows of many numbers and short texts, in no order. SQLite gives those quicker as JSON."""
        if self.postgres or not ids:
            return self.about(query, ids)
        lists = self.raw(_built_by_column(query), ids=self._listed(ids))[0]
        return zip(*map(loads, lists), strict=True)

    def columns(self, query: Query) -> list[list[Any]]:
        """A query's columns, with its rows in no order. They come as JSON, in a third of the time that rows take.

        No column's type converts its values, and SQLite gives truth values as 0 and 1.
        """
        return [loads(each or "[]") for each in self.raw(_by_column(query, self.postgres))[0]]

    def one(self, statement: Executable, **parameters: Any) -> Row | None:
        """The first row, or None."""
        return self.connection.execute(statement, parameters).first()

    def scalar(self, statement: Executable) -> Any:
        return self.connection.execute(statement).scalar()

    def among(self, column: ColumnElement[Any], ids: Collection[int]) -> ColumnElement[bool]:
        """`column IN ids`, as one parameter however many they are."""
        return _among(bindparam("ids", self._listed(ids), unique=True), self.postgres, column)

    def among_keys(self, column: ColumnElement[bytes], keys: Collection[bytes]) -> ColumnElement[bool]:
        """As `among`, for keys that are all of one length."""
        if self.postgres:
            return column == any_(literal(list(keys), ARRAY(LargeBinary)))
        joined = b"".join(keys)
        size = len(joined) // len(keys) if keys else 1
        starts = self._listed(range(1, len(joined) + 1, size))
        return column.in_(_CUT_UP.bindparams(joined=joined, size=size, starts=starts))

    def _listed(self, ids: Collection[int]) -> str:
        listed = dumps(list(ids)).decode()
        return "{" + listed[1:-1] + "}" if self.postgres else listed

    def upsert(self, table: Table) -> sqlite.Insert:
        """An INSERT that takes `on_conflict_do_update`, which both dialects spell alike."""
        if self.postgres:
            from sqlalchemy.dialects import postgresql

            return postgresql.insert(table)  # type: ignore[return-value]
        return sqlite.insert(table)

    def insert(self, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        """Insert tuples that give the table's first columns in order, without SQLAlchemy's work for each row."""
        by_column = list(zip(*rows, strict=True))
        given = zip(list(table.columns)[: len(by_column)], by_column, strict=True)
        self.insert_columns(table, {column.name: self._stored(column, values) for column, values in given})

    def _stored(self, column: Column[Any], values: Sequence[Any]) -> Sequence[Any]:
        """A column's values, in the form in which the driver takes them."""
        if isinstance(column.type, TypeDecorator):
            convert, dialect = column.type.process_bind_param, self.connection.dialect
            return [None if value is None else convert(value, dialect) for value in values]
        if isinstance(column.type, Boolean) and not self.postgres:  # The driver is slow to convert them.
            return list(map(int, values))
        return values

    def insert_columns(self, table: Table, columns: Mapping[str, Sequence[Any]]) -> None:
        """Insert values that are given by column, in the form in which `raw` reads them."""
        literals = {} if self.postgres else _literals(columns)
        bound = {name: own for name, own in columns.items() if name not in literals}
        values: list[Any] = [None] * sum(map(len, bound.values()))
        for index, own in enumerate(bound.values()):
            values[index :: len(bound)] = own
        if values:
            self._insert_values(table, [table.c[name] for name in bound], values, literals)

    def _insert_values(
        self, table: Table, columns: Sequence[Column[Any]], values: list[Any], literals: Mapping[str, str]
    ) -> None:
        """Insert rows whose values follow one another in one list. `literals` has the SQL for any other columns."""
        names = ", ".join(f'"{name}"' for name in [*(column.name for column in columns), *literals])
        width = len(columns)
        cursor: Any = self.connection.connection.cursor()
        if self.postgres:
            with cursor.copy(f"COPY {table.name} ({names}) FROM STDIN (FORMAT BINARY)") as copy:
                spelled = (column.type.compile(self.connection.dialect).lower() for column in columns)
                copy.set_types(list(spelled))
                for start in range(0, len(values), width):
                    copy.write_row(values[start : start + width])
        else:
            # OR FAIL spares each statement a journal of its own. After an error the whole transaction is rolled back.
            statement = f"INSERT OR FAIL INTO {table.name} ({names}) VALUES "
            row = f"({', '.join([*'?' * width, *literals.values()])})"
            in_full = len(values) - len(values) % (width * _ROWS_AT_ONCE)
            for first, last, count in ((0, in_full, _ROWS_AT_ONCE), (in_full, len(values), 1)):
                if starts := range(first, last, width * count):
                    pieces = (values[start : start + starts.step] for start in starts)
                    cursor.executemany(statement + ", ".join([row] * count), pieces)
        cursor.close()

    def flush(self) -> None:
        changes = [
            {"shape_id": s, "turn": t, "state": state, "calls": n} for (s, t, state), n in self.tally.items() if n
        ]
        if changes:
            self.run(_TALLY, changes)
        self.tally.clear()
