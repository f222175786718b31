"""Members of a selection, each as one line of a list."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from batchkit.expr.expressions import expression
from batchkit.expr.missing import NOT_TAKEN, Missing, is_true
from batchkit.measures.columns import looked_up, rows_in
from batchkit.measures.conversations import IS_ANSWERED, SPOT
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.replies import UNRATED
from batchkit.measures.revision import RevisionCell, as_cells
from batchkit.measures.scorer import Scorer
from batchkit.report import matching, transcripts
from batchkit.report.selection import Filter
from batchkit.report.shapes import Value
from batchkit.report.wording import FINISHES
from batchkit.store import frames
from batchkit.store.frames import REPLICATES
from batchkit.store.reply_text import ReplyText

_EXCERPT = 220  # Characters.
_VALUES = 4  # On a line.


class Excerpt(NamedTuple):
    """A part of a message, around the text that was searched for."""

    before: str
    match: str
    after: str


@dataclass(frozen=True)
class Member:
    """Where to find a member of a selection: its `position` there, from 1, its conversation's name, and its turn."""

    position: int
    name: str
    turn: int | None


@dataclass(frozen=True)
class Line(Member):
    """A member in a list. `turns` is how many turns of its conversation are answered."""

    cell: RevisionCell
    replicate: int
    against: str | None  # What tells the other conversation of a pair from this one.
    note: str | None  # The observation's value, or the call's error.
    state: str
    finishes: list[str]  # Those of its turns that were not ordinary.
    turns: int
    excerpt: Excerpt | None
    readings: dict[str, Value]  # A value, or the reason for none.
    sampled: bool  # Whether any of those rests on probabilities that are estimated from samples.


def located(scorer: Scorer, members: pl.DataFrame, wanted: Filter) -> list[Member]:
    """Members, each with its `position`."""
    if members.is_empty():
        return []
    rows = _placed(_read(scorer, members), members, wanted)
    return [Member(*row) for row in rows.select("position", "name", "number").iter_rows()]


def lines(scorer: Scorer, members: pl.DataFrame, wanted: Filter, first_names: set[str]) -> list[Line]:
    """Members, each with its `position`. The measures among `first_names` are shown before any others."""
    if members.is_empty():
        return []
    revision, readings = scorer.revision, _read(scorer, members)
    conversations = readings.conversations
    rows = looked_up(_placed(readings, members, wanted), conversations.states, ["conversation"])
    others = revision.cells((rows["other"].drop_nulls() // REPLICATES).unique().to_list())
    cells = {cell.id: cell for cell in (*as_cells(conversations.cells.rows), *as_cells(others))}
    answered: dict[int, dict[int, tuple[int, str]]] = defaultdict(dict)  # By conversation and turn: call and finish.
    for number, turn, *own in conversations.turns.filter(IS_ANSWERED)[
        "conversation", "number", "call", "finish"
    ].rows():
        answered[number][turn] = tuple(own)
    shown = [_shown_call(answered[number], turn) for number, turn in rows["conversation", "number"].rows()]
    texts = frames.texts_of(revision.tx, set(filter(None, shown)), with_user=matching.reads_user(wanted))
    measures = sorted(transcripts.without(revision, scorer.unfitted()), key=lambda name: name not in first_names)
    last = conversations.turns.filter(IS_ANSWERED).group_by("conversation").agg(last=pl.col("at").max())
    spots = looked_up(rows, last, ["conversation"]).select("conversation", pl.coalesce("at", "last", 0))
    values = _values(readings, spots, measures)
    sampled = transcripts.sampled(readings, revision.needs({name for own in values for name in own}))
    found = []
    for row, call, own_values in zip(rows.iter_rows(named=True), shown, values, strict=True):
        cell, turns = cells[row["cell"]], answered[row["conversation"]]
        line = Line(
            position=row["position"],
            name=row["name"],
            turn=row["number"],
            cell=cell,
            replicate=row["replicate"],
            against=_difference(cell, cells[row["other"] // REPLICATES]) if row["other"] else None,
            note=row["note"],
            state=row["state"],
            finishes=list(dict.fromkeys(FINISHES[finish] for _, finish in turns.values() if finish in FINISHES)),
            turns=len(turns),
            excerpt=_excerpt(texts[call], wanted) if call else None,
            readings=own_values,
            sampled=not revision.needs(own_values).isdisjoint(sampled[row["conversation"]]),
        )
        found.append(line)
    return found


def _read(scorer: Scorer, members: pl.DataFrame) -> ConversationReadings:
    return scorer.read(members["conversation"].unique().sort())


def _placed(readings: ConversationReadings, members: pl.DataFrame, wanted: Filter) -> pl.DataFrame:
    """Members with their conversation's `name` and their turn's `number`. One that has no turn gets the filter's."""
    conversations = readings.conversations
    if members["at"].null_count() and (telling := _telling(readings, wanted)) is not None:
        first = telling.group_by("conversation").agg(telling=pl.col("at").min())
        members = looked_up(members, first, ["conversation"]).with_columns(at=pl.coalesce("at", "telling"))
    members = looked_up(members, conversations.turns.select(*SPOT, "number"), SPOT)
    return looked_up(members, conversations.names, ["conversation"])


def _telling(readings: ConversationReadings, wanted: Filter) -> pl.DataFrame | None:
    """The spots with the filter's text, or else with its status, or else at which its condition holds."""
    if wanted.text:
        return matching.with_text(readings.revision, readings.conversations.turns.filter(IS_ANSWERED), wanted)
    if wanted.status and "at" in (spots := matching.with_status(readings, wanted.status)).columns:
        return spots
    condition = expression(wanted.where)
    if condition.names <= set(readings.revision.factors):
        return None
    held = readings.evaluate(condition)
    spots = rows_in(held.spots, held.conversations.filter(~pl.col("whole")))
    return spots.filter(readings.values.test(is_true, spots["value"]))


def _shown_call(answered: dict[int, tuple[int, str]], turn: int | None) -> int | None:
    """The call of a member's turn, or with no turn that of the last. None if it has no answer."""
    found = answered.get(turn or max(answered, default=0))
    return found[0] if found else None


def _difference(cell: RevisionCell, other: RevisionCell) -> str:
    return other.label([name for name in ("model", *other.factors) if other.level(name) != cell.level(name)])


def _values(readings: ConversationReadings, spots: pl.DataFrame, measures: Sequence[str]) -> list[dict[str, Value]]:
    """For each spot, the first few of these measures, or of their criteria, that have a value there."""
    found: list[dict[str, Value]] = [{} for _ in range(spots.height)]
    reported = readings.revision.reported
    for name in (name for measure in measures for name in reported if reported[name][0] == measure):
        if all(len(own) == _VALUES for own in found):
            break
        values = readings.values.decode(readings.series(*reported[name]).at(spots, readings.values)["value"])
        for own, value in zip(found, values, strict=True):
            # To mark a turn as unrated would show the rater whose reply is still to come.
            if value is not NOT_TAKEN and value is not UNRATED and len(own) < _VALUES:
                own[name] = value.reason.replace("_", " ") if isinstance(value, Missing) else value
    return found


def _excerpt(turn: ReplyText, wanted: Filter) -> Excerpt:
    text, start, end = turn.reply, 0, 0
    if wanted.text and (found := matching.find(wanted, turn)):
        text, (start, end) = found.string, found.span()
    first = max(start - _EXCERPT // 4, 0)
    last = max(first + _EXCERPT, end)
    opening, ending = "…" if first > 0 else "", "…" if last < len(text) else ""
    return Excerpt(opening + text[first:start], text[start:end], text[end:last] + ending)
