"""The transcripts behind a report's numbers, as part of its one file, up to a size."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl
from jinja2 import Environment
from markupsafe import Markup

from batchkit.measures.scorer import Scorer, scoring
from batchkit.report import transcripts
from batchkit.report.kept import KeptReadings
from batchkit.report.labels import Labels
from batchkit.report.searching import Search, Tally
from batchkit.report.selection import Number, Selection
from batchkit.store.database import Store

MOST_MEGABYTES = 200  # A browser cannot be trusted to open a larger page.
_MEGABYTE = 1_000_000
_AT_A_TIME = 100  # Conversations.
_LINK = 40  # Bytes, around a number that leads to its list.


class Behind(NamedTuple):
    """A number, how many observations it has, and a line for each of those that are included, by its position."""

    described: str
    tally: Tally
    lines: dict[int, Markup]


class Rendered(NamedTuple):
    """A conversation as HTML. `turns` has the number of the turn at each of its places."""

    name: str
    described: str
    html: Markup
    turns: dict[int, int]


@dataclass
class Appendix:
    """`wanted` is how many conversations stand behind any number. `lists` is by each one's anchor."""

    megabytes: float
    wanted: int = 0
    conversations: dict[int, Rendered] = field(default_factory=dict)
    lists: dict[str, Behind] = field(default_factory=dict)
    anchors: dict[str, str] = field(default_factory=dict)  # By the query of a number's selection.

    def address(self, number: Number) -> str:
        """Where a number's list is. It is empty if none of its conversations is included."""
        anchor = self.anchors.get(Selection(number=number).query())
        return f"#{anchor}" if anchor in self.lists else ""


def gather(
    store: Store, study_id: int, revision: int, numbers: Sequence[Number], megabytes: float, templates: Environment
) -> Appendix:
    """As many of the conversations behind these numbers as fit, with the lists that lead to them."""
    parts: Any = templates.get_template("appendix.html").module
    made, room = Appendix(megabytes), megabytes * _MEGABYTE
    distinct = {Selection(number=number).query(): number for number in numbers}
    made.anchors = {query: f"n{index}" for index, query in enumerate(distinct)}
    if not distinct:
        return made
    with scoring(store, study_id, revision) as scorer:
        behind, members = _members(scorer, list(distinct.values()))
        order = _in_turn(members)
        made.wanted = len(order)
        for some in order.to_frame().iter_slices(_AT_A_TIME):
            by_conversation = _by_conversation(members, some["conversation"])
            for conversation, own in _rendered(scorer, some["conversation"], parts):
                known = made.conversations
                known[conversation] = own
                lines = [
                    (index, position, parts.line(known[first], known[first].turns.get(at), known.get(other), note))
                    for index, first, at, other, note, position in by_conversation[conversation]
                    if first in known and (other is None or other in known)
                ]
                new = {f"n{index}": behind[index] for index, _, _ in lines if f"n{index}" not in made.lists}
                added = [own.html, *(line for _, _, line in lines), *(parts.listed(*each) for each in new.items())]
                room -= sum(len(html.encode()) for html in added) + 3 * _LINK * len(new)
                if room < 0:
                    del known[conversation]
                    return made
                made.lists |= new
                for index, position, line in lines:
                    behind[index].lines[position] = line
    return made


def _members(scorer: Scorer, numbers: Sequence[Number]) -> tuple[list[Behind], pl.DataFrame]:
    """Each number's count, and the members of all, with the `index` of the number that each is behind."""
    readings, labels, behind, found = KeptReadings(scorer), Labels(scorer.revision.grid), [], []
    for index, number in enumerate(numbers):
        search = Search(readings, Selection(number=number))
        search.advance()
        behind.append(Behind(number.described(labels), search.tally(), {}))
        found.append(search.members.with_row_index("position").with_columns(index=pl.lit(index, pl.UInt32)))
    return behind, pl.concat(found, rechunk=True)


def _in_turn(members: pl.DataFrame) -> pl.Series:
    """The conversations, so ordered that every number gets one at random before any gets a second."""
    ranked = members.with_columns(lot=pl.col("conversation").hash(0))
    ranked = ranked.with_columns(round=pl.col("lot").rank("dense").over("index")).sort("round", "index", "other")
    both = ranked.select(conversation=pl.concat_list("conversation", "other")).explode("conversation")
    return both["conversation"].drop_nulls().unique(maintain_order=True)


def _by_conversation(members: pl.DataFrame, some: pl.Series) -> dict[int, list[tuple[Any, ...]]]:
    """The members that each of these conversations has a part in."""
    found, wanted = defaultdict(list), some.implode()
    own = members.filter(pl.col("conversation").is_in(wanted) | pl.col("other").is_in(wanted))
    for row in own.select("index", "conversation", "at", "other", "note", "position").iter_rows():
        found[row[1]].append(row)
        found[row[3]].append(row)
    return found


def _rendered(scorer: Scorer, some: pl.Series, parts: Any) -> Iterator[tuple[int, Rendered]]:
    """These conversations, in the order given."""
    readings, labels = scorer.read(some.sort()), Labels(scorer.revision.grid)
    found = dict(zip(some.sort(), transcripts.transcripts(readings, list(scorer.revision.measures)), strict=True))
    turns: dict[int, dict[int, int]] = defaultdict(dict)
    for conversation, at, number in readings.conversations.turns["conversation", "at", "number"].iter_rows():
        if number is not None and number <= len(found[conversation]["turns"]):
            turns[conversation][at] = number
    for each in some:
        own = found[each]
        levels = [labels.value(name, level) for name, level in {"model": own["model"], **own["factors"]}.items()]
        described = " · ".join([*levels, f"replicate {own['replicate']}"])
        yield each, Rendered(own["conversation"], described, parts.conversation(own, labels), turns[each])
