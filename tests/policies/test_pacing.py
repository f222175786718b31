"""The pace of live calls, against servers of known limits on a virtual clock."""

import heapq
import math
import random
from itertools import islice
from typing import NamedTuple

import pytest

from batchkit.engine.policies.pacing import Pacer
from benchmarks import limits


class Run(NamedTuple):
    seconds: float
    refusals: int
    answered: int


def run(limit, calls, *, most=100, seconds=0.5, spread=0.0, retry_after=False, lag=0.015, never=()):
    """Make calls as a live lane does, until all are answered or it is shut out. A refusal takes about `lag`."""
    draws, pacer = random.Random(0), Pacer(most, None)
    ready, landing, serving = list(range(calls)), [], []
    now, refusals, answered = 0.0, 0, 0
    while answered < calls - len(never) and not pacer.shut_out:
        resting = pacer.resting(now)
        for call in list(islice((call for call in ready if call not in resting), pacer.room(now))):
            ready.remove(call)
            pacer.started(call, now)
            serving = [end for end in serving if end > now]
            wait = 1.0 if call in never else limit(now, len(serving))
            if wait is None:
                serving.append(now + seconds * draws.uniform(1 - spread, 1 + spread))
            heapq.heappush(landing, (now + lag * draws.uniform(0.4, 1.4) if wait else serving[-1], call, wait))
        now = min(landing[0][0] if landing else math.inf, pacer.next_change(now) or math.inf) + 0.015
        landed = [heapq.heappop(landing) for _ in range(sum(at <= now for at, *_ in landing))]
        for _, call, wait in sorted(landed, key=lambda result: result[2] is None):
            if wait is None:
                pacer.ended(call, now)
                answered += 1
            else:
                pacer.refused(call, now, math.ceil(wait) if retry_after else None)
                ready.insert(0, call)
                refusals += 1
    return Run(now, refusals, answered)


EACH_WAY = pytest.mark.parametrize(("retry_after", "spread"), [(False, 0), (False, 0.8), (True, 0), (True, 0.8)])


@EACH_WAY
@pytest.mark.parametrize("most", [1, 8, 100])
def test_refusals_at_random_hardly_slow_a_lane(most, retry_after, spread):
    for seed in range(3):
        done = run(limits.at_random(0.05, seed), 30 * most, most=most, retry_after=retry_after, spread=spread)
        assert done.answered == 30 * most and done.seconds < 1.3 * 15


@pytest.mark.parametrize(("share", "most_slowed"), [(0.1, 1.3), (0.2, 2.5)])
def test_many_refusals_at_random_are_not_long_taken_for_a_limit(share, most_slowed):
    for seed in range(12):
        assert run(limits.at_random(share, seed), 3000, lag=0.08 if seed % 2 else 0.015).seconds < most_slowed * 15


@EACH_WAY
@pytest.mark.parametrize(
    ("limit", "arguments", "rate", "seconds"),
    [
        (limits.bucket, (50, 50), 50, 0.5),
        (limits.bucket, (100, 10), 100, 0.5),
        (limits.bucket, (5, 5), 5, 10),
        (limits.fixed_window, (50, 1), 50, 0.5),
        (limits.fixed_window, (300, 60), 5, 0.5),
        (limits.sliding_window, (100, 2), 50, 0.5),
        (limits.sliding_window, (300, 60), 5, 0.5),
        (limits.at_once, (4,), 8, 0.5),
        (limits.at_once, (40,), 4, 10),
    ],
)
def test_a_real_limit_is_nearly_reached_and_seldom_passed(limit, arguments, rate, seconds, retry_after, spread):
    done = run(limit(*arguments), 1500, seconds=seconds, retry_after=retry_after, spread=spread)
    assert done.answered == 1500 and 1500 / done.seconds > 0.85 * rate
    assert done.refusals < 0.07 * 1500


@pytest.mark.parametrize(
    ("limit", "arguments", "rate", "seconds"),
    [(limits.bucket, (20, 20), 20, 0.5), (limits.fixed_window, (300, 60), 5, 0.5), (limits.at_once, (20,), 2.5, 8)],
)
def test_a_limit_is_also_found_from_refusals_that_are_slow_to_arrive(limit, arguments, rate, seconds):
    done = run(limit(*arguments), 1500, seconds=seconds, spread=0.8, lag=0.3)
    assert 1500 / done.seconds > 0.85 * rate and done.refusals < 0.2 * 1500


def test_a_limit_that_is_lifted_is_left_behind():
    bucket = limits.bucket(10, 10)
    done = run(lambda now, in_flight: bucket(now, in_flight) if now < 30 else None, 6000)
    assert done.seconds < 30 + 5700 / 10 / 4


@pytest.mark.parametrize("retry_after", [False, True])
def test_a_server_that_refuses_everything_is_asked_little_and_then_left(retry_after):
    done = run(limits.at_once(0), 1000, retry_after=retry_after)
    assert 60 < done.seconds < 80 and done.refusals < 45


def test_a_long_retry_after_is_kept_by_the_whole_lane():
    asked_at = []
    done = run(lambda now, _: asked_at.append(now) or (30 - now if now < 30 else None), 200, retry_after=True)
    assert done.answered == 200 and not [at for at in asked_at if 0.1 < at < 30]


def test_a_retry_after_of_an_hour_is_left_to_the_lanes_own_wait():
    assert run(lambda *_: 3600, 200, retry_after=True).seconds < 1


def test_calls_that_are_always_refused_do_not_hold_the_others_back():
    done = run(limits.no_limit(), 3000, never=range(0, 3000, 50))
    assert done.answered == 2940 and done.seconds < 1.2 * 15
