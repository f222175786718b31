"""Stored calls, as the calls that quote them may read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from batchkit.domain.calls.recipes import Recipe
from batchkit.domain.messages import Message
from batchkit.domain.states import CallState
from batchkit.jsonio import Json
from batchkit.measures import rules
from batchkit.measures.readers.words import mask_words
from batchkit.store import ids
from batchkit.store.calls import StoredNode
from batchkit.store.exchanges import Exchanges
from batchkit.store.reply_text import ReplyText
from batchkit.usercode.files import NO_CODE, Code
from batchkit.usercode.limits import RuleError


def quoted_ids(call_id: int, node: StoredNode) -> list[int]:
    """The calls that this one quotes, in order."""
    return [ids.beside(call_id, node_id) for node_id in node.quotes or ()]


def quotes_of(
    call_id: int,
    node: StoredNode,
    exchanges: Exchanges,
    states: Mapping[int, CallState] | None = None,
    code: Code = NO_CODE,
) -> list["StoredQuote"]:
    """The quotes of a call. `exchanges` must hold them, and so must `states` if a recipe is to be followed."""
    quoted = quoted_ids(call_id, node)
    return [StoredQuote(quoted_id, exchanges, quoted, states or {}, code) for quoted_id in quoted]


@dataclass(frozen=True, slots=True)
class StoredQuote:
    """A `domain.calls.quotes.Quote`."""

    call_id: int
    exchanges: Exchanges
    all_quoted: Sequence[int]
    states: Mapping[int, CallState]
    code: Code

    @property
    def answered(self) -> bool:
        return self.exchanges[self.call_id].answered

    @property
    def user(self) -> str:
        return self.exchanges[self.call_id].user

    @property
    def reply(self) -> str:
        return self.exchanges[self.call_id].reply

    @property
    def reasoning(self) -> str:
        return self.exchanges[self.call_id].reasoning

    @property
    def position(self) -> int:
        return self.exchanges[self.call_id].node.turn

    @property
    def finish(self) -> str:
        return self.exchanges[self.call_id].finish

    @property
    def has_logprobs(self) -> bool:
        return bool(self.exchanges[self.call_id].logprobs)

    def conversation(self) -> list[Message]:
        return self.exchanges.conversation(self.call_id)

    def turns_so_far(self) -> list["StoredQuote"]:
        return [replace(self, call_id=turn) for turn in self.exchanges.turns_up_to(self.call_id)]

    def masked_reply(self, words: tuple[str, ...], placeholder: str) -> str:
        return mask_words(self.reply, list(words), placeholder)

    def measured(self, name: str, rule: Json) -> object | None:
        exchange = self.exchanges[self.call_id]
        try:
            reading = rules.Reader(rule, self.code).read(ReplyText.of(exchange))
        except RuleError as error:
            raise RuleError(f"The turn needs the measure `{name}`, which failed: {error}.") from None
        return reading.value if reading.status == "ok" else None

    def worked_out(self, name: str, recipe: Recipe) -> object:
        from batchkit.measures import answers, recipes  # They load Polars, which most runs never need.

        quoted = [
            recipes.Quoted(self.exchanges[call], answers.ABSENT.get(self.states[call]), self.code)
            for call in self.all_quoted
        ]
        try:
            return recipes.work_out(recipe, quoted)
        except RuleError as error:
            raise RuleError(f"The call needs `{name}`, for which a measure failed: {error}.") from None
