"""The policies of a budget: what it admits, how long it takes replies to be, and the waits that it adds."""

import math
import random

import pytest

from batchkit.domain.lanes import LaneTotals, ReplySizes
from batchkit.domain.studies import Allowance
from batchkit.engine.policies import budget, budget_waits, reply_sizes
from batchkit.engine.policies.budget import Remainder
from batchkit.engine.policies.budget_waits import RoundCost


def conversation(rank, cost=2, headroom=1, *, can_move=True, worst=None):
    return Remainder(rank, can_move, worst or 50 * cost, cost, cost, cost, headroom)


def admit(room, conversations):
    return budget.admit(room, 1.25, lambda: conversations)


@pytest.mark.parametrize(("room", "last"), [(11, 4), (10.9, 3), (6, 2), (5.9, 1), (3, 1)])
def test_conversations_are_admitted_in_order_with_a_margin_and_the_first_without(room, last):
    assert admit(room, [conversation(rank) for rank in range(1, 9)]) == Allowance(last)


def test_conversations_that_fit_at_their_worst_need_no_margin():
    assert admit(6, [conversation(rank, worst=2) for rank in range(1, 9)]) == Allowance(3)


def test_cheap_conversations_go_on_past_one_that_cannot_be_finished():
    mixed = [conversation(rank, headroom=9 if rank % 2 == 0 else 1) for rank in range(1, 10)]
    assert admit(9, mixed) == Allowance(1, also=(3, 5))


def test_cheap_conversations_leave_the_headroom_of_a_dear_one():
    assert admit(14, [conversation(1, headroom=9), *map(conversation, range(2, 9))]) == Allowance(2)


def test_conversations_that_wait_for_a_later_one_do_not_hold_the_money():
    waiting = [conversation(rank, can_move=False) for rank in range(1, 5)]
    assert admit(4, [*waiting, conversation(5), conversation(6)]) == Allowance(5)


def test_none_is_admitted_if_none_is_expected_to_finish():
    assert admit(2.9, [conversation(1), conversation(2)]) is None


def test_a_dear_conversation_goes_before_the_cheap_ones_that_would_take_its_headroom():
    assert admit(12, [conversation(1), conversation(2), conversation(3, headroom=9)]) == Allowance(0, also=(3,))


def bought(room, conversations):
    """The ranks that are finished and the money left, if each costs what it was expected to."""
    left, finished = {each.rank: each for each in conversations}, []
    while allowance := admit(room, list(left.values())):
        admitted = [each for rank, each in left.items() if rank <= allowance.last_rank or rank in allowance.also]
        for each in sorted(admitted, key=lambda each: each.headroom):  # The least lucky order.
            assert each.needs <= room
            room -= each.hopeful
            finished.append(left.pop(each.rank).rank)
    return set(finished), room


def can_all_be_finished(room, conversations):
    spent = 0
    for each in sorted(conversations, key=lambda each: -each.headroom):
        if spent + each.needs > room:
            return False
        spent += each.hopeful
    return True


@pytest.mark.parametrize("seed", range(60))
def test_a_budget_finishes_the_longest_run_of_ranks_and_then_whatever_fits(seed):
    draw = random.Random(seed)
    kinds = [(draw.choice([1, 2, 8, 30]), draw.choice([0, 5, 20, 100])) for _ in range(draw.randint(1, 4))]
    conversations = [conversation(rank, *draw.choice(kinds), worst=1e6) for rank in range(1, draw.randint(3, 60))]
    cost = sum(each.hopeful for each in conversations)
    for share in (0.2, 0.5, 0.9, 1.5):
        finished, left = bought(share * cost, conversations)
        unfinished = [each for each in conversations if each.rank not in finished]
        assert left >= 0
        assert all(each.needs > left for each in unfinished)
        if unfinished:
            passed_over = unfinished[0]
            assert not can_all_be_finished(share * cost, conversations[: passed_over.rank])
            out_of_turn = sum(each.hopeful for each in conversations[passed_over.rank :] if each.rank in finished)
            assert out_of_turn < max(each.needs for each in conversations)


@pytest.mark.parametrize(("room", "can_hurry"), [(7, True), (6.9, False)])
def test_hurrying_needs_twice_the_money(room, can_hurry):
    assert budget.can_hurry(room, conversation(1)) is can_hurry


@pytest.mark.parametrize(
    ("count", "mean", "size"), [(0, 0, 1200), (1, 500, 2000), (1, 5, 300), (3, 5, 100), (30, 500, 550), (300, 5, 5.05)]
)
def test_a_generous_size_falls_towards_the_mean_as_replies_come_in(count, mean, size):
    assert reply_sizes.generous(ReplySizes(count, count * mean), guess=300) == pytest.approx(size)


def test_input_is_scaled_by_what_was_billed_for_it():
    dense = ReplySizes(input_tokens=20_100, fixed_bytes=36_000, replies_sent=10)
    assert [reply_sizes.input_scale(sizes, reply=100) for sizes in (dense, ReplySizes())] == [2, 1]


def test_a_cache_counts_for_what_it_has_saved_or_cost():
    shares = [reply_sizes.share_paid(LaneTotals(cost, saved_caching_usd=saved)) for cost, saved in [(1, 3), (2, -1)]]
    assert [*shares, reply_sizes.share_paid(LaneTotals())] == [0.25, 2, 1]


def rounds(count, calls, cost, reservation, sure=math.inf):
    amounts = [calls * each for each in (cost / 10, cost, cost, reservation, reservation)]
    return [RoundCost("lane", number, calls, True, number < sure, *amounts) for number in range(count)]


def played(room, depth, conversations, cost, reservation):
    """The waits when each batch takes the next calls of as many conversations as the money can reserve."""
    left, waits = [depth] * conversations, 0
    while left and (fitting := min(math.floor(room / reservation), len(left))):
        room -= fitting * cost
        left = [turns for turns in [each - 1 for each in left[:fitting]] + left[fitting:] if turns]
        waits += 1
    return waits


@pytest.mark.parametrize("depth", [1, 3, 10])
@pytest.mark.parametrize("reservation", [5, 40, 150])
@pytest.mark.parametrize("share", [1.25, 1.5, 4])
@pytest.mark.parametrize("guess", [0.5, 1, 8])
def test_the_waits_are_foretold_within_twofold_even_from_a_poor_guess(depth, reservation, share, guess):
    room = share * depth * 2000
    foretold = budget_waits.waits(depth, room, rounds(depth, 2000, guess, reservation), hard=True)
    assert 0.5 <= foretold / played(room, depth, 2000, 1, reservation) <= 2


@pytest.mark.parametrize("depth", [1, 3, 10])
@pytest.mark.parametrize("reservation", [5, 40])
@pytest.mark.parametrize("guess", [0.7, 1, 2])
def test_the_waits_under_half_the_cost_are_foretold_within_twofold(depth, reservation, guess):
    room = depth * 1000
    foretold = budget_waits.waits(depth, room, rounds(depth, 2000, guess, reservation), hard=True)
    assert 0.5 <= foretold / played(room, depth, 2000, 1, reservation) <= 2


@pytest.mark.parametrize("passes", [3, 10, 40])
def test_the_waits_of_a_loop_count_the_passes_that_the_budget_could_pay_for(passes):
    room = 1.5 * passes * 2000
    foretold = budget_waits.waits(40, room, rounds(40, 2000, 2, 80, sure=1), hard=True)
    assert 0.5 <= foretold / played(room, passes, 2000, 1, 80) <= 2


@pytest.mark.parametrize("depth", [1, 3, 10])
def test_full_speed_adds_no_wait_and_asks_for_little_more_than_that_takes(depth):
    room = budget_waits.full_speed(rounds(depth, 500, 1, 40), hard=True)
    assert played(room, depth, 500, 1, 40) == depth < played(0.98 * room, depth, 500, 1, 40)
