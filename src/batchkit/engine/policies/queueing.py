"""Learning how much a provider will queue for a lane, in our own estimate of tokens."""

import re
from typing import NamedTuple

_MARGIN = 0.9


class Queue(NamedTuple):
    limit: float | None
    ceiling: float | None  # From the provider's own words; the limit never grows past it.


def after_refusal(queue: Queue, message: str, refused: int, in_flight: int) -> Queue:
    stated = re.search(r"limit:? (?:of |is )?([\d,]*\d)\s+(?:enqueued )?tokens", message, re.IGNORECASE)
    ceiling = _MARGIN * int(stated[1].replace(",", "")) if stated else queue.ceiling
    if ceiling and in_flight + refused > ceiling:
        return Queue(ceiling, ceiling)
    return Queue(max(in_flight, (in_flight + refused) / 2), ceiling)


def after_success(queue: Queue) -> float | None:
    """The limit creeps up, since a refusal is free and the room may have been taken by someone else."""
    return None if queue.limit is None else min(queue.limit * 1.2, queue.ceiling or 1e15)


def room(limit: float | None, in_flight: int) -> float:
    """Tokens that the next batch may hold. A scrap of room is not worth a batch."""
    if limit is None:
        return float("inf")
    return limit - in_flight if limit - in_flight >= limit / 5 else 0
