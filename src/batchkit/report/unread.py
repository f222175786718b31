"""How many replies a `number` or a `choice` left unread, where they are, and what a fallback would cost."""

import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from statistics import fmean

import polars as pl

from batchkit.domain.lanes import Lane
from batchkit.grid.compile.graph import BYTES_PER_TOKEN, size_of
from batchkit.grid.verdicts import FALLBACK_PROMPT
from batchkit.measures.answers import value_of
from batchkit.measures.conversations import SPOT
from batchkit.measures.readers.reading import UNREAD
from batchkit.measures.readings import ConversationReadings
from batchkit.measures.revision import Revision
from batchkit.providers import registry
from batchkit.providers.prices import Price, Rates
from batchkit.stats.balance import listed
from batchkit.store import frames, lanes
from batchkit.units import counted, usd

_MEASURED = 200  # Unread replies whose size is looked up, which the chunks share.
_INSTRUCTIONS, _VERDICT, _THINKING = 250, 40, 700  # Tokens, as a guess.


def measures(revision: Revision) -> list[str]:
    """Those that can leave a reply unread."""
    return [name for name, measure in revision.grid.measures.items() if measure.kind in ("number", "choice")]


def spots(readings: ConversationReadings, names: Sequence[str]) -> pl.DataFrame:
    """The spots that any of these measures left unread."""
    is_unread = pl.col("value") == readings.values.code(value_of(UNREAD))
    found = [readings.series(name).spots.filter(is_unread).select(SPOT) for name in names]
    return pl.concat([pl.DataFrame(schema={"conversation": pl.Int64, "at": pl.Int32}), *found])


def replies(readings: ConversationReadings, name: str) -> pl.DataFrame:
    """The calls whose replies a measure left unread, each at the first spot that has it."""
    subjects = readings.conversations.subjects(readings.revision.grid.measures[name].of).calls
    calls = subjects.select(*SPOT, "cell", "call", answered=pl.col("finish").is_not_null())
    calls = calls.join(spots(readings, [name]), on=SPOT, how="semi", maintain_order="left")
    return calls.filter("answered").drop("answered").unique("call", keep="first", maintain_order=True)


class Unread:
    """Takes in conversations, and then gives a note for each measure that has unread replies."""

    def __init__(self, revision: Revision) -> None:
        self._revision = revision
        self._by_model = {name: Counter[str]() for name in measures(revision)}
        self._sizes: dict[str, list[int]] = defaultdict(list)

    def add(self, readings: ConversationReadings) -> None:
        conversations = readings.conversations
        for name, by_model in self._by_model.items():
            if spots(readings, [name]).is_empty():
                continue
            calls = replies(readings, name)
            by_model.update(conversations.cells.spread(conversations.cells.rows["model"], calls))
            most = math.ceil(_MEASURED * conversations.rows.height / self._revision.conversations)
            measured = calls["call"].gather_every(calls.height // most + 1).to_list()
            texts = frames.texts_of(self._revision.tx, measured, with_user=True).values()
            self._sizes[name] += [size_of(FALLBACK_PROMPT + text.user + text.reply) for text in texts]

    def counts(self) -> dict[str, int]:
        """How many replies each measure left unread, if it left any."""
        return {name: by_model.total() for name, by_model in self._by_model.items() if by_model}

    def notes(self) -> Iterator[str]:
        for name, by_model in self._by_model.items():
            if not by_model:
                continue
            where = listed([f"{model} {count:,}" for model, count in by_model.most_common()])
            command = shlex.join(
                ["batchkit", "show", self._revision.study.name, "--where", f'{name}.status == "unread"']
            )
            note = f"{name} left {counted(by_model.total(), 'reply', 'replies')} unread ({where}). See them: {command}"
            if self._revision.grid.measures[name].fallback:
                yield f"{note}. Its fallback quoted no answer from them."
            else:
                yield f"{note}. {self._offer(name, by_model.total())}"

    def _offer(self, name: str, count: int) -> str:
        """What the cheapest of the study's own models would charge as a fallback."""
        revision, costs = self._revision, {}
        embedders = {revision.grid.measures[each].models[0].id for each in revision.embedding_measures}
        tokens = fmean(self._sizes[name]) / BYTES_PER_TOKEN + _INSTRUCTIONS
        for lane in lanes.of_study(revision.tx, revision.study.id):
            if lane.model_id not in embedders and (price := _price(revision, lane)):
                thinks = registry.model_of(lane).thinks({})
                costs[lane.model_id] = count * price.plain(tokens, _VERDICT + _THINKING * thinks)
        if not costs:
            return "`fallback: MODEL` would send just those to a judge, in one call each."
        cheapest = min(costs, key=costs.__getitem__)
        return f"`fallback: {cheapest}` would send just those to a judge, for about {usd(costs[cheapest])}."


def _price(revision: Revision, lane: Lane) -> Price | None:
    """Today's price of a lane's model. A listed one is kept with the readings, since the list is slow to load."""
    model, rule = registry.model_of(lane), f"price of {lane.model_id} on {datetime.now(UTC).date()}"
    is_listed = not (lane.price or lane.endpoint)
    if is_listed and (kept := revision.cache.whole(rule)) is not None:
        return Price(tuple((start, Rates(*rates)) for start, rates in kept.rows()))
    price = model.price(model.usual_tier(live=False))
    if is_listed and price:
        bands = [(start, list(map(float, rates))) for start, rates in price.bands]
        revision.cache.add(rule, pl.DataFrame(bands, ["start", "rates"], orient="row"))
    return price
