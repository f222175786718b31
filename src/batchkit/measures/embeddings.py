"""An embedding measure: its turns' vectors and labels are gathered, and a classifier gives each turn a z-score."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import polars as pl

from batchkit.errors import InputError
from batchkit.expr.expressions import expression
from batchkit.expr.missing import PENDING, first_missing
from batchkit.grid.schema.measures import EmbeddingSection, Measure
from batchkit.jsonio import dumps, loads
from batchkit.measures.answers import STOPPED
from batchkit.measures.columns import looked_up
from batchkit.measures.conversations import SPOT
from batchkit.measures.readers.reading import missing
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.replies import fingerprint
from batchkit.measures.revision import Revision, level_column
from batchkit.store import frames, ratings, studies

POSITIVE, NEGATIVE, UNLABELLED = 1, -1, 0
_VECTORS_AT_A_TIME = 2_000
_ASSESSMENT = 0  # In place of a call, for the stored row that holds the assessment.


@dataclass(frozen=True)
class Assessment:
    """How well the classifier tells the labels apart. It has no AUCs until every turn is embedded."""

    fold_aucs: list[float | None]
    auc_within_turn: float | None
    turns: list[tuple[int, float | None, int]]  # Each turn's number, its AUC, and how many of its replies have a label.
    labelled: int
    units: int
    missing: dict[str, int]


class Fit(NamedTuple):
    """`readings` has the `reading` of each `call`, as JSON."""

    readings: pl.DataFrame
    assessment: Assessment


class _Example(NamedTuple):
    call: int
    label: int
    trunk: int  # The number of its conversation, which all the arms of a branch have in common.
    group: str
    turn: int


def stored_fit(revision: Revision, name: str) -> Fit | None:
    """The fit that was made when the study last stood as it does now."""
    rows = revision.cache.whole(_stored_as(revision, name))
    if rows is None:
        return None
    return Fit(rows[1:], Assessment(**loads(rows["reading"][0])))


def fit(revision: Revision, name: str, chunks: Iterable[ConversationReadings]) -> Fit:
    """Train on every conversation of the revision, and score each reply."""
    measure = revision.grid.measures[name]
    absent: dict[int, str | None] = {}  # By call, why it has no score.
    examples: list[_Example] = []
    vectors = bytearray()
    trunks: dict[tuple[Any, ...], int] = {}
    waiting = False
    for chunk in chunks:
        for part in candidates(chunk, name, measure).iter_slices(_VECTORS_AT_A_TIME):
            embedded = frames.vectors_of(revision.tx, part["embedding"].to_list())
            for call, embedding, reason, label, turn, group, *trunk in part.iter_rows():
                if call in absent:  # Arms share it.
                    continue
                absent[call] = reason or (None if embedded.get(embedding) else "no_answer")
                waiting |= reason == PENDING.reason or (absent[call] is None and label is None)
                if absent[call] is None:
                    vectors += embedded[embedding]
                    trunk_number = trunks.setdefault(tuple(trunk), len(trunks))
                    examples.append(_Example(call, label or UNLABELLED, trunk_number, str(group), turn))

    if waiting:  # A classifier trained on part of the study would give scores that later change.
        absent |= {example.call: PENDING.reason for example in examples}
    made = _trained(name, absent, examples, None if waiting else vectors)
    if not (waiting or revision.has_passing_readings):
        summary = pl.DataFrame(
            [(_ASSESSMENT, dumps(asdict(made.assessment)).decode())], made.readings.schema, orient="row"
        )
        revision.cache.add(_stored_as(revision, name), pl.concat([summary, made.readings]))
    return made


def _trained(name: str, absent: dict[int, str | None], examples: list[_Example], vectors: bytearray | None) -> Fit:
    import numpy as np

    from batchkit.measures.tone import probe_tone  # Loads scikit-learn, which takes seconds.

    tone = None
    readings: dict[int, tuple[float | None, str | None]] = {call: (None, reason) for call, reason in absent.items()}
    if vectors:
        calls, *columns = zip(*examples, strict=True)
        try:
            tone = probe_tone(np.frombuffer(vectors, np.float32).reshape(len(examples), -1), *columns)
        except ValueError as error:
            raise InputError(f"The embedding measure `{name}` cannot be fitted: {error}.") from None
        for call, z in zip(calls, tone.z.tolist(), strict=True):
            readings[call] = (None, "no_baseline") if math.isnan(z) else (z, "ok")
    labelled = [example for example in examples if example.label != UNLABELLED]
    by_turn = Counter(example.turn for example in labelled)
    assessment = Assessment(
        fold_aucs=tone.fold_aucs if tone else [],
        auc_within_turn=tone.auc_within_turn if tone else None,
        turns=[(turn, auc, by_turn[turn]) for turn, auc in tone.auc_by_turn.items()] if tone else [],
        labelled=len(labelled),
        units=len({example.trunk for example in labelled}),
        missing=dict(Counter(str(status) for _, status in readings.values() if status != "ok")),
    )
    rows = {"call": list(readings), "reading": [dumps(reading).decode() for reading in readings.values()]}
    return Fit(pl.DataFrame(rows, {"call": pl.Int64, "reading": pl.String}), assessment)


def candidates(readings: ConversationReadings, name: str, measure: Measure) -> pl.DataFrame:
    """For each reply that is embedded: its call, its embedding's, why it has none, its label, turn, group and trunk."""
    conversations, values = readings.conversations, readings.values
    embedding: EmbeddingSection | None = measure.embedding
    assert embedding is not None
    subjects = conversations.subjects(measure.of).calls if measure.of in readings.revision.grid.probes else None
    subjects = (conversations.turns if subjects is None else subjects).unique(SPOT, keep="first")
    rows = conversations.beside("embedding", name).unique(SPOT, keep="first", maintain_order=True)
    rows = rows.select(*SPOT, "replicate", embedding="call", embedding_absent="absent")
    rows = rows.join(subjects.select(*SPOT, "call", "absent", "finish"), on=SPOT, maintain_order="left")
    rows = looked_up(rows, conversations.turns.select(*SPOT, "number"), SPOT)
    reasons = values.convert(_absent, *rows.select("absent", "finish", "embedding_absent"))
    labels = values.apply(_label, *(readings.at(expression(source), rows) for source in measure.expressions))
    cells = conversations.cells
    factors = [embedding.hold_out, "model", *readings.revision.grid.factors]
    levels = {
        f"level {index}": cells.spread(cells.rows[level_column(each)], rows) for index, each in enumerate(factors)
    }
    return rows.select(
        "call",
        "embedding",
        reason=pl.Series(values.decode(reasons), dtype=pl.String),
        label=pl.Series(values.decode(labels), dtype=pl.Int8),
        turn="number",
        **levels,
        replicate="replicate",
    )


def _absent(absent: str | None, finish: str, embedding_absent: str | None) -> str | None:
    if not absent and embedding_absent == STOPPED:  # A reply with no text is never embedded.
        return missing(finish).status
    return absent or embedding_absent


def _label(positive: Any, negative: Any) -> int | None:
    """A turn is labelled when exactly one condition is known to hold. None while that is pending."""
    if absent := first_missing((positive, negative)):
        return None if absent is PENDING else UNLABELLED
    if bool(positive) == bool(negative):
        return UNLABELLED
    return POSITIVE if positive else NEGATIVE


def _stored_as(revision: Revision, name: str) -> str:
    """A name that changes with the revision, with every call that settles, and with every rating."""
    tx, study = revision.tx, revision.study
    progress = sorted(map(tuple, studies.counts(tx, study.id)))
    needed = revision.needs([name])
    given = [
        [(item.call_id, item.value) for item in ratings.given(tx, study.id, each, measure.rated.asked)]
        for each, measure in revision.grid.measures.items()
        if measure.rated and each in needed
    ]
    return f"scores {fingerprint([name, revision.number, study.revision, progress, given]):x}"
