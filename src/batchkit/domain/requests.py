"""Where a request goes, what it holds besides its text, and what it used."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, NotRequired, TypedDict

from batchkit.jsonio import Json

Tier = Literal["batch", "standard", "flex"]


class Route(NamedTuple):
    """Where calls go. Calls on one route may share a batch."""

    provider: str  # A built-in provider, or the name of one of the grid's endpoints.
    model: str
    api: str  # A key of formats.FORMATS.


class FromVariable(TypedDict):
    """A secret, given by the name of the environment variable that holds it."""

    env: str


class Endpoint(TypedDict):
    """A server that a grid names itself, as the store keeps it."""

    base_url: str
    api_key_env: str | None
    batch: bool
    concurrency: int
    rpm: NotRequired[int | None]
    headers: NotRequired[dict[str, str | FromVariable]]


def endpoint_variables(endpoint: Endpoint) -> list[str]:
    """The variables whose values are sent to an endpoint: its key's, and then its headers'."""
    of_headers = [value["env"] for value in endpoint.get("headers", {}).values() if not isinstance(value, str)]
    return [endpoint["api_key_env"], *of_headers] if endpoint["api_key_env"] else of_headers


class GivenPrice(TypedDict):
    """A price that a grid gives, in USD for a million tokens, as the store keeps it."""

    input: float
    output: float
    cached_input: NotRequired[float]
    batch_discount: NotRequired[float]


@dataclass(frozen=True)
class Shape:
    """Everything in a request but its text. A provider that accepts one call of a shape accepts them all."""

    cap: int
    params: Json = field(default_factory=dict)
    schema: Json | None = None
    logprobs: bool = False
    tools: bool = False


class Dialect(NamedTuple):
    """What a server has shown of its ways. The defaults are for the usual request and reply."""

    cap_field: str | None = None  # The name under which the output cap is sent.
    top_logprobs: int | None = None  # How many alternatives to ask for. With 0, no logprobs are asked for.
    starts_inside_thinking: bool = False  # A reply has had a closing marker of reasoning, and no opening one.
    withholds_reasoning: bool = False  # It has refused a request for readable reasoning, so that is not asked for.
    answers_singly: bool = False  # It has refused a request for several answers, or given too few.


class Usage(NamedTuple):
    """Tokens, counted one way for all providers: input includes cache traffic, and output includes thinking."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # The part of cache_write that lives for an hour.
    thinking: int = 0

    def share(self, index: int, count: int) -> "Usage":
        """One of `count` shares that are as equal as whole numbers allow, and add up to this."""
        return Usage(*(tokens // count + (index < tokens % count) for tokens in self))
