"""The ids that requests carry. With its batch's label in its id, a result also proves whose batch it is in."""

import secrets
from typing import NamedTuple

from batchkit.domain.batches import Batch
from batchkit.store import ids

LIVE = "live"  # In place of a label. A live call's batch is labelled with the whole id.


class Ticket(NamedTuple):
    """What a request's id says."""

    call_id: int
    step: int
    offered: int  # Tokens that it could read from the cache, or `prefixes.SHARED`.

    def custom_id(self, label: str) -> str:
        return f"{label}-{self.call_id:x}-{self.step:x}-{self.offered:x}"


def new_label() -> str:
    return f"batchkit{secrets.token_hex(8)}"


def read(custom_id: object, label: str, batch: Batch) -> Ticket | None:
    """The ticket in an id. None for an id that the batch of this label was not sent."""
    owner, *numbers = str(custom_id).split("-")
    try:
        ticket = Ticket(*[int(number, 16) for number in numbers])
    except (TypeError, ValueError):
        return None
    if owner != label or ids.study_of(ticket.call_id) != (batch.sent_as or batch.study_id):
        return None
    if batch.sent_as:
        return ticket._replace(call_id=ids.moved(ticket.call_id, batch.sent_as, batch.study_id))
    return ticket
