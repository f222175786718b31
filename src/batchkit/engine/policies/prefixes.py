"""Which calls mark the text that they share with others, for a cache that charges for writes.

A marked call reads that text cheaply, or else pays to write it. So a few calls, the trial, find out for the rest.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from typing import NamedTuple

from batchkit.domain.calls.kinds import KINDS
from batchkit.domain.lanes import CacheHits, Sharing
from batchkit.engine.policies.caching import ASSUMED, EVIDENCE, gain
from batchkit.providers.families.traits import Caching

# In place of the tokens that a call is offered by its parent, where it reads what other calls write.
OFFERED: Mapping[Sharing, int] = {"prefix": 1, "sample": 2}
SHARING_OF = {offered: sharing for sharing, offered in OFFERED.items()}
HOPED = 0.95  # The highest hit rate that is counted on before a trial.
_LEAST_GAIN = 0.1  # Of a marked token's price.
_TRIAL_SHARE = 0.08  # Of the lane's bill: the most that a trial can lose.
_FEWEST_IN_TRIAL, _MOST_IN_TRIAL = 12, 100
_MOST_ADVANCED = 24  # Calls in a trial that is afforded only by calls which a budget has yet to admit.
_WORTH_A_WAIT = 0.2  # The share of their cost that calls must be expected to save, to wait for a trial.
_LIVE_TRIAL, _LIVE_EVIDENCE = 16, 40  # One live call in so many is marked, until so many have been.
_SHARED_AFTER = 4  # Live calls with one head.
_MOST_LIVE_HEADS = 10_000


class Sharer(NamedTuple):
    """A call that may share text. Calls with the same `head` begin alike, and those with the same `whole` are alike."""

    head: int
    head_tokens: int
    whole: int
    tokens: int
    reply: float  # What its reply should cost, in tokens of input.
    ends_here: bool
    head_is_conversation: bool
    planned_calls: int  # Under a budget, those of its shape and kind that mark text in the whole study.


class Marks(NamedTuple):
    """Where a request is marked: after its head, at its end, or both."""

    head: bool
    whole: bool
    sharing: Sharing
    tokens: int  # Up to the last mark.


class LiveHeads:
    """The heads of one process's latest live calls. That is all it knows of which ones are shared."""

    def __init__(self) -> None:
        self._calls: dict[int, set[int]] = defaultdict(set)  # By head, its first few.

    def is_shared(self, head: int, call_id: int) -> bool:
        """Note a call's head, and say whether enough other calls have had it to expect more."""
        if len(self._calls) >= _MOST_LIVE_HEADS:
            self._calls.clear()
        first_calls = self._calls[head]
        if len(first_calls) < _SHARED_AFTER:
            first_calls.add(call_id)
        return call_id not in first_calls


class Choice(NamedTuple):
    marks: Mapping[int, Marks]  # By call.
    trials: frozenset[Sharing] = frozenset()
    held: frozenset[int] = frozenset()  # The calls that wait for the trial.


def has_failed(rules: Caching, hits: CacheHits) -> bool:
    return hits.offered >= EVIDENCE and gain(rules, hits.hit / hits.offered) <= 0


def likely_gain(rules: Caching, hits: CacheHits, unmeasured_rate: float) -> float:
    """The share of its price that is saved on marked text. Where that would be a loss, none is marked."""
    return max(gain(rules, hits.hit / hits.offered if hits.offered >= EVIDENCE else unmeasured_rate), 0)


def expected_gain(rules: Caching, sharers: int) -> float:
    """The share of its price that is saved on text which so many calls mark. It is 0 where they would not mark it."""
    saved = gain(rules, ASSUMED * (sharers - 1) / sharers)  # The first of them has nothing to read.
    return saved if saved >= _LEAST_GAIN else 0.0


def fewest_for_trial(rules: Caching) -> float:
    """How many calls of one size it takes to afford a trial."""
    return _FEWEST_IN_TRIAL * (rules.write - 1) / _TRIAL_SHARE


def ends_here(kind: str, has_parent: bool, later_turns: int) -> bool:
    """Whether no turn of a call's own conversation writes or reads its text."""
    return not KINDS[kind].is_turn or not (has_parent or later_turns)


def worth_a_wait(rules: Caching, marked_tokens: float, cost: float) -> bool:
    """Whether calls that mark so many tokens should wait for a trial. Their `cost` is in tokens of input."""
    return marked_tokens * gain(rules, ASSUMED) >= _WORTH_A_WAIT * cost


def choose(
    rules: Caching,
    hits: Mapping[Sharing, CacheHits],
    sharers: Mapping[int, Sharer],
    spent: float,
    lost: float,
    on_trial: Container[Sharing],
) -> Choice:
    """The marks of a batch. The lane has `spent` so much, and `lost` so much of it to the cache, in tokens of input.

    Each kind of sharing has a trial of its own. Those `on_trial` have one in flight.
    """
    by_sharing: dict[Sharing, dict[int, Marks]] = defaultdict(dict)
    for call, own in _marks(rules, sharers).items():
        by_sharing[own.sharing][call] = own
    chosen: dict[int, Marks] = {}
    trials, held = set[Sharing](), set[int]()
    for sharing, marks in by_sharing.items():
        if hits[sharing].offered >= EVIDENCE:
            chosen |= {} if has_failed(rules, hits[sharing]) else marks
            continue
        if sharing not in on_trial:
            trial = _trial(rules, sharers, marks, spent / len(by_sharing), lost / len(by_sharing))
            if not trial:
                continue
            chosen |= trial
            trials.add(sharing)
        if _should_wait(rules, sharers, marks):
            held.update(marks)
    return Choice(chosen, frozenset(trials), frozenset(held.difference(chosen)))


def _should_wait(rules: Caching, sharers: Mapping[int, Sharer], marks: Mapping[int, Marks]) -> bool:
    cost = sum(sharers[call].tokens + sharers[call].reply for call in marks)
    end_here = all(sharers[call].ends_here for call in marks)
    return end_here and worth_a_wait(rules, sum(own.tokens for own in marks.values()), cost)


def _trial(
    rules: Caching, sharers: Mapping[int, Sharer], marks: Mapping[int, Marks], spent: float, lost: float
) -> dict[int, Marks]:
    """The calls that go first, or none if too few can be afforded."""
    end_here = all(sharers[call].ends_here for call in marks)
    share = _TRIAL_SHARE if end_here else _TRIAL_SHARE / 2  # Conversations may be making a trial of their own.
    at_stake = sum(own.tokens for own in marks.values())
    # A budget admits calls in waves, of which each may be too small for a trial that the study can well afford.
    planned = min(sharers[call].planned_calls for call in marks)
    advanced = min(share * planned, _MOST_ADVANCED * (rules.write - 1)) * at_stake / len(marks)
    may_lose = max(share * (at_stake + spent), advanced) - lost
    trial = _marks(rules, _affordable(sharers, marks, may_lose / (rules.write - 1)))
    return trial if len(trial) >= _FEWEST_IN_TRIAL else {}


def marks_live_call(rules: Caching, hits: CacheHits, lot: int, tokens: int, spent: float, lost: float) -> bool:
    """Whether a live call marks a shared head of so many `tokens`. `lot` is a number that it has drawn."""
    if hits.offered >= EVIDENCE and not has_failed(rules, hits):
        return lost <= _TRIAL_SHARE * spent  # Hits are counted by the call, so short ones can hide long misses.
    # The first few start together and all miss, so this trial goes on for longer.
    in_trial = hits.offered < _LIVE_EVIDENCE and lot % _LIVE_TRIAL == 0
    return in_trial and tokens * (rules.write - 1) <= _TRIAL_SHARE * spent - lost


def _marks(rules: Caching, sharers: Mapping[int, Sharer]) -> dict[int, Marks]:
    """The marks that should pay, if these calls are sent together."""
    heads = Counter(sharer.head for sharer in sharers.values())
    wholes = Counter(sharer.whole for sharer in sharers.values())
    marks = {}
    for call, sharer in sharers.items():
        begin_alike, alike = heads[sharer.head], wholes[sharer.whole]
        whole = sharer.tokens >= rules.minimum and expected_gain(rules, alike) > 0
        head = sharer.head_tokens >= rules.minimum and begin_alike > alike and expected_gain(rules, begin_alike) > 0
        if head or whole:
            sharing: Sharing = "sample" if whole or sharer.head_is_conversation else "prefix"
            marks[call] = Marks(head, whole, sharing, sharer.tokens if whole else sharer.head_tokens)
    return marks


def _affordable(sharers: Mapping[int, Sharer], marks: Mapping[int, Marks], tokens: float) -> dict[int, Sharer]:
    """Calls that mark at most so many tokens. Those that share text are kept together, the largest group first."""
    heads = Counter(sharers[call].head for call in marks)
    wholes = Counter(sharers[call].whole for call in marks)
    # A tie goes to the group with the earliest call. Hashes would give each process an order of its own.
    latest_first = sorted(marks, reverse=True)
    first_with_head = {sharers[call].head: call for call in latest_first}
    first_with_whole = {sharers[call].whole: call for call in latest_first}

    def place(call: int) -> tuple[int, ...]:
        head, whole = sharers[call].head, sharers[call].whole
        return -heads[head], first_with_head[head], -wholes[whole], first_with_whole[whole], call

    in_order = sorted(marks, key=place)
    taken = {}
    for call in in_order[:_MOST_IN_TRIAL]:
        tokens -= marks[call].tokens
        if tokens < 0:
            break
        taken[call] = sharers[call]
    return taken
