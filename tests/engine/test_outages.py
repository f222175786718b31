"""Outages and refusals at the default polling interval, on the test's own clock."""

import threading
from contextlib import contextmanager
from itertools import count

import pytest

from batchkit.domain.status import exit_status
from batchkit.engine.job import LaneJob
from batchkit.errors import StoreError
from batchkit.simulator import Every, Faults, Reply
from batchkit.store import steps
from tests.lab import ladder
from tests.servers import free_port

pytestmark = pytest.mark.parametrize("each_lab", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def _default_interval(lab):
    lab.poll_every(30)


def local(lab, **more):
    return ladder(
        [{"id": "local/small", "price": {"input": 0, "output": 0}}], endpoints=lab.endpoint(concurrency=4), **more
    )


def outage(lab, seconds):
    lab.sim.config.faults.server_error = Every(1)
    lab.drive_for(seconds)
    lab.sim.config.faults = Faults()


@contextmanager
def offline(lab):
    address = lab.environ["GROQ_BASE_URL"]
    lab.environ["GROQ_BASE_URL"] = f"http://127.0.0.1:{free_port()}"
    yield
    lab.environ["GROQ_BASE_URL"] = address


def test_a_run_ends_as_soon_as_its_last_lane_pauses(lab):
    lab.sim.config.faults.bad_key = True
    study, began = lab.submit(ladder(["groq"])), lab.clock()
    with lab.store.read() as tx:
        (review,) = [step for step in steps.pending(tx) if step.kind == "review"]
    lab.engine.run(review.id)  # As in a real run, where it is quicker than any request.
    lab.drive()
    assert (study.status()["state"], lab.clock() - began < 1) == ("paused", True)


def test_a_run_does_not_wait_out_a_back_off_after_its_last_call_has_failed(lab):
    lab.sim.config.faults.server_error = Every(1)
    study = lab.submit(local(lab, turns=1, replicates=1))
    lab.drive(until=lambda: study.status()["failures"])
    failed_at = lab.clock()
    lab.drive()
    assert (exit_status(study.status()), lab.clock() - failed_at < 1) == (1, True)


def test_one_429_after_a_long_outage_pauses_nothing(lab):
    study = lab.submit(ladder(["groq"], turns=2))
    lab.drive(until=lambda: study.status()["calls"]["done"])
    with offline(lab):
        lab.drive_for(1200)
    lab.sim.config.faults.rate_limited = 1
    lab.drive()
    lab.assert_exact(study)


def test_a_short_download_is_repeated_also_after_failed_polls(lab, monkeypatch):
    study = lab.submit(ladder(["groq"], turns=1))
    lab.drive(until=lambda: lab.sim.batches)
    outage(lab, 600)
    (client,) = lab.engine._clients.values()
    monkeypatch.setattr(client, "download", lambda *_: monkeypatch.undo())  # The first brings nothing.
    lab.drive()
    lab.assert_exact(study)


def test_status_forgets_a_failed_poll_once_the_provider_answers_again(lab):
    lab.sim.config.batch_seconds = 7200
    study = lab.submit(ladder(["groq"], turns=1, replicates=1, factors={"n": [1, 2]}))
    lab.drive(until=lambda: lab.sim.batches)
    outage(lab, 60)
    assert study.status()["waiting_for"]
    lab.drive_for(120)
    assert study.status()["waiting_for"] == []


def test_a_lane_that_has_worked_waits_for_the_network_also_for_a_new_shape(lab):
    grid = ladder(["groq"], turns=2)
    grid["turns"][1]["params"] = {"max_tokens": 200}
    study = lab.submit(grid)
    lab.drive(until=lambda: study.status()["calls"]["done"])
    with offline(lab):
        lab.drive_for(600)
    lab.drive()
    lab.assert_exact(study)


def test_an_endpoints_outage_is_not_charged_to_the_first_calls_in_line(lab):
    study = lab.submit(local(lab, turns=1, replicates=20))
    lab.drive(until=lambda: study.status()["calls"]["done"])
    outage(lab, 600)
    lab.drive()
    lab.assert_exact(study)


def test_an_endpoint_that_only_ever_fails_is_not_tried_one_call_at_a_time(lab):
    lab.sim.config.faults.server_error = Every(1)
    began = lab.clock()
    study = lab.run(local(lab, turns=1, replicates=12, execution={"max_attempts": 2}))
    assert (study.status()["calls"]["failed"], len(lab.sim.requests)) == (12, 24)
    assert lab.clock() - began < 1800


def test_resume_tries_other_calls_than_those_that_paused_the_lane(lab):
    rejected = set()

    def reply(prompt):
        if len(rejected) < 3:
            rejected.add(prompt.system)
        return Reply("No.", status=400) if prompt.system in rejected else None

    lab.sim.config.reply = reply
    study = lab.run(ladder(["groq"], turns=1, replicates=1, factors={"n": list(range(6))}, system="{{ n }}"))
    assert study.status()["state"] == "paused"
    study.resume()
    lab.drive()
    assert [study.status()["calls"][name] for name in ("done", "failed")] == [3, 3]


def test_one_rejected_call_does_not_hold_a_lane_for_ever(lab):
    asked = []

    def reply(prompt):
        asked.append(prompt.system)
        return Reply("No.", status=400) if prompt.system == asked[0] and len(prompt.messages) > 1 else None

    lab.sim.config.reply = reply
    grid = ladder(["groq"], turns=2, replicates=1, factors={"n": [1, 2, 3]}, system="{{ n }}")
    grid["turns"][1]["params"] = {"max_tokens": 200}
    study = lab.run(grid)
    assert (study.status()["state"], lab.sim.batches) == ("paused", [])
    study.resume()
    lab.drive()
    assert [study.status()["calls"][name] for name in ("done", "failed")] == [5, 1]


def test_the_full_run_after_a_pilot_gets_its_own_deadline(lab):
    grid = ladder(["groq"], turns=1, execution={"deadline": "12h"})
    lab.run(grid, pilot=1)
    lab.clock.time += 86_400
    lab.assert_exact(lab.run(grid))
    assert [entry.tier for entry in lab.sim.ledger.entries] == ["standard", "batch", "batch", "batch"]


def test_a_live_reply_outlasts_a_long_outage_of_the_store(lab, monkeypatch, caplog):
    study = lab.submit(local(lab, turns=1, replicates=1))
    write, back_at = lab.store.write, []
    lab.sim.config.after_request = lambda *_: back_at.append(lab.clock() + 3600)

    def write_unless_down(*arguments):
        if back_at and lab.clock() < back_at[0]:
            raise StoreError("The disk is full.")
        return write(*arguments)

    monkeypatch.setattr(lab.store, "write", write_unless_down)
    monkeypatch.setattr("time.sleep", lambda seconds: setattr(lab.clock, "time", lab.clock() + seconds))
    monkeypatch.setattr("time.monotonic", lab.clock)
    lab.drive()
    lab.assert_exact(study)
    assert ["held in memory" in message for message in caplog.messages] == [True]


def test_a_live_reply_is_kept_though_the_store_was_down_for_failures_before_it(lab, monkeypatch):
    study = lab.submit(local(lab, turns=1, replicates=4))
    lab.drive(until=lambda: study.status()["calls"]["done"])
    arrivals, given_up, keep = count(), [threading.Event(), threading.Event()], LaneJob.keep

    def reply(_):
        number = next(arrivals)
        if number:
            given_up[number - 1].wait(10)
        return Reply("Down.", status=500) if number < 2 else None

    def keep_only_replies(job, record, *, only_copy=False):
        if not only_copy:
            next(event for event in given_up if not event.is_set()).set()
            raise StoreError("The database is down.")
        return keep(job, record, only_copy=True)

    lab.sim.config.reply = reply
    monkeypatch.setattr(LaneJob, "keep", keep_only_replies)
    with pytest.raises(StoreError):
        lab.drive()
    assert study.status()["calls"]["done"] == 2
