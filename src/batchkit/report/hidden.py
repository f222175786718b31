"""Missing values that a hypothesis would not see, because an expression fills them in or filters them out.

`default`, `is defined` and `.status` look past a missing value, but not past one that is pending. So if the missing
values are taken as pending, whatever depends on them comes out as pending too, however it is written.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from batchkit.expr import terms
from batchkit.expr.expressions import Expression, expression
from batchkit.expr.missing import PENDING, Missing
from batchkit.expr.terms import Default, Operation, Presence, Read, Term
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.revision import Revision
from batchkit.measures.series import Series
from batchkit.report.missingness import NOT_APPLICABLE


def at_risk(given: Iterable[Expression], revision: Revision) -> set[str]:
    """The measures whose values these expressions use, if they also look past missing values anywhere.

    A measure of which only the absence is asked, as in a rate of refusals, is not among them.
    """
    uses = _Uses(revision)
    for each in given:
        uses.note(each.term, is_used=True)
    return uses.used if uses.looks_past else set()


class Withheld(ConversationReadings):
    """Readings in which some measures are pending wherever they should have had a value, and have none."""

    def __init__(self, readings: ConversationReadings, names: Collection[str]) -> None:
        super().__init__(readings.conversations, readings.scores)
        self._names = names

    def worked_out(self, name: str, criterion: str | None) -> Series:
        series = super().worked_out(name, criterion)
        if name not in self._names:
            return series
        return replace(series, spots=series.spots.with_columns(value=self.values.apply(_open, series.spots["value"])))


def _open(value: Any) -> Any:
    return PENDING if isinstance(value, Missing) and value.reason not in NOT_APPLICABLE else value


class _Uses:
    """What some terms make of measures, and so do the derived measures that they read."""

    def __init__(self, revision: Revision) -> None:
        self._revision = revision
        self.used: set[str] = set()
        self.looks_past = False
        self._seen: set[tuple[str, bool]] = set()

    def note(self, term: Term, *, is_used: bool) -> None:
        """`is_used` says whether the term's value goes into the result, and not only whether it has one."""
        if isinstance(term, Read) and term.name in self._revision.measures:
            asks_why = (term.attribute or "").rpartition(".")[2] in ("status", "mass")
            self.looks_past |= asks_why
            self._note_measure(term.name, is_used and not asks_why)
        if isinstance(term, Operation) and term.takes_missing:
            self.looks_past = True
        for position, operand in enumerate(term.operands):
            is_asked_after = position == 0 and (isinstance(term, Presence) or self._has_stand_in(term))
            self.note(operand, is_used=is_used and not is_asked_after)

    def _has_stand_in(self, term: Term) -> bool:
        """Whether it is like `rating | default(judged)`, where another reading takes the place of a missing one."""
        others = (read.name for operand in term.operands[1:] for read in terms.reads(operand))
        return isinstance(term, Default) and any(name in self._revision.measures for name in others)

    def _note_measure(self, name: str, is_used: bool) -> None:
        if (name, is_used) in self._seen:
            return
        self._seen.add((name, is_used))
        if is_used:
            self.used.add(name)
        measure = self._revision.grid.measures.get(name)
        if measure and not measure.embedding:
            for source in filter(None, [*measure.expressions, measure.when]):
                self.note(expression(source).term, is_used=is_used)
