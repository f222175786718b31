"""Finding the members of a selection, a little at a time."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl

from batchkit.errors import InputError
from batchkit.expr.expressions import Expression
from batchkit.expr.missing import Missing, is_true
from batchkit.expr.values import number
from batchkit.measures.columns import by_distinct, looked_up, rows_in
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.scorer import scoring
from batchkit.report import matching, transcripts, troubles
from batchkit.report.kept import KeptReadings
from batchkit.report.members import MEMBERS, Steps, as_members, noted
from batchkit.report.selection import Filter, Section, Selection
from batchkit.report.shapes import Transcript
from batchkit.report.tracing import Trace
from batchkit.store.database import Store
from batchkit.suggestions import suggest
from batchkit.units import counted

_AT_A_TIME = 200  # Transcripts.


@dataclass(frozen=True)
class Tally:
    """How many members a selection has, in how many conversations. Until it is `complete`, there may be more.

    `unit` is what a member is. `seen` of the study's `total` conversations have been looked at.
    """

    count: int
    unit: str
    conversations: int
    complete: bool
    seen: int
    total: int

    @property
    def counted(self) -> str:
        return counted(self.count, self.unit, "replies" if self.unit == "reply" else None)


class Search:
    """`members` has those that are found so far, in their final order. `names` are those that the search reads."""

    def __init__(self, readings: KeptReadings, selection: Selection) -> None:
        """Raises InputError if the selection makes no sense for this study."""
        revision = readings.revision
        self.selection, self.members, self.complete = selection, MEMBERS.to_frame(), False
        self._condition, self._seen, self._total = (
            matching.checked(revision, selection.filter),
            0,
            revision.conversations,
        )
        self.names, self._unit = set(self._condition.names), "conversation"
        self._sorted_by: tuple[str, str | None] | None = None
        if name := selection.sort.removeprefix("-"):
            if name not in revision.reported:
                raise InputError(f"There is no measure `{name}` to sort by.{suggest(name, revision.reported)}")
            self._sorted_by = revision.reported[name]
            self.names.add(self._sorted_by[0])
        among: Steps | None = None
        if selection.number:
            is_quality = selection.number.section is Section.QUALITY
            trace = (troubles.QualityTrace if is_quality else Trace)(readings, selection.number)
            among, self._unit = trace.members(), trace.unit
            self.names |= trace.names
        elif selection.failure:
            among, self._unit = troubles.failures(readings, selection.failure), "failed call"
        self._steps = self._run(readings, among)

    def advance(self, seconds: float = math.inf) -> None:
        """Search on for about this long."""
        if not seconds:
            return
        deadline = time.monotonic() + seconds
        for count in self._steps:
            self._seen = min(self._seen + count, self._total)
            if time.monotonic() > deadline:
                return
        self.complete = True

    def tally(self) -> Tally:
        count = self.members.height
        conversations = count if self._unit == "conversation" else self.members["conversation"].n_unique()
        return Tally(count, self._unit, conversations, self.complete, self._seen, self._total)

    def _run(self, readings: KeptReadings, source: Steps | None) -> Iterator[int]:
        among = None if source is None else (yield from source)
        if among is not None and self.selection.filter == Filter() and not self._sorted_by:
            self.members = among
            return
        self._seen, ranked = 0, []
        for chunk in readings:
            everyone = chunk.conversations.rows["conversation"]
            own = as_members(chunk.conversations.rows.select("conversation"))
            if among is not None:
                own = among.filter(pl.col("conversation").is_between(everyone[0], everyone[-1]))
            parts = [own.clear()]
            for matches in matching.matches(chunk, self.selection.filter, self._condition) if own.height else ():
                parts.append(own if len(matches) == len(everyone) else rows_in(own, matches.to_frame()))
                if not self._sorted_by:
                    self.members = pl.concat([self.members, parts[-1]])
                yield 0
            if self._sorted_by and (found := pl.concat(parts)).height:
                ranked.append(self._ranked(chunk, found, self._sorted_by))
            yield len(everyone)
        if ranked:
            descending = self.selection.sort.startswith("-")
            ordered = pl.concat(ranked).sort(
                "rank", "label", descending=descending, nulls_last=True, maintain_order=True
            )
            self.members = as_members(ordered)

    def _ranked(
        self, readings: ConversationReadings, members: pl.DataFrame, by: tuple[str, str | None]
    ) -> pl.DataFrame:
        """The members with the `rank` of a number or the `label` of other text.

        One that is a whole conversation takes the value that comes first in this order, and stands at its turn.
        """
        series, values = readings.series(*by), readings.values
        if members["at"].null_count():
            spots = _where_it_holds(readings, series.spots, self._condition)
            signed = _ranks(readings, spots["value"]) * (-1 if self.selection.sort.startswith("-") else 1)
            spots = spots.with_columns(signed=signed.fill_null(math.inf))
            first = spots.group_by("conversation").agg(pl.col("at", "value").get(pl.col("signed").arg_min()))
            first = looked_up(members.select("conversation"), first, ["conversation"])
            codes = first["value"].fill_null(values.not_taken)
            if self._unit == "conversation" and not series.conversations["whole"].any():
                members = members.with_columns(first["at"])
        else:
            codes = series.at(members, values)["value"]

        def label(code: int) -> str | None:
            return noted(values[code]) if isinstance(values[code], str) else None

        return members.with_columns(rank=_ranks(readings, codes), label=by_distinct(label, [codes], pl.String))


def _ranks(readings: ConversationReadings, codes: pl.Series) -> pl.Series:
    """Values as numbers. A truth value is 0 or 1, and a label or a missing value is null."""

    def rank(code: int) -> float | None:
        value = readings.values[code]
        found = None if isinstance(value, Missing) else number(value)
        return None if found is None else float(found)

    return by_distinct(rank, [codes], pl.Float64)


def _where_it_holds(readings: ConversationReadings, spots: pl.DataFrame, condition: Expression) -> pl.DataFrame:
    """The spots at which a condition holds, and all those of a conversation in which it holds only elsewhere."""
    if condition.names <= set(readings.revision.factors):
        return spots
    spots = spots.with_columns(held=readings.values.test(is_true, readings.at(condition, spots)))
    return spots.filter(pl.col("held") | ~pl.col("held").any().over("conversation"))


def read(store: Store, study_id: int, revision: int | None, selection: Selection) -> Iterator[Transcript]:
    """The transcript of each conversation that has a member of a selection, in the selection's order."""
    with scoring(store, study_id, revision or selection.revision) as scorer:
        search = Search(KeptReadings(scorer, keep=False), selection)
        search.advance()
        measures = transcripts.without(scorer.revision, scorer.unfitted())
        numbers = iter(search.members["conversation"].unique(maintain_order=True))
        while some := list(islice(numbers, _AT_A_TIME)):
            found = transcripts.transcripts(scorer.read(pl.Series(sorted(some))), measures)
            by_number = dict(zip(sorted(some), found, strict=True))
            yield from (by_number[each] for each in some)
