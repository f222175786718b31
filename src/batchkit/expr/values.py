"""The values that templates see: text as typed, which still compares as a number when it is one."""

import operator
import re
from collections.abc import Callable
from typing import Any

from batchkit.jsonio import Json

PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)")  # Digits, with perhaps a sign and a point.
_NUMBER = re.compile(rf"(?![-+]?\d{{19}}){PLAIN_NUMBER.pattern}(?:[eE][-+]?\d\d?)?")  # A longer one is an id.
ITSELF = ""  # In place of an attribute, when a template prints or compares the value itself.
_TRUE = ("true", "yes", "on", "1")
_FALSE = ("", "false", "no", "off", "0")


def number(value: object) -> float | None:
    """The number that a value is, or spells."""
    if isinstance(value, int | float):
        return value
    if isinstance(value, str) and _NUMBER.fullmatch(text := value.strip()):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return None


def truth(text: str) -> bool | None:
    """The truth value that a word such as `yes` or `false` names, or None for any other text."""
    if text.lower() in _TRUE:
        return True
    return False if text.lower() in _FALSE else None


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[["Text", Any], bool]:
    def ordered(self: "Text", other: Any) -> bool:
        mine, theirs = number(self), number(other)
        return (
            compare(str(self), str(other) if isinstance(other, str) else other)
            if None in (mine, theirs)
            else compare(mine, theirs)
        )

    return ordered


class Text(str):
    """With this, `n > 2` and `when: person.rude` mean what they say, though `3` and `false` are kept as text."""

    __slots__ = ()
    __lt__, __le__, __gt__, __ge__ = map(_ordering, (operator.lt, operator.le, operator.gt, operator.ge))
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, bool):
            return self.lower() in (_TRUE if other else _FALSE[1:])
        return number(self) == other if isinstance(other, int | float) else str.__eq__(self, other) is True

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __bool__(self) -> bool:
        return self.lower() not in _FALSE


class Level(Text):
    """A factor's level: its name, with its variables as attributes."""

    __slots__ = ("variables",)
    variables: Json

    def __new__(cls, name: str, variables: Json) -> "Level":
        level = str.__new__(cls, name)
        level.variables = variables
        return level


class DrawnList(list[Any]):
    """A list that a replicate drew. Like a level, it is shown as its name, and equals it."""

    def __init__(self, name: str, elements: list[Any]) -> None:
        super().__init__(elements)
        self.name = name

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return self.name == other if isinstance(other, str) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


class Typed(Text):
    """A number, a boolean or a null from a data file. It is the text that JSON spells it with; a null is empty."""

    __slots__ = ()


def wrap(value: Any) -> Any:
    """A value as expressions see it."""
    if type(value) is str:
        return Text(value)
    return [wrap(item) for item in value] if type(value) is list else value


def fields_of(value: Any) -> Json:
    """What a value has under names: a level's variables, or a mapping's items."""
    fields = value.variables if isinstance(value, Level) else value
    return fields if isinstance(fields, dict) else {}


def freeze(value: Any, attributes: set[str] | None) -> Json:
    """A value as plain data, with only those attributes, or all of them for None. A level's name is one of them."""
    whole = attributes is None or ITSELF in attributes
    fields = value.variables if isinstance(value, Level) else value
    if isinstance(fields, dict) and attributes is not None and not (fields is value and whole):
        # A set's order differs between processes, and this order reaches keys through `typed_places`.
        fields = {name: fields[name] for name in sorted(attributes) if name in fields}
    return {"level": str(value), "value": fields} if whole and isinstance(value, Level) else {"value": fields}


def thaw(frozen: Json) -> Any:
    """The value that `freeze` was given."""
    return Level(frozen["level"], frozen["value"]) if "level" in frozen else wrap(frozen["value"])
