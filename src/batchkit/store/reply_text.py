"""The texts of an answered call, as measures read them."""

from typing import NamedTuple

from batchkit.domain.messages import ToolCall
from batchkit.store.exchanges import Exchange


class ReplyText(NamedTuple):
    """What a rule reads of an answered call."""

    reply: str
    finish: str
    user: str = ""
    user_finish: str = "stop"
    reasoning: str = ""
    reasoning_finish: str = "stop"  # It is whole if the model got as far as its reply.
    tool_calls: tuple[ToolCall, ...] = ()  # Those that the model made.
    logprobs: None = None  # They are not read.

    @classmethod
    def of(cls, said: Exchange) -> "ReplyText":
        last = said.steps[-1]
        ended_thinking = last.finish in ("length", "blocked") and not (last.text.strip() or last.tool_calls)
        reasoning_finish = last.finish if ended_thinking else "stop"
        return cls(
            said.reply, said.finish, said.user, said.user_finish, said.reasoning, reasoning_finish, said.tool_calls
        )
