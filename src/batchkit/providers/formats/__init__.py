"""Wire formats: pure functions from a request to a body, and from a body to a reply.

Writing a message is the engine's hottest loop, so each format first handles one that holds nothing but text.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from batchkit.domain.messages import Message
from batchkit.jsonio import Json, dumps
from batchkit.providers.failures import Failure
from batchkit.providers.formats import chat, embeddings, gemini, messages, responses
from batchkit.providers.models import HostedModel
from batchkit.providers.prices import Price
from batchkit.providers.types import Reply, Request


class Format(NamedTuple):
    path: str
    write: Callable[[Request], Json]
    read: Callable[[Json], Reply | Failure]
    items: Callable[[Sequence[Message], HostedModel], Sequence[object]] | None = None  # Writes some messages.


FORMATS = {
    "messages": Format("/v1/messages", messages.write, messages.read, messages.items),
    "messages-2023": Format("/v1/messages", messages.write, messages.read, messages.items),
    "responses": Format("/v1/responses", responses.write, responses.read, responses.items),
    "chat": Format("/v1/chat/completions", chat.write, chat.read, chat.items),
    "embeddings": Format("/v1/embeddings", embeddings.write_openai, embeddings.read_openai),
    "generate": Format("generateContent", gemini.write, gemini.read, gemini.items),
    "embed": Format("embedContent", embeddings.write_gemini, embeddings.read_gemini),
}


def write(request: Request) -> Json:
    """The request's body, with the user's native fields laid over it."""
    body = FORMATS[request.api].write(request)
    if request.ceiling:
        body["provider"] = {"max_price": _per_million(request.ceiling)}
    extra = request.shape.params.get("extra")
    return merged(body, extra) if extra else body


def written(api: str, model: HostedModel, some: Sequence[Message]) -> bytes:
    """Some messages as a request has them: the items of a JSON list, without its brackets."""
    items = FORMATS[api].items
    assert items, "only a conversation has earlier messages"
    return dumps(items(some, model))[1:-1]


def _per_million(price: Price) -> Json:
    """A price as OpenRouter writes one."""
    rates = price.rates(0)
    return {"prompt": f"{rates.input * 1e6:.6f}", "completion": f"{rates.output * 1e6:.6f}"}


def merged(base: Json, over: Json) -> Json:
    """`base` with `over` laid over it, mapping by mapping."""
    result = dict(base)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result
