"""When a lane stops starting live calls: in an outage, or when it is refused for long."""

from collections.abc import Mapping

from batchkit.domain.requests import Tier
from batchkit.engine.policies import backoff
from batchkit.engine.policies.outages import OutageWatch
from batchkit.engine.policies.pacing import Pacer
from batchkit.providers.failures import Failure

DEFAULT_WIDTH = 16  # Live calls at a time, in a lane of a built-in provider.
_NEEDS_A_PERSON = ("credit", "key", "model")


def give_up_after(setback: Failure) -> int | None:
    """After how many such setbacks in a row the lane pauses. With None, it waits for as long as it takes."""
    return backoff.LIVE_REFUSALS if setback.cause in ("rate", "not_found") else None


class LiveFlow:
    """Follows the results of one run of live calls. Its pacer outlives the run, and deals with rate limits."""

    def __init__(self, tier: Tier, pacer: Pacer, *, after_setback: bool = False) -> None:
        self.tier = tier
        self.pacer = pacer
        self.made_calls = False
        self.refusal: Failure | None = None  # The latest.
        self._setbacks: list[Failure] = []  # Those that no later reply undoes.
        self._on_flex: set[int] = set()
        self._watch = OutageWatch(after_setback=after_setback)

    def resting(self, now: float) -> set[int]:
        """The calls that may not be sent again yet."""
        return self.pacer.resting(now) | self._watch.held_back()

    def started(self, call: int, now: float) -> None:
        self.made_calls = True
        self.pacer.started(call, now)
        self._watch.started(call)
        if self.tier == "flex":
            self._on_flex.add(call)

    def observe(self, results: Mapping[int, Failure | None], now: float) -> None:
        """Take in the results of some calls that landed together. None stands for a reply."""
        others = dict(results)
        for call, failure in results.items():  # First, since the other calls were in flight when these were refused.
            if failure and failure.cause == "rate":
                del others[call]
                self._refused(call, failure, now)
        for call, failure in others.items():
            self._ended(call, failure, now)
        self._on_flex.difference_update(results)
        if self.refusal and self.pacer.shut_out:
            self._setbacks.append(self.refusal)

    def _ended(self, call: int, failure: Failure | None, now: float) -> None:
        self.pacer.ended(call, now)
        if failure is None or failure.kind == "permanent":
            self._watch.answered(call)
            return
        self._watch.failed(call, failure)
        if failure.kind == "account":
            self._setbacks.append(failure)

    def _refused(self, call: int, failure: Failure, now: float) -> None:
        self._watch.refused(call)
        if call in self._on_flex:
            self.tier = "standard"  # Flex has no capacity now, and the deadline will not wait.
            self.pacer.ended(call, now)
        else:
            self.refusal = failure
            self.pacer.refused(call, now, failure.retry_after)

    @property
    def setback(self) -> Failure | None:
        """The gravest of the failures that stop the run."""
        setbacks = self._setbacks + self._watch.outage()
        return max(setbacks, key=lambda f: (f.cause in _NEEDS_A_PERSON, f.retry_after or 0), default=None)
