"""Messages as OpenAI, Anthropic, ShareGPT and Inspect write them. The forms share most of their fields."""

from typing import Any, NamedTuple

from batchkit.domain.messages import Message, Part, Reasoning, Speaker, ToolCall, ToolResult
from batchkit.grid.importing.oddities import Oddity
from batchkit.jsonio import Json, dumps, loads
from batchkit.providers.formats.common import readable

_SPEAKERS = {
    **dict.fromkeys(("system", "developer"), Speaker.SYSTEM),
    **dict.fromkeys(("user", "human", "prompter"), Speaker.USER),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "ai", "bot", "bing", "bard"), Speaker.ASSISTANT),
    **dict.fromkeys(("tool", "function", "observation", "function_response", "tool_response", "ipython"), Speaker.TOOL),
}
_ONE_TURN = [Speaker.USER, Speaker.ASSISTANT]
_CALLING_ROLES = ("function_call", "tool_call")  # In ShareGPT, a message whose text is a tool call in JSON.
_CONTENT_FIELDS = ("content", "value", "text", "parts")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_details")
_TEXT_TYPES = (None, "text", "input_text", "output_text")
_REASONING_TYPES = ("thinking", "reasoning", "redacted_thinking")
_CALL_TYPES = ("tool_use", "server_tool_use", "mcp_tool_use")
FINISH_FIELDS = ("finish_reason", "stop_reason", "finish")


class FileMessage(NamedTuple):
    message: Message
    ending: str | None = None  # Why a reply ended, in the file's own word.


def read_messages(items: list[Any], oddities: set[Oddity]) -> list[FileMessage]:
    """A row's messages. Whatever is odd about them is added to `oddities`, and none is dropped."""
    reader = _Reader(oddities)
    for item in items:
        reader.add(item)
    if reader.open_calls:
        oddities.add(Oddity.CALL_WITHOUT_RESULT)
    return reader.messages


def plain_chat(items: list[Any]) -> tuple[str, list[str]] | None:
    """The system prompt and the other texts of a chat in which the user and the assistant take turns, to the end.

    None unless each message is just a role and some text. Most are, and need none of the work of `read_messages`.
    """
    speakers, texts = [], []
    for item in items:
        text = item.get("content", item.get("value")) if isinstance(item, dict) and len(item) == 2 else None
        if not isinstance(text, str) or not text or text.isspace():
            return None
        speakers.append(_SPEAKERS.get(_role(item)))
        texts.append(text)
    start = 1 if speakers[:1] == [Speaker.SYSTEM] else 0
    pairs = (len(texts) - start) // 2
    if not pairs or speakers[start:] != _ONE_TURN * pairs:
        return None
    return texts[0] if start else "", texts[start:]


def is_message(item: object) -> bool:
    return isinstance(item, dict) and _role(item) in _SPEAKERS


def _role(item: Json) -> str:
    return str(item.get("role") or item.get("from") or "").strip().lower().replace("-", "_")


def _is_result(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "tool_result"


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else dumps(value).decode()


def _text_of(part: Part) -> str:
    if isinstance(part, str):
        return part
    return part.arguments if isinstance(part, ToolCall) else part.text


class _Reader:
    def __init__(self, oddities: set[Oddity]) -> None:
        self.messages: list[FileMessage] = []
        self.open_calls: list[ToolCall] = []  # Those with no result so far.
        self._oddities = oddities
        self._thought: list[Part] = []  # From an item of its own, for the assistant's next message.

    def add(self, item: Any) -> None:
        if not isinstance(item, dict):
            self._add_unknown("" if item is None else _as_text(item))
            return
        role = _role(item)
        content = next((item[name] for name in _CONTENT_FIELDS if item.get(name) is not None), None)
        speaker = _SPEAKERS.get(role)
        if role in _CALLING_ROLES:
            self._add_reply(item, self._calls_in_text(content))
        elif speaker is Speaker.ASSISTANT:
            self._add_reply(item, self._parts(content))
        elif speaker is Speaker.TOOL:
            self._add_result(item.get("tool_call_id"), self._result_text(item, content))
        elif speaker:
            self._add_prompt(speaker, content)
        elif role:
            self._add_unknown(f"[{role}] {self._text(content)}")
        else:
            self._add_responses_item(item)

    def _add_responses_item(self, item: Json) -> None:
        """In OpenAI's Responses form, reasoning, tool calls and their results are items with no role."""
        kind = item.get("type")
        if kind == "reasoning":
            self._thought += self._block(item)
        elif kind == "function_call":
            self._add_reply({}, [self._call(item)])
        elif kind == "function_call_output":
            self._add_result(item.get("call_id"), self._text(item.get("output")))
        else:
            self._add_unknown(_as_text(item))

    def _add_unknown(self, text: str) -> None:
        self._oddities.add(Oddity.UNKNOWN_MESSAGE)
        self.messages.append(FileMessage(Message.of_text(Speaker.USER, text)))

    def _add_prompt(self, speaker: Speaker, content: Any) -> None:
        """A user's or a system message. Anthropic puts tool results among the blocks of the first."""
        if isinstance(content, list):
            results = list(filter(_is_result, content))
            for block in results:
                self._add_result(block.get("tool_use_id"), self._text(block.get("content")))
            content = [block for block in content if not _is_result(block)]
            if results and not content:
                return
        text = self._text(content)
        if not text.strip():
            self._oddities.add(Oddity.EMPTY_MESSAGE)
        self.messages.append(FileMessage(Message.of_text(speaker, text)))

    def _add_reply(self, item: Json, parts: list[Part]) -> None:
        ending = next((str(item[name]) for name in FINISH_FIELDS if item.get(name)), None)
        if item.get("status") == "incomplete":
            ending = ending or "length"
        thought = next(filter(None, (readable(item.get(name)) for name in _REASONING_FIELDS if name in item)), "")
        if thought and Reasoning(thought) not in parts:
            parts.insert(0, Reasoning(thought))
        blocks = item["content"] if isinstance(item.get("content"), list) else []
        for holder in (item, *blocks):
            if isinstance(holder, dict) and holder.get("refusal"):
                ending = "refusal"
                if isinstance(holder["refusal"], str) and holder["refusal"] not in parts:
                    parts.append(holder["refusal"])
        calls = item.get("tool_calls") or item.get("function_call") or []
        parts += map(self._call, calls if isinstance(calls, list) else [calls])
        message = Message(Speaker.ASSISTANT, (*self._thought, *parts))
        self._thought = []
        self.open_calls += message.tool_calls
        if not (message.text.strip() or message.tool_calls):
            self._oddities.add(Oddity.EMPTY_MESSAGE)
        self.messages.append(FileMessage(message, ending))

    def _add_result(self, call_id: object, text: str) -> None:
        """A tool's result. With no id it answers the first call that is open."""
        wanted = str(call_id or "")
        call = next((each for each in self.open_calls if not wanted or each.id in (wanted, "")), None)
        if call:
            self.open_calls.remove(call)
        else:
            self._oddities.add(Oddity.RESULT_WITHOUT_CALL)
        result = ToolResult(call or ToolCall(wanted, "", ""), text)
        before: tuple[Part, ...] = ()
        if self.messages and self.messages[-1].message.speaker is Speaker.TOOL:
            before = self.messages.pop().message.parts
        self.messages.append(FileMessage(Message(Speaker.TOOL, (*before, result))))

    def _result_text(self, item: Json, content: Any) -> str:
        error = item.get("error")
        if isinstance(error, dict) and error.get("message"):  # This is what Inspect tells the model.
            return f"Error: {error['message']}"
        blocks = content if isinstance(content, list) else [content]
        is_data = any(isinstance(block, dict) and "type" not in block for block in blocks)
        return _as_text(content) if is_data else self._text(content)

    def _text(self, content: Any) -> str:
        """Content as plain text, with a line for each of its parts."""
        if isinstance(content, str):
            return content
        return "\n".join(map(_text_of, self._parts(content)))

    def _parts(self, content: Any) -> list[Part]:
        if content is None:
            return []
        return [part for block in (content if isinstance(content, list) else [content]) for part in self._block(block)]

    def _block(self, block: Any) -> list[Part]:
        if not isinstance(block, dict):
            return [] if block is None else [_as_text(block)]
        kind = block.get("type")
        if kind in _REASONING_TYPES or block.get("thought") is True:
            thought = readable(block.get("summary") if block.get("redacted") else [block]) or block.get("reasoning")
            is_hidden = block.get("redacted") and not block.get("summary")
            return [Reasoning(thought)] if isinstance(thought, str) and thought and not is_hidden else []
        if kind in _TEXT_TYPES and block.get("text") is not None:
            return [_as_text(block["text"])]
        if kind in _CALL_TYPES:
            return [self._call(block)]
        if kind == "refusal":
            return []
        if kind is None:
            self._oddities.add(Oddity.UNKNOWN_MESSAGE)
            return [_as_text(block)]
        self._oddities.add(Oddity.NOT_TEXT)
        return [f"[{str(kind).removeprefix('input_').removesuffix('_url')}]"]

    def _calls_in_text(self, content: Any) -> list[Part]:
        try:
            calls = loads(content) if isinstance(content, str) else content
        except (ValueError, RecursionError):
            calls = content
        return [self._call(call) for call in (calls if isinstance(calls, list) else [calls])]

    def _call(self, given: Any) -> ToolCall:
        if not isinstance(given, dict):
            return ToolCall("", "", _as_text(given))
        function = given.get("function")
        fields = function if isinstance(function, dict) else given
        name = function if isinstance(function, str) else fields.get("name")
        arguments: object = next((fields[key] for key in ("arguments", "input") if fields.get(key) is not None), {})
        return ToolCall(str(given.get("call_id") or given.get("id") or ""), str(name or ""), _as_text(arguments))
