"""Anthropic's Messages format."""

from collections.abc import Sequence

from orjson import Fragment

from batchkit.domain.messages import Message, Speaker, ToolCall
from batchkit.domain.requests import Usage
from batchkit.jsonio import Json, dumps
from batchkit.providers.failures import Failure
from batchkit.providers.formats import endings
from batchkit.providers.formats.common import (
    ROLES,
    after_earlier,
    arguments,
    asks_for_reasoning,
    counted,
    readable,
    renamed,
)
from batchkit.providers.models import HostedModel
from batchkit.providers.types import Reply, Request

_CACHED = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")


def write(request: Request) -> Json:
    shape, own = request.shape, items(request.messages, request.model)
    body: Json = {
        "model": request.model.name,
        "max_tokens": shape.cap,
        "messages": after_earlier(request, own),
        **renamed(request, temperature="temperature", top_p="top_p", stop="stop_sequences"),
    }
    if request.system.strip():  # Anthropic refuses one of nothing but white space.
        body["system"] = request.system
    reasoning = shape.params.get("reasoning")
    if reasoning == "none":
        body["thinking"] = {"type": request.model.traits.thinking_off}
    elif isinstance(reasoning, int):
        body["thinking"] = {"type": "enabled", "budget_tokens": reasoning}
    elif reasoning:
        body["thinking"] = {"type": "adaptive"}
        body["output_config"] = {"effort": reasoning}
    if request.model.traits.hides_thinking and asks_for_reasoning(request, "thinking"):
        body.setdefault("thinking", {"type": "adaptive"})["display"] = "summarized"
    if request.prefill:
        body["messages"].append({"role": "assistant", "content": request.prefill})
    if shape.schema:
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": shape.schema}
    if request.tools:
        body["tools"] = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in request.tools
        ]
        if not request.may_call_tools:
            body["tool_choice"] = {"type": "none"}
    if request.cache:
        body |= _CACHED
    if mark := request.shared:
        if mark.message is None:
            body["system"] = mark.blocks(request.system, "text", _CACHED)
        else:
            own[mark.message]["content"] = mark.blocks(request.messages[mark.message].text, "text", _CACHED)
    return body


def items(messages: Sequence[Message], _: HostedModel) -> list[Json]:
    return list(map(_message, messages))


def _message(message: Message) -> Json:
    speaker, parts, native = message
    if native:
        return {"role": "assistant", "content": Fragment(native)}
    if len(parts) == 1 and type(parts[0]) is str:
        return {"role": ROLES[speaker], "content": parts[0]}
    if speaker is Speaker.TOOL:
        results = [
            {"type": "tool_result", "tool_use_id": result.call.id, "content": result.text}
            for result in message.tool_results
        ]
        return {"role": "user", "content": results}
    blocks: list[Json] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    blocks += [{"type": "tool_use", "id": c.id, "name": c.name, "input": arguments(c)} for c in message.tool_calls]
    return {"role": ROLES[speaker], "content": blocks}


def read(body: Json) -> Reply | Failure:
    usage, model, stop = counted(_usage, body.get("usage")), body.get("model"), body.get("stop_reason")
    if body.get("error"):
        return endings.reported_error(body["error"], usage, model)
    if endings.is_broken(stop):
        return endings.broken_off(stop, usage, model)
    if not stop and endings.lacks(body, "content"):
        return endings.no_reply(usage, model)
    blocks = body["content"]
    texts, thoughts, calls = [], [], []
    for block in blocks:
        if block["type"] == "text":
            texts.append(block["text"])
        elif block["type"] == "thinking":
            thoughts.append(block)
        elif block["type"] == "tool_use":
            calls.append(ToolCall(block["id"], block["name"], dumps(block["input"]).decode()))
    finish = endings.finish_of(stop)
    reply = Reply("".join(texts), finish, usage, model, tool_calls=tuple(calls), reasoning=readable(thoughts))
    if len(texts) < len(blocks):
        # Anthropic produces blank text blocks, and rejects them when they come back.
        reply.native = dumps([block for block in blocks if block["type"] != "text" or block["text"].strip()])
    if stop == "refusal" and not blocks:
        reply.billed = (body.get("stop_details") or {}).get("category") in _BILLED_REFUSALS
    return reply


def _usage(usage: Json) -> Usage:
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    return Usage(
        input=usage["input_tokens"] + read + written,
        output=usage["output_tokens"],
        cache_read=read,
        cache_write=written,
        cache_write_1h=(usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0,
        thinking=(usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0,
    )
