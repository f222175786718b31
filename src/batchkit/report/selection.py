"""A selection: the name of an exact set of observations, in an order. An address can hold one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import parse_qsl, urlencode

from batchkit.errors import InputError
from batchkit.report import wording
from batchkit.report.shapes import Group, Value
from batchkit.suggestions import suggest

if TYPE_CHECKING:
    from batchkit.report.labels import Labels

ANY_FAILURE = "any"
PAIRWISE = "+pairwise"  # Ends the name of a comparison's table of each level against each other.
_LEVEL = "by."
_Choice = TypeVar("_Choice", bound=StrEnum)


class Section(StrEnum):
    """Where in the report a number stands."""

    ANALYSIS = "analysis"
    HYPOTHESIS = "hypothesis"
    QUALITY = "quality"


class Part(StrEnum):
    """Which of a row's observations a number counts."""

    VALUES = "values"  # All that have a value, which is the row's n.
    MISSING = "missing"
    SIDE = "side"  # Those at one level of a difference.
    BIN = "bin"
    TILE = "tile"  # Those in one cell of a confusion table.
    DIFFERING = "differing"


class Speaker(StrEnum):
    """Whose text a search reads."""

    ANYONE = "all"
    MODEL = "replies"
    USER = "messages"


@dataclass(frozen=True)
class Number:
    """A number of the report.

    `name` is that of its analysis or hypothesis, or of a count of data quality. `row` has the levels of its row.
    `of` has the level of a side, the label of a bin, the two labels of a tile, the cause of some stopped conversations
    or the measure of some unread replies. It is of the latest revision, unless it names one.
    """

    section: Section
    name: str
    row: Group = field(default_factory=dict)
    part: Part = Part.VALUES
    of: tuple[Value, ...] = ()
    revision: int | None = None

    def described(self, labels: "Labels") -> str:
        levels = [labels.level(name, level) for name, level in self.row.items()]
        kind = [] if self.part is Part.VALUES else [self.part.value]
        own = " ".join([*kind, *map(wording.label, self.of)])
        heading = "Data quality" if self.section is Section.QUALITY else self.section.capitalize()
        title = labels.heading_of_table(self.name, is_hypothesis=self.section is Section.HYPOTHESIS)
        revision = f"revision {self.revision}" if self.revision else ""
        return " · ".join(filter(None, [f"{heading}: {title}", *levels, own, revision]))


@dataclass(frozen=True)
class Filter:
    """It matches a conversation at these `levels`, if `where` holds at a turn, it has the `status`, and the `text`."""

    where: str = "true"
    status: str = ""
    text: str = ""
    speaker: Speaker = Speaker.ANYONE
    levels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Selection:
    """The observations behind a `number`, or the calls with a `failure`, or else conversations. `filter` narrows them.

    A `failure` is the name of a failed call, which stands for all that failed as it did, or `any`. `sort` is a measure,
    after a `-` for the highest first.
    """

    filter: Filter = field(default_factory=Filter)
    number: Number | None = None
    failure: str = ""
    sort: str = ""

    @property
    def revision(self) -> int | None:
        """The revision that it is of, unless that is the latest."""
        return self.number.revision if self.number else None

    def parameters(self) -> dict[str, str]:
        """What an address holds of it. Defaults are left out."""
        wanted, found = self.filter, {}
        if number := self.number:
            found[number.section.value] = number.name
            found["row"] = _json(number.row) if number.row else ""
            found["part"] = "" if number.part is Part.VALUES else number.part.value
            found["of"] = _json(number.of) if number.of else ""
            found["revision"] = str(number.revision or "")
        found["failure"] = self.failure
        found |= {_LEVEL + name: level for name, level in wanted.levels.items()}
        found |= {"where": "" if wanted.where == "true" else wanted.where, "status": wanted.status, "text": wanted.text}
        found["in"] = "" if wanted.speaker is Speaker.ANYONE or not wanted.text else wanted.speaker.value
        found["sort"] = self.sort
        return {name: value for name, value in found.items() if value}

    def narrowed(self, where: str | None = None, sort: str | None = None) -> "Selection":
        """The members that also meet this condition, in this order."""
        conditions = [each for each in (self.filter.where, where) if each and each != "true"]
        both = " and ".join(f"({each})" for each in conditions) if len(conditions) > 1 else "".join(conditions)
        return replace(self, filter=replace(self.filter, where=both or "true"), sort=sort or self.sort)

    def described(self, labels: "Labels") -> str:
        """What it holds, in a few words. It is empty for all the conversations in the grid's order."""
        wanted, parts = self.filter, []
        if self.number:
            parts.append(self.number.described(labels))
        if self.failure:
            parts.append("Every failure" if self.failure == ANY_FAILURE else "Failures of one cause")
        parts += [labels.level(name, level) for name, level in wanted.levels.items()]
        parts += [wanted.status, "" if wanted.where == "true" else wanted.where, wanted.text and f"“{wanted.text}”"]
        if self.sort:
            first = "highest" if self.sort.startswith("-") else "lowest"
            parts.append(f"{first} {labels.heading(self.sort.removeprefix('-'))} first")
        return " · ".join(filter(None, parts))

    def query(self) -> str:
        """The part of an address that follows its `?`."""
        return urlencode(self.parameters())

    @classmethod
    def from_address(cls, address: str) -> "Selection":
        """The selection that an address of the dashboard holds. Its `query` alone will do."""
        before, mark, after = address.partition("#")[0].partition("?")
        if not mark and before and "=" not in before and not before.endswith("/transcripts"):
            raise InputError(f"`{address}` is not the address of a list. Copy one from the dashboard's Transcripts.")
        given = dict(parse_qsl(after if mark else before))
        wanted = Filter(
            where=given.get("where", "").strip() or "true",
            status=given.get("status", ""),
            text=given.get("text", ""),
            speaker=_one_of(Speaker, "in", given.get("in", Speaker.ANYONE)),
            levels={name.removeprefix(_LEVEL): level for name, level in given.items() if name.startswith(_LEVEL)},
        )
        number = _number(given)
        if number and "failure" in given:
            raise InputError("A selection is of a number or of a failure, not of both.")
        return cls(wanted, number, given.get("failure", ""), given.get("sort", ""))


def _number(given: Mapping[str, str]) -> Number | None:
    section = next((each for each in Section if each in given), None)
    if section is None:
        return None
    damaged = InputError("This address is damaged. Follow the link in Results again.")
    try:
        row, of = json.loads(given.get("row", "{}")), json.loads(given.get("of", "[]"))
    except (ValueError, RecursionError):
        raise damaged from None
    if not (isinstance(row, dict) and isinstance(of, list)):
        raise damaged
    if any(isinstance(value, dict | list) for value in (*row.values(), *of)):
        raise damaged
    revision = given.get("revision", "0")
    if not revision.isdecimal() or len(revision) > 9:
        raise damaged
    part = _one_of(Part, "part", given.get("part", Part.VALUES))
    return Number(section, given[section], row, part, tuple(of), int(revision) or None)


def _one_of(choices: type[_Choice], name: str, given: str) -> _Choice:
    if given not in list(choices):
        raise InputError(f"`{name}` cannot be `{given}`.{suggest(given, choices)}")
    return choices(given)


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
