"""A verdict on a turn that arms share is bought once, though its `when` reads the branch."""

import json
from itertools import count

import pytest

from batchkit.simulator.config import Faults
from tests.lab import MODELS, ladder

TONES = ("warm", "curt", "flat")


def grid(when="rating > 3 or tone == 'warm'", prompt="{{ reply }}", repeats=1, tones=TONES, **more):
    judge = {"models": MODELS["openai"], "prompt": prompt, "answer": {"min": 0, "max": 999}, "repeats": repeats}
    arms = {tone: [{"user": f"Be {tone}."}] for tone in tones}
    return ladder(replicates=2, factors={"n": ["1", "5"]}) | {
        "turns": [{"id": "ask", "user": "{{ n }}"}, {"branch": "tone", "arms": arms}],
        "measures": {
            "rating": {"of": "ask", "number": {"min": 1, "max": 7}},
            "score": {"of": "ask", "judge": judge, "when": when},
        },
        **more,
    }


def answer_in_turn(lab):
    """The subject repeats its question, and no two verdicts are the same."""
    numbers = count(1)
    lab.sim.config.reply = lambda prompt: (
        json.dumps({"answer": next(numbers)}) if prompt.provider == "openai" else prompt.messages[-1][1]
    )


def bought(lab):
    return sum(entry.provider == "openai" for entry in lab.sim.ledger.entries)


def assert_shared(lab, study, verdicts=4, scores=8):
    """By default, one arm has a score where the rating is 1 and three have where it is 5, in two replicates."""
    status = study.status()
    assert (status["state"], status["failures"]) == ("done", [])
    assert status["cost_usd"] == pytest.approx(lab.sim.ledger.cost_usd)
    assert bought(lab) == verdicts
    rows = [row for row in lab.rows(study, "measures") if row["measure"] == "score"]
    assert len([row for row in rows if row["value"] is not None]) == scores
    return {(row["n"], row["replicate"], row["value"]) for row in rows}


def test_each_arm_whose_condition_holds_gets_the_one_verdict(each_lab):
    answer_in_turn(each_lab)
    study = each_lab.run(grid())
    assert len(assert_shared(each_lab, study)) == 4
    assert each_lab.plan(grid()).new_calls == 0
    assert len(assert_shared(each_lab, each_lab.run(grid(tones=(*TONES, "new"))), scores=10)) == 4
    assert len(assert_shared(each_lab, each_lab.run(grid("rating > 0 or tone == 'flat'")), scores=12)) == 4


def test_a_plan_counts_the_one_verdict(lab):
    answer_in_turn(lab)
    when = "rating > 0 or tone == 'flat'"
    plan = lab.plan(grid(when))
    assert plan.calls_by_kind["judge"] == 4
    assert plan.expected_usd == pytest.approx(lab.plan(grid("rating > 0")).expected_usd, rel=0.1)
    lab.run(grid(when))
    assert plan.new_calls == lab.plan(grid(when)).stored_calls == len(lab.sim.ledger.entries)
    assert lab.plan(grid("rating > 0 or tone == 'warm'")).stored_calls == plan.new_calls
    assert lab.plan(grid(when, replicates=4)).new_calls == plan.new_calls


def test_a_plan_counts_a_kept_verdict_only_for_its_own_replicate_under_draws(lab):
    answer_in_turn(lab)
    draws = {"word": {"pick": ["a", "b"]}}
    lab.run(grid("rating > 0", draws=draws, replicates=1))
    plan = lab.plan(grid("rating > 0 or tone == 'warm'", draws=draws, replicates=3))
    assert plan.stored_calls == len(lab.sim.ledger.entries) == plan.calls - plan.new_calls


def test_a_plan_counts_the_verdicts_that_only_a_new_arm_wants(lab):
    answer_in_turn(lab)
    lab.run(grid(exclude=["tone == 'warm'"]))
    before, plan = len(lab.sim.ledger.entries), lab.plan(grid())
    lab.run(grid())
    assert plan.new_calls == len(lab.sim.ledger.entries) - before == 4 + 2


@pytest.mark.parametrize(
    ("changes", "verdicts", "scores"),
    [({"repeats": 2}, 8, 16), ({"prompt": "{{ tone }} {{ reply }}"}, 8, 8), ({"budget": 0.02}, 4, 8)],
    ids=["repeats", "a prompt for each arm", "a tight budget"],
)
def test_only_the_same_verdict_is_shared(lab, changes, verdicts, scores):
    answer_in_turn(lab)
    assert_shared(lab, lab.run(grid(**changes)), verdicts, scores)


@pytest.mark.parametrize("kept", ["warm", "flat"])
def test_an_arm_does_not_wait_for_one_that_a_revision_drops(lab, kept):
    answer_in_turn(lab)
    when = "rating > 0 or tone == 'warm'"
    key = lab.environ.pop("OPENAI_API_KEY")  # The verdicts get as far as they can without being sent.
    lab.run(grid(when))
    assert bought(lab) == 0
    lab.environ["OPENAI_API_KEY"] = key
    study = lab.run(grid(when, exclude=[f"tone != '{kept}'"]))
    assert_shared(lab, study, scores=4)


def test_an_edit_to_when_waits_for_the_verdict_that_another_arm_has_in_flight(lab):
    answer_in_turn(lab)
    lab.submit(grid(replicates=4))
    lab.drive(until=lambda: any(batch.provider == "openai" for batch in lab.sim.batches))
    study = lab.run(grid("rating > 0 and tone != 'warm'", replicates=4))
    assert len(assert_shared(lab, study, verdicts=8, scores=16)) == 8


@pytest.mark.parametrize("first", ["tone == 'flat'", "rating > 0 and tone == 'flat'"])
def test_a_verdict_is_kept_when_an_edit_to_when_moves_it_to_other_arms(lab, first):
    answer_in_turn(lab)
    lab.run(grid(first))
    moved = grid("rating > 0 and tone != 'flat'")
    assert lab.plan(moved).new_calls == 0
    assert len(assert_shared(lab, lab.run(moved))) == 4


def test_another_arm_buys_a_verdict_that_failed(lab):
    answer_in_turn(lab)
    lab.sim.config.faults = Faults(provider="openai", line_error=0.6)
    study = lab.run(grid(replicates=8, execution={"max_attempts": 1}))
    assert study.status()["failures"]
    lab.sim.config.faults = Faults()
    study.retry()
    lab.drive()
    assert len(assert_shared(lab, study, verdicts=16, scores=32)) == 16


def test_a_verdict_is_kept_when_its_arms_are_renamed_as_its_when_changes(each_lab):
    answer_in_turn(each_lab)
    each_lab.run(grid("rating > 0 and tone == 'flat'", repeats=2))
    renamed = grid("rating > 0 and tone != 'kind'", repeats=2, tones=("kind", "short", "plain"))
    assert len(assert_shared(each_lab, each_lab.run(renamed), verdicts=8, scores=16)) == 8
