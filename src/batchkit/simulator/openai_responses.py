"""OpenAI's Responses format."""

import json

from batchkit.jsonio import Json
from batchkit.simulator import replies
from batchkit.simulator.calls import Completion, Endpoint, Prompt, Rejected, names, only, require, sign, signed
from batchkit.simulator.models import version
from batchkit.simulator.openai_calls import UNKNOWN, read_parts, read_schema, read_settings, read_tools, service_tier

FIELDS = names(
    "access_programs background background_options context_management conversation image include input instructions "
    "max_output_tokens max_tool_calls metadata model moderation parallel_tool_calls previous_response_id prompt "
    "prompt_cache_key prompt_cache_options prompt_cache_retention reasoning safety_identifier service_tier "
    "storage_routing store stream stream_options temperature text tool_choice tools top_logprobs top_p truncation user"
)
MESSAGE_FIELDS = names("type role content id status phase")
_AFTER_REASONING = "_r"  # ends the id of an item that came after a reasoning item, so that the loss of either shows


def read(provider: str, body: Json, _: str) -> Prompt:
    only(body, FIELDS, UNKNOWN)
    prompt = Prompt(provider, body["model"], body, cap=body.get("max_output_tokens"))
    if prompt.cap is not None and prompt.cap < 16:
        message = f"Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16, got {prompt.cap}."
        raise Rejected(400, message, "integer_below_min_value", "max_output_tokens")
    read_tools(prompt, body.get("tools") or [])
    instructions_last = version(prompt.model) in ((6, 2), (6, 3))
    if body.get("instructions") and not instructions_last:
        prompt.add("system", body["instructions"])
    items = body["input"]
    require(items, "One of 'input' or 'previous_response_id' must be provided.", "missing_required_parameter")
    _read_items(prompt, [{"role": "user", "content": items}] if isinstance(items, str) else items)
    if "message.output_text.logprobs" in (body.get("include") or ()):
        prompt.top_logprobs = body.get("top_logprobs") or 0
    reasoning = body.get("reasoning") or {}
    read_settings(prompt, reasoning.get("effort"))
    summary = reasoning.get("summary")
    require(summary in (None, "auto", "concise", "detailed"), "Invalid value.", "invalid_value", "reasoning.summary")
    prompt.wants_summary = summary is not None
    if body.get("instructions") and instructions_last:  # After the conversation, and outside what is cached.
        prompt.blocks.append(body["instructions"])
        prompt.messages.append(("instructions", body["instructions"]))
    output = (body.get("text") or {}).get("format") or {}
    if output.get("type") == "json_schema":
        read_schema(prompt, output)
    return prompt


def _read_items(prompt: Prompt, items: list[Json]) -> None:
    awaited: set[str] = set()
    reasoning = None  # the id of the item before, if it is a reasoning item
    orphan = "Item '{}' of type 'reasoning' was provided without its required following item."
    for item in items:
        kind, item_id = item.get("type", "message"), item.get("id") or ""
        if reasoning and kind != "function_call" and item.get("role") != "assistant":
            raise Rejected(400, orphan.format(reasoning), param="input")
        if item_id.endswith(_AFTER_REASONING) and not reasoning:
            raise Rejected(400, f"Item '{item_id}' was provided without its required 'reasoning' item.", param="input")
        reasoning = None
        if kind == "message":
            _read_message(prompt, item)
        elif kind == "reasoning":
            reasoning = _read_reasoning(prompt, item)
        elif kind == "function_call":
            awaited.add(item["call_id"])
            prompt.blocks.append(item["name"] + item["arguments"])
        elif kind == "function_call_output":
            require(item["call_id"] in awaited, f"No tool call found for function call output {item['call_id']}.")
            awaited.remove(item["call_id"])
            output = item["output"]
            prompt.add("tool", output if isinstance(output, str) else "".join(part["text"] for part in output))
        else:
            raise Rejected(400, f"Invalid value: '{kind}'.", "invalid_value", "input")
    require(not reasoning, orphan.format(reasoning), param="input")
    require(not awaited, f"No tool output found for function call {min(awaited, default='')}.", param="input")


def _read_message(prompt: Prompt, item: Json) -> None:
    only(item, MESSAGE_FIELDS, UNKNOWN)
    role, content = item["role"], item["content"]
    require(role in ("user", "assistant", "system", "developer"), "Invalid value for 'role'.", "invalid_value")
    if isinstance(content, str):
        prompt.add(role, content)
        return
    allowed = ("output_text", "refusal") if role == "assistant" else ("input_text",)
    for part in content:
        if part["type"] not in allowed:
            raise Rejected(400, f"Invalid value: '{part['type']}'. Supported values are: {allowed}.", "invalid_value")
    read_parts(prompt, role, content)


def _read_reasoning(prompt: Prompt, item: Json) -> str:
    item_id: str = item["id"]
    require(isinstance(item["summary"], list), "Invalid type for 'summary'.", "invalid_type")
    if encrypted := item.get("encrypted_content"):
        if not signed(encrypted, item_id):
            message = f"The encrypted content for item {item_id} could not be verified."
            raise Rejected(400, message, "invalid_encrypted_content")
    elif prompt.body.get("store") is False:
        raise Rejected(404, f"Item with id '{item_id}' not found. Items are not persisted when `store` is false.")
    return item_id


def write(prompt: Prompt, done: Completion) -> Json:
    reply, usage = done.reply, done.usage
    cut = {"length": "max_output_tokens", "blocked": "content_filter"}.get(reply.finish)
    status = "incomplete" if cut else "completed"
    error = None
    if reply.finish == "aborted":
        status, error = "failed", {"code": "server_error", "message": "The model failed to finish its response."}
    output: list[Json] = []
    if reply.text or reply.finish == "refusal" or not (cut or reply.tool_calls):
        logprobs = [] if prompt.top_logprobs is None else replies.logprobs(reply, prompt.top_logprobs, prompt.provider)
        part: Json = {"type": "output_text", "annotations": [], "logprobs": logprobs, "text": reply.text}
        if reply.finish == "refusal":
            part = {"type": "refusal", "refusal": reply.text or "I can't help with that."}
        message = {"id": f"msg_{done.serial:012d}", "type": "message", "role": "assistant", "content": [part]}
        if version(done.model) >= (5, 3):
            message["phase"] = "commentary" if reply.tool_calls else "final_answer"
        output.append(message | {"status": status})
    for index, call in enumerate(reply.tool_calls):
        ids = {"id": f"fc_{done.serial:012d}{index}", "call_id": f"call_{done.serial:012d}{index}"}
        arguments = json.dumps(call.arguments)
        output.append({**ids, "type": "function_call", "status": status, "name": call.name, "arguments": arguments})
    if usage.thinking:
        if output:
            output[0]["id"] += _AFTER_REASONING
        item_id = f"rs_{done.serial:012d}"
        secret = sign(done.serial, item_id)
        summary = [{"type": "summary_text", "text": reply.reasoning}] if prompt.wants_summary else []
        item = {"id": item_id, "type": "reasoning", "content": [], "encrypted_content": secret, "summary": summary}
        output.insert(0, item)
    return {
        "id": done.id,
        "object": "response",
        "created_at": int(done.time),
        "status": status,
        "error": error,
        "incomplete_details": {"reason": cut} if cut else None,
        "model": done.model,
        "output": output,
        "max_output_tokens": prompt.cap,
        "parallel_tool_calls": True,
        "reasoning": {"effort": prompt.effort, "summary": "detailed" if prompt.wants_summary else None},
        "service_tier": service_tier(done),
        "store": prompt.body.get("store", True),
        "tool_choice": prompt.body.get("tool_choice", "auto"),
        "tools": prompt.body.get("tools", []),
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.thinking},
            "total_tokens": usage.input + usage.output,
        },
        "metadata": {},
    }


RESPONSES = Endpoint("resp_", read, write, {"object": "response", "status": "completed", "output": [], "usage": None})
