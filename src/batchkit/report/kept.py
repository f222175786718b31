"""A revision's readings, kept in memory from one read of the store to the next, so that a second search is quick."""

from collections.abc import Iterator
from itertools import count

from batchkit.measures.columns import Values
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.scorer import Scorer
from batchkit.report.analyses import AnyTable
from batchkit.store import frames

_MOST_CALLS = 1_250_000  # About 500 MB with three measures. A larger study is read afresh for each search.


class KeptReadings:
    """Iterating gives all of a revision's conversations, in chunks that share their `values`."""

    def __init__(self, scorer: Scorer, *, keep: bool = True) -> None:
        self.scorer, self.revision, self.values = scorer, scorer.revision, Values()
        self.calls = self.revision.conversations * frames.place_count(self.revision.tx, self.revision.cell_ids.start)
        self._keeps = keep and self.calls <= _MOST_CALLS
        self._kept: list[ConversationReadings] = []
        # The table that was last filled from them, by its section and name, since its numbers are followed in turn.
        self.filled: dict[tuple[str, str], AnyTable] = {}
        self._unread = self._read()

    def carry_on_with(self, scorer: Scorer) -> None:
        """From now on, read whatever is not kept through this scorer's read of the store."""
        self.revision.tx, self.revision.cache = scorer.revision.tx, scorer.revision.cache
        self.scorer.fits.update(scorer.fits)

    def __iter__(self) -> Iterator[ConversationReadings]:
        if not self._keeps:
            yield from self._read()
            return
        for index in count():
            if index == len(self._kept):
                chunk = next(self._unread, None)
                if chunk is None:
                    return
                self._kept.append(chunk)
            yield self._kept[index]
            self._kept[index].conversations.texts.forget()

    def _read(self) -> Iterator[ConversationReadings]:
        return self.scorer.chunks(values=self.values, streamed=True)
