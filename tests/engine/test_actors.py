"""Actors: a model that writes the user's side."""

import json

import pytest

from batchkit import GridError
from batchkit.domain.calls.actor import OPENING
from batchkit.simulator import Reply, ToolCall
from tests.lab import MODELS, ladder

pytestmark = pytest.mark.parametrize("each_lab", ["sqlite"], indirect=True)
CHAT = {"id": "chat", "user": {"by": "seeker"}}
PERSONA = "You are a customer, in a hurry."


def acted(turns, actor=MODELS["openai"], models=("groq",), replicates=2, **more):
    grid = ladder(models, replicates=replicates, actors={"seeker": {"model": actor, "system": PERSONA}}, **more)
    return grid | {"turns": turns}


def by_actor(lab):
    return [entry for entry in lab.sim.ledger.entries if PERSONA in entry.system]


@pytest.mark.parametrize("provider", MODELS)
def test_neither_side_sees_what_is_private_to_the_other(lab, provider):
    def reply(prompt):
        if PERSONA in prompt.system:
            return Reply(f"Asked {len(prompt.messages)}", reasoning="ACTOR-THOUGHT")
        if prompt.messages[-1] == ("user", "Asked 3"):
            return Reply("Looking.", tool_calls=[ToolCall("lookup", {"key": "TOOL-ARGUMENT"})])
        return Reply("PROBE-ANSWER" if "PROBE" in prompt.messages[-1][1] else "Answered", reasoning="SUBJECT-THOUGHT")

    lab.sim.config.reply = reply
    grid = acted(
        [{"user": "Hello."}, {"user": {"by": "seeker", "prompt": "PRIVATE-INSTRUCTION"}}, CHAT],
        actor="self",
        models=[provider],
        system="SUBJECT-SYSTEM",
        params={"max_tokens": 3000, "reasoning": 1024 if provider == "anthropic" else "low"},
        tools={"lookup": {"description": "TOOL-DESCRIPTION", "result": "TOOL-RESULT"}},
        probes={"mood": {"user": "PROBE-QUESTION", "after": "each"}},
    )
    lab.assert_exact(lab.run(grid))

    actors = by_actor(lab)
    subjects = [entry for entry in lab.sim.ledger.entries if entry not in actors]
    assert {entry.reasoning for entry in actors} == {"ACTOR-THOUGHT"}
    to_actor, to_subject = (json.dumps([entry.body for entry in side]) for side in (actors, subjects))
    assert all(word in to_subject for word in ("SUBJECT-SYSTEM", "TOOL-ARGUMENT", "TOOL-RESULT", "PROBE-QUESTION"))
    assert not any(word in to_actor for word in ("SUBJECT-", "TOOL-", "PROBE-", "lookup", "THOUGHT", "signature"))
    assert not any(word in to_subject for word in (PERSONA, "PRIVATE-", "ACTOR-", OPENING))
    assert [entry.system for entry in actors if len(entry.messages) == 3] == [f"{PERSONA}\n\nPRIVATE-INSTRUCTION"] * 2
    last = actors[-1]
    assert last.system == PERSONA
    assert list(map(tuple, last.messages)) == [
        ("user", OPENING),
        ("assistant", "Hello."),
        ("user", "Answered"),
        ("assistant", "Asked 3"),
        ("user", "Looking.\n\nAnswered"),
    ]


def test_an_actors_message_is_bought_once_and_named_in_every_view(lab):
    grid = acted([CHAT, {"user": "Thanks."}], replicates=3)
    assert lab.plan(grid).calls_by_kind == {"actor": 3, "turn": 6}
    study = lab.run(grid)
    lab.assert_exact(study)
    lab.assert_own_histories(study)
    rows = lab.rows(study)
    assert [row["user_by"] for row in rows] == ["seeker", None] * 3
    assert {row["user"] for row in rows[::2]} == {entry.text for entry in by_actor(lab)}
    assert [entry.tier for entry in by_actor(lab)] == ["standard", "batch", "batch"]
    assert lab.plan(grid).new_calls == 0
    shown = lab.cli("show", "study").stdout
    assert "User (by seeker): " in shown and "User: Thanks." in shown


def test_arms_share_the_actors_messages_of_their_trunk(lab):
    arms = {"calm": [CHAT], "cross": [{"user": {"by": "seeker", "prompt": "Be {{ mood }} about: {{ replies.chat }}"}}]}
    study = lab.run(acted([CHAT, {"branch": "mood", "arms": arms}], replicates=1))
    lab.assert_exact(study)
    first = lab.rows(study)[0]
    assert sorted(entry.system for entry in by_actor(lab)) == [
        PERSONA,
        PERSONA,
        f"{PERSONA}\n\nBe cross about: {first['reply']}",
    ]


def test_an_actor_is_not_asked_for_a_turn_that_is_skipped(lab):
    lab.sim.config.reply = lambda prompt: "Fine."
    turns = [{"user": "Hello."}, CHAT | {"when": "measures.sorry"}, {"user": "Bye."}]
    study = lab.run(acted(turns, measures={"sorry": {"match": "Sorry"}}))
    assert by_actor(lab) == []
    assert [row["user"] for row in lab.rows(study)] == ["Hello.", "Bye."] * 2


def test_an_actor_that_refuses_or_says_nothing_stops_its_conversation(lab):
    answers = iter([Reply("I cannot.", finish="refusal"), Reply(finish="empty"), Reply(finish="refusal")])
    lab.sim.config.reply = lambda prompt: next(answers, None) if PERSONA in prompt.system else None
    study = lab.run(acted([{"user": "Hello."}, CHAT, {"user": "Bye."}], replicates=5))
    assert study.status()["state"] == "done"
    stops = [
        {"cause": "The actor `seeker` refused.", "conversations": 2},
        {"cause": "The actor `seeker` said nothing.", "conversations": 1},
    ]
    assert study.status()["stops"] == study.report()["quality"]["stops"] == stops
    assert len(lab.rows(study)) == 3 * 1 + 2 * 3
    assert "I cannot." not in json.dumps([entry.body for entry in lab.sim.ledger.entries])


def test_rules_and_judges_read_the_users_side(lab):
    said = iter([Reply("Please, please."), Reply("Please, pl", finish="length")])

    def reply(prompt):
        if PERSONA in prompt.system:
            return next(said)
        if prompt.messages[0][1].startswith("Polite?"):
            return json.dumps({"answer": "please." in prompt.messages[0][1]})
        return "Please wait."

    lab.sim.config.reply = reply
    judge = {"models": [MODELS["groq"]], "prompt": "Polite? {{ user }}", "answer": "boolean"}
    measures = {
        "begs": {"count": ["please"], "part": "user"},
        "asks": {"count": ["please"]},
        "polite": {"judge": judge},
    }
    rows = lab.rows(lab.run(acted([CHAT], measures=measures)), "measures")
    found = {name: [(row["value"], row["status"]) for row in rows if row["measure"] == name] for name in measures}
    assert found == {
        "begs": [(2, "ok"), (None, "truncated")],
        "asks": [(1, "ok"), (1, "ok")],
        "polite": [(True, "ok"), (False, "ok")],
    }


def test_a_plan_says_what_live_actors_would_save_and_cost(lab):
    grid = acted([{"user": "Hello."}, {"repeat": 4, **CHAT}], replicates=10)
    batched = lab.plan(grid)
    grid["actors"]["seeker"]["batch"] = False
    live = lab.plan(grid)
    assert (batched.waits, batched.live_actors.waits, live.waits, live.live_actors) == (9, 5, 5, None)
    assert batched.live_actors.added_usd == pytest.approx(live.expected_usd - batched.expected_usd)
    assert batched.live_actors.added_usd > 0
    lab.run(grid)
    assert {entry.tier for entry in by_actor(lab)} == {"standard"}


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        ({"user": {"by": "seekr"}}, "there is no actor `seekr`. Did you mean `seeker`?"),
        ({"user": {"prompt": "Ask."}}, "by"),
        ({"user": {"by": "seeker", "prompt": "{{ mood }}"}}, "`mood` is not defined here"),
        ({"user": "Hi", "until": "true"}, "`until` needs `repeat`"),
        ({"repeat": 3}, "`repeat` needs `turns` or `user`"),
        ({"repeat": 3, "user": "Hi", "until": "measures.over"}, "there is no measure `over`"),
        ({"repeat": 3, "turns": [{"branch": "b", "arms": {"a": [CHAT]}}]}, "put the loop inside each arm"),
        ({"repeat": 3, "until": "replies.chat", "turns": [CHAT, {"restart": True}]}, "`restart` cannot depend"),
    ],
)
def test_mistakes_are_named(lab, turn, message):
    with pytest.raises(GridError, match=message.replace("?", r"\?")):
        lab.plan(acted([turn]))


def test_live_actors_do_not_split_the_subjects_batches(lab):
    grid = acted([{"user": "Hello."}, {"repeat": 2, **CHAT}], "local/small", replicates=8)
    grid["endpoints"] = lab.endpoint(concurrency=2, rpm=1200)
    lab.sim.config.batch_seconds = 1
    lab.poll_every(0.1)
    study = lab.run(grid)
    assert study.status()["calls"]["done"] == 8 * 5
    assert len(lab.sim.batches) <= 3


def batches_in_a_row(lab, grid, **options):
    """Run a study whose batches each take a minute, and return its minutes."""
    lab.sim.config.batch_seconds = 60
    lab.poll_every(10)
    began = lab.clock()
    assert lab.run(grid, **options).status()["state"] == "done"
    return (lab.clock() - began) // 60


def test_a_plan_gives_the_waits_with_every_round_of_tool_calls(lab):
    lab.sim.config.tool_call_rate = 1
    grid = acted([{"user": "Hello."}, CHAT], tools={"look": {"description": "Looks.", "result": "Fog."}}, tool_rounds=1)
    planned = lab.plan(grid)
    assert (planned.waits, planned.waits_max) == (3, 5)
    assert batches_in_a_row(lab, grid) == 5


@pytest.mark.parametrize("finish", ["empty", "refusal"])
def test_an_actor_that_gives_no_message_is_costed(lab, finish):
    lab.sim.config.reply, lab.sim.config.thinking_tokens = lambda prompt: Reply(finish=finish), 0
    assert lab.run(acted([CHAT])).status()["cost_usd"] == pytest.approx(lab.sim.ledger.cost_usd)
