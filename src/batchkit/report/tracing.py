"""From a number of the report back to the observations that it counts.

They are gathered by the code that fills the number's own table, so a list and its number cannot disagree.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl

from batchkit.errors import InputError
from batchkit.expr.missing import Missing, because
from batchkit.grid import conditions
from batchkit.grid.schema.analyses import Quantity
from batchkit.measures import embeddings
from batchkit.measures.columns import by_distinct, looked_up
from batchkit.measures.pairs import Pairing
from batchkit.measures.replies import UNRATED
from batchkit.measures.revision import level_column
from batchkit.report.analyses import Analyses, AnyTable, add_to
from batchkit.report.compared import ComparisonTable
from batchkit.report.kept import KeptReadings
from batchkit.report.measured import MeasureTable
from batchkit.report.members import Steps, as_members, noted
from batchkit.report.observations import Observations, plain
from batchkit.report.selection import PAIRWISE, Number, Part, Section
from batchkit.report.shapes import Group
from batchkit.report.tone import ToneTable
from batchkit.store.frames import REPLICATES
from batchkit.suggestions import suggest


class Trace:
    """Finds the observations behind a number of an analysis or a hypothesis. `names` are those that it reads."""

    def __init__(self, readings: KeptReadings, number: Number) -> None:
        self._readings, self._number, self._values = readings, number, readings.values
        self._key = (number.section, number.name.removesuffix(PAIRWISE))
        self._is_filled = self._key in readings.filled
        self._table = table = readings.filled.get(self._key) or _table(readings, *self._key)
        self.unit = "pair" if isinstance(table, ComparisonTable) else "observation"
        self.names = set(table.names)
        if not isinstance(table, ToneTable):
            self.names |= {name for each in (table.observations.filter, *table.observations.by) for name in each.names}

    def members(self) -> Steps:
        table = self._table
        if isinstance(table, ToneTable):
            return (yield from self._of_tone(table))
        if not self._is_filled:
            yield from self._fill(table)
            self._readings.filled = {self._key: table}
        rows = self._of_comparison(table) if isinstance(table, ComparisonTable) else self._of_measure(table)
        notes = by_distinct(lambda code: noted(self._values[code]), [rows["value"]], pl.String)
        return as_members(rows.with_columns(note=notes))

    def _fill(self, table: MeasureTable | ComparisonTable) -> Iterator[int]:
        table.observations.traced, pairing = True, Pairing()
        if isinstance(table, ComparisonTable):
            table.pairwise.traced = True
        for readings in self._readings:
            add_to([table], readings, pairing)
            yield readings.conversations.rows.height

    def _of_measure(self, table: MeasureTable) -> pl.DataFrame:
        rows = self._of_row(table.observations, table.columns)
        if table.spec.paired:
            rows = self._with_unpaired(rows)
        if self._is_of_conversations(table):
            rows = rows.drop("at")
        return self._part(table, self._valued_or_missing(rows))

    def _of_comparison(self, table: ComparisonTable) -> pl.DataFrame:
        if self._number.name.endswith(PAIRWISE):
            rows = self._of_row(table.pairwise, table.pairwise_columns)
        else:
            rows = self._of_row(table.observations, table.columns)
        levels = {name: level for name, level in self._number.row.items() if name in table.comparison.among}
        is_first, is_second = (self._at_levels(rows[side], levels) for side in ("conversation", "other"))
        # Each pair is listed under the conversation that the row is about.
        own = pl.when(is_first).then("conversation").otherwise("other")
        rows = rows.with_columns(conversation=own, other=pl.when(is_first).then("other").otherwise("conversation"))
        return self._valued_or_missing(rows.filter(is_first | is_second).sort("conversation", "other"))

    def _of_tone(self, table: ToneTable) -> Steps:
        measure, parts = self._readings.revision.grid.measures[table.name], []
        for readings in self._readings:
            calls = embeddings.candidates(readings, table.name, measure).select("call", "label", "turn")
            spots = readings.conversations.subjects(measure.of).calls.unique("call", keep="first")
            parts.append(looked_up(calls, spots.select("call", "conversation", "at"), ["call"]))
            yield readings.conversations.rows.height
        rows = pl.concat(parts).unique("call", keep="first", maintain_order=True)
        rows = looked_up(rows, self._readings.scorer.fit(table.name).readings, ["call"])
        rows = rows.with_columns(note=by_distinct(lambda text: json.loads(text)[1], [rows["reading"]], pl.String))
        if self._number.part is Part.MISSING:
            return as_members(rows.filter(pl.col("note") != "ok"))
        rows = rows.filter(pl.col("label") != embeddings.UNLABELLED, pl.col("note").is_in(["ok", "no_baseline"]))
        if (row := str(self._number.row.get("auc"))).startswith("turn "):
            rows = rows.filter(pl.format("turn {}", "turn") == row)
        labels = {embeddings.POSITIVE: "positive", embeddings.NEGATIVE: "negative"}
        return as_members(rows.with_columns(note=pl.col("label").replace_strict(labels, return_dtype=pl.String)))

    def _of_row(self, observations: Observations, columns: Sequence[str]) -> pl.DataFrame:
        row = self._number.row
        return observations.members({position: row[name] for position, name in enumerate(columns) if name in row})

    def _valued_or_missing(self, rows: pl.DataFrame) -> pl.DataFrame:
        wants_missing = self._number.part is Part.MISSING
        if wants_missing and self._with_value(rows, lambda value: value == UNRATED).height:
            raise InputError("Some of these replies are still to be rated blind, so they are not listed.")
        return self._with_value(rows, lambda value: isinstance(value, Missing) == wants_missing)

    def _with_value(self, rows: pl.DataFrame, passes: Callable[[Any], bool]) -> pl.DataFrame:
        return rows.filter(self._values.test(passes, rows["value"]))

    def _with_unpaired(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows, in which a value is missing if its unit has none on the other side."""
        rows = rows.with_columns(read=self._values.test(lambda value: not isinstance(value, Missing), rows["value"]))
        is_alone = pl.col("read") & (pl.col("side").filter("read").n_unique().over("unit") < 2)
        return rows.with_columns(
            value=pl.when(is_alone).then(self._values.literal(because("unpaired"))).otherwise("value")
        )

    def _part(self, table: MeasureTable, rows: pl.DataFrame) -> pl.DataFrame:
        """Those of a row's observations that the number counts."""
        part, of, sides = self._number.part, self._number.of, table.observations.sides
        if part is Part.SIDE:
            return rows.filter(pl.col("side").is_in([index for index, side in enumerate(sides) if (side,) == of]))
        if part is Part.TILE:
            return self._with_value(rows, lambda value: value == of)
        if part is Part.DIFFERING:
            return self._with_value(rows, lambda value: isinstance(value, tuple) and value[0] != value[1])
        if part is Part.BIN:
            return self._with_value(rows, lambda value: (table.traced_bins.label_of(plain(value)),) == of)
        return rows

    def _is_of_conversations(self, table: MeasureTable) -> bool:
        """Whether each of a table's values is of a whole conversation, and of no one turn."""
        design = self._readings.revision.design
        measures = [design.grid.measures.get(name) for name in table.names - set(self._readings.revision.factors)]
        return bool(measures) and all(each and conditions.is_of_conversation(each, design) for each in measures)

    def _at_levels(self, conversations: pl.Series, levels: Group) -> pl.Series:
        cell_ids = conversations // REPLICATES
        cells = self._readings.revision.cells(cell_ids.unique().to_list())
        for name, level in levels.items():
            cells = cells.filter(pl.col(level_column(name)).eq_missing(pl.lit(level, pl.String)))
        return cell_ids.is_in(cells["cell"].implode())


def _table(readings: KeptReadings, section: Section, name: str) -> AnyTable:
    """The empty table that a number stands in."""
    work, grid = Analyses(readings.scorer, readings.values), readings.revision.grid
    specs: dict[str, Quantity] = dict(grid.hypotheses if section is Section.HYPOTHESIS else grid.analyses)
    if name in specs:
        return work.table(specs[name])
    defaults = dict(work.default_tables()) if section is Section.ANALYSIS and not specs else {}
    if name not in defaults:
        raise InputError(f"The study has no {section} `{name}`.{suggest(name, [*specs, *defaults])}")
    return defaults[name]
