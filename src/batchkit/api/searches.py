"""The searches that have been made of one study, kept so that each page carries on from the last."""

import math
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

import polars as pl

from batchkit.measures.scorer import Scorer
from batchkit.report.kept import KeptReadings
from batchkit.report.searching import Search, Tally
from batchkit.report.selection import Selection

_KEPT = 8  # Searches.
_CALLS_AT_ONCE = 20_000  # A study of this size is searched to its end, whatever the time.


class NotFitted(Exception):
    """A selection reads these embedding measures, whose scores take a pass over the whole study."""

    def __init__(self, measures: list[str]) -> None:
        self.measures = measures


class Found(NamedTuple):
    """A selection's members so far, and the names that it reads."""

    members: pl.DataFrame
    tally: Tally
    names: set[str]


class Searches:
    """Threads may share it. A `stamp` is a value that changes whenever the study does."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._readings: KeptReadings | None = None
        self._stamp: Hashable = None
        self._searches: OrderedDict[str, tuple[Search, Hashable]] = OrderedDict()

    def forget(self) -> None:
        """Free the memory that they hold."""
        with self._lock:
            self._readings = None
            self._searches.clear()

    def advance(self, scorer: Scorer, stamp: Hashable, selection: Selection, seconds: float, *, afresh: bool) -> Found:
        """Search on for about this long. With `afresh`, a search of the study as it stood earlier is begun again."""
        with self._lock:
            readings, key = self._readings_for(scorer, stamp, afresh), selection.query()
            search, begun_at = self._searches.pop(key, (None, None))
            if search is None or (afresh and begun_at != stamp):
                search, begun_at = Search(readings, selection), self._stamp
                if unfitted := sorted(scorer.revision.needs(search.names).intersection(scorer.unfitted())):
                    raise NotFitted(unfitted)
            try:
                search.advance(math.inf if readings.calls <= _CALLS_AT_ONCE else seconds)
            except BaseException:
                self.forget()  # Whatever was being read is now cut short.
                raise
            self._searches[key] = search, begun_at
            if len(self._searches) > _KEPT:
                self._searches.popitem(last=False)
            return Found(search.members, search.tally(), search.names)

    def _readings_for(self, scorer: Scorer, stamp: Hashable, afresh: bool) -> KeptReadings:
        if self._readings and self._readings.revision.number != scorer.revision.number:
            self.forget()
        if self._readings is None or (afresh and stamp != self._stamp):
            self._readings, self._stamp = KeptReadings(scorer), stamp
            self._searches = OrderedDict(each for each in self._searches.items() if each[1][0].complete)
        self._readings.carry_on_with(scorer)
        return self._readings
