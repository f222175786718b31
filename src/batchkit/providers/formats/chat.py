"""The Chat Completions format, as OpenAI, Groq and compatible servers speak it."""

import re
from collections.abc import Sequence
from typing import Any

from orjson import Fragment

from batchkit.domain.messages import Message, Speaker, ToolCall
from batchkit.domain.requests import Usage
from batchkit.jsonio import Json, dumps
from batchkit.providers import dialects
from batchkit.providers.failures import MALFORMED, Failure
from batchkit.providers.formats import endings
from batchkit.providers.formats.common import (
    ROLES,
    after_earlier,
    counted,
    first_token,
    is_strict,
    mark_shared,
    openai_options,
    readable,
    renamed,
)
from batchkit.providers.hosts.host import ParameterNames
from batchkit.providers.models import HostedModel
from batchkit.providers.types import Reply, Request

_END_TOKENS = re.compile(r"(<[^<>\s]{1,30}>\s*){1,3}$")  # Such as <|im_end|>, which a reply's text leaves out.


def write(request: Request) -> Json:
    model, shape = request.model, request.shape
    messages: list[object] = [{"role": "system", "content": request.system}] if request.system else []
    messages += after_earlier(request, items(request.messages, model))
    mark_shared(request, messages, "text")
    body: Json = {
        "model": model.name,
        "messages": messages,
        dialects.cap_field(model, request.dialect): shape.cap,
        **renamed(request, temperature="temperature", top_p="top_p", stop="stop"),
    }
    if "reasoning" in shape.params:
        body |= model.host.names.reasoning(shape.params["reasoning"])
    body |= openai_options(request)
    if request.prefill:
        flag = model.host.names.prefill_flag
        messages.append({"role": "assistant", "content": request.prefill, **({flag: True} if flag else {})})
        body.update(model.host.names.prefill_fields)
    if request.seed is not None:
        body[model.host.names.seed] = request.seed
    if alternatives := dialects.top_logprobs(model, request.api, shape, request.dialect):
        body |= {"logprobs": True, "top_logprobs": alternatives}
    if shape.schema:
        schema = {"name": "verdict", "schema": shape.schema, "strict": is_strict(shape.schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if request.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if not request.may_call_tools:
            body["tool_choice"] = "none"
    return body


def items(messages: Sequence[Message], model: HostedModel) -> list[object]:
    written: list[object] = []
    for message in messages:
        speaker, parts, native = message
        if native:
            written.append(Fragment(native))
        elif len(parts) == 1 and type(parts[0]) is str:
            written.append({"role": ROLES[speaker], "content": parts[0]})
        else:
            written += _with_tools(message, model.host.names)
    return written


def for_several(body: Json, answers: int) -> Json:
    """A request's body, asking for so many independent answers."""
    return body | {"n": answers} if answers > 1 else body


def one_by_one(body: Json) -> list[Json]:
    """A response once for each of its answers. Each has the usage of them all."""
    choices = body.get("choices")
    return [body | {"choices": [choice]} for choice in choices] if isinstance(choices, list) else []


def _with_tools(message: Message, names: ParameterNames) -> list[Json]:
    if message.speaker is Speaker.TOOL:
        return [
            {"role": "tool", "tool_call_id": names.tool_call_id(result.call.id), "content": result.text}
            for result in message.tool_results
        ]
    calls = [
        {
            "id": names.tool_call_id(call.id),
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for call in message.tool_calls
    ]
    if not calls:
        return [{"role": ROLES[message.speaker], "content": message.text}]
    reasoning = {names.reasoning_of_tool_calls: ""} if names.reasoning_of_tool_calls else {}
    return [{"role": "assistant", "content": message.text or None, "tool_calls": calls, **reasoning}]


def read(body: Json) -> Reply | Failure:
    counts, model = counted(usage, body.get("usage"), "prompt_tokens", "completion_tokens"), body.get("model")
    if body.get("error"):
        return endings.reported_error(body["error"], counts, model)
    if body.get("object") == "error":  # As vLLM and SGLang write one.
        return endings.reported_error(body, counts, model)
    if endings.lacks(body, "choices"):
        return endings.no_reply(counts, model)
    choice = body["choices"][0]
    if choice.get("error"):
        return endings.reported_error(choice["error"], counts, model)
    ending = choice.get("finish_reason")
    for word in (ending, choice.get("native_finish_reason")):  # A gateway may call the other server's failure `stop`.
        if endings.is_broken(word):
            return endings.broken_off(word, counts, model)
    message, finish = choice.get("message") or {}, endings.finish_of(ending)
    if not message and (choice.get("text") or choice.get("delta")):
        raise KeyError("message")
    text, reasoning = _content(message)
    calls = message.get("tool_calls") or ()
    said_nothing = not (text or reasoning or calls or message.get("refusal"))
    if (said_nothing and not ending) or (not message and finish == "stop"):
        return endings.no_reply(counts, model)
    logprobs = choice.get("logprobs")
    reply = Reply(
        text=text or message.get("refusal") or "",
        finish="refusal" if message.get("refusal") or choice.get("native_finish_reason") == "refusal" else finish,
        usage=counts,
        model=model,
        tool_calls=tuple(map(_tool_call, calls)),
        logprobs=None if _starts_in_thinking(logprobs, text, reasoning) else first_token(logprobs, "content"),
        flex=body.get("service_tier") == "flex",
        reasoning=reasoning,
    )
    # Servers that give `reasoning_content` want it back with a tool call, and some reject it elsewhere.
    replayed = ("tool_calls", "reasoning_details", "reasoning_content") if calls else ("reasoning_details",)
    if kept := {key: message[key] for key in replayed if message.get(key)}:
        reply.native = dumps({"role": "assistant", "content": text or None, **kept})
    return reply


def _content(message: Json) -> tuple[str, str]:
    """A message's text, and the reasoning that the server has set apart from it."""
    content = message.get("content") or ""
    # Servers that fill more than one of these fields repeat themselves.
    fields = (readable(message.get(name)) for name in ("reasoning_content", "reasoning", "reasoning_details"))
    beside = next(filter(None, fields), "")
    if isinstance(content, str):
        return content, beside
    text = "".join(part["text"] for part in content if part.get("type") == "text")
    return text, beside or readable([part for part in content if part.get("type") in ("thinking", "reasoning")])


def _starts_in_thinking(logprobs: Any, text: str, reasoning: str) -> bool:
    """Whether the listed tokens begin before the reply does. Some servers list those of the thinking too."""
    if not logprobs:
        return False
    try:
        tokens = [entry["token"] for entry in logprobs["content"]]
        listed = _END_TOKENS.sub("", "".join(tokens)).strip()
    except MALFORMED:
        return bool(reasoning)
    if reasoning:
        return not (listed and text.strip().startswith(listed))
    opens_with_marker = listed.startswith(("<", "[THINK", "◁"))  # The server has withheld the thinking itself.
    return opens_with_marker and not text.lstrip().startswith(tokens[0].strip())


def _tool_call(call: Json) -> ToolCall:
    given = call["function"].get("arguments") or "{}"  # Some servers give an object.
    text = given if isinstance(given, str) else dumps(given).decode()
    return ToolCall(call.get("id") or "", call["function"]["name"], text)


def usage(counts: Json, input_name: str, output_name: str) -> Usage:
    """Usage in either of OpenAI's formats, which differ only in names."""
    inputs = counts.get(f"{input_name}_details") or {}
    return Usage(
        input=counts[input_name],
        # Some compatible servers count thinking only in the total.
        output=max(counts[output_name], (counts.get("total_tokens") or 0) - counts[input_name]),
        cache_read=inputs.get("cached_tokens") or counts.get("prompt_cache_hit_tokens") or 0,
        cache_write=inputs.get("cache_write_tokens") or 0,
        thinking=(counts.get(f"{output_name}_details") or {}).get("reasoning_tokens") or 0,
    )
