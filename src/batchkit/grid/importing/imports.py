"""A transcripts file once it has been read."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from batchkit.grid.importing.spool import Spool
from batchkit.jsonio import Json

if TYPE_CHECKING:
    from batchkit.grid.importing.conversations import Conversation


@dataclass(frozen=True)
class Summary:
    """What a revision keeps of the file beside its columns, and all that a report needs."""

    digest: str  # Of its rows. The store keeps them under this.
    models: list[str]
    notes: list[str]  # They name and count the odd rows.
    contents: dict[str, str] = field(default_factory=dict)  # A short hash of each row, by its level.

    def stored(self) -> Json:
        return dict(vars(self))


class Entry(NamedTuple):
    """A row that was kept."""

    place: int  # In the spool.
    model: str
    identity: str  # What stands for it in keys. It does not depend on where the row is, or on the level's name.
    pairing: bytes  # Rows with the same one may be compared.


class Rows:
    """The conversations of a file, by their level of `source`. Only a design that was loaded from files has them."""

    def __init__(self, spool: Spool, entries: dict[str, Entry], messages_column: str | None) -> None:
        self.spool, self.entries, self._messages_column = spool, entries, messages_column

    def conversation(self, level: str) -> "Conversation":
        from batchkit.grid.importing.conversations import conversation  # Most commands never need its formats.

        entry = self.entries[level]
        return conversation(self.spool.row(entry.place), self._messages_column, entry.model)
