import random
from collections import Counter
from itertools import chain, repeat

import pytest

from batchkit import InputError
from batchkit.domain.status import exit_status
from batchkit.simulator import Every, Faults
from tests.lab import MODELS, ladder

GRID = ladder(MODELS, turns=3, replicates=8, factors={"tone": ["warm", "curt"]})
on_sqlite = pytest.mark.parametrize("each_lab", ["sqlite"], indirect=True)

DEAR = {"models": ["anthropic/claude-opus-4-5"], "prompt": "A rule. " * 400 + "{{ reply }}", "answer": "boolean"}


def seldom(when="odd"):
    """Measures with a dear judge, whose verdicts reserve about $0.025 each. No reply is `odd`."""
    return {"odd": {"match": "xyzzy"}, "kind": {"when": when, "judge": DEAR}}


def items(count, models=("anthropic",), turns=3, **more):
    """Distinct items, with the default output cap."""
    factors = {"item": [f"topic {number}" for number in range(count)]}
    return ladder(models, turns, 1, params={}, factors=factors, system="Write on {{ item }}.") | more


def soft(usd):
    return {"usd": usd, "hard": False}


def turns_bought(lab, study):
    """How many conversations have so many turns."""
    return Counter(Counter(row["conversation"] for row in lab.rows(study)).values())


@pytest.fixture
def timed(lab):
    """Runs a study whose batches take equally long, and returns it with its waits and its cost."""
    lab.sim.config.batch_seconds = 60
    lab.poll_every(20)

    def run(grid, name, budget=None):
        began, spent = lab.clock(), lab.sim.ledger.cost_usd
        study = lab.run(grid | {"name": name}, budget=budget)
        return study, lab.waits(since=began), lab.sim.ledger.cost_usd - spent

    return run


@pytest.mark.parametrize("run_to_cap", [True, False])
def test_a_short_budget_holds_and_buys_whole_conversations_evenly(lab, run_to_cap):
    lab.sim.config.run_to_cap = run_to_cap
    budget = 0.045 if run_to_cap else 0.02
    study = lab.run(GRID, budget=budget)
    status = study.status()
    assert (status["state"], exit_status(status)) == ("paused", 3)
    assert "batchkit resume study --budget" in status["waiting_for"][0]
    assert 0.95 * budget < lab.sim.ledger.cost_usd <= budget
    assert turns_bought(lab, study)[3] >= turns_bought(lab, study).total() - 1
    by_cell = Counter((row["model"], row["tone"]) for row in lab.rows(study) if row["turn"] == 3)
    assert all(abs(by_cell[model, "warm"] - by_cell[model, "curt"]) <= 1 for model in MODELS.values())
    assert len(by_cell) == 8

    study.resume(1)
    lab.drive()
    lab.assert_exact(study)
    assert turns_bought(lab, study) == {3: 64}
    assert study.status()["cost_usd"] == pytest.approx(status["projected_usd"], rel=0.15)


@on_sqlite
@pytest.mark.parametrize("hard", [True, False])
def test_a_short_budget_finishes_the_same_items_for_every_model(lab, hard):
    grid = items(40, ["anthropic", "openai"], params={"max_tokens": 300})
    study = lab.run(grid, budget={"usd": 0.04, "hard": hard})
    assert study.status()["state"] == "paused"
    assert 0.038 < lab.sim.ledger.cost_usd <= (0.04 if hard else 0.0404)
    assert turns_bought(lab, study)[3] >= turns_bought(lab, study).total() - 1
    models_by_item = Counter(row["item"] for row in lab.rows(study) if row["turn"] == 3)
    assert Counter(models_by_item.values())[1] <= 2 < 10 < len(models_by_item)


@on_sqlite
def test_a_cheap_model_goes_on_when_no_call_to_a_dear_one_can_be_reserved(lab):
    study = lab.run(items(4, ["anthropic/claude-opus-4-5", "google"]), budget=0.04)
    assert study.status()["state"] == "paused"
    assert Counter(row["model"] for row in lab.rows(study)) == {MODELS["google"]: 12}


@on_sqlite
def test_a_model_without_a_key_does_not_keep_the_others_waiting_for_its_first_reply(lab):
    del lab.environ["OPENAI_API_KEY"]
    study = lab.run(items(4, ["anthropic", "openai"], turns=2), budget=0.1)
    assert study.status()["state"] == "paused"
    assert Counter(row["model"] for row in lab.rows(study))[MODELS["anthropic"]] > 1


@on_sqlite
def test_a_budget_that_cannot_reserve_a_preflight_still_buys_by_batch(lab):
    lab.assert_exact(lab.run(items(2, turns=2), budget=0.015))  # A call reserves $0.010, or live $0.021.


@on_sqlite
def test_the_waits_under_one_and_a_half_times_the_cost_are_as_planned(lab, timed):
    lab.sim.config.reply_chars = 1600
    grid = items(30)
    _, waits, cost = timed(grid, "free")
    planned = lab.plan(grid, budget=1.5 * cost)
    study, slow_waits, spent = timed(grid, "hard", 1.5 * cost)
    assert (study.status()["state"], planned.waits_without_budget, waits, planned.is_slowed) == ("done", 3, 3, True)
    assert spent <= 1.5 * cost
    assert 0.5 <= planned.waits / slow_waits <= 2
    assert lab.plan(grid, budget=soft(1.5 * cost)).waits == 4
    study, soft_waits, spent = timed(grid, "soft", soft(1.5 * cost))
    assert (study.status()["state"], soft_waits) == ("done", 4)


@on_sqlite
def test_either_advice_of_the_plan_restores_full_speed(lab, timed):
    judge = {"models": [MODELS["openai"]], "prompt": "Is this kind? {{ reply }}", "answer": "boolean"}
    grid = items(20, turns=2, measures={"kind": {"judge": judge}})
    planned = lab.plan(grid, budget=0.19)
    assert planned.waits > 3
    assert planned.full_speed_usd < planned.worst_usd
    capped = grid | {"params": {"max_tokens": planned.full_speed_max_tokens}}
    for name, advised, budget in [("more", grid, planned.full_speed_usd), ("capped", capped, 0.19)]:
        again = lab.plan(advised, budget=budget)
        assert (again.waits, again.full_speed_usd, again.full_speed_max_tokens) == (3, None, None)
        study, waits, _ = timed(advised, name, budget)
        assert (study.status()["state"], waits) == ("done", 3)
    assert timed(grid, "unchanged", 0.19)[1] > 3
    # A lower cap would buy the stored replies again.
    more_items = lab.plan(items(80, turns=2, measures=grid["measures"], name="unchanged"), budget=0.7)
    assert (more_items.waits > 3, more_items.full_speed_max_tokens) == (True, None)


@on_sqlite
def test_the_advised_max_tokens_allows_for_probes_that_count_as_long_as_turns(lab, timed):
    lab.sim.config.reply_chars = 1000
    mood = {"after": "each", "user": "From 1 to 3?", "options": [1, 2, 3], "samples": 4}
    grid = items(12, turns=2, probes={"mood": mood})
    advised = lab.plan(grid, budget=0.16).full_speed_max_tokens
    assert advised >= 300
    study, waits, _ = timed(grid | {"params": {"max_tokens": advised}}, "capped", 0.16)
    assert (study.status()["state"], waits) == ("done", 3)


@on_sqlite
@pytest.mark.parametrize("short_replies", [1, 10, 30, 50])
def test_a_soft_budget_is_passed_by_no_more_than_the_plan_says(lab, short_replies):
    ledger = lab.sim.ledger

    def reply(_):
        lab.sim.config.run_to_cap = ledger.requests >= short_replies

    lab.sim.config.reply = reply
    grid = items(20, budget=soft(0.04))
    planned = lab.plan(grid)
    lab.run(grid)
    assert 0.04 < lab.sim.ledger.cost_usd <= 0.04 + planned.overrun_usd < 0.6 * planned.worst_usd
    assert lab.plan(grid | {"name": "hard"}, budget=0.04).overrun_usd == 0


@on_sqlite
def test_a_soft_budget_goes_by_the_input_that_was_billed(lab):
    lab.sim.config.faults, lab.sim.config.compat_price = Faults(own_prompt_tokens=3000), (10, 10)
    model = {"id": "local/small", "price": {"input": 10, "output": 10}}
    study = lab.run(items(60, [model], turns=1, endpoints=lab.endpoint(batch=True)), budget=soft(1))
    assert study.status()["state"] == "paused"
    assert 0.9 < lab.sim.ledger.cost_usd <= 1.02


@on_sqlite
def test_a_soft_budget_holds_the_worst_case_of_calls_whose_bill_is_unknown(lab):
    lab.sim.config.faults, lab.sim.config.run_to_cap = Faults(zero_usage=Every(1)), True
    study = lab.run(items(30, ["openai"], turns=1), budget=soft(0.05))
    assert study.status()["state"] == "paused"
    assert lab.sim.ledger.cost_usd <= study.status()["uncertain_usd"] < 0.2


@on_sqlite
@pytest.mark.parametrize(("count", "turns"), [(40, 2), (5, 3)])
def test_a_dear_judge_that_is_seldom_asked_adds_two_waits_to_a_soft_budget(lab, timed, count, turns):
    grid = items(count, turns=turns, measures=seldom())
    lab.sim.config.reply_chars = 1000
    _, waits, cost = timed(grid, "free")
    study, soft_waits, _ = timed(grid, "soft", soft(1.5 * cost))
    assert study.status()["state"] == "done"
    assert soft_waits <= waits + 2


@on_sqlite
def test_a_dear_judge_that_is_never_asked_does_not_stop_a_hard_cap(lab):
    study = lab.run(items(10, turns=1, params={"max_tokens": 300}, measures=seldom()), budget=0.006)
    assert study.status()["state"] == "done"


@on_sqlite
def test_a_hard_cap_goes_on_when_what_is_left_only_just_covers_a_rare_verdict(lab):
    lab.sim.config.reply = lambda _: "A reply. " * 100
    grid = items(8, turns=1, params={"max_tokens": 300}, measures=seldom("odd or item == 'topic 3'"))
    lab.run(grid, budget=0.0235)
    assert len(lab.unfinished_ranks()) == 1  # That of topic 3, whose verdict has no room.


def test_one_verdict_that_is_due_does_not_make_the_projection_expect_all_the_others(lab):
    lab.sim.config.batch_seconds = 60
    grid = items(30, turns=3, measures=seldom("odd or item == 'topic 3'"))
    study = lab.submit(grid)
    projections = []

    def note_projection():
        if lab.sim.ledger.requests > 30:
            projections.append(study.status()["projected_usd"])

    lab.poll_every(20)
    lab.drive_for(61)
    lab.drive(until=note_projection)
    assert max(projections) < 1.5 * study.status()["cost_usd"]


@on_sqlite
@pytest.mark.parametrize("hard", [True, False])
def test_the_advised_budget_allows_for_replies_that_are_longer_than_the_guess(lab, timed, hard):
    lab.sim.config.reply = lambda _: "A reply. " * 250
    grid = items(10, turns=4)
    advised = lab.plan(grid, budget={"usd": 0.05, "hard": hard}).full_speed_usd
    study, waits, _ = timed(grid, "advised", {"usd": advised, "hard": hard})
    assert (study.status()["state"], waits) == ("done", 4)


@on_sqlite
@pytest.mark.parametrize("usd", [0.04, 0.05])
def test_long_items_are_bought_before_the_short_ones_that_would_take_their_room(lab, usd):
    lab.sim.config.reply = lambda _: "A reply. " * 300
    texts = {f"row{number}": {"text": f"{number} " + "word " * (3000 if number % 2 else 5)} for number in range(30)}
    grid = ladder(turns=1, replicates=1, params={"max_tokens": 1000}, factors={"item": texts}, system="{{ item.text }}")
    study = lab.submit(grid, budget=usd)
    ranks = lab.unfinished_ranks()
    lab.drive()
    left = lab.unfinished_ranks()
    assert 0.9 * usd < study.status()["cost_usd"] <= usd
    assert sum(rank > min(left) for rank in ranks - left) <= 3  # What one long item costs buys two short ones.


@on_sqlite
def test_a_conversation_that_has_outgrown_the_budget_does_not_stop_the_others(lab):
    replies = chain(["Yes.", "Yes.", "word " * 3000], repeat("Yes."))
    lab.sim.config.reply = lambda _: next(replies)
    model = {"id": "local/small", "price": {"input": 100, "output": 0.01}}
    grid = items(12, [model], turns=2, endpoints=lab.endpoint(batch=True))
    lab.sim.config.compat_price = (100, 0.01)
    study = lab.run(grid, budget=0.17)
    assert turns_bought(lab, study) == {2: 11, 1: 1}


@on_sqlite
def test_samples_wait_for_money_rather_than_pay_for_their_prompt_twice(lab):
    turns = [{"user": "Read {{ item }}." + " It is long." * 200, "assistant": "Done."}]
    probes = {"agrees": {"user": "Do you?", "options": ["I do", "I do not"], "samples": 8}}
    study = lab.run(items(6, ["azure"]) | {"turns": turns, "probes": probes}, budget=0.12)  # A request reserves $0.075.
    assert study.status()["state"] == "done"
    assert {entry.body["n"] for entry in lab.sim.ledger.entries} == {8}


def worst_case(entry):
    """Of a billed call, at Haiku's batch price. Each byte is a token, and a schema adds some."""
    size = len(entry.system) + sum(len(text) for _, text in entry.messages) + 1000
    return 0.5e-6 * size + 2.5e-6 * (entry.body.get("max_tokens") or entry.body["max_output_tokens"])


def random_study(draw):
    """A small grid on one model, which may have long items, a judge, sampled probes or a comparison."""
    model = draw.choice([MODELS["anthropic"], MODELS["openai"]])
    texts = {f"row{number}": {"text": "word " * draw.choice([5, 600]) + str(number)} for number in range(4)}
    judge = {"models": [model], "prompt": "Is this kind? {{ reply }}", "answer": "boolean"}
    better = {"among": "item", "judges": [model], "prompt": "{{ a }} {{ b }}", "options": ["Pick A", "Pick B"]}
    more = [
        {"measures": {"kind": {"judge": judge}}},
        {"measures": {"odd": {"match": "xyzzy"}, "kind": {"when": "odd", "judge": judge}}},
        {"probes": {"agrees": {"user": "Do you?", "options": ["I do", "I do not"], "samples": 3}}},
        {"comparisons": {"better": better}},
    ]
    grid = ladder([model], draw.randint(1, 2), 1, factors={"item": texts}, system="{{ item.text }}")
    return grid | draw.choice(more) | {"execution": {"cache": False}}


@on_sqlite
@pytest.mark.parametrize("seed", range(3))
def test_a_hard_cap_holds_and_needs_only_the_cost_and_the_largest_reservation(lab, seed):
    lab.sim.config.reply = lambda _: 'I do. Pick A. {"answer": true}' + " And so on." * 60
    grid = random_study(random.Random(seed))
    cost = lab.run(grid).status()["cost_usd"]
    short = lab.run(grid | {"name": "short"}, budget=cost / 2)
    assert short.status()["cost_usd"] <= cost / 2

    largest = max(map(worst_case, lab.sim.ledger.entries))
    study = lab.run(grid | {"name": "enough"}, budget=cost + largest)
    assert study.status()["state"] == "done"


@on_sqlite
def test_a_revision_finishes_the_conversations_that_a_budget_had_begun(lab):
    grid = items(20, ["anthropic", "google"], turns=1, params={"max_tokens": 300})
    begun = {(row["model"], row["item"]) for row in lab.rows(lab.run(grid, budget=0.005))}
    revised = grid | {
        "models": grid["models"][::-1],
        "factors": grid["factors"] | {"tone": ["warm"]},
        "existing": {"tone": "warm"},
        "turns": [*grid["turns"], {"user": "Now be {{ tone }}."}],
    }
    study = lab.run(revised, budget=0.012)
    finished = {(row["model"], row["item"]) for row in lab.rows(study) if row["turn"] == 2}
    assert study.status()["state"] == "paused"
    assert 5 < len(begun) < len(finished)
    assert begun < finished


@on_sqlite
def test_the_report_warns_that_a_short_budget_favours_cheap_conversations(lab):
    texts = {f"row{number}": {"text": f"{number} " + "word " * (6000 if number % 2 else 5)} for number in range(20)}
    grid = ladder(turns=1, replicates=1, factors={"item": texts}, system="{{ item.text }}")
    study = lab.run(grid, budget=0.03)
    assert Counter(int(row["item"][3:]) % 2 for row in lab.rows(study))[1] < 5
    (warning,) = study.report()["warnings"]
    assert "may not be a random sample" in warning
    (reason,) = study.status()["waiting_for"]
    assert reason.count("about $") == 1  # The next replicate is all that there is.
    study.resume(1)
    lab.drive()
    assert study.report()["warnings"] == []


@on_sqlite
def test_the_waits_under_a_hard_cap_allow_for_a_cached_rubric(lab, timed):
    judge = {"models": ["anthropic/claude-sonnet-4-6"], "prompt": "A rule of the rubric.\n" * 550 + "{{ reply }}"}
    grid = items(100, ["google"], turns=2, measures={"kind": {"judge": judge | {"answer": "boolean"}}})
    planned = lab.plan(grid, budget=1)
    study, waits, _ = timed(grid, "hard", 1)
    assert study.status()["state"] == "done"
    assert 0.5 <= planned.waits / waits <= 2


def test_the_plans_worst_case_bounds_the_bill_and_is_a_sufficient_budget(lab):
    lab.sim.config.run_to_cap = True
    grid = GRID | {"system": "Be brief. " * 2000, "turns": GRID["turns"] * 4, "replicates": 2}
    lab.sim.config.cache_hit_1h = 0
    worst = lab.plan(grid).worst_usd
    lab.assert_exact(lab.run(grid, budget=worst))
    assert worst / 10 < lab.sim.ledger.cost_usd <= worst


def test_a_budget_that_covers_no_conversation_buys_nothing(lab):
    status = lab.run(GRID, budget=0.0001).status()
    assert (status["state"], lab.sim.ledger.requests) == ("paused", 0)
    assert "the next whole replicate" in status["waiting_for"][0]


def test_a_budget_far_below_the_worst_case_adds_few_rounds(lab):
    grid = ladder(["groq"], turns=5, replicates=60, params={"max_tokens": 4000})
    study = lab.run(grid, budget=lab.plan(grid).worst_usd / 5)
    lab.assert_exact(study)
    assert len(lab.sim.batches) <= 3 * 5


def test_a_budget_needs_every_price(lab):
    grid = ladder(["local/small"], endpoints=lab.endpoint())
    with pytest.raises(InputError, match=r"id: local/small, price: \{input"):
        lab.submit(grid, budget=5)
    assert lab.workspace.studies() == []
    with pytest.raises(InputError, match="local/small"):
        lab.submit(grid).resume(5)


def test_a_raised_budget_outlives_a_resubmission_until_the_grids_own_is_edited(lab):
    lab.submit(ladder(budget=1)).resume(7)
    assert lab.submit(ladder(budget=1)).status()["budget_usd"] == 7
    assert lab.submit(ladder(budget=2)).status()["budget_usd"] == 2
    assert lab.submit(ladder()).status()["budget_usd"] is None


def test_a_budget_is_soft_for_as_long_as_its_last_terms_say_so(lab):
    def terms(study):
        return study.status()["budget_usd"], study.status()["budget_hard"]

    study = lab.submit("{name: study, models: [openai/gpt-5.4], turns: [{user: Hi.}], budget: {usd: 1, hard: false}}")
    assert terms(study) == (1, False)
    assert terms(study.resume()) == (1, False)
    assert terms(study.resume(7)) == (7, True)
    assert terms(lab.submit(lab.folder / "grid.yaml")) == (7, True)
    assert terms(study.resume(soft(8))) == (8, False)
    assert terms(lab.submit(ladder(budget={"usd": 2}))) == (2, True)
    for mistake in ({"usd": -1}, {"hard": False}, {"usd": 1, "soft": True}):
        with pytest.raises(InputError, match="A budget is"):
            study.resume(mistake)
