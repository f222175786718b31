"""Keeping what has been read, so that each reply is read once by each rule.

A reading is found by its call, its rule and the version of the readers. Only what can never change is kept, and
whatever is not found is worked out, so deleting the stored readings loses nothing.
"""

import io
import sys
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from importlib.metadata import version
from itertools import pairwise
from typing import cast

import polars as pl

from batchkit.measures.columns import rows_without
from batchkit.measures.readers.reading import READER_VERSION
from batchkit.store import lanes, readings
from batchkit.store.database import Store
from batchkit.store.readings import ReadingBlock
from batchkit.store.transaction import Tx

WorkOut = Callable[[pl.DataFrame], pl.DataFrame]
_AT_A_TIME = 2_500  # Ids that are worked out together, which bounds how many replies are in memory.
_BLOCK = 50_000  # Ids in a block.
_SMALL_BLOCK = 2_000  # Rows. Reading a study while it runs leaves many such blocks, which are merged.
_MOST_SMALL_BLOCKS = 16
_RECENT_BYTES = 64_000_000
_RELEASE = version("batchkit")
_LAYOUT = 3  # Raise this with any change to the columns of what is stored.


def _version(tx: Tx, study_id: int) -> str:
    """What readings are good for. A lane's cut replies change when it learns that its model starts inside its thinking.

    That is read with the replies, so a reader that began before the change cannot store readings that outlive it.
    """
    learnt = sum(lane.dialect.starts_inside_thinking for lane in lanes.of_study(tx, study_id))
    return f"batchkit {_RELEASE}, readers {READER_VERSION}, layout {_LAYOUT}, rereadings {learnt}"


class RecentBlocks:
    """Keeps the last few blocks decoded, for a caller that reads a few rows again and again. Threads may share it."""

    def __init__(self) -> None:
        self._frames: OrderedDict[bytes, pl.DataFrame] = OrderedDict()
        self._bytes = 0.0
        self._lock = threading.Lock()

    def decoded(self, block: ReadingBlock) -> pl.DataFrame | None:
        with self._lock:
            if block.data not in self._frames:
                if (frame := _decoded(block)) is None:
                    return None
                self._frames[block.data] = frame
                self._bytes += _bytes_of(frame)
            self._frames.move_to_end(block.data)
            found = self._frames[block.data].clone()
            while self._bytes > _RECENT_BYTES:
                self._bytes -= _bytes_of(self._frames.popitem(last=False)[1])
            return found


def _bytes_of(frame: pl.DataFrame) -> float:
    """At least what a frame takes. Polars leaves out of its estimate the 16 bytes that point to each text."""
    return frame.estimated_size() + 16 * frame.height * frame.dtypes.count(pl.String())


class Cache:
    """One study's stored readings, as one read of the store sees them, and those that it adds."""

    def __init__(self, store: Store, tx: Tx, study_id: int) -> None:
        self._store, self._tx, self._study_id = store, tx, study_id
        self.decoded: Callable[[ReadingBlock], pl.DataFrame | None] = _decoded  # May be set to that of `RecentBlocks`.
        self._version = _version(tx, study_id)
        self._added: dict[str, list[ReadingBlock]] = defaultdict(list)  # This read of the store cannot see them there.
        self._unsaved: list[ReadingBlock] = []
        self._replaced: set[int] = set()

    def rows(
        self,
        rule: str,
        wanted: pl.DataFrame,
        work_out: WorkOut,
        *,
        key: Sequence[str],
        lasting: pl.Expr | None = None,
    ) -> pl.DataFrame:
        """A rule's rows for the ids that are wanted, in no order.

        `key` names the columns that tell rows apart, with the id first. `wanted` has at least the id, and no row
        twice. `work_out` gives the rows for a part of it, and those for which `lasting` holds are stored.
        """
        found = self.stored(rule, wanted[key[0]], key)
        lacking = wanted
        if found is not None:
            shared = [name for name in key if name in wanted.columns]
            if found.select(shared).equals(wanted.select(shared)):
                return found
            lacking = rows_without(wanted, found, shared)
            if lacking.is_empty():
                return found
        parts = [] if found is None else [found]
        for block in lacking.sort(key[0]).iter_slices(_BLOCK):
            parts.append(pl.concat(map(work_out, block.iter_slices(_AT_A_TIME))))
            self.add(rule, parts[-1] if lasting is None else parts[-1].filter(lasting))
        return _in_order(pl.concat(parts), key[0]) if parts else work_out(wanted)

    def whole(self, rule: str) -> pl.DataFrame | None:
        """The rows of a rule that were added all at once."""
        frames = (self.decoded(block) for block in self._blocks(rule, 0, sys.maxsize))
        return next((frame for frame in frames if frame is not None), None)

    def add(self, rule: str, rows: pl.DataFrame) -> None:
        """Keep these rows, whose first column is their id."""
        if rows.is_empty():
            return
        file = io.BytesIO()
        rows.write_parquet(file, statistics=False)
        block = ReadingBlock(rule, *_span(rows.to_series()), rows.height, file.getvalue())
        self._added[rule].append(block)
        self._unsaved.append(block)
        if sum(each.size for each in self._unsaved) >= _BLOCK:
            self.save()

    def replace(self, rule: str, rows: pl.DataFrame) -> None:
        """Keep these rows in place of all that a rule has."""
        self._replaced.update(block.id for block in self._blocks(rule, 0, sys.maxsize) if block.id is not None)
        self._added[rule] = []
        self.add(rule, rows)

    def save(self) -> None:
        """Write what has been added, in one short transaction. If the store is busy, the next save tries again."""
        if self._store.read_only or not self._unsaved:
            return
        if readings.save(self._store, self._study_id, self._version, self._unsaved, self._replaced):
            self._unsaved = []

    def _blocks(self, rule: str, first: int, last: int) -> list[ReadingBlock]:
        found = [block for block in self._added[rule] if block.first_id <= last and block.last_id >= first]
        found += readings.blocks(self._tx, self._study_id, self._version, rule, first, last)
        return [block for block in found if block.id not in self._replaced]

    def stored(self, rule: str, wanted: pl.Series, key: Sequence[str]) -> pl.DataFrame | None:
        """The stored rows that have these ids."""
        if wanted.is_empty():
            return None
        first, last = _span(wanted)
        frames, small, spans = [], {}, []
        for block in sorted(self._blocks(rule, first, last), key=lambda block: block.first_id):
            frame = self.decoded(block)
            if frame is None:
                self._replaced.add(block.id or 0)
                continue
            frames.append(_between(frame, first, last))
            spans.append((block.first_id, block.last_id))
            if block.id is not None and block.size < _SMALL_BLOCK:
                small[block.id] = frame
        if not frames:
            return None
        if len(small) > _MOST_SMALL_BLOCKS:
            self._replaced.update(small)
            self.add(rule, pl.concat(small.values()).unique(key).sort(key))
        rows = pl.concat(frames)
        if not rows[key[0]].equals(wanted):
            rows = rows.filter(pl.col(key[0]).is_in(wanted.implode()))
        if not any(earlier[1] >= later[0] for earlier, later in pairwise(spans)):
            return rows
        rows = _in_order(rows, key[0])  # Replies that came late are in blocks of their own.
        if rows[key[0]].n_unique() == rows.height:
            return rows
        return rows.unique(key, maintain_order=True)  # Two readers may have stored the same rows.


def _in_order(rows: pl.DataFrame, id_column: str) -> pl.DataFrame:
    """The rows by their ids, in which order they most often need no join."""
    return rows if rows[id_column].is_sorted() else rows.sort(id_column, maintain_order=True)


def _between(rows: pl.DataFrame, first: int, last: int) -> pl.DataFrame:
    """A block's rows with ids in this range. Where they are in order, nothing is copied."""
    ids = rows.to_series()
    if not ids.is_sorted():
        return rows.filter(ids.is_between(first, last))
    return rows[ids.search_sorted(first) : ids.search_sorted(last, side="right")]


def _span(numbers: pl.Series) -> tuple[int, int]:
    return cast(int, numbers.min()), cast(int, numbers.max())


def _decoded(block: ReadingBlock) -> pl.DataFrame | None:
    """A block's rows, or None if it is damaged."""
    try:
        return pl.read_parquet(io.BytesIO(block.data))
    except (pl.exceptions.PolarsError, OSError):
        return None
