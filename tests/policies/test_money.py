"""The policies that decide what is bought."""

import pytest

from batchkit.domain.lanes import CacheHits
from batchkit.engine.policies import caching, retries
from batchkit.engine.policies.retries import Loss
from batchkit.providers.failures import Failure
from batchkit.providers.families.traits import Caching

CLAUDE = Caching(1024, 3600, write=2)


@pytest.mark.parametrize(
    ("failure", "billed"),
    [
        (Failure("server", "", 504), True),
        (Failure("server", "", 408), True),
        (Failure("connection", ""), True),
        (Failure("server", "", 529), False),
        (Failure("request", "", 400), False),
        (Failure("rate", "", 429), False),
        (Failure("unreachable", ""), False),
    ],
)
def test_a_live_call_may_be_billed_unless_it_was_surely_refused(failure, billed):
    assert retries.live_call_may_be_billed(failure) is billed


@pytest.mark.parametrize(
    ("loss", "attempts"),
    [
        (Loss(Failure("server", "")), 3),
        (Loss(Failure("content", "")), 1),
        (Loss(Failure("rate", "")), None),
        (Loss(Failure("cancelled", ""), excused=True), None),
        (Loss(Failure("cancelled", ""), excused=True, maybe_billed=True), 3),
        (Loss(Failure("key", ""), maybe_billed=True), 3),
        (Loss(Failure("missing", ""), maybe_billed=True, by_user=True), None),
    ],
)
def test_whatever_may_cost_money_is_tried_a_limited_number_of_times(loss, attempts):
    assert next((used + 1 for used in range(50) if retries.gives_up(loss, used, 3)), None) == attempts


@pytest.mark.parametrize(
    ("hits", "round_seconds", "later_turns", "pays"),
    [
        (CacheHits(20, 20), 60, 2, True),
        (CacheHits(20, 20), 60, 1, False),  # One read saves 0.9, and the write costs 1 more.
        (CacheHits(20, 10), 60, 50, False),  # Under the break-even rate of 53%.
        (CacheHits(20, 20), 3601, 50, False),
        (CacheHits(0, 0), None, 8, True),
        (CacheHits(0, 0), None, 7, False),
    ],
)
def test_a_prompt_is_cached_only_where_that_pays(hits, round_seconds, later_turns, pays):
    assert caching.pays(CLAUDE, hits, round_seconds, later_turns, False, 1) is pays


def test_old_cache_hits_fade():
    assert caching.with_more(CacheHits(400, 400), 200, 0) == CacheHits(400, 200)
