"""The schema of `analyses` and `hypotheses`."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from batchkit.grid.schema.fields import AsText, Expression, Section, Words
from batchkit.grid.schema.labels import ShownAs

Filter = Annotated[str | dict[str, str | list[str]], AsText]
Pair = Annotated[list[Expression], Field(min_length=2, max_length=2)]
Statistic = Literal[
    "measurable", "position", "scores", "wins", "ties", "ranking", "rule", "exceptions", "judges", "wordings"
]

_KINDS = ("mean", "rate", "comparison", "auc", "confusion", "histogram", "agreement", "tone")
BOUNDS = ("at_least", "at_most", "above", "below")


class Quantity(Section):
    """What is estimated, and over which observations."""

    title: str = ""
    """The heading."""
    label: ShownAs = ""
    """What is estimated, in words: the title of the figure's axis, and the heading if there is no `title`."""
    mean: Expression | None = None
    rate: Expression | None = None
    """The share of observations for which this is true."""
    comparison: str | None = None
    show: Statistic = "measurable"
    """Which statistic of the comparison."""
    judge: str | None = None
    """One of the comparison's judges, by its alias if it has one. Without it, each has its own rows."""
    factor: str | None = None
    """With `show: wins` or `scores`, one of the factors that are compared."""
    rule: Expression | None = None
    """With `show: rule` or `exceptions`: the conversation for which this is higher is the rule's choice."""
    auc: Expression | None = None
    against: Expression | None = None
    """With `auc`, what counts as true."""
    confusion: Pair | None = None

    where: Filter | None = None
    """An expression, or a mapping of names to the values wanted."""
    given: Expression | None = None
    """The condition of a conditional mean or rate."""
    difference: Annotated[dict[str, Pair], Field(min_length=1, max_length=1)] | None = None
    """A factor and two of its levels: the first less the second."""
    paired: bool = False
    unit: str | None = None
    """A factor whose levels are the independent units, or `conversation`."""
    balanced: bool = True
    """Whether pooling keeps only the part of the grid that is evenly covered."""

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if getattr(self, kind, None) is not None)

    @property
    def expressions(self) -> list[str]:
        """Those whose values are summarised."""
        single = (self.mean, self.rate, self.auc, self.against, self.rule, getattr(self, "histogram", None))
        return [*filter(None, single), *self.set_side_by_side]

    @property
    def set_side_by_side(self) -> list[str]:
        """The two expressions whose agreement is wanted, if any."""
        two = self.confusion or getattr(self, "agreement", None)
        return two if isinstance(two, list) else []

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        allowed = [kind for kind in _KINDS if kind in type(self).model_fields]
        kinds = [kind for kind in allowed if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError(f"give exactly one of {', '.join(kinds or allowed)}")
        for wrong, message in (
            (bool(self.auc) != bool(self.against), "`auc` and `against` go together"),
            (
                bool(self.rule) != (self.show in ("rule", "exceptions")),
                "`rule` and `show: rule` (or `exceptions`) go together",
            ),
            (self.judge and not self.comparison, "`judge` goes with `comparison`"),
            (self.judge and self.show == "judges", "`show: judges` compares all of the judges, so it takes no `judge`"),
            ("show" in self.model_fields_set and not self.comparison, "`show` goes with `comparison`"),
            (self.factor and self.show not in ("wins", "scores"), "`factor` goes with `show: wins` or `scores`"),
            (self.difference and not (self.mean or self.rate), "`difference` goes with `mean` or `rate`"),
            (self.paired and not self.difference, "`paired` goes with `difference`"),
        ):
            if wrong:
                raise ValueError(message)
        return self


class Analysis(Quantity):
    """A table of the report."""

    histogram: Expression | None = None
    agreement: Annotated[str | Pair, AsText] | None = None
    """A judged measure, whose judges and repeats are compared; or any two measures."""
    tone: str | None = None
    """An embedding measure, whose probe is assessed."""
    by: Words | None = None
    """Factors, columns of a data file, measures, `turn` or `id`: a row for each combination."""
    turn: Expression | None = None
    """How turns are numbered in `by`, to line up scripts whose turns are out of step."""

    @field_validator("agreement", mode="before")
    @classmethod
    def _one_or_two_measures(cls, value: object) -> object:
        if isinstance(value, dict) or (isinstance(value, list) and len(value) != 2):
            raise ValueError("give a judged measure, or any two measures as [first, second]")
        return value

    @property
    def grouped_by(self) -> list[str]:
        """The expression behind each of `by`."""
        return [self.turn if self.turn and source == "turn" else source for source in self.by or ()]

    @model_validator(mode="after")
    def _by_turn(self) -> Self:
        if self.turn and (self.comparison or "turn" not in (self.by or ())):
            raise ValueError("`turn` goes with a table of measures that has `turn` in its `by`")
        return self

    @model_validator(mode="after")
    def _whole_probe(self) -> Self:
        if self.tone and (stray := sorted(self.model_fields_set - {"tone", "title", "label"})):
            raise ValueError(f"`{stray[0]}` does not go with `tone`, which assesses the whole probe")
        return self


class Hypothesis(Quantity):
    """A planned test, decided by where its interval lies."""

    at_least: float | None = None
    at_most: float | None = None
    above: float | None = None
    below: float | None = None

    @property
    def bounds(self) -> dict[str, float]:
        return {name: bound for name in BOUNDS if (bound := getattr(self, name)) is not None}

    @model_validator(mode="after")
    def _decidable(self) -> Self:
        if not self.bounds:
            raise ValueError(f"a hypothesis needs one of {', '.join(BOUNDS)}")
        if self.rate and not all(abs(bound) <= 1 for bound in self.bounds.values()):
            raise ValueError("a rate is a share from 0 to 1: write 70% as 0.7")
        if self.show in ("scores", "wins", "ranking", "exceptions"):
            raise ValueError(f"`show: {self.show}` gives a figure for each level, and a hypothesis needs one figure")
        return self
