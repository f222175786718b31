"""The ids that requests carry. With its batch's label in its id, a result also proves whose batch it is in."""

import secrets
from collections.abc import Iterable
from typing import NamedTuple

from batchkit.domain.batches import Batch
from batchkit.store import ids

LIVE = "live"  # In place of a label. A live call's batch is labelled with the whole id.
_MOST_BITS = 48  # An id then stays within 64 characters.


class Ticket(NamedTuple):
    """What a request's id says."""

    call_id: int
    step: int
    offered: int  # Tokens that it could read from the cache, or one of `prefixes.OFFERED`.
    others: int = 0  # The calls that it answers too, as `named` gives them.

    def custom_id(self, label: str) -> str:
        own = f"{label}-{self.call_id:x}-{self.step:x}-{self.offered:x}"
        return f"{own}-{self.others:x}" if self.others else own

    @property
    def call_ids(self) -> list[int]:
        """The calls that it answers, in the order of its answers."""
        node_id, bits = ids.node_of(self.call_id), self.others | 1
        return [ids.beside(self.call_id, node_id + bit) for bit in range(bits.bit_length()) if bits >> bit & 1]


def can_name(call_id: int, other_id: int) -> bool:
    """Whether a call's ticket has room for another call of its replicate."""
    return 0 < ids.node_of(other_id) - ids.node_of(call_id) < _MOST_BITS


def named(call_id: int, other_ids: Iterable[int]) -> int:
    """Other calls as bits, each of which says how many nodes after this call's one comes."""
    return sum(1 << ids.node_of(other_id) - ids.node_of(call_id) for other_id in other_ids)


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
