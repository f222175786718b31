"""A judge's verdict on one reply, which is its first quote, or on the conversation up to there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from batchkit.domain.calls import recipes
from batchkit.domain.calls.quotes import Quote
from batchkit.domain.calls.recipes import Recipe
from batchkit.domain.calls.shown import transcript
from batchkit.domain.calls.spec import CallSpec, Head, Needs, Question, ReadsVerdict, Rendered, ReplyOutline, Shown
from batchkit.domain.calls.templates import BoundTemplate
from batchkit.domain.calls.verdicts import VerdictForm
from batchkit.domain.states import CallState
from batchkit.expr.missing import NOT_TAKEN, Missing, is_true
from batchkit.expr.templates import MissingValue
from batchkit.jsonio import Json

JUDGED = ("reply", "user", "transcript")  # The names under which its prompt reads what it judges.
ALSO_JUDGED = ("reasoning", "turn")  # So are these, unless the grid has its own use for the name.
ASKS = 3  # An unreadable verdict is asked for again, up to this many times in all.


@dataclass(frozen=True, slots=True)
class Judge(CallSpec):
    kind = "judge"

    prompt: BoundTemplate
    form: VerdictForm
    system: str = ""
    when: Recipe | None = None
    # Set if it judges the conversation: the position in the script up to which that has been judged already, or 0.
    whole_since: int | None = None

    def stored(self) -> tuple[str, Json]:
        detail: Json = {"about": 0, "judge": self.prompt.stored(), "form": self.form.stored()}
        if self.system:
            detail["system"] = self.system
        if self.when:
            detail["when"] = recipes.stored(self.when)
        if self.whole_since is not None:
            detail["whole_since"] = self.whole_since
        return "", detail

    @classmethod
    def from_stored(cls, text: str, detail: Json) -> Self:
        return cls(
            BoundTemplate.from_stored(detail["judge"]),
            VerdictForm.from_stored(detail["form"]),
            detail.get("system", ""),
            recipes.from_stored(detail["when"]) if "when" in detail else None,
            detail.get("whole_since"),
        )

    @property
    def is_whole(self) -> bool:
        return self.whole_since is not None

    @property
    def makes_user_text(self) -> bool:
        return self.prompt.earlier is not None

    @property
    def reads_history(self) -> bool:
        return self.is_whole or self.prompt.reads("transcript") or self.prompt.reads("turn")

    @property
    def reads_reasoning(self) -> bool:
        return self.prompt.reads("reasoning") and "reasoning" not in self.prompt.context

    def needs(self) -> Needs:
        rendering = self.is_whole or self.reads_reasoning or self.when is not None or self.makes_user_text
        return Needs(subjects=() if self.is_whole else (0,), rendering=rendering)

    def shown(self) -> Shown:
        return Shown(
            quotes=None if self.makes_user_text else 1,
            user=self.prompt.reads("user"),
            history=self.prompt.reads("transcript") or (self.is_whole and self.reads_reasoning),
            schema=not self.form.verbatim,
        )

    def head(self) -> Head:
        return Head(self.system, self.prompt.opening())

    def render(self, quotes: Sequence[Quote]) -> Rendered | None:
        if self.whole_since and self._judged(quotes).position <= self.whole_since:
            return None
        if self.when:
            held = quotes[0].worked_out("when", self.when)
            if isinstance(held, Missing) and held is not NOT_TAKEN:
                raise MissingValue(f"its `when` is {held.reason}")
            if not is_true(held):
                return None
        self._judged(quotes)
        if self.reads_reasoning:
            self._text(quotes)  # Where there is none, this stops the call, unless the prompt gives a default.
        return Rendered(self._text(quotes) if self.makes_user_text else None)

    def question(self, quotes: Sequence[Quote]) -> Question:
        return self.question_of(self._text(quotes), quotes)

    def question_of(self, text: str, quotes: Sequence[Quote]) -> Question:
        return Question.of_text(text + self.form.instructions(), self.system)

    def _judged(self, quotes: Sequence[Quote]) -> Quote:
        """The reply that it judges. For a conversation, that is the last one that has any text."""
        if not self.is_whole:
            return quotes[0]
        spoken = [turn for turn in quotes[0].turns_so_far() if turn.reply.strip()]
        if not spoken:
            raise MissingValue("the conversation has no reply")
        return spoken[-1]

    def _text(self, quotes: Sequence[Quote]) -> str:
        prompt, judged = self.prompt, self._judged(quotes)
        names: Json = {"reply": judged.reply, "user": judged.user}
        if prompt.reads("transcript"):
            names["transcript"] = transcript(quotes[0], prompt, "transcript")
        if self.reads_reasoning:
            thinkers = quotes[0].turns_so_far() if self.is_whole else [judged]
            if reasoning := "\n\n".join(turn.reasoning for turn in thinkers if turn.reasoning):
                names["reasoning"] = reasoning
        if prompt.reads("turn") and "turn" not in prompt.context:
            names["turn"] = len(judged.turns_so_far())
        return prompt.render(quotes, **names)

    @classmethod
    def after_reply(cls, reply: ReplyOutline) -> CallState:
        return CallState.READING if reply.steps_left else CallState.DONE

    def accepts(self, quotes: Sequence[Quote], reads_verdict: ReadsVerdict) -> bool:
        return reads_verdict(self.form, quotes[0].reply if self.form.extract else "")
