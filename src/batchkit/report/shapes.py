"""The report and the transcripts as plain data. docs/analyses.md and docs/python.md describe the keys."""

from typing import Any, NotRequired, TypedDict, cast

from batchkit.jsonio import Json

Value = bool | int | float | str | None
Group = dict[str, Value]


class Figures(TypedDict):
    """An estimate with its 95% interval, what it rests on, and the missing observations by reason."""

    estimate: float | None
    low: float | None
    high: float | None
    n: int
    units: int
    method: str | None
    missing: dict[str, int]


class Counts(TypedDict):
    """How many observations have a value, and the others by reason."""

    n: int
    missing: dict[str, int]


class DifferenceSide(Figures):
    """One level of a difference."""

    level: str
    where: str
    models: NotRequired[dict[str, Counts]]


class Bin(TypedDict):
    value: Value
    span: NotRequired[list[float]]  # The ends of a bin that is a range of numbers.
    count: int
    share: float | None
    low: float | None
    high: float | None
    where: str


class Estimated(Figures):
    """Figures, with the filter that selects the conversations behind them and what their kind of table adds."""

    unit: str | None
    where: str
    where_missing: NotRequired[str]
    models: NotRequired[dict[str, Counts]]
    missing_differs: NotRequired[bool]
    sides: NotRequired[list[DifferenceSide]]
    bins: NotRequired[list[Bin]]
    labels: NotRequired[list[Value]]
    counts: NotRequired[list[list[int]]]
    unanimous: NotRequired[float | None]
    differing: NotRequired[int]
    where_differing: NotRequired[str]
    sampled: NotRequired[bool]
    chance: NotRequired[float]
    range: NotRequired[float | None]


class TableRow(Estimated):
    group: Group
    selection: NotRequired[str]  # Names exactly the observations that n counts.


def row_of(group: Group, figures: Figures, unit: str, where: str) -> TableRow:
    """A row with only the keys that every row has."""
    return cast(TableRow, {"group": group, **figures, "unit": unit, "where": where})


class Pairwise(TypedDict):
    """Each level of a comparison against each other level."""

    figure: str
    by: list[str]
    rows: list[TableRow]


class Table(TypedDict):
    kind: str
    of: str
    figure: str
    by: list[str]
    difference: dict[str, list[str]] | None
    axes: NotRequired[list[str]]
    share: bool
    rows: list[TableRow]
    pairwise: NotRequired[Pairwise]
    left_out: list[str]
    notes: list[str]


class Naming(TypedDict):
    """The words for a factor or a measure. `label` is the grid's own, and `title` is never empty."""

    label: str
    title: str
    values: dict[str, str]


class Caption(TypedDict):
    """What a table estimates, in words. `values` has words for the quantity's values, such as the ends of `scale`."""

    quantity: str
    unit: str
    description: str
    scale: list[float | None]
    values: dict[str, str]


class CaptionedTable(Table):
    caption: Caption
    names: dict[str, Naming]  # For each of `by`, of `axes`, and the factor of a difference.


class AnalysisReport(CaptionedTable):
    name: str
    title: str
    label: str


class ShownVerdict(Estimated):
    """A hypothesis as one revision decides it."""

    title: str
    verdict: str
    by_estimate: str
    reason: str | None
    replicates_needed: int | None
    survives_correction: bool | None
    claim: str
    claim_in_words: str
    bounds: dict[str, float]
    share: bool
    left_out: list[str]
    notes: list[str]
    definition: Json
    revision: NotRequired[int]


class Change(TypedDict):
    """What a revision did to a hypothesis."""

    revision: int
    at: str
    after_data: bool
    change: str
    parts: list[str]


class HypothesisReport(ShownVerdict):
    name: str
    frozen_at: str
    change: str | None
    history: list[Change]
    original: ShownVerdict | None


class QualityRow(TypedDict):
    group: Group
    conversations: int
    done: int
    stopped: int
    failed: int
    running: int
    turns: int
    truncated: int
    refused: int
    blocked: int
    empty: int
    history_dropped: int
    identical: int
    where: str


class StoppedConversations(TypedDict):
    cause: str
    conversations: int


class Quality(TypedDict):
    by: list[str]
    names: dict[str, Naming]
    rows: list[QualityRow]
    stops: list[StoppedConversations]  # The stopped conversations, commonest cause first.
    unread: dict[str, int]  # By measure, how many replies it left unread.


class RevisionSummary(TypedDict):
    revision: int
    at: str
    version: str
    digest: str
    conversations: int
    pilot: int | None
    replies_before: int


class ServedModel(TypedDict):
    requested: str
    served: str | None
    served_by: str | None  # The provider to which the host passed the calls on.
    revision: int
    replies: int
    first_at: str
    last_at: str


class Provenance(TypedDict):
    version: str
    reported_at: str
    cost_usd: float | None
    revisions: list[RevisionSummary]
    models: list[ServedModel]
    grid: Json


class Report(TypedDict):
    study: str
    simulated: bool
    revision: int
    pilot: int | None
    complete: bool
    hypotheses: list[HypothesisReport]
    hypotheses_tested: int
    warnings: list[str]
    notes: list[str]
    analyses: list[AnalysisReport]
    quality: Quality
    provenance: Provenance


class ShownReading(TypedDict):
    """One value of a measure. `raw` is a judge's own answer."""

    measure: str
    measure_label: str  # What the grid calls the measure for its readers, if anything.
    value: Value
    status: str
    reason: str | None
    judge: str | None
    repeat: int
    raw: str | None
    method: str | None
    mass: float | None
    label: str | None
    explanation: str | None
    error: str | None  # Why the judge's call failed.


class ProbeAnswer(TypedDict):
    probe: str
    repeat: int
    call: str
    user: str
    reply: str
    finish: str


class FailedProbe(TypedDict):
    probe: str
    repeat: int
    call: str
    user: str
    error: str


class ShownTurn(TypedDict):
    turn: int
    id: str | None
    call: str
    shared: bool
    finish: str
    user_by: str | None  # The actor that wrote the user's message.
    user_finish: str  # `length` if that actor reached its cap.
    messages: list[dict[str, Any]]  # As OpenAI's chat messages, with any `reasoning` and `reasoning_is_summary`.
    probes: list[ProbeAnswer]
    failed_probes: list[FailedProbe]
    readings: list[ShownReading]


class Transcript(TypedDict):
    conversation: str
    model: str
    replicate: int
    factors: dict[str, str]
    state: str
    error: str | None
    system: str
    before_restart: list[list[ShownTurn]]  # The turns that were bought before each `restart`.
    turns: list[ShownTurn]
    unanswered: list[dict[str, Any]]  # The messages so far of a turn that failed.
    readings: list[ShownReading]  # Of the whole conversation.
