"""From a row to a conversation: a system prompt, and turns that are each what the user said and the reply to it."""

import ast
import json
from itertools import pairwise
from typing import Any, NamedTuple

from batchkit.domain.calls.imported import UNANSWERED, Imported, ImportedContext
from batchkit.domain.messages import Message, Part, Reasoning, Speaker
from batchkit.grid import limits
from batchkit.grid.importing.forms import FINISH_FIELDS, FileMessage, is_message, plain_chat, read_messages
from batchkit.grid.importing.oddities import Oddity
from batchkit.grid.loading.formats.base import as_cell
from batchkit.jsonio import Json, loads
from batchkit.providers import reasoning
from batchkit.providers.formats import endings

SCRIPTED = "scripted"  # The finish of a reply that no model wrote.
_OWN_FINISHES = (SCRIPTED, "blocked")  # Words of the `chats` export that no provider uses.
_NO_REASON = ("unknown", "empty", UNANSWERED)
MESSAGE_COLUMNS = ("messages", "conversations", "conversation", "chat")


class Conversation(NamedTuple):
    """A row that cannot be kept has no turns."""

    system: str
    turns: list[ImportedContext]
    columns: Json  # The rest of its row.
    oddities: set[Oddity]


def conversation(row: Json, messages_column: str | None, model: str) -> Conversation:
    """The conversation of a row. `model` is the name of the model that it was held with."""
    column, items = _find_messages(row, messages_column)
    columns = {name: value for name, value in row.items() if name != column}
    if len(items) > limits.MESSAGES:
        return Conversation("", [], columns, {Oddity.TOO_LONG})
    items = [*_system_column(columns, items), *items]
    return _plain_conversation(items, columns) or _any_conversation(items, columns, model)


def _plain_conversation(items: list[Any], columns: Json) -> Conversation | None:
    """As `_any_conversation`, but several times quicker. None unless the row is a chat with nothing odd about it."""
    system, texts = plain_chat(items) or ("", [])
    users, replies = texts[::2], texts[1::2]
    if not 0 < len(users) <= limits.TURNS or any(map(reasoning.may_hold_reasoning, replies)):
        return None
    turns = []
    for user, reply, ending in zip(users, replies, _endings(columns, len(users)), strict=True):
        messages = (Message(Speaker.USER, (user,)), Message(Speaker.ASSISTANT, (reply,)))
        finish = _finish(ending)
        turns.append(_kind(finish)(user, assistant=reply, messages=messages, finish=finish))
    return Conversation(system, turns, columns, set())


def _any_conversation(items: list[Any], columns: Json, model: str) -> Conversation:
    oddities: set[Oddity] = set()
    said = read_messages(items, oddities)
    start = next((index for index, each in enumerate(said) if each.message.speaker is not Speaker.SYSTEM), len(said))
    system = "\n\n".join(each.message.text for each in said[:start] if each.message.text.strip())
    groups = _grouped(_without_leaked_reasoning(said, model)[start:])
    if not groups or len(groups) > limits.TURNS:
        return Conversation("", [], columns, {Oddity.TOO_LONG if groups else Oddity.NO_MESSAGES})
    _note_order([each.message for each in said[start:]], oddities)
    turns = list(map(_turn, groups, _endings(columns, len(groups))))
    if turns[-1].finish == UNANSWERED:
        oddities.add(Oddity.NO_REPLY)
    return Conversation(system, turns, columns, oddities)


def _find_messages(row: Json, named: str | None) -> tuple[str | None, list[Any]]:
    """The column that holds messages, and those. In a CSV file or a spreadsheet they are JSON in one cell."""
    for column in (named,) if named else MESSAGE_COLUMNS:
        items = row.get(column)
        if isinstance(items, str):
            items = _listed(items)
        if isinstance(items, list) and any(map(is_message, items)):
            return column, items
    return named, []


def _listed(text: str) -> object:
    """The list that a cell spells, in JSON or, as pandas writes it, in Python. Any other cell stays text."""
    if not text.lstrip().startswith("["):
        return text
    try:
        items = loads(json.dumps(ast.literal_eval(text)) if text.startswith(("[{'", "['")) else text)
        as_cell(items)  # It refuses what is nested too deeply.
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text
    return items


def _system_column(columns: Json, items: list[Any]) -> list[Json]:
    """Take out the system prompt that Anthropic's and ShareGPT's forms keep beside the messages."""
    is_own_export = "conversation" in columns and "replicate" in columns  # There `system` can only be a factor.
    if is_own_export or not items or not isinstance(columns.get("system"), str | list) or not columns["system"]:
        return []
    first = read_messages(items[:1], set())
    if first and first[0].message.speaker is Speaker.SYSTEM:
        return []
    return [{"role": "system", "content": columns.pop("system")}]


def _without_leaked_reasoning(said: list[FileMessage], model: str) -> list[FileMessage]:
    """Set apart the reasoning that replies hold between markers, as is done for a generated reply."""
    result = []
    asked_for: set[str] = set()
    unseen: list[str] = []  # Prompts that have not been searched for tags, which is slow and seldom needed.
    for message, ending in said:
        text = message.text
        if message.speaker in (Speaker.SYSTEM, Speaker.USER):
            unseen.append(text)
        elif message.speaker is Speaker.ASSISTANT and reasoning.may_hold_reasoning(text):
            asked_for |= reasoning.tags_asked_for("\n".join(unseen), model)
            unseen.clear()
            split = reasoning.split(text, asked_for)
            thoughts: list[Part] = [part for part in message.parts if isinstance(part, Reasoning)]
            thoughts += [Reasoning(split.reasoning)] if split.reasoning else []
            message = Message(Speaker.ASSISTANT, (*thoughts, split.text, *message.tool_calls))
        result.append(FileMessage(message, ending))
    return result


def _grouped(said: list[FileMessage]) -> list[list[FileMessage]]:
    """The messages of each turn. One begins where the user speaks after a reply, with any system message before."""
    groups: list[list[FileMessage]] = [[]] if said else []
    has_reply = False
    for each in said:
        speaker = each.message.speaker
        if speaker is Speaker.USER and has_reply:
            opening = []
            while groups[-1][-1].message.speaker is Speaker.SYSTEM:
                opening.append(groups[-1].pop())
            groups.append(opening[::-1])
            has_reply = False
        groups[-1].append(each)
        has_reply = has_reply or speaker is Speaker.ASSISTANT
    return groups


def _note_order(messages: list[Message], oddities: set[Oddity]) -> None:
    if messages[0].speaker is Speaker.ASSISTANT:
        oddities.add(Oddity.ASSISTANT_FIRST)
    if messages[-1].speaker is Speaker.TOOL:
        oddities.add(Oddity.ENDS_ON_RESULT)
    for before, after in pairwise(messages):
        if after.speaker is Speaker.SYSTEM:
            oddities.add(Oddity.LATE_SYSTEM)
        elif before.speaker is after.speaker is Speaker.USER:
            oddities.add(Oddity.USERS_IN_A_ROW)
        elif before.speaker is after.speaker is Speaker.ASSISTANT and not after.tool_calls:
            oddities.add(Oddity.REPLIES_IN_A_ROW)


def _endings(columns: Json, turns: int) -> list[str | None]:
    """How each turn ended, by the row: a list has a word for each turn, and a single word is for the last."""
    given = next((columns[name] for name in FINISH_FIELDS if columns.get(name)), None)
    if isinstance(given, str):
        given = _listed(given)
    if isinstance(given, list) and len(given) == turns:
        return [str(word) if word else None for word in given]
    return [*[None] * (turns - 1), given if isinstance(given, str) else None]


def _turn(group: list[FileMessage], row_ending: str | None) -> ImportedContext:
    messages = tuple(each.message for each in group)
    replies = [each for each in group if each.message.speaker is Speaker.ASSISTANT]
    if not replies:
        return ImportedContext.of(messages, UNANSWERED)
    finish = _finish(replies[-1].ending or row_ending)
    if finish == "stop" and not any(each.message.text.strip() for each in replies):
        finish = "empty"
    return _kind(finish).of(messages, finish)


def _finish(ending: str | None) -> str:
    """A reply's finish, from the file's own word."""
    if not ending:
        return "stop"
    word = ending.strip().lower()
    return word if word in _OWN_FINISHES else "stop" if word in _NO_REASON else endings.finish_of(word)


def _kind(finish: str) -> type[ImportedContext]:
    return ImportedContext if finish == SCRIPTED else Imported
