"""Intent before money: calls are claimed, and their worst case reserved, before any request leaves."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from batchkit.domain.batches import Batch
from batchkit.domain.calls.turn import Turn
from batchkit.domain.requests import Tier
from batchkit.domain.studies import StudyRecord
from batchkit.engine import tickets
from batchkit.engine.job import Abandoned, LaneJob
from batchkit.engine.policies import estimates, reply_sizes
from batchkit.engine.sending.packing import Packed
from batchkit.providers.prices import Price
from batchkit.store import batches, calls, shapes, studies
from batchkit.store.batches import NewBatch
from batchkit.store.calls import Ready
from batchkit.store.transaction import Tx

NO_MONEY = "The budget cannot cover the worst case of another call."


class Reservation(NamedTuple):
    """Of some calls, in USD."""

    worst: float
    held: float  # What counts against the budget while they are in flight. Only a soft one holds less than the worst.


def money_left(tx: Tx, study: StudyRecord) -> float:
    """What the budget has left for further reservations."""
    if study.budget_usd is None:
        return math.inf
    money = studies.money(tx, study.id)
    in_flight = money.held if study.soft_budget else money.reserved
    return max(study.budget_usd - (money.spent + in_flight + money.uncertain), 0)


class Purse:
    """What a budget has left for further reservations, and how much of it a lane's calls hold while in flight."""

    def __init__(self, job: LaneJob, tx: Tx, tier: Tier) -> None:
        self.left = money_left(tx, job.study)
        self._excess = job.lane.excess_usd
        self._paid = reply_sizes.share_paid(job.lane.totals)
        self._price: Price | None = None  # Set only under a soft budget, as are the sizes.
        self._outputs: dict[int, float] = {}  # By shape.
        if job.study.soft_budget:
            self._price = job.model.price("batch" if tier == "batch" else "standard", job.lane.served_model)
            own = [stored for stored in shapes.of_study(tx, job.study.id) if stored.lane_id == job.lane.id]
            pools = reply_sizes.pooled(own)
            for stored in own:
                guess, pool = estimates.guessed_output(job.model, stored.shape, Turn.kind), pools[stored.id]
                is_preflight = tier != "batch" and not pool.measured
                self._outputs[stored.id] = guess if is_preflight else reply_sizes.generous(pool, guess)

    def reservation(self, packed: Packed) -> Reservation:
        held = packed.worst
        if self._price and packed.call.shape_id in self._outputs:
            held = min(held, self._paid * self._price.plain(packed.tokens, self._outputs[packed.call.shape_id]))
        return Reservation(packed.worst + self._excess, held + self._excess)


def commit(
    job: LaneJob, tx: Tx, picks: Sequence[Ready], *, label: str, tier: Tier, tokens: int, money: Reservation
) -> Batch:
    """Open a batch that holds these calls. Raises Abandoned, which rolls back, if one has changed since its packing."""
    new = NewBatch(label, len(picks), tokens, money.worst, money.held)
    (batch_id,) = batches.add(tx, job.lane, job.study.revision, tier, job.client.account.fingerprint, [new])
    if not calls.claim(tx, picks, job.lane.id, batch_id):
        raise Abandoned
    return batches.get(tx, batch_id)


def commit_live(job: LaneJob, tx: Tx, reservations: Mapping[Ready, Reservation], tier: Tier) -> list[int]:
    """As `commit`, with a batch of its own for each call. Returns the batches' ids, in order."""
    if not reservations:
        return []
    new = [
        NewBatch(tickets.Ticket(pick.id, pick.step, 0).custom_id(tickets.LIVE), 1, 0, money.worst, money.held)
        for pick, money in reservations.items()
    ]
    batch_ids = batches.add(tx, job.lane, job.study.revision, tier, job.client.account.fingerprint, new)
    batch_of = {pick.id: batch_id for pick, batch_id in zip(reservations, batch_ids, strict=True)}
    if not calls.claim(tx, list(reservations), job.lane.id, batch_of):
        raise Abandoned
    return batch_ids
