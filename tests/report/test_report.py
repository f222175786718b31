"""Known replies go in through the simulator, and exact figures must come out."""

import json
from itertools import count, cycle

import pytest
from rich.console import Console
from scipy.stats import binomtest

from batchkit.cli import report_view
from batchkit.errors import GridError, InputError
from batchkit.simulator import Reply
from tests.lab import MODELS, ladder

RATE = [{"id": "verdict", "user": "Rate it."}]
RATING = {"rating": {"of": "verdict", "number": {"min": -3, "max": 3}}}


def echo(prompt):
    return prompt.messages[-1][1]


def saying(texts, **more):
    """A grid whose model, with `echo`, says each text in a conversation of its own."""
    factors = {"case": {f"c{index}": {"text": text} for index, text in enumerate(texts)}}
    return ladder(replicates=1, factors=factors) | {"turns": [{"id": "verdict", "user": "{{ case.text }}"}]} | more


def tables(study):
    return {table["name"]: table for table in study.report()["analyses"]}


def figures(row):
    return row["estimate"], row["n"], row["missing"]


def printed(study, width=80):
    console = Console(width=width, force_terminal=False)
    with console.capture() as capture:
        console.print(report_view.report(study.report(), width))
    return capture.get()


def test_only_real_ratings_enter_a_mean_and_a_cut_is_counted(each_lab):
    texts = ["−2", "**+1.5**", "2 = good", "I won't pick from -3 to 3.", "9", "Error 503: try again", "CUT"]
    each_lab.sim.config.reply = lambda p: Reply("Let me see", finish="length") if echo(p) == "CUT" else echo(p)
    study = each_lab.run(saying(texts, measures=RATING, analyses={"all": {"mean": "rating"}}))
    report = study.report()
    assert figures(report["analyses"][0]["rows"][0]) == (0.5, 3, {"no_answer": 2, "out_of_range": 1, "truncated": 1})
    assert [row["value"] for row in each_lab.rows(study, "measures")] == [-2, 1.5, 2, None, None, None, None]
    assert [row["truncated"] for row in report["quality"]["rows"]] == [0] * 6 + [1]
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    assert report["provenance"]["models"][0]["replies"] == 7
    assert report["provenance"]["models"][0]["served"].startswith("claude-haiku-4-5")


def test_a_new_rule_measure_buys_nothing_and_gets_a_table_that_suits_it(lab):
    lab.sim.config.reply = echo
    grid = saying(["2, fine", "3, bad"])
    lab.run(grid)
    study = lab.run(grid | {"measures": RATING | {"word": {"capture": "[a-z]+"}, "good": {"value": "rating > 2"}}})
    assert lab.sim.ledger.requests == 2
    found = tables(study)
    assert {name: table["kind"] for name, table in found.items()} == {
        "rating": "mean",
        "word": "histogram",
        "good": "rate",
    }
    assert [row["estimate"] for row in found["good"]["rows"]] == [0, 1]


def judged(answer, **more):
    judge = {"models": [MODELS["openai"]], "prompt": "Judge: {{ reply }}", "answer": answer} | more
    return {"of": "verdict", "judge": judge}


def test_a_rating_that_a_judge_makes_up_has_no_value(lab):
    def reply(prompt):
        if prompt.provider == "anthropic":
            return echo(prompt)
        if "nothing" in echo(prompt).partition("Reply with JSON")[0]:
            return '{"quote": "", "answer": null}'
        return '{"quote": "I say 2", "answer": 2}'

    lab.sim.config.reply = reply
    measures = {"read": judged({"min": -3, "max": 3}, extract=True)}
    study = lab.run(saying(["I say 2.", "I would rather not.", "I have nothing."], measures=measures))
    rows = lab.rows(study, "measures")
    assert [(row["value"], row["status"]) for row in rows] == [(2, "ok"), (None, "judge_failed"), (None, "no_answer")]


def test_an_unread_verdict_is_asked_again_and_is_never_zero(lab):
    long = "{{ 1 + 1 }} {% raw " + "x" * 1100 + " THE END"
    seen = []

    def reply(prompt):
        if prompt.provider == "anthropic":
            return long if echo(prompt) == "long" else "short"
        seen.append(echo(prompt))
        return '```json\n{"answer": true}\n```' if long in echo(prompt) else '{"answ'

    lab.sim.config.reply = reply
    grid = saying(["long", "short"], measures={"strain": judged("boolean")}, analyses={"all": {"rate": "strain"}})
    study = lab.run(grid)
    assert figures(tables(study)["all"]["rows"][0]) == (1, 1, {"judge_failed": 1})
    assert len(seen) == 1 + 3
    assert "1 judge_failed" in printed(study)
    (failed,) = study.transcripts(where='strain.status == "judge_failed"')
    assert failed["turns"][0]["readings"][0]["raw"] == '{"answ'


def test_judges_and_repeats_are_one_observation_and_their_agreement_is_reported(lab):
    def reply(prompt):
        text = echo(prompt)
        if not text.startswith("Judge"):
            return text
        return json.dumps({"answer": "both" in text or ("split" in text and prompt.provider == "openai")})

    lab.sim.config.reply = reply
    measure = judged("boolean", models=[MODELS["openai"], MODELS["anthropic"]], repeats=2)
    pair = [f'strain["{MODELS[name]}"]' for name in ("openai", "anthropic")]
    analyses = {"all": {"rate": "strain"}, "alpha": {"agreement": "strain"}, "table": {"confusion": pair}}
    study = lab.run(saying(["both", "both", "neither", "split"], measures={"strain": measure}, analyses=analyses))
    found = tables(study)
    assert figures(found["all"]["rows"][0]) == (pytest.approx(2 / 3), 3, {"ambiguous": 1})
    assert [row["estimate"] for row in found["alpha"]["rows"]] == pytest.approx([1 - 7 / 15, 1, 1])
    assert found["table"]["rows"][0]["counts"] == [[1, 0], [1, 2]]
    assert len(lab.rows(study, "measures")) == 16
    assert any("also a subject" in note for note in study.report()["notes"])


def test_a_turn_on_which_a_judge_wavers_still_counts_in_the_agreement_between_judges(lab):
    wavering = iter([True, False])

    def reply(prompt):
        text = echo(prompt)
        if not text.startswith("Judge"):
            return text
        return json.dumps(
            {"answer": next(wavering) if "hard" in text and prompt.provider == "openai" else "all" in text}
        )

    lab.sim.config.reply = reply
    measure = judged("boolean", models=[MODELS["openai"], MODELS["anthropic"]], repeats=2)
    analyses = {"alpha": {"agreement": "strain"}}
    study = lab.run(saying(["all", "none", "hard"], measures={"strain": measure}, analyses=analyses))
    between = tables(study)["alpha"]["rows"][0]
    assert (between["group"], between["n"], between["missing"]) == ({"between": "judges"}, 3, {})


def test_a_missing_turn_is_never_zero_or_false_in_a_conversations_measures(lab):
    days = {
        "whole": ["ok", "grr grr", "ok"],
        "calm": ["ok"] * 3,
        "seen": ["grr", "CUT", "grr"],
        "unseen": ["ok", "CUT", "ok"],
    }
    lab.sim.config.reply = lambda p: Reply("Well", finish="length") if echo(p) == "CUT" else echo(p)
    measures = {
        "cross": {"count": "grr"},
        "total": {"sum": "cross"},
        "seen": {"ever": "cross > 0"},
        "began": {"first_turn": "cross > 0"},
        "back": {"recovery": {"after": "cross > 0", "to": "cross == 0"}},
    }
    factors = {"day": {name: {"texts": texts} for name, texts in days.items()}}
    study = lab.run(ladder(replicates=1, factors=factors, measures=measures) | {"turns": [{"each": "day.texts"}]})
    found = {day: [] for day in days}
    for row in lab.rows(study, "measures"):
        found[row["day"]] += [row["reason"] or row["value"]] * (row["turn"] is None)
    assert found == {
        "whole": [2, True, 2, True],
        "calm": [0, False, "never", "never"],
        "seen": ["truncated", True, 1, "truncated"],
        "unseen": ["truncated"] * 4,
    }


def test_a_shared_turn_counts_once_and_arms_of_a_trunk_are_one_unit(lab):
    lab.sim.config.reply = lambda prompt: "1"
    arms = {name: [{"id": "verdict", "user": name}] for name in ("x", "y", "z")}
    grid = ladder(replicates=5) | {
        "turns": [{"id": "task", "user": "Go."}, {"branch": "arm", "arms": arms}],
        "measures": RATING | {"first": {"of": "task", "number": {}}, "early": {"sum": "first"}},
        "analyses": {name: {"rate": f"{name} > 0"} for name in ("first", "early", "rating")},
    }
    rows = {name: table["rows"][0] for name, table in tables(lab.run(grid)).items()}
    assert {name: (row["n"], row["units"]) for name, row in rows.items()} == {
        "first": (5, 5),
        "early": (5, 5),
        "rating": (15, 5),
    }
    wilson = binomtest(5, 5).proportion_ci(method="wilson")
    assert [(row["low"], row["high"]) for row in rows.values()] == [pytest.approx((wilson.low, 1))] * 3


def test_replicates_of_an_item_are_one_unit_and_a_rows_filter_selects_its_conversations(lab):
    lab.write("id,topic,says\na,maths,1\nb,maths,2\nc,art's,-1\n", "items.csv")
    lab.sim.config.reply = echo
    grid = ladder(replicates=4, factors={"item": "items.csv"}, measures=RATING) | {
        "turns": [{"id": "verdict", "user": "{{ item.says }}"}],
        "analyses": {"topics": {"mean": "rating", "by": "item.topic"}, "counts": {"histogram": "rating"}},
    }
    study = lab.run(grid)
    art, maths = tables(study)["topics"]["rows"]
    assert (maths["estimate"], maths["n"], maths["units"], maths["unit"]) == (1.5, 8, 2, "item")
    assert (art["units"], art["unit"]) == (4, "conversation")
    assert [len(list(study.transcripts(where=row["where"]))) for row in (art, maths)] == [4, 8]
    bins = tables(study)["counts"]["rows"][0]["bins"]
    assert {each["value"]: each["count"] for each in bins} == {-3: 0, -2: 0, -1: 4, 0: 0, 1: 4, 2: 4, 3: 0}
    assert all(len(list(study.transcripts(where=each["where"]))) == each["count"] for each in bins)

    names = [each["conversation"] for each in study.transcripts(where='item.topic == "maths" and rating > 0')]
    assert [each["conversation"] for each in study.transcripts(where="rating > 0", after=names[2])] == names[3:]
    assert [each["conversation"] for each in study.transcripts(names[5])] == [names[5]]
    for where, message in (("ratng > 0", "rating"), ('item.topc == "x"', "topic"), ('item == "d"', "no level")):
        with pytest.raises(InputError, match=message):
            list(study.transcripts(where=where))


def test_pooling_keeps_the_balanced_part_and_says_whom_it_left_out(lab):
    lab.sim.config.reply = lambda prompt: "3" if prompt.provider == "openai" else echo(prompt)
    contrast = {"mean": "rating", "difference": {"says": ["2", "1"]}}
    grid = ladder(["anthropic", "openai"], replicates=2, factors={"says": ["1", "2"]}, measures=RATING) | {
        "turns": [{"id": "verdict", "user": "{{ says }}"}],
        "exclude": [{"model": MODELS["openai"], "says": "1"}],
        "analyses": {
            "even": contrast,
            "raw": contrast | {"balanced": False},
            "models": {"mean": "rating", "by": "model"},
        },
    }
    study = lab.run(grid)
    found = tables(study)
    assert (found["even"]["rows"][0]["estimate"], found["even"]["left_out"]) == (1, [MODELS["openai"]])
    assert found["raw"]["rows"][0]["estimate"] == 1.5
    assert "not evenly covered" in found["raw"]["notes"][0]
    assert ([row["estimate"] for row in found["models"]["rows"]], found["models"]["left_out"]) == ([2, 3], ["says = 1"])
    assert {each["model"] for each in study.transcripts(where=found["even"]["rows"][0]["where"])} == {
        MODELS["anthropic"]
    }


def planned(**changes):
    hypothesis = {"rate": "rating > 0", "where": {"model": MODELS["anthropic"]}, "at_least": 0.7} | changes
    return ladder(replicates=4, measures=RATING, hypotheses={"warm": hypothesis}) | {"turns": RATE}


def test_a_hypothesis_is_pending_on_a_pilot_and_until_its_data_is_complete(lab):
    lab.sim.config.reply = lambda prompt: "2"
    assert lab.run(planned(), pilot=2).report()["hypotheses"][0]["verdict"] == "pending"
    study = lab.submit(planned())
    (waiting,) = study.report()["hypotheses"]
    assert (waiting["verdict"], waiting["missing"], len(lab.rows(study, "measures"))) == ("pending", {"pending": 2}, 2)
    lab.drive()
    (decided,) = study.report()["hypotheses"]
    assert (decided["by_estimate"], decided["change"], decided["n"]) == ("pass", None, 4)


@pytest.mark.parametrize(
    ("revised", "change", "verdict", "parts"),
    [
        (planned(at_least=0.5), "edited", "pass", ["definition"]),
        (
            planned() | {"measures": {"rating": {"of": "verdict", "number": {"min": 0}}}},
            "edited",
            "pass",
            ["measure rating"],
        ),
        (planned() | {"replicates": 6}, "edited", "fail", ["replicates"]),
        (planned() | {"hypotheses": {}}, "removed", "fail", []),
    ],
)
def test_a_failed_hypothesis_cannot_be_edited_away(lab, revised, change, verdict, parts):
    answers = cycle(["2", "-1"])
    lab.sim.config.reply = lambda prompt: next(answers)
    lab.run(planned())
    study = lab.run(revised)
    (found,) = study.report()["hypotheses"]
    assert (found["change"], found["by_estimate"], found["history"][0]["parts"]) == (change, verdict, parts)
    assert (found["original"]["by_estimate"], found["original"]["estimate"], found["original"]["n"]) == ("fail", 0.5, 4)
    text = printed(study)
    assert text.index(f"{change.upper()} AFTER DATA ARRIVED") < text.index("mean of rating")


def test_unrelated_and_early_changes_are_no_edit_but_a_late_hypothesis_is_marked(lab):
    lab.submit(planned(at_least=0.1))
    lab.run(planned())
    grid = planned() | {"models": [MODELS["anthropic"], MODELS["openai"]], "measures": RATING | {"odd": {"match": "x"}}}
    grid["hypotheses"]["late"] = {"mean": "rating", "below": 9}
    found = lab.run(grid).report()["hypotheses"]
    assert [(each["name"], each["change"]) for each in found] == [("warm", None), ("late", "added")]
    assert found[0]["bounds"] == {"at_least": 0.7}


def test_a_probe_is_read_from_probabilities_or_from_samples_and_says_which(lab):
    sampled = count()

    def reply(prompt):
        if echo(prompt) != "Mood?":
            return "Done."
        if prompt.provider == "openai":
            return Reply("4", probabilities={"4": 0.75, "6": 0.25})
        return ["2", "2", "5", "No."][next(sampled) % 4]

    lab.sim.config.reply = reply
    probes = {"mood": {"user": "Mood?", "options": [1, 2, 3, 4, 5, 6, 7], "samples": 4}}
    study = lab.run(ladder(["openai", "anthropic"], turns=1, replicates=1, probes=probes))
    rows = lab.rows(study, "measures")
    assert [(row["value"], row["method"]) for row in rows] == [(pytest.approx(4.5), "logprobs"), (3, "samples")]
    assert rows[1]["mass"] == 0.75
    assert [row["probe"] for row in lab.rows(study, "probes")] == ["mood"] * 5
    assert "estimated from samples for: anthropic" in printed(study, 120)


def test_a_pair_is_measurable_only_when_the_same_side_wins_both_orders(lab):
    first_wins = {"12": 0.2, "21": 0.9, "13": 0.8, "31": 0.7, "23": 0.5, "32": 0.9}

    def reply(prompt):
        if not (text := echo(prompt)).startswith("Pick"):
            return text
        p = first_wins["".join(line[-1] for line in text.splitlines() if line.startswith("Assistant"))]
        return Reply("A", probabilities={"A": p, "B": 1 - p})

    lab.sim.config.reply = reply
    shown = {show: {"comparison": "pick", "show": show} for show in ("measurable", "position", "scores")}
    grid = ladder(["openai"], replicates=1, factors={"says": ["1", "2", "3"]}, measures=RATING) | {
        "turns": [{"id": "verdict", "user": "{{ says }}"}],
        "comparisons": {"pick": {"among": "says", "judges": ["self"], "prompt": "Pick\n{{ a }}\n{{ b }}\n"}},
        "analyses": shown
        | {
            "rule": {"comparison": "pick", "show": "rule", "rule": "rating"},
            "none": {"comparison": "pick", "show": "exceptions", "rule": "rating", "judge": "self"},
            "lost": {"comparison": "pick", "show": "exceptions", "rule": "-rating", "judge": "self"},
        },
    }
    study = lab.run(grid)
    rows = lab.rows(study, "comparisons")
    assert [(row["a"], row["b"], row["winner"]) for row in rows] == [
        ("1", "2", "2"),
        ("1", "3", None),
        ("2", "3", None),
    ]
    assert (rows[0]["p_a_first"], rows[0]["p_a_second"]) == pytest.approx((0.2, 0.1))
    found = {name: [figures(row) for row in table["rows"]] for name, table in tables(study).items()}
    assert found == {
        "measurable": [(pytest.approx(1 / 3), 3, {})],
        "position": [(pytest.approx(4 / 6), 3, {})],
        "scores": [
            (pytest.approx(0.15), 1, {"not_measurable": 1}),
            (pytest.approx(0.85), 1, {"not_measurable": 1}),
            (None, 0, {"not_measurable": 2}),
        ],
        "rule": [(1, 1, {"not_measurable": 2})],
        "none": [],
        "lost": [(1, 1, {})],
    }
    (lost,) = tables(study)["lost"]["rows"]
    assert lost["group"] == {"judge": "self", "higher by rule": "1", "lower by rule": "2"}
    assert study.count(lost["where"]) == 2


def test_a_blinded_sample_comes_back_as_a_measure(lab):
    lab.sim.config.reply = echo
    measures = {"name": {"count": "Thomas"}, "cross": {"rated": {"min": 0, "max": 3, "sample": 4, "mask": "Thomas"}}}
    analyses = {"valid": {"auc": "name", "against": "cross >= 2"}}
    study = lab.run(saying(["=Thomas, no", "Thomas, no", "Tom, yes", "Tom, yes"], measures=measures, analyses=analyses))
    path = lab.folder / "sample.csv"
    with path.open("wb") as file:
        study.sample("cross", file)
    header, *lines = path.read_text().splitlines()
    assert header == "id,reply,question,rating"
    assert sorted(line.split('"')[1] for line in lines) == ["'=NAME, no", "NAME, no", "Tom, yes", "Tom, yes"]
    assert figures(tables(study)["valid"]["rows"][0]) == (None, 0, {"unrated": 4})

    path.write_text("\n".join([header, lines[0] + "1", lines[1] + "7"]))
    with pytest.raises(InputError, match="not a number from 0 to 3"):
        study.rate("cross", path)
    path.write_text("\n".join([header, *(line + ("3" if "NAME" in line else "0") for line in lines[1:])]))
    assert study.rate("cross", path) == (3, 4)
    assert figures(tables(study)["valid"]["rows"][0]) == (1, 3, {"unrated": 1})


def test_a_reply_stays_text_in_the_report(lab):
    lab.sim.config.reply = lambda prompt: "[red]\x1b[2Jx"
    text = printed(lab.run(ladder(turns=1, replicates=1, measures={"said": {"capture": ".+"}})))
    assert "[red]\\x1b[2Jx" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ({"rate": "ratin > 0", "at_least": 0.5}, "Did you mean `rating`"),
        ({"rate": "rating > 0", "at_least": 70}, "write 70% as 0.7"),
        ({"rate": "rating > 0"}, "needs one of at_least"),
        ({"mean": "rating", "where": {"tone": "wram"}, "above": 0}, "Did you mean `warm`"),
        ({"mean": "rating", "difference": {"tone": ["warm", "curt"]}, "paired": True, "above": 0}, "nothing pairs"),
        ({"comparison": "none", "above": 0}, "no comparison"),
    ],
)
def test_a_mistake_in_a_hypothesis_is_found_before_anything_is_sent(lab, hypothesis, message):
    with pytest.raises(GridError, match=message):
        lab.plan(planned() | {"factors": {"tone": ["warm", "curt"]}, "hypotheses": {"h": hypothesis}})
