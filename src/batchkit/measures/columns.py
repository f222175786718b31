"""Values in columns.

A measure's values may be numbers, truth values, labels and missing values at once, which no column type holds. So a
column holds codes, and `Values` knows what each stands for. A Python function, such as an expression, is applied once
to each distinct combination of codes. That is quick, and an expression cannot come to mean something else here.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import polars as pl

from batchkit.expr.missing import NOT_TAKEN, UNDEFINED, Missing, because
from batchkit.expr.values import Level, Text, Typed

CODE = pl.UInt32
_BY_VALUE = (bool, int, float, str, Text, Typed, type(None), Missing)


class Values:
    """The values that the codes in some columns stand for."""

    def __init__(self) -> None:
        self._values: list[Any] = []
        self._codes: dict[object, int] = {}
        self.not_taken = self.code(NOT_TAKEN)

    def __getitem__(self, code: int) -> Any:
        return self._values[code]

    def code(self, value: Any) -> int:
        """The code of a value, which gets one if it has none."""
        code = self._codes.setdefault(_identity(value), len(self._values))
        if code == len(self._values):
            self._values.append(because(value.reason) if isinstance(value, Missing) else value)
        return code

    def literal(self, value: Any) -> pl.Expr:
        """One value, for every row."""
        return pl.lit(self.code(value), CODE)

    def repeated(self, value: Any, height: int) -> pl.Series:
        """A column in which every row has one value."""
        return pl.repeat(self.code(value), height, dtype=CODE, eager=True)

    def encode(self, values: Iterable[Any]) -> pl.Series:
        return pl.Series([self.code(value) for value in values], dtype=CODE)

    def decode(self, codes: pl.Series) -> list[Any]:
        return [self._values[code] for code in codes.to_list()]

    def convert(self, function: Callable[..., Any], *columns: pl.Series) -> pl.Series:
        """The codes of a function's results on ordinary columns."""
        return by_distinct(lambda *row: self.code(function(*row)), columns, CODE)

    def apply(self, function: Callable[..., Any], *columns: pl.Series) -> pl.Series:
        """The codes of a function's results on columns of codes. A list of codes gives it a list of values."""
        return self.convert(lambda *codes: function(*map(self._decoded, codes)), *columns)

    def test(self, predicate: Callable[[Any], bool], codes: pl.Series) -> pl.Series:
        """For each row, whether its value passes."""
        return by_distinct(lambda code: predicate(self._values[code]), [codes], pl.Boolean)

    def _decoded(self, code: int | list[int]) -> Any:
        return [self._values[each] for each in code] if isinstance(code, list) else self._values[code]


def _identity(value: Any) -> object:
    """What tells values apart. Python takes 1, 1.0 and True for equal, but an export must not."""
    kind = type(value)
    if kind in _BY_VALUE:
        return kind, value
    if kind is tuple:
        return tuple(map(_identity, value))
    if kind is Level:
        return kind, str(value), id(value.variables)
    return id(value)


def by_distinct(function: Callable[..., Any], columns: Sequence[pl.Series], dtype: type[pl.DataType]) -> pl.Series:
    """A function's result for each row of these columns. It is called once for each distinct row."""
    rows = pl.DataFrame({str(number): column for number, column in enumerate(columns)})
    telling = [column.name for column in rows if not _is_all_alike(column)]
    distinct = rows.unique(telling, keep="first", maintain_order=True) if telling else rows.head(1)
    results = pl.Series("result", [function(*row) for row in distinct.iter_rows()], dtype)
    if distinct.is_empty():
        return results
    if distinct.height == 1:
        return results.new_from_index(0, rows.height)
    table = distinct.select(*telling, results)
    return looked_up(rows.select(telling), table, telling, nulls_equal=True)["result"]


def _is_all_alike(column: pl.Series) -> bool:
    """Whether a glance shows that a column has one value, and so tells no rows apart."""
    if column.has_nulls():
        return column.null_count() == len(column)
    return column.dtype.is_integer() and column.min() == column.max()


def once_each(rows: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """One row for each key, whose first column is an id. Most often the ids rise, which is quick to see."""
    return rows if (rows[key[0]].diff() > 0).all() else rows.unique(key).sort(key)


def looked_up(rows: pl.DataFrame, table: pl.DataFrame, on: Sequence[str], *, nulls_equal: bool = False) -> pl.DataFrame:
    """The rows, in their order, with the other columns of their match in the table, or nulls where they have none."""
    if rows.height == table.height and all(rows[name].equals(table[name]) for name in on):
        return rows.hstack(table.drop(on))
    if len(on) == 1 and (positions := _positions(rows[on[0]], table[on[0]])) is not None:
        return rows.hstack(table.select(pl.exclude(on).gather(positions)))
    if (positions := _searched(rows, table, on)) is not None:
        return rows.hstack(table.drop(on).rechunk().select(pl.all().gather(positions)))
    return rows.join(table, on=on, how="left", maintain_order="left", nulls_equal=nulls_equal)


def _positions(wanted: pl.Series, keys: pl.Series) -> pl.Series | None:
    """Where each is among some keys, if all are whole numbers in a short range. An array then does a join's work."""
    if not keys.dtype.is_integer() or wanted.has_nulls() or keys.has_nulls() or not 0 < len(keys) < len(wanted):
        return None
    ends = cast(list[int], [wanted.min(), wanted.max(), keys.min(), keys.max()])
    least, size = min(ends), max(ends) - min(ends) + 1
    if size > len(wanted):
        return None
    places = pl.repeat(None, size, dtype=pl.UInt32, eager=True)
    places = places.scatter(keys - least, pl.int_range(len(keys), dtype=pl.UInt32, eager=True))
    return places.gather(wanted - least) if places.count() == len(keys) else None  # Or else a key is there twice.


def _searched(rows: pl.DataFrame, table: pl.DataFrame, on: Sequence[str]) -> pl.Series | None:
    """Where each row's match is in a table whose first key is an id that rises. A search then does a join's work."""
    wanted, ids = rows[on[0]], table[on[0]]
    has_nulls = any(each[name].has_nulls() for each in (rows, table) for name in on)
    if has_nulls or ids.is_empty() or not (ids.dtype.is_integer() and ids.dtype == wanted.dtype):
        return None
    if not (wanted.is_sorted() and ids.is_sorted() and ids.n_unique() == len(ids)):
        return None
    keys = table.select(on).rechunk()  # In several pieces, they take five times as long to search.
    positions = keys.to_series().search_sorted(wanted, side="left").clip(upper_bound=len(ids) - 1)
    is_match = pl.all_horizontal(keys[name].gather(positions) == rows[name] for name in on)
    return pl.select(pl.when(is_match).then(positions)).to_series()


def rows_without(rows: pl.DataFrame, table: pl.DataFrame, on: Sequence[str]) -> pl.DataFrame:
    """The rows that have no match in the table."""
    if (positions := _searched(rows, table, on)) is not None:
        return rows.filter(positions.is_null())
    return rows.join(table.select(on), on=on, how="anti")


def rows_in(rows: pl.DataFrame, table: pl.DataFrame, on: str = "conversation") -> pl.DataFrame:
    """The rows that have a match in the table, in their order."""
    return rows.filter(pl.col(on).is_in(table[on].implode()))


def storable(value: Any) -> Any:
    """An expression's result as a measure holds it: a number, a truth value, text or a missing value."""
    if isinstance(value, str):
        return str(value)
    return value if isinstance(value, int | float | Missing) else UNDEFINED
