"""The policies that decide when and how fast calls are sent."""

import random

import pytest

from batchkit.domain.lanes import Pace, Queue
from batchkit.domain.requests import Shape
from batchkit.engine.policies import backoff, deadline, queueing, stalls
from batchkit.engine.policies.live_flow import LiveFlow
from batchkit.engine.policies.pacing import Pacer
from batchkit.engine.policies.preflight import Preflights
from batchkit.engine.policies.timing import Timing
from batchkit.providers.failures import Failure

SERVER, RATE = Failure("server", "Down.", 500), Failure("rate", "Slow down.", 429)


@pytest.mark.parametrize(
    ("left", "has_flex", "tier"),
    [(325, True, "batch"), (324, True, "flex"), (324, False, "standard"), (100, True, "standard")],
)
def test_calls_go_by_batch_while_another_round_fits(left, has_flex, tier):
    assert deadline.tier(deadline.Clock(left, reserve=100), 100, has_flex) == tier


@pytest.mark.parametrize(
    ("span", "deadline_at", "missed"), [(None, None, False), (400, 900, False), (400, 899, True), (400, None, True)]
)
def test_a_deadline_is_missed_a_quarter_of_its_span_late(span, deadline_at, missed):
    assert deadline.missed(span, deadline_at, now=1000) is missed


@pytest.mark.parametrize(
    ("pace", "stall_after", "threshold"),
    [
        (Pace(None, 0), None, 800),
        (Pace(10, 0), None, 100),
        (Pace(50, 0), None, 150),
        (Pace(50, 2), None, 600),
        (Pace(50, 0), 60, 75),
    ],
)
def test_the_stall_threshold_follows_the_lane(pace, stall_after, threshold):
    assert stalls.threshold(pace, stall_after, least=100) == threshold


@pytest.mark.parametrize(
    ("age", "idle", "finished", "stalled"),
    [(101, 101, 5, True), (101, 30, 5, False), (101, 30, 9, True), (99, 99, 9, False), (999, 999, 10, False)],
)
def test_a_batch_that_is_nearly_done_is_given_less_time(age, idle, finished, stalled):
    assert stalls.stalled(age, idle, finished, 10, 100) is stalled


def test_a_rescue_that_brings_little_back_quadruples_the_threshold():
    assert [stalls.after_rescue(Pace(50, 0), answered, 10).stall_doublings for answered in (4, 5)] == [2, 0]


def test_a_queue_limit_is_learnt_from_refusals_and_lifted_by_an_acceptance():
    unknown = Queue(None, None)
    halved = queueing.after_refusal(unknown, "Full.", refused=8000, in_flight=0)
    stated = queueing.after_refusal(unknown, "Limit: 2,000 enqueued tokens.", refused=8000, in_flight=0)
    assert (halved, queueing.after_acceptance(halved)) == (Queue(4000, None), unknown)
    assert stated == queueing.after_acceptance(stated) == Queue(1800, 1800)
    assert [queueing.room(1000, in_flight) for in_flight in (0, 800, 801)] == [1000, 200, 0]


def test_waits_double_up_to_ten_polls_and_obey_the_provider():
    assert [Timing(32).backoff(strikes) for strikes in (1, 2, 7, 50)] == [8, 16, 320, 320]
    assert [Timing(32).backoff(1, told) for told in (1, 9999)] == [1, 3600]
    assert (Timing(0.01).grace, Timing(0.01, loopback=True).grace) == (600, 2)


def test_only_counted_refusals_and_hopeless_causes_pause_a_lane():
    assert not backoff.must_pause(SERVER, 1000, None)
    assert [backoff.must_pause(RATE, earlier, 6) for earlier in (4, 5)] == [False, True]
    assert backoff.must_pause(Failure("key", "Revoked."), 0, None)


def land(flow, *results):
    """Start some calls, which land together."""
    for call in range(len(results)):
        flow.started(call, 0)
    flow.observe(dict(enumerate(results)), 0)


def test_one_server_error_is_bad_luck_and_two_in_a_row_are_an_outage():
    flow = LiveFlow("standard", Pacer(8, None))
    for result in (SERVER, None, SERVER, RATE):
        land(flow, result)
    assert flow.setback is None
    land(flow, SERVER)
    assert flow.setback == SERVER


def wide_flow(calls):
    flow = LiveFlow("standard", Pacer(100, None))
    for call in range(calls):
        flow.started(call, 0)
    return flow


def test_server_errors_at_random_are_no_outage_though_they_land_before_any_reply():
    for seed in range(50):
        flow = wide_flow(100)
        failing = random.Random(seed).sample(range(100), 5)
        for call in failing:
            flow.observe({call: SERVER}, 0)
        assert (flow.setback, flow.resting(0)) == (None, set(failing))
        flow.started(100, 0)
        flow.observe({100: None}, 0)
        assert flow.resting(0) == set()


def test_five_neighbours_that_fail_are_an_outage_that_only_a_later_calls_reply_ends():
    flow = wide_flow(20)
    flow.observe({10: SERVER, 11: SERVER, 12: RATE, 13: SERVER, 14: SERVER}, 0)
    assert flow.setback is None
    flow.observe({15: SERVER}, 0)
    flow.observe(dict.fromkeys(range(10)), 0)
    assert flow.setback == SERVER
    flow.observe({16: None}, 0)
    assert flow.setback is None


def test_after_a_setback_one_error_shows_that_the_outage_goes_on():
    flow = LiveFlow("standard", Pacer(1, None), after_setback=True)
    land(flow, SERVER)
    assert flow.setback == SERVER


def test_a_narrow_lane_doubles_for_each_full_width_of_replies():
    flow = LiveFlow("standard", Pacer(7, 2))
    widths = []
    for _ in range(7):
        land(flow, None)
        widths.append(flow.pacer.room(0))
    assert widths == [2, 4, 4, 4, 4, 7, 7]


def test_refusals_on_the_flex_tier_move_to_standard_and_stop_nothing():
    flow = LiveFlow("flex", Pacer(8, None))
    land(flow, *[RATE] * 8)
    assert (flow.tier, flow.pacer.room(0), flow.pacer.resting(0)) == ("standard", 8, set())


def test_a_few_preflights_stand_for_shapes_that_differ_only_in_values():
    tried = Preflights()
    assert [tried.add(Shape(50, {"seed": seed})) for seed in range(3)] == [True, False, False]
    assert [tried.add(Shape(50, {"temperature": n / 10})) for n in range(5)] == [True, True, True, False, False]
    assert tried.add(Shape(50, {"temperature": 1}, logprobs=True))
