"""What several wire formats share."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from orjson import Fragment

from batchkit.domain.messages import Speaker, ToolCall
from batchkit.domain.requests import Usage
from batchkit.jsonio import Json
from batchkit.providers.failures import MALFORMED
from batchkit.providers.types import Request

ROLES = {speaker: speaker.value for speaker in Speaker}  # Quicker than asking each for its value.


def after_earlier(request: Request, items: Sequence[object]) -> list[object]:
    """A request's messages, given those that it has just had written."""
    return [Fragment(request.earlier), *items] if request.earlier else [*items]


def renamed(request: Request, **names: str) -> Json:
    """The parameters that the user set, under this format's names."""
    params = request.shape.params
    return {native: params[ours] for ours, native in names.items() if ours in params}


def asks_for_reasoning(request: Request, *field: str) -> bool:
    """Whether to ask for a readable form of the reasoning. `field` leads to where this format sets reasoning.

    A grid that sets that field itself, in `extra`, has the last word.
    """
    params = request.shape.params
    if not request.wants_reasoning or request.dialect.withholds_reasoning or not request.model.thinks(params):
        return False
    given = params.get("extra")
    for name in field:
        given = given.get(name) if isinstance(given, dict) else None
    return given is None


def is_strict(schema: object) -> bool:
    """Whether OpenAI can enforce a schema: each object in it requires all its properties, and allows no others."""
    if isinstance(schema, list):
        return all(map(is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object":
        requires_all = set(schema.get("required", ())) == set(schema.get("properties", ()))
        if not requires_all or schema.get("additionalProperties") is not False:
            return False
    return all(map(is_strict, schema.values()))


def arguments(call: ToolCall) -> Json:
    """A tool call's arguments as an object, for formats that cannot carry malformed ones."""
    return call.parsed_arguments() or {}


def counted(read: Callable[..., Usage], *counts: Any) -> Usage | None:
    """Counts that are missing or make no sense leave the cost unknown, and the reply stands."""
    try:
        usage = read(*counts)
    except MALFORMED:
        return None
    if set(map(type, usage)) != {int} or min(usage) < 0 or max(usage) >= 2**31:
        return None
    if usage.input == 0:  # No request is empty: the server has put zeros where it counted nothing.
        return None
    adds_up = usage.cache_write_1h <= usage.cache_write <= usage.input - usage.cache_read
    return usage if adds_up else None


def readable(reasoning: object) -> str:
    """The text of reasoning, which comes as a string or as nested parts. Anything else gives none."""
    if not reasoning:
        return ""
    if isinstance(reasoning, dict):
        return readable([reasoning.get(name) for name in ("thinking", "text", "summary", "content")])
    if isinstance(reasoning, list):
        return "\n\n".join(filter(None, map(readable, reasoning)))
    return reasoning if isinstance(reasoning, str) else ""


def first_token(logprobs: Any, field: str) -> list[tuple[str, float]] | None:
    """The alternatives for the first token, from either of OpenAI's formats. Some servers write log(0) as null."""
    if not logprobs:
        return None
    try:
        top = [(entry["token"], entry["logprob"]) for entry in logprobs[field][0]["top_logprobs"]]
        possible = [(token, float(value)) for token, value in top if value not in (None, -math.inf)]
    except MALFORMED:
        return None
    sound = all(isinstance(token, str) and -math.inf < value < 1e-3 for token, value in possible)
    return possible if possible and sound else None


def mark_shared(request: Request, items: list[Any], kind: str) -> None:
    """Put OpenAI's cache mark on a request's messages, as either of its formats has written them."""
    mark = request.shared
    if mark is None:
        return
    if mark.message is None:
        item = items[0]
    else:  # Any other message may have become several items.
        earlier = sum(message.speaker is Speaker.USER for message in request.messages[: mark.message])
        item = [item for item in items if isinstance(item, dict) and item.get("role") == "user"][earlier]
    item["content"] = mark.blocks(item["content"], kind, {"prompt_cache_breakpoint": {"mode": "explicit"}})


def openai_options(request: Request) -> Json:
    """Caching and service tier, which Chat and Responses spell alike."""
    options: Json = {}
    if request.cache is False:
        options["prompt_cache_options"] = {"mode": "explicit"}
    if request.flex:
        options["service_tier"] = "flex"
    return options
