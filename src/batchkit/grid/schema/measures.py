"""The schema of measures, judges and comparisons."""

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from batchkit.grid.schema.fields import AsText, Expression, Name, Native, Params, Section, Template, Words
from batchkit.grid.schema.labels import ShownAs
from batchkit.grid.schema.models import Model, ModelEntry
from batchkit.usercode.files import Reference

BY_CONVERSATION = ("sum", "mean", "last", "ever", "first_turn", "recovery")
RULE = "rule"  # Marks a field of Measure as a kind of rule, which measures/rules/ has a file for.
_GOES_WITH = {
    "unless_prompted": ("count",),
    "equals": ("capture", "number", "choice", "field"),
    "where": ("called",),
    "arguments": ("python",),
    "fallback": ("number", "choice"),
    "truncated": ("count", "match", "python", "called"),
}

Judges = Annotated[
    list[ModelEntry],
    BeforeValidator(lambda v: v if isinstance(v, list) else [v], json_schema_input_type=str | list[str | Model]),
    Field(min_length=1),
]


class Bounds(Section):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("`min` must be below `max`")
        return self


class ScaleSection(Bounds):
    min: float
    max: float


class JudgedScale(ScaleSection):
    words: Words | None = Field(default=None, alias="or")
    """What the judge may say in place of a number, such as REFUSAL. There is then no value, and `label` says which."""


def _answer(value: Any) -> str:
    return (
        "(labels)" if isinstance(value, list) else "(scale)" if isinstance(value, dict | ScaleSection) else "(boolean)"
    )


_Labels = Annotated[Words, Tag("(labels)")]
_Scale = Annotated[JudgedScale, Tag("(scale)")]
Answer = Annotated[Annotated[Literal["boolean"], Tag("(boolean)")] | _Labels | _Scale, Discriminator(_answer)]
Criterion = Annotated[
    Annotated[Literal["boolean", "text"], Tag("(boolean)")] | _Labels | _Scale, Discriminator(_answer)
]
_NO_CRITERIA = ("explanation", "status", "label", "mass")
_ASKS_FOR_REASONS = re.compile(
    r"(?<!not )(?<!n't )(?<!no )(?<!without )(?<!\.)\b(?:explain|explanation|reasons|reasoning|justify)\b", re.I
)
_MOST_WEIGHED = 1_000


class JudgeSection(Section):
    models: Judges
    """`self` is the model that had the conversation."""
    system: str = ""
    prompt: Template
    """Uses {{ reply }}, {{ user }}, {{ transcript }}, {{ reasoning }}, {{ turn }} or {{ measures.NAME }}."""
    answer: Answer | None = None
    criteria: dict[Name, Criterion] | None = Field(default=None, min_length=1, max_length=100)
    """In place of `answer`: several answers from one call, each read as MEASURE.CRITERION."""
    explain: bool = False
    """The judge reasons first, and its explanation is kept."""
    extract: bool = False
    """The judge only reads off what the model said, and must quote it."""
    verbatim: bool = False
    """The prompt is sent exactly as written, and the answer is read as `number` or `choice` would read it."""
    weighted: bool = False
    """The value is the mean under the first token's probabilities. This implies `verbatim`."""
    repeats: int = Field(default=1, ge=1, le=100)
    params: Params = Field(default_factory=Params)

    def answer_to(self, criterion: str | None) -> str | list[str] | JudgedScale | None:
        """What the answer to a criterion may be, or with None the judge's only answer."""
        return self.criteria.get(criterion) if self.criteria and criterion else self.answer

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.answer is None) == (self.criteria is None):
            raise ValueError("a judge needs either `answer` or `criteria`")
        clashes = (("extract", "criteria"), ("extract", "verbatim"), ("extract", "weighted"), ("weighted", "explain"))
        for one, other in clashes:
            if getattr(self, one) and getattr(self, other):
                raise ValueError(f"`{one}` does not go with `{other}`")
        names = [name.casefold() for name in self.criteria or ()]
        for name in names:
            if name in _NO_CRITERIA or names.count(name) > 1:
                raise ValueError(f"the name `{name}` is already in use; give this criterion another")
        scale = self.answer
        has_tokens = isinstance(scale, ScaleSection) and all(
            end.is_integer() and 0 <= end <= _MOST_WEIGHED for end in (scale.min, scale.max)
        )
        if self.weighted and not has_tokens:
            raise ValueError(f"`weighted` needs an `answer` whose ends are whole numbers from 0 to {_MOST_WEIGHED:,}")
        return self


class EmbeddingSection(Section):
    """A classifier on embeddings of the replies, trained on turns that other measures label."""

    model: ModelEntry
    dimensions: int | None = Field(default=None, ge=1, le=16384)
    mask: Words | None = None
    """Words to replace before embedding."""
    placeholder: str = "NAME"
    positive: Expression
    negative: Expression
    hold_out: str = "model"
    """Each level of this factor is scored by a classifier trained without it."""


class Rated(ScaleSection):
    """Ratings that a person gives to a blinded sample of turns."""

    question: str = ""
    sample: int = Field(default=150, ge=1, le=100_000)
    where: Expression | None = None
    """Only turns for which this holds are drawn."""
    mask: Words | None = None
    """Words that the person must not see."""
    placeholder: str = "NAME"

    @property
    def asked(self) -> str:
        """What a rating answers, as the store keeps it. A rating counts only while this stays the same."""
        return json.dumps([self.question, float(self.min), float(self.max), sorted(self.mask or []), self.placeholder])


class Recovery(Section):
    after: Expression
    to: Expression


class Measure(Section):
    label: ShownAs = ""
    """What figures and tables call it."""
    of: str | None = None
    """A turn's id or a probe. Without it, every generated turn. A judge may be `of: conversation`."""
    when: Expression | None = None
    """A condition on factors and other measures: elsewhere the measure is not taken."""
    part: Literal["reply", "reasoning", "user"] = "reply"
    """What a rule reads of each turn."""

    number: Annotated[Bounds | None, RULE] = None
    choice: Annotated[Words | None, RULE] = None
    count: Annotated[Words | None, RULE] = None
    unless_prompted: Expression | None = None
    match: Annotated[Template | None, RULE] = None
    capture: Annotated[Template | None, RULE] = None
    field: Annotated[Template | None, RULE] = Field(default=None, alias="json")
    """A field of a reply that is JSON, such as confidence or scores.0.value."""
    called: Annotated[Template | None, RULE] = None
    """A tool. The measure is whether the model called it."""
    where: Expression | None = None
    """With `called`, a condition on the call's `arguments`."""
    equals: Template | None = None
    """The right answer. The measure is then whether the reply gives it."""
    truncated: Literal["read"] | None = None
    """With `read`, a reply that was cut at the cap is read as far as it goes. Without, it has no value."""
    fallback: ModelEntry | None = None
    """A judge that is sent the replies which `number` or `choice` leaves unread, and must quote its answer."""
    python: Annotated[str | None, RULE] = None
    """The name of an entry point in the group batchkit.measures, or a function in a file: scores.py:long."""
    arguments: Native = Field(default_factory=dict)
    judge: JudgeSection | None = None
    embedding: EmbeddingSection | None = None
    rated: Rated | None = None

    value: Expression | None = None
    """An expression over other measures."""
    sum: Expression | None = None
    mean: Expression | None = None
    last: Expression | None = None
    ever: Expression | None = None
    first_turn: Expression | None = None
    recovery: Recovery | None = None

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def models(self) -> list[Model]:
        """The models that it calls."""
        if self.judge:
            return self.judge.models
        model = self.embedding.model if self.embedding else self.fallback
        return [model] if model else []

    @property
    def unlabelled(self) -> "Measure":
        """The measure without its label, on which no reading depends."""
        return self.model_copy(update={"label": ""})

    @property
    def criteria(self) -> list[str]:
        return list(self.judge.criteria or ()) if self.judge else []

    @property
    def templates(self) -> list[str]:
        """A rule's text or list of texts, which are rendered for each cell. A function's name is no template."""
        given = getattr(self, self.kind) if self.kind in RULES and not self.python else None
        if isinstance(given, str):
            return [given]
        return given if isinstance(given, list) else []

    @property
    def expressions(self) -> list[str]:
        """Its expressions over other measures."""
        if self.embedding:
            return [self.embedding.positive, self.embedding.negative]
        if self.recovery:
            return [self.recovery.after, self.recovery.to]
        return [source for source in (self.value, self.sum, self.mean, self.last, self.ever, self.first_turn) if source]

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [kind for kind in KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError(f"a measure needs exactly one of {', '.join(map(_key, kinds or KINDS))}")
        if self.part != "reply" and self.fallback:
            raise ValueError("a `fallback` reads the reply, so it does not go with `part`")
        if self.part != "reply" and kinds[0] not in RULES:
            raise ValueError(f"`part` goes with a rule. A judge's prompt reads that part as {{{{ {self.part} }}}}")
        if self.part != "reply" and self.called:
            raise ValueError("`called` reads the tool calls, so it does not go with `part`")
        if self.python and ".py" in self.python and not Reference.parse(self.python):
            raise ValueError("`python` names a file and a function in it, as in scores.py:long")
        for name, fitting in _GOES_WITH.items():
            if getattr(self, name) and kinds[0] not in fitting:
                raise ValueError(f"`{name}` goes with `{'` or `'.join(map(_key, fitting))}`")
        return self


def _key(name: str) -> str:
    """What a grid calls a field of Measure."""
    return Measure.model_fields[name].alias or name


RULES = tuple(name for name, field in Measure.model_fields.items() if RULE in field.metadata)
KINDS = (*RULES, "judge", "embedding", "rated", "value", *BY_CONVERSATION)


class ComparisonSection(Section):
    """Every pair of levels, all other factors equal, shown in both orders."""

    among: Words
    """A factor, or several whose combinations are compared."""
    levels: Words | None = None
    against: str | None = None
    """A baseline: each other level is paired with this one alone."""
    pairs: int | None = Field(default=None, ge=1)
    """At most so many pairs, drawn afresh for each combination of the other factors."""
    seed: int = 0
    of: str | None = None
    """A turn's id: the conversations are shown up to that turn."""
    judges: Judges
    system: str = ""
    prompt: Annotated[Template | dict[str, Template], AsText]
    """Uses {{ a }} and {{ b }}. Several wordings are given by name."""
    options: Words = Field(default_factory=lambda: ["A", "B"])
    """The answers that choose the first and the second."""
    tie: str | None = Field(default=None, min_length=1)
    """The answer that chooses neither."""
    samples: int = Field(default=5, ge=1, le=1000)
    """For a judge that gives no probabilities."""
    params: Params = Field(default_factory=Params)
    when: Expression | None = None

    @property
    def wordings(self) -> dict[str, str]:
        return self.prompt if isinstance(self.prompt, dict) else {"": self.prompt}

    @property
    def answers(self) -> list[str]:
        return [*self.options, self.tie] if self.tie else self.options

    @property
    def is_brief(self) -> bool:
        """Whether it seems to ask for the verdict alone. Double brackets are for a verdict amid prose."""
        texts = (self.system, *self.wordings.values())
        return not (self.options[0].startswith("[[") or any(map(_ASKS_FOR_REASONS.search, texts)))

    @model_validator(mode="after")
    def _two_options(self) -> Self:
        if len({option.casefold() for option in self.options}) != 2 or len(self.options) != 2:
            raise ValueError("`options` names two different answers")
        if self.tie and self.tie.casefold() in map(str.casefold, self.options):
            raise ValueError("`tie` must differ from both `options`")
        if "seed" in self.model_fields_set and not self.pairs:
            raise ValueError("`seed` goes with `pairs`")
        return self
