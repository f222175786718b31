"""The Chat Completions format, as OpenAI, Groq and compatible servers speak it."""

from orjson import Fragment

from batchkit.jsonio import Json, dumps
from batchkit.providers import models
from batchkit.providers.failures import Failure, classify_line
from batchkit.providers.formats.common import TOP_LOGPROBS, first_token, openai_options, renamed
from batchkit.providers.types import Finish, Message, Reply, Request, ToolCall, Usage

_FINISH: dict[str | None, Finish] = {"length": "length", "content_filter": "blocked"}


def write(request: Request) -> Json:
    route, shape = request.route, request.shape
    messages: list[object] = [{"role": "system", "content": request.system}] if request.system else []
    for message in request.messages:
        messages += _messages(message)
    body: Json = {
        "model": route.model,
        "messages": messages,
        # Some compatible servers ignore the newer name, and so would run with no cap.
        "max_completion_tokens" if route.provider in models.PROVIDERS else "max_tokens": shape.cap,
        **renamed(request, temperature="temperature", top_p="top_p", stop="stop", reasoning="reasoning_effort"),
        **openai_options(request),
    }
    if request.seed is not None:
        body["seed"] = request.seed
    if shape.logprobs:
        body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
    if shape.schema:
        schema = {"name": "verdict", "schema": shape.schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if request.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if not request.may_call_tools:
            body["tool_choice"] = "none"
    return body


def _messages(message: Message) -> list[object]:
    if message.native:
        return [Fragment(message.native)]
    if not message.tool_calls:
        return [{"role": message.role, "content": message.text}]
    if message.role == "tool":
        pairs = zip(message.tool_calls, message.results, strict=True)
        return [{"role": "tool", "tool_call_id": call.id, "content": result} for call, result in pairs]
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.tool_calls
    ]
    return [{"role": "assistant", "content": message.text or None, "tool_calls": calls}]


def read(body: Json) -> Reply | Failure:
    choice = (body.get("choices") or [{}])[0]
    if error := body.get("error") or choice.get("error"):  # Gateways report upstream faults under status 200.
        code = error.get("code") if isinstance(error, dict) else 0
        return classify_line(code if isinstance(code, int) else 0, error)
    if "choices" not in body:
        return Failure("server", "The server's answer is not a chat completion.")
    message = choice.get("message") or {}
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    # Open-weight models put their thinking in the content unless the server parses it out.
    thinks = content.lstrip().startswith("<think>")
    text = content.partition("</think>")[2].lstrip() if thinks else content
    calls = message.get("tool_calls") or ()
    reply = Reply(
        text=text or message.get("refusal") or "",
        finish="refusal" if message.get("refusal") else _FINISH.get(choice.get("finish_reason"), "stop"),
        usage=usage(body.get("usage"), "prompt_tokens", "completion_tokens"),
        model=body.get("model"),
        tool_calls=tuple(ToolCall(c["id"], c["function"]["name"], c["function"]["arguments"]) for c in calls),
        logprobs=None if thinks else first_token((choice.get("logprobs") or {}).get("content")),
        flex=body.get("service_tier") == "flex",
    )
    if kept := {key: message[key] for key in ("tool_calls", "reasoning_details") if message.get(key)}:
        reply.native = dumps({"role": "assistant", "content": text or None, **kept})
    return reply


def usage(counts: Json | None, input_name: str, output_name: str) -> Usage | None:
    """Usage in either of OpenAI's formats, which differ only in names."""
    if not counts or counts.get(input_name) is None or counts.get(output_name) is None:
        return None
    inputs = counts.get(f"{input_name}_details") or {}
    return Usage(
        input=counts[input_name],
        output=counts[output_name],
        cache_read=inputs.get("cached_tokens") or 0,
        cache_write=inputs.get("cache_write_tokens") or 0,
        thinking=(counts.get(f"{output_name}_details") or {}).get("reasoning_tokens") or 0,
    )
