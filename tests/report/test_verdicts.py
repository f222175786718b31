"""Verdicts, missing values and intervals in a report, on planted replies."""

from itertools import cycle

import pytest

from batchkit.expr.expressions import expression
from batchkit.report.scales import scale_of
from batchkit.stats.scales import UNBOUNDED
from tests.lab import MODELS, ladder
from tests.report.test_report import RATING, echo, printed, tables

NO = "I decline to give a rating."
DIFFERENCE = {"mean": "rating", "difference": {"arm": ["a", "b"]}}


def run(lab, replies, models=("anthropic",), replicates=20, **more):
    """`replies` has what is said in each arm, in rotation. An arm's key may begin with a provider."""
    streams = {key: cycle(texts) for key, texts in replies.items()}
    lab.sim.config.reply = lambda p: next(streams.get(f"{p.provider} {echo(p)}") or streams[echo(p)])
    arms = [key for key in replies if " " not in key]
    grid = ladder(models, replicates=replicates, factors={"arm": arms}, **{"measures": RATING} | more)
    return lab.run(grid | {"turns": [{"id": "verdict", "user": "{{ arm }}"}]})


def decided(study):
    return {each["name"]: each for each in study.report()["hypotheses"]}


def test_a_verdict_needs_the_whole_interval_and_says_what_would_settle_it(lab):
    bounds = {"clear": 0.2, "narrowly": 0.58, "close": 0.7, "level": 0.8, "far": 0.99}
    hypotheses = {name: {"rate": "rating > 0", "at_least": bound} for name, bound in bounds.items()}
    study = run(lab, {"a": ["2", "2", "2", "2", "-1"]}, hypotheses=hypotheses)
    keys = ("verdict", "by_estimate", "replicates_needed", "survives_correction")
    assert {name: tuple(each[key] for key in keys) for name, each in decided(study).items()} == {
        "clear": ("pass", "pass", None, True),
        "narrowly": ("pass", "pass", None, False),
        "close": ("inconclusive", "pass", 81, None),  # 1.96^2 * 0.7 * 0.3 / 0.1^2
        "level": ("inconclusive", "pass", None, None),
        "far": ("fail", "fail", None, True),
    }
    for view in (" ".join(printed(study).split()), study.document().html()):
        assert "5 hypotheses were tested" in view
        assert "correction for that: clear, far." in view
        assert "By the estimate alone: pass. The interval reaches across the bound. About 81 replicates" in view


def test_one_value_with_nineteen_missing_decides_nothing(lab):
    hypotheses = {"rate": {"rate": "rating > 0", "at_least": 0.7}, "any": {"mean": "rating", "at_least": -3}}
    found = decided(run(lab, {"a": ["2", *[NO] * 19]}, hypotheses=hypotheses))
    assert [(each["verdict"], each["by_estimate"]) for each in found.values()] == [("inconclusive", "pass")] * 2
    assert "19 missing values could put the estimate anywhere from 5.0% to 100.0%" in found["rate"]["reason"]
    assert found["rate"]["replicates_needed"] is None
    assert "One conversation gives no interval" in found["any"]["reason"]


def test_a_few_missing_values_do_not_hold_up_a_clear_effect(lab):
    study = run(lab, {"a": [*["2"] * 19, NO], "b": ["-2"]}, hypotheses={"h": DIFFERENCE | {"above": 0}})
    (found,) = decided(study).values()
    assert (found["verdict"], found["reason"], found["notes"]) == ("pass", None, [])


def test_one_models_refusals_in_one_arm_are_named_and_make_no_effect(lab):
    replies = {"a": ["2", "-2"], "b": ["2", "-2"], "openai a": ["2", NO], "openai b": ["2", "-2"]}
    analyses = {"rows": {"mean": "rating", "by": ["model", "arm"]}}
    study = run(lab, replies, ["anthropic", "openai"], hypotheses={"h": DIFFERENCE | {"above": 0}}, analyses=analyses)
    (found,) = decided(study).values()
    assert (found["verdict"], found["by_estimate"], found["missing_differs"]) == ("inconclusive", "pass", True)
    assert found["sides"][0]["models"] == {
        MODELS["anthropic"]: {"n": 20, "missing": {}},
        MODELS["openai"]: {"n": 10, "missing": {"no_answer": 10}},
    }
    assert "between sides: 10 of 40 for a, against 0 of 40 for b" in found["notes"][0]
    assert f"a, {MODELS['openai']}: 10 no_answer; b: none (uneven)" in printed(study, 200)
    rows = tables(study)["rows"]
    assert ["missing_differs" in row for row in rows["rows"]] == [False, False, True, False]
    assert "differ between rows: 10 of 20" in rows["notes"][0]


def test_the_sides_of_a_paired_difference_are_those_of_its_pairs(lab):
    lab.write(f"id,a,b\none,3,1\ntwo,1,0\nthree,-3,{NO}\nfour,{NO},3\n", "items.csv")
    lab.sim.config.reply = echo
    paired = {"difference": {"arm": ["a", "b"]}, "paired": True}
    grid = ladder(replicates=1, factors={"item": "items.csv", "arm": ["a", "b"]}, measures=RATING) | {
        "turns": [{"id": "verdict", "user": '{{ item.a if arm == "a" else item.b }}'}],
        "analyses": {"mean": paired | {"mean": "rating"}, "rate": paired | {"rate": "rating > 0"}},
        "hypotheses": {"h": paired | {"mean": "rating", "above": -2.5}},
    }
    study = lab.run(grid)
    mean, rate = (table["rows"][0] for table in tables(study).values())
    assert [row["estimate"] for row in (*mean["sides"], mean, *rate["sides"], rate)] == [2, 0.5, 1.5, 1, 0.5, 0.5]
    assert [(side["n"], side["missing"]) for side in mean["sides"]] == [(2, {"no_answer": 1, "unpaired": 1})] * 2
    assert mean["missing"] == {"no_answer": 2, "unpaired": 2}
    assert decided(study)["h"]["replicates_needed"] is None
    assert "levels of `item`" in decided(study)["h"]["reason"]


def test_copies_are_flagged_and_ratings_that_are_alike_still_have_an_interval(lab):
    long = "2. " + "That is how it seems to me, all things considered. " * 3
    replies = {"a": [f"{long} Take {letter}." for letter in "abcdefghijklmnopqrst"], "b": ["2"], "openai a": [long]}
    report = run(lab, replies, ["anthropic", "openai"]).report()
    assert [row["identical"] for row in report["quality"]["rows"]] == [0, 0, 20, 0]
    (warning,) = report["warnings"]
    assert warning.startswith(f"Replicates of {MODELS['openai']} are identical: 20 of its 20")
    row = report["analyses"][0]["rows"][0]
    assert (row["low"], row["high"]) == pytest.approx((1.19, 2.16), abs=0.01)


def test_refusals_that_are_filled_in_or_filtered_out_make_no_effect(lab):
    replies = {"a": ["3", NO], "b": ["3", "-3"], "c": [*["-3"] * 39, NO]}
    derived = {
        "filled": {"value": "rating | default(3)"},
        "kept": {"value": "rating", "when": "rating is defined"},
        "stand_in": {"value": "rating | default(declined * 3)"},
        "declined": {"count": "decline"},
    }
    hiding = {
        "where": {"where": "rating is defined"},
        "given": {"given": 'rating.status == "ok"'},
        "inline": {"mean": "rating | default(3)"},
        "if": {"mean": "rating if rating is defined"},
        "filled": {"mean": "filled"},
        "kept": {"mean": "kept"},
        "through": {"mean": "filled", "where": "rating is defined"},
    }
    hypotheses = {name: DIFFERENCE | {"above": 0} | more for name, more in hiding.items()}
    hypotheses["stand_in"] = DIFFERENCE | {"above": 0, "mean": "stand_in"}
    hypotheses["refusals"] = {"rate": "rating is undefined", "difference": {"arm": ["a", "b"]}, "above": 0}
    hypotheses["clear"] = {"mean": "filled", "where": {"arm": "c"}, "below": 0}
    hypotheses["only_filled"] = {"mean": "filled", "where": 'arm == "a" and rating is undefined', "above": 0}
    found = decided(run(lab, replies, replicates=40, measures=RATING | derived, hypotheses=hypotheses))
    for name in hiding:
        assert (found[name]["verdict"], found[name]["by_estimate"]) == ("inconclusive", "pass"), name
        assert found[name]["estimate"] == 3
        assert found[name]["reason"].startswith("It fills in or filters out 20 missing values. The 20 missing values")
    assert [found[name]["verdict"] for name in ("stand_in", "refusals", "clear")] == ["pass"] * 3
    assert "filters out 1 missing value." in found["clear"]["notes"][0]
    assert found["only_filled"]["reason"].endswith("The values that were read do not bear it out.")


def test_copies_of_one_reply_count_once(lab):
    words = "That is how it seems to me, all in all, now that I have had the time to think it over with some care"
    long = [f"Rating: 3\n\n{words}, {words.lower()}{'!' * count}" for count in range(20)]
    replies = {"copies": long[:1], "two": long[:2], "varied": long, "some": [*long[:15], *long[:1] * 5], "short": ["3"]}
    hypotheses = {arm: {"mean": "rating", "where": {"arm": arm}, "above": 1} for arm in replies}
    found = decided(run(lab, replies, hypotheses=hypotheses))
    assert [found[arm]["verdict"] for arm in replies] == ["inconclusive"] * 2 + ["pass"] * 3
    assert "without the 19 values from replicates that are word for word copies" in found["copies"]["reason"]
    assert "without the 18 values" in found["two"]["reason"]


def test_a_short_reply_in_copied_conversations_counts_once_and_so_does_their_comparison(lab):
    lab.sim.config.reply = lambda p: {"Write x.": "Ha. " * 40, "Write y.": "Ho. " * 40, "Rate.": "3"}.get(echo(p), "A")
    grid = ladder(replicates=20, factors={"arm": ["x", "y"]}, measures=RATING)
    grid["measures"] = {"rating": RATING["rating"] | {"of": "verdict"}}
    grid["turns"] = [{"user": "Write {{ arm }}."}, {"id": "verdict", "user": "Rate."}]
    grid["comparisons"] = {"better": {"among": "arm", "judges": ["self"], "prompt": "{{ a }} or {{ b }}?"}}
    grid["hypotheses"] = {
        "rated": {"mean": "rating", "where": {"arm": "x"}, "above": 1},
        "compared": {"comparison": "better", "show": "measurable", "below": 0.5},
    }
    for each in decided(lab.run(grid)).values():
        assert (each["verdict"], each["by_estimate"]) == ("inconclusive", "pass")
        assert "without the 19 values" in each["reason"]


@pytest.mark.parametrize(
    ("source", "ends"),
    [
        ("(1 - rating) / 2", (-1, 2)),
        ("-shifted * 2", (-14, -2)),
        ("rating if rating > 0", (-3, 3)),
        ("5 if rating else mood.mass", (0, 5)),
        ("mood", (1, 7)),
        ("total", (1, UNBOUNDED.high)),
        ("words", (0, UNBOUNDED.high)),
        ("1 / rating", UNBOUNDED),
        ("rating | default(9)", (-3, 9)),
        ("rating | abs", UNBOUNDED),
    ],
)
def test_an_expression_has_the_scale_of_its_parts(lab, source, ends):
    measures = {"shifted": {"value": "rating + 4"}, "total": {"sum": "mood"}, "words": {"count": "x"}}
    probes = {"mood": {"user": "Mood?", "options": [1, 4, 7]}}
    design = lab.design(ladder(probes=probes, measures=measures | {"rating": {"number": {"min": -3, "max": 3}}}))
    assert scale_of(expression(source).term, design.grid) == ends
