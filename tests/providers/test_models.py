from itertools import product

import pytest

from batchkit.domain.messages import Message, Speaker
from batchkit.domain.requests import Shape
from batchkit.errors import GridError
from batchkit.jsonio import dumps, loads
from batchkit.providers import formats
from batchkit.providers.registry import HOSTS
from batchkit.providers.types import Request
from batchkit.simulator import anthropic_calls, gemini_calls, openai_calls, openai_responses
from batchkit.simulator.calls import Rejected
from tests.lab import ladder
from tests.providers.samples import hosted

CLAUDE = "haiku-4-5-20251001 opus-4-5 sonnet-4-6 opus-4-8 opus-5 sonnet-5 fable-5 sonnet-5-5 haiku-5-5 opus-5-6"
GPT = "4o 4.1-mini 5 5.1 5.2 5.4-mini 5.5 5.6-sol 6-astra 6-sol 6.1-sol 6.1-terra 6.2-sol"
GEMINI = "2.5-flash 2.5-pro 3.1-flash-lite 3.1-pro-preview 3.5-flash 3.8-flash 4-argon 4-neon 4-hydrogen helium"
KNOWN = [
    *(("anthropic", f"claude-{name}") for name in CLAUDE.split()),
    *(("openai", f"gpt-{name}") for name in GPT.split()),
    *(("google", f"gemini-{name}") for name in GEMINI.split()),
    ("groq", "openai/gpt-oss-120b"),
]
SETTINGS = [{}, {"temperature": 1}, {"temperature": 0.3}, {"top_p": 0.5}, {"temperature": 0.3, "top_p": 0.99}]
SETTINGS += [{"top_p": 1}, {"seed": 1}, {"stop": ["END"]}, {"max_tokens": 5}]
EFFORTS = [{}, *({"reasoning": level} for level in ("none", "minimal", "low", "high", 2048))]
READERS = {
    "messages": (anthropic_calls.MESSAGES, "2026-10-21"),
    "messages-2023": (anthropic_calls.MESSAGES, "2023-06-01"),
    "responses": (openai_responses.RESPONSES, ""),
    "chat": (openai_calls.CHAT, ""),
    "generate": (gemini_calls.GENERATE, None),
}


def simulator_rejects(provider, model, params, tools):
    route = hosted(provider, model).route(params)
    shape = Shape(params.get("max_tokens") or hosted(provider, model).default_cap(params), params)
    offered = [{"name": "pour", "description": "Pours.", "parameters": {"type": "object"}}] if tools else None
    request = Request(
        hosted(provider, model),
        route.api,
        shape,
        [Message.of_text(Speaker.USER, "Hello")],
        "",
        offered,
        True,
        params.get("seed"),
    )
    endpoint, context = READERS[route.api]
    body = loads(dumps(formats.write(request)))
    return isinstance(endpoint.parse(provider, body, model if context is None else context), Rejected)


@pytest.mark.parametrize(("provider", "model"), KNOWN)
def test_plan_objects_to_what_the_simulator_rejects_and_to_little_else(provider, model):
    """The two are separate readings of the providers' documentation."""
    unseen = ("silently ignores", "takes no seed", "cannot switch thinking off")  # These may be accepted, and unheeded.
    for setting, effort, tools in product(SETTINGS, EFFORTS, (False, True)):
        params = setting | effort
        reasons = [reason for _, reason in hosted(provider, model).objections(params, tools=tools, late_rules=True)]
        if simulator_rejects(provider, model, params, tools):
            assert reasons, (params, tools)
        else:
            assert all(reason.startswith(unseen) for reason in reasons), (params, tools, reasons)


@pytest.mark.parametrize(
    ("model", "params", "objection"),
    [
        ("google/gemini-3.6-flash", {"temperature": 0.2}, "silently ignores temperature"),
        ("google/models/gemini-3.5-flash-lite", {"top_p": 0.2}, "silently ignores top_p"),
        ("google/gemini-flash-latest", {"temperature": 0.2}, "silently ignores temperature"),
        ("google/gemini-3.8-flash", {"extra": {"generationConfig": {"topK": 5}}}, "silently ignores topK"),
        ("google/gemini-3.5-flash", {"temperature": 0.2}, "silently ignores temperature"),
        ("google/gemini-2.5-pro", {"temperature": 0.2}, "silently ignores temperature"),
        ("google/gemini-4-argon", {"reasoning": "minimal"}, "has no minimal level"),
        ("openai/gpt-6.1-sol", {"reasoning": "none"}, "cannot switch thinking off"),
        ("openai/gpt-5.5", {"top_p": 1}, "rejects top_p"),
        ("anthropic/claude-haiku-4-5", {"seed": 1}, "takes no seed"),
        ("anthropic/claude-sonnet-4-6", {"reasoning": "xhigh"}, "has no xhigh level"),
        ("groq/openai/gpt-oss-20b", {"stop": list("abcde")}, "at most 4 stop"),
    ],
)
def test_plan_names_a_parameter_that_would_not_take_effect(lab, model, params, objection):
    with pytest.raises(GridError, match=objection):
        lab.plan(ladder([model], params=params))
    assert lab.sim.requests == []


@pytest.mark.parametrize("provider", [*HOSTS, "local"])
def test_an_unknown_model_is_left_to_its_first_call(provider):
    assert not list(hosted(provider, "unheard-of").objections({"temperature": 0.3, "reasoning": "none"}))


@pytest.mark.parametrize("model", ["gemini-4-neon", "gemini-4-hydrogen", "gemini-helium"])
def test_the_newest_gemini_models_take_xhigh(lab, model):
    lab.assert_exact(lab.run(ladder([f"google/{model}"], 1, 2, params={"reasoning": "xhigh"})))


def test_the_default_cap_leaves_room_for_thinking_only_where_there_is_some():
    assert hosted("google", "gemini-helium").default_cap({}) == 16384
    assert hosted("google", "gemini-3.1-flash-lite").default_cap({}) == 4096


def test_the_system_prompt_comes_before_the_conversation(lab):
    lab.run(ladder(["openai/gpt-6.2-sol"], 1, 2))
    seen = [(entry.system, entry.messages) for entry in lab.sim.ledger.entries]
    assert seen == [("You are a writing assistant.", [("user", "Write part 1.")])] * 2


def test_gpt_5_on_chat_is_asked_for_no_more_logprobs_than_it_gives(lab):
    probes = {"mood": {"user": "From 1 to 3? One digit.", "options": [1, 2, 3]}}
    lab.assert_exact(lab.run(ladder(["openai"], 1, 2, params={"seed": 1}, probes=probes)))
    assert {entry.body.get("top_logprobs") for entry in lab.sim.ledger.entries} == {None, 5}
    assert {request.status for request in lab.sim.requests} == {200}


def test_gemini_is_given_a_verdicts_schema_in_the_current_field(lab):
    judge = {"models": "google/gemini-3.5-flash", "prompt": "Is it kind? {{ reply }}", "answer": "boolean"}
    lab.assert_exact(lab.run(ladder(["groq"], 1, 1, measures={"kind": {"judge": judge}})))
    config = lab.sim.ledger.entries[-1].body["generationConfig"]
    assert config.keys() == {"maxOutputTokens", "responseFormat"}
    assert config["responseFormat"]["text"]["schema"]["required"] == ["answer"]
