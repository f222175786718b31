"""Intent before money: calls are claimed, and their worst case reserved, before any request leaves."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from batchkit.domain.batches import Batch
from batchkit.domain.requests import Tier
from batchkit.domain.studies import StudyRecord
from batchkit.engine import tickets
from batchkit.engine.job import Abandoned, LaneJob
from batchkit.engine.policies import estimates, prefixes, reply_sizes
from batchkit.engine.policies.estimates import MeanSizes
from batchkit.engine.sending.packing import Packed
from batchkit.providers.prices import Price
from batchkit.store import batches, calls, shapes, studies
from batchkit.store.batches import NewBatch
from batchkit.store.calls import Ready
from batchkit.store.transaction import Tx

NO_MONEY = "The budget has no room for another call until those in flight have ended."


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
        self._job, self._tier = job, tier
        stored = shapes.of_study(tx, job.study.id) if job.study.soft_budget else []
        self._shapes = {each.id: each.shape for each in stored}
        self._pools, self._means = reply_sizes.pooled(stored), MeanSizes.of(stored, 1)
        self._sizes = cache(self._sizes_of)

    def reservation(self, packed: Packed) -> Reservation:
        held, excess = packed.worst, self._job.lane.excess_usd
        if self._shapes and not packed.error and (sizes := self._sizes(packed.call.shape_id, packed.kind)):
            price, input_scale, output = sizes
            plain = price.plain(input_scale * packed.tokens, output)
            saved = input_scale * self._saved_tokens(packed) * price.rates(0).input
            held = min(held, reply_sizes.after_caching(plain, saved, reply_sizes.share_to_pay(self._job.lane)))
        return Reservation(packed.worst + excess, held + excess)

    def _saved_tokens(self, packed: Packed) -> float:
        """On the text that a call shares, at the hit rate that has been measured."""
        rules, marks = self._job.model.prefix_caching, packed.marks
        if not (rules and marks):
            return 0
        hits = self._job.lane.shared_hits[marks.sharing]
        return min(marks.tokens, packed.tokens) * prefixes.likely_gain(rules, hits, 0)

    def _sizes_of(self, shape_id: int, kind: str) -> tuple[Price, float, float] | None:
        """Under a soft budget: the price, the scale of the input, and the size of the reply."""
        lane, model = self._job.lane, self._job.model
        price = model.price("batch" if self._tier == "batch" else "standard", lane.served_model)
        if price is None:
            return None
        guess, pool = estimates.guessed_output(model, self._shapes[shape_id], kind), self._pools[shape_id]
        is_preflight = self._tier != "batch" and not pool.measured
        output = guess if is_preflight else reply_sizes.generous(pool, guess)
        # A packed request is known more closely than its node, so the scale can only show text that is denser.
        input_scale = max(reply_sizes.input_scale(pool, self._means.reply(lane.id, kind, 0)), 1)
        return price, input_scale, output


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
