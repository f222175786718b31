"""The last steps in reading a reply, which need to know its request."""

import re
from collections.abc import Callable
from dataclasses import replace

from batchkit.domain.requests import Dialect, Shape
from batchkit.jsonio import dumps
from batchkit.providers import names, reasoning
from batchkit.providers.models import HostedModel
from batchkit.providers.types import Reply


def with_true_finish(reply: Reply, model: HostedModel, cap: int) -> Reply:
    """Mark a reply that used its whole output cap as cut off. Some servers report `stop` for it."""
    usage = reply.usage
    if usage is None or reply.joint_input or not cap or reply.finish not in ("stop", "empty"):
        return reply
    # Some servers do not count thinking against the cap. A count above it shows that the cap did not bind.
    at_cap = cap == usage.output - usage.thinking or (cap == usage.output and model.traits.cap_bounds_thinking)
    return replace(reply, finish="length") if at_cap else reply


def with_summary_marked(reply: Reply, model: HostedModel) -> Reply:
    """Mark the reasoning that came beside a closed model's reply as a summary. Only its maker sees the whole."""
    if reply.reasoning and names.is_proprietary(reply.model or model.name):
        return replace(reply, reasoning_is_summary=True)
    return reply


def with_prefill(reply: Reply, model: HostedModel, prefill: str) -> Reply:
    """Put the prefill in front of a reply, which gives the message as later turns must send it."""
    continuation = reply.text.removeprefix(prefill) if model.host.repeats_prefill else reply.text
    if not (continuation.strip() or reply.tool_calls):  # The prefill alone is not something that the model said.
        return replace(reply, text="")
    return replace(reply, text=prefill + continuation, native=None)


def without_reasoning(reply: Reply, model: HostedModel, prompts: Callable[[], str]) -> Reply:
    """Move reasoning out of a reply's text, into `reasoning`.

    `prompts` gives the text that the grid has sent in this conversation, and is called only for a reply with a
    marker in it. A tag that it names was asked for, and stays in the text. The exception is `<think>` from a model
    with open weights, which is that model's own marker whatever the prompt says.
    """
    if not reasoning.may_hold_reasoning(reply.text):
        return reply
    parts = reasoning.split(reply.text, reasoning.tags_asked_for(prompts(), reply.model or model.name))
    if parts.text == reply.text:
        return reply
    return _with_reasoning(reply, parts)


def without_cut_reasoning(reply: Reply, model: HostedModel, api: str, shape: Shape, dialect: Dialect) -> Reply:
    """Take the text of a reply that was cut off in its reasoning for reasoning, though it has no marker.

    Where a chat template writes the opening marker, such a reply looks like any other. It is known by its token
    counts, by the model's name, or by the model's other replies.
    """
    if reply.finish != "length" or not reply.text or reply.reasoning or reply.opened_by_template:
        return reply
    if reply.usage and reply.usage.thinking:
        in_thinking = api == "chat" and reply.usage.thinking >= reply.usage.output
    else:
        known = dialect.starts_inside_thinking or model.traits.starts_inside_thinking
        in_thinking = known and not switches_thinking_off(shape)
    return _with_reasoning(reply, reasoning.Split("", reply.text)) if in_thinking else reply


def switches_thinking_off(shape: Shape) -> bool:
    native = dumps(shape.params.get("extra"))
    return shape.params.get("reasoning") == "none" or bool(re.search(rb'think\w*":false', native))


def _with_reasoning(reply: Reply, parts: reasoning.Split) -> Reply:
    return replace(
        reply,
        text=parts.text,
        reasoning="\n\n".join(filter(None, (reply.reasoning, parts.reasoning))),
        logprobs=None,  # They are those of the reasoning's first token.
        opened_by_template=parts.opened_by_template and not names.is_proprietary(reply.model or ""),
    )
