"""OpenAI's Responses format."""

from collections.abc import Sequence

from orjson import Fragment

from batchkit.domain.messages import Message, Speaker, ToolCall
from batchkit.jsonio import Json, dumps
from batchkit.providers import dialects
from batchkit.providers.failures import Failure
from batchkit.providers.formats import chat, endings
from batchkit.providers.formats.common import (
    ROLES,
    after_earlier,
    asks_for_reasoning,
    counted,
    first_token,
    is_strict,
    mark_shared,
    openai_options,
    readable,
    renamed,
)
from batchkit.providers.models import HostedModel
from batchkit.providers.types import Reply, Request


def write(request: Request) -> Json:
    shape = request.shape
    # Some models read `instructions` after the conversation, and never cache it.
    sent: list[object] = [{"role": "system", "content": request.system}] if request.system else []
    sent += after_earlier(request, items(request.messages, request.model))
    mark_shared(request, sent, "input_text")
    body: Json = {
        "model": request.model.name,
        "input": sent,
        "max_output_tokens": shape.cap,
        "store": False,
        **renamed(request, temperature="temperature", top_p="top_p"),
        **openai_options(request),
    }
    if "reasoning" in shape.params:
        body["reasoning"] = {"effort": shape.params["reasoning"]}
    if asks_for_reasoning(request, "reasoning"):
        body.setdefault("reasoning", {})["summary"] = "auto"
    if request.model.traits.encrypts_reasoning:
        body["include"] = ["reasoning.encrypted_content"]
    if alternatives := dialects.top_logprobs(request.model, request.api, shape, request.dialect):
        body.setdefault("include", []).append("message.output_text.logprobs")
        body["top_logprobs"] = alternatives
    if shape.schema:
        schema = {"name": "verdict", "schema": shape.schema, "strict": is_strict(shape.schema)}
        body["text"] = {"format": {"type": "json_schema", **schema}}
    if request.tools:
        body["tools"] = [{"type": "function", "strict": False, **tool} for tool in request.tools]
        if not request.may_call_tools:
            body["tool_choice"] = "none"
    return body


def items(messages: Sequence[Message], _: HostedModel) -> list[object]:
    written: list[object] = []
    for message in messages:
        speaker, parts, native = message
        if native:
            written.append(Fragment(native[1:-1]))  # The stored list's items, spliced into this one.
        elif len(parts) == 1 and type(parts[0]) is str:
            written.append({"role": ROLES[speaker], "content": parts[0]})
        else:
            written += _tool_items(message)
    return written


def _tool_items(message: Message) -> list[object]:
    if message.speaker is Speaker.TOOL:
        return [
            {"type": "function_call_output", "call_id": result.call.id, "output": result.text}
            for result in message.tool_results
        ]
    items: list[object] = [{"role": ROLES[message.speaker], "content": message.text}] if message.text else []
    for call in message.tool_calls:
        items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})
    return items


def read(body: Json) -> Reply | Failure:
    usage, model = counted(chat.usage, body.get("usage"), "input_tokens", "output_tokens"), body.get("model")
    status = body.get("status")
    if body.get("error"):
        return endings.reported_error(body["error"], usage, model)
    if endings.is_broken(status):
        return endings.broken_off(status, usage, model)
    if endings.lacks(body, "output") and status != "incomplete":
        return endings.no_reply(usage, model)
    output = body.get("output") or []
    parts: list[Json] = []
    texts, thoughts, calls = [], [], []
    for item in output:
        if item["type"] == "message":
            content = item["content"] or []
            parts += content
            texts.append("".join([part.get("text") or part.get("refusal") or "" for part in content]))
        elif item["type"] == "reasoning":
            thoughts.append(item)
        elif item["type"] == "function_call":
            calls.append(ToolCall(item["call_id"], item["name"], item["arguments"]))
    finish = endings.finish_of(status)
    if "refusal" in [part["type"] for part in parts]:
        finish = "refusal"
    elif status == "incomplete":
        finish = "blocked" if (body.get("incomplete_details") or {}).get("reason") == "content_filter" else "length"
    replayed = _replayable(output) if thoughts else output
    return Reply(
        text="\n\n".join(filter(None, texts)),
        finish=finish,
        usage=usage,
        model=model,
        native=dumps(replayed) if replayed else None,
        tool_calls=tuple(calls),
        logprobs=first_token(parts[0], "logprobs") if parts else None,
        flex=body.get("service_tier") == "flex",
        reasoning=readable(thoughts),
    )


def _replayable(output: list[Json]) -> list[Json]:
    """OpenAI rejects reasoning that nothing follows, and with `store` off, reasoning with no encrypted content."""
    items = list(output)
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    if all(item.get("encrypted_content") for item in items if item["type"] == "reasoning"):
        return items
    # An item's id ties it to the reasoning before it, so the ids go too.
    return [{key: item[key] for key in item if key != "id"} for item in items if item["type"] != "reasoning"]
