"""What a table estimates, in words: the titles of its figure's axes, and the line under its heading."""

import math

from batchkit.expr.expressions import expression
from batchkit.grid import conditions
from batchkit.grid.design import Design
from batchkit.grid.schema.analyses import Quantity
from batchkit.grid.schema.grid import Grid
from batchkit.report.labels import Labels
from batchkit.report.scales import scale_of
from batchkit.report.shapes import AnalysisReport, Caption, CaptionedTable, Naming, Table
from batchkit.stats.scales import SHARE, UNBOUNDED, Scale

_AUC = "Area under the ROC curve"
# For each statistic of a comparison: what it is, its unit, and what it is worked out from.
_COMPARED = {
    "measurable": ("Measurable pairs", "%", "Share of pairs with the same winner in both orders"),
    "position": ("First shown is chosen", "probability", "Probability of choosing the conversation shown first"),
    "scores": ("Chosen by the judge", "probability", "Mean probability of being chosen, over measurable pairs"),
    "wins": ("Pairs won", "%", "Share of measurable pairs won"),
    "ties": ("Pairs called a tie", "%", "Share of pairs that the judge calls a tie"),
    "ranking": ("Bradley-Terry strength", "log odds above {origin}", "Strength fitted to all pairs"),
    "rule": ("Pairs won by the higher {rule}", "%", "Share of measurable pairs won by the higher {rule}"),
    "exceptions": (
        "Pairs lost by the higher {rule}",
        "%",
        "Share of measurable pairs lost by the higher {rule}, wherever it lost any",
    ),
    "judges": ("Agreement between judges", "%", "Share of the pairs measurable for both judges on which they agree"),
    "wordings": (
        "Agreement between wordings",
        "%",
        "Share of the pairs measurable under all wordings on which they agree",
    ),
}


def headed(name: str, table: CaptionedTable, grid: Grid) -> AnalysisReport:
    """A table under its name, with the title and the label that the grid gives it."""
    spec = grid.analyses.get(name)
    if spec and spec.label:
        table["caption"]["quantity"] = spec.label
    label = (spec.label if spec else "") or _default_label(name, spec, Labels(grid))
    return {"name": name, "title": spec.title if spec else "", "label": label, **table}


def _default_label(name: str, spec: Quantity | None, labels: Labels) -> str:
    """A table that is named after a measure has that measure's label."""
    owner, _, part = name.rpartition(".")
    if spec is None and not labels.given(name) and labels.given(owner):
        return f"{labels.given(owner)}: {part.replace('_', ' ')}"
    return labels.given(name) if spec is None or spec.expressions == [name] else ""


def caption(spec: Quantity, table: Table, design: Design) -> Caption:
    labels, kind = Labels(design.grid), table["kind"]
    scale = _scale(spec, table, design)
    if spec.comparison:
        origin = design.baseline(design.grid.comparisons[spec.comparison])
        among = design.grid.comparisons[spec.comparison].among
        parts = {"rule": _quantity(labels, spec.rule or "true"), "origin": _joined(labels, among, origin or "the mean")}
        quantity, unit, description = (text.format(**parts) for text in _COMPARED[kind])
        description = f"{labels.title(spec.comparison)}. {description}"
    else:
        quantity, unit, description = _measured(spec, kind, labels, scale)
    for factor, levels in (spec.difference or {}).items():
        sides = " minus ".join(labels.value(factor, level) for level in levels)
        unit = f"{sides}, percentage points" if table["share"] else f"{sides}, difference of means"
        description += f". {'Paired difference' if spec.paired else 'Difference'} by “{labels.title(factor)}”: {sides}"
    filters = [conditions.spelled(spec.where, design) if spec.where else None, spec.given]
    if kept := [labels.condition(source) for source in filters if source]:
        description += f". Only where {', and '.join(kept)}"
    shows_values = kind in ("mean", "histogram") and not spec.difference
    return {
        "quantity": quantity,
        "unit": unit,
        "description": f"{description}.",
        "scale": [None if spec.difference or math.isinf(end) else end for end in scale],
        "values": labels.values(spec.expressions[0]) if shows_values else {},
    }


def _measured(spec: Quantity, kind: str, labels: Labels, scale: Scale) -> tuple[str, str, str]:
    """The quantity of a table of measures, its unit and its description."""
    sources = spec.expressions or [getattr(spec, kind)]
    first, last = _quantity(labels, sources[0]), _quantity(labels, sources[-1])
    is_bounded = math.isfinite(scale.high - scale.low)
    on_scale = f", on a scale from {scale.low:,.10g} to {scale.high:,.10g}".replace("-", "−") if is_bounded else ""
    match kind:
        case "mean":
            return first, "mean", f"Mean of “{first}”{on_scale}"
        case "rate" if not labels.quantity(sources[0]):
            return first, "%", f"Share of observations, worked out from “{labels.read_by(sources[0])}”"
        case "rate":
            return first, "%", f"Share of observations for which {labels.condition(sources[0])}"
        case "histogram":
            return first, "", f"Distribution of “{first}”{on_scale}"
        case "auc":
            return _AUC, "", f"How well “{first}” tells whether {labels.condition(sources[-1])}"
        case "tone":
            return _AUC, "", f"How well “{first}” tells labelled turns apart, in conversations that it never saw"
        case "confusion":
            return "Observations", "", f"“{first}” against “{last}”"
    between = f"between “{first}” and “{last}”" if spec.set_side_by_side else f"of the judges on “{first}”"
    return "Agreement", "Krippendorff's alpha", f"Agreement {between}, beyond what chance would give"


def _quantity(labels: Labels, source: str) -> str:
    return labels.quantity(source) or f"Value derived from {labels.read_by(source)}"


def _scale(spec: Quantity, table: Table, design: Design) -> Scale:
    """The scale of what is estimated, or of each side of a difference."""
    kind = table["kind"]
    if kind in ("mean", "histogram"):
        return scale_of(expression(spec.expressions[0]).term, design.grid)
    if kind == "confusion":
        one, other = (scale_of(expression(source).term, design.grid) for source in spec.expressions)
        return Scale(min(one.low, other.low), max(one.high, other.high))
    return {"ranking": UNBOUNDED, "agreement": Scale(high=1)}.get(kind, SHARE)


def namings(spec: Quantity, table: Table, design: Design) -> dict[str, Naming]:
    """The words for each name that heads a column of a table, or an axis of its figure."""
    labels = Labels(design.grid)
    by = table["by"][:-2] if table["kind"] == "exceptions" else table["by"]
    found = {name: naming(labels, name) for name in (*by, *(spec.difference or ()), *table.get("axes", ()))}
    if table["kind"] == "tone":
        found["auc"]["title"] = "Test"
    if table["kind"] == "agreement" and not spec.set_side_by_side:
        found["between"]["title"] = "Compared"
    if table["kind"] == "exceptions":
        among = design.grid.comparisons[spec.comparison or ""].among
        for name, rank in zip(table["by"][-2:], ("Higher", "Lower"), strict=True):
            values = {str(row["group"][name]): _joined(labels, among, str(row["group"][name])) for row in table["rows"]}
            found[name] = {"label": "", "title": f"{rank} by the rule", "values": values}
    if pairwise := table.get("pairwise"):
        name = pairwise["by"][-2]
        factors = name.split(" / ")
        title, levels = " / ".join(map(labels.title, factors)), {str(row["group"][name]) for row in pairwise["rows"]}
        values = {level: _joined(labels, factors, level) for level in sorted(levels)}
        found["against"] = found.setdefault(name, {"label": "", "title": title, "values": values}) | {"label": ""}
    return found


def naming(labels: Labels, source: str) -> Naming:
    """The words for a factor, or for any other expression."""
    return {"label": labels.given(source), "title": _quantity(labels, source), "values": labels.values(source)}


def _joined(labels: Labels, factors: list[str], joined: str) -> str:
    """One side of a pair, which is named by its level of each factor."""
    levels = joined.split(" / ") if len(factors) > 1 else [joined]
    return " / ".join(map(labels.value, factors, levels)) if len(levels) == len(factors) else joined
