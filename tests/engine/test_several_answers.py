"""The samples of a question go in one request where the API takes `n`, and each is still a call of its own."""

from collections import Counter
from itertools import count

import pytest

from batchkit.simulator import Every
from tests.engine.mortals import attempt, mortal
from tests.lab import EVERY_HOST

MISTRAL, AZURE = EVERY_HOST["mistral"], EVERY_HOST["azure"]
ON_CHAT = {"id": "openai/gpt-5.4-mini", "params": {"extra": {"verbosity": "low"}}}
on_sqlite = pytest.mark.parametrize("each_lab", ["sqlite"], indirect=True)


@pytest.fixture
def lab(each_lab):
    serials = count()
    each_lab.sim.config.reply = lambda _: f"I do, says sample {next(serials)}."
    return each_lab


def probed(model=AZURE, samples=8, items=3, **more):
    return {
        "name": "study",
        "models": [model],
        "params": {"max_tokens": 50},
        "factors": {"item": [f"item{number}" for number in range(items)]},
        "turns": [{"user": "Read {{ item }}." + " It is long." * 200, "assistant": "Done."}],
        "probes": {"agrees": {"user": "Do you?", "options": ["I do", "I do not"], "samples": samples}},
    } | more


def assert_each_answer_kept_once(lab, study, entries):
    """Each billed answer is the reply of one call, in the conversation that it was asked of."""
    status = study.status()
    assert (status["state"], status["calls"]["done"]) == ("done", status["calls"]["total"])
    stored = Counter((row["item"], row["reply"]) for row in lab.rows(study, "probes"))
    assert stored == Counter((entry.messages[0][1].split()[1][:-1], entry.text) for entry in entries)
    assert status["cost_usd"] == pytest.approx(sum(entry.cost_usd for entry in entries))


def asked(lab):
    """How many requests were answered, by the answers that each asked for."""
    return Counter({entry.response_id: entry.body.get("n", 1) for entry in lab.sim.ledger.entries}.values())


@pytest.mark.parametrize(
    ("each_lab", "model"), [("sqlite", MISTRAL), ("sqlite", ON_CHAT), ("postgresql", AZURE)], indirect=["each_lab"]
)
def test_samples_share_a_request_and_its_bill(lab, model):
    grid = probed(model, replicates=2)
    plan, singly = lab.plan(grid), lab.plan(grid | {"params": {"max_tokens": 50, "seed": 1}})
    study = lab.run(grid)
    entries, status = lab.sim.ledger.entries, study.status()
    assert_each_answer_kept_once(lab, study, entries)
    assert asked(lab) == ({8: 6} if model == AZURE else {1: 1, 7: 1, 8: 5})
    assert sum(row["input_tokens"] for row in lab.rows(study, "calls")) == sum(each.usage.input for each in entries)
    assert status["cost_usd"] < 0.3 * (status["cost_usd"] + status["saved_usd"]["sharing"])
    assert 0.1 < plan.expected_usd / singly.expected_usd < 0.4
    assert status["cost_usd"] < plan.worst_usd


@on_sqlite
def test_more_samples_buy_only_the_new_ones(lab):
    lab.run(probed(samples=3))
    study = lab.run(probed(samples=13))
    assert asked(lab) == {3: 3, 8: 3, 2: 3}
    assert_each_answer_kept_once(lab, study, lab.sim.ledger.entries)


@on_sqlite
@pytest.mark.parametrize(
    "model",
    [
        {"id": MISTRAL, "params": {"seed": 1}},
        "mistral/mistral-large-latest",
        "openai/gpt-5.4-mini",
        "groq/qwen/qwen3-32b",
    ],
)
def test_samples_go_singly_where_they_must(lab, model):
    lab.run(probed(model, items=1))
    assert asked(lab) == {1: 8}
    assert lab.sim.ledger.batches == 1


@on_sqlite
@pytest.mark.parametrize("fault", ["few_choices", "refuses_n"])
def test_a_server_that_will_not_give_several_costs_no_attempt(lab, fault):
    setattr(lab.sim.config.faults, fault, Every(1) if fault == "few_choices" else True)
    study = lab.run(probed(execution={"max_attempts": 1}))
    assert asked(lab) == ({8: 3, 1: 3} if fault == "few_choices" else {1: 24})
    assert_each_answer_kept_once(lab, study, lab.sim.ledger.entries)


@on_sqlite
@pytest.mark.parametrize("seed", [1, 2])
def test_faults_lose_and_repeat_nothing(lab, seed):
    faults = lab.sim.config.faults
    faults.line_error, faults.line_repeated, faults.aborted = 0.2, 0.3, Every(4 + seed)
    faults.create_accepted_500 = faults.expire = Every(1 + seed)
    study = lab.run(probed(items=6, execution={"max_attempts": 20}))
    entries = lab.sim.ledger.entries
    kept = Counter(row["reply"] for row in lab.rows(study, "probes"))
    assert kept == Counter(entry.text for entry in entries if entry.finish != "aborted")
    assert len(kept) == 48 < len(entries)
    assert study.status()["cost_usd"] == pytest.approx(lab.sim.ledger.cost_usd)


@on_sqlite
@pytest.mark.parametrize("fault", ["line_missing", "line_not_json"])
def test_a_billed_line_that_is_lost_stays_held_for_all_of_its_calls(lab, fault):
    faults = lab.sim.config.faults
    faults.bill_lost = True
    setattr(faults, fault, 0.4)
    study = lab.run(probed(items=6, execution={"max_attempts": 20}))
    status, ledger = study.status(), lab.sim.ledger
    unknown = [row for row in lab.rows(study, "calls") if row["outcome"] == "unknown"]
    assert len(unknown) == ledger.requests - 48 > 0
    assert status["known_cost_usd"] + status["uncertain_usd"] >= ledger.cost_usd


@on_sqlite
def test_a_budget_too_small_for_a_whole_request_asks_for_fewer(lab):
    grid = probed(items=1, params={"max_tokens": 5000})
    budget = lab.plan(grid).worst_usd / 2
    study = lab.run(grid, budget=budget)
    assert_each_answer_kept_once(lab, study, lab.sim.ledger.entries)
    assert 1 < max(asked(lab)) < 8


@on_sqlite
def test_a_kill_at_any_point_loses_and_repeats_no_sample(lab):
    engine, ledger = mortal(lab, "victim"), lab.sim.ledger
    for fatal in count():
        points = count()

        def at(*_, points=points, fatal=fatal):
            engine.store.dead |= next(points) == fatal

        before = len(ledger.entries)
        study = lab.submit(probed(samples=3, items=1, name=f"study{fatal}"))
        engine.store.at, engine.store.dead = at, False
        lab.sim.config.after_request = at
        attempt(lambda: lab.drive(engine=engine))
        lab.sim.config.after_request = None
        lab.drive()
        assert_each_answer_kept_once(lab, study, ledger.entries[before:])
        if not engine.store.dead:
            break
    engine.store.close()
    assert fatal > 10
    assert set(asked(lab)) == {3}


@on_sqlite
def test_a_request_holds_its_prompt_once_so_a_budget_near_the_cost_is_enough(lab):
    grid = probed(items=30)
    study = lab.run(grid, budget=1.5 * lab.plan(grid).expected_usd)
    assert_each_answer_kept_once(lab, study, lab.sim.ledger.entries)
    assert asked(lab) == {8: 30}


@on_sqlite
def test_a_broken_answer_to_a_very_long_prompt_costs_its_share_at_the_higher_rate(lab):
    turns = [{"user": "Read {{ item }}." + " It is long." * 100_000, "assistant": "Done."}]
    lab.sim.config.faults.aborted = 1
    study = lab.run(probed("azure/gpt-5.4-batch", samples=3, items=1, turns=turns))
    assert asked(lab) == {3: 1, 1: 1}
    assert study.status()["cost_usd"] == pytest.approx(lab.sim.ledger.cost_usd)


@on_sqlite
def test_turns_and_samples_are_each_projected_at_their_own_cost(lab):
    lab.run(probed())
    with_turns = probed(items=9, turns=[{"user": "Read {{ item }}." + " It is long." * 400}])
    for grid in (probed(items=9), with_turns):
        spent, study = lab.sim.ledger.cost_usd, lab.submit(grid)
        lab.drive(until=lambda study=study, spent=spent: (study.status()["projected_usd"] or 0) > 1.001 * spent)
        projected = study.status()["projected_usd"]
        lab.drive()
        assert projected - spent == pytest.approx(lab.sim.ledger.cost_usd - spent, rel=0.15)
