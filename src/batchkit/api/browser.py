"""What the dashboard asks of a study: lists of conversations, one conversation, and a sample to rate."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl

from batchkit.api import Study
from batchkit.api.searches import NotFitted as NotFitted
from batchkit.api.searches import Searches
from batchkit.domain.status import Status
from batchkit.errors import InputError
from batchkit.expr.typed import native
from batchkit.grid import conditions
from batchkit.grid.design import Design
from batchkit.grid.schema.measures import Rated as Rated
from batchkit.jsonio import Json
from batchkit.measures.cache import RecentBlocks
from batchkit.measures.conversations import conversation_number
from batchkit.measures.embeddings import Fit
from batchkit.measures.revision import RevisionCell
from batchkit.measures.scorer import Scorer, scoring
from batchkit.report import aliases, listing, matching, neighbours, transcripts
from batchkit.report import ratings as rated
from batchkit.report.aliases import AliasProgress
from batchkit.report.labels import Labels
from batchkit.report.listing import Line
from batchkit.report.listing import Member as Member
from batchkit.report.neighbours import Neighbour, PairVerdict
from batchkit.report.searching import Tally
from batchkit.report.selection import Number as Number
from batchkit.report.selection import Selection as Selection
from batchkit.report.selection import Speaker as Speaker
from batchkit.report.shapes import ShownTurn as ShownTurn
from batchkit.report.shapes import Transcript as Transcript
from batchkit.store import ratings, studies
from batchkit.store.ratings import Rating

_COLUMNS, _MOST_COLUMNS = 3, 8
_MOST_CALLS_BY_ALIAS = 20_000
_RECENT = RecentBlocks()  # One for all studies, so that its bound is the process's.


class NoSuchConversation(InputError):
    """The study has no conversation of that name."""


@dataclass(frozen=True)
class Fits:
    """A revision's fitted embedding measures, which one process can hand to another."""

    revision: int
    by_measure: dict[str, Fit]


@dataclass(frozen=True)
class Choices:
    """What a filter can choose among: levels, statuses, the names in an expression, and the measures to sort by."""

    levels: dict[str, list[str]]
    statuses: Sequence[str]
    names: list[str]
    measures: list[str]
    labels: Labels


@dataclass(frozen=True)
class Listing:
    """How many members a selection has, and some of them."""

    tally: Tally
    lines: list[Line]


@dataclass(frozen=True)
class Walk:
    """A conversation's `position` in a selection, from 1, and the members beside it. None if it is not found there."""

    tally: Tally
    position: int | None
    previous: Member | None
    next: Member | None


class ShownTranscript(Transcript):
    sampled: list[str]  # The probes whose probabilities are estimated from samples.


@dataclass(frozen=True)
class ConversationPage:
    """`ways` are what its neighbours may differ in. The `unfitted` measures are left out of its readings."""

    cell: RevisionCell
    transcript: ShownTranscript
    comparisons: list[PairVerdict]
    ways: list[str]
    unfitted: list[str]
    data: dict[str, Json]  # For each factor that comes from a file, the columns of its row.
    labels: Labels


@dataclass(frozen=True)
class SideBySide:
    """A conversation's neighbours `across` one of its `ways`, and the transcripts of those that are `shown`."""

    cell: RevisionCell
    replicate: int
    ways: list[str]
    across: str
    neighbours: list[Neighbour]
    shown: list[Neighbour]
    transcripts: list[ShownTranscript]
    labels: Labels


class Browser:
    """Reads a revision, by default the latest, and keeps its grid loaded between reads. Threads may share it."""

    def __init__(self, study: Study, revision: int | None = None) -> None:
        self.study, self._revision = study, revision
        self.fits: Fits | None = None  # Set this to spare the fitting of scores that are not stored.
        self.searches = Searches()
        self._designs: dict[int, Design] = {}
        self._loading = threading.Lock()

    @contextmanager
    def _scoring(self) -> Iterator[Scorer]:
        with scoring(self.study.store, self.study.id, self._revision) as scorer:
            revision, fits = scorer.revision, self.fits
            revision.cache.decoded = _RECENT.decoded
            with self._loading:  # With a large data file, loading takes longer than a page may.
                revision.design = self._designs.get(revision.number) or revision.design
                self._designs = {revision.number: revision.design}
            if fits and fits.revision == revision.number:
                scorer.fits.update(fits.by_measure)
            yield scorer

    def load(self) -> None:
        """Load the grid now, so that the next read does not wait for it."""
        with self._scoring():
            pass

    def stamp(self) -> Hashable:
        """A value that changes whenever the study's report may have."""
        study = self.study
        with study.store.read() as tx:
            progress = frozenset(studies.counts(tx, study.id)), studies.money(tx, study.id)
            return studies.named(tx, study.name).revision, progress, ratings.stamp(tx, study.id)

    def fit(self, revision: int) -> Fits:
        """Fit a revision's embedding measures. This may read the whole study."""
        with scoring(self.study.store, self.study.id, revision) as scorer:
            return Fits(revision, {name: scorer.fit(name) for name in scorer.revision.embedding_measures})

    def choices(self) -> Choices:
        with self._scoring() as scorer:
            revision = scorer.revision
            levels = {name: revision.design.level_names(name) for name in ("model", *revision.design.factor_names)}
            names = [*revision.factors, *revision.measures, *conditions.OF_TURN, *conditions.OF_CONVERSATION]
            return Choices(levels, matching.STATUSES, names, list(revision.reported), Labels(revision.grid))

    def search(self, selection: Selection, skip: int, end: int, seconds: float, *, afresh: bool = True) -> Listing:
        """A selection's count, and its members after the first `skip` up to `end`, as far as they are found.

        It searches for about that long, and the next call carries on. Unless `afresh`, it does so even if the study
        has changed. May raise NotFitted.
        """
        stamp = self._stamp_of_readings()
        with self._scoring() as scorer:
            members, tally, names = self.searches.advance(scorer, stamp, selection, seconds, afresh=afresh)
            return Listing(tally, listing.lines(scorer, _numbered(members, skip, end), selection.filter, names))

    def walk(self, selection: Selection, name: str, position: int, seconds: float) -> Walk:
        """A conversation's place in a selection as it was last listed. `position` chooses among several of its places.

        If that place and the next are not found yet, it searches for about that long. May raise NotFitted.
        """
        stamp = self._stamp_of_readings()
        with self._scoring() as scorer:
            cell, replicate = _located(scorer, name)
            for budget in (0, seconds):
                members, tally, _ = self.searches.advance(scorer, stamp, selection, budget, afresh=False)
                places = (members["conversation"] == conversation_number(cell.id, replicate)).arg_true() + 1
                place = position if position in places else next(iter(places), 0)
                if 0 < place < tally.count:
                    break
            if not place:
                return Walk(tally, None, None, None)
            near = listing.located(scorer, _numbered(members, max(place - 2, 0), place + 1), selection.filter)
            by_position = {each.position: each for each in near}
            return Walk(tally, place, by_position.get(place - 1), by_position.get(place + 1))

    def _stamp_of_readings(self) -> Hashable:
        return self.stamp(), id(self.fits) if self.fits and self.fits.by_measure else None

    def conversation(self, name: str) -> ConversationPage:
        with self._scoring() as scorer:
            cell, replicate = _located(scorer, name)
            (transcript,) = _transcripts(scorer, [cell], replicate)
            verdicts, ways = neighbours.comparisons(scorer, cell, replicate), neighbours.ways(scorer.revision, cell)
            replicates = sum(each.replicates for each in scorer.revision.cells_named(cell.name))
            return ConversationPage(
                replace(cell, replicates=replicates, replicates_before=0),
                transcript,
                verdicts,
                ways,
                sorted(scorer.unfitted()),
                {factor: native(rows[cell.factors[factor]]) for factor, rows in scorer.revision.design.tables.items()},
                Labels(scorer.revision.grid),
            )

    def side_by_side(self, name: str, across: str | None, cells: Sequence[str]) -> SideBySide:
        """A conversation's neighbours. Those in `cells` are shown, or by default the first few."""
        with self._scoring() as scorer:
            cell, replicate = _located(scorer, name)
            ways = neighbours.ways(scorer.revision, cell)
            if across == neighbours.ARMS and ways and across not in ways:  # A walk has come to one with no arms.
                across = None
            across = across or next(iter(ways), neighbours.ARMS)
            near = neighbours.neighbours(scorer.revision, cell, replicate, across)
            shown = [each for each in near if each.cell.name in cells]
            if len(shown) > _MOST_COLUMNS:
                raise InputError(f"Choose at most {_MOST_COLUMNS} conversations to stand side by side.")
            if not shown:
                others = [each for each in near if each.cell != cell][: _COLUMNS - 1]
                shown = [each for each in near if each.cell == cell or each in others]
            columns = _transcripts(scorer, [each.cell for each in shown], replicate)
            return SideBySide(cell, replicate, ways, across, near, shown, columns, Labels(scorer.revision.grid))

    def by_alias(self, status: Status) -> dict[str, AliasProgress]:
        """The turns of each alias, if some model has several, and the study is small enough to count them quickly."""
        if status["calls"]["total"] > _MOST_CALLS_BY_ALIAS or all(len(each["labels"]) < 2 for each in status["models"]):
            return {}
        with self._scoring() as scorer:
            return aliases.progress(scorer)

    def scales(self) -> dict[str, Rated]:
        """The rated measures, by name."""
        with self._scoring() as scorer:
            return rated.scales(scorer.revision)

    def sample(self, measure: str) -> list[Rating]:
        """The items that have been drawn for a rated measure, in their random order."""
        with self._scoring() as scorer:
            return rated.current(scorer, measure)

    def sample_text(self, measure: str, item: str) -> str:
        with self.study.store.read() as tx:
            return ratings.text_of(tx, self.study.id, measure, item)

    def rate(self, measure: str, item: str, typed: str) -> None:
        """Store one rating, as it was typed."""
        rated.record_one(self.study.store, self.study.id, measure, self.scales()[measure], item, typed)


def _located(scorer: Scorer, name: str) -> tuple[RevisionCell, int]:
    """A conversation's cell and replicate. A cell's name stands for its first conversation."""
    try:
        cell, replicate = matching.located(scorer.revision, name)
    except InputError as error:
        raise NoSuchConversation(str(error)) from None
    if not cell.replicates:
        raise NoSuchConversation("The pilot has no conversation in this cell.")
    return cell, replicate or 1


def _numbered(members: pl.DataFrame, skip: int, end: int) -> pl.DataFrame:
    """Some of a selection's members, each with its `position`."""
    skip = min(skip, members.height)
    return members[skip : max(skip, end)].with_row_index("position", skip + 1)


def _transcripts(scorer: Scorer, cells: Sequence[RevisionCell], replicate: int) -> list[ShownTranscript]:
    """One replicate of each of these cells, in the order given."""
    numbers = [conversation_number(cell.id, replicate) for cell in cells]
    readings = scorer.read(pl.Series(sorted(numbers)))
    measures = transcripts.without(scorer.revision, scorer.unfitted())
    found = dict(zip(sorted(numbers), transcripts.transcripts(readings, measures), strict=True))
    sampled = transcripts.sampled(readings, measures)
    return [{**found[number], "sampled": sampled[number]} for number in numbers]
