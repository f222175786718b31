"""What the planner and the engine ask of every kind of call."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

from batchkit.domain.calls.quotes import Quote
from batchkit.domain.calls.verdicts import VerdictForm
from batchkit.domain.messages import Message, Speaker
from batchkit.domain.states import CallState
from batchkit.jsonio import Json


class Needs(NamedTuple):
    """What a call needs besides its parent. It always waits for all its quotes, which are named by position."""

    subjects: tuple[int, ...] = ()  # It is skipped if one of these is, and stopped if one has come to nothing.
    conversations: tuple[int, ...] = ()  # It is stopped if one of these has come to nothing. A skipped one is fine.
    rendering: bool = False  # Whether `render` must run before it is sent.


class Shown(NamedTuple):
    """How much of its quotes a request holds. This bounds its size before any reply exists."""

    quotes: int | None = None  # How many of them, from the first, have their reply in it. None is all.
    user: bool = False  # The user's message of each is in it too.
    history: bool = False  # So is the whole conversation that led to each.
    schema: bool = False  # The request has a schema, for which providers add a hidden prompt.
    first: int = 0  # The position from which `quotes` counts.


class Rendered(NamedTuple):
    """The texts of a call that were made from replies. They are stored, and never made again."""

    user: str | None = None
    assistant: str | None = None  # A reply that is not bought.
    user_is_cut: bool = False  # An actor wrote it, and reached its cap.


class Question(NamedTuple):
    """A request that continues no conversation. It can always be made again, so it is not stored."""

    messages: tuple[Message, ...]
    system: str = ""

    @classmethod
    def of_text(cls, text: str, system: str = "") -> "Question":
        return cls((Message.of_text(Speaker.USER, text),), system)


class Head(NamedTuple):
    """How a request begins, whatever it is asked about."""

    system: str = ""
    opening: str = ""  # Of its first message.


class ReplyOutline(NamedTuple):
    """What is known of a reply when it is committed, before any rule has read it."""

    has_text: bool
    calls_tools: bool  # It ended in good order, and asks for tools.
    steps_left: bool  # The call may make another request.
    needs_results: bool = False  # Some of the tools that it asks for have no fixed result.


ReadsVerdict = Callable[[VerdictForm, str], bool]  # Whether a reply holds a verdict of this form on this judged text.


@dataclass(frozen=True, slots=True)
class CallSpec(ABC):
    """What one node asks. Each kind of call is a subclass, which overrides what differs from these defaults."""

    kind: ClassVar[str]  # Its name in the store and in keys.
    sends_history: ClassVar[bool] = False  # Its request is its parent's conversation, and then its own message.
    is_turn: ClassVar[bool] = False  # Its reply is generated into the conversation: at length, and perhaps with tools.
    writes_prose: ClassVar[bool] = False  # Its reply is a message, and not a short answer.

    @property
    def is_measured(self) -> bool:
        """Whether a measure with no `of` reads its reply."""
        return self.is_turn

    @abstractmethod
    def stored(self) -> tuple[str, Json]:
        """Its plain text, and the rest as JSON. Keys are hashes of these: leave out a new field where it is unset."""

    @classmethod
    @abstractmethod
    def from_stored(cls, text: str, detail: Json) -> Self:
        """The spec whose `stored` gave these."""

    @property
    def makes_user_text(self) -> bool:
        """Whether `render` makes its message from replies, so that it is stored for each call."""
        return False

    @property
    def reads_history(self) -> bool:
        """Whether it reads the turns that led to its quotes."""
        shown = self.shown()
        return shown is not None and shown.history

    def needs(self) -> Needs:
        return Needs()

    def shown(self) -> Shown | None:
        """None if its request holds no quoted text."""
        return None

    def head(self) -> Head:
        """How its `question` begins."""
        return Head()

    def render(self, quotes: Sequence[Quote]) -> Rendered | None:
        """Work out what depends on replies. None means that the call is skipped. Raises TemplateMistake."""
        return Rendered()

    def question(self, quotes: Sequence[Quote]) -> Question:
        """Write its request, unless it `sends_history`. Raises TemplateMistake."""
        raise NotImplementedError(f"A {self.kind} sends its conversation.")

    def question_of(self, text: str, quotes: Sequence[Quote]) -> Question:
        """Its request, given the message that `render` made. This takes the place of `question`."""
        return Question.of_text(text)

    @classmethod
    def after_reply(cls, reply: ReplyOutline) -> CallState:
        """The state that a reply leads to: READY or RENDERING after tool calls, or READING for `accepts`."""
        return CallState.DONE

    def accepts(self, quotes: Sequence[Quote], reads_verdict: ReadsVerdict) -> bool:
        """Whether its reply will do. If not, it is asked again."""
        return True
