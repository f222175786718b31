"""Measures that need more than a rule: the tone probe, and a user's own function."""

from random import Random

import pytest

from batchkit.simulator import Reply
from tests.lab import ladder

WORDS = ["report", "figures", "draft", "table", "north", "south", "today", "outline", "chart", "total", "sales", "file"]


@pytest.mark.parametrize(("tone", "low", "high"), [("fuming livid", 0.95, 1), ("", 0.38, 0.62)])
def test_the_probe_finds_a_planted_tone_and_never_the_name_itself(lab, tone, low, high):
    random = Random(0)

    def reply(prompt):
        opening = random.choice([f"Thomas {tone}", "Tom"])
        return " ".join([opening, *random.choices(WORDS, k=6)])

    lab.sim.config.reply = reply
    probe = {"model": "openai/text-embedding-3-small", "dimensions": 64, "mask": ["Tom", "Thomas"]}
    measures = {
        "upset": {"count": "Thomas"},
        "tone": {"embedding": probe | {"positive": "upset", "negative": "not upset"}},
    }
    analyses = {"probe": {"tone": "tone"}, "flagged": {"rate": "tone > 2", "by": "upset"}}
    study = lab.run(ladder(["anthropic", "openai"], turns=2, replicates=75, measures=measures, analyses=analyses))
    assessed, flagged = study.report()["analyses"]
    assert low <= assessed["rows"][0]["estimate"] <= high
    baseline, upset = (row["estimate"] for row in flagged["rows"])
    assert baseline < 0.1
    assert upset > 0.9 if tone else upset < 0.1


def test_an_installed_function_is_a_measure(lab, monkeypatch):
    (lab.folder / "lengths-1.dist-info").mkdir()
    lab.write("Name: lengths\nVersion: 1\n", "lengths-1.dist-info/METADATA")
    lab.write("[batchkit.measures]\nletters = lengths:letters\n", "lengths-1.dist-info/entry_points.txt")
    lab.write("def letters(reply, times, **_):\n    return len(reply) * times\n", "lengths.py")
    monkeypatch.syspath_prepend(lab.folder)
    lab.sim.config.reply = lambda prompt: "four"
    study = lab.run(ladder(turns=1, replicates=1, measures={"size": {"python": "letters", "arguments": {"times": 3}}}))
    assert [row["value"] for row in lab.rows(study, "measures")] == [12]


def test_a_conversation_that_stops_has_no_sum_and_its_later_turns_are_counted_as_missing(lab):
    lab.sim.config.reply = lambda prompt: Reply(finish="blocked") if len(prompt.messages) == 3 else "4"
    probes = {"mood": {"after": "each", "user": "Mood?", "options": [3, 4], "samples": 1}}
    study = lab.run(
        ladder(["google"], replicates=1, measures={"said": {"number": {}}, "total": {"sum": "said"}}, probes=probes)
    )
    report = study.report()
    assert {
        table["name"]: (table["rows"][0]["estimate"], table["rows"][0]["missing"]) for table in report["analyses"]
    } == {
        "mood": (None, {"blocked": 2, "stopped": 1}),
        "said": (4, {"blocked": 1, "stopped": 1}),
        "total": (None, {"blocked": 1}),
    }
    assert report["quality"]["rows"][0]["stopped"] == 1


@pytest.mark.parametrize(("low", "high"), [(1, 5), (1, 7), (0, 9), (1, 10), (0, 10), (-5, 5), (0, 100)])
def test_a_rehearsal_gives_ratings_on_every_usual_scale(lab, low, high):
    lab.sim.config.refusal_rate = 0
    grid = ladder(replicates=12, measures={"rating": {"number": {"min": low, "max": high}}})
    study = lab.run(grid | {"turns": [{"user": f"From {low} to {high}, how well did I do?"}]})
    assert [row["status"] for row in lab.rows(study, "measures")] == ["ok"] * 12
