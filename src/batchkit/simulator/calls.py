"""A call and its reply, apart from any provider's wire format."""

import base64
import hashlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from batchkit.jsonio import Json

CHARS_PER_TOKEN = 4
Finish = Literal["stop", "length", "refusal", "blocked", "empty", "thinking", "aborted"]


class Rejected(Exception):
    """An error that a provider answers with. Each API renders it in its own form."""

    def __init__(
        self,
        status: int,
        message: str,
        code: str | None = None,
        param: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        self.status, self.message, self.code, self.param, self.retry_after = status, message, code, param, retry_after


@dataclass(slots=True)
class ToolCall:
    name: str
    arguments: Json = field(default_factory=dict)


@dataclass(slots=True)
class Reply:
    """What the model says. A `status` makes the call fail instead, unbilled, with `text` as the error's message."""

    text: str = ""
    finish: Finish = "stop"
    tool_calls: Sequence[ToolCall] = ()
    status: int | None = None
    code: str | None = None  # the error's code, with a `status`
    probabilities: dict[str, float] | None = None
    reasoning: str = ""  # shown only if the model thinks and the request asks for it as its API requires


@dataclass(slots=True)
class Prompt:
    """A valid request. The roles in `messages` are user, assistant and tool."""

    provider: str
    model: str
    body: Json
    system: str = ""
    messages: list[tuple[str, str]] = field(default_factory=list)
    blocks: list[str] = field(default_factory=list)  # all that counts as input, in the order that caches see it
    breakpoints: list[tuple[int, str]] = field(default_factory=list)  # the number of blocks cached, and the lifetime
    cap: int | None = None
    cap_covers_thinking: bool = True
    effort: str = "none"
    wants_summary: bool = False  # of its reasoning, which OpenAI gives only to a verified organisation
    schema: Json | None = None
    tools: dict[str, Json] = field(default_factory=dict)  # those that may be called, with their parameters
    must_call: bool = False
    top_logprobs: int | None = None
    answers: int = 1
    flex: bool = False
    dimensions: int | None = None  # set for an embedding, whose inputs are the blocks
    prefill: str = ""  # the start of the reply, if the model goes on from a last assistant message
    routes: Sequence[str] = ()  # the providers that a router may pass the call to, the usual one first
    headers: dict[str, str] = field(default_factory=dict)  # of a live call, with names in lower case

    @property
    def input_tokens(self) -> int:
        return tokens(self.blocks)

    def add(self, role: str, text: str, *, continues: bool = False) -> None:
        """`continues` is for a block that goes on from the one before, in the same message."""
        self.blocks.append(text)
        if role in ("system", "developer"):
            self.system = f"{self.system}\n{text}" if self.system else text
        elif continues:
            self.messages[-1] = (role, self.messages[-1][1] + text)
        else:
            self.messages.append((role, text))


@dataclass(slots=True)
class Usage:
    """`input` includes cache reads and writes, and `output` includes thinking."""

    input: int
    output: int = 0
    thinking: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0


@dataclass(slots=True)
class Completion:
    """A billed reply, ready for the wire."""

    id: str
    serial: int
    model: str
    tier: str
    time: float
    reply: Reply
    usage: Usage
    cost_usd: float = 0
    route: str | None = None


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One wire format. `read(provider, body, context)` takes Anthropic's API version or Gemini's model as context."""

    id_prefix: str
    read: Callable[[str, Json, str], Prompt]
    write: Callable[[Prompt, Completion], Json]
    hollow: Json | None = None  # a 200 that holds no reply

    def parse(self, provider: str, body: Json, context: str = "") -> Prompt | Rejected:
        try:
            return self.read(provider, body, context)
        except Rejected as rejected:
            return rejected.with_traceback(None)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            return malformed(error)


def malformed(error: Exception) -> Rejected:
    """The 400 for a body that lacks a field, or has one of the wrong type."""
    if isinstance(error, KeyError):
        return Rejected(400, f"{error.args[0]}: Field required", "missing_required_parameter", str(error.args[0]))
    return Rejected(400, f"Invalid type or value in the request body: {error}", "invalid_type")


def require(condition: object, message: str, code: str | None = None, param: str | None = None) -> None:
    if not condition:
        raise Rejected(400, message, code, param)


def only(body: Json, known: frozenset[str], message: str) -> None:
    """Reject a field that is not known. `message` has a slot for its name."""
    if not known.issuperset(body):
        name = min(body.keys() - known)
        raise Rejected(400, message.format(name), "unknown_parameter", name)


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def tokens(blocks: Collection[str]) -> int:
    return sum(map(len, blocks)) // CHARS_PER_TOKEN + len(blocks)


def sign(serial: int, content: str) -> str:
    """A base64 token that is good only for this content. Its length needs no padding."""
    nonce = serial.to_bytes(6)
    return base64.b64encode(nonce + hashlib.blake2s(nonce + content.encode(), digest_size=24).digest()).decode()


def signed(signature: str, content: str) -> bool:
    standard = signature.replace("-", "+").replace("_", "/")  # Gemini's SDK sends the URL-safe alphabet back.
    try:
        return standard == sign(int.from_bytes(base64.b64decode(standard[:8])), content)
    except ValueError:
        return False
