"""A turn's messages and readings, arranged for a page."""

import json
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from batchkit.domain.messages import ToolCall, reasoning_label
from batchkit.jsonio import Json
from batchkit.report.shapes import ShownReading
from batchkit.report.wording import FINISHES

# What each reason for a missing value means.
MEANINGS = {
    "no_answer": "The reply declines, or is empty.",
    "unread": "The reply may hold an answer, which the rule could not pin down.",
    "ambiguous": "The reply gives more than one answer.",
    "out_of_range": "The answer is outside the scale.",
    "truncated": "The reply was cut off at the output cap.",
    "blocked": "The provider's filter stopped the reply.",
    "judge_failed": "The judge gave no verdict that could be read.",
    "low_mass": "Too little of the probability was on the options.",
    "rule_failed": "The rule raised an error, or ran out of time.",
    "no_reasoning": "The reply came with no reasoning that can be read.",
    "untrusted": "The measure's Python file is not trusted here.",
    "not_taken": "The measure does not apply here.",
}


@dataclass
class Passage:
    """One thing that was said or done. `role` is a speaker, a kind of reasoning, or `tool call`."""

    role: str
    text: str  # Of a tool call, its arguments as they were written.
    tool: str | None = None
    result: str | None = None

    @property
    def arguments(self) -> dict[str, str] | None:
        """A tool call's arguments by name, each as text. None unless they are a JSON object."""
        parsed = ToolCall("", "", self.text).parsed_arguments()
        if parsed is None:
            return None
        return {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for name, value in parsed.items()
        }


def of_messages(messages: Sequence[Json]) -> list[Passage]:
    """The passages of some chat messages, in order. A tool's result is put with its call."""
    found: list[Passage] = []
    unanswered: dict[str, deque[Passage]] = defaultdict(deque)
    for message in messages:
        if message["role"] == "tool":
            if waiting := unanswered[message["tool_call_id"]]:
                waiting.popleft().result = message["content"]
            else:
                found.append(Passage("tool result", message["content"]))
            continue
        if "reasoning" in message:
            found.append(Passage(reasoning_label(message), message["reasoning"]))
        if message["content"] or "tool_calls" not in message:
            found.append(Passage(message["role"], message["content"]))
        if "tool_calls" in message:
            unanswered.clear()  # Where a provider gives no ids, each round has the same.
        for call in message.get("tool_calls", ()):
            found.append(Passage("tool call", call["function"]["arguments"], call["function"]["name"]))
            unanswered[call["id"]].append(found[-1])
    return found


def by_verdict(readings: Sequence[ShownReading]) -> list[list[ShownReading]]:
    """Readings in groups: the criteria that one answer of a judge gave stand together, and any other stands alone."""

    def source(reading: ShownReading) -> tuple[str, str | None, int]:
        measure = reading["measure"].partition(".")[0] if reading["judge"] else reading["measure"]
        return measure, reading["judge"], reading["repeat"]

    order = {key: rank for rank, key in enumerate(dict.fromkeys(map(source, readings)))}
    return [list(group) for _, group in groupby(sorted(readings, key=lambda each: order[source(each)]), source)]


def ending(finish: str) -> str:
    """The word for a finish that is not ordinary."""
    return FINISHES.get(finish, finish.replace("_", " "))
