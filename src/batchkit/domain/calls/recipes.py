"""How to work out a measure's value in one conversation, from the calls that another call quotes.

A recipe is stored with the call that reads it, and holds all that it needs of the grid, so it is part of that call's
key. Each number in it is the position of a quote. `grid.compile.recipes` writes them, and `measures.recipes` follows
them.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from batchkit.jsonio import Json


class _Step(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class ByJudges(_Step):
    """What a panel's verdicts on one reply come to."""

    step: Literal["judges"] = "judges"
    subject: int | None = None  # None if they judge the conversation.
    verdicts: tuple[int, ...]
    judges: tuple[str, ...]  # The name of the judge who gives each.
    form: Json  # A stored `VerdictForm`.
    criterion: str | None = None
    label: bool = False  # Whether it is the word said in place of a number that is wanted.
    of_reasoning: Literal[True] | None = None


class ByRule(_Step):
    """What a rule reads in a reply, or in each sample of a probe."""

    step: Literal["rule"] = "rule"
    replies: tuple[int, ...]
    rule: Json  # As `measures.rules.Reader` takes it.
    fallback: int | None = None  # The verdict that stands in if the reply is unread.


class ByOptions(_Step):
    """What the answers to a question with options come to."""

    step: Literal["options"] = "options"
    turn: int  # The turn that it follows.
    samples: tuple[int, ...]
    options: tuple[str, ...]
    attribute: str | None = None


class OfTurn(_Step):
    """A turn's number, its id or its finish."""

    step: Literal["turn"] = "turn"
    name: str  # `turn`, `id` or `finish`.
    turn: int
    id: str | None = None
    position: int  # In the script.
    unsure: tuple[int, ...] = ()  # The turns before it that may be skipped.


class ByExpression(_Step):
    """An expression's value."""

    step: Literal["expression"] = "expression"
    source: str
    factors: dict[str, Json]  # Each as `expr.values.freeze` gives it.
    inputs: "dict[str, Recipe]"  # By `name`, or `name.attribute`.
    turn: int | None = None  # It is not taken if this turn is skipped.


class OverTurns(_Step):
    """A measure of the conversation, such as a sum."""

    step: Literal["summary"] = "summary"
    kind: str
    rows: "tuple[tuple[Recipe, ...], ...]"  # For each turn, each of the measure's expressions there.
    numbers: "tuple[Recipe, ...]" = ()  # The number of each turn, if the kind needs them.


class Conditioned(_Step):
    """A value that is taken only where a condition holds."""

    step: Literal["when"] = "when"
    condition: "Recipe"
    value: "Recipe"


class StatusOf(_Step):
    step: Literal["status"] = "status"
    value: "Recipe"


class Latest(_Step):
    """The value that goes with the first of these calls that was not skipped. With none, it is not taken."""

    step: Literal["latest"] = "latest"
    candidates: "tuple[tuple[int, Recipe], ...]" = ()


Recipe = Annotated[
    ByJudges | ByRule | ByOptions | OfTurn | ByExpression | OverTurns | Conditioned | StatusOf | Latest,
    Field(discriminator="step"),
]
_RECIPE: TypeAdapter[Recipe] = TypeAdapter(Recipe, config=ConfigDict(defer_build=True))


def stored(recipe: Recipe) -> Json:
    """A recipe as JSON. A field that is None is left out, so that adding one changes no key."""
    return recipe.model_dump(mode="json", exclude_none=True)


def from_stored(recipe: Json) -> Recipe:
    return _RECIPE.validate_python(recipe)
