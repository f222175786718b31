"""Which steps the scheduler has told the workers of."""

from collections.abc import Collection

from sqlalchemy import select, update

from batchkit.store.steps import is_due
from batchkit.store.tables import steps
from batchkit.store.transaction import Tx


def mark(tx: Tx, step_ids: Collection[int], lost_before: float) -> set[int]:
    """Note that these steps are being queued. Returns those that are still due and no other scheduler has taken."""
    unqueued = steps.c.queued_at.is_(None) | (steps.c.queued_at < lost_before)
    # Skipping locked rows keeps the scheduler from waiting on a frozen worker, or deadlocking with a live one.
    free = select(steps.c.id).where(tx.among(steps.c.id, step_ids), is_due(tx.now), unqueued)
    marking = update(steps).where(steps.c.id.in_(free.with_for_update(skip_locked=True))).values(queued_at=tx.now)
    return set(tx.run(marking.returning(steps.c.id)).scalars())


def reroute(tx: Tx, step_id: int, needs: str) -> None:
    tx.run(update(steps).where(steps.c.id == step_id).values(needs=needs))
