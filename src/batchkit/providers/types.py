"""Plain data that passes between the engine and the providers."""

from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

from batchkit.domain.messages import Message, ToolCall, ToolDeclaration
from batchkit.domain.requests import Dialect, Shape, Usage
from batchkit.jsonio import Json
from batchkit.providers.failures import Failure
from batchkit.providers.models import HostedModel
from batchkit.providers.prices import Price

Finish = Literal["stop", "length", "refusal", "blocked", "empty"]
Ending = Literal["completed", "failed", "expired", "cancelled"]  # Of a batch.
_MOST_WORDS_IN_A_TOKEN = 8
_LONGEST_TOKEN = 128  # Characters.


class CacheMark(NamedTuple):
    """The end of the text that a request shares with others."""

    message: int | None  # The position of a user's message. None is the system prompt.
    characters: int

    def blocks(self, text: str, kind: str, mark: Json) -> list[Json]:
        """That message's text as content blocks of this `kind`, of which the first has the fields of `mark`."""
        shared, rest = text[: self.characters], text[self.characters :]
        blocks = [{"type": kind, "text": shared, **mark}]
        return [*blocks, {"type": kind, "text": rest}] if rest else blocks


@dataclass(slots=True)
class Request:
    model: HostedModel
    api: str  # A key of formats.FORMATS.
    shape: Shape
    messages: list[Message]
    system: str = ""
    tools: list[ToolDeclaration] | None = None
    may_call_tools: bool = False
    wants_reasoning: bool = False  # Whether a readable form of it is of use, should the model think.
    prefill: str = ""  # How the reply is to begin.
    seed: int | None = None
    cache: bool | None = None  # Whether all of it is cached. None where the model gives no choice.
    shared: CacheMark | None = None
    flex: bool = False
    ceiling: Price | None = None  # The dearest provider that a host may pass it on to.
    dialect: Dialect = Dialect()  # noqa: RUF009 - it is immutable
    earlier: bytes = b""  # Messages that come before `messages`, as `formats.written` gave them.


@dataclass(slots=True)
class Reply:
    text: str
    finish: Finish
    usage: Usage | None
    model: str | None = None
    native: bytes | None = None  # What to replay, or for an embedding its float32 values.
    tool_calls: tuple[ToolCall, ...] = ()
    logprobs: list[tuple[str, float]] | None = None  # The alternatives for the first token.
    billed: bool = True
    flex: bool = False
    reasoning: str = ""  # The readable reasoning that came in the content or beside it.
    reasoning_is_summary: bool = False
    opened_by_template: bool = False  # Its content began inside its reasoning, with only a closing marker.
    charge: float | None = None  # What the host says it charged, in USD.
    served_by: str | None = None  # The provider to which the host passed the call on.
    # For one of a request's several answers, the tokens of the whole prompt. `usage` is then an equal share of all.
    joint_input: int | None = None

    def __post_init__(self) -> None:
        for text in chain((self.text,), *self.tool_calls):
            if not isinstance(text, str):
                raise TypeError("text was due")
        if not (isinstance(self.model, str) and self.model.isprintable()):
            self.model = None
        if self.finish == "stop" and not (self.text.strip() or self.tool_calls):
            self.finish = "empty"
        if self.usage and not self.joint_input and not _could_hold(self.usage.output, self.text, self.tool_calls):
            self.usage = None


def _could_hold(tokens: int, text: str, tool_calls: tuple[ToolCall, ...]) -> bool:
    """Whether so few tokens could be the true count of a reply. The bounds are far beyond any tokenizer."""
    if tokens == 0:
        return not (text.strip() or tool_calls)
    if len(text) <= 2 * _MOST_WORDS_IN_A_TOKEN * tokens:
        return True
    return len(text.split()) <= _MOST_WORDS_IN_A_TOKEN * tokens and len(text) <= _LONGEST_TOKEN * tokens


class BatchError(NamedTuple):
    """A reason why a whole batch failed."""

    failure: Failure
    line: int | None = None  # The line of the input that is at fault, from 1.


@dataclass(frozen=True)
class Remote:
    """A batch as its provider reports it."""

    id: str
    ended: bool
    created_at: float | None = None
    ended_at: float | None = None
    label: str | None = None
    size: int | None = None
    finished: int | None = None  # Lines with an outcome so far; None where the provider shows no progress.
    succeeded: int | None = None
    ending: Ending = "completed"
    files: tuple[str, ...] = ()
    inline: bytes = b""  # Result lines that came with the batch itself.
    errors: tuple[BatchError, ...] = ()
    input_file: str | None = None  # The id of the uploaded input, where the provider gives it.
