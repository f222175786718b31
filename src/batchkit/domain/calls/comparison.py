"""A judge's choice between two conversations, whose last turns are its first two quotes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from batchkit.domain.calls.quotes import Quote
from batchkit.domain.calls.sampling import Sampled
from batchkit.domain.calls.shown import transcript
from batchkit.domain.calls.spec import Head, Needs, Question, Shown
from batchkit.domain.calls.templates import BoundTemplate
from batchkit.jsonio import Json

COMPARED = ("a", "b")  # The names under which its prompt reads the two.


@dataclass(frozen=True, slots=True)
class Comparison(Sampled):
    kind = "comparison"

    prompt: BoundTemplate
    system: str = ""

    def stored(self) -> tuple[str, Json]:
        detail: Json = {"compare": self.prompt.stored()}
        if self.system:
            detail["system"] = self.system
        if self.spare_for is not None:
            detail["unless_logprobs"] = self.spare_for
        return "", detail

    @classmethod
    def from_stored(cls, text: str, detail: Json) -> Self:
        prompt = BoundTemplate.from_stored(detail["compare"])
        return cls(prompt, detail.get("system", ""), spare_for=detail.get("unless_logprobs"))

    def needs(self) -> Needs:
        return Needs(conversations=(0, 1), rendering=self.spare_for is not None)

    def shown(self) -> Shown:
        return Shown(quotes=2, history=True)

    def head(self) -> Head:
        return Head(self.system, self.prompt.opening())

    def question(self, quotes: Sequence[Quote]) -> Question:
        shown = {name: transcript(quote, self.prompt, name) for name, quote in zip(COMPARED, quotes, strict=False)}
        return self.question_of(self.prompt.render(quotes, **shown), quotes)

    def question_of(self, text: str, quotes: Sequence[Quote]) -> Question:
        return Question.of_text(text, self.system)
