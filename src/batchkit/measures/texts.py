"""The replies that rules read, which come from the store once for all of a study's measures where they fit."""

from collections.abc import Iterator, Mapping

import polars as pl

from batchkit.measures.revision import Revision
from batchkit.store import frames
from batchkit.store.reply_text import ReplyText

_MOST_KEPT = 50_000_000  # Characters.


class Texts:
    """Reads the replies of some conversations, and keeps as many as fit for the next measure."""

    def __init__(self, revision: Revision) -> None:
        self._revision = revision  # Its read of the store may be replaced, so that is not kept.
        self._kept: dict[int, ReplyText] = {}
        self._room = _MOST_KEPT

    def forget(self) -> None:
        self._kept, self._room = {}, _MOST_KEPT

    def in_pieces(
        self, rows: pl.DataFrame, *, with_user: bool
    ) -> Iterator[tuple[pl.DataFrame, Mapping[int, ReplyText]]]:
        """A frame of answered calls in pieces, each with its calls' replies, as `frames.texts_of` gives them."""
        if not with_user and self._kept.keys() >= set(rows["call"].to_list()):
            yield rows, self._kept
            return
        for piece in frames.by_text_size(self._revision.tx, rows):
            texts = frames.texts_of(self._revision.tx, piece["call"].to_list(), with_user=with_user)
            if not with_user and self._room > 0:
                self._kept.update(texts)
                self._room -= sum([len(text.reply) + len(text.reasoning) + len(text.user) for text in texts.values()])
            yield piece, texts
