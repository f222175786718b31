"""Which due steps go into a queue next."""

from collections import Counter
from collections.abc import Sequence

from batchkit.store.steps import due_since
from batchkit.store.transaction import Row

DEPTH = 64  # The most messages in a queue. The backlog stays in SQL, where a newcomer can still overtake it.


def choose(pending: Sequence[Row], depth: int, lost_before: float) -> list[int]:
    """Of the pending steps of one queue, which now holds `depth` messages, the ids to add to it in order.

    A queue is first in, first out, so it holds the steps that were queued last. Any other step that was queued before
    `lost_before` and is still unclaimed has lost its message. Age alone proves nothing: workers may be down or busy.
    """
    due = [step for step in pending if step.due]
    marked = sorted((step for step in due if step.queued_at is not None), key=lambda step: -step.queued_at)
    queued = {step.id for place, step in enumerate(marked) if place < depth or step.queued_at >= lost_before}
    share = Counter(step.study_id for step in pending if step.id in queued or (step.owner and not step.due))
    # The study with the fewest steps running or queued goes first, and within a study the step that has waited longest.
    ranked = []
    for step in sorted((step for step in due if step.id not in queued), key=due_since):
        share[step.study_id] += 1
        ranked.append((share[step.study_id], due_since(step), step.id))
    return [step_id for *_, step_id in sorted(ranked)[: max(DEPTH - depth, 0)]]
