"""Mistakes in `analyses`, `hypotheses` and derived measures, found before any money is spent."""

from collections.abc import Iterator

from batchkit.expr import writing
from batchkit.grid import conditions
from batchkit.grid.design import Design
from batchkit.grid.loading.source import Where
from batchkit.grid.schema.analyses import Analysis, Hypothesis, Quantity
from batchkit.suggestions import suggest

Found = Iterator[tuple[Where, str]]
_OF_CONDITIONS = ("ever", "first_turn", "recovery", "embedding")  # Measures whose expressions are conditions.
_OF_TABLES = ("turn", "id", "judge", "wording")  # What else may tell the rows of a table apart.


def check_analyses(design: Design) -> Found:
    grid = design.grid
    yield from _labels(design)
    for name, analysis in grid.analyses.items():
        yield from _quantity(("analyses", name), analysis, design)
    for name, hypothesis in grid.hypotheses.items():
        yield from _quantity(("hypotheses", name), hypothesis, design)
    for name, measure in grid.measures.items():
        place = ("measures", name, measure.kind)
        for source in measure.expressions:
            # Unknown names, levels and bad syntax in a measure are reported with the rest of that measure.
            found = conditions.mistakes(source, design)
            yield from ((place, message) for message in found if " has no `" in message or " has criteria" in message)
            if measure.kind in _OF_CONDITIONS:
                yield from ((place, message) for message in conditions.labels_as_conditions(source, design))
        if measure.rated and measure.rated.where:
            yield from (((*place, "where"), message) for message in conditions.mistakes(measure.rated.where, design))


def _labels(design: Design) -> Found:
    """A label for a name or a level that does not exist would go unused, without a word."""
    grid, factors = design.grid, ["model", *design.factor_names]
    known = [*factors, *grid.draws, *conditions.measure_names(design), *grid.comparisons, *_OF_TABLES]
    for name, given in grid.labels.items():
        place, (owner, _, attribute) = ("labels", name), name.partition(".")
        if owner not in known:
            yield place, f"there is no factor, measure or comparison `{owner}`.{suggest(owner, known)}"
        elif attribute:
            yield from ((place, message) for message in conditions.mistakes(name, design))
        elif name in factors:
            levels = [(name, level) for level in given.values]
            yield from (((*place, "values"), message) for message in conditions.unknown_levels(levels, design))
        elif given.label and name in grid.measures and grid.measures[name].label:
            yield place, f"the measure `{name}` has a `label` of its own; keep one of the two"


def _quantity(where: Where, spec: Quantity, design: Design) -> Found:
    by = spec.grouped_by if isinstance(spec, Analysis) else []
    sources = [
        *((spec.kind, source) for source in spec.expressions),
        *(("by", source) for source in by),
        ("where", conditions.spelled(spec.where, design)),
        ("given", spec.given or "true"),
    ]
    found = [((*where, key), message) for key, source in sources for message in conditions.mistakes(source, design)]
    yield from found
    for key, source in (("rate", spec.rate), ("against", spec.against)):
        yield from (((*where, key), message) for message in conditions.labels_as_conditions(source or "true", design))
    factors = ["model", *design.factor_names]
    if spec.unit and spec.unit not in (*factors, "conversation"):
        yield (*where, "unit"), f"there is no factor `{spec.unit}`.{suggest(spec.unit, [*factors, 'conversation'])}"
    for factor, levels in (spec.difference or {}).items():
        place = (*where, "difference")
        if factor not in (*factors, *design.grid.draws):
            yield place, f"there is no factor `{factor}`.{suggest(factor, factors)}"
            continue
        yield from ((place, m) for level in levels for m in conditions.mistakes(writing.equals(factor, level), design))
        if levels[0] == levels[1] or factor in by or factor == spec.unit:
            yield place, f"a difference needs two levels of `{factor}`, which cannot also be in `by` or be the `unit`"
        items = spec.unit != "conversation" and (spec.unit or design.tables.keys() - {factor})
        if spec.paired and not (factor in design.branches or items):
            yield (*where, "paired"), f"nothing pairs the levels of `{factor}`: name the factor that does as `unit`"
    if isinstance(spec, Analysis):
        for key, name, kind in (("agreement", spec.agreement, "judge"), ("tone", spec.tone, "embedding")):
            fitting = [each for each, measure in design.grid.measures.items() if measure.kind == kind]
            for each in [each for each in fitting if design.grid.measures[each].criteria]:
                fitting.remove(each)
                fitting += [f"{each}.{criterion}" for criterion in design.grid.measures[each].criteria]
            if isinstance(name, str) and name not in fitting:
                yield (*where, key), f"there is no {kind} measure `{name}`.{suggest(name, fitting)}"
    if spec.comparison and not found:
        yield from _comparison(where, spec, spec.comparison, by, design)


def _comparison(where: Where, spec: Quantity, name: str, by: list[str], design: Design) -> Found:
    comparison = design.grid.comparisons.get(name)
    if comparison is None:
        yield (*where, "comparison"), f"there is no comparison `{name}`.{suggest(name, design.grid.comparisons)}"
        return
    if spec.factor and spec.factor not in comparison.among:
        yield (*where, "factor"), f"`{name}` does not compare `{spec.factor}`.{suggest(spec.factor, comparison.among)}"
    shared = design.shared_by_pair(comparison.among)
    for source in by:
        if not conditions.names(source) <= shared:
            yield (*where, "by"), f"pairs can be grouped only by factors that both sides share, not by `{source}`"
    if spec.show == "ties" and not comparison.tie:
        yield (*where, "show"), f"`{name}` offers its judges no `tie`"
    if spec.show in ("judges", "wordings") and len(getattr(comparison, spec.show)) < 2:
        yield (*where, "show"), f"`{name}` needs at least two {spec.show} for them to agree"
    labels = [judge.label for judge in comparison.judges]
    if spec.judge and spec.judge not in labels:
        yield (*where, "judge"), f"`{name}` has no judge `{spec.judge}`.{suggest(spec.judge, labels)}"
    judges, wordings = 1 if spec.judge else len(labels), len(comparison.wordings)
    figures = {"judges": judges * (judges - 1) // 2 * wordings, "wordings": judges}.get(spec.show, judges * wordings)
    if isinstance(spec, Hypothesis) and figures > 1:
        yield (*where, "comparison"), f"`{name}` gives a figure for each judge and wording, and a hypothesis needs one"
