"""The schema of a grid."""

from typing import Annotated, Any

from pydantic import Discriminator, Field, Tag

from batchkit.domain.studies import Budget
from batchkit.grid import limits
from batchkit.grid.schema.analyses import Analysis, Hypothesis
from batchkit.grid.schema.descriptions import WithDescriptions
from batchkit.grid.schema.factors import Draw, Exclusion, Factor, SampleSection
from batchkit.grid.schema.fields import Duration, Label, Name, Params, Section
from batchkit.grid.schema.labels import LabelEntry
from batchkit.grid.schema.measures import ComparisonSection, Measure
from batchkit.grid.schema.models import EndpointSection, ModelEntry
from batchkit.grid.schema.transcripts import SOURCE, TranscriptsEntry
from batchkit.grid.schema.turns import ActorSection, ProbeSection, ScriptItem, ToolSection
from batchkit.jsonio import Json


class ExecutionSection(Section):
    stall_after: Duration | None = None
    """When to rescue a batch that makes no progress. By default this comes from what the lane has shown."""
    deadline: Duration | None = None
    """Calls that would miss it are made live."""
    max_attempts: int = Field(default=5, ge=1, le=100)
    rescue: bool = True
    cache: bool = True
    """Whether to use prompt caches that charge for writes, where they pay."""
    tool_result_bytes: int = Field(default=16_000, ge=100, le=10_000_000)
    """The most that the results worked out for one reply's tool calls may come to."""


class BudgetSection(Section):
    usd: float = Field(ge=0)
    hard: bool = True
    """With false, calls reserve what they are expected to cost. That is quicker, and the sum may be passed."""


GivenBudget = Annotated[
    Annotated[float, Field(ge=0), Tag("(number)")] | Annotated[BudgetSection, Tag("(options)")],
    Discriminator(lambda value: "(options)" if isinstance(value, dict | BudgetSection) else "(number)"),
]


def budget_of(given: float | BudgetSection | None) -> Budget | None:
    if isinstance(given, BudgetSection):
        return Budget(given.usd, given.hard)
    return None if given is None else Budget(given)


class Grid(Section):
    name: Label
    """The study. Submitting the same name again continues or revises it."""
    models: list[ModelEntry] = Field(default_factory=list, min_length=1)
    turns: list[ScriptItem] = Field(default_factory=list, min_length=1)
    transcripts: TranscriptsEntry | None = None
    """Conversations that already exist. Without `models` and `turns` they are measured, and with them continued."""
    endpoints: dict[Label, EndpointSection] = Field(default_factory=dict)
    params: Params = Field(default_factory=Params)
    replicates: int = Field(default=1, ge=1, le=limits.REPLICATES)
    budget: GivenBudget | None = None
    """USD: a hard cap on the study's total. `{usd: 25, hard: false}` is a soft one."""
    execution: ExecutionSection = Field(default_factory=ExecutionSection)
    factors: dict[Name, Factor] = Field(default_factory=dict)
    """Each is a list of levels, a mapping of levels to their variables, or a data file."""
    existing: dict[str, str] = Field(default_factory=dict)
    """For a factor that a revision adds, the level that the stored conversations belong to."""
    exclude: list[Exclusion] = Field(default_factory=list)
    """Cells to leave out: each rule is a mapping of factors to levels, or an expression."""
    sample: SampleSection | None = None
    """Runs a random part of the factors' product, the same for every model."""
    draws: dict[Name, Draw] = Field(default_factory=dict)
    """Values that each replicate draws afresh, the same for every model and arm."""
    system: str = ""
    tools: dict[Name, ToolSection] = Field(default_factory=dict)
    tool_rounds: int = Field(default=3, ge=0, le=20)
    """How many times in one turn the model may call tools before it must answer."""
    actors: dict[Name, ActorSection] = Field(default_factory=dict)
    """Models that write the user's side of the turns that name them."""
    probes: dict[Name, ProbeSection] = Field(default_factory=dict)
    measures: dict[Name, Measure] = Field(default_factory=dict)
    comparisons: dict[Name, ComparisonSection] = Field(default_factory=dict)
    labels: dict[str, LabelEntry] = Field(default_factory=dict)
    """Words for factors, columns, probes and criteria, and for their values, in figures and tables."""
    analyses: dict[Label, Analysis] = Field(default_factory=dict)
    """The report's tables. Without any, it has one for each measure and comparison."""
    hypotheses: dict[Label, Hypothesis] = Field(default_factory=dict)
    """Frozen when they are first submitted, and reported first."""

    @property
    def only_imports(self) -> bool:
        """Whether its conversations are transcripts that no model continues."""
        return self.transcripts is not None and not self.turns

    def dump(self) -> Json:
        """Plain data from which `Grid.model_validate` gives this grid back."""
        data = self.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
        if self.transcripts:  # Leave out what `Design.with_transcripts` has filled in.
            data.get("factors", {}).pop(SOURCE, None)
            unwritten = ["models"] if self.only_imports else []
            unwritten += [] if data.get("factors") else ["factors"]
            data = {key: value for key, value in data.items() if key not in unwritten}
        return data


def json_schema() -> Json:
    """What an editor needs to complete and check a grid file."""
    schema = Grid.model_json_schema(schema_generator=WithDescriptions)
    files = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
    schema["properties"]["include"] = files | {"description": "Files whose sections this one builds on."}
    schema["patternProperties"] = {"^x-": {}}
    conversations = [{"required": ["models", "turns"]}, {"required": ["transcripts"]}]
    schema["if"], schema["else"] = (
        {"required": ["include"]},
        {"required": schema.pop("required"), "anyOf": conversations},
    )
    schema["$defs"]["ScriptItem"]["properties"]["include"] = {"type": "string", "description": "A file of turns."}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_as_typed(schema)}


def _as_typed(schema: Any) -> Any:
    """An editor reads `user: 42` as a number, where batchkit keeps the text."""
    if isinstance(schema, list):
        return [_as_typed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {("anyOf" if key == "oneOf" else key): _as_typed(value) for key, value in schema.items()}
    return result | {"type": ["string", "number", "boolean"]} if schema.get("type") == "string" else result
