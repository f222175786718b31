"""Chat Completions and embeddings on OpenAI, Groq and compatible servers, and the rules that Responses shares."""

import base64
import json
import re
import struct

from batchkit.jsonio import Json, canonical
from batchkit.simulator import prose, replies
from batchkit.simulator.calls import Completion, Endpoint, Prompt, Rejected, names, only, require, tokens
from batchkit.simulator.models import embedding_dimensions, groq_efforts, openai_efforts, version

UNKNOWN = "Unknown parameter: '{}'."
_SHARED = names(
    "model messages frequency_penalty presence_penalty function_call functions logit_bias logprobs top_logprobs "
    "max_completion_tokens max_tokens metadata n parallel_tool_calls reasoning_effort response_format seed "
    "service_tier stop store stream temperature tool_choice tools top_p user"
)
FIELDS = {
    "openai": _SHARED
    | names(
        "audio modalities moderation prediction prompt_cache_key prompt_cache_options prompt_cache_retention "
        "safety_identifier stream_options verbosity web_search_options"
    ),
    "groq": _SHARED
    | names(
        "citation_options compound_custom disable_tool_validation documents exclude_domains include_domains "
        "include_reasoning reasoning_format search_settings"
    ),
}
FIELDS["azure"] = FIELDS["openai"] | names("data_sources user_security_context")
GROQ_MESSAGE_FIELDS = names("role content name reasoning tool_calls tool_call_id function_call")


def unsupported(name: str, advice: str = "") -> Rejected:
    message = f"Unsupported parameter: '{name}' is not supported with this model.{advice}"
    return Rejected(400, message, "unsupported_parameter", name)


def read_settings(prompt: Prompt, effort: str | None) -> None:
    """Effort, sampling, logprobs, tier and caching. Call it once the input is read."""
    body, model = prompt.body, prompt.model
    require(not body.get("stream"), "Streaming is not supported here.", param="stream")
    require(0 <= (body.get("temperature") or 0) <= 2, "Invalid 'temperature': expected 0 to 2.", param="temperature")
    require(0 <= (prompt.top_logprobs or 0) <= 20, "Invalid 'top_logprobs': expected 0 to 20.", param="top_logprobs")
    if prompt.provider not in FIELDS:
        return
    prompt.flex = body.get("service_tier") == "flex"
    efforts = groq_efforts(model) if prompt.provider == "groq" else openai_efforts(model)
    if effort is not None and effort not in efforts:
        message = f"Unsupported value: reasoning effort '{effort}' is not supported with the '{model}' model."
        raise Rejected(400, message, "unsupported_value", "reasoning_effort")
    prompt.effort = "medium" if effort == "default" else effort or (efforts[0] if efforts else "none")
    if prompt.provider == "groq":
        return
    if prompt.effort != "none":
        if body.get("temperature") not in (None, 1):
            raise unsupported("temperature")
        if body.get("top_p") is not None:
            raise unsupported("top_p")
        if prompt.top_logprobs is not None:
            raise unsupported("logprobs")
    require(efforts or not prompt.flex, "Flex is not available for this model.", "invalid_value", "service_tier")
    options = body.get("prompt_cache_options")
    if version(model) < (5, 6):
        if options:
            raise unsupported("prompt_cache_options")
    elif (options or {}).get("mode") != "explicit":
        prompt.breakpoints.append((len(prompt.blocks), "30m"))
    del prompt.breakpoints[:-4]  # Only the latest four are written.


def read_parts(prompt: Prompt, role: str, parts: list[Json]) -> None:
    """A message in parts, any of which may end a prefix to cache."""
    for index, part in enumerate(parts):
        prompt.add(role, part["refusal" if part.get("type") == "refusal" else "text"], continues=index > 0)
        if mark := part.get("prompt_cache_breakpoint"):
            if version(prompt.model) < (5, 6) or role == "assistant":
                raise unsupported("prompt_cache_breakpoint")
            require(mark["mode"] == "explicit", "Invalid value for 'prompt_cache_breakpoint.mode'.", "invalid_value")
            prompt.breakpoints.append((len(prompt.blocks), "30m"))


def read_tools(prompt: Prompt, functions: list[Json]) -> None:
    choice = prompt.body.get("tool_choice") or "auto"
    require(functions or choice == "auto", "'tool_choice' is only allowed when 'tools' are specified.")
    named = choice.get("function", choice).get("name") if isinstance(choice, dict) else None
    for function in functions:
        prompt.blocks.append(canonical(function).decode())
        name = function["name"]
        if choice != "none" and named in (None, name):
            prompt.tools[name] = function.get("parameters") or {}
    prompt.must_call = choice == "required" or named is not None


def read_schema(prompt: Prompt, output: Json) -> None:
    require(output["name"], "The response format needs a name.")
    prompt.schema = output["schema"]
    if output.get("strict") and prompt.provider in FIELDS:
        check_strict(output["schema"])


def check_strict(node: object) -> None:
    if isinstance(node, dict):
        if node.get("type") == "object":
            closed = node.get("additionalProperties") is False
            require(closed, "Invalid schema: 'additionalProperties' is required to be supplied and to be false.")
            complete = set(node.get("required", ())) == set(node.get("properties", ()))
            require(complete, "Invalid schema: 'required' must be an array including every key in properties.")
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            check_strict(child)


def read_chat(provider: str, body: Json, _: str) -> Prompt:
    if provider in FIELDS:
        only(body, FIELDS[provider], UNKNOWN)
    prompt = Prompt(provider, body["model"], body, cap=body.get("max_completion_tokens", body.get("max_tokens")))
    require(prompt.cap is None or prompt.cap >= 1, "Invalid 'max_completion_tokens': expected a value >= 1.")
    read_tools(prompt, [tool["function"] for tool in body.get("tools") or ()])
    _read_messages(prompt)
    if body.get("logprobs"):
        prompt.top_logprobs = body.get("top_logprobs") or 0
    else:
        require(not body.get("top_logprobs"), "'logprobs' must be true to use 'top_logprobs'.", param="top_logprobs")
    read_settings(prompt, body.get("reasoning_effort"))
    output = body.get("response_format") or {}
    if output.get("type") == "json_schema":
        read_schema(prompt, output["json_schema"])
    prompt.answers = body.get("n") or 1
    most = 8 if provider in ("openai", "azure", "mistral") else 1
    require(1 <= prompt.answers <= most, f"Invalid 'n': expected a value from 1 to {most}.", param="n")
    if provider in ("openai", "azure"):
        _check_openai_chat(prompt)
    elif body["messages"][-1]["role"] == "assistant":
        prompt.prefill = prompt.messages[-1][1]
    if provider == "groq":
        for name in ("logprobs", "logit_bias", "frequency_penalty", "presence_penalty"):
            if body.get(name):
                raise unsupported(name)
        both = "include_reasoning" in body and "reasoning_format" in body
        require(not both, "cannot specify both `include_reasoning` and `reasoning_format`")
    return prompt


def read_chat_as(provider: str, body: Json, **changes: object) -> Prompt:
    """Read a host's request as a plain one with these fields changed. A field that is None is left out."""
    plain = {name: value for name, value in (body | changes).items() if value is not None}
    prompt = read_chat(provider, plain, "")
    prompt.body = body
    return prompt


def _check_openai_chat(prompt: Prompt) -> None:
    body, number = prompt.body, version(prompt.model)
    if not openai_efforts(prompt.model):
        return
    if "max_tokens" in body:
        raise unsupported("max_tokens", " Use 'max_completion_tokens' instead.")
    if "n" in body and number >= (5, 6):
        raise unsupported("n")
    if (5, 0) <= number < (6, 0) and (prompt.top_logprobs or 0) > 5:
        raise Rejected(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.", param="top_logprobs")
    if body.get("stop") and ((5, 0) <= number < (6, 0) or re.search(r"astra|luna|^o[34]", prompt.model)):
        raise unsupported("stop")
    require(body.get("reasoning_effort", "") is not None, "Invalid 'reasoning_effort': null.", param="reasoning_effort")
    if body.get("tools") and number >= (5, 4):
        allowed = prompt.effort == "none" or (number < (5, 6) and "reasoning_effort" not in body)
        require(allowed, "Function tools with reasoning_effort are not supported here. Use /v1/responses.")


def _read_messages(prompt: Prompt) -> None:
    require(prompt.body["messages"], "Invalid 'messages': empty array.", "empty_array", "messages")
    awaited: set[str] = set()
    unanswered = "An assistant message with 'tool_calls' must be followed by a tool message for each 'tool_call_id'."
    for message in prompt.body["messages"]:
        role, content, calls = message["role"], message.get("content"), message.get("tool_calls")
        require(role in ("system", "developer", "user", "assistant", "tool"), "Invalid value for 'role'.")
        if prompt.provider == "groq":
            only(message, GROQ_MESSAGE_FIELDS, "'messages': property '{}' is unsupported")
        if role == "tool":
            require(message["tool_call_id"] in awaited, "A 'tool' message must answer a preceding 'tool_calls'.")
            awaited.remove(message["tool_call_id"])
        else:
            require(not awaited, unanswered)
        require(calls != [], "Invalid 'tool_calls': empty array.", "empty_array")
        require(content is not None or calls, "Invalid value for 'content': expected a string, got null.")
        if isinstance(content, str):
            prompt.add(role, content)
        elif content is not None:
            read_parts(prompt, role, content)
        for call in calls or ():
            awaited.add(call["id"])
            prompt.blocks.append(call["function"]["name"] + call["function"]["arguments"])
    require(not awaited, unanswered)


def service_tier(done: Completion) -> str:
    return "flex" if done.tier == "flex" else "default"  # Batch results do not show their discount.


def write_chat(prompt: Prompt, done: Completion) -> Json:
    reply, response = done.reply, write_plain_chat(prompt, done)
    message = response["choices"][0]["message"]
    if prompt.provider in ("openai", "azure"):
        message |= {"refusal": None, "annotations": []}
        if reply.finish == "refusal":
            message |= {"content": None, "refusal": reply.text or "I can't help with that."}
    elif reply.reasoning and prompt.body.get("include_reasoning", True):
        form = prompt.body.get("reasoning_format", "raw" if _qwen_on_groq(prompt) else "parsed")
        if form == "parsed":
            message["reasoning"] = reply.reasoning
        elif form == "raw":
            message["content"] = f"<think>\n{reply.reasoning}\n</think>\n\n{reply.text}"
    on_demand = prompt.provider == "groq" and done.tier != "flex"
    return response | {"service_tier": "on_demand" if on_demand else service_tier(done)}


def _qwen_on_groq(prompt: Prompt) -> bool:
    """Whether reasoning comes in the text unless the request says otherwise."""
    structured = prompt.body.get("tools") or prompt.body.get("response_format") or "include_reasoning" in prompt.body
    return prompt.provider == "groq" and "qwen" in prompt.model and not structured


def write_plain_chat(prompt: Prompt, done: Completion, reasoning_field: str | None = None) -> Json:
    """What the chat responses of all hosts have in common."""
    reply, usage = done.reply, done.usage
    message: Json = {"role": "assistant", "content": reply.text}
    if reasoning_field and reply.reasoning:
        message[reasoning_field] = reply.reasoning
    finish = {"length": "length", "blocked": "content_filter", "aborted": "abort"}.get(reply.finish, "stop")
    if reply.tool_calls:
        finish, message["content"] = "tool_calls", reply.text or None
        message["tool_calls"] = [
            {
                "id": f"call_{done.serial:012d}{index}",
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for index, call in enumerate(reply.tool_calls)
        ]
    top = prompt.top_logprobs
    logprobs = None if top is None else {"content": replies.logprobs(reply, top, prompt.provider), "refusal": None}
    return {
        "id": done.id,
        "object": "chat.completion",
        "created": int(done.time),
        "model": done.model,
        "choices": [{"index": 0, "message": message, "logprobs": logprobs, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
            "completion_tokens_details": {"reasoning_tokens": usage.thinking},
        },
        "system_fingerprint": None,
    }


def read_embeddings(provider: str, body: Json, _: str) -> Prompt:
    only(body, names("model input dimensions encoding_format user"), UNKNOWN)
    inputs = [body["input"]] if isinstance(body["input"], str) else body["input"]
    require(0 < len(inputs) <= 2048, "'input' must hold 1 to 2048 items.", param="input")
    for text in inputs:
        require(isinstance(text, str) and text, "'input' cannot be an empty string.", param="input")
        require(tokens([text]) <= 8192, "This model's maximum context length is 8192 tokens.", param="input")
    require(tokens(inputs) <= 300_000, "The maximum is 300000 tokens per request.", "max_tokens_per_request")
    most = embedding_dimensions(body["model"])
    dimensions = body.get("dimensions", most)
    require(
        dimensions > 0 and (dimensions <= most or provider not in FIELDS), "Invalid 'dimensions'.", param="dimensions"
    )
    return Prompt(provider, body["model"], body, blocks=inputs, dimensions=dimensions)


def write_embeddings(prompt: Prompt, done: Completion) -> Json:
    data = []
    for index, text in enumerate(prompt.blocks):
        vector = prose.embed(text, prompt.dimensions or 1)
        packed = prompt.body.get("encoding_format") == "base64"
        embedding = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() if packed else vector
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    usage = {"prompt_tokens": done.usage.input, "total_tokens": done.usage.input}
    return {"object": "list", "data": data, "model": done.model, "usage": usage}


NO_CHOICES: Json = {"object": "chat.completion", "choices": [], "usage": None}
CHAT = Endpoint("chatcmpl-", read_chat, write_chat, NO_CHOICES)
EMBEDDINGS = Endpoint("embedding-", read_embeddings, write_embeddings)
