"""Anthropic's Messages format."""

from batchkit.jsonio import Json, canonical
from batchkit.simulator.calls import Completion, Endpoint, Prompt, Rejected, names, only, require, sign, signed
from batchkit.simulator.models import claude_takes_prefill, older, version

NO_SAMPLING_FROM = "2026-10-21"
EXTRA = "{}: Extra inputs are not permitted"
FIELDS = names(
    "model max_tokens messages system cache_control container diagnostics inference_geo metadata output_config "
    "service_tier speed stop_sequences thinking tool_choice tools user_profile_id workspace_id stream "
    "temperature top_p top_k"
)
MESSAGE_FIELDS = names("role content")
BLOCK_FIELDS = {
    "text": names("type text cache_control citations"),
    "thinking": names("type thinking signature"),
    "redacted_thinking": names("type data"),
    "tool_use": names("type id name input cache_control caller"),
    "tool_result": names("type tool_use_id content is_error cache_control"),
}
_AFTER_THINKING = "_t"  # ends the id of a tool call that came with a thinking block, so that its loss shows


def read(provider: str, body: Json, api_version: str) -> Prompt:
    only(body, FIELDS, EXTRA)
    prompt = Prompt(provider, body["model"], body, cap=body["max_tokens"])
    require(isinstance(prompt.cap, int) and prompt.cap >= 1, "max_tokens: must be greater than or equal to 1")
    require(not body.get("stream"), "stream: streaming is not supported here")
    _read_thinking(prompt)
    _check_sampling(prompt, api_version)
    choice = body.get("tool_choice", {}).get("type", "auto")
    for tool in body.get("tools", ()):
        prompt.blocks.append(canonical([tool["name"], tool.get("description"), tool["input_schema"]]).decode())
        _mark(prompt, tool)
        if choice != "none" and body.get("tool_choice", {}).get("name", tool["name"]) == tool["name"]:
            prompt.tools[tool["name"]] = tool["input_schema"]
    prompt.must_call = choice in ("any", "tool")
    manual = body.get("thinking", {}).get("type") == "enabled"
    require(not (manual and prompt.must_call), "Thinking may not be enabled when tool_choice forces tool use.")
    if system := body.get("system"):
        _read_content(prompt, "system", system, "system")
    if output := body.get("output_config", {}).get("format"):
        require(output["type"] == "json_schema", "output_config.format.type: Input should be 'json_schema'")
        prompt.schema = output["schema"]
        check_schema(output["schema"])
    _read_messages(prompt)
    _mark(prompt, body)
    require(len(prompt.breakpoints) <= 4, "A maximum of 4 blocks with cache_control may be provided.")
    lifetimes = [ttl for _, ttl in prompt.breakpoints]
    require(lifetimes == sorted(lifetimes), "a ttl='1h' cache_control block must not come after a ttl='5m' one")
    return prompt


def _read_thinking(prompt: Prompt) -> None:
    number, thinking = version(prompt.model), prompt.body.get("thinking", {})
    output = prompt.body.get("output_config", {})
    only(output, names("effort format"), "output_config." + EXTRA)
    effort = output.get("effort", "medium")
    require(effort in ("low", "medium", "high", "xhigh", "max"), f"output_config.effort: invalid value {effort!r}")
    kind = thinking["type"] if thinking else "adaptive" if number >= (5, 0) else "disabled"
    require(thinking.get("display") in (None, "summarized", "omitted"), "thinking.display: invalid value")
    require(kind != "disabled" or "display" not in thinking, EXTRA.format("thinking.disabled.display"))
    require(kind in ("adaptive", "enabled", "disabled", "between_tools"), f"thinking.type: invalid value {kind!r}")
    require(kind != "adaptive" or not older(prompt.model, (4, 6)), "adaptive thinking is not supported on this model")
    sonnet_5_5 = "sonnet" in prompt.model and number == (5, 5)
    always = "fable" in prompt.model or "mythos" in prompt.model or (number >= (5, 5) and "haiku" not in prompt.model)
    offered = {"disabled": not always, "between_tools": sonnet_5_5}.get(kind, True)
    require(offered, f'"thinking.type.{kind}" is not supported for this model.')
    require(effort != "xhigh" or not older(prompt.model, (4, 7)), "This model does not support effort level 'xhigh'.")
    if kind == "enabled":
        require(number < (4, 7), '"thinking.type.enabled" is not supported for this model. Use "adaptive".')
        budget = thinking["budget_tokens"]
        require(budget >= 1024, "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024")
        require(budget < prompt.body["max_tokens"], "`max_tokens` must be greater than `thinking.budget_tokens`.")
    prompt.effort = effort if kind in ("adaptive", "enabled") else "none"


def _check_sampling(prompt: Prompt, api_version: str) -> None:
    for name, default in (("temperature", 1), ("top_p", 1), ("top_k", None)):
        if name not in prompt.body:
            continue
        value = prompt.body[name]
        require(api_version < NO_SAMPLING_FROM, f"`{name}` is not supported in API version {api_version}.")
        require(value >= 0 and (name == "top_k" or value <= 1), f"{name}: range: 0..1")
        if value != default:
            require(version(prompt.model) < (4, 7), f"`{name}` is deprecated for this model.")
            require(name == "top_p" or prompt.effort == "none", f"`{name}` may not be set when thinking is enabled.")
            require(prompt.effort == "none" or value >= 0.95, "`top_p` must be at least 0.95 when thinking is enabled.")
    both = "temperature" in prompt.body and "top_p" in prompt.body and (4, 1) <= version(prompt.model) < (4, 7)
    require(not both, "`temperature` and `top_p` cannot both be specified for this model. Please use only one.")


def check_schema(node: object) -> None:
    if isinstance(node, dict):
        if node.get("type") == "object":
            closed = node.get("additionalProperties") is False
            require(closed, "output_config.format.schema: 'additionalProperties' must be explicitly set to false")
        bounded = any(isinstance(node.get(bound), int | float) for bound in ("minimum", "maximum"))
        require(not bounded, "output_config.format.schema: properties maximum, minimum are not supported")
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            check_schema(child)


def _mark(prompt: Prompt, holder: Json) -> None:
    if control := holder.get("cache_control"):
        ttl = control.get("ttl", "5m")
        require(control["type"] == "ephemeral" and ttl in ("5m", "1h"), "cache_control: invalid type or ttl")
        prompt.breakpoints.append((len(prompt.blocks), ttl))


def _read_messages(prompt: Prompt) -> None:
    messages = prompt.body["messages"]
    require(messages, "messages: at least one message is required")
    awaited: set[str] = set()
    for index, message in enumerate(messages):
        role, content = message["role"], message["content"]
        if len(message) > 2:
            only(message, MESSAGE_FIELDS, f"messages.{index}.{EXTRA}")
        if role not in ("user", "assistant", "system"):
            raise Rejected(400, f'messages.{index}: Unexpected role "{role}".')
        if not content:
            raise Rejected(400, f"messages.{index}: all messages must have non-empty content")
        calls, results = _read_content(prompt, role, content, f"messages.{index}.content")
        if results != awaited:
            ids = ", ".join(sorted(results ^ awaited))
            raise Rejected(400, f"messages.{index}: each `tool_use` needs one `tool_result` in the next message: {ids}")
        awaited = calls
    require(not awaited, "messages: `tool_use` ids were found without `tool_result` blocks immediately after")
    if messages[-1]["role"] == "assistant":
        read_prefill(prompt)


def read_prefill(prompt: Prompt) -> None:
    """Take the last message as the start of the reply, if this model and these settings allow it."""
    refusal = "This model does not support assistant message prefill. End with a user message."
    require(claude_takes_prefill(prompt.model), refusal)
    require(prompt.effort == "none", "Assistant message prefill is not supported when `thinking` is enabled.")
    require(not prompt.schema, "Assistant message prefill is not supported with an output format.")
    prompt.prefill = prompt.messages[-1][1]
    require(not prompt.prefill[-1:].isspace(), "messages: final assistant content cannot end with trailing whitespace")


def _read_content(prompt: Prompt, role: str, content: str | list[Json], where: str) -> tuple[set[str], set[str]]:
    """Returns the ids of the tool calls that are made, and of those that are answered."""
    calls: set[str] = set()
    results: set[str] = set()
    thought, previous = False, None
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        kind = block["type"]
        if kind not in BLOCK_FIELDS:
            raise Rejected(400, f"{where}: unsupported block type {kind!r}")
        if len(block) > 2:
            only(block, BLOCK_FIELDS[kind], f"{where}.{kind}.{EXTRA}")
        if kind == "text":
            if not block["text"] or block["text"].isspace():
                raise Rejected(400, f"{where}: text content blocks must be non-empty and contain non-whitespace text")
            prompt.add(role, block["text"], continues=role == "user" and previous == "text")
        elif kind == "tool_use":
            require(isinstance(block["input"], dict), f"{where}.tool_use.input: Input should be a valid dictionary")
            lost = block["id"].endswith(_AFTER_THINKING) and not thought and prompt.effort != "none"
            require(not lost, f"{where}.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`.")
            calls.add(block["id"])
            prompt.blocks.append(block["name"] + canonical(block["input"]).decode())
        elif kind == "tool_result":
            results.add(block["tool_use_id"])
            result = block.get("content", "")
            prompt.add("tool", result if isinstance(result, str) else "".join(part["text"] for part in result))
        else:
            text, signature = (block["thinking"], block["signature"]) if kind == "thinking" else ("", block["data"])
            require(signed(signature, text), f"{where}: Invalid `signature` in `{kind}` block")
            prompt.blocks.append(text + signature)
            thought = True
        if "cache_control" in block:
            _mark(prompt, block)
        previous = kind
    return calls, results


def write(prompt: Prompt, done: Completion) -> Json:
    reply, usage = done.reply, done.usage
    content: list[Json] = []
    if usage.thinking:
        shown = prompt.body.get("thinking", {}).get("display") or ("omitted" if version(done.model) >= (4, 7) else "")
        thought = "" if shown == "omitted" else reply.reasoning
        content.append({"type": "thinking", "thinking": thought, "signature": sign(done.serial, thought)})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    for index, call in enumerate(reply.tool_calls):
        call_id = f"toolu_{done.serial:012d}{index}{_AFTER_THINKING if usage.thinking else ''}"
        content.append({"type": "tool_use", "id": call_id, "name": call.name, "input": call.arguments})
    refused = reply.finish in ("refusal", "blocked")
    ordinary = "tool_use" if reply.tool_calls else "end_turn"
    stop = {"length": "max_tokens", "aborted": "schema_enforcement_failed"}.get(reply.finish, ordinary)
    return {
        "id": done.id,
        "type": "message",
        "role": "assistant",
        "model": done.model,
        "content": content,
        "stop_reason": "refusal" if refused else stop,
        "stop_sequence": None,
        # A category that is billed even when nothing was written, as the ledger bills every reply.
        "stop_details": {"type": "refusal", "category": "bio", "explanation": "Declined."} if refused else None,
        "usage": {
            "input_tokens": usage.input - usage.cache_read - usage.cache_write,
            "cache_creation_input_tokens": usage.cache_write,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": usage.cache_write - usage.cache_write_1h,
                "ephemeral_1h_input_tokens": usage.cache_write_1h,
            },
            "output_tokens": usage.output,
            "output_tokens_details": {"thinking_tokens": usage.thinking},
            "service_tier": done.tier,
        },
    }


MESSAGES = Endpoint("msg_", read, write, {"type": "message", "content": [], "stop_reason": None, "usage": None})
