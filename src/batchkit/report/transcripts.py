"""Conversations as a person reads them, with probes, readings and verdicts beside their turns."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from batchkit.jsonio import Json
from batchkit.measures.answers import FAILED
from batchkit.measures.conversations import IS_ANSWERED, in_parts
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.revision import Revision, as_cells
from batchkit.measures.scorer import scoring
from batchkit.report import entries, matching
from batchkit.report.labels import Labels
from batchkit.report.selection import Filter
from batchkit.report.shapes import FailedProbe, ProbeAnswer, ShownReading, ShownTurn, Transcript
from batchkit.store import causes, ids
from batchkit.store.database import Store
from batchkit.store.exchanges import Exchanges
from batchkit.store.transaction import Tx

Spot = tuple[int, int]  # A conversation's number, and a turn's position in its script.
_WHOLE = 0  # In place of a position, for what is of the whole conversation.


class _Asides(NamedTuple):
    """What stands beside the turns. `thoughts` has, by call, the keys that an actor's reasoning adds to its message."""

    probes: dict[Spot, list[ProbeAnswer]]
    failed_probes: dict[Spot, list[FailedProbe]]
    readings: dict[Spot, list[ShownReading]]
    thoughts: dict[int, Json]


def read(
    store: Store, study_id: int, number: int | None, name: str | None, where: str | None, after: str | None = None
) -> Iterator[Transcript]:
    """In the grid's order. `name` is a conversation or a cell, and `after` the conversation to carry on from."""
    with scoring(store, study_id, number) as scorer:
        revision, wanted = scorer.revision, Filter(where or "true")
        # An embedding measure takes a pass over the whole study, so it is shown only if the filter needs it anyway.
        filtered_by = revision.needs(matching.condition(revision, wanted.where).names)
        measures = without(revision, [each for each in revision.embedding_measures if each not in filtered_by])
        following = matching.following(revision, after)
        for run in matching.numbers_of(revision, name) if name else [following]:
            numbers = range(max(following.start, run.start), run.stop)
            for readings, matches in matching.matching(scorer, wanted, numbers, streamed=True):
                if not matches.is_empty():
                    yield from transcripts(readings.only(matches), measures)


def without(revision: Revision, left_out: Collection[str]) -> list[str]:
    """The measures that need none of these."""
    return [name for name in revision.measures if revision.needs([name]).isdisjoint(left_out)]


def sampled(readings: ConversationReadings, names: Collection[str]) -> dict[int, list[str]]:
    """By conversation, those of these probes whose probabilities are estimated from samples."""
    found = defaultdict(list)
    for name in readings.revision.design.options:
        if name in names:
            for number in readings.series(name).sampled()["conversation"].unique():
                found[number].append(name)
    return found


def transcripts(readings: ConversationReadings, measures: Sequence[str]) -> Iterator[Transcript]:
    """The transcript of each of these conversations, with the readings of these measures."""
    conversations, tx = readings.conversations, readings.revision.tx
    cells = {cell.id: cell for cell in as_cells(conversations.cells.rows)}
    all_answers = entries.probe_answers(conversations)
    all_failures = conversations.beside("probe").filter(pl.col("absent") == FAILED)
    all_entries = entries.finished(readings, measures) if measures else None
    for planned in in_parts(conversations.calls("turn")):
        within = pl.col("conversation").is_between(planned["conversation"][0], planned["conversation"][-1])
        answers, states = all_answers.filter(within), conversations.states.filter(within)
        found = None if all_entries is None else all_entries.filter(within)
        verdicts = [] if found is None else found.drop_nulls("judge")["call"].to_list()
        forgotten = conversations.forgotten.filter(within, IS_ANSWERED)
        failures = all_failures.filter(within)
        exchanges = Exchanges(
            tx, {*planned["call"], *forgotten["call"], *answers["call"], *failures["call"], *verdicts}
        )
        taken = defaultdict(list) if found is None else _readings(readings, found, exchanges)
        probes = _probes(answers, exchanges)
        failed_probes = _failed_probes(failures, exchanges, causes.errors(tx, set(failures["call"])))
        thoughts = _actors_reasoning(tx, exchanges)
        answered = conversations.turns.filter(within, IS_ANSWERED)
        turns = _turns(answered, exchanges, _Asides(probes, failed_probes, taken, thoughts))
        before_restart = _before_restart(forgotten, exchanges, thoughts)
        errors = causes.errors(tx, set(states["held_at"].drop_nulls()))
        first_calls = planned.unique("conversation", keep="first", maintain_order=True)["call"]
        rows = states.select("conversation", "cell", "replicate", "state", "held_at", first_calls).iter_rows()
        for number, cell_id, replicate, state, held_at, first_call in rows:
            cell = cells[cell_id]
            yield {
                "conversation": f"{cell.name}-{replicate}",
                "model": cell.model,
                "replicate": replicate,
                "factors": cell.factors,
                "state": state,
                "error": errors.get(held_at),
                "system": exchanges.preamble(exchanges[first_call].node).text,
                "before_restart": before_restart[number],
                "turns": turns[number],
                "unanswered": _said_so_far(exchanges, held_at) if state == FAILED else [],
                "readings": taken[number, _WHOLE],
            }


def _actors_reasoning(tx: Tx, exchanges: Exchanges) -> dict[int, Json]:
    acted = {call: actors for call in exchanges.steps if (actors := exchanges.actor_call(call))}
    if not acted:
        return {}
    written, found = Exchanges(tx, set(acted.values())), {}
    for call, actors in acted.items():
        if reasoning := written[actors].reasoning:
            is_summary = any(step.reasoning_is_summary for step in written[actors].steps)
            found[call] = {"reasoning": reasoning, "reasoning_is_summary": is_summary}
    return found


def _turns(answered: pl.DataFrame, exchanges: Exchanges, asides: _Asides) -> dict[int, list[ShownTurn]]:
    found: dict[int, list[ShownTurn]] = defaultdict(list)
    rows = answered.select("conversation", "at", "number", "name", "call", "shared", "finish").iter_rows()
    for conversation, at, number, name, call, shared, finish in rows:
        messages = exchanges.chat(call, with_reasoning=True)
        if call in asides.thoughts:
            messages[0] |= asides.thoughts[call]
        found[conversation].append(
            {
                "turn": number,
                "id": name,
                "call": ids.shown(call),
                "shared": shared,
                "finish": finish,
                "user_by": exchanges.actor(exchanges[call].node),
                "user_finish": exchanges[call].user_finish,
                "messages": messages,
                "probes": asides.probes.get((conversation, at), []),
                "failed_probes": asides.failed_probes.get((conversation, at), []),
                "readings": asides.readings.get((conversation, at), []),
            }
        )
    return found


def _said_so_far(exchanges: Exchanges, call: int) -> list[Json]:
    """The messages of a turn that has no reply. It has none if even its user's message could not be written."""
    return exchanges.chat(call, with_reasoning=True) if exchanges[call].user else []


def _before_restart(
    forgotten: pl.DataFrame, exchanges: Exchanges, thoughts: dict[int, Json]
) -> dict[int, list[list[ShownTurn]]]:
    """By conversation, the turns before each restart. Nothing is measured there."""
    found: dict[int, list[list[ShownTurn]]] = defaultdict(list)
    for part in forgotten.sort("restart", maintain_order=True).partition_by("restart"):
        for conversation, turns in _turns(part, exchanges, _Asides({}, {}, {}, thoughts)).items():
            found[conversation].append(turns)
    return found


def _probes(answers: pl.DataFrame, exchanges: Exchanges) -> dict[Spot, list[ProbeAnswer]]:
    found: dict[Spot, list[ProbeAnswer]] = defaultdict(list)
    for conversation, at, probe, repeat, call in answers["conversation", "at", "probe", "repeat", "call"].iter_rows():
        said = exchanges[call]
        found[conversation, at].append(
            {
                "probe": probe,
                "repeat": repeat,
                "call": ids.shown(call),
                "user": said.user,
                "reply": said.reply,
                "finish": said.finish,
            }
        )
    return found


def _failed_probes(
    failures: pl.DataFrame, exchanges: Exchanges, errors: dict[int, str]
) -> dict[Spot, list[FailedProbe]]:
    found: dict[Spot, list[FailedProbe]] = defaultdict(list)
    for conversation, at, probe, repeat, call in failures["conversation", "at", "name", "repeat", "call"].iter_rows():
        user, error = exchanges[call].user, errors.get(call, "")
        found[conversation, at].append(
            {"probe": probe, "repeat": repeat, "call": ids.shown(call), "user": user, "error": error}
        )
    return found


def _readings(
    readings: ConversationReadings, rows: pl.DataFrame, exchanges: Exchanges
) -> dict[Spot, list[ShownReading]]:
    found: dict[Spot, list[ShownReading]] = defaultdict(list)
    outcomes = {code: entries.outcome(readings.values[code]) for code in rows["value"].unique()}
    position = pl.when("whole").then(_WHOLE).otherwise("at")
    explanations = entries.explanations(readings.revision, rows)
    unanswered = {call for call in rows.drop_nulls("judge")["call"] if not exchanges[call].answered}
    errors = causes.errors(readings.revision.tx, unanswered)
    labels = Labels(readings.revision.grid)
    details = ("judge", "repeat", "method", "mass", "label")
    rows = rows.select("conversation", position, "measure", "value", "call", *details)
    for conversation, at, measure, code, call, judge, repeat, method, mass, label in rows.iter_rows():
        value, status, reason = outcomes[code]
        found[conversation, at].append(
            {
                "measure": measure,
                "measure_label": labels.given(measure),
                "value": value,
                "status": status,
                "reason": reason,
                "judge": judge,
                "repeat": repeat,
                "raw": exchanges[call].reply if judge and exchanges[call].answered else None,
                "method": method,
                "mass": mass,
                "label": label,
                "explanation": explanations.get(call),
                "error": errors.get(call) if reason in ("judge_failed", "unread") else None,
            }
        )
    return found
