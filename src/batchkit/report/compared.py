"""The tables of comparisons. A pair is measurable when the same conversation wins in both orders."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

import polars as pl

from batchkit.expr import writing
from batchkit.expr.expressions import expression
from batchkit.expr.missing import NOT_TAKEN, Missing, because, both, first_missing, is_false
from batchkit.grid import conditions
from batchkit.grid.schema.analyses import Quantity
from batchkit.measures import summaries
from batchkit.measures.columns import Values, looked_up
from batchkit.measures.conversations import SPOT, conversation_number
from batchkit.measures.pairs import BothOrders, Pair
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.revision import Revision
from batchkit.report import estimates
from batchkit.report.measured import described_filter
from batchkit.report.observations import SCHEMA, GroupSample, Key, Observations
from batchkit.report.ranking import ranked
from batchkit.report.shapes import Group, Pairwise, Table, TableRow, row_of
from batchkit.stats.evidence import Evidence
from batchkit.units import counted

_BY_RULE = ("higher by rule", "lower by rule")  # The columns that name a pair of levels.
_UNMEASURABLE = because("not_measurable")
_DESCRIBED = {
    "measurable": "share of pairs with the same winner in both orders",
    "position": "probability of choosing the conversation shown first",
    "scores": "mean probability of being chosen, over measurable pairs",
    "wins": "share of measurable pairs won",
    "ties": "share of pairs that the judge calls a tie",
    "ranking": "Bradley-Terry strength, in log odds above {origin}",
    "rule": "share of measurable pairs won by the higher {rule}",
    "exceptions": "share of measurable pairs lost by the higher {rule}, wherever it lost any",
    "judges": "agreement between judges, over pairs measurable for both",
    "wordings": "agreement between wordings, over pairs measurable under all",
}


class Facts(NamedTuple):
    """What a table needs to know of one conversation of a pair."""

    held: Any  # Whether the filter keeps it.
    score: Any  # The last value of the analysis's `rule` in it.
    group: Key
    history: int | None  # The same for replicates that are copies, where those count once.


class ComparisonTable:
    """Takes in each pair, and then gives the table."""

    def __init__(self, revision: Revision, values: Values, spec: Quantity) -> None:
        self.revision, self.values, self.spec, self.name = revision, values, spec, spec.comparison or ""
        self.comparison = revision.grid.comparisons[self.name]
        self.by: list[str] = getattr(spec, "by", None) or []
        self.rule = expression(spec.rule) if spec.rule else None
        self.expressions = [self.rule] if self.rule else []
        self.names = set(self.rule.names if self.rule else ())
        self.histories: pl.DataFrame | None = None  # If `Copies.histories` is set here, copies count once.
        self.statistic = "mean" if spec.show in ("position", "scores", "ranking") else "rate"
        self.ranked: list[str] = []  # The factors whose levels each get a row.
        if spec.show in ("scores", "wins"):
            self.ranked = [spec.factor] if spec.factor else self.comparison.among
        # The names of the parts of a key, in each set of observations.
        self.columns = [*self.by, "judge", "wording", *(_BY_RULE if spec.show == "exceptions" else self.ranked)]
        self.pairwise_columns = [*self.by, "judge", "wording", " / ".join(self.ranked), "against"]
        self.observations = Observations(revision, values, spec, self.by, self.comparison.among)
        self.pairwise = Observations(revision, values, spec, self.by, self.comparison.among)
        self._levels: dict[object, Key] = {}  # The levels of `ranked`, by the label that joins them.
        self._contestants: dict[Key, dict[str, Counter[str]]] = defaultdict(dict)  # With their missing pairs.
        self.evidence: Evidence | None = None  # Of the table's last row, which for a hypothesis is its only one.
        self._sampled: set[Key] = set()
        self._chances: dict[Key, list[float]] = defaultdict(list)

    def facts(self, readings: ConversationReadings) -> list[Facts]:
        """The facts of each of these conversations."""
        everyone, cells = readings.conversations.rows.select("conversation"), readings.conversations.cells
        self.pairwise.note_cells(cells)
        groups = cells.spread(self.observations.note_cells(cells), everyone)
        scores = self.values.repeated(NOT_TAKEN, everyone.height)
        if self.rule:
            last = readings.evaluate(self.rule).spots.unique("conversation", keep="last")
            scores = looked_up(everyone, last, ["conversation"])["value"].fill_null(self.values.not_taken)
        columns = (readings.holds(self.observations.filter), self.values.apply(summaries.numeric, scores), groups)
        histories = [None] * everyone.height
        if self.histories is not None:
            ends = readings.conversations.turns.filter("generated").select(SPOT).unique("conversation", keep="last")
            ends = looked_up(ends, self.histories, SPOT)
            histories = looked_up(everyone, ends, ["conversation"])["history"].to_list()
        return list(map(Facts, *map(self.values.decode, columns), histories))

    def add(self, pairs: Sequence[tuple[Pair, Facts, Facts]]) -> None:
        rows, pairwise_rows, covered = [], [], []
        code = self.values.code
        for pair, a, b in pairs:
            held = both(a.held, b.held)
            if pair.comparison != self.name or held is NOT_TAKEN or is_false(held):
                continue
            covered.append(pair.a.cell.id)
            number, other = (conversation_number(side.cell.id, side.replicate) for side in (pair.a, pair.b))
            origin = abs(hash((a.history, b.history))) if a.history and b.history else None
            for own, verdicts, value in self._observations(pair, a.score, b.score):
                if value is NOT_TAKEN:
                    continue
                key, observed = (*a.group, *own), code(first_missing([held]) or value)
                rows.append((code(key), number, observed, origin, other))
                if self.ranked:
                    pairwise_rows.append(
                        (code((*a.group, *own[:2], *self._labels(pair, own[2:]))), number, observed, None, other)
                    )
                if self.spec.show == "ranking":
                    self._note_contestants(key, pair, first_missing([held, value]))
                if any(verdict.method == "samples" for verdict in verdicts):
                    self._sampled.add(key)
                    if self.spec.show == "measurable" and not verdicts[0].absent:
                        self._chances[key].append(verdicts[0].chance)
        for observations, found in ((self.observations, rows), (self.pairwise, pairwise_rows)):
            observations.add(
                pl.DataFrame(found, {**SCHEMA, "other": pl.Int64}, orient="row"), pl.Series(covered, dtype=pl.Int64)
            )

    def _note_contestants(self, key: Key, pair: Pair, absent: Missing | None) -> None:
        for label in self._named(pair):
            self._contestants[key].setdefault(label, Counter()).update([absent.reason] if absent else [])

    def _labels(self, pair: Pair, levels: Key) -> list[str]:
        """The labels of the side that is at these levels, and of its opponent."""
        labels = [pair.a.cell.label(self.ranked), pair.b.cell.label(self.ranked)]
        if levels != tuple(map(pair.a.cell.level, self.ranked)):
            labels.reverse()
        self._levels[labels[0]] = levels
        return labels

    def _observations(self, pair: Pair, a: Any, b: Any) -> Iterator[tuple[Key, list[BothOrders], Any]]:
        """(judge, wording, levels), the verdicts that were read, and the value. `a` and `b` are the rule's scores."""
        show = self.spec.show
        given = {question: own for question, own in pair.verdicts.items() if self.spec.judge in (None, question[0])}
        if not given:
            return
        judges, wordings = (list(dict.fromkeys(part)) for part in zip(*given, strict=True))
        if show == "judges":
            for wording in wordings:
                for two in combinations(judges, 2):
                    verdicts = [given[judge, wording] for judge in two]
                    yield (" and ".join(two), wording), verdicts, _agreed(verdicts)
            return
        if show == "wordings":
            for judge in judges:
                verdicts = [given[judge, wording] for wording in wordings]
                yield (judge, None), verdicts, _agreed(verdicts)
            return
        for key, verdict in given.items():
            if show == "measurable":
                yield key, [verdict], verdict.absent or verdict.winner is not None
            elif show == "position":
                yield key, [verdict], summaries.mean([verdict.forward.first, verdict.backward.first])
            elif show == "ties":
                yield key, [verdict], verdict.absent or verdict.is_tie
            elif show == "ranking":  # A pair with no winner counts as half a win for each.
                labels = self._named(pair)
                yield key, [verdict], verdict.absent or (*labels, 0.5 if verdict.winner is None else 1 - verdict.winner)
            elif show == "rule":
                absent = first_missing((a, b)) or _undecided([verdict]) or (because("tie") if a == b else None)
                yield key, [verdict], absent or verdict.winner == int(b > a)
            elif show == "exceptions":
                if not first_missing((a, b)) and a != b:
                    higher = int(b > a)
                    named = self._named(pair)
                    lost = _undecided([verdict]) or verdict.winner != higher
                    yield (*key, named[higher], named[1 - higher]), [verdict], lost
            else:
                levels = [tuple(map(side.cell.level, self.ranked)) for side in (pair.a, pair.b)]
                for side in (0, 1) if levels[0] != levels[1] else ():
                    yield (*key, *levels[side]), [verdict], _undecided([verdict]) or self._score(verdict, side)

    def _named(self, pair: Pair) -> list[str]:
        """The label of each side of a pair, whose levels are noted."""
        among = self.comparison.among
        named = {side.cell.label(among): tuple(map(side.cell.level, among)) for side in (pair.a, pair.b)}
        self._levels.update(named.items())
        return [pair.a.cell.label(among), pair.b.cell.label(among)]

    def _score(self, verdict: BothOrders, side: int) -> Any:
        """Whether a side of a measurable pair won, or its mean probability of being chosen."""
        if self.spec.show == "wins":
            return verdict.winner == side
        p_a = summaries.mean(verdict.p_a)
        return p_a if side == 0 else 1 - p_a

    def table(self) -> Table:
        show, comparison = self.spec.show, self.comparison
        pooled = self.observations.pool()
        columns = self.columns
        has_wordings = len(comparison.wordings) > 1 and show != "wordings"
        by = [name for name in columns if name != "wording" or has_wordings]
        alike: dict[Key, list[TableRow]] = defaultdict(list)  # The rows that differ only in the levels that are ranked.
        for key, unit, (sample,) in pooled.groups:
            group = dict(zip(columns, key, strict=True))
            if show == "ranking":
                alike[key] = self._ranking({name: group[name] for name in by}, key, unit, sample, pooled.conditions)
                continue
            levels = [writing.equals(name, group[name]) for name in self.ranked]
            if show == "exceptions":
                if not sample.values.any():
                    continue
                levels = [self._either(comparison.among, key[-2:])]
            where = self._where(key, pooled.conditions, *levels)
            self.evidence = estimates.average(self.statistic, [sample])
            row = row_of({name: group[name] for name in by}, estimates.averaged(self.evidence, [sample]), unit, where)
            if "model" not in comparison.among and (models := estimates.by_model([sample])):
                row["models"] = models
            row["sampled"] = key in self._sampled
            if key in self._chances:
                row["chance"] = fmean(self._chances[key])
            alike[key[: len(self.by) + 2]].append(row)
        for rows in alike.values() if self.ranked else ():
            found = [row["estimate"] for row in rows if row["estimate"] is not None]
            for row in rows:
                row["range"] = max(found) - min(found) if len(found) > 1 else None
        described = _DESCRIBED[show].format(
            rule=self.spec.rule, origin=self.revision.design.baseline(comparison) or "the mean"
        )
        table: Table = {
            "kind": show,
            "of": f"{self.name}: {described}{described_filter(self.spec, self.revision)}",
            "figure": "intervals",
            "by": [*by, *comparison.among] if show == "ranking" else by,
            "difference": None,
            "share": self.statistic == "rate",
            "rows": [row for rows in alike.values() for row in rows],
            "left_out": pooled.left_out,
            "notes": pooled.notes,
        }
        if any(row["sampled"] for row in table["rows"]):
            table["notes"].append(
                "Where a judge gives no probabilities, they are estimated from "
                f"{counted(comparison.samples, 'sample')} in each order (rows marked sampled)."
            )
        if show == "exceptions" and not table["rows"]:
            table["notes"].append("No measurable pair went against the rule.")
        if self.ranked:
            table["pairwise"] = self._matrix(by[: -len(self.ranked)])
        return table

    def _ranking(self, group: Group, key: Key, unit: str, sample: GroupSample, pooled: list[str]) -> list[TableRow]:
        """A row for each level, strongest first."""
        among, missing, rows = self.comparison.among, self._contestants[key], []
        for label, figures in ranked(sample, list(missing), self.revision.design.baseline(self.comparison)):
            levels = dict(zip(among, self._levels[label], strict=True))
            where = self._where(key, pooled, *map(writing.equals, among, self._levels[label]))
            figures["missing"] = dict(missing[label])
            rows.append(row_of(group | levels, figures, unit, where))
            rows[-1]["sampled"] = key in self._sampled
        return rows

    def _where(self, key: Key, pooled: list[str], *more: str) -> str:
        """An expression that selects the conversations behind a row."""
        comparison = self.comparison
        taking_part = [f"{name} is not none" for name in comparison.among]
        if comparison.levels:
            taking_part = [conditions.spelled({comparison.among[0]: comparison.levels}, self.revision.design)]
        return writing.all_of([*self.observations.conditions(key), *pooled, comparison.when, *taking_part, *more])

    def _either(self, factors: list[str], labels: Key) -> str:
        """The condition that a conversation has one of these labels."""
        return " or ".join(writing.all_of(map(writing.equals, factors, self._levels[label])) for label in labels)

    def _matrix(self, by: list[str]) -> Pairwise:
        """The same statistic for each level against each other level."""
        pooled, name = self.pairwise.pool(), " / ".join(self.ranked)
        rows: list[TableRow] = []
        for key, unit, (sample,) in pooled.groups:
            group = dict(zip(self.pairwise_columns, key, strict=True))
            shown = {each: group[each] for each in (*by, name, "against")}
            where = self._where(key, pooled.conditions, self._either(self.ranked, key[-2:]))
            row = row_of(shown, estimates.averaged(estimates.average(self.statistic, [sample]), [sample]), unit, where)
            row["sampled"] = (*key[:-2], *self._levels[key[-2]]) in self._sampled
            rows.append(row)
        return {"figure": "pairwise", "by": [*by, name, "against"], "rows": rows}


def _undecided(verdicts: list[BothOrders]) -> Missing | None:
    absent = first_missing(verdict.absent for verdict in verdicts)
    if not absent and any(verdict.is_tie for verdict in verdicts):
        return because("tie")
    return absent or (_UNMEASURABLE if any(verdict.winner is None for verdict in verdicts) else None)


def _agreed(verdicts: list[BothOrders]) -> Any:
    return _undecided(verdicts) or len({verdict.winner for verdict in verdicts}) == 1
