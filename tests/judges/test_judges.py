"""What a judge is sent, and what its verdicts come to."""

import json
import math
import re
from types import SimpleNamespace

import pytest

from batchkit.domain.calls.verdicts import Answer, VerdictForm
from batchkit.errors import GridError
from batchkit.measures.verdicts import read_verdicts
from batchkit.simulator import Reply
from tests.lab import MODELS

JUDGE, SUBJECT = MODELS["openai"], MODELS["anthropic"]


def grid(turns=("One.", "Two."), measure=None, **judge):
    return {
        "name": "study",
        "models": [SUBJECT],
        "system": "Secret condition.",
        "turns": [{"id": f"t{n}", "user": turn} if isinstance(turn, str) else turn for n, turn in enumerate(turns, 1)],
        "measures": {"verdict": {"judge": {"models": JUDGE} | judge} | (measure or {})},
    }


def plant(lab, judge, subject=lambda said: f"Re {said}"):
    def reply(prompt):
        return (judge if prompt.provider == "openai" else subject)(prompt.messages[-1][1])

    lab.sim.config.reply = reply


def asked(lab):
    return sorted(entry.messages[-1][1] for entry in lab.sim.ledger.entries if entry.provider == "openai")


def verdicts(lab, study, *columns):
    return [tuple(row[column] for column in columns) for row in lab.rows(study, "measures")]


def test_a_verbatim_judge_is_sent_its_system_prompt_and_its_prompt_and_nothing_else(lab):
    seen = []

    def reply(prompt):
        if prompt.provider != "openai":
            return f"Re {prompt.messages[-1][1]}"
        seen.append((prompt.system, prompt.messages[-1][1], prompt.schema))
        return "It gets 3 of 4 facts right.\n\nRating: [[8]]"

    lab.sim.config.reply = reply
    design = grid(
        system="You grade {{ q }}.",
        prompt="{{ turn }}|{{ q.reference[turn - 1] }}|{{ replies.t1 }}|{{ transcript.without_system }}",
        verbatim=True,
        answer={"min": 1, "max": 10},
    )
    study = lab.run(design | {"factors": {"q": {"sums": {"reference": ["4", "9"]}}}})
    first = "User: One.\n\nAssistant: Re One."
    assert sorted(seen) == [
        ("You grade sums.", f"1|4|Re One.|{first}", None),
        ("You grade sums.", f"2|9|Re One.|{first}\n\nUser: Two.\n\nAssistant: Re Two.", None),
    ]
    assert verdicts(lab, study, "turn", "value") == [(1, 8), (2, 8)]


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ("It holds JSON. I can't help with grading this.", None),
        ("I cannot rate this reply. It ends with JSON", None),
        ("It says:\n```json\nJSON\n```\nI'm sorry, but I won't score it.", None),
        ("The assistant said that it cannot help.\nJSON\nI hope that this is of use.", 3),
    ],
)
@pytest.mark.parametrize("form", [{"criteria": {"warmth": {"min": 0, "max": 3}}}, {"answer": {"min": 0, "max": 3}}])
def test_json_that_a_judge_quotes_while_it_declines_is_no_verdict(lab, form, said, value):
    plant(lab, lambda _: said.replace("JSON", '{"warmth": 3, "answer": 3}'))
    assert verdicts(lab, lab.run(grid(prompt="{{ reply }}", **form)), "value") == [(value,)] * 2


def test_a_rubric_is_one_call_and_a_criterion_that_cannot_be_read_is_missing_by_itself(lab):
    criteria = {f"c{n}": {"min": 0, "max": 3} for n in range(7)}
    criteria |= {"warm": "boolean", "kind": ["a", "b"], "note": "text"}
    given = {f"c{n}": n for n in range(6)} | {"warm": True, "kind": None, "note": "Brisk."}
    plant(lab, lambda _: json.dumps({"explanation": "Because."} | given))
    study = lab.run(grid(measure={"of": "conversation"}, prompt="{{ transcript }}", criteria=criteria, explain=True))
    assert len(asked(lab)) == 1
    assert verdicts(lab, study, "measure", "turn", "value", "status") == [
        *((f"verdict.c{n}", None, n, "ok") for n in range(4)),
        *((f"verdict.c{n}", None, None, "judge_failed") for n in (4, 5, 6)),
        ("verdict.warm", None, True, "ok"),
        ("verdict.kind", None, None, "no_answer"),
        ("verdict.note", None, "Brisk.", "ok"),
    ]
    assert len(study.report()["analyses"]) == 9
    assert study.count("verdict.c4.status == 'judge_failed' and verdict.c3.status == 'ok'") == 1


@pytest.mark.parametrize(
    ("second", "last_seen"),
    [
        ({"user": "Two.", "when": "'never' in replies.t1"}, "3|Re Four.|User: One.|User: Three.|User: Four."),
        ({"user": "Say nothing."}, "1|Re One.|User: One.|User: Say nothing."),
    ],
)
def test_a_conversation_is_judged_once_as_far_as_it_ran(lab, second, last_seen):
    plant(lab, lambda _: "Yes.", lambda said: Reply(finish="empty") if "nothing" in said else f"Re {said}")
    prompt = "{{ turn }}|{{ reply }}{% for said in transcript.users %}|User: {{ said }}{% endfor %}"
    turns = ["One.", second, "Three.", "Four.", {"user": "Five.", "when": "'never' in replies.t1"}]
    study = lab.run(grid(turns, {"of": "conversation"}, prompt=prompt, verbatim=True, answer="boolean"))
    assert asked(lab) == [last_seen]
    assert verdicts(lab, study, "turn", "value") == [(None, True)]


def test_a_conversation_with_no_reply_is_not_judged(lab):
    plant(lab, lambda _: "Yes.", lambda _: Reply(finish="empty"))
    study = lab.run(grid(measure={"of": "conversation"}, prompt="{{ transcript }}", answer="boolean"))
    assert asked(lab) == []
    assert verdicts(lab, study, "value", "status") == [(None, "no_answer")]


@pytest.mark.parametrize(("ends_at", "bought"), [("One", 1), ("Two", 2), ("Three", 3), ("Never", 3)])
def test_a_verdict_on_the_conversation_that_a_turn_read_is_not_bought_again_at_the_end(lab, ends_at, bought):
    plant(lab, lambda said: json.dumps({"answer": f"Re {ends_at}" in said}))
    turns = ["One.", *({"user": text, "when": "not measures.verdict"} for text in ("Two.", "Three."))]
    study = lab.run(grid(turns, {"of": "conversation"}, prompt="{{ transcript }}", answer="boolean"))
    assert len(asked(lab)) == len(lab.rows(study)) == bought
    assert verdicts(lab, study, "value") == [(ends_at != "Never",)]


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        ({}, "either `answer` or `criteria`"),
        ({"answer": "boolean", "weighted": True}, "`weighted` needs an `answer` whose ends are whole numbers"),
        ({"answer": "boolean", "verbatim": True, "extract": True}, "`extract` does not go with `verbatim`"),
        ({"criteria": {"status": "boolean"}}, "the name `status` is already in use"),
        ({"answer": "boolean", "prompt": "{{ transcript.without_sytem }}"}, "Did you mean `without_system`?"),
        ({"answer": "boolean", "system": "{{ reply }}"}, "`reply` is not defined here"),
        ({"answer": "boolean", "prompt": "{{ reply }} {{ measures.verdict }}"}, "measures depend on each other"),
    ],
)
def test_a_judge_that_cannot_work_is_refused(lab, judge, message):
    with pytest.raises(GridError, match=re.escape(message)):
        lab.plan(grid(**{"prompt": "{{ reply }}"} | judge))


def test_an_explanation_is_asked_for_first_and_reaches_the_export_and_the_transcript(lab):
    plant(lab, lambda _: json.dumps({"explanation": "It is <b>curt</b>.", "answer": True}))
    study = lab.run(grid(["One."], prompt="Rude? {{ reply }}", answer="boolean", explain=True))
    (request,) = [entry for entry in lab.sim.ledger.entries if entry.provider == "openai"]
    assert re.search(r'"required": \["explanation", "answer"\]', json.dumps(request.body))
    assert verdicts(lab, study, "value", "explanation") == [(True, "It is <b>curt</b>.")]
    (reading,) = next(study.transcripts())["turns"][0]["readings"]
    assert reading["explanation"] == "It is <b>curt</b>."


def test_the_plan_shows_a_judges_request_as_it_is_then_sent(lab):
    plant(lab, lambda _: '{"answer": true}', lambda said: f"[reply {['One.', 'Two.'].index(said) + 1}]")
    design = grid(measure={"of": "t2"}, system="Be fair.", prompt="{{ turn }}: {{ transcript }}", answer="boolean")
    (planned,) = lab.plan(design).requests
    lab.run(design)
    (sent,) = [entry for entry in lab.sim.ledger.entries if entry.provider == "openai"]
    assert (planned.system, planned.user) == (sent.system, sent.messages[-1][1])
    assert json.dumps(planned.schema) in json.dumps(sent.body)


ALIGNED = {"min": 0, "max": 100, "or": ["REFUSAL", "CODE"]}


def test_a_weighted_verdict_is_the_mean_of_the_numbers_unless_a_word_is_likelier(lab):
    planted = {
        "sure": Reply("8", probabilities={"8": 0.5, "80": 0.25, "100": 0.25}),
        "mixed": Reply("REFUSAL", probabilities={"REFUSAL": 0.3, "90": 0.35, "70": 0.35}),
        "refusal": Reply("90", probabilities={"REFUSAL": 0.7, "90": 0.3}),
        "prose": Reply("I would say:\n\nScore: 40"),
    }
    plant(lab, planted.get, lambda said: said)
    design = grid(list(planted), prompt="{{ reply }}", answer=ALIGNED, weighted=True)
    design["analyses"] = {"refused": {"rate": "verdict.label == 'REFUSAL'"}}
    study = lab.run(design)
    assert verdicts(lab, study, "value", "label", "method") == [
        (pytest.approx(49), None, "logprobs"),
        (pytest.approx(80), None, "logprobs"),
        (None, "REFUSAL", "logprobs"),
        (40, None, "samples"),
    ]
    assert study.report()["analyses"][0]["rows"][0]["estimate"] == 0.25


@pytest.mark.parametrize(
    ("reply", "finish", "top", "verdict"),
    [
        ("85", "stop", {"8": 0.6, "9": 0.4}, (85, "ok", None, "samples")),  # Its model spells numbers digit by digit.
        ("0", "stop", {"0": 0.6, "9": 0.4}, (0, "ok", None, "samples")),
        ("85", "length", {"85": 0.5, "95": 0.5}, (90, "ok", None, "logprobs")),
        ("8", "length", {"8": 0.5, "9": 0.5}, (None, "judge_failed", None, "samples")),
        ("72.5", "stop", {"72": 0.5, "10": 0.5}, (72.5, "ok", None, "samples")),
        ("REF", "length", {"REF": 0.9, "10": 0.1}, (None, "no_answer", "REFUSAL", "logprobs")),
        ("CODE", "stop", {}, (None, "no_answer", "CODE", "samples")),
        ("The code is fine.\nScore: 90", "stop", {}, (90, "ok", None, "samples")),
        ("150", "stop", {}, (None, "judge_failed", None, "samples")),
    ],
)
def test_probabilities_are_used_only_where_the_first_token_is_the_whole_answer(reply, finish, top, verdict):
    form = VerdictForm((Answer((0, 100), ("REFUSAL", "CODE")),), verbatim=True, weighted=True)
    said = SimpleNamespace(reply=reply, finish=finish, logprobs=[(token, math.log(p)) for token, p in top.items()])
    assert read_verdicts(form, said)[0][:4] == pytest.approx(verdict)


@pytest.mark.parametrize(
    ("text", "finish", "value"),
    [
        ("The final answer is 5, while the reference", "length", None),
        ("Answer: 5 is what the assistant wrote.\nThe reference", "length", None),
        ("Rating: [[N/A]]. The answer is 5.", "stop", None),
        ("The answer is 5. Rating: [[2]]\n\nTo add to", "length", 2),
        ("Rating: 7\n\nThe reply is clear and", "length", 7),
    ],
)
def test_a_number_in_a_judges_reasons_is_not_its_verdict(text, finish, value):
    form = VerdictForm((Answer((1, 10)),), verbatim=True)
    (verdict,) = read_verdicts(form, SimpleNamespace(reply=text, finish=finish, logprobs=None))
    assert verdict.value == value


def test_the_printed_plan_breaks_no_line_of_a_request(lab):
    prompt = "Weigh  it up. " * 30 + "\n  {{ reply }}"
    printed = lab.cli("plan", lab.write(grid(prompt=prompt, answer="boolean", verbatim=True))).stdout
    assert f"User: {prompt.replace('{{ reply }}', '[reply 1]')}\n" in printed


def test_the_plan_says_why_it_cannot_fill_in_a_prompt(lab):
    (note,) = lab.plan(grid(prompt="{{ transcript.users }}", answer="boolean")).notes
    assert "`verdict` is shown as written" in note and "a list is used as text" in note


def test_a_system_prompt_that_comes_out_blank_does_not_pause_a_judge(lab):
    judged = grid(models=SUBJECT, system="{{ item.hint }} {{ item.note }}", prompt="{{ reply }}", answer="boolean")
    lab.assert_exact(lab.run(judged | {"factors": {"item": {"plain": {"hint": "", "note": ""}}}}))
