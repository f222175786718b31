"""Comparisons against a baseline, with ties, on a sample of pairs, and their ranking."""

import math
import re
from random import Random

import pytest

from batchkit.errors import GridError
from tests.lab import MODELS

JUDGE = MODELS["openai"]
BRACKETS = {"options": ["[[A]]", "[[B]]"], "tie": "[[C]]", "samples": 1}


def grid(levels, analyses=None, replicates=1, **comparison):
    return {
        "name": "study",
        "models": [MODELS["anthropic"]],
        "replicates": replicates,
        "factors": {"skill": levels},
        "turns": [{"id": "first", "user": "{{ skill }}"}],
        "comparisons": {
            "better": {"among": "skill", "judges": JUDGE, "prompt": "{{ a.reply }}|{{ b.reply }}"} | comparison
        },
        "analyses": analyses or {},
    }


def plant(lab, judge):
    def reply(prompt):
        said = prompt.messages[-1][1]
        return judge(*said.split("|")) if prompt.provider == "openai" else said

    lab.sim.config.reply = reply


def higher_wins(a, b):
    verdict = "C" if abs(int(a) - int(b)) < 2 else "A" if int(a) > int(b) else "B"
    return (
        f"Assistant A is fine. Assistant B is better at B-sides, and C is a language.\n\nFinal verdict: [[{verdict}]]"
    )


def test_each_level_meets_only_the_baseline_and_a_tie_has_no_winner(lab):
    plant(lab, higher_wins)
    study = lab.run(grid([1, 4, 5, 9], against=4, system="Be fair.", **BRACKETS))
    rows = lab.rows(study, "comparisons")
    assert [(row["a"], row["b"], row["winner"], row["status"]) for row in rows] == [
        ("1", "4", "4", "ok"),
        ("4", "5", None, "tie"),
        ("4", "9", "9", "ok"),
    ]
    judged = [entry for entry in lab.sim.ledger.entries if entry.provider == "openai"]
    assert [entry.system for entry in judged] == ["Be fair."] * 6
    tables = {table["name"]: table["rows"] for table in study.report()["analyses"]}
    assert tables["better.ties"][0]["estimate"] == pytest.approx(1 / 3)
    ranking = {row["group"]["skill"]: row["estimate"] for row in tables["better.ranking"]}
    assert ranking["9"] > ranking["4"] == 0 > ranking["1"]


def test_a_ranking_recovers_planted_strengths(lab):
    def judge(a, b):  # The same in both orders.
        (strength_a, luck_a), (strength_b, luck_b) = (map(float, side.split()) for side in (a, b))
        return "[[A]]" if strength_a + luck_a > strength_b + luck_b else "[[B]]"

    def reply(prompt):
        said = prompt.messages[-1][1]
        if prompt.provider == "openai":
            return judge(*said.split("|"))
        return f"{said} {lucks[said].pop()}"

    # Gumbel luck makes each pair's odds Bradley-Terry's. Every level gets the same 60, however the calls are ordered.
    quantiles = [-math.log(-math.log((index + 0.5) / 60)) for index in range(60)]
    lucks = {skill: Random(skill).sample(quantiles, 60) for skill in ("-1", "0", "1")}
    lab.sim.config.reply = reply
    analyses = {"rank": {"comparison": "better", "show": "ranking"}}
    study = lab.run(grid([-1, 0, 1], analyses, replicates=60, **BRACKETS))
    rows = study.report()["analyses"][0]["rows"]
    assert [row["group"]["skill"] for row in rows] == ["1", "0", "-1"]
    for row in rows:
        assert row["low"] < float(row["group"]["skill"]) < row["high"] < row["low"] + 1.2
        assert (row["n"], row["units"]) == (120, 60)
        assert study.count(row["where"]) == 60
    assert "Bradley-Terry" in study.document().html()


def test_a_larger_sample_of_pairs_keeps_those_already_bought(lab):
    plant(lab, higher_wins)
    levels = list(range(8))
    study = lab.run(grid(levels, pairs=5, **BRACKETS))
    assert len(lab.rows(study, "comparisons")) == 5
    larger = lab.plan(grid(levels, pairs=9, **BRACKETS))
    assert (larger.new_calls, larger.abandoned_calls) == (2 * 4, 0)
    assert lab.plan(grid(levels, pairs=5, seed=7, **BRACKETS)).new_calls > 0


def test_a_comparison_of_one_turn_shows_nothing_after_it(lab):
    plant(lab, lambda a, b: "A")
    design = grid(["x", "y"], of="first", prompt="{{ a.without_system }}|{{ b.replies | join }}", samples=1)
    lab.run(design | {"system": "Hidden.", "turns": [*design["turns"], {"user": "Later."}]})
    asked = {entry.messages[-1][1] for entry in lab.sim.ledger.entries if entry.provider == "openai"}
    assert asked == {"User: x\n\nAssistant: x|y", "User: y\n\nAssistant: y|x"}


@pytest.mark.parametrize(
    ("comparison", "message"),
    [
        ({"against": "z"}, "there is no level of skill called `z`"),
        ({"tie": "a"}, "`tie` must differ from both `options`"),
        ({"system": "{{ skill }}"}, "`skill` is not defined here"),
        ({"of": "frist"}, "Did you mean `first`?"),
    ],
)
def test_a_comparison_that_cannot_work_is_refused(lab, comparison, message):
    with pytest.raises(GridError, match=re.escape(message)):
        lab.plan(grid(["x", "y"], **comparison))


def test_the_export_has_what_the_judge_wrote_in_each_order(lab):
    plant(lab, lambda a, b: f"First {a}, then {b}. [[A]]")
    (row,) = lab.rows(lab.run(grid([1, 9], **BRACKETS)), "comparisons")
    assert (row["explanation_a_first"], row["explanation_a_second"]) == (
        "First 1, then 9. [[A]]",
        "First 9, then 1. [[A]]",
    )


@pytest.mark.parametrize(
    ("asked", "words"),
    [(BRACKETS, 240), ({"system": "Explain, then choose."}, 240), ({"system": "Do not explain."}, 20)],
)
def test_the_expected_cost_allows_for_reasons_where_they_are_asked_for(lab, asked, words):
    plant(lab, lambda a, b: "Fine " * words + "[[A]]")
    design = grid([1, 9], **asked)
    (planned,) = [each for each in lab.plan(design).models if each.model == JUDGE]
    lab.run(design)
    paid = sum(entry.cost_usd for entry in lab.sim.ledger.entries if entry.provider == "openai")
    assert paid / 2 < planned.expected_usd < paid * 5
