"""Telling an outage from server errors that come at random.

Errors arrive sooner than replies, so in a wide lane several often land in a row. Only the order of sending shows that
a server has stopped working: the errors count that no reply to a later call has followed.
"""

from dataclasses import dataclass
from itertools import groupby

from batchkit.providers.failures import Failure

_ERRORS_IN_A_ROW = 5


@dataclass(slots=True, eq=False)
class _Request:
    call: int
    error: Failure | None = None  # None while it is in flight.


class OutageWatch:
    """Follows one run of live calls, which it knows by their ids."""

    def __init__(self, *, after_setback: bool = False) -> None:
        """`after_setback` says that the lane has had no reply since it last had to wait, so one error is enough."""
        self._errors_when_idle = 1 if after_setback else 2
        self._in_flight: dict[int, _Request] = {}
        self._since_reply: list[_Request] = []  # Those sent after the latest one that was answered, in order.

    def started(self, call: int) -> None:
        self._in_flight[call] = _Request(call)
        self._since_reply.append(self._in_flight[call])

    def answered(self, call: int) -> None:
        request = self._in_flight.pop(call)
        self._errors_when_idle = 2
        if request in self._since_reply:
            del self._since_reply[: self._since_reply.index(request) + 1]

    def failed(self, call: int, error: Failure) -> None:
        self._in_flight.pop(call).error = error

    def refused(self, call: int) -> None:
        """Forget a call that met a rate limit, which shows nothing either way."""
        request = self._in_flight.pop(call)
        if request in self._since_reply:
            self._since_reply.remove(request)

    def held_back(self) -> set[int]:
        """The failed calls that wait for a sign that the server works, or an outage would use up their attempts."""
        return {request.call for request in self._since_reply if request.error} if self._in_flight else set()

    def outage(self) -> list[Failure]:
        """The errors that show an outage, if there is one. A reply to a later call ends it."""
        needed = _ERRORS_IN_A_ROW if self._in_flight else self._errors_when_idle
        for _, neighbours in groupby(self._since_reply, lambda request: request.error is None):
            errors = [request.error for request in neighbours if request.error]
            if len(errors) >= needed:
                return errors
        return []
