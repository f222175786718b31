"""Attempts: each request for a call, with its cost and the provider's own answer."""

from collections import Counter
from collections.abc import Collection, Iterable

from sqlalchemy import Executable, delete, func, select

from batchkit.domain.batches import Attempt
from batchkit.domain.requests import Usage
from batchkit.domain.states import BOUGHT, Outcome
from batchkit.store import ids
from batchkit.store.tables import attempts
from batchkit.store.transaction import Among, Tx

_NO_USAGE = (None,) * len(Usage._fields)


def add(tx: Tx, made: Iterable[Attempt]) -> None:
    rows = [
        (call_id, batch_id, step, tx.now, outcome.value, error, model, *(usage or _NO_USAGE), cost_usd, raw, served_by)
        for call_id, batch_id, step, outcome, error, model, usage, cost_usd, raw, served_by in made
    ]
    tx.insert(attempts, rows)


def outcomes(tx: Tx, batch_id: int, call_ids: Collection[int]) -> dict[int, Outcome]:
    """The outcomes that a batch already has for these calls."""
    query = select(attempts.c.call_id, attempts.c.outcome).where(attempts.c.batch_id == batch_id)
    found = tx.all(query.where(tx.among(attempts.c.call_id, call_ids)))
    return {call_id: Outcome(outcome) for call_id, outcome in found}


def unanswered(tx: Tx, call_ids: Collection[int]) -> Counter[int]:
    """How many attempts each of these calls has had that brought no reply."""
    query = select(attempts.c.call_id).where(tx.among(attempts.c.call_id, call_ids), attempts.c.outcome.not_in(BOUGHT))
    return Counter(tx.run(query).scalars())


def first_input_tokens(tx: Tx, call_ids: Collection[int]) -> dict[int, int]:
    """The input tokens that were counted for each call's first reply, where there is a count."""
    return {row[0]: row[1] for row in tx.about(_select_first_input_tokens, call_ids)}


def _select_first_input_tokens(among: Among) -> Executable:
    counted = (attempts.c.step == 0, attempts.c.outcome == Outcome.OK, attempts.c.input_tokens.is_not(None))
    return select(attempts.c.call_id, attempts.c.input_tokens).where(among(attempts.c.call_id), *counted)


def replies_bought(tx: Tx, study_id: int) -> int:
    own = attempts.c.call_id.between(*ids.calls(study_id))
    return int(tx.scalar(select(func.count()).where(own, attempts.c.outcome.in_(BOUGHT))))


def forget_failure(tx: Tx, batch_id: int, call_id: int) -> None:
    """Remove an attempt that was given up for lost, and has brought its reply after all."""
    this_one = (attempts.c.batch_id == batch_id, attempts.c.call_id == call_id)
    tx.run(delete(attempts).where(*this_one, attempts.c.outcome.not_in(BOUGHT)))
