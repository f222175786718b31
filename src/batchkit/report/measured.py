"""The tables of measures: means, rates, differences, histograms, agreement and AUC."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import polars as pl

from batchkit.expr import writing
from batchkit.expr.expressions import expression
from batchkit.expr.missing import NOT_TAKEN, PENDING, UNDEFINED, Missing, because, first_missing, is_false
from batchkit.grid import conditions
from batchkit.grid.schema.analyses import Quantity
from batchkit.measures import summaries
from batchkit.measures.columns import CODE, Values, looked_up, rows_in, storable
from batchkit.measures.conversations import SPOT
from batchkit.measures.evaluation import may_hold
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.revision import Revision
from batchkit.measures.series import Series, origin
from batchkit.report import estimates
from batchkit.report.observations import Group, GroupSample, Observations, as_key, plain
from batchkit.report.scales import labels_of, scale_of
from batchkit.report.shapes import DifferenceSide, Figures, Table, TableRow, row_of
from batchkit.stats import intervals
from batchkit.stats.agreement import confusion, level_of, weighted_alpha
from batchkit.stats.evidence import Evidence
from batchkit.store.frames import REPLICATES

_FIGURES = {"histogram": "histogram", "confusion": "matrix"}


class MeasureTable:
    """Takes in conversations, and then gives the table. With `choose_kind`, the values choose the statistic."""

    def __init__(self, revision: Revision, values: Values, spec: Quantity, *, choose_kind: bool = False) -> None:
        self.revision, self.values, self.spec, self.kind = revision, values, spec, spec.kind
        self.choose_kind = choose_kind
        self.histories: pl.DataFrame | None = None  # If `Copies.histories` is set here, copies count once.
        self._within_panel = self.kind == "agreement" and not spec.set_side_by_side
        self.by: list[str] = getattr(spec, "by", None) or []
        self.columns = [*self.by, "between"] if self._within_panel else self.by  # The parts of a key.
        self.observations = Observations(revision, values, spec, getattr(spec, "grouped_by", []))
        self.expressions = [expression(source) for source in spec.expressions or [getattr(spec, self.kind)]]
        if self.kind in ("rate", "auc"):
            self.expressions[-1] = self.expressions[-1].as_rate()
        self.names = {name for each in self.expressions for name in each.names}
        self.evidence: Evidence | None = None  # Of the table's last row, which for a hypothesis is its only one.
        self._scale = scale_of(self.expressions[0].term, revision.grid)
        self._grouping = {name for each in self.observations.by for name in each.names}

    def add(self, readings: ConversationReadings) -> None:
        observations, cells = self.observations, readings.conversations.cells
        keys = observations.note_cells(cells)
        series = self._series(readings)
        taking, rows = series.conversations, series.spots
        if not (wanted := may_hold(cells, observations.filter.term)).all():
            taking, rows = (frame.filter(cells.spread(wanted, frame)) for frame in (taking, rows))

        # Why an observation is missing whatever its value: its filter or its group has none.
        rows = rows.with_columns(overruled=self.values.literal(None), key=cells.spread(keys, rows))
        if not observations.filter.names <= set(self.revision.factors):
            rows = self._filtered(readings, rows, series)
        if len(observations.by_levels) < len(observations.by):
            rows = self._grouped(readings, rows)
        if self._within_panel:
            rows = self._verdict_sets(rows, series)
        else:
            rows = rows.with_columns(value=self.values.apply(self._observed, rows["overruled"], rows["value"]))

        turns = readings.conversations.turns
        rows = looked_up(rows, turns.select(*SPOT, "call", "shared"), SPOT)
        rows = rows.with_columns(origin=pl.when("shared").then(origin("call", "origin")))
        if self.histories is not None:
            rows = looked_up(rows, self.histories, SPOT).with_columns(origin=pl.coalesce("history", "origin"))
        observations.add(rows, (taking["conversation"] // REPLICATES).unique())

    def _series(self, readings: ConversationReadings) -> Series:
        if len(self.expressions) > 1:
            return readings.combine(lambda *pair: first_missing(pair) or pair, self.expressions, self.names)
        if "turn" in self._grouping and self.names.isdisjoint(self.revision.measures):
            return readings.combine(storable, self.expressions, {*self.names, "turn"})
        return readings.evaluate(self.expressions[0])

    def _filtered(self, readings: ConversationReadings, rows: pl.DataFrame, series: Series) -> pl.DataFrame:
        """The rows that the filter does not rule out. For a whole conversation's value, it may hold at any turn."""
        condition = self.observations.filter
        held = readings.at(condition, rows)
        if series.conversations["whole"].any():
            anywhere = readings.conversations.rows.select("conversation", held=readings.holds(condition))
            wholes = rows_in(anywhere, series.conversations.filter("whole"))
            held = looked_up(rows.select("conversation"), wholes, ["conversation"])["held"].fill_null(held)
        rows = rows.with_columns(overruled=self.values.apply(lambda value: first_missing([value]), held))
        return rows.filter(self.values.test(lambda value: value is not NOT_TAKEN and not is_false(value), held))

    def _grouped(self, readings: ConversationReadings, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with their keys, where those depend on more than the cell."""
        parts = [readings.at(each, rows) for each in self.observations.by]
        overruled = self.values.apply(lambda earlier, *own: first_missing(own) or earlier, rows["overruled"], *parts)
        rows = rows.with_columns(key=self.values.apply(as_key, *parts), overruled=overruled)
        return rows.filter(overruled != self.values.not_taken)

    def _observed(self, overruled: Missing | None, value: Any) -> Any:
        """A value in the form that this kind of table counts."""
        if absent := overruled or first_missing([value]):
            return absent
        if self.kind == "auc":
            score = summaries.numeric(value[0])
            return first_missing([score]) or (score, bool(value[1]))
        if self.spec.set_side_by_side:
            return as_key(*value)
        if self.kind == "rate":
            return bool(value)
        return summaries.numeric(value) if self.kind == "mean" else value

    def _verdict_sets(self, rows: pl.DataFrame, series: Series) -> pl.DataFrame:
        """For each spot, a row of what the judges concluded, and a row of each judge's repeats."""
        assert series.entries is not None
        entries = series.entries.group_by(SPOT).agg(judges="judge", verdicts="value")
        rows = looked_up(rows, entries, SPOT)

        def sets(key: int, judges: list[str], verdicts: list[int]) -> tuple[tuple[int, int], ...]:
            found = _verdict_sets(judges, [self.values[code] for code in verdicts])
            return tuple((self.values.code((*self.values[key], name)), self.values.code(own)) for name, own in found)

        found = self.values.decode(self.values.convert(sets, *rows["key", "judges", "verdicts"]))
        rows = rows.select(*SPOT, "origin")[[index for index, own in enumerate(found) for _ in own]]
        pairs = [pair for own in found for pair in own]
        return rows.hstack(pl.DataFrame(pairs, {"key": CODE, "value": CODE}, orient="row"))

    def table(self) -> Table:
        pooled = self.observations.pool()
        samples = [sample for group in pooled.groups for sample in group.samples]
        kind = _suited_kind(samples) if self.choose_kind else self.kind
        bins = self._bins(samples) if kind == "histogram" else None
        by = self.columns
        table: Table = {
            "kind": kind,
            "of": self._described(kind),
            "figure": _FIGURES.get(kind, "curve" if "turn" in by else "intervals"),
            "by": by,
            "difference": self.spec.difference,
            "share": kind in ("rate", "histogram", "confusion"),
            "rows": [self._row(kind, by, group, pooled.conditions, bins) for group in pooled.groups],
            "left_out": pooled.left_out,
            "notes": pooled.notes,
        }
        if self.spec.confusion:
            table["axes"] = self.spec.confusion
        if any(row.get("differing") for row in table["rows"]):
            differ = writing.all_of([*pooled.conditions, self._differ()])
            command = shlex.join(["batchkit", "show", self.revision.study.name, "--where", differ])
            table["notes"].append(f"To read the replies on which they differ: {command}")
        if self.kind == "rate" and any(UNDEFINED.reason in row["missing"] for row in table["rows"]):
            table["notes"].append(
                "An observation is counted as undefined where it cannot be worked out, or is a label that is not true "
                'or false. To count a label, compare it, as in `word == "good"`.'
            )
        return table

    @cached_property
    def traced_bins(self) -> estimates.Bins:
        """The bins of the filled table, for a caller that follows its numbers one by one."""
        return self._bins([sample for group in self.observations.pool().groups for sample in group.samples])

    def _bins(self, samples: Sequence[GroupSample]) -> estimates.Bins:
        """The bins of a histogram whose rows have these samples."""
        shown = self.expressions[0]
        return estimates.Bins(shown.source, samples, self._scale, labels_of(shown.term, self.revision.grid))

    def _row(self, kind: str, by: list[str], group: Group, pooled: list[str], bins: estimates.Bins | None) -> TableRow:
        observations, sample = self.observations, group.samples[0]
        own = [*observations.conditions(group.key), *pooled]
        with_missing, where = writing.all_of(own), writing.all_of([*own, *self._has_value()])
        shown = group.samples
        if self.spec.paired:
            shown = [sample.paired_with(shown[1]), shown[1].paired_with(sample)]
        row = row_of(
            dict(zip(by, group.key, strict=True)), self._figures(kind, group.samples, shown), group.unit, where
        )
        if models := estimates.by_model(shown):
            row["models"] = models
        if observations.contrast:
            row["sides"] = [self._side(kind, *each, own) for each in zip(shown, observations.sides, strict=True)]
        if bins:
            row["bins"] = bins.of(sample, with_missing)
        if kind == "confusion":
            matrix = confusion((a for a, _ in sample.values), (b for _, b in sample.values))
            row["labels"], row["counts"] = list(map(plain, matrix.labels)), matrix.counts
        if kind == "agreement":
            row["unanimous"] = intervals.rate([len(set(each)) == 1 for each in sample.values], sample.units).estimate
        if kind == "agreement" and self.spec.set_side_by_side:
            row["differing"] = sum(one != other for one, other in sample.values)
            row["where_differing"] = writing.all_of([with_missing, self._differ()])
        if absent := self._where_missing(row["missing"]):
            row["where_missing"] = writing.all_of([with_missing, *absent])
        return row

    def _has_value(self) -> list[str]:
        """The conditions that an observation counts in n."""
        if self._within_panel:  # Judges that tie give the measure no value, and count all the same.
            return []
        return [
            f"({each.source}) is defined" for each in self.expressions if not each.names <= set(self.revision.factors)
        ]

    def _differ(self) -> str:
        """The condition that the two expressions have different values."""
        return " != ".join(
            source if source in self.revision.reported else f"({source})" for source in self.spec.expressions
        )

    def _side(self, kind: str, sample: GroupSample, level: str, of_row: list[str]) -> DifferenceSide:
        figures = estimates.averaged(estimates.average(kind, [sample], self._scale, paired=self.spec.paired), [sample])
        where = writing.all_of([*of_row, writing.equals(self.observations.contrast, level), *self._has_value()])
        side = cast(DifferenceSide, {**figures, "level": level, "where": where})
        if models := estimates.by_model([sample]):
            side["models"] = models
        return side

    def _figures(self, kind: str, samples: list[GroupSample], shown: list[GroupSample]) -> Figures:
        """`shown` are the samples without the values that have no pair."""
        sample = samples[0]
        if kind == "histogram":
            return estimates.counted(sample)
        if kind == "confusion":
            samples = [replace(sample, values=np.array([a == b for a, b in sample.values], dtype=object))]
        if kind in ("mean", "rate", "confusion"):
            statistic = "mean" if kind == "mean" else "rate"
            self.evidence = estimates.average(statistic, samples, self._scale, paired=self.spec.paired)
            return estimates.averaged(self.evidence, shown)
        if kind == "auc":
            self.evidence = estimates.separation(sample)
            return estimates.figures(self.evidence.estimate(), sample.missing)
        found = estimates.resampled(weighted_alpha(sample.values, level_of(sample.values)), sample)(intervals.RISK)
        if found.low == found.high:  # Where nobody disagrees, a bootstrap cannot tell how often they might.
            found = found._replace(low=None, high=None)
        return estimates.figures(found, sample.missing)

    def _where_missing(self, reasons: dict[str, int]) -> list[str]:
        """Conditions that pick out a row's missing observations, or none if an expression cannot tell them."""
        measures = sorted(self.names.intersection(self.revision.measures))
        chosen_by_measure = (self._grouping | self.observations.filter.names).intersection(self.revision.measures)
        if not (reasons and measures) or chosen_by_measure or self._within_panel or self.spec.paired:
            return []
        if reasons.keys() & {PENDING.reason, UNDEFINED.reason}:
            return []
        return [
            " or ".join(f"({each.source}) is undefined" for each in self.expressions),
            *(f"{name}.status is defined" for name in measures),  # Where it is not taken, nothing is missing.
        ]

    def _described(self, kind: str) -> str:
        observations, first, last = self.observations, self.expressions[0].source, self.expressions[-1].source
        text = {
            "auc": f"AUC of {first} against {last}",
            "confusion": f"agreement of {first} with {last}",
            "agreement": f"Krippendorff's alpha of {' and '.join(each.source for each in self.expressions)}",
        }.get(kind, f"{kind} of {first}")
        if observations.contrast:
            text += f", {observations.sides[0]} minus {observations.sides[1]} ({observations.contrast})"
        if self.spec.paired:
            text += ", paired"
        return text + described_filter(self.spec, self.revision)


def described_filter(spec: Quantity, revision: Revision) -> str:
    """An analysis's `where` and `given`, as they end its description."""
    where = f", where {conditions.spelled(spec.where, revision.design)}" if spec.where else ""
    return where + (f", given {spec.given}" if spec.given else "")


def _suited_kind(samples: Sequence[GroupSample]) -> str:
    """A rate for truth values, a mean for numbers, and a histogram for labels."""
    types = {kind for sample in samples for kind in map(type, sample.values)}
    if str in types or not types:
        return "histogram"
    return "rate" if types == {bool} else "mean"


def _verdict_sets(judges: list[str], verdicts: list[Any]) -> list[tuple[str, Any]]:
    """The verdicts on one turn that can agree or not, or the reason that too few were read."""
    repeats = defaultdict(list)
    for judge, verdict in zip(judges, verdicts, strict=True):
        repeats[judge].append(verdict)
    sets = {"judges": [_conclusion(own) for own in repeats.values()]}
    sets |= {f"repeats of {judge}": own for judge, own in repeats.items()}
    found = []
    for between, own in sets.items():
        given = tuple(verdict for verdict in own if not isinstance(verdict, Missing))
        if len(own) > 1:
            absent = first_missing(own)
            found.append((between, given if len(given) > 1 and absent is not PENDING else absent))
    return found


def _conclusion(repeats: list[Any]) -> Any:
    """Where a judge's repeats tie, its first verdict stands: dropping the hard turns would flatter the agreement."""
    agreed = summaries.consensus(repeats)
    if agreed is not because("ambiguous"):
        return agreed
    return next((verdict for verdict in repeats if not isinstance(verdict, Missing)), agreed)
