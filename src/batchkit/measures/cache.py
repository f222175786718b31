"""Keeping what has been read, so that each reply is read once by each rule.

A reading is found by its call, its rule and the version of the readers. Only what can never change is kept, and
whatever is not found is worked out, so deleting the stored readings loses nothing.
"""

import io
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.metadata import version
from itertools import pairwise
from typing import cast

import polars as pl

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
_RELEASE = version("batchkit")
_LAYOUT = 3  # Raise this with any change to the columns of what is stored.


def _version(tx: Tx, study_id: int) -> str:
    """What readings are good for. A lane's cut replies change when it learns that its model starts inside its thinking.

    That is read with the replies, so a reader that began before the change cannot store readings that outlive it.
    """
    learnt = sum(lane.dialect.starts_inside_thinking for lane in lanes.of_study(tx, study_id))
    return f"batchkit {_RELEASE}, readers {READER_VERSION}, layout {_LAYOUT}, rereadings {learnt}"


class Cache:
    """One study's stored readings, as one read of the store sees them, and those that it adds."""

    def __init__(self, store: Store, tx: Tx, study_id: int) -> None:
        self._store, self._tx, self._study_id = store, tx, study_id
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
            lacking = wanted.join(found.select(shared), on=shared, how="anti")
            if lacking.is_empty():
                return found
        parts = [] if found is None else [found]
        for block in lacking.sort(key[0]).iter_slices(_BLOCK):
            parts.append(pl.concat(map(work_out, block.iter_slices(_AT_A_TIME))))
            self.add(rule, parts[-1] if lasting is None else parts[-1].filter(lasting))
        return pl.concat(parts) if parts else work_out(wanted)

    def whole(self, rule: str) -> pl.DataFrame | None:
        """The rows of a rule that were added all at once."""
        frames = (_decoded(block) for block in self._blocks(rule, 0, sys.maxsize))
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
            frame = _decoded(block)
            if frame is None:
                self._replaced.add(block.id or 0)
                continue
            frames.append(frame)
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
        # Replies that came late are in blocks of their own. In order, the rows most often need no join.
        rows = rows.sort(key[0], maintain_order=True)
        if rows[key[0]].n_unique() == rows.height:
            return rows
        return rows.unique(key, maintain_order=True)  # Two readers may have stored the same rows.


def _span(numbers: pl.Series) -> tuple[int, int]:
    return cast(int, numbers.min()), cast(int, numbers.max())


def _decoded(block: ReadingBlock) -> pl.DataFrame | None:
    """A block's rows, or None if it is damaged."""
    try:
        return pl.read_parquet(io.BytesIO(block.data))
    except (pl.exceptions.PolarsError, OSError):
        return None
