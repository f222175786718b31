"""The progress of each alias of a model. The store counts calls by model alone, so this reads the calls themselves."""

from collections import defaultdict
from typing import NamedTuple

import polars as pl

from batchkit.domain.states import CallState
from batchkit.domain.status import CallTally, TurnTally
from batchkit.domain.studies import CallCount
from batchkit.engine.status.summary import by_turn, tally
from batchkit.measures.scorer import Scorer
from batchkit.store import frames

_TURNS = ("turn", "forgotten")


class AliasProgress(NamedTuple):
    turns: CallTally
    by_turn: list[TurnTally]


def progress(scorer: Scorer) -> dict[str, AliasProgress]:
    """How the turns of each model of the grid stand, by its label. A turn that arms share counts once."""
    parts = []
    for readings in scorer.chunks():
        own = readings.conversations
        turns = pl.concat(own.calls(kind).select("conversation", "at", "call", "generated") for kind in _TURNS)
        turns = turns.filter("generated")
        parts.append(turns.select("at", "call", model=own.cells.spread(own.cells.rows["model"], turns)))
    calls = pl.concat(parts).unique(["model", "call"])
    states = frames.outcomes_of(scorer.revision.tx, set(calls["call"]))
    counts: dict[str, list[CallCount]] = defaultdict(list)
    for model, turn, state, number in calls.join(states, on="call").group_by("model", "at", "state").len().iter_rows():
        counts[model].append(CallCount(0, turn, CallState(state), number))
    return {model: AliasProgress(tally(own), by_turn(own)) for model, own in counts.items()}
