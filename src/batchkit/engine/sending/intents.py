"""Intent before money: calls are claimed, and their worst case reserved, before any request leaves."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from batchkit.domain.batches import Batch
from batchkit.domain.requests import Tier
from batchkit.domain.studies import Allowance, StudyRecord
from batchkit.engine import tickets
from batchkit.engine.job import Abandoned, LaneJob
from batchkit.engine.policies import estimates, prefixes, reply_sizes
from batchkit.engine.policies.estimates import MeanSizes
from batchkit.engine.sending.packing import Packed, Packer
from batchkit.providers.prices import Price
from batchkit.store import batches, calls, shapes, studies, transitions
from batchkit.store.batches import NewBatch
from batchkit.store.calls import Ready
from batchkit.store.transaction import Tx

NO_MONEY = "The budget has no room for another call until those in flight have ended."
_LOOKED_AT = 25  # Of a lane's next calls, to see whether they can be reserved.


class Reservation(NamedTuple):
    """Of some calls, in USD."""

    worst: float
    held: float  # What counts against the budget while they are in flight. Only a soft one holds less than the worst.


class _Sizes(NamedTuple):
    """What prices a call under a soft budget."""

    price: Price
    input_scale: float
    mean_output: float
    generous_output: float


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
        self.can_wait = can_wait_for_money(tx, job.study)
        self._job, self._tier = job, tier
        stored = shapes.of_study(tx, job.study.id) if job.study.soft_budget else []
        self._shapes = {each.id: each.shape for each in stored}
        self._pools, self._means = reply_sizes.pooled(stored), MeanSizes.of(stored, 1)
        self._sizes = cache(self._sizes_of)

    def reservation(self, packed: Packed) -> Reservation:
        held, excess = packed.worst, self._job.lane.excess_usd
        if self._shapes and not packed.error and (sizes := self._sizes(packed.call.shape_id, packed.kind)):
            generous = self._cost(packed, sizes, sizes.generous_output)
            if generous > self.left and not self.can_wait:  # It may go alone, if it is expected to fit.
                generous = max(self._cost(packed, sizes, sizes.mean_output), self.left)
            held = min(held, generous)
        return Reservation(packed.worst + excess, held + excess)

    def _cost(self, packed: Packed, sizes: _Sizes, output: float) -> float:
        plain = sizes.price.plain(sizes.input_scale * packed.tokens, output)
        saved = sizes.input_scale * self._saved_tokens(packed) * sizes.price.rates(0).input
        return reply_sizes.after_caching(plain, saved, reply_sizes.share_to_pay(self._job.lane))

    def _saved_tokens(self, packed: Packed) -> float:
        """On the text that a call shares, at the hit rate that has been measured."""
        rules, marks = self._job.model.prefix_caching, packed.marks
        if not (rules and marks):
            return 0
        hits = self._job.lane.shared_hits[marks.sharing]
        return min(marks.tokens, packed.tokens) * prefixes.likely_gain(rules, hits, 0)

    def _sizes_of(self, shape_id: int, kind: str) -> _Sizes | None:
        lane, model = self._job.lane, self._job.model
        price = model.price("batch" if self._tier == "batch" else "standard", lane.served_model)
        if price is None:
            return None
        guess, pool = estimates.guessed_output(model, self._shapes[shape_id], kind), self._pools[shape_id]
        is_preflight = self._tier != "batch" and not pool.measured
        output = guess if is_preflight else reply_sizes.generous(pool, guess)
        # A packed request is known more closely than its node, so the scale can only show text that is denser.
        input_scale = max(reply_sizes.input_scale(pool, self._means.reply(lane.id, kind, 0)), 1)
        return _Sizes(price, input_scale, pool.output_tokens / pool.measured if pool.measured else guess, output)


def beyond_the_budget(job: LaneJob, tx: Tx, allowance: Allowance) -> set[int]:
    """The ranks of those of the lane's next calls for which the budget has no room, even singly."""
    picks = calls.ready(tx, job.lane.id, _LOOKED_AT, allowance)
    if not picks:
        return set()
    purse = Purse(job, tx, job.usual_tier)
    requests = Packer(job, tx, picks, job.usual_tier, job.lane.dialect).packed({})
    return {packed.call.rank for packed in requests if purse.reservation(packed).held > purse.left}


def can_wait_for_money(tx: Tx, study: StudyRecord) -> bool:
    """Whether calls are in flight under a budget. They will free what they do not spend."""
    return study.budget_usd is not None and studies.money(tx, study.id).reserved > 0


def commit(
    job: LaneJob, tx: Tx, picks: Sequence[Ready], *, label: str, tier: Tier, tokens: int, money: Reservation
) -> Batch:
    """Open a batch that holds these calls. Raises Abandoned, which rolls back, if one has changed since its packing."""
    new = NewBatch(label, len(picks), tokens, money.worst, money.held)
    (batch_id,) = batches.add(tx, job.lane, job.study.revision, tier, job.client.account.fingerprint, [new])
    if not transitions.claim(tx, picks, job.lane.id, batch_id):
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
    if not transitions.claim(tx, list(reservations), job.lane.id, batch_of):
        raise Abandoned
    return batch_ids
