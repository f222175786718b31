"""Expressions over factors and measures: the names that they read, and their mistakes."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from batchkit.expr.expressions import expression, level_value
from batchkit.expr.missing import PENDING, is_true
from batchkit.expr.templates import TemplateMistake, compiled, unbraced
from batchkit.expr.terms import Read, members
from batchkit.expr.turn_names import turn_name
from batchkit.expr.values import ITSELF, number, truth
from batchkit.expr.writing import all_of, equals, one_of
from batchkit.grid import literals
from batchkit.grid.design import Design
from batchkit.grid.schema.grid import Grid
from batchkit.grid.schema.measures import BY_CONVERSATION, Measure
from batchkit.suggestions import suggest

OF_TURN = ("turn", "id", "finish")
OF_CONVERSATION = ("replicate", "conversation", "state")


def names(source: str) -> set[str]:
    return set(compiled(source, "expression").reads)


def inputs(measure: Measure) -> set[str]:
    """The names that a measure reads: in its expressions, in its `when`, and as `measures.NAME` in a judge's prompt."""
    found = {name for source in [*measure.expressions, measure.when] if source for name in names(source)}
    if measure.judge:
        references = compiled(measure.judge.prompt).reads.get("measures") or ()
        found |= {turn_name(reference.partition(".")[0]).id for reference in references}
    return found


def needs(grid: Grid, names: Collection[str]) -> set[str]:
    """These names, and all that the measures among them read."""
    found, unread = set(names), list(names)
    while unread:
        if measure := grid.measures.get(unread.pop()):
            new = inputs(measure) - found
            found |= new
            unread += new
    return found


def depends_on_replies(measure: Measure, design: Design) -> bool:
    """Whether a measure's `when` reads more than factors."""
    if measure.when is None:
        return False
    try:
        read = names(measure.when)
    except TemplateMistake:
        return False  # Reported with the grid's other mistakes.
    return not (read - set(design.factor_names)).isdisjoint(
        [*design.grid.measures, *design.grid.probes, *design.options, *OF_TURN]
    )


def may_hold(source: str, levels: Mapping[str, Any]) -> bool:
    """Whether a cell's levels leave a condition true, or open until its other names have values."""
    held = expression(source).evaluate(
        lambda name, part: level_value(levels[name], part) if name in levels else PENDING
    )
    return held is PENDING or is_true(held)


def is_of_conversation(measure: Measure, design: Design) -> bool:
    """Whether a measure has one value for the whole conversation. A turn or a probe may have taken that name."""
    if measure.kind in BY_CONVERSATION:
        return True
    return measure.of == "conversation" and measure.of not in (*design.turn_ids, *design.grid.probes)


def judges_reasoning(measure: Measure, design: Design) -> bool:
    """Whether a measure's judge is shown the model's reasoning. A factor may have taken that name."""
    return bool(measure.judge and "reasoning" in compiled(measure.judge.prompt).reads.keys() - design.recorded)


def split_criterion(measure: Measure, attribute: str | None) -> tuple[str | None, str | None]:
    """The criterion that a measure's attribute begins with, if any, and the rest of the attribute."""
    criterion, _, rest = (attribute or "").partition(".")
    return (criterion, rest or None) if criterion in measure.criteria else (None, attribute)


def measure_names(design: Design) -> list[str]:
    """A probe or a turn with options is a measure too."""
    return [*design.options, *design.grid.measures]


def spelled(where: str | Mapping[str, str | list[str]] | None, design: Design) -> str:
    """A filter as an expression. In a mapping, a model may be named by its id."""
    if where is None or isinstance(where, str):
        return unbraced(where or "true")
    parts = []
    for name, given in where.items():
        texts = given if isinstance(given, list) else [given]
        values: list[object] = list(texts)
        if name == "model":
            values = [label for text in texts for label in _model_labels(text, design)]
        elif name.partition(".")[0] not in ("model", "id", *design.recorded):
            values = [_typed(text) for text in texts]
        parts.append(one_of(name, values))
    return all_of(parts)


def _model_labels(text: str, design: Design) -> list[str]:
    """The labels of the models that have this label or id, or else the text itself."""
    return [model.label for model in design.grid.models if text in (model.label, model.id)] or [text]


def _typed(text: str) -> object:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return text if number(text) is None else number(text)


def mistakes(source: str, design: Design) -> Iterator[str]:
    """Names, columns and levels that do not exist. Any of them would select nothing, without a word."""
    try:
        parsed = compiled(source, "expression")
    except TemplateMistake as error:
        yield str(error)
        return
    factors, measures = ["model", *design.recorded], measure_names(design)
    known = [*factors, *measures, *OF_TURN, *OF_CONVERSATION]
    for name, attributes in parsed.reads.items():
        if name not in known:
            yield f'`{name}` is not a factor or a measure. If it is a level, quote it: "{name}".{suggest(name, known)}'
        elif name in design.grid.draws and isinstance(design.grid.draws[name].pick, str):
            continue  # What it holds is known only for each cell.
        else:
            yield from wrong_attributes(name, {ITSELF} if attributes is None else attributes, design)
    for owner, option in members(parsed.term):
        if owner.attribute == "p" and owner.name in measures and owner.name not in design.grid.measures:
            yield from wrong_attributes(owner.name, {f"p.{option}"}, design)
    yield from unknown_levels(parsed.compared, design)
    for name, attribute, text in [*((name, "", text) for name, text in parsed.compared), *parsed.compared_attributes]:
        if name not in factors and (message := literals.mistake(name, attribute, text, design)):
            yield message


def wrong_attributes(name: str, attributes: set[str], design: Design) -> Iterator[str]:
    """A message for each of these attributes that a name lacks, and for a rubric that is read without a criterion."""
    measure = design.grid.measures.get(name)
    if measure and measure.criteria and ITSELF in attributes:
        yield f"`{name}` has criteria, so name one, as in {name}.{measure.criteria[0]}"
    if name in design.levels and not design.levels[name]:  # Its file could not be read, which is the mistake.
        return
    if wanted := attributes - {ITSELF}:
        held = _attributes(name, design)
        yield from (f"`{name}` has no `{each}`.{suggest(each, held)}" for each in sorted(wanted - set(held)))


def labels_as_conditions(source: str, design: Design) -> Iterator[str]:
    """A message for each measure that a condition takes for true or false, though it gives labels that are neither."""
    try:
        conditions = expression(source).conditions
    except TemplateMistake:
        return  # Reported with the expression's other mistakes.
    for read in conditions:
        if others := [label for label in _labels(read, design) if truth(label) is None]:
            remedy = equals(read.name if read.attribute is None else f"{read.name}[{read.attribute!r}]", others[0])
            yield f"`{read.name}` gives labels such as `{others[0]}`, which is not true or false. Compare it: {remedy}"


def _labels(read: Read, design: Design) -> list[str]:
    """The labels that a name can give, as far as the grid spells them out."""
    if read.attribute in ("status", "mass", "p"):
        return []
    if options := design.options.get(read.name):
        return [] if all(number(option.replace("−", "-")) is not None for option in options) else options
    measure = design.grid.measures.get(read.name)
    if measure and measure.judge:
        criterion, rest = split_criterion(measure, read.attribute)
        answer = measure.judge.answer_to(criterion)
        return answer if isinstance(answer, list) and rest not in ("status", "label") else []
    return [label for label in measure.choice or () if "{" not in label] if measure and not measure.equals else []


def unknown_levels(compared: Iterable[tuple[str, str]], design: Design, *, rendered: bool = False) -> Iterator[str]:
    """A message for each factor that is compared with a level that it lacks.

    A script sees levels `rendered`, so there a level that is itself a template may turn out as any text.
    """
    for factor, level in compared:
        known = design.level_names(factor) if factor in ("model", *design.recorded) else []
        if known and level not in known and not (rendered and any("{" in other for other in known)):
            yield _escaped(f"there is no level of {factor} called `{level}`.{suggest(level, known)}")


def _escaped(message: str) -> str:
    """A message with the line breaks and tabs of its levels spelled out, as an expression needs them."""
    return message.replace("\r", "\\r").replace("\n", "\\n").replace("\t", "\\t")


def _attributes(name: str, design: Design) -> list[str]:
    if name == "model":
        return ["id", *(variable for model in design.grid.models for variable in model.vars)]
    if draw := design.grid.draws.get(name):
        return [key for element in draw.pick or () if isinstance(element, dict) for key in element]
    if name in design.levels:
        return list(dict.fromkeys(column for row in design.levels[name].values() for column in row))
    if measure := design.grid.measures.get(name):
        if measure.judge is None:
            return ["status"]
        own = ["status", "label", *(model.label for model in measure.judge.models)]
        if measure.criteria:
            return ["status", *measure.criteria, *(f"{each}.{part}" for each in measure.criteria for part in own)]
        return own
    if options := design.options.get(name):
        return ["status", "mass", "p", *(f"p.{option}" for option in options)]
    return []
