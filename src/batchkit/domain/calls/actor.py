"""An actor's message: another model writes the user's side of the next turn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from batchkit.domain.calls import sides
from batchkit.domain.calls.quotes import Quote
from batchkit.domain.calls.sides import Side
from batchkit.domain.calls.spec import CallSpec, Head, Needs, Question, Rendered, Shown
from batchkit.domain.calls.templates import BoundTemplate
from batchkit.domain.messages import Message, Speaker
from batchkit.jsonio import Json

# An actor speaks first, and several providers refuse a request that does not open with the user.
OPENING = "(The conversation begins. Write your first message.)"
NO_REPLY = "(No reply came. Write your next message.)"
_SWAPPED = {Speaker.USER: Speaker.ASSISTANT, Speaker.ASSISTANT: Speaker.USER}


@dataclass(frozen=True, slots=True)
class Actor(CallSpec):
    kind = "actor"
    writes_prose = True

    system: str
    instruction: Side = ""  # For this message alone. It follows the system prompt, where the subject cannot forge it.
    follows: int | None = None  # The quote of the turn before. None if the actor opens the conversation.
    when: tuple[BoundTemplate, ...] = ()  # Those of its turn, which is skipped with it.

    def stored(self) -> tuple[str, Json]:
        detail: Json = {"follows": self.follows}
        if self.instruction:
            detail["instruction"] = sides.stored(self.instruction)
        if self.when:
            detail["when"] = [condition.stored() for condition in self.when]
        return self.system, detail

    @classmethod
    def from_stored(cls, text: str, detail: Json) -> Self:
        when = tuple(map(BoundTemplate.from_stored, detail.get("when", ())))
        return cls(text, sides.from_stored(detail.get("instruction", "")), detail["follows"], when)

    @property
    def makes_user_text(self) -> bool:
        """Whether its instruction is made from replies. That is the text which is stored."""
        return not isinstance(self.instruction, str)

    def needs(self) -> Needs:
        conversations = () if self.follows is None else (self.follows,)
        return Needs(conversations=conversations, rendering=bool(self.when) or self.makes_user_text)

    def shown(self) -> Shown | None:
        if self.makes_user_text:
            return Shown(history=True)
        return None if self.follows is None else Shown(quotes=1, history=True, first=self.follows)

    def head(self) -> Head:
        return Head() if self.makes_user_text else Head(self._system_with(sides.preview(self.instruction)))

    def render(self, quotes: Sequence[Quote]) -> Rendered | None:
        if not all(condition.holds(quotes) for condition in self.when):
            return None
        return Rendered(sides.render(self.instruction, "user", quotes) if self.makes_user_text else None)

    def question(self, quotes: Sequence[Quote]) -> Question:
        return self.question_of(sides.preview(self.instruction), quotes)

    def question_of(self, text: str, quotes: Sequence[Quote]) -> Question:
        conversation = [] if self.follows is None else quotes[self.follows].conversation()
        return Question(as_the_actor_sees(conversation), self._system_with(text))

    def _system_with(self, instruction: str) -> str:
        return "\n\n".join(part for part in (self.system, instruction) if part)


def as_the_actor_sees(conversation: Iterable[Message]) -> tuple[Message, ...]:
    """What the two sides said to each other, with their roles swapped. Nothing else of the subject's is in it."""
    seen = [Message.of_text(Speaker.USER, OPENING)]
    for message in conversation:
        speaker, text = _SWAPPED.get(message.speaker), message.text
        if speaker is None or not text.strip():
            continue
        if speaker is seen[-1].speaker:  # The subject spoke on both sides of a tool call.
            text = f"{seen.pop().text}\n\n{text}"
        seen.append(Message.of_text(speaker, text))
    if seen[-1].speaker is Speaker.ASSISTANT:  # An imported transcript may end on the user, and a request may not.
        seen.append(Message.of_text(Speaker.USER, NO_REPLY))
    return tuple(seen)
