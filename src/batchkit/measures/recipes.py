"""Working out a measure for one conversation, while the study runs.

Each value comes from the functions that `readings` applies to whole columns, so a report gives the same one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from batchkit.domain.calls.recipes import (
    ByExpression,
    ByJudges,
    ByOptions,
    ByRule,
    Conditioned,
    Latest,
    OfTurn,
    OverTurns,
    Recipe,
    StatusOf,
)
from batchkit.domain.calls.verdicts import VerdictForm
from batchkit.expr.expressions import expression, level_value
from batchkit.expr.missing import NOT_TAKEN, because
from batchkit.expr.values import Level, thaw, wrap
from batchkit.measures import answers, fallbacks, rules, summaries
from batchkit.measures.columns import storable
from batchkit.measures.verdicts import read_verdicts
from batchkit.store.exchanges import Exchange
from batchkit.store.reply_text import ReplyText
from batchkit.usercode.files import NO_CODE, Code


class Quoted(NamedTuple):
    """A call that a recipe names."""

    exchange: Exchange
    absent: str | None  # Why it has no answer, or None if it has.
    code: Code = NO_CODE  # The Python files that may be run on it.

    @property
    def is_skipped(self) -> bool:
        return self.absent == NOT_TAKEN.reason


def work_out(recipe: Recipe, quoted: Sequence[Quoted]) -> Any:
    """A recipe's value, or a Missing. Raises RuleError."""
    match recipe:
        case ByRule():
            return _by_rule(recipe, quoted)
        case ByJudges():
            return _by_judges(recipe, quoted)
        case ByOptions():
            return _by_options(recipe, quoted)
        case OfTurn():
            return _of_turn(recipe, quoted)
        case ByExpression():
            return _by_expression(recipe, quoted)
        case OverTurns():
            return _over_turns(recipe, quoted)
        case Conditioned():
            return answers.conditioned(work_out(recipe.condition, quoted), work_out(recipe.value, quoted))
        case StatusOf():
            value = work_out(recipe.value, quoted)
            return value if value is NOT_TAKEN else answers.status_of(value)
        case Latest():
            taken = [candidate for call, candidate in recipe.candidates if not quoted[call].is_skipped]
            return work_out(taken[0], quoted) if taken else NOT_TAKEN


def _taken(positions: Sequence[int], quoted: Sequence[Quoted]) -> list[Quoted]:
    return [quoted[position] for position in positions if not quoted[position].is_skipped]


def _by_rule(recipe: ByRule, quoted: Sequence[Quoted]) -> Any:
    values = []
    for said, absent, code in _taken(recipe.replies, quoted):
        if absent:
            values.append(because(absent))
            continue
        reading = rules.Reader(recipe.rule, code).read(ReplyText.of(said))
        if recipe.fallback is not None and not quoted[recipe.fallback].absent:
            reading = fallbacks.settled(reading, recipe.rule, quoted[recipe.fallback].exchange, said.reply)
        values.append(answers.value_of(reading))
    return summaries.consensus(values) if values else NOT_TAKEN


def _by_judges(recipe: ByJudges, quoted: Sequence[Quoted]) -> Any:
    form = VerdictForm.from_stored(recipe.form)
    subject_absent, finish, judged = None, "stop", ""
    if recipe.subject is not None:
        subject, subject_absent, _ = quoted[recipe.subject]
        if not subject_absent:
            finish, judged = subject.finish, subject.reply
    values = []
    for said, absent, _ in _taken(recipe.verdicts, quoted):
        verdict = None if absent else answers.chosen(read_verdicts(form, said, judged), form, recipe.criterion)
        value = answers.verdict_value(subject_absent, finish, absent, verdict, bool(recipe.of_reasoning))
        values.append(answers.label_value(value, verdict.label if verdict else None) if recipe.label else value)
    return summaries.consensus(values) if values else NOT_TAKEN


def _by_options(recipe: ByOptions, quoted: Sequence[Quoted]) -> Any:
    samples = _taken(recipe.samples, quoted)
    if not samples:
        return NOT_TAKEN
    answered = [said for said, absent, _ in samples if not absent]
    read = answers.read_options(answered, recipe.options) if answered else None
    distribution = answers.settled_options(read, False, samples[0].absent).distribution
    turn, turn_absent, _ = quoted[recipe.turn]
    if recipe.attribute == "mass" and distribution.mass is not None:
        return distribution.mass
    part, _, option = (recipe.attribute or "").partition(".")
    if part == "p" and distribution.shares:
        return distribution.shares[option] if option else distribution.shares
    return answers.options_value(distribution, None if turn_absent else turn.finish)


def _of_turn(recipe: OfTurn, quoted: Sequence[Quoted]) -> Any:
    turn = quoted[recipe.turn]
    if turn.is_skipped:
        return NOT_TAKEN
    if recipe.name == "turn":
        return recipe.position - sum(quoted[position].is_skipped for position in recipe.unsure)
    if recipe.name == "id":
        return recipe.id
    return because(turn.absent) if turn.absent else turn.exchange.finish


def _by_expression(recipe: ByExpression, quoted: Sequence[Quoted]) -> Any:
    def look_up(name: str, attribute: str | None) -> Any:
        if name not in recipe.factors:
            return wrap(work_out(recipe.inputs[name if attribute is None else f"{name}.{attribute}"], quoted))
        level = thaw(recipe.factors[name])
        return level_value(Level("", level) if isinstance(level, dict) else level, attribute)

    if recipe.turn is not None and quoted[recipe.turn].is_skipped:
        return NOT_TAKEN
    return storable(expression(recipe.source).evaluate(look_up))


def _over_turns(recipe: OverTurns, quoted: Sequence[Quoted]) -> Any:
    rows = []
    for index, row in enumerate(recipe.rows):
        values = [work_out(each, quoted) for each in row]
        if all(value is NOT_TAKEN for value in values):
            continue
        rows.append([False if value is NOT_TAKEN else value for value in values])
        if recipe.numbers:
            rows[-1].append(work_out(recipe.numbers[index], quoted))
    return storable(summaries.BY_KIND[recipe.kind](*zip(*rows, strict=True))) if rows else NOT_TAKEN
