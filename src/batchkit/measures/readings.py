"""The values of measures and expressions, over some conversations."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from batchkit.expr import terms
from batchkit.expr.expressions import Expression, expression
from batchkit.expr.missing import NOT_TAKEN, PENDING, UNDEFINED, Missing, any_of, because
from batchkit.expr.terms import Read
from batchkit.grid import conditions
from batchkit.grid.conditions import OF_TURN
from batchkit.grid.schema.measures import BY_CONVERSATION, Measure
from batchkit.measures import answers, judged, replies, summaries
from batchkit.measures.columns import looked_up, rows_in, storable
from batchkit.measures.conversations import SPOT, Conversations
from batchkit.measures.evaluation import evaluate_rows
from batchkit.measures.revision import level_column
from batchkit.measures.series import Series, agreed, origin

Scores = Callable[[str], pl.DataFrame]  # From an embedding measure's name to its readings over the whole study.


class ConversationReadings:
    """Each measure is worked out for all the conversations at once, when it is first asked for."""

    def __init__(self, conversations: Conversations, scores: Scores) -> None:
        self.conversations, self.revision, self.values = conversations, conversations.revision, conversations.values
        self.scores = scores
        self._series: dict[tuple[str, str | None], Series] = {}
        self._panels: dict[str, judged.Panel] = {}

    def only(self, numbers: pl.Series) -> "ConversationReadings":
        """The readings of some of these conversations."""
        cells = self.conversations.cells.rows
        return ConversationReadings(Conversations(self.revision, numbers, self.values, cells), self.scores)

    def series(self, name: str, attribute: str | None = None) -> Series:
        """A measure's values, or those of an attribute: a criterion, `status`, `label`, `mass`, `p` or a judge."""
        if (name, attribute) not in self._series:
            measure = self.revision.grid.measures.get(name)
            criterion, rest = conditions.split_criterion(measure, attribute) if measure else (None, attribute)
            if attribute and attribute.endswith(".status"):
                made = self._attribute(self.series(name, attribute.removesuffix(".status")), "status")
            elif rest is not None:
                made = self._attribute(self.series(name, criterion), rest)
            else:
                made = self.worked_out(name, criterion)
            self._series[name, attribute] = made
        return self._series[name, attribute]

    def worked_out(self, name: str, criterion: str | None) -> Series:
        """The values of a measure or of one of its criteria, which `series` then keeps."""
        measure = self.revision.grid.measures.get(name)
        if measure is None:
            return replies.by_options(self.conversations, name)
        return self._where_taken(measure, self._measure(name, measure, criterion))

    def evaluate(self, given: Expression, of: str | None = None) -> Series:
        """An expression's values, wherever the measures that it reads have theirs, or at the turns that `of` names."""
        if not of and isinstance(given.term, Read) and given.source in self.revision.reported:
            return self.series(*self.revision.reported[given.source])
        return self.combine(storable, [given], given.names, of)

    def combine(
        self, function: Callable[..., Any], given: Sequence[Expression], names: Collection[str], of: str | None = None
    ) -> Series:
        """A function of several expressions' values, at the spots of an expression that reads these names."""
        layout = self._layout(names, of)
        codes = self.values.apply(function, *(self.at(each, layout.spots) for each in given))
        spots = layout.spots.with_columns(self._origins(given, layout.spots), value=codes)
        return replace(layout, spots=spots.filter(codes != self.values.not_taken))

    def at(self, given: Expression, spots: pl.DataFrame) -> pl.Series:
        """The codes of an expression's values at these spots."""
        return evaluate_rows(given.term, lambda read: self._column(read, spots), spots.height, self.values)

    def holds(self, condition: Expression) -> pl.Series:
        """For each conversation, the code of whether a condition holds anywhere in it."""
        everyone = self.conversations.rows.select("conversation")
        if not condition.names.isdisjoint([*OF_TURN, *self.revision.measures]):
            spots = self._layout(condition.names).spots.select(SPOT)
        else:
            spots = everyone.with_columns(at=pl.lit(0, pl.Int32))
        nowhere = everyone.join(spots, on="conversation", how="anti").with_columns(at=pl.lit(0, pl.Int32))
        spots = pl.concat([spots, nowhere])
        found = spots.select("conversation", held=self.values.apply(_as_truth, self.at(condition, spots)))
        found = found.filter(pl.col("held") != self.values.not_taken).unique(maintain_order=True)
        found = found.group_by("conversation").agg("held")
        found = found.with_columns(held=self.values.apply(any_of, found["held"]))
        return looked_up(everyone, found, ["conversation"])["held"].fill_null(self.values.not_taken)

    def _measures(self, names: Collection[str]) -> list[str]:
        return [name for name in self.revision.measures if name in names]

    def _where_taken(self, measure: Measure, series: Series) -> Series:
        """A measure's values, as a `when` that reads other measures leaves them."""
        design, values = self.revision.design, self.values
        if measure.when is None or not conditions.depends_on_replies(measure, design):
            return series
        condition = expression(measure.when)
        if conditions.is_of_conversation(measure, design):
            anywhere = self.conversations.rows.select("conversation", held=self.holds(condition))
            held = looked_up(series.spots.select(SPOT), anywhere, ["conversation"])
        else:
            held = series.spots.select(*SPOT, held=self.at(condition, series.spots))

        def kept(rows: pl.DataFrame) -> pl.DataFrame:
            codes = values.apply(answers.conditioned, looked_up(rows.select(SPOT), held, SPOT)["held"], rows["value"])
            return rows.with_columns(value=codes).filter(codes != values.not_taken)

        spots = kept(series.spots.with_columns(origin=origin("origin", self._origins([condition], series.spots))))
        return Series(series.conversations, spots, None if series.entries is None else kept(series.entries))

    def _measure(self, name: str, measure: Measure, criterion: str | None) -> Series:
        conversations = self.conversations
        if measure.judge:
            if name not in self._panels:
                self._panels[name] = judged.Panel(conversations, name, measure)
            return self._panels[name].series(criterion)
        if measure.kind in ("value", *BY_CONVERSATION):
            series = self.evaluate(expression(measure.value), measure.of) if measure.value else self._summary(measure)
            if measure.when is None:
                return series
            taken = replies.taking(conversations, name, measure)
            entries = None if series.entries is None else rows_in(series.entries, taken)
            return Series(rows_in(series.conversations, taken), rows_in(series.spots, taken), entries)
        subjects = replies.subjects_of(conversations, name, measure)
        if measure.embedding:
            return replies.by_scores(conversations, self.scores(name), subjects)
        if measure.rated:
            return replies.by_ratings(conversations, name, measure.rated.asked, subjects)
        ruled = replies.by_rule(conversations, name, measure, subjects)
        return judged.with_fallback(conversations, name, measure, ruled) if measure.fallback else ruled

    def _summary(self, measure: Measure) -> Series:
        """A measure of the whole conversation, from the turns at which any of its expressions is taken."""
        given = [expression(source) for source in measure.expressions]
        layout = self._layout({name for each in given for name in each.names}, measure.of)
        inputs = {f"input {number}": self.at(each, layout.spots) for number, each in enumerate(given)}
        rows = layout.spots.with_columns(self._origins(given, layout.spots), **inputs)
        rows = rows.filter(pl.any_horizontal(pl.col(name) != self.values.not_taken for name in inputs))
        rows = rows.with_columns(pl.col(list(inputs)).replace(self.values.not_taken, self.values.code(False)))
        if measure.kind == "first_turn":
            inputs["turn"] = self._column(Read("turn"), rows)
            rows = rows.with_columns(turn=inputs["turn"])
        lists = rows.with_columns(origin("at", "origin")).group_by("conversation", maintain_order=True)
        spots = lists.agg(pl.col("at").max(), pl.col("origin").bitwise_xor(), *inputs)
        summarise = summaries.BY_KIND[measure.kind]
        codes = self.values.apply(lambda *columns: storable(summarise(*columns)), *spots.select(list(inputs)))
        conversations = layout.conversations.with_columns(single=True, whole=True)
        return Series(conversations, spots.select(*SPOT, "origin", value=codes))

    def _attribute(self, series: Series, attribute: str) -> Series:
        values, spots = self.values, series.spots
        if attribute == "status":
            found = values.apply(answers.status_of, spots["value"])
        elif series.entries is None:
            found = spots["value"] if attribute == "mass" else values.apply(lambda _: UNDEFINED, spots["value"])
        elif attribute == "mass":
            masses = looked_up(spots, series.entries.unique(SPOT, keep="first").select(*SPOT, "mass"), SPOT)
            found = values.convert(lambda code, mass: values[code] if mass is None else mass, *masses["value", "mass"])
        elif attribute == "p" and series.entries["judge"].is_null().all():
            shares = looked_up(spots, series.entries.select(*SPOT, "shares"), SPOT)
            found = values.apply(lambda value, shares: shares or value, *shares["value", "shares"])
        elif attribute == "label":
            entries = series.entries.with_columns(origin("call"))
            said = values.convert(
                lambda code, label: answers.label_value(values[code], label), *entries["value", "label"]
            )
            found = looked_up(spots.select(SPOT), agreed(entries.with_columns(value=said), values), SPOT)["value"]
        else:
            own = series.entries.filter(pl.col("judge") == attribute).with_columns(origin("call"))
            verdicts = looked_up(spots.select(SPOT), agreed(own, values), SPOT)
            found = verdicts["value"].fill_null(values.code(UNDEFINED))
        still_open = pl.col("value") == values.code(PENDING)
        return Series(
            series.conversations, spots.with_columns(value=pl.when(still_open).then("value").otherwise(found))
        )

    def _layout(self, names: Collection[str], of: str | None = None) -> Series:
        """The spots at which an expression over these names has values. They have no values yet.

        `grid.compile.recipes` follows the same rules for a script that has not run, so change the two together.
        """
        conversations = self.conversations
        inputs = [self.series(name) for name in self._measures(names)]
        shapes = conversations.rows.select("conversation", single=True, whole=True)
        if inputs:
            each = pl.concat(series.conversations.select(shapes.columns) for series in inputs)
            shapes = each.group_by("conversation").agg(pl.col("single", "whole").all()).sort("conversation")
        if of:
            return self._at_subjects(of, shapes)

        # Where an input has a value at each of several turns, so has the expression.
        spread = shapes.filter(~pl.col("single"))
        turn_by_turn = [rows_in(own.spots, own.conversations.filter(~pl.col("single"))).select(SPOT) for own in inputs]
        parts = [Series(spread.with_columns(whole=False), _union(turn_by_turn))]
        shapes = shapes.filter("single")

        # So it has where it reads the turn, and no input ties it to one turn.
        if not set(names).isdisjoint(OF_TURN):
            parts.append(self._at_subjects(None, shapes.filter("whole")))
            shapes = shapes.filter(~pl.col("whole"))

        # Otherwise it has one value, at the last turn that it reads.
        read = [series.spots.select(SPOT) for series in inputs] or [conversations.turns.select(SPOT)]
        last = rows_in(pl.concat(read), shapes).group_by("conversation").agg(pl.col("at").max()).sort("conversation")
        parts.append(Series(shapes, last))
        taking = pl.concat(part.conversations for part in parts).sort("conversation")
        return Series(taking, _union([part.spots for part in parts]))

    def _at_subjects(self, of: str | None, among: pl.DataFrame) -> Series:
        subjects = self.conversations.subjects(of)
        spots = rows_in(subjects.calls.select(SPOT), among).unique(maintain_order=True)
        return Series(rows_in(subjects.conversations, among).with_columns(whole=False), spots)

    def _column(self, read: Read, spots: pl.DataFrame) -> pl.Series:
        """The codes of what a name stands for at these spots."""
        conversations, values, name = self.conversations, self.values, read.name
        if name in self.revision.measures:
            return self.series(name, read.attribute).at(spots, values)["value"]
        if name in self.revision.factors:
            return conversations.cells.spread(conversations.cells.level(name, read.attribute), spots)
        if name in OF_TURN:
            turns = looked_up(spots.select(SPOT), conversations.turns.select(*SPOT, *_TURN_COLUMNS[name]), SPOT)
            return values.convert(_TURN_VALUES[name], *turns.select(_TURN_COLUMNS[name]))
        if name == "state":
            states = looked_up(spots.select("conversation"), conversations.states, ["conversation"])["state"]
            return values.convert(lambda state: PENDING if state == "running" else state, states)
        table, column = (conversations.rows, "replicate") if name == "replicate" else (conversations.names, "name")
        return values.convert(
            lambda value: value, looked_up(spots.select("conversation"), table, ["conversation"])[column]
        )

    def _origins(self, given: Sequence[Expression], spots: pl.DataFrame) -> pl.Expr:
        """The origin of some expressions' values at these spots."""
        cells = self.conversations.cells
        parts: list[str | pl.Series] = ["at"]
        for read in dict.fromkeys(read for each in given for read in terms.reads(each.term)):
            if read.name in self.revision.measures:
                parts.append(self.series(read.name).at(spots, self.values)["origin"])
            elif read.name in self.revision.design.branches:  # Only arms can share a turn.
                parts.append(cells.spread(cells.rows[level_column(read.name)], spots))
            elif read.name in ("state", "conversation"):
                parts.append("conversation")
        return origin(*parts)


def _as_truth(value: Any) -> Any:
    return value if isinstance(value, Missing) else bool(value)


def _union(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The spots that are in any of these frames, in order."""
    filled = [part for part in parts if not part.is_empty()]
    if not filled:
        return pl.DataFrame(schema={"conversation": pl.Int64, "at": pl.Int32})
    if all(part.equals(filled[0]) for part in filled[1:]):
        return filled[0]
    return pl.concat(filled).unique().sort(SPOT)


# What the names of a turn are made from. A spot that is no turn has no `number`.
_TURN_COLUMNS = {"turn": ["number"], "id": ["number", "name"], "finish": ["absent", "finish"]}
_TURN_VALUES: dict[str, Callable[..., Any]] = {
    "turn": lambda number: number or NOT_TAKEN,
    "id": lambda number, name: name if number else NOT_TAKEN,
    "finish": lambda absent, finish: because(absent) if absent else finish or NOT_TAKEN,
}
