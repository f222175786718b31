"""The conversations that can stand beside one, and the verdicts of its comparisons with others."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

import polars as pl

from batchkit.errors import InputError
from batchkit.grid.compile import graph
from batchkit.measures.answers import FAILED
from batchkit.measures.conversations import IS_ANSWERED, Conversations, conversation_number
from batchkit.measures.pairs import BothOrders, Pairing
from batchkit.measures.revision import Revision, RevisionCell, as_cells
from batchkit.measures.scorer import Scorer
from batchkit.report.labels import Labels
from batchkit.store import causes, frames

ARMS = "(arms)"  # No factor can have this name.
_MOST_LEVELS = 40
_MOST_ARMS = 1_000


@dataclass(frozen=True)
class Neighbour:
    """A cell, with the level that tells it from the others."""

    level: str
    cell: RevisionCell


@dataclass(frozen=True)
class PairVerdict:
    """A judge's verdict on this conversation, as `a`, against the `other`."""

    comparison: str
    other: str
    against: str  # The other's level.
    judge: str
    wording: str | None
    verdict: BothOrders
    answers: list[Counter[str]]  # The judge's own, with this conversation shown first, and second.
    errors: list[str]  # Of its calls that failed.


def ways(revision: Revision, cell: RevisionCell) -> list[str]:
    """What may differ between conversations that are shown side by side."""
    design = revision.design
    found = [ARMS] if any(name in design.branches for name in cell.factors) else []
    return found + [name for name in ("model", *design.levels) if 1 < len(design.level_names(name)) <= _MOST_LEVELS]


def neighbours(revision: Revision, cell: RevisionCell, replicate: int, across: str) -> list[Neighbour]:
    """The cells that have this replicate and differ from this cell in one way alone, with the cell itself."""
    design = revision.design
    if across not in ways(revision, cell):
        raise InputError(f"This conversation has no others beside it across `{across}`.")
    if across == ARMS:  # The arms of a trunk are stored one after another.
        reach = min(math.prod(len(arms) + 1 for arms in design.branches.values()), _MOST_ARMS)
        near = as_cells(revision.cells(range(cell.id - reach, cell.id + reach + 1)))
        trunk = ["model", *design.grid.factors]
        found = [each for each in near if all(each.level(name) == cell.level(name) for name in trunk)]
    else:
        factors = {name: level for name, level in cell.factors.items() if name not in design.grid.draws}
        names = [_name_at(cell.model, factors, across, level) for level in design.level_names(across)]
        found = [each for name in names for each in revision.cells_named(name)]
    differing = list(design.branches) if across == ARMS else [across]
    labels = Labels(design.grid)
    return [Neighbour(labels.levels(differing, each), each) for each in found if each.has(replicate)]


def _name_at(model: str, factors: dict[str, str], factor: str, level: str) -> str:
    """The name of the cell that is like this one, but for its level of one factor."""
    if factor == "model":
        return graph.Cell(level, factors).name
    return graph.Cell(model, factors | {factor: level}).name


def comparisons(scorer: Scorer, cell: RevisionCell, replicate: int) -> list[PairVerdict]:
    """Each verdict on a pair that has this conversation."""
    revision = scorer.revision
    opponents = set(frames.places_of(revision.tx, [cell.id])["other_cell"].drop_nulls())
    others = [other for other in as_cells(revision.cells(opponents)) if other.has(replicate)]
    if not others:
        return []
    numbers = sorted(conversation_number(each.id, replicate) for each in (cell, *others))
    conversations = scorer.read(pl.Series(numbers)).conversations
    involved = (pl.col("cell") == cell.id) | (pl.col("other_cell") == cell.id)
    answers = _answers(conversations, involved)
    errors = _errors(conversations, involved)
    found = []
    for name, a, b, verdicts in Pairing(involved).add(conversations):
        other = b if a.cell.id == cell.id else a
        against = Labels(revision.grid).levels(revision.grid.comparisons[name].among, other.cell)
        for (judge, wording), verdict in verdicts.items():
            ours = verdict if other is b else BothOrders(verdict.backward, verdict.forward)
            orders = ((cell.id, other.cell.id), (other.cell.id, cell.id))
            raw = [answers[name, *order, judge, wording] for order in orders]
            failed = sorted({error for order in orders for error in errors[name, *order, judge, wording]})
            found.append(PairVerdict(name, other.name, against, judge, wording, ours, raw, failed))
    return found


def _answers(conversations: Conversations, involved: pl.Expr) -> dict[tuple[object, ...], Counter[str]]:
    """The judges' answers, by comparison, the cells shown first and second, judge and wording."""
    calls = conversations.calls("comparison").filter(involved, IS_ANSWERED)
    texts = frames.texts_of(conversations.revision.tx, set(calls["call"]))
    found: dict[tuple[object, ...], Counter[str]] = defaultdict(Counter)
    for call, *question in calls.select("call", "name", "cell", "other_cell", "judge", "wording").iter_rows():
        found[tuple(question)][texts[call].reply] += 1
    return found


def _errors(conversations: Conversations, involved: pl.Expr) -> dict[tuple[object, ...], list[str]]:
    """The errors of the judges' failed calls, by the same keys as their answers."""
    calls = conversations.calls("comparison").filter(involved, pl.col("absent") == FAILED)
    errors = causes.errors(conversations.revision.tx, set(calls["call"]))
    found: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for call, *question in calls.select("call", "name", "cell", "other_cell", "judge", "wording").iter_rows():
        if call in errors:
            found[tuple(question)].append(errors[call])
    return found
