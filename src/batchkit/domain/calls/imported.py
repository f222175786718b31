"""A turn of a conversation that took place elsewhere, and was read from a file. Nothing is sent or bought."""

from dataclasses import dataclass
from typing import Any, Self

from batchkit.domain.calls.spec import Needs, Shown
from batchkit.domain.calls.turn import Scripted
from batchkit.domain.messages import Message, Part, Reasoning, Speaker, ToolCall, ToolResult
from batchkit.jsonio import Json

UNANSWERED = "unanswered"  # The finish of a turn that the file gives no reply to.


@dataclass(frozen=True, slots=True)
class ImportedContext(Scripted):
    """A turn that is shown and sent on, but not measured: it has no reply by the model of its cell."""

    kind = "context"

    messages: tuple[Message, ...] = ()  # All that was said, in order. `user` and `assistant` are made from these.
    finish: str = "stop"

    @classmethod
    def of(cls, messages: tuple[Message, ...], finish: str) -> Self:
        user, reply = _said(messages, Speaker.USER), _said(messages, Speaker.ASSISTANT)
        return cls(user=user, assistant=reply, messages=messages, finish=finish)

    @property
    def reply(self) -> str:
        return str(self.assistant)

    @property
    def reasoning(self) -> str:
        return "\n\n".join(part.text for each in self.messages for part in each.parts if isinstance(part, Reasoning))

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [call for message in self.messages for call in message.tool_calls]

    def answered_calls(self) -> list[tuple[ToolCall, str | None]]:
        """Each tool call with its result, or with None if the file gives none."""
        results: dict[ToolCall, list[str]] = {}
        for message in reversed(self.messages):
            for result in reversed(message.tool_results):
                results.setdefault(result.call, []).append(result.text)
        return [(call, results[call].pop() if results.get(call) else None) for call in self.tool_calls]

    def stored(self) -> tuple[str, Json]:
        user = str(self.user)
        opens_plainly = bool(user) and self.messages[0] == (Speaker.USER, (user,), None)
        rest = self.messages[1:] if opens_plainly else self.messages
        listed = [[str(message.speaker), *map(_stored_part, message.parts)] for message in rest]
        return user, {"then" if opens_plainly else "messages": listed, "finish": self.finish}

    @classmethod
    def from_stored(cls, text: str, detail: Json) -> Self:
        messages = [Message.of_text(Speaker.USER, text)] if "then" in detail else []
        for speaker, *parts in detail["then" if messages else "messages"]:
            messages.append(Message(Speaker(speaker), tuple(map(_part, parts))))
        return cls.of(tuple(messages), detail["finish"])

    def needs(self) -> Needs:
        return Needs()

    def shown(self) -> Shown | None:
        return None


@dataclass(frozen=True, slots=True)
class Imported(ImportedContext):
    """A turn whose reply is read and judged like a generated one."""

    kind = "imported"

    @property
    def is_measured(self) -> bool:
        return True


IMPORTED_KINDS = (Imported.kind, ImportedContext.kind)


def _said(messages: tuple[Message, ...], speaker: Speaker) -> str:
    texts = [message.text for message in messages if message.speaker is speaker]
    return "\n\n".join(filter(None, texts))


def _stored_part(part: Part) -> object:
    if isinstance(part, str):
        return part
    if isinstance(part, Reasoning):
        return {"reasoning": part.text}
    if isinstance(part, ToolCall):
        return {"call": list(part)}
    return {"call": list(part.call), "result": part.text}


def _part(stored: Any) -> Part:
    if isinstance(stored, str):
        return stored
    if "reasoning" in stored:
        return Reasoning(stored["reasoning"])
    call = ToolCall(*stored["call"])
    return ToolResult(call, stored["result"]) if "result" in stored else call
