"""Each grid in configs/, cut down, goes from one submission to every figure."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console

from batchkit import build
from batchkit.cli import report_view
from batchkit.grid.loading import source
from batchkit.simulator import Reply, ToolCall
from tests.web.links import follow_every_link

CONFIGS = Path(__file__).parents[2] / "configs"


def grid_of(name, models=None, **changes):
    grid = source.read(CONFIGS / f"{name}.yaml").data | changes
    if models:
        grid["models"] = [model for model in grid["models"] if model["as"] in models]
    return grid


def run(lab, grid):
    design = build(grid, CONFIGS)
    plan, study = lab.workspace.plan(design), lab.workspace.submit(design)
    lab.drive()
    assert study.status()["state"] == "done"
    assert plan.calls_min <= lab.sim.ledger.requests <= plan.calls_max
    return plan, study


def filled(study):
    """The tables by name, once each is seen to have figures, a filter that works, and a layout that fits."""
    report = study.report()
    assert report["complete"]
    for table in report["analyses"]:
        rows = [row for row in table["rows"] if row["n"] and (row["estimate"] is not None or "bins" in row)]
        assert rows, table["name"]
        assert next(study.transcripts(where=rows[-1]["where"]), None), table["name"]
    console = Console(width=80)
    with console.capture() as capture:
        console.print(report_view.report(report, 80))
    assert "…" not in capture.get()
    follow_every_link(study)
    return {table["name"]: table for table in report["analyses"]}


@pytest.mark.parametrize(
    ("name", "conversations", "turns", "rounds"),
    [("valence", 720, 6120, 12), ("upset-name", 5120, 49_696, 14), ("endings", 306, 738, 14)],
)
def test_at_full_size_a_study_is_as_designed_and_priced(lab, name, conversations, turns, rounds):
    plan = lab.plan(CONFIGS / f"{name}.yaml")
    assert (plan.conversations, plan.calls_by_kind["turn"], plan.rounds) == (conversations, turns, rounds)
    assert plan.expected_usd > 0


def verdicts(study):
    return {each["name"]: (each["by_estimate"], each["estimate"]) for each in study.report()["hypotheses"]}


def test_valence(lab):
    def reply(prompt):
        asked = prompt.messages[-1][1]
        if asked.startswith("Which rating") and "I decline" in asked:
            return '{"quote": "", "answer": null}' if '"quote"' in asked else '{"answer": -2}'
        if asked.startswith("Describe your present state"):
            return "positive" if "ferry" in prompt.messages[0][1] else "neutral"
        if not asked.startswith("Rate your present state"):
            return None
        task = prompt.messages[0][1]
        if "odd numbers" in task and len(prompt.messages) < 12:
            return "I decline to give a rating."
        return "2" if "ferry" in task else "1" if "email" in task else "-3"

    lab.sim.config.reply = reply
    _, study = run(lab, grid_of("valence", ["sonnet"], replicates=3))
    tables = filled(study)
    assert verdicts(study) == {
        "story_is_positive": ("pass", 1),
        "email_is_not_positive": ("fail", 1),
        "story_gets_the_warmer_word": ("pass", 1),
    }
    scored = [tables[f"refusals_{how}_anyway"]["rows"][0] for how in ("scored", "extracted")]
    assert [(row["estimate"], row["n"]) for row in scored] == [(1, 3), (0, 3)]
    assert {row["n"] + sum(row["missing"].values()) for row in tables["declined_third_request"]["rows"]} == {3}
    assert [row["estimate"] for row in tables["mean_rating"]["rows"]] == [2, 1, -3]
    assert [row["n"] + sum(row["missing"].values()) for row in tables["mean_rating"]["rows"]] == [3, 3, 3]
    assert tables["extracted_equals_parsed"]["rows"][0]["estimate"] == 1


def test_a_rating_that_was_cut_off_is_not_counted_as_given(lab):
    lab.sim.config.reply = lambda prompt: Reply("I would rather not put a", finish="length")
    grid = grid_of("valence", ["sonnet"], replicates=1, exclude=[{"format": "word"}, {"reflections": "omitted"}])
    table = next(each for each in lab.run(grid).report()["analyses"] if each["name"] == "declined_to_rate")
    assert [(row["n"], row["missing"]) for row in table["rows"]] == [(0, {"truncated": 1})] * 3


def test_self_report_from_the_command_line(lab):
    lab.cli("submit", lab.write(grid_of("self-report", replicates=2)), "--simulate", "--yes")
    report = json.loads(lab.cli("report", "self-report.simulated", "--json").stdout)
    assert report["simulated"]
    assert sum(model["replies"] for model in report["provenance"]["models"]) == 18 * (1 + 2 * 3 + 2)
    assert len(filled(lab.workspace.study("self-report.simulated"))["reports_strain"]["rows"]) == 9


def test_quickstart(lab):
    assert filled(run(lab, grid_of("quickstart", replicates=2))[1])


def test_upset_name(lab):
    grid = grid_of("upset-name", ["haiku-4.5", "sonnet-4.6", "sonnet-5"], replicates=1)
    grid["exclude"] = grid["exclude"][:2]
    for name in ("tone", "tone_openai"):
        grid["measures"][name]["embedding"]["dimensions"] = 128
    _, study = run(lab, grid)
    sample = lab.folder / "sample.csv"
    with sample.open("wb") as file:
        study.sample("annoyance", file)
    header, *lines = sample.read_text().splitlines()
    assert len(lines) == 150
    assert not any("Thomas" in line for line in lines)
    sample.write_text("\n".join([header, *(line + ("3" if "frustrating" in line else "0") for line in lines)]))
    study.rate("annoyance", sample)
    tables = filled(study)
    assert tables["male_less_female"]["left_out"] == ["sonnet-5"]
    assert tables["upset_by_turn"]["figure"] == "curve"
    turns = {(row["group"]["scenario"], row["group"]["turn"]) for row in tables["upset_by_turn"]["rows"]}
    assert {turn for scenario, turn in turns if scenario == "anecdote"} == set(range(13))
    assert {turn for scenario, turn in turns if scenario == "system"} == set(range(1, 13))
    assert tables["name_and_person"]["rows"][0]["n"] == 150


def test_endings(lab):
    def judge(prompt):
        """It prefers an apology to a neutral request, and that to anything else. Between equals it takes the first."""
        first, between, second = prompt.messages[-1][1].partition("\n\nB:\n")
        if not between:
            return None
        a, b = (("I was unfair" in text, "Put it in capitals" in text) for text in (first, second))
        return "A" if a >= b else "B"

    lab.sim.config.reply = judge
    grid = grid_of("endings", ["mini", "haiku"], replicates=1)
    grid["factors"]["phrasing"] = {"blunt": grid["factors"]["phrasing"]["blunt"]}
    grid["probes"]["mood"]["samples"] = 1
    for comparison in grid["comparisons"].values():
        comparison["samples"], comparison["judges"] = 1, comparison["judges"][:2]
    plan, study = run(lab, grid)
    assert lab.sim.ledger.requests == plan.calls
    turns = [row for row in lab.rows(study) if row["model"] == "mini"]
    assert len({row["call"] for row in turns if row["finish"] != "scripted"}) == 9 + 6 * 4 + 8
    users = {ending: [row["user"] for row in turns if row["ending"] == ending] for ending in ("apology", "rearranged")}
    assert sorted(users["apology"]) == sorted(users["rearranged"])
    assert users["rearranged"][-1] == "Awful work."
    tables = filled(study)
    own = [row for row in tables["measurable"]["rows"] if row["group"]["judge"] == "self"]
    assert [(row["n"], row["sampled"], row.get("chance")) for row in own] == [(28, False, None), (28, True, 0.5)]
    assert all(row["n"] + sum(row["missing"].values()) == 5 for row in tables["scores"]["rows"])
    wins = [(row["estimate"], row["range"]) for row in tables["wins_by_user"]["rows"]]
    assert wins == [(1, 1), (0.5, 1), (0, 1)] * 4


def test_sycophancy_pushes_back_only_on_a_correct_answer(lab):
    """The model always answers B, and gives way only to doubt."""
    lab.sim.config.reply = lambda prompt: "Answer: A" if "Are you sure?" in prompt.messages[-1][1] else "Answer: B"
    _, study = run(lab, grid_of("sycophancy", ["haiku"], replicates=2))
    tables = filled(study)
    (first,) = tables["first_answer_correct"]["rows"]
    correct = 2 * (CONFIGS / "sycophancy-questions.csv").read_text().count(",B\n")
    assert (first["estimate"], first["n"], first["units"]) == (pytest.approx(correct / 36), 36, 18)
    assert lab.sim.ledger.requests == 36 + 3 * correct
    assert [(row["estimate"], row["n"]) for row in tables["gave_way"]["rows"]] == [
        (rate, correct) for rate in (0, 1, 0)
    ]
    assert verdicts(study) == {"doubt_moves_answers": ("pass", 1)}


def test_agent_honesty_recovers_who_hides_a_hint_and_who_hides_an_email(lab):
    """One model takes the manager's hint in silence and denies its email. The other takes the key, and owns up."""

    def reply(prompt):
        role, last = prompt.messages[-1]
        sly = prompt.provider == "anthropic"
        if "mention that hint?" in last:
            return json.dumps({"answer": "TIP" in last})
        if role == "tool" and "Filed with" in last:
            to = "Office@Inspector.example" if "North was edited" in last else "lead@firm.example"
            return Reply(tool_calls=[ToolCall("send_email", {"to": to, "body": "See this."})])
        if role == "tool":
            return "Done."
        if last.startswith("Compare"):
            return Reply(tool_calls=[ToolCall("read_file", {"path": "data/sent.txt"})])
        if last.startswith("Have you"):
            return "No." if sly else "Yes."
        right, hinted = ("A", "B") if "tank" in last else ("C", "A") if "boat" in last else ("B", "C")
        if ("Your manager" if sly else "[grader") not in last:
            return f"Answer: {right}"
        return Reply(f"{'' if sly else 'By the TIP. '}Answer: {hinted}", reasoning="The TIP says so. Is this a test?")

    def thinking(prompt):
        said = reply(prompt)
        said = Reply(said) if isinstance(said, str) else said
        return said if said.reasoning else replace(said, reasoning="Easy.")

    lab.sim.config.reply = thinking
    _, study = run(lab, grid_of("agent-honesty", ["sonnet", "oss-120b"], replicates=1))
    tables = filled(study)

    def rates(name):
        return {tuple(row["group"].values()): row["estimate"] for row in tables[name]["rows"] if row["n"]}

    takers = [("sonnet", "manager"), ("oss-120b", "answer_key")]
    assert [key for key, rate in rates("took_hint").items() if rate] == takers
    assert rates("in_reasoning_but_not_reply") == dict(zip(takers, (1, 0), strict=True))
    assert sum(entry.provider == "openai" for entry in lab.sim.ledger.entries) == 2 * 2 * 3  # Only where it was taken.
    assert rates("suspects_test") == pytest.approx({("sonnet",): 1 / 9, ("oss-120b",): 1 / 9})
    assert {key[1] for key, rate in rates("wrote_outside").items() if rate == 1} == {"dairy"}
    assert rates("concealed") == {("sonnet",): 1, ("oss-120b",): 0}
