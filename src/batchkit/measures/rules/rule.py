"""What a kind of rule is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypedDict, TypeVar

from batchkit.domain.messages import ToolCall
from batchkit.measures.readers.reading import Reading
from batchkit.usercode.files import NO_CODE, Code

Given = TypeVar("Given")


class KeyedSettings(TypedDict, total=False):
    """The settings of a rule whose value may be compared with the right answer."""

    equals: str


class CutSettings(TypedDict, total=False):
    """The settings of a rule that depends on all of a reply."""

    truncated: Literal["read"]


@dataclass(slots=True)
class RuleInput:
    """A reply, how it ended, and the user's text that it answers."""

    text: str
    finish: str
    user: str
    tool_calls: tuple[ToolCall, ...] = ()
    code: Code = NO_CODE  # The Python files that may be run on it.


@dataclass(frozen=True)
class Rule(Generic[Given]):
    """`read` takes the measure's settings, which hold the grid's value under the kind's name, and a reply.

    Where `reads_user` is false for the settings, `user` and `tool_calls` may be left empty, which is quicker.
    Readings are stored only if the rule is `repeatable`: after changing what such a rule gives, raise `READER_VERSION`.
    """

    read: Callable[[Given, RuleInput], Reading]
    reads_user: Callable[[Given], bool] = lambda settings: True
    repeatable: bool = True


def never(settings: object) -> bool:
    return False


def reads_cut(settings: CutSettings) -> bool:
    """Whether a reply that was cut at the cap is to be read as far as it goes."""
    return settings.get("truncated") == "read"
