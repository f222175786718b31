"""Gemini's REST format, which is what a batch file holds. The SDK's flat `config` is rejected there."""

from collections.abc import Sequence

from orjson import Fragment

from batchkit.domain.messages import Message, Speaker, ToolCall
from batchkit.domain.requests import Usage
from batchkit.jsonio import Json, dumps
from batchkit.providers.failures import Failure
from batchkit.providers.formats import endings
from batchkit.providers.formats.common import after_earlier, arguments, asks_for_reasoning, counted, readable, renamed
from batchkit.providers.models import HostedModel
from batchkit.providers.types import Reply, Request

_ROLES = {speaker: "model" if speaker is Speaker.ASSISTANT else "user" for speaker in Speaker}
_SCRIPTED_SIGNATURE = "skip_thought_signature_validator"


def write(request: Request) -> Json:
    shape = request.shape
    config: Json = {
        "maxOutputTokens": shape.cap,
        **renamed(request, temperature="temperature", top_p="topP", stop="stopSequences"),
    }
    if request.seed is not None:
        config["seed"] = request.seed
    reasoning = shape.params.get("reasoning")
    if reasoning == "none" or isinstance(reasoning, int):
        config["thinkingConfig"] = {"thinkingBudget": 0 if reasoning == "none" else reasoning}
    elif reasoning:
        config["thinkingConfig"] = {"thinkingLevel": reasoning.upper()}
    if asks_for_reasoning(request, "generationConfig", "thinkingConfig"):
        config.setdefault("thinkingConfig", {})["includeThoughts"] = True
    if shape.schema:
        config["responseFormat"] = {"text": {"mimeType": "APPLICATION_JSON", "schema": shape.schema}}
    contents = after_earlier(request, items(request.messages, request.model))
    body: Json = {"contents": contents, "generationConfig": config}
    if request.prefill:
        body["contents"].append({"role": "model", "parts": [{"text": request.prefill}]})
    if request.system:
        body["systemInstruction"] = {"parts": [{"text": request.system}]}
    if request.tools:
        declarations = [
            {"name": tool["name"], "description": tool["description"], "parametersJsonSchema": tool["parameters"]}
            for tool in request.tools
        ]
        body["tools"] = [{"functionDeclarations": declarations}]
        if not request.may_call_tools:
            body["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
    if request.flex:
        body["serviceTier"] = "flex"
    return body


def items(messages: Sequence[Message], _: HostedModel) -> list[Json]:
    return list(map(_content, messages))


def _content(message: Message) -> Json:
    speaker, given, native = message
    if native:
        return {"role": "model", "parts": Fragment(native)}
    if len(given) == 1 and type(given[0]) is str and given[0]:
        return {"role": _ROLES[speaker], "parts": [{"text": given[0]}]}
    parts: list[Json] = [{"text": message.text}] if message.text else []
    for result in message.tool_results:
        parts.append({"functionResponse": {**_named(result.call), "response": {"output": result.text}}})
    for call in message.tool_calls:
        made = {**_named(call), "args": arguments(call)}
        parts.append({"functionCall": made, "thoughtSignature": _SCRIPTED_SIGNATURE})
    return {"role": _ROLES[speaker], "parts": parts}


def _named(call: ToolCall) -> Json:
    return {"id": call.id, "name": call.name} if call.id else {"name": call.name}


def read(body: Json) -> Reply | Failure:
    counts, model = body.get("usageMetadata"), body.get("modelVersion")
    usage = counted(_usage, counts)
    if body.get("error"):
        return endings.reported_error(body["error"], usage, model)
    blocked = (body.get("promptFeedback") or {}).get("blockReason")
    candidate = {} if blocked or endings.lacks(body, "candidates") else body["candidates"][0]
    reason = candidate.get("finishReason")
    if endings.is_broken(reason):
        return endings.broken_off(reason, usage, model)
    if reason == "PUP_LIMITED_DISABLED":
        return Failure("key", "Google has restricted this account (PUP_LIMITED_DISABLED).")
    # Gemini produces empty text parts, and rejects them when they come back without a signature.
    parts = [part for part in (candidate.get("content") or {}).get("parts") or () if part != {"text": ""}]
    calls = [part["functionCall"] for part in parts if "functionCall" in part]
    if not (parts or reason or blocked):
        return endings.no_reply(usage, model)
    # A summary is for the reader. Sent back, it would be paid for as input, and the model would read it.
    replayed = [part for part in parts if not part.get("thought") or "thoughtSignature" in part]
    return Reply(
        text="".join([part.get("text") or "" for part in parts if not part.get("thought")]),
        finish="blocked" if blocked else endings.finish_of(reason),
        usage=usage,
        model=model,
        reasoning=readable([part for part in parts if part.get("thought")]),
        native=dumps(replayed) if calls or any("thoughtSignature" in part for part in parts) else None,
        tool_calls=tuple(ToolCall(c.get("id") or "", c["name"], dumps(c.get("args", {})).decode()) for c in calls),
        flex=isinstance(counts, dict) and str(counts.get("serviceTier")).lower() == "flex",
    )


def _usage(counts: Json) -> Usage:
    thinking = counts.get("thoughtsTokenCount", 0)
    return Usage(
        input=counts["promptTokenCount"] + counts.get("toolUsePromptTokenCount", 0),
        output=counts.get("candidatesTokenCount", 0) + thinking,
        cache_read=counts.get("cachedContentTokenCount", 0),
        thinking=thinking,
    )
