"""Reading a revision, some conversations at a time, so that memory does not grow with the study."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from batchkit.expr.expressions import Expression
from batchkit.measures import embeddings
from batchkit.measures.cache import Cache
from batchkit.measures.columns import Values
from batchkit.measures.conversations import Cells, Conversations, conversations_of
from batchkit.measures.embeddings import Fit
from batchkit.measures.evaluation import may_hold
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.revision import Revision
from batchkit.store import frames
from batchkit.store.database import Store

_CELLS = 100_000  # At a time.
_FIRST_STREAMED_CELLS = 2_000
_CALLS = 100_000  # In a chunk.
_FIRST_STREAMED_CALLS, _MOST_STREAMED_CALLS = 2_000, 50_000
_FEWEST_CONVERSATIONS = 25  # A chunk takes some tens of milliseconds however small it is.


@contextmanager
def scoring(store: Store, study_id: int, number: int | None = None) -> Iterator["Scorer"]:
    """Open a revision, by default the latest."""
    with store.read() as tx:
        cache = Cache(store, tx, study_id)
        try:
            yield Scorer(Revision(store, tx, cache, study_id, number))
        finally:
            cache.save()


class Scorer:
    """Gives the readings of a revision's conversations, and fits the measures that need all of them at once."""

    def __init__(self, revision: Revision) -> None:
        self.revision = revision
        self.fits: dict[str, Fit] = {}

    def of_revision(self, number: int) -> "Scorer":
        """A scorer of another revision, within the same read of the store."""
        own = self.revision
        return Scorer(Revision(own.store, own.tx, own.cache, own.study.id, number))

    def read(
        self, numbers: pl.Series, values: Values | None = None, cells: pl.DataFrame | None = None
    ) -> ConversationReadings:
        """The readings of the conversations with these numbers, which are in order."""
        conversations = Conversations(self.revision, numbers, values or Values(), cells)
        return ConversationReadings(conversations, lambda name: self.fit(name).readings)

    def chunks(
        self,
        *,
        values: Values | None = None,
        condition: Expression | None = None,
        numbers: range | None = None,
        streamed: bool = False,
    ) -> Iterator[ConversationReadings]:
        """The conversations in the grid's order.

        `values` gives all chunks the same codes. `condition` leaves out the cells whose levels rule it out, and
        `numbers` the conversations outside a range. Chunks that are `streamed` start small, so the first comes soon.
        """
        revision, cell_ids = self.revision, self.revision.cell_ids
        if numbers is not None:
            first, last = numbers.start // frames.REPLICATES, (numbers.stop - 1) // frames.REPLICATES
            cell_ids = range(max(cell_ids.start, first), min(cell_ids.stop, last + 1))
        size = _FIRST_STREAMED_CALLS if streamed else _CALLS
        cell_count = _FIRST_STREAMED_CELLS if streamed else _CELLS
        while cell_ids:
            cells, cell_ids = revision.cells(cell_ids[:cell_count]), cell_ids[cell_count:]
            cell_count = min(cell_count * 4, _CELLS)
            if condition is not None:
                cells = cells.filter(may_hold(Cells(revision, cells, Values()), condition.term))
            left = conversations_of(cells)
            if numbers is not None:
                left = left.filter(left.is_between(numbers.start, numbers.stop - 1))
            while not left.is_empty():
                count = max(
                    size // frames.place_count(revision.tx, left[0] // frames.REPLICATES), _FEWEST_CONVERSATIONS
                )
                yield self.read(left[:count], values, cells)
                left = left[count:]
                size = min(size * 4, _MOST_STREAMED_CALLS if streamed else _CALLS)

    def unfitted(self) -> list[str]:
        """The embedding measures whose scores would take a pass over the whole study."""
        return [name for name in self.revision.embedding_measures if not self.has_fit(name)]

    def fit(self, name: str) -> Fit:
        """An embedding measure's classifier and scores."""
        if not self.has_fit(name):
            self.fits[name] = embeddings.fit(self.revision, name, self.chunks())
        return self.fits[name]

    def has_fit(self, name: str) -> bool:
        """Whether an embedding measure's scores can be had without a pass over the whole study."""
        if name not in self.fits and (stored := embeddings.stored_fit(self.revision, name)):
            self.fits[name] = stored
        return name in self.fits
