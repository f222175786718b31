"""Which conversations a budget admits. The sum itself is kept elsewhere, by reserving money for each call."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from batchkit.domain.studies import Allowance

MARGIN = 1.25  # Of a hard cap, for later replies that are longer than the measured ones.
SOFT_MARGIN = 1.1
MOST_LISTED = 500  # Conversations that are admitted out of their turn.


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


def total(parts: Iterable[Remainder]) -> Remainder:
    whole = Remainder()
    for part in parts:
        whole.add(part)
    return whole


def can_hurry(room: float, study: Remainder) -> bool:
    """Whether the rest could be bought live, at twice the price."""
    return 2 * study.safely_needs(MARGIN) <= room


def admit(
    room: float, margin: float, conversations: Callable[[], Iterable[Remainder]], begun: Callable[[], Sequence[int]]
) -> Allowance:
    """The conversations to buy with `room` USD, when it does not safely cover them all.

    `conversations` lists them by rank, and `begun` gives the ranks of some that are partly bought.
    """
    return (
        _fitting(room, margin, conversations())
        # Those that fit all wait for calls that do not, as can happen after a revision.
        or _fitting(room, margin, (each for each in conversations() if each.can_move))
        # None is expected to finish. One that has begun may still, if it ends sooner than expected.
        or Allowance(last_rank=0, also=tuple(begun()))
    )


def _fitting(room: float, margin: float, conversations: Iterable[Remainder]) -> Allowance | None:
    """The first that could be finished, and as many more as safely fit beside it. None if none of them can move."""
    last_rank, also = 0, list[int]()
    admitted = Remainder()
    is_first, passed_over, can_move = True, False, False
    for conversation in conversations:
        if conversation.needs > room:
            passed_over = True
            continue
        admitted.add(conversation)
        if not is_first and (admitted.safely_needs(margin) > room or len(also) == MOST_LISTED):
            break
        is_first = False
        can_move |= conversation.can_move
        if passed_over:
            also.append(conversation.rank)
        else:
            last_rank = max(last_rank, conversation.rank)
    return Allowance(last_rank, tuple(also)) if can_move else None
