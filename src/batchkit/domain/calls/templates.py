"""Templates that read replies, and so are stored with their other inputs and rendered when the replies are in."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from batchkit.domain.calls import recipes
from batchkit.domain.calls.quotes import Quote
from batchkit.domain.calls.recipes import Recipe
from batchkit.expr.missing import Missing
from batchkit.expr.sandbox import lists_as_text
from batchkit.expr.templates import Kind, MissingValue, compiled, literal_start
from batchkit.expr.typed import mark_typed
from batchkit.expr.values import thaw
from batchkit.jsonio import Json

Candidates = tuple[int, ...]  # The quotes that a name may stand for, latest first. The first that took place is read.


@dataclass(frozen=True, slots=True)
class MeasureSource:
    """How to work out `measures.NAME`, if that is a rule on a turn's reply."""

    candidates: Candidates
    rule: Json  # As `measures.rules.Reader` takes it.


@dataclass(frozen=True, slots=True)
class Earlier:
    """What a template means by each `replies.NAME` and `measures.NAME`."""

    replies: Mapping[str, Candidates]
    measures: Mapping[str, MeasureSource]
    recipes: Mapping[str, Recipe] = field(default_factory=dict)  # For every other measure.

    def values(self, quotes: Sequence[Quote]) -> Json:
        """`replies` and `measures` for a template. A skipped turn's reply, or a measure with no value, is left out."""
        replies, measures = {}, {}
        for name, candidates in self.replies.items():
            if quote := _first_answered(candidates, quotes):
                replies[name] = quote.reply
        for name, source in self.measures.items():
            quote = _first_answered(source.candidates, quotes)
            value = quote.measured(name, source.rule) if quote else None
            if value is not None:
                measures[name] = value
        for name, recipe in self.recipes.items():
            value = quotes[0].worked_out(name, recipe)
            if not isinstance(value, Missing):
                measures[name] = value
        return {"replies": replies, "measures": measures}


def _first_answered(candidates: Candidates, quotes: Sequence[Quote]) -> Quote | None:
    return next((quotes[position] for position in candidates if quotes[position].answered), None)


@dataclass(frozen=True, slots=True)
class BoundTemplate:
    """A template or a condition, with the values that it reads from its cell. Replies are never templates to it."""

    source: str
    context: Mapping[str, Json]  # Each value as `expr.values.freeze` gives it.
    earlier: Earlier | None = None

    def reads(self, name: str) -> bool:
        return name in compiled(self.source).reads

    def attributes(self, name: str) -> set[str]:
        """The attributes that it reads of a name."""
        return compiled(self.source).attributes.get(name, set())

    def opening(self) -> str:
        """The whole lines before its first variable or statement. Tokens seldom span the end of a line."""
        lines, end, _ = literal_start(self.source).rpartition("\n")
        return lines + end

    def render(self, quotes: Sequence[Quote] = (), **names: object) -> str:
        """Its text, given the names that were left open. Raises TemplateMistake."""
        return str(self._evaluate("text", quotes, names))

    def value(self, **names: object) -> object:
        """An expression's value, given the names that were left open. Raises TemplateMistake."""
        return self._evaluate("expression", (), names)

    def holds(self, quotes: Sequence[Quote]) -> bool:
        """Whether a condition is true. One on a missing value is false, whether or not it is negated."""
        try:
            return bool(self._evaluate("expression", quotes, {}))
        except MissingValue:
            return False

    def _evaluate(self, kind: Kind, quotes: Sequence[Quote], names: Json) -> object:
        for frozen in self.context.values():
            mark_typed(frozen, frozen.get("typed", ()))
        context = {name: thaw(frozen) for name, frozen in self.context.items()}
        template = compiled(self.source, kind)
        # A grid that prints a list is refused, so version 0.1.0 stored this template. Its study must end as it began.
        is_lenient = any(isinstance(value, list | dict) for value in template.printed_values(context))
        if self.earlier:
            context |= self.earlier.values(quotes)
        with lists_as_text() if is_lenient else nullcontext():
            return template(context | names)

    def stored(self) -> Json:
        stored: Json = {"source": self.source, "context": self.context}
        if self.earlier:
            stored["replies"] = self.earlier.replies
            stored["measures"] = {name: [each.candidates, each.rule] for name, each in self.earlier.measures.items()}
        if self.earlier and self.earlier.recipes:
            stored["recipes"] = {name: recipes.stored(recipe) for name, recipe in self.earlier.recipes.items()}
        return stored

    @classmethod
    def from_stored(cls, stored: Json) -> "BoundTemplate":
        earlier = None
        if "replies" in stored:
            replies = {name: tuple(positions) for name, positions in stored["replies"].items()}
            measures = {name: MeasureSource(tuple(at), rule) for name, (at, rule) in stored["measures"].items()}
            others = {name: recipes.from_stored(recipe) for name, recipe in stored.get("recipes", {}).items()}
            earlier = Earlier(replies, measures, others)
        return cls(stored["source"], stored["context"], earlier)
