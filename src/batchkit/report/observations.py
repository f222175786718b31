"""The observations of one table: which cells it pools, its groups, and their independent units."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from batchkit.expr import writing
from batchkit.expr.expressions import expression
from batchkit.expr.missing import Missing
from batchkit.expr.values import number
from batchkit.grid import conditions
from batchkit.grid.schema.analyses import Quantity
from batchkit.grid.schema.transcripts import SOURCE
from batchkit.measures.columns import CODE, Values, looked_up, rows_in
from batchkit.measures.conversations import Cells
from batchkit.measures.evaluation import evaluate_cells
from batchkit.measures.revision import Revision, level_column
from batchkit.report.missingness import NOT_APPLICABLE
from batchkit.report.shapes import Value
from batchkit.stats.balance import Balance, Coverage, balance, listed
from batchkit.store.frames import REPLICATES

Key = tuple[Value, ...]
# `key` is the code of an observation's group. `origin` is null unless other arms may list the same observation.
SCHEMA = pl.Schema({"key": CODE, "conversation": pl.Int64, "value": CODE, "origin": pl.UInt64})
_PLACE = {"at": pl.Int32, "other": pl.Int64}  # An observation's turn, or the other conversation of its pair.


@dataclass(frozen=True)
class GroupSample:
    """The observations that have a value, each with its unit's number, and the reasons of those that have none.

    `missing_units` has the unit of each that should have had a value. `models` numbers the model of each value, and
    `missing_by_model` has an entry for each model of the table, in the order of those numbers.
    """

    values: NDArray[np.object_]
    units: NDArray[np.int64]
    missing: Counter[str]
    missing_units: NDArray[np.int64]
    models: NDArray[np.int64]
    missing_by_model: dict[str, Counter[str]]

    def paired_with(self, other: "GroupSample") -> "GroupSample":
        """This sample, in which the values of units that the other lacks are missing as `unpaired`."""
        kept = np.isin(self.units, other.units)
        left = np.bincount(self.models[~kept], minlength=len(self.missing_by_model)).tolist()
        by_model = zip(self.missing_by_model.items(), left, strict=True)
        return GroupSample(
            self.values[kept],
            self.units[kept],
            self.missing + Counter(unpaired=sum(left)),
            self.missing_units,
            self.models[kept],
            {model: own + Counter(unpaired=count) for (model, own), count in by_model},
        )


class Group(NamedTuple):
    """A row of a table. It has one sample, or for a difference two."""

    key: Key
    unit: str
    samples: list[GroupSample]


class Pooled(NamedTuple):
    """A table's groups in the grid's order, and what a reader must be told of the cells that they pool."""

    groups: list[Group]
    left_out: list[str]
    notes: list[str]
    conditions: list[str]  # Together they select the conversations that the table draws on.


def plain(value: Any) -> Value:
    """A value as JSON holds it."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    if value is None or isinstance(value, Missing):
        return None
    return value if isinstance(value, int) else str(value)


def as_key(*parts: Any) -> Key:
    return tuple(map(plain, parts))


def _counted(codes: NDArray[np.uint32], reasons: dict[int, str]) -> Counter[str]:
    """The codes of missing values, counted by reason in the order of `reasons`."""
    counts = {reason: int(np.count_nonzero(codes == code)) for code, reason in reasons.items()}
    return +Counter(counts)


def _models(cells: pl.DataFrame) -> list[str]:
    return cells["model"].unique(maintain_order=True).to_list()


def _is_crossed(rows: pl.DataFrame, sets_of_columns: list[list[str]]) -> bool:
    """Whether the rows have every combination of what each set of columns holds."""
    sizes = [rows.n_unique(columns) for columns in sets_of_columns if columns]
    return rows.n_unique([name for columns in sets_of_columns for name in columns]) == math.prod(sizes)


class Observations:
    """`compared` are the factors of a comparison, whose levels all belong to one observation."""

    def __init__(
        self, revision: Revision, values: Values, spec: Quantity, by: Sequence[str], compared: Sequence[str] = ()
    ) -> None:
        self.revision, self.values, self.spec, self.compared = revision, values, spec, compared
        self.by = [expression(source) for source in by]
        self.by_levels = [each for each in self.by if each.names <= set(revision.factors)]
        self.contrast, self.sides = next(iter((spec.difference or {"": []}).items()))
        sides = conditions.spelled({self.contrast: self.sides}, revision.design) if self.contrast else None
        self.filter = expression(writing.all_of([conditions.spelled(spec.where, revision.design), spec.given, sides]))
        self._random = self._left_to_chance()
        self._cells: list[pl.DataFrame] = []
        self._covered: list[pl.DataFrame] = []
        self._rows = [SCHEMA.to_frame()]
        self._indexes: dict[tuple[int, ...], dict[str, list[int]]] = {}
        self.traced = False  # Set this to keep where each observation stands, for `members`.

    def note_cells(self, cells: Cells) -> pl.Series:
        """Note the levels of cells that observations may come from. Returns the code of each one's key by levels."""
        parts = [evaluate_cells(cells, each.term) for each in self.by_levels]
        planned = [part for part, each in zip(parts, self.by_levels, strict=True) if not each.names & self._random]
        keys = self._keys(parts, cells)
        planned_keys = keys if len(planned) == len(parts) else self._keys(planned, cells)
        self._cells.append(cells.rows.select("cell", *map(level_column, self.revision.factors), key=planned_keys))
        return keys

    def _keys(self, parts: list[pl.Series], cells: Cells) -> pl.Series:
        return self.values.apply(as_key, *parts) if parts else self.values.repeated((), cells.rows.height)

    def _left_to_chance(self) -> set[str]:
        """The draws, and the factors too if chance decides which of their combinations the table has.

        Rows of a table that differ in these hold different cells by design, which is no uneven coverage.
        """
        grid = self.revision.grid
        is_sampled = grid.sample or self.filter.names & grid.draws.keys()
        return {*grid.draws, *(grid.factors if is_sampled else ())}

    def add(self, rows: pl.DataFrame, covered_cells: pl.Series) -> None:
        """Add observations, as `SCHEMA`. The table draws on the cells given, even on one that has no observation."""
        places = [name for name in _PLACE if self.traced and name in rows.columns]
        self._rows.append(rows.select(*SCHEMA, *places))
        self._covered.append(pl.DataFrame({"cell": covered_cells}))

    def pool(self) -> Pooled:
        """Settle which cells are pooled, and sort the observations into groups."""
        cells, kept = self._pooled_cells
        notes = [f"Left out, to keep the coverage even: {listed(kept.left_out)}."] if kept.left_out else []
        if kept.uneven or self._is_tilted_by_exclusion():
            notes.append("This pools parts of the grid that are not evenly covered.")
        groups = sorted(self._groups(cells), key=self._rank())
        return Pooled(groups, kept.left_out, notes, [self.filter.source, kept.where])

    def members(self, parts: Mapping[int, Value]) -> pl.DataFrame:
        """The observations whose keys have these parts, each given by its position.

        They come as `SCHEMA`, each with where it stands, its `side` and its `unit`.
        """
        keys = self._keys_by_parts(tuple(parts)).get(json.dumps(list(parts.values())), [])
        rows, chosen = self._placed(self._everything.filter(pl.col("key").is_in(keys)))
        unit = next(iter(chosen.values()), "conversation")
        rows = pl.concat([pl.DataFrame(schema=_PLACE), rows.drop_nulls("side")], how="diagonal")
        return rows.select(*SCHEMA, *_PLACE, "side", unit=f"unit {unit}")

    def _keys_by_parts(self, positions: tuple[int, ...]) -> dict[str, list[int]]:
        """The codes of the keys, by the JSON of their parts at these positions."""
        if positions not in self._indexes:
            index = self._indexes[positions] = defaultdict(list)
            for code in self._everything["key"].unique():
                index[json.dumps([self.values[code][position] for position in positions])].append(code)
        return self._indexes[positions]

    @cached_property
    def _everything(self) -> pl.DataFrame:
        """Every observation. Nothing may be added afterwards."""
        return pl.concat(self._rows, how="diagonal")

    @cached_property
    def _pooled_cells(self) -> tuple[pl.DataFrame, Balance]:
        """Worked out once, so nothing may be added afterwards."""
        cells = rows_in(pl.concat(self._cells), pl.concat(self._covered), "cell").unique("cell", maintain_order=True)
        kept = self._balanced(cells)
        return cells.filter(~pl.col("cell").is_in(kept.dropped)), kept

    def conditions(self, key: Key) -> list[str]:
        """The conditions that select the observations of one group."""
        found = []
        for each, part in zip(self.by, key, strict=False):
            has_no_value = part is None and each not in self.by_levels
            found.append(f"({each.source}) is undefined" if has_no_value else writing.equals(each.source, part))
        return found

    def _balanced(self, cells: pl.DataFrame) -> Balance:
        # Grouping by a column of a data file sorts its items among the rows, which is no uneven coverage.
        planned = [each for each in self.by_levels if not each.names & self._random]
        contrast = "" if self.contrast in self._random else self.contrast
        apart = {*(name for each in planned for name in each.names), *self.compared, contrast}
        is_planned = not self.revision.grid.only_imports  # Each transcript has one model, and none is left out.
        apart |= set() if is_planned else {SOURCE}
        pooled = [name for name in self.revision.design.factor_names if name not in apart]
        side = pl.col(level_column(contrast)) if contrast else pl.lit(None)
        levels = [level_column(name) for name in pooled]
        rows = cells.select("cell", "model", "key", side.alias("side"), *levels)
        if _is_crossed(rows, [["model"], ["key", "side"], levels]):
            return Balance(set(), [], "true", uneven=False)
        coverage = {row[0]: Coverage(row[1], row[2:4], row[4:]) for row in rows.iter_rows()}
        found = balance(coverage, pooled, pools_models="model" not in apart)
        if not (self.spec.balanced and is_planned) or self.revision.pilot:
            return Balance(set(), [], "true", found.uneven or bool(found.dropped))
        return found

    def _is_tilted_by_exclusion(self) -> bool:
        """Whether `exclude` ties a sampled factor that tells the rows apart to one that they pool."""
        apart = {*(name for each in self.by_levels for name in each.names), self.contrast}
        grid = self.revision.grid
        rules = [set(rule) if isinstance(rule, dict) else conditions.names(rule) for rule in grid.exclude]
        return any(names & apart & self._random and names - apart - {"model"} for names in rules)

    def _groups(self, cells: pl.DataFrame) -> Iterator[Group]:
        everything = self._everything
        first_seen = everything["value"].unique(maintain_order=True).to_list()
        reasons = {code: self.values[code].reason for code in first_seen if isinstance(self.values[code], Missing)}
        decoded = np.empty(max(first_seen, default=0) + 1, dtype=object)
        for code in first_seen:
            value = self.values[code]
            decoded[code] = value if isinstance(value, tuple) else plain(value)

        rows, chosen = self._placed(everything)
        keys, models = everything.select("key").unique(maintain_order=True), _models(cells)
        units = {f"unit {unit}" for unit in chosen.values()}
        rows = rows.select("key", "side", "value", "model", *units)
        if not rows["key"].is_sorted():
            rows = rows.sort("key", maintain_order=True)
        columns = {column.name: column.to_numpy() for column in rows}
        is_missing = np.isin(columns["value"], list(reasons))
        is_lost = np.isin(columns["value"], [code for code, reason in reasons.items() if reason not in NOT_APPLICABLE])
        for key in keys["key"]:
            if key not in chosen:
                continue
            own = slice(*np.searchsorted(columns["key"], [key, key + 1]))
            codes, numbers, samples = columns["value"][own], columns[f"unit {chosen[key]}"][own], []
            for index in range(len(self.sides) or 1):
                on_side = columns["side"][own] == index
                read, absent = on_side & ~is_missing[own], on_side & is_missing[own]
                of_model, missing = columns["model"][own], _counted(codes[absent], reasons)
                by_model = {
                    name: _counted(codes[absent & (of_model == number)], reasons) if missing else missing
                    for number, name in enumerate(models)
                }
                lost = numbers[on_side & is_lost[own]]
                samples.append(
                    GroupSample(decoded[codes[read]], numbers[read], missing, lost, of_model[read], by_model)
                )
            yield Group(self.values[key], chosen[key], samples)

    @cached_property
    def _of_cells(self) -> pl.DataFrame:
        """For each pooled cell, its side, the number of its model, and those of its possible units."""
        cells = self._pooled_cells[0]
        models, side = _models(cells), pl.lit(0)
        if self.contrast:
            side = pl.col(level_column(self.contrast)).replace_strict(self.sides, [0, 1], default=None)
        model = pl.col("model").replace_strict(models, range(len(models)), return_dtype=pl.Int64)
        return cells.select("cell", side=side, model=model, **self._unit_numbers())

    def _placed(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[int, str]]:
        """The observations in pooled cells, each once, with its side, model and possible units; and each key's unit."""
        units = [name for name in self._of_cells.columns if name.startswith("unit ")]
        rows = rows.with_columns(cell=pl.col("conversation") // REPLICATES)
        rows = looked_up(rows, self._of_cells, ["cell"]).drop_nulls("model")
        rows = rows.with_columns(pl.col("unit conversation") * REPLICATES + pl.col("conversation") % REPLICATES)
        items = pl.col(units[1:])
        # With one data file, it is enough to know whether a group has several items, which is far quicker.
        counted = items.n_unique() if len(units) > 2 else (items.min() < items.max()) + 1
        summaries = rows.group_by("key").agg(pl.len(), counted)
        chosen = {row["key"]: self._unit(row) for row in summaries.iter_rows(named=True)}
        if rows["origin"].null_count() < rows.height:  # A turn that several arms list counts once.
            is_first = pl.struct("key", "side", "origin", "value").is_first_distinct()
            rows = rows.filter(pl.col("origin").is_null() | is_first)
        return rows, chosen

    def _unit_numbers(self) -> dict[str, pl.Expr]:
        """For each thing that may be a group's unit, a number for each cell. A trunk with all its arms is one."""
        design = self.revision.design
        trunk = [name for name in ("model", *design.grid.factors) if name not in self.compared]
        factors = {"conversation": trunk}
        if self.spec.unit is None:
            factors |= {name: [name] for name in design.tables if name not in (self.contrast, *self.compared)}
        elif self.spec.unit != "conversation":
            factors[self.spec.unit] = [self.spec.unit]
        return {
            f"unit {unit}": pl.col("cell").first().over([self._unit_levels(name, unit) for name in names])
            if names
            else pl.lit(0, pl.Int64)
            for unit, names in factors.items()
        }

    def _unit_levels(self, factor: str, unit: str) -> pl.Expr:
        """A factor's levels. As units, transcripts with one id are one item, such as the epochs of a sample."""
        levels, design = pl.col(level_column(factor)), self.revision.design
        if design.grid.transcripts is None or not factor == unit == SOURCE:
            return levels
        column = design.grid.transcripts.id or "id"
        items = {name: str(row.get(column) or name) for name, row in design.tables[SOURCE].items()}
        return levels.replace({name: item for name, item in items.items() if item != name})

    def _unit(self, distinct: dict[str, int]) -> str:
        """The items of a data file, if the group has several. Otherwise the conversation."""
        if self.spec.unit:
            return self.spec.unit
        items = [(count, name.removeprefix("unit ")) for name, count in distinct.items() if name.startswith("unit ")]
        count, name = max(items, default=(0, ""))
        return name if count > 1 else "conversation"

    def _rank(self) -> Callable[[Group], list[tuple[int, float, str]]]:
        """The key by which groups are sorted: levels in the grid's order, then numbers, then text."""
        design, factors = self.revision.design, self.revision.factors
        levels = [design.level_names(each.source) if each.source in factors else [] for each in self.by]
        ranks = [{level: rank for rank, level in enumerate(names)} for names in levels]

        def rank_of(part: Value, known: dict[Any, int]) -> tuple[int, float, str]:
            if part in known:
                return 0, known[part], ""
            spelled = number(part)  # A data file's columns hold numbers as text.
            return (2, 0, str(part)) if spelled is None else (1, spelled, str(part))

        return lambda group: list(map(rank_of, group.key, ranks))
