"""Which conversations a budget admits. The sum itself is kept elsewhere, by reserving money for each call."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import chain, islice

from batchkit.domain.studies import Allowance

MARGIN = 1.25  # Of a hard cap, for later replies that are longer than the measured ones.
SOFT_MARGIN = 1.1
MOST_LISTED = 500  # Conversations that are put in another order, or admitted out of their turn.


@dataclass(slots=True)
class Remainder:
    """What is left to buy of a conversation, a replicate or a study, in USD."""

    rank: int = 0
    can_move: bool = False  # One of its calls is ready or sent, and so waits for no other conversation.
    worst: float = 0.0
    generous: float = 0.0  # From measured replies, with more to spare the fewer they are.
    expected: float = 0.0
    hopeful: float = 0.0  # From measured replies, and a low guess for the others.
    headroom: float = 0.0  # The most by which one call's reservation exceeds its cost.

    def add(self, other: "Remainder", times: float = 1) -> None:
        self.can_move |= other.can_move
        self.worst += times * other.worst
        self.generous += times * other.generous
        self.expected += times * other.expected
        self.hopeful += times * other.hopeful
        self.headroom = max(self.headroom, other.headroom)

    @property
    def needs(self) -> float:
        """The least money with which it could be finished."""
        return min(self.worst, self.hopeful + self.headroom)

    def safely_needs(self, margin: float) -> float:
        return min(self.worst, margin * self.generous + self.headroom)

    @property
    def enough(self) -> float:
        """The money to ask a user for."""
        return min(self.worst, MARGIN * self.expected + self.headroom)


def total(parts: Iterable[Remainder], rank: int = 0) -> Remainder:
    whole = Remainder(rank)
    for part in parts:
        whole.add(part)
    return whole


def can_hurry(room: float, study: Remainder) -> bool:
    """Whether the rest could be bought live, at twice the price."""
    return 2 * study.safely_needs(MARGIN) <= room


def admit(room: float, margin: float, conversations: Callable[[], Iterable[Remainder]]) -> Allowance | None:
    """The conversations to buy with `room` USD, or None if none is expected to be finished. They are listed by rank."""
    allowance = _fitting(room, margin, conversations())
    # Those that fit may all wait for calls that do not, as can happen after a revision.
    return allowance or _fitting(room, margin, (each for each in conversations() if each.can_move))


def _fitting(room: float, margin: float, conversations: Iterable[Remainder]) -> Allowance | None:
    """The first that could be finished, and as many more as safely fit beside it. None if none of them can move."""
    later = iter(conversations)
    by_rank = list(islice(later, MOST_LISTED))
    last_rank, also = 0, list[int]()
    admitted = Remainder()
    is_first, in_turn, can_move = True, True, False
    for place, conversation in enumerate(chain(_buying_order(room, by_rank), later)):
        if conversation.needs > room:
            in_turn = False
            continue
        admitted.add(conversation)
        if not is_first and (admitted.safely_needs(margin) > room or len(also) == MOST_LISTED):
            break
        is_first = False
        can_move |= conversation.can_move
        in_turn &= place >= len(by_rank) or conversation is by_rank[place]
        if in_turn:
            last_rank = conversation.rank
        else:
            also.append(conversation.rank)
    return Allowance(last_rank, tuple(sorted(also))) if can_move else None


def _buying_order(room: float, by_rank: Sequence[Remainder]) -> list[Remainder]:
    """The conversations in the order that finishes the longest unbroken run of ranks.

    One that needs much headroom cannot be bought with the last of the money. If the cheap ones before it had all been
    bought by then, that money could go only to cheap ones after it, and the sample would lean their way.
    """
    too_many = bisect_left(range(len(by_rank) + 1), True, key=lambda count: _schedule(room, by_rank[:count]) is None)
    first = _schedule(room, by_rank[: too_many - 1]) or []
    return [*first, *by_rank[len(first) :]]


def _schedule(room: float, conversations: Sequence[Remainder]) -> list[Remainder] | None:
    """An order in which all can be finished, as near to that of their ranks as can be. None if there is none.

    It is made from its end. Each place goes to the highest rank for which the money then left is enough.
    """
    left = room - sum(each.hopeful for each in conversations)
    waiting = sorted(conversations, key=lambda each: each.hopeful - each.needs)
    able: list[tuple[int, Remainder]] = []
    backwards = []
    while waiting or able:
        while waiting and waiting[-1].needs <= left + waiting[-1].hopeful:
            heappush(able, (-waiting[-1].rank, waiting.pop()))
        if not able:
            return None
        _, last = heappop(able)
        backwards.append(last)
        left += last.hopeful
    return backwards[::-1]
