"""Ending a batch, and recording its calls that got no reply."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from batchkit.domain.batches import Attempt, Batch
from batchkit.domain.lanes import Lane
from batchkit.domain.states import BatchState, CallState, Outcome
from batchkit.engine import tickets
from batchkit.engine.graph import advance, reuse
from batchkit.engine.policies import retries
from batchkit.engine.policies.retries import Loss
from batchkit.providers import dialects, registry
from batchkit.store import attempts, batches, calls, lanes, studies, transitions
from batchkit.store.calls import HeldCall
from batchkit.store.transaction import Tx

LossOfCall = Callable[[int], Loss]


def for_all(loss: Loss) -> LossOfCall:
    return lambda _: loss


def close(tx: Tx, batch_id: int, loss_of: LossOfCall | None) -> None:
    """End a batch and free the calls that it still holds. With no `loss_of`, they never reached the provider."""
    batch = batches.get(tx, batch_id)
    if batch.state is BatchState.CLOSED:
        return
    lane = lanes.get(tx, batch.lane_id)
    max_attempts = studies.get(tx, batch.study_id).execution.max_attempts
    moves: dict[tuple[CallState, int, str | None], list[int]] = defaultdict(list)
    made = []
    withheld = False
    held = _without_outcome(tx, batch)
    for call in held:
        if loss_of is None:
            moves[CallState.READY, call.failures, None].append(call.id)
            continue
        loss = loss_of(call.id)
        gives_up = retries.gives_up(loss, call.failures, max_attempts)
        if gives_up and dialects.withholds_reasoning(loss.failure):  # The account is not the one that was preflighted.
            withheld, gives_up = True, call.failures + 1 >= max_attempts
        state = CallState.FAILED if gives_up else CallState.READY
        moves[state, call.failures + retries.uses_attempt(loss), loss.failure.message].append(call.id)
        made.append(_attempt(call, batch, lane, loss))
    if withheld:
        lanes.set_dialect(tx, lane.id, lane.dialect._replace(withholds_reasoning=True))
    attempts.add(tx, made)
    lanes.add_cost(tx, lane.id, sum(attempt.cost_usd or 0 for attempt in made))
    failed = []
    for (state, failures, error), call_ids in moves.items():
        transitions.release(tx, call_ids, batch_id, state, failures, error)
        if state is CallState.FAILED:
            failed += call_ids
    advance.after(tx, failed)
    reuse.wake_successors(tx, [call.id for call in held if not call.wanted])
    # What may have been billed stays held against the budget, each call at the worst case of a whole request.
    uncosted = batch.uncosted + sum(attempt.cost_usd is None for attempt in made)
    batches.close(tx, batch_id, held_usd=batch.reserved_usd * min(uncosted / batch.requests, 1))


def _without_outcome(tx: Tx, batch: Batch) -> list[HeldCall]:
    """The calls whose attempt in this batch has no outcome yet."""
    held = calls.in_batch(tx, batch.id)
    if held or batch.answered:
        return held
    # A late reply to an earlier attempt may have taken a live call out of its batch.
    ticket = tickets.read(batch.label, tickets.LIVE, batch)
    return [HeldCall(ticket.call_id, ticket.step, failures=0, wanted=False, rank=0)] if ticket else []


def _attempt(call: HeldCall, batch: Batch, lane: Lane, loss: Loss) -> Attempt:
    failure = loss.failure
    cost = _cost(loss, lane, batch)
    if cost is None:
        outcome = Outcome.UNKNOWN
    elif failure.cause == "cancelled":
        outcome = Outcome.CANCELLED
    else:
        outcome = Outcome(failure.kind)
    return Attempt(call.id, batch.id, call.step, outcome, failure.message, failure.model, failure.usage, cost, loss.raw)


def _cost(loss: Loss, lane: Lane, batch: Batch) -> float | None:
    """What an attempt with no reply cost. None if it may have been billed, for an amount that is not known."""
    if not loss.may_have_cost:
        return 0.0
    if loss.failure.charge is not None:
        return loss.failure.charge
    price = registry.model_of(lane).price(batch.tier, loss.failure.model, batch.created_at)
    return price.cost(loss.failure.usage, loss.failure.joint_input) if price and loss.failure.usage else None


def fail_unsent(tx: Tx, errors: Mapping[int, str]) -> None:
    """Fail ready calls that cannot be sent at all."""
    failed = [call_id for call_id, error in errors.items() if transitions.fail_unsent(tx, call_id, error)]
    advance.after(tx, failed)
