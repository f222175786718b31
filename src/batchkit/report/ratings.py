"""Validation by a person: a blinded sample goes out as a spreadsheet, and comes back with ratings."""

import heapq
import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from batchkit.errors import InputError
from batchkit.expr.expressions import expression
from batchkit.expr.missing import PENDING, is_true
from batchkit.expr.values import number
from batchkit.grid.compile.graph import digest
from batchkit.grid.loading.data import read_table
from batchkit.grid.loading.formats.base import DataFile
from batchkit.grid.schema.measures import Rated
from batchkit.measures.conversations import IS_ANSWERED, SPOT, in_parts
from batchkit.measures.readers.words import mask_words
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.replies import subjects_of
from batchkit.measures.revision import Revision, RevisionCell
from batchkit.measures.scorer import Scorer, scoring
from batchkit.report import blinding
from batchkit.report.tables import ExportedTable
from batchkit.store import frames, ratings
from batchkit.store.database import Store
from batchkit.store.ratings import Item, Rating
from batchkit.suggestions import suggest


def scales(revision: Revision) -> dict[str, Rated]:
    """The rated measures, by name."""
    return {name: measure.rated for name, measure in revision.grid.measures.items() if measure.rated}


def scale(revision: Revision, name: str) -> Rated:
    """The rated measure of this name."""
    known = scales(revision)
    if name not in known:
        raise InputError(f"{revision.study.name} has no `rated` measure called `{name}`.{suggest(name, known)}")
    return known[name]


def current(scorer: Scorer, name: str) -> list[Rating]:
    """A measure's sample as the revision has it: what was drawn for its question, of the replies that it reads."""
    revision = scorer.revision
    drawn = ratings.given(revision.tx, revision.study.id, name, scale(revision, name).asked)
    if not drawn:
        return []
    stored_as = f"calls that {name} reads in revision {revision.number}"
    if (read := revision.cache.whole(stored_as)) is None:
        measure = revision.grid.measures[name]
        read = pl.concat(subjects_of(each.conversations, name, measure).calls[["call"]] for each in scorer.chunks())
        revision.cache.add(stored_as, read)
    kept = set(read["call"].filter(read["call"].is_in([each.call_id for each in drawn])))
    return [each for each in drawn if each.call_id in kept]


def sample(store: Store, study_id: int, name: str) -> ExportedTable:
    """The sample is kept, and filled up where replies have left the study. It shows no model, factor or reading."""
    with scoring(store, study_id) as scorer:
        rated = scale(scorer.revision, name)
        taken = {item.call_id for item in current(scorer, name)}
        wanted, chosen = rated.sample - len(taken), []
        if wanted > 0:
            candidates = _candidates(scorer, name, rated, set(taken))
            chosen = heapq.nsmallest(
                wanted, candidates, key=lambda item: digest(name.encode(), item.call_id.to_bytes(8))
            )
        names = blinding.model_names(model.id for model in scorer.revision.grid.models)
    chosen = [item._replace(text=names.sub(lambda _: rated.placeholder, item.text)) for item in chosen]
    with store.write(study_id) as tx:
        ratings.draw(tx, study_id, name, rated.asked, chosen)
        taken.update(item.call_id for item in chosen)
        drawn = [item for item in ratings.drawn(tx, study_id, name, rated.asked) if item.call_id in taken]
    question = f"{rated.question} ({rated.min:g} to {rated.max:g})".lstrip()
    rows = ((row.item, row.text, question, row.value) for row in drawn)
    return ExportedTable({"id": str, "reply": str, "question": str, "rating": float}, rows)


def record_file(store: Store, study_id: int, name: str, path: Path) -> tuple[int, int]:
    """Store a file's ratings, all or none. Returns how many turns now have one, and the size of the sample."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    typed = _read_ratings(path)
    with scoring(store, study_id) as scorer:
        rated = scale(scorer.revision, name)
        in_use = {row.item for row in current(scorer, name)}
    with store.write(study_id) as tx:
        drawn = {row.item: row.value for row in ratings.given(tx, study_id, name, rated.asked)}
        values, faults = {}, []
        for item, text in typed.items():
            value = _rating(text)
            if item not in drawn:
                faults.append(f"{path}: `{item}` {_not_drawn(name)}")
            elif value is not None and rated.min <= value <= rated.max:
                values[item] = float(value)
            elif text.strip():
                bounds = f"from {rated.min:g} to {rated.max:g}"
                faults.append(f"{path}: `{item}` is rated `{text.strip()}`, not a number {bounds}.")
        if faults:
            raise InputError("\n".join([*faults[:20], "No rating was stored."]))
        ratings.rate(tx, study_id, name, values)
    return sum(item in values or drawn[item] is not None for item in in_use), len(in_use)


def _not_drawn(name: str) -> str:
    return f"is not in the sample of `{name}`. A new question, scale or mask needs a new sample."


def _read_ratings(path: Path) -> dict[str, str]:
    """Each rating as it was typed, by item."""
    rows = read_table(DataFile(path), ["id"])
    columns = {column for row in rows.values() for column in row if column.lower() == "rating"}
    if len(columns) != 1:
        raise InputError(f"{path} has {'more than one' if columns else 'no'} column `rating`.")
    (column,) = columns
    return {item: str(row.get(column, "")) for item, row in rows.items()}


def _rating(typed: str) -> float | None:
    """The number that was typed. A comma is a decimal point, unless it could set off thousands."""
    return number(re.sub(r"^(\s*[-+]?\d+),(\d\d?\s*)$", r"\1.\2", typed))


def record_one(store: Store, study_id: int, name: str, rated: Rated, item: str, typed: str) -> None:
    """Store one rating, as it was typed."""
    value = _rating(typed)
    if value is None or not rated.min <= value <= rated.max:
        raise InputError(f"A rating must be a number from {rated.min:g} to {rated.max:g}, not `{typed}`.")
    with store.write(study_id) as tx:
        if all(each.item != item for each in ratings.given(tx, study_id, name, rated.asked)):
            raise InputError(f"`{item}` {_not_drawn(name)}")
        ratings.rate(tx, study_id, name, {item: float(value)})


def _candidates(scorer: Scorer, name: str, rated: Rated, taken: set[int]) -> Iterator[Item]:
    """Each turn that could be drawn, once. Its item is a hash, which tells nothing of the turn."""
    for readings in scorer.chunks():
        for part in in_parts(_eligible(readings, name, rated)):
            texts = frames.texts_of(scorer.revision.tx, set(part["call"]))
            for call, shared, mask in part["call", "shared", "mask"].iter_rows():
                reply, words = texts[call].reply, readings.values[mask]
                if call in taken or not reply.strip():
                    continue
                if shared:
                    taken.add(call)
                item = "t" + digest(name.encode(), rated.asked.encode(), call.to_bytes(8)).hex()[:16]
                yield Item(item, call, mask_words(reply, words, rated.placeholder) if words else reply)


def _eligible(readings: ConversationReadings, name: str, rated: Rated) -> pl.DataFrame:
    """The answered calls that the measure's `where` keeps, each with the code of the words to mask in it."""
    revision, cells = readings.revision, readings.conversations.cells
    calls = subjects_of(readings.conversations, name, revision.grid.measures[name]).calls
    calls = calls.unique(SPOT, keep="first", maintain_order=True)
    answered = calls.filter(IS_ANSWERED)
    held = readings.at(expression(rated.where or "true"), answered)
    if (calls["absent"] == PENDING.reason).any() or (held == readings.values.code(PENDING)).any():
        raise InputError(f"{revision.study.name} is not finished, and a sample drawn now would favour early turns.")

    def mask(cell: RevisionCell) -> tuple[str, ...]:
        context = revision.context(cell.model, cell.factors)
        return tuple(revision.binder.words(rated.mask or [], ("measures", name, "rated", "mask"), context))

    masks = cells.each(mask, cells.factors_in(" ".join(rated.mask or [])))
    if revision.binder.mistakes:
        raise InputError("\n".join(mistake.message for mistake in revision.binder.mistakes.values()))
    return answered.with_columns(mask=cells.spread(masks, answered)).filter(readings.values.test(is_true, held))
