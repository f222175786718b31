"""Mistral's chat and embedding formats. A field that is unknown or out of range gets a 422."""

import re

from batchkit.jsonio import Json
from batchkit.simulator.calls import Completion, Endpoint, Prompt, Rejected, names, require
from batchkit.simulator.hosts.base import read_effort
from batchkit.simulator.models import ANY_EFFORT, open_model_effort
from batchkit.simulator.openai_calls import (
    NO_CHOICES,
    read_chat_as,
    read_embeddings,
    write_embeddings,
    write_plain_chat,
)

FIELDS = names(
    "model messages temperature top_p max_tokens stream stop random_seed metadata response_format tools tool_choice "
    "presence_penalty frequency_penalty min_tokens repetition_penalty top_k logprobs top_logprobs prompt_logprobs "
    "top_prompt_logprobs n prediction parallel_tool_calls reasoning_effort prompt_mode guardrails prompt_cache_key "
    "service_tier watermarking safe_prompt"
)
EMBEDDING_FIELDS = names("model input metadata output_dimension output_dtype encoding_format")
MESSAGE_FIELDS = {
    "system": names("role content"),
    "user": names("role content"),
    "assistant": names("role content tool_calls prefix"),
    "tool": names("role content tool_call_id name"),
}
ORDER = "invalid_request_message_order"
CALL_ID = re.compile(r"[a-zA-Z0-9]{9}")


def valid(condition: object, field: str, message: str) -> None:
    if not condition:
        raise Rejected(422, message, "value_error", field)


def known(body: Json, fields: frozenset[str]) -> None:
    if extra := body.keys() - fields:
        raise Rejected(422, "Extra inputs are not permitted", "extra_forbidden", min(extra))


def check_fields(body: Json) -> None:
    """The checks that need no model, which an upload gets as well as a call."""
    known(body, FIELDS)
    valid(0 <= (body.get("temperature") or 0) <= 1.5, "temperature", "Input should be less than or equal to 1.5")
    valid((body.get("max_tokens") or 0) >= 0, "max_tokens", "Input should be greater than or equal to 0")
    for message in body["messages"]:
        valid(message["role"] in MESSAGE_FIELDS, "messages", f"Input tag '{message['role']}' is not an expected role")
        known(message, MESSAGE_FIELDS[message["role"]])


def read(provider: str, body: Json, _: str) -> Prompt:
    check_fields(body)
    _check_messages(body["messages"])
    choice = "required" if body.get("tool_choice") == "any" else body.get("tool_choice")
    prompt = read_chat_as(provider, body, messages=list(map(_without_thinking, body["messages"])), tool_choice=choice)
    prompt.effort = read_effort(body.get("reasoning_effort"), ANY_EFFORT, open_model_effort(prompt.model))
    require(prompt.answers == 1 or "large" not in prompt.model, "This model does not support N completions.")
    greedy = body.get("temperature") == 0
    require(not greedy or body.get("top_p") in (None, 1), "top_p must be 1 when using greedy sampling.")
    return prompt


def _check_messages(messages: list[Json]) -> None:
    previous = None
    for message in messages:
        role = message["role"]
        misplaced = (role, previous) in (("user", "tool"), ("system", "tool"), ("system", "assistant"))
        require(not misplaced, f"Unexpected role '{role}' after role '{previous}'", ORDER)
        if role == "assistant":
            empty = "Assistant message must have either content or tool_calls, but not none."
            require(message.get("content") or message.get("tool_calls"), empty, "invalid_request_assistant_message")
        for call in message.get("tool_calls") or ():
            wrong = f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9."
            require(CALL_ID.fullmatch(call["id"]), wrong, "invalid_function_call")
        previous = role
    if previous == "assistant":
        last = "Expected last role User or Tool (or Assistant with prefix True) for serving but got assistant"
        require(messages[-1].get("prefix"), last, ORDER)


def _without_thinking(message: Json) -> Json:
    if not isinstance(message.get("content"), list):
        return message
    return message | {"content": [part for part in message["content"] if part["type"] != "thinking"]}


def write(prompt: Prompt, done: Completion) -> Json:
    response, reply = write_plain_chat(prompt, done), done.reply
    choice = response["choices"][0]
    message = choice["message"]
    message["content"] = text = prompt.prefill + reply.text  # Its reply repeats the prefix.
    if reply.reasoning:
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": reply.reasoning}]}
        message["content"] = [thinking, {"type": "text", "text": text}] if text else [thinking]
    for index, call in enumerate(message.setdefault("tool_calls", None) or ()):
        call |= {"id": f"{done.serial % 10**7:07d}{index:02d}", "index": index}
    if reply.finish in ("aborted", "blocked"):
        choice["finish_reason"] = "error"
    del response["usage"]["completion_tokens_details"], response["system_fingerprint"]
    response["usage"]["prompt_tokens_details"] = {"cached_tokens": done.usage.cache_read}
    return response


def read_vectors(provider: str, body: Json, context: str) -> Prompt:
    known(body, EMBEDDING_FIELDS)
    size = {"dimensions": body["output_dimension"]} if body.get("output_dimension") else {}
    prompt = read_embeddings(provider, {"model": body["model"], "input": body["input"], **size}, context)
    prompt.body = body
    return prompt


def write_vectors(prompt: Prompt, done: Completion) -> Json:
    response = write_embeddings(prompt, done)
    response["usage"]["completion_tokens"] = 0
    return response | {"id": done.id}


CHAT = Endpoint("mistral-", read, write, NO_CHOICES)
EMBEDDINGS = Endpoint("embedding-", read_vectors, write_vectors)
