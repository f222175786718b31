"""Lines conversations up, turn by turn, to be read side by side."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from batchkit.api.browser import ShownTurn, Transcript

_MOST_COLUMNS = 4  # More conversations than this go on to a second line, so that none is off the screen.


@dataclass(frozen=True)
class Box:
    """A turn, under the neighbouring conversations that have it. It has no `turn` where they are over."""

    places: list[int]
    turn: ShownTurn | None


@dataclass(frozen=True)
class Aligned:
    """The `trunk` is the turns that all share from the start. Each later turn has a row."""

    columns: int
    trunk: list[ShownTurn]
    rows: list[list[Box]]


def aligned(conversations: Sequence[Transcript]) -> Aligned:
    count = len(conversations)
    columns = math.ceil(count / math.ceil(count / _MOST_COLUMNS))
    trunk: list[ShownTurn] = []
    rows: list[list[Box]] = []
    # One row more than the longest has turns, since a conversation that is unfinished or failed says so after its last.
    for index in range(max(len(each["turns"]) + (each["state"] != "done") for each in conversations)):
        turns = [each["turns"][index] if index < len(each["turns"]) else None for each in conversations]
        if count > 1 and not rows and turns[0] and all(turn == turns[0] for turn in turns):
            trunk.append(turns[0])
        else:
            rows.append(list(_boxes(turns, columns)))
    return Aligned(columns, trunk, rows or [list(_boxes([None] * count, columns))])


def _boxes(turns: Sequence[ShownTurn | None], columns: int) -> Iterator[Box]:
    """A turn's call and readings are all in it, so only turns that are the same in every way share a box."""
    for (turn, _), places in groupby(range(len(turns)), lambda place: (turns[place], place // columns)):
        if turn:
            yield Box(list(places), turn)
        else:
            yield from (Box([place], None) for place in places)
