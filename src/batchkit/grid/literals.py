"""Quoted words that a state, a finish, a status or a measure's value can never equal."""

from batchkit.expr.values import number, truth
from batchkit.grid.design import Design
from batchkit.suggestions import suggest

STATES = ("done", "stopped", "failed")
FINISHES = ("stop", "length", "refusal", "blocked", "empty", "scripted", "unanswered")
# Every reason that a measure can have no value for.
REASONS = (
    *("no_answer", "unread", "ambiguous", "out_of_range", "truncated", "blocked", "judge_failed", "low_mass"),
    *("rule_failed", "no_reasoning", "untrusted", "no_baseline", "never", "undefined", "unrated", "failed", "stopped"),
)
_FINISH_CALLED = {"truncated": "length", "refused": "refusal"}  # The report's words for them.
_NEVER_TEXT = ("number", "count", "match", "rated", "embedding", "sum", "mean", "ever", "first_turn", "recovery")


def mistake(name: str, attribute: str, text: str, design: Design) -> str | None:
    """Why a name that is not a factor, or an attribute of it, can never equal this text. None if it can."""
    if name in design.options or name in design.grid.measures:
        if attribute.rpartition(".")[2] == "status":
            return _of_status(text)
        return _of_value(name, attribute, text, design)
    if attribute:
        return None
    if name == "state" and text == "running":
        return "a conversation that is still running has no `state` yet, so this would match nothing."
    if name == "state" and text not in STATES:
        return f"`state` is never `{text}`.{suggest(text, STATES)}"
    if name == "finish" and text not in FINISHES:
        meant = f" Such a reply's is `{_FINISH_CALLED[text]}`." if text in _FINISH_CALLED else suggest(text, FINISHES)
        return f"`finish` is never `{text}`.{meant}"
    return None


def _of_status(text: str) -> str | None:
    if text == "pending":
        return "a value that is pending has no `status` yet, so this would match nothing."
    known = ("ok", *REASONS)
    return None if text in known else f"a `status` is never `{text}`.{suggest(text, known)}"


def _of_value(name: str, attribute: str, text: str, design: Design) -> str | None:
    labels = _labels(name, attribute, design)
    if labels is None or text in labels or number(text) is not None:
        return None
    differs_in_case = text.casefold() in (label.casefold() for label in labels)
    if truth(text) is not None and not differs_in_case:
        return None
    read = f"{name}.{attribute}" if attribute else name
    if text in REASONS:
        return f'`{text}` is a reason that `{read}` has no value. Test for it with: {read}.status == "{text}"'
    return f"`{read}` is never `{text}`.{suggest(text, labels) if labels else ' It gives no labels.'}"


def _labels(name: str, attribute: str, design: Design) -> list[str] | None:
    """All the labels that a measure or one of its criteria can give. None if the grid does not spell them out."""
    measure = design.grid.measures.get(name)
    if measure and measure.judge and (attribute in measure.criteria or not (attribute or measure.criteria)):
        answer = measure.judge.answer_to(attribute or None)
        if isinstance(answer, str) and answer != "boolean":
            return None
        return _spelled_out(answer) if isinstance(answer, list) else []
    if attribute:
        return None
    if measure is None:
        return _spelled_out(design.options[name])
    if measure.choice and not measure.equals:
        return _spelled_out(list(measure.choice))
    return [] if measure.kind in _NEVER_TEXT else None


def _spelled_out(labels: list[str]) -> list[str] | None:
    return None if any("{" in label for label in labels) else labels
