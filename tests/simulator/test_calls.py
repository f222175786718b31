import json
from concurrent.futures import ThreadPoolExecutor

import anthropic
import groq
import openai
import pytest
from genai_prices import calc_price, extract_usage
from google.genai.errors import ClientError

from batchkit.simulator import Faults, Reply, ToolCall

HI = {"role": "user", "content": "Hi"}
OLD = {"anthropic-version": "2023-06-01"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


def claude(sdk, model="claude-sonnet-4-6", messages=(HI,), headers=None, **body):
    return sdk.anthropic.messages.create(
        model=model, max_tokens=2000, messages=list(messages), extra_body=body, extra_headers=headers
    )


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"temperature": 1}, "API version"),
        ({"temperature": 0.5, "headers": OLD, "model": "claude-opus-4-8"}, "deprecated"),
        ({"temperature": 0.5, "headers": OLD, "thinking": {"type": "adaptive"}}, "thinking"),
        ({"model": "claude-opus-4-8", "thinking": {"type": "enabled", "budget_tokens": 1024}}, "not supported"),
        ({"seed": 1}, "Extra inputs"),
        ({"messages": [HI, {"role": "assistant", "content": ""}, HI]}, "non-empty"),
        ({"messages": [HI, {"role": "assistant", "content": "Well"}]}, "prefill"),
        ({"messages": [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "x"}]}]}, "tool_result"),
        ({"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}, "additionalProperties"),
        ({"model": "claude-nonesuch"}, "not_found_error"),
    ],
)
def test_anthropic_rejects(sim, sdk, arguments, complaint):
    with pytest.raises(anthropic.APIStatusError, match=complaint):
        claude(sdk, **arguments)
    assert sim.ledger.requests == 0


def test_a_temperature_reaches_claude_under_the_old_version(sim, sdk):
    claude(sdk, temperature=0.5, headers=OLD)
    assert sim.ledger.entries[0].body["temperature"] == 0.5


@pytest.mark.parametrize(
    ("model", "body", "complaint"),
    [
        ("gpt-5.5", {"max_tokens": 50}, "max_completion_tokens"),
        ("gpt-5.5", {"temperature": 0.5}, "temperature"),
        ("gpt-5.5", {"logprobs": True}, "logprobs"),
        ("gpt-6-astra", {"reasoning_effort": "none"}, "none"),
        ("gpt-5.6-luna", {"n": 1}, "'n'"),
        ("gpt-4.1", {"service_tier": "flex"}, "Flex"),
        ("gpt-nonesuch", {}, "404"),
    ],
)
def test_openai_chat_rejects(sdk, model, body, complaint):
    with pytest.raises(openai.APIStatusError, match=complaint):
        sdk.openai.chat.completions.create(model=model, messages=[HI], **body)


def test_other_rejections(sdk):
    with pytest.raises(openai.BadRequestError, match=">= 16"):
        sdk.openai.responses.create(model="gpt-5.5", input="Hi", max_output_tokens=15)
    with pytest.raises(groq.BadRequestError, match="logprobs"):
        sdk.groq.chat.completions.create(model="openai/gpt-oss-20b", messages=[HI], logprobs=True)
    for config in ({"response_logprobs": True}, {"thinking_config": {"thinking_level": "minimal"}}):
        with pytest.raises(ClientError, match="400"):
            sdk.google.models.generate_content(model="gemini-3.1-pro-preview", contents="Hi", config=config)


def test_claudes_thinking_must_come_back_intact(sim, sdk):
    sim.config.reply = lambda prompt: Reply(tool_calls=[ToolCall("look")]) if len(prompt.messages) == 1 else "Done"
    thinking, call = (block.to_dict() for block in claude(sdk, "claude-opus-5").content)
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": "Sun"}]}

    def replay(*content):
        return claude(sdk, "claude-opus-5", [HI, {"role": "assistant", "content": content}, result])

    assert replay(thinking, call).content[-1].text == "Done"
    for damaged in ([{**thinking, "thinking": "edited"}, call], [call]):
        with pytest.raises(anthropic.BadRequestError, match="thinking"):
            replay(*damaged)


def test_encrypted_reasoning_must_come_back_intact(sdk):
    def ask(*items):
        return sdk.openai.responses.create(model="gpt-5.5", input=[*items, HI], store=False)

    reasoning, message = (item.to_dict() for item in ask().output)
    assert message["phase"] == "final_answer"
    assert ask(HI, reasoning, message).output_text
    altered, dropped = ({**reasoning, "encrypted_content": value} for value in ("A" * 40, None))
    for damaged in ([altered, message], [dropped, message], [message], [reasoning]):
        with pytest.raises(openai.APIStatusError, match=r"(?i)item"):
            ask(HI, *damaged)


def test_geminis_signature_must_come_back_on_its_call(sdk):
    config = {
        "tools": [{"function_declarations": [{"name": "look", "parameters_json_schema": SCHEMA}]}],
        "tool_config": {"function_calling_config": {"mode": "ANY"}},
    }

    def ask(*contents):
        return sdk.google.models.generate_content(model="gemini-3.5-flash", contents=["Hi", *contents], config=config)

    content = ask().candidates[0].content
    result = {"role": "user", "parts": [{"function_response": {"name": "look", "response": {"sky": "blue"}}}]}
    assert ask(content, result).function_calls[0].args.keys() == {"city"}
    for signature in (None, b"something else"):
        content.parts[0].thought_signature = signature
        with pytest.raises(ClientError, match="signature"):
            ask(content, result)


def test_thinking_can_eat_a_small_cap_and_is_billed(sim, sdk):
    reply = sdk.google.models.generate_content(model="gemini-3.5-flash", contents="Hi", config={"max_output_tokens": 9})
    assert (reply.text, reply.candidates[0].finish_reason.name) == (None, "MAX_TOKENS")
    assert (reply.usage_metadata.thoughts_token_count, reply.usage_metadata.candidates_token_count) == (9, None)
    assert sim.ledger.entries[0].usage.output == 9


def test_every_reply_can_run_to_its_cap(sim, sdk):
    sim.config.run_to_cap = True
    reply = claude(sdk, "claude-opus-5")
    assert (reply.stop_reason, reply.usage.output_tokens) == ("max_tokens", 2000)


def test_awkward_text_gets_out_but_half_a_pair_cannot_come_back(sim, sdk, shared_http):
    sim.config.reply = lambda _: "a\0b\u2028c\ud83d"
    assert b"a\\u0000b\\u2028c\\ud83d" in sdk.download("anthropic", sdk.submit("anthropic", 1))
    body = json.dumps({"model": "gpt-5.5", "input": "\ud83d"}).encode()
    response = shared_http.post(f"{sim.url}/openai/v1/responses", content=iter([body]), headers={"Authorization": "k"})
    assert (response.status_code, "surrogate" in response.text) == (400, True)


def test_a_broken_callback_fails_only_its_own_lines(sim, sdk, capsys):
    sim.config.reply = lambda prompt: prompt.body["absent"]
    assert sdk.download("openai", sdk.submit("openai")).count(b"KeyError") == 4
    assert "KeyError" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["Hi", "long " * 250_000], ids=["short", "long"])
def test_the_ledger_agrees_with_the_price_library_on_the_wire_usage(sim, sdk, text):
    messages = [{"role": "user", "content": text}]
    replies = [
        ("anthropic", "default", claude(sdk, messages=messages, cache_control={"type": "ephemeral", "ttl": "1h"})),
        ("openai", "responses", sdk.openai.responses.create(model="gpt-5.6-luna", input=text)),
        ("groq", "default", sdk.groq.chat.completions.create(model="openai/gpt-oss-120b", messages=messages)),
        ("google", "default", sdk.google.models.generate_content(model="gemini-3.1-pro-preview", contents=text)),
    ]
    for (provider, flavor, reply), entry in zip(replies, sim.ledger.entries, strict=True):
        body = reply.model_dump(mode="json", by_alias=True, exclude_none=True)
        usage = extract_usage(body, provider_id=provider, api_flavor=flavor).usage
        assert entry.cost_usd == pytest.approx(float(calc_price(usage, entry.model, provider_id=provider).total_price))


def test_batches_and_flex_cost_half_even_where_the_library_has_no_variant(sim, sdk):
    sim.config.reply = lambda _: "Fine"
    sdk.google.models.generate_content(model="gemini-3.5-flash", contents="Hello")
    sdk.google.models.generate_content(model="gemini-3.5-flash", contents="Hello", config={"service_tier": "flex"})
    sdk.submit("google", 1)
    standard, flex, batch = (entry.cost_usd for entry in sim.ledger.entries)
    assert standard / 2 == flex == batch > 0


def test_a_shed_flex_call_is_free(sim, sdk):
    sim.config.faults = Faults(flex_shed=1)
    with pytest.raises(openai.RateLimitError):
        sdk.openai.responses.create(model="gpt-5.5", input="Hi", service_tier="flex")
    assert sdk.openai.responses.create(model="gpt-5.5", input="Hi", service_tier="flex").service_tier == "flex"
    assert [entry.tier for entry in sim.ledger.entries] == ["flex"]


def test_claude_reads_a_cached_prefix_until_it_expires(sim, sdk, clock):
    sim.config.cache_hit_5m = 1
    system, control = "rule " * 1000, {"type": "ephemeral"}
    later = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}, {"role": "assistant", "content": "Yes"}, HI]
    assert claude(sdk, "claude-haiku-4-5", system=system, cache_control=control).usage.cache_creation_input_tokens == 0
    first = claude(sdk, system=system, cache_control=control).usage
    second = claude(sdk, messages=later, system=system, cache_control=control).usage
    assert second.cache_read_input_tokens == first.cache_creation_input_tokens > 1024
    clock.now += 301
    assert claude(sdk, messages=later, system=system, cache_control=control).usage.cache_read_input_tokens == 0


def test_new_gpt_models_bill_cache_writes_unless_told_not_to(sim, sdk):
    for options in ({"prompt_cache_options": {"mode": "explicit"}}, {}):
        sdk.openai.responses.create(model="gpt-5.6-luna", input="rule " * 1000, **options)
    assert [entry.usage.cache_write > 0 for entry in sim.ledger.entries] == [False, True]


def test_live_calls_overlap_and_the_peak_is_kept(sim, sdk):
    sim.config.faults.live_seconds = 0.3
    create = sdk.compat.chat.completions.create
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: create(model="any", messages=[HI]), range(3)))
    assert (2 <= sim.peak_live <= 3, sim.ledger.cost_usd) == (True, 0)


def test_hooks_run_before_and_after_the_bill(sim, sdk):
    seen = []
    sim.config.before_request = sim.config.after_request = lambda *request: seen.append((*request, sim.ledger.requests))
    claude(sdk)
    assert seen == [("POST", "/anthropic/v1/messages", 0), ("POST", "/anthropic/v1/messages", 1)]
