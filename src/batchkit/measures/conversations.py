"""Some conversations of a revision, as frames of their calls and turns.

A conversation's number is made from its cell and its replicate, so that numbers are in the grid's order. `at` is a
turn's position in the script. A *spot* is a conversation and an `at`: the place of one value of a measure. Every frame
here is in the order of conversations, and then of the script.
"""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import polars as pl

from batchkit.expr.expressions import level_value
from batchkit.expr.missing import NOT_TAKEN, PENDING
from batchkit.expr.turn_names import turn_name
from batchkit.expr.values import Level, wrap
from batchkit.grid.loading.data import Table
from batchkit.measures.answers import ABSENT
from batchkit.measures.columns import Values, looked_up, once_each, rows_in
from batchkit.measures.revision import Revision, RevisionCell, as_cells, level_column
from batchkit.measures.texts import Texts
from batchkit.store import frames

SPOT = ("conversation", "at")
_PLACE = ("cell", "position")
_CALLS_IN_A_PART = 5_000
IS_ANSWERED = pl.col("absent").is_null()
IS_NOT_SKIPPED = pl.col("absent").ne_missing(NOT_TAKEN.reason)


class Subjects(NamedTuple):
    """The calls that a measure's `of` names."""

    calls: pl.DataFrame  # A spot has several where a probe was sampled.
    conversations: pl.DataFrame  # Those whose script has any, with `single` where it has just one.


def conversation_number(cell_id: int, replicate: int) -> int:
    return cell_id * frames.REPLICATES + replicate


def numbered(numbers: pl.Series) -> pl.DataFrame:
    """Conversations by their numbers, as the columns `conversation`, `cell` and `replicate`."""
    number = pl.col("conversation")
    rows = pl.DataFrame({"conversation": numbers}, {"conversation": pl.Int64})
    return rows.with_columns(cell=number // frames.REPLICATES, replicate=number % frames.REPLICATES)


def conversations_of(cells: pl.DataFrame) -> pl.Series:
    """The numbers of these cells' conversations."""
    first = pl.col("cell") * frames.REPLICATES + pl.col("replicates_before") + 1
    ranges = cells.filter(pl.col("replicates") > 0).select(pl.int_ranges(first, first + pl.col("replicates")))
    return ranges.to_series().explode().drop_nulls()


def in_parts(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """A frame of calls in parts whose texts fit in memory. A conversation is never split."""
    start = 0
    while start < rows.height:
        last = rows["conversation"][min(start + _CALLS_IN_A_PART, rows.height) - 1]
        end = rows["conversation"].search_sorted(last, side="right")
        yield rows[start:end]
        start = end


class Cells:
    """Some cells, and what follows from their levels alone."""

    def __init__(self, revision: Revision, rows: pl.DataFrame, values: Values) -> None:
        self.revision, self.rows, self.values = revision, rows, values
        self._levels: dict[tuple[str, str | None], pl.Series] = {}

    def each(self, function: Callable[[RevisionCell], Any], factors: Collection[str]) -> pl.Series:
        """For each cell, the code of a function's result, which depends only on these factors and their variables."""
        has_draws = not self.revision.grid.draws.keys().isdisjoint(factors)  # What is drawn from may be any factor's.
        if has_draws or (factors and self.revision.has_templated_variables):
            factors = self.revision.factors
        columns = [level_column(factor) for factor in factors]
        if not columns:
            return self.values.encode(map(function, as_cells(self.rows.head(1)))).new_from_index(0, self.rows.height)
        typical = self.rows.unique(columns, keep="first", maintain_order=True)
        results = typical.select(columns).with_columns(result=self.values.encode(map(function, as_cells(typical))))
        return looked_up(self.rows.select(columns), results, columns, nulls_equal=True)["result"]

    def factors_in(self, text: str) -> list[str]:
        """The factors that a text of the grid could read, which are those whose names it holds."""
        return [factor for factor in self.revision.factors if factor in text]

    def level(self, factor: str, attribute: str | None) -> pl.Series:
        """For each cell, the code of its level of a factor, or of one of that level's variables."""
        if (factor, attribute) not in self._levels:
            if (table := self.revision.design.tables.get(factor)) is not None:  # Its rows hold no templates.
                codes = self._of_items(table, self.rows[level_column(factor)], attribute)
            else:
                codes = self.each(lambda cell: level_value(self.revision.level(cell, factor), attribute), [factor])
            self._levels[factor, attribute] = codes
        return self._levels[factor, attribute]

    def _of_items(self, table: Table, names: pl.Series, attribute: str | None) -> pl.Series:
        """The codes of a data file's items, or of one column, which most often has the same few texts in all rows."""
        column = [table[name].get(attribute) for name in names.to_list()] if attribute else []
        if set(map(type, column)) == {str}:
            return self.values.convert(wrap, pl.Series(column))
        return self.values.convert(lambda name: level_value(Level(name, table[name]), attribute), names)

    def spread(self, column: pl.Series, rows: pl.DataFrame) -> pl.Series:
        """A column with a value for each cell, laid out over rows that each belong to a conversation."""
        own = rows.select(cell=pl.col("conversation") // frames.REPLICATES)
        return looked_up(own, self.rows.select("cell", value=column), ["cell"])["value"]


class Conversations:
    """The conversations with these numbers. Each frame is read when it is first asked for."""

    def __init__(self, revision: Revision, numbers: pl.Series, values: Values, cells: pl.DataFrame | None) -> None:
        self.revision, self.values = revision, values
        self.rows = numbered(numbers)
        own_cells = revision.cells(self.rows["cell"].unique().to_list()) if cells is None else cells
        self.cells = Cells(revision, rows_in(own_cells, self.rows, "cell"), values)
        self.texts = Texts(revision)
        self._calls: dict[str, pl.DataFrame] = {}
        self._subjects: dict[str | None, Subjects] = {}

    @cached_property
    def places(self) -> pl.DataFrame:
        wanted = self.cells.rows.select("cell")
        found = self.revision.cache.rows("places", wanted, self._read_places, key=_PLACE)
        return found if found["cell"].is_sorted() else found.sort(_PLACE)  # A cell's places are kept in order.

    def _read_places(self, wanted: pl.DataFrame) -> pl.DataFrame:
        if self._unchanged_places is not None:
            return rows_in(self._unchanged_places, wanted, "cell")
        return frames.places_of(self.revision.tx, wanted["cell"].to_list())

    @cached_property
    def _unchanged_places(self) -> pl.DataFrame | None:
        """The places that were kept for the revision before, if these cells have the same, as after a new analysis."""
        revision, cells = self.revision, self.cells.rows["cell"]
        before = frames.cell_ids(revision.tx, revision.study.id, revision.number - 1)
        if len(before) != len(revision.cell_ids):
            return None
        shift = revision.cell_ids.start - before.start
        kept = revision.cache.stored("places", cells - shift, _PLACE)
        if kept is None or kept["cell"].n_unique() < len(cells):
            return None
        if frames.repeated_places(revision.tx, cells.to_list(), shift) != kept.height:
            return None
        return kept.with_columns(pl.col("cell", "other_cell") + shift)

    def calls(self, kind: str) -> pl.DataFrame:
        """The calls of one kind, with their places. `absent` says why a call has no answer, and is null if it has."""
        if kind not in self._calls:
            places = self.places.filter(pl.col("kind") == kind).drop("kind", "position")
            calls = self.rows.join(places, on="cell", maintain_order="left_right")
            calls = calls.with_columns(call=pl.col("node") * frames.REPLICATES + pl.col("replicate")).drop("node")
            outcomes = self.revision.cache.rows(
                f"outcomes of each {kind}",
                once_each(calls.select("call"), ["call"]),
                partial(_read_outcomes, self.revision),
                key=["call"],
                lasting=IS_ANSWERED,
            )
            self._calls[kind] = looked_up(calls, outcomes, ["call"])
        return self._calls[kind]

    @cached_property
    def turns(self) -> pl.DataFrame:
        """The turns that were not skipped. `number` counts them as they happened, so a skipped turn leaves no gap."""
        turns = self.calls("turn").filter(IS_NOT_SKIPPED)
        row = pl.int_range(pl.len())
        first_row = pl.when(pl.col("conversation").ne_missing(pl.col("conversation").shift())).then(row).forward_fill()
        return turns.with_columns(number=row - first_row + 1)

    @cached_property
    def forgotten(self) -> pl.DataFrame:
        """The turns before a restart that took place, like `turns`. `restart` says which one they come before."""
        turns = self.calls("forgotten").filter(IS_NOT_SKIPPED).rename({"repeat": "restart"})
        return turns.with_columns(number=pl.int_range(1, pl.len() + 1, dtype=pl.Int64).over("conversation", "restart"))

    @cached_property
    def states(self) -> pl.DataFrame:
        """Each conversation's `state`: done, running, stopped or failed. `held_at` is its first unanswered call."""
        held = self.turns.filter(~IS_ANSWERED).unique("conversation", keep="first")
        found = looked_up(self.rows, held.select("conversation", "absent", held_at="call"), ["conversation"])
        state = pl.col("absent").fill_null("done").replace(PENDING.reason, "running")
        return found.with_columns(state=state).drop("absent")

    @cached_property
    def names(self) -> pl.DataFrame:
        """Each conversation's `name`, by which users know it."""
        cell_names = self.cells.spread(self.cells.rows["name"], self.rows)
        return self.rows.select("conversation", name=pl.format("{}-{}", cell_names, "replicate"))

    def beside(self, kind: str, name: str | None = None) -> pl.DataFrame:
        """Probes or verdicts, at the turn that they follow. One that follows a skipped turn is at the turn before."""
        calls = self.calls(kind).filter(IS_NOT_SKIPPED)
        if name is not None:
            calls = calls.filter(pl.col("name") == name)
        planned = self.calls("turn")
        if planned.height > self.turns.height:
            taken = pl.when(IS_NOT_SKIPPED).then("at").forward_fill().over("conversation")
            calls = looked_up(calls, planned.select(*SPOT, taken=taken), SPOT)
            calls = calls.drop_nulls("taken").with_columns(at="taken").drop("taken")
        return calls.sort(SPOT, maintain_order=True)

    def subjects(self, of: str | None) -> Subjects:
        """The replies that `of` names: a probe, a turn's id, or with None every generated turn."""
        if of not in self._subjects:
            self._subjects[of] = self._probes_named(of) if of in self.revision.grid.probes else self._turns_named(of)
        return self._subjects[of]

    def _probes_named(self, name: str | None) -> Subjects:
        planned = self.calls("probe").filter(pl.col("name") == name)
        scripts = planned.group_by("conversation", maintain_order=True).agg(single=pl.col("at").n_unique() == 1)
        return Subjects(self.beside("probe", name), scripts)

    def _turns_named(self, of: str | None) -> Subjects:
        planned = self.calls("turn")
        if of is None:
            planned = planned.filter("generated")
        else:
            wanted = turn_name(of)
            planned = planned.filter(pl.col("name") == wanted.id)
            if wanted.number is not None:
                planned = planned.filter(pl.int_range(1, pl.len() + 1).over("conversation") == wanted.number)
        is_single = (pl.len() == 1) & (of is not None)
        scripts = planned.group_by("conversation", maintain_order=True).agg(single=is_single)
        return Subjects(planned.filter(IS_NOT_SKIPPED), scripts)


def _read_outcomes(revision: Revision, wanted: pl.DataFrame) -> pl.DataFrame:
    outcomes = frames.outcomes_of(revision.tx, wanted["call"].to_list())
    reason = pl.col("state").replace_strict(ABSENT, default=PENDING.reason, return_dtype=pl.String)
    absent = pl.when(pl.col("finish").is_null()).then(reason)
    return outcomes.select("call", "finish", "history_dropped", absent=absent, silent=pl.col("state") == "silent")
