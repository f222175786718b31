"""Finding a server's limit from its refusals, and keeping live calls just under it.

A lone refusal rests only its own call. Refusals that come close together show a limit, and the lane then holds back
until one call, the scout, gets through. If holds always begin with the same number of calls in flight, that number is
the limit. Otherwise it is a rate: the one that was accepted since the last hold. Either is soon raised again, and less
soon each time that it is found to be the same. Refusals that come however slowly calls go are noise, and the more of it
there is, the more refusals it takes to show a limit.
"""

import math
from bisect import insort
from collections import deque
from typing import NamedTuple

# Times, in seconds.
_LONGEST_WINDOW = 65.0  # A server that refuses everything for longer is not counting by the minute.
_LEAST_HOLD, _LONGEST_HOLD = 0.05, 8.0
_ROUNDED_UP = 2.0  # A Retry-After of up to this may stand for a far shorter wait.
_FIRST_REST = 0.25
_LONGEST_RETRY_AFTER = 3600.0
_CATCH_UP = 0.5  # Calls that are up to this late may start together.
_OPENING_STEP = 0.06

_OPENING_CALLS = 16  # A lane starts this many at a time until its first answer, so that a low limit refuses few.
_FEWEST_TO_MEASURE = 20
_ROUND_CALLS, _ROUND_SECONDS = 12, 0.3  # The least that a round of patience lasts.
_MOST_PATIENCE = 32
_SUSPECT_AFTER = 2  # A call that was refused alone so often may be too large for the limit, and shows nothing.


_EARLY_SHARE = 0.3  # Of the calls between two holds, those that are taken to show the noise.
_NOISE_MEMORY = 0.8  # What each hold keeps of the earlier ones' counts.
_NOISE_DOUBT = 40  # So many more calls count as accepted, so that a few refusals prove little.
_SLIGHT_NOISE, _MOST_NOISE = 0.04, 0.4


class _Sent(NamedTuple):
    number: int
    at: float


class _Rest(NamedTuple):
    until: float
    refusals: int  # Those that no limit explains.


class _Mark(NamedTuple):
    """A moment when sending began again, and how many calls had been sent and accepted by then."""

    at: float
    sent: int
    accepted: int


class _Limit(NamedTuple):
    """What a hold has shown."""

    crowd: int  # The calls that were in flight when it began.
    rate: float | None  # Calls in a second. None if the crowd is the limit.
    patience: float  # For how many rounds the lane stays under it.


class Pacer:
    """Decides when one lane's calls may start. It is told the time, and knows calls by their ids."""

    def __init__(self, most: int, last_width: int | None, *, after_refusals: bool = False) -> None:
        """`after_refusals` says that the lane has been shut out already, so that one more refusal is enough."""
        self.most = most
        self.width = min(last_width or most, most)  # How many calls may be in flight.
        self._answers_to_widen, self._widen_by = self.width, self.width
        self._last_at = self._next_at = 0.0
        self._opening = True
        self._in_flight: dict[int, _Sent] = {}
        self._rests: dict[int, _Rest] = {}
        self._sent = self._accepted = 0  # A call counts as accepted until it is refused.
        self._refused: list[int] = []  # The numbers of the latest refused calls, in the order of their sending.
        self._refusals_kept = most + 20
        self._refusal_seconds = 0.0  # How long a refusal takes to arrive.
        # When the first refusal since the last answer came.
        self._refused_since: float | None = -math.inf if after_refusals else None
        self._shut_out = False
        self._marks: deque[_Mark] = deque(maxlen=4)
        self._limits: deque[_Limit] = deque(maxlen=3)
        self._held_since, self._first_crowd = 0.0, 0  # Of a hold, which goes on if its scout is refused.
        self._crowd: set[int] | None = None  # During a hold, the calls that the server had when it began.
        self._early_sent = self._early_refused = 0.0  # Of the first calls after each recent hold.
        self._scout = -1  # The number of the call that ended the last hold.

    def room(self, now: float) -> int:
        """How many calls may start now."""
        if now < self._next_at:
            return 0
        free = max(self.width - len(self._in_flight), 0)
        if self._crowd is not None:
            full = self._by_width and self._is_usual(len(self._crowd)) and len(self._in_flight) >= len(self._crowd)
            return 0 if full else min(free, 1)
        if rate := self._rate:
            return min(free, 1 + math.floor(min(now - self._next_at, _CATCH_UP) * rate * self._share(now)))
        return min(free, _OPENING_CALLS) if self._opening else free

    def resting(self, now: float) -> set[int]:
        """The refused calls that may not be sent again yet."""
        return {call for call, rest in self._rests.items() if rest.until > now}

    def next_change(self, now: float) -> float | None:
        """When time alone will next let a call start. None if no call waits for that."""
        if now < self._next_at:
            return self._next_at
        return min((rest.until for rest in self._rests.values() if rest.until > now), default=None)

    @property
    def shut_out(self) -> bool:
        """Whether the server has refused everything, or says that it will, for longer than a pace could explain."""
        return self._shut_out and not self._in_flight

    def is_current(self, now: float) -> bool:
        """False once the clock has gone back, or the lane has been left for so long that the limit may be another."""
        due_at = max(self._last_at, self._next_at, *(rest.until for rest in self._rests.values()))
        return self._last_at - 1 <= now <= due_at + 2 * _LONGEST_WINDOW

    def started(self, call: int, now: float) -> None:
        if self._crowd is not None:
            self._end_hold(len(self._crowd), now)
        elif rate := self._rate:
            self._next_at = max(self._next_at, now - _CATCH_UP) + 1 / (rate * self._share(now))
        elif not self._marks:
            self._marks.append(_Mark(now, 0, 0))
        elif self._opening and (self._sent + 1) % _OPENING_CALLS == 0:
            self._next_at = now + _OPENING_STEP
        self._last_at = now
        self._in_flight[call] = _Sent(self._sent, now)
        self._sent += 1
        self._accepted += 1

    def ended(self, call: int, now: float) -> None:
        """Take in a call that ended in any way but a refusal."""
        del self._in_flight[call]
        self._last_at = now
        self._rests.pop(call, None)
        if self._opening and not self._limits and self._crowd is None:
            self._next_at = 0.0
        self._refused_since, self._shut_out, self._opening = None, False, False
        self._answers_to_widen -= 1
        if self._answers_to_widen <= 0 and self._crowd is None and self.width < self.most:
            self.width = min(self.width + self._widen_by, self.most)
            self._answers_to_widen, self._widen_by = self.width, 2 * self._widen_by

    def refused(self, call: int, now: float, retry_after: float | None) -> None:
        sent = self._in_flight.pop(call)
        self._accepted -= 1
        for index, mark in enumerate(list(self._marks)):
            if mark.sent > sent.number:
                self._marks[index] = mark._replace(accepted=mark.accepted - 1)
        self._refusal_seconds = max(now - sent.at, 0.8 * self._refusal_seconds)
        asked = min(retry_after or 0, _LONGEST_RETRY_AFTER)
        earlier = self._rests[call].refusals if call in self._rests else 0
        rest = min(_FIRST_REST * 2 ** min(earlier, 10), _LONGEST_WINDOW)
        if self._crowd is not None:
            self._crowd.discard(call)
        elif sent.number == self._scout:
            self._marks.pop()
            self._limits.pop()
            self._hold(now, asked)
        elif sent.number > self._scout and earlier < _SUSPECT_AFTER and self._shows_limit(sent.number):
            self._held_since, self._first_crowd = now, 0
            self._measure_noise()
            self._hold(now, asked)
        alone = self._crowd is None
        self._rests[call] = _Rest(now + max(asked, rest), earlier + alone)
        if self._refused_since is None:
            self._refused_since = now
        self._shut_out = max(now - self._refused_since, self._next_at - now) > _LONGEST_WINDOW

    @property
    def _rate(self) -> float | None:
        return self._limits[-1].rate if self._limits else None

    @property
    def _by_width(self) -> bool:
        return bool(self._limits) and self._rate is None

    def _share(self, now: float) -> float:
        """The share of the measured rate at which calls go. It passes 1 when patience runs out."""
        mark = self._marks[-1]
        round_seconds = max(_ROUND_SECONDS, 3 * self._refusal_seconds)
        rounds = min((self._accepted - mark.accepted) / _ROUND_CALLS, (now - mark.at) / round_seconds)
        return 0.97 + 0.06 * (rounds / self._limits[-1].patience) ** 2

    def _shows_limit(self, number: int) -> bool:
        """Add a refusal, and say whether they have come too close together for chance.

        Refusals arrive sooner than replies, so only the order of sending shows that. Each has a weight of one, of which
        each accepted call between them takes some back.
        """
        insort(self._refused, number)
        del self._refused[: -self._refusals_kept]
        known = len(self._limits) > 1 or self._rate
        needed, forgiven = (3, 0.1) if known else (5, 0.2)
        needed, forgiven = needed + int(40 * self._noise), forgiven + 4 * self._noise
        weight, previous = 0.0, 0
        for refused in self._refused:
            weight = max(weight - forgiven * (refused - previous - 1), 0) + 1
            previous = refused
            if weight >= needed:
                return True
        return False

    def _hold(self, now: float, asked: float) -> None:
        """Start nothing for a while, and at least until the other refusals on their way have arrived."""
        held = now - self._held_since
        own = min(max(held / 2, 1 / self._rate if self._rate else 0, _LEAST_HOLD), _LONGEST_HOLD)
        obeyed = asked if max(asked, 2 * held) > _ROUNDED_UP else 0
        self._next_at = now + max(own, obeyed, self._refusal_seconds)
        self._crowd = set(self._in_flight)
        self._refused.clear()

    def _is_usual(self, crowd: int) -> bool:
        """Whether the latest holds began with this many calls in flight."""
        return crowd > 0 and all(abs(limit.crowd - crowd) <= crowd // 8 for limit in self._limits)

    def _end_hold(self, crowd: int, now: float) -> None:
        """Set the limit. The scout, which starts now, goes alone for as long as its refusal would take."""
        last = self._limits[-1] if self._limits else None
        self._first_crowd = self._first_crowd or crowd
        refused_when_idler = crowd < self._first_crowd / 2
        if self._is_usual(crowd) and len(self._in_flight) < crowd and not refused_when_idler:
            rate, same = None, self._by_width
        else:
            rate = self._accepted_rate(now)
            same = 0.75 < rate / (self._rate or math.inf) < 1.1
        confirmed = same and self._noise < _SLIGHT_NOISE
        patience = min(4 * max(last.patience, 1), _MOST_PATIENCE) if last and confirmed else 1
        if rate and last and self._accepted - self._marks[1].accepted < _FEWEST_TO_MEASURE / 2:
            patience = 0.25  # So few calls may give a rate that is far too low.
        self._limits.append(_Limit(crowd, rate, patience))
        self._marks.append(_Mark(now, self._sent, self._accepted))
        self.width = self.most if rate else crowd
        self._answers_to_widen, self._widen_by = int(patience) * max(crowd // 4, _ROUND_CALLS), 1
        self._crowd, self._scout = None, self._sent
        self._next_at = now + max(self._refusal_seconds, 1 / rate if rate else 0)

    def _accepted_rate(self, now: float) -> float:
        """The server had nothing to spare at an earlier hold, nor has it now. So what it took between is its rate."""
        marks = [mark for mark in self._marks if mark.sent] or self._marks  # The very first may have had much to spare.
        far_enough = [mark for mark in marks if self._accepted - mark.accepted >= _FEWEST_TO_MEASURE]
        mark = far_enough[-1] if far_enough else marks[0]
        return max(max(self._accepted - mark.accepted, 1) / max(now - mark.at, _LEAST_HOLD), 1 / _LONGEST_HOLD)

    def _measure_noise(self) -> None:
        """Count the refusals among the first calls since the last hold. A true limit refuses only the last ones."""
        some_forgotten = len(self._refused) == self._refusals_kept
        first = self._refused[0] if some_forgotten else self._marks[-1].sent
        sent = (self._refused[-1] - first) * _EARLY_SHARE
        refused = sum(number < first + sent for number in self._refused)
        if refused <= _MOST_NOISE * sent:  # Any more shows a pace that was far too high from the start.
            self._early_sent = _NOISE_MEMORY * self._early_sent + sent
            self._early_refused = _NOISE_MEMORY * self._early_refused + refused

    @property
    def _noise(self) -> float:
        """The share of calls that seems to be refused however slowly they go."""
        return self._early_refused / (self._early_sent + _NOISE_DOUBT)
