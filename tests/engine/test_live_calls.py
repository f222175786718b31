"""Calls that go live: how many there are, and what is assumed when their fate is unclear."""

from collections import Counter

import pytest

from batchkit import GridError
from batchkit.providers.registry import HOSTS
from batchkit.simulator import Every, Faults, Reply
from tests.engine.mortals import attempt, mortal
from tests.lab import MODELS, ladder
from tests.servers import free_port

pytestmark = pytest.mark.parametrize("each_lab", ["sqlite"], indirect=True)
PRICED = {"id": "local/small", "price": {"input": 10, "output": 100}}
PROBE = {"mood": {"user": "From 1 to 3? One digit.", "options": [1, 2, 3], "samples": 3}}


def tiers(lab, model=None):
    return Counter(entry.tier for entry in lab.sim.ledger.entries if model in (None, entry.model))


def on_endpoint(lab, **more):
    lab.sim.config.compat_price = (10, 100)
    return ladder([PRICED], endpoints=lab.endpoint(concurrency=2), **more)


@pytest.mark.parametrize("fault", ["live_billed_504", "live_billed_dropped", "no_choices", "zero_usage"])
def test_the_budget_holds_a_live_call_that_may_have_been_billed(lab, fault):
    lab.sim.config.faults, lab.sim.config.run_to_cap = Faults(**{fault: Every(2)}), True
    study = lab.run(on_endpoint(lab, turns=1, replicates=20), budget=0.3)
    status = study.status()
    assert status["state"] == "paused"
    assert 0.1 < lab.sim.ledger.cost_usd <= status["known_cost_usd"] + status["uncertain_usd"] + 1e-9 <= 0.3


@pytest.mark.parametrize(("status", "cost"), [(500, None), (502, None), (408, None), (529, 0), (429, 0), (422, 0)])
def test_only_a_sure_refusal_is_free(lab, status, cost):
    answers = iter([None, Reply("No.", status=status)])
    lab.sim.config.reply = lambda _: next(answers, None)
    study = lab.run(on_endpoint(lab, turns=2, replicates=1))
    assert [row["cost_usd"] for row in lab.rows(study, "calls") if row["outcome"] != "ok"] == [cost]


def test_a_refused_call_waits_alone_for_as_long_as_it_is_told(lab):
    study = lab.submit(on_endpoint(lab, turns=1, replicates=12, execution={"max_attempts": 1}))
    lab.drive(until=lambda: lab.sim.ledger.requests)
    lab.sim.config.faults, began = Faults(rate_limited=1, retry_after=40), lab.clock()
    lab.drive(until=lambda: lab.sim.ledger.requests > 1)
    assert (lab.sim.ledger.requests, lab.clock() - began < 1) == (11, True)
    assert "Rate limit" in study.status()["waiting_for"][0]
    lab.drive()
    lab.assert_exact(study)
    assert 40 <= lab.clock() - began < 45


def test_a_lane_keeps_to_a_limit_by_the_minute_that_it_was_not_told_of(lab):
    lab.poll_every(30)
    lab.sim.config.faults.rpm = 30
    began = lab.clock()
    lab.assert_exact(lab.run(on_endpoint(lab, turns=2, replicates=45, execution={"max_attempts": 1})))
    assert lab.clock() - began < 180 / 0.85
    assert sum(request.status == 429 for request in lab.sim.requests) <= 15


def test_a_lane_that_comes_to_be_refused_for_good_pauses_and_loses_no_call(lab):
    lab.poll_every(30)
    study = lab.submit(on_endpoint(lab, turns=1, replicates=20, execution={"max_attempts": 1}))
    lab.drive(until=lambda: lab.sim.ledger.requests)
    lab.sim.config.faults.rate_limited = Every(1)
    lab.drive()
    assert study.status()["state"] == "paused" and len(lab.sim.requests) < 60
    lab.sim.config.faults = Faults()
    lab.assert_exact(lab.run(on_endpoint(lab, turns=1, replicates=20, execution={"max_attempts": 1})))


@pytest.mark.parametrize("provider", MODELS)
def test_a_reply_that_ended_badly_is_costed_and_asked_for_again(lab, provider):
    lab.sim.config.faults.aborted = Every(3)
    study = lab.run(ladder([provider], turns=2))
    status = study.status()
    assert (status["calls"]["done"], status["uncertain_usd"]) == (8, 0)
    assert lab.sim.ledger.requests == 11
    assert status["cost_usd"] == pytest.approx(lab.sim.ledger.cost_usd)


def test_a_call_that_ends_every_process_is_not_bought_without_limit(lab):
    victim = mortal(lab, "victim")
    study = lab.submit(on_endpoint(lab, turns=1, replicates=1, execution={"max_attempts": 3}))
    lab.sim.config.after_request = lambda *_: setattr(victim.store, "dead", True)
    for _ in range(8):
        victim.store.dead = False
        attempt(lambda: lab.drive(engine=victim))
    victim.store.close()
    assert lab.sim.ledger.requests == 3
    assert "may have been billed" in study.status()["failures"][0]["error"]


@pytest.mark.parametrize(("parameter", "value", "live"), [("seed", "{{ n }}", 1), ("temperature", "0.{{ n }}", 3)])
def test_a_parameter_that_differs_by_row_makes_few_calls_live(lab, parameter, value, live):
    grid = ladder(["groq"], turns=1, replicates=1, factors={"n": list(range(11, 51))})
    grid["params"][parameter] = value
    lab.assert_exact(lab.run(grid, budget=5))
    assert tiers(lab) == {"standard": live, "batch": 40 - live}


@pytest.mark.parametrize("provider", MODELS)
def test_a_model_with_batch_false_runs_live(lab, provider):
    grid = ladder([{"id": MODELS[provider], "batch": False}], turns=2)
    planned = lab.plan(grid)
    assert planned.expected_usd == pytest.approx(2 * lab.plan(ladder([provider], turns=2)).expected_usd)
    lab.assert_exact(lab.run(grid, budget=planned.worst_usd))
    assert (tiers(lab), lab.sim.batches) == ({"standard": 8}, [])


def test_a_live_judge_leaves_the_same_model_batched_as_a_subject(lab):
    judge = {"models": [{"id": MODELS["groq"], "batch": False}], "prompt": "Kind? {{ reply }}", "answer": "boolean"}
    lab.assert_exact(lab.run(ladder(["groq"], turns=1, measures={"kind": {"judge": judge}})))
    kinds = Counter((entry.messages[0][1].startswith("Kind?"), entry.tier) for entry in lab.sim.ledger.entries)
    assert kinds == {(False, "standard"): 1, (False, "batch"): 3, (True, "standard"): 4}


def test_switching_batches_off_and_on_in_mid_flight_buys_nothing_again(lab):
    lab.sim.config.batch_seconds = 1
    batched, live = (ladder([{"id": MODELS["openai"], "batch": batch}], turns=3) for batch in (True, False))
    study = lab.submit(batched)
    lab.drive(until=lambda: lab.sim.batches)
    assert lab.plan(live).abandoned_calls == 0
    lab.run(live)
    assert len(lab.sim.batches) == 1
    lab.assert_exact(lab.run(batched | {"replicates": 6}))
    assert (study.status()["calls"]["done"], len(lab.sim.batches)) == (18, 4)


def test_batch_true_needs_an_endpoint_that_has_batches(lab):
    with pytest.raises(GridError, match="`batch: true` on the endpoint"):
        lab.plan(ladder([{"id": "local/small", "batch": True}], endpoints=lab.endpoint()))


@pytest.mark.parametrize("provider", ["groq", "google"])
def test_a_key_that_cannot_batch_is_offered_live_calls(lab, provider):
    lab.sim.config.faults.no_batch_plan = True
    study = lab.run(ladder([provider], turns=1))
    (reason,) = study.status()["waiting_for"]
    assert f"{{id: {MODELS[provider]}, batch: false}}" in reason
    assert "Correct the grid" not in reason and "working key" not in reason
    lab.assert_exact(lab.run(ladder([{"id": MODELS[provider], "batch": False}], turns=1)))
    assert lab.sim.ledger.requests == 4


def test_a_server_that_wants_the_caps_newer_name_gets_it(lab):
    lab.sim.config.faults.wants_max_completion_tokens = True
    lab.assert_exact(lab.run(on_endpoint(lab, turns=2)))
    assert [entry.body["max_completion_tokens"] for entry in lab.sim.ledger.entries] == [300] * 8
    assert sum(request.status == 400 for request in lab.sim.requests) == 1


@pytest.mark.parametrize(("most", "method"), [(5, "logprobs"), (0, "samples")])
def test_a_server_that_refuses_logprobs_gives_fewer_or_is_sampled(lab, most, method):
    lab.sim.config.faults.most_logprobs, lab.sim.config.refusal_rate = most, 0
    study = lab.run(on_endpoint(lab, turns=1, replicates=2, probes=PROBE))
    lab.assert_exact(study)
    assert [(row["method"], row["status"]) for row in lab.rows(study, "measures")] == [(method, "ok")] * 2


@pytest.mark.parametrize(("window", "warned"), [(None, False), (250, True)])
def test_a_server_that_drops_old_history_is_warned_of(lab, window, warned):
    lab.sim.config.faults.context_window = window
    study = lab.run(on_endpoint(lab, turns=8, replicates=1))
    assert ["context window" in warning for warning in study.status()["warnings"]] == [True] * warned


def test_a_revision_counts_unpriced_replies_once(lab):
    grid = ladder(["local/small"], turns=1, replicates=5, endpoints=lab.endpoint())
    lab.run(grid)
    study = lab.submit(grid | {"replicates": 6})
    assert [revision["replies_before"] for revision in study.report()["provenance"]["revisions"]] == [0, 5]


def test_a_server_that_is_not_running_is_not_blamed_on_the_grid(lab):
    endpoints = {"local": {"base_url": f"http://127.0.0.1:{free_port()}/v1"}}
    (reason,) = lab.run(ladder(["local/small"], endpoints=endpoints)).status()["waiting_for"]
    assert "that local is running" in reason and "batchkit resume study" in reason
    assert "Correct the grid" not in reason


@pytest.mark.parametrize("provider", MODELS)
def test_an_address_with_a_wrong_path_is_not_blamed_on_the_grid(lab, provider):
    variable = HOSTS[provider].url_variable
    lab.environ[variable] = f"{lab.sim.url}/elsewhere"
    (reason,) = lab.run(ladder([provider])).status()["waiting_for"]
    assert variable in reason and "Correct the grid" not in reason


@pytest.mark.parametrize(
    "refusal",
    [
        Reply("Proxy Authentication Required", status=407),
        Reply("Country, region, or territory not supported", status=403, code="unsupported_country_region_territory"),
        Reply("User location is not supported for the API use.", status=400),
    ],
)
def test_a_refusal_of_the_network_is_not_blamed_on_the_grid_or_the_key(lab, refusal):
    lab.sim.config.reply = lambda _: refusal
    (reason,) = lab.run(ladder(["openai"])).status()["waiting_for"]
    assert refusal.text in reason and "Check the network" in reason


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("fault", [{"ignores_cap": True}, {"own_prompt_tokens": 40_000}])
def test_the_budget_holds_where_a_call_costs_more_than_its_worst_case(lab, fault, batch):
    lab.sim.config.faults, lab.sim.config.run_to_cap = Faults(**fault), True
    lab.sim.config.compat_price = (10, 100)
    study = lab.run(ladder([PRICED], 1, 40, endpoints=lab.endpoint(batch=batch)), budget=2)
    status = study.status()
    assert status["state"] == "paused"
    assert 1.2 < status["cost_usd"] <= 2
