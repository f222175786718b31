"""A conversation as messages, whichever provider it is sent to and wherever it came from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, TypedDict

from batchkit.jsonio import Json, loads


class Speaker(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


@dataclass(frozen=True, slots=True)
class Reasoning:
    """What a model thought before it replied. It is never part of the reply."""

    text: str
    is_summary: bool = False


class ToolDeclaration(TypedDict):
    """What a model is told of a tool. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Json


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, which may not parse.

    def parsed_arguments(self) -> Json | None:
        """None unless they are a JSON object."""
        try:
            parsed = loads(self.arguments)
        except ValueError:
            return None
        return parsed if isinstance(parsed, dict) else None


@dataclass(frozen=True, slots=True)
class ToolResult:
    call: ToolCall
    text: str


Part = str | Reasoning | ToolCall | ToolResult  # A string is text.


class Message(NamedTuple):
    """One is made for each earlier turn of each request, so it is a plain tuple."""

    speaker: Speaker
    parts: tuple[Part, ...]
    native: bytes | None = None  # A reply in its API's own form, where the parts would lose a signature or the like.

    @classmethod
    def of_text(cls, speaker: Speaker, text: str) -> "Message":
        return cls(speaker, (text,))

    @property
    def text(self) -> str:
        """What was said, without reasoning, tool calls or their results."""
        return "".join([part for part in self.parts if isinstance(part, str)])

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def tool_results(self) -> list[ToolResult]:
        return [part for part in self.parts if isinstance(part, ToolResult)]


def as_chat(messages: Iterable[Message], *, with_reasoning: bool = False) -> list[Json]:
    """Messages in OpenAI's chat form, which most tools read."""
    chat: list[Json] = []
    for message in messages:
        if message.speaker is Speaker.TOOL:
            for index, result in enumerate(message.tool_results):
                chat.append({"role": "tool", "tool_call_id": _id_of(result.call, index), "content": result.text})
            continue
        entry: Json = {"role": message.speaker.value, "content": message.text}
        if tool_calls := message.tool_calls:
            entry["tool_calls"] = [_chat_call(call, index) for index, call in enumerate(tool_calls)]
        for part in message.parts if with_reasoning else ():
            if isinstance(part, Reasoning):
                entry |= {"reasoning": part.text, "reasoning_is_summary": part.is_summary}
        chat.append(entry)
    return chat


def _id_of(call: ToolCall, index: int) -> str:
    """A tool call's id. Some providers give none."""
    return call.id or f"call_{index}"


def _chat_call(call: ToolCall, index: int) -> Json:
    return {"id": _id_of(call, index), "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def reasoning_label(chat_message: Json) -> str:
    """What to call the reasoning that a message has. A user's message has some only if an actor wrote it."""
    label = "reasoning summary" if chat_message["reasoning_is_summary"] else "reasoning"
    return f"actor's {label}" if chat_message["role"] == "user" else label


def labelled_lines(chat_message: Json) -> Iterator[tuple[str, str]]:
    """One message of `as_chat` as (label, text). A label is a speaker, or says what else the text is."""
    role, content = chat_message["role"], chat_message["content"]
    if "reasoning" in chat_message:
        yield reasoning_label(chat_message), chat_message["reasoning"]
    if content or "tool_calls" not in chat_message:
        yield "tool result" if role == "tool" else role, content
    for call in chat_message.get("tool_calls", ()):
        yield "tool call", f"{call['function']['name']}({call['function']['arguments']})"


def as_transcript(messages: Iterable[Message]) -> str:
    """Messages as the text that a judge reads."""
    lines = [line for message in as_chat(messages) for line in labelled_lines(message)]
    return "\n\n".join(f"{label.capitalize()}: {text}" for label, text in lines)
