"""The scale of an expression, or its labels, as far as the grid's measures tell it."""

import math
import operator
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

from batchkit.expr.expressions import expression
from batchkit.expr.missing import NOT_TAKEN
from batchkit.expr.terms import (
    Arithmetic,
    Conditional,
    Connective,
    Constant,
    Counted,
    Default,
    Operation,
    Read,
    Relation,
    Term,
    member_of,
)
from batchkit.expr.values import number
from batchkit.grid.conditions import split_criterion
from batchkit.grid.design import options_of
from batchkit.grid.schema.grid import Grid
from batchkit.grid.schema.measures import Bounds, Measure
from batchkit.stats.scales import SHARE, UNBOUNDED, Scale

DISTINCT = 15  # The most values that each get a bin of their own.


def scale_of(term: Term, grid: Grid) -> Scale:
    """Ends that no value of a term lies beyond. True and false count as 1 and 0."""
    parts = [scale_of(operand, grid) for operand in term.operands]
    if (member := member_of(term)) and member.owner.attribute == "p" and member.owner.name in options_of(grid):
        return SHARE
    match term:
        case Read():
            return _of_name(term, grid)
        case Constant(value=int() | float()):
            return Scale(term.value, term.value)
        case Relation() | Operation(function=operator.not_):
            return SHARE
        case Operation(function=operator.neg):
            return Scale(0, 0).less(parts[0])
        case Arithmetic():
            return _worked_out(term.symbol, *parts)
        case Counted():
            return parts[0]
        case Default(operands=[_, _, _, _]):
            return _spanning([*parts[0], *parts[3]])
        case Connective():
            return _spanning(end for part in parts for end in part)
        case Conditional():
            has_else = term.operands[2] != Constant(NOT_TAKEN)
            return _spanning([*parts[1], *parts[2]]) if has_else else parts[1]
    return UNBOUNDED


def labels_of(term: Term, grid: Grid) -> list[str]:
    """The labels that a term can give, in the grid's order, as far as it lists them."""
    match term:
        case Constant(value=str()):
            return [term.value]
        case Conditional():
            return list(dict.fromkeys(label for part in term.operands[1:] for label in labels_of(part, grid)))
        case Read() if measure := grid.measures.get(term.name):
            if source := measure.value or measure.last:
                return labels_of(expression(source).term, grid)
            criterion, _ = split_criterion(measure, term.attribute)
            answer = measure.judge.answer_to(criterion) if measure.judge else measure.choice
            return [label for label in answer if "{" not in label] if isinstance(answer, list) else []
        case Read():
            return options_of(grid).get(term.name, [])
    return []


def with_unseen(seen: list[Any], scale: Scale, listed: Sequence[str] = ()) -> list[Any]:
    """The values that were seen, in order with those that were not, if all together are few."""
    if all(isinstance(value, bool) for value in seen):
        return [False, True]
    if set(seen) <= set(listed):
        return list(listed) if len(listed) <= DISTINCT else seen
    if all(not isinstance(value, str) and float(value).is_integer() for value in seen):
        for low, high in ((scale.low, scale.high), (scale.low, seen[-1]), (seen[0], seen[-1])):
            if high - low < DISTINCT:
                return sorted({*seen, *range(math.ceil(low), math.floor(high) + 1)})
    return seen


def _worked_out(symbol: str, left: Scale, right: Scale) -> Scale:
    if symbol == "+":
        return Scale(left.low + right.low, left.high + right.high)
    if symbol == "-":
        return left.less(right)
    if symbol == "*":
        return _spanning(a * b if a and b else 0 for a, b in product(left, right))
    if symbol == "/" and (right.low > 0 or right.high < 0):
        return _worked_out("*", left, Scale(1 / right.high, 1 / right.low))
    return UNBOUNDED


def _of_name(read: Read, grid: Grid) -> Scale:
    if measure := grid.measures.get(read.name):
        criterion, rest = split_criterion(measure, read.attribute)
        return SHARE if rest == "mass" else _of_measure(measure, criterion, grid)
    if options := options_of(grid).get(read.name):
        return SHARE if read.attribute else _of_answer(options)
    return UNBOUNDED


def _of_measure(measure: Measure, criterion: str | None, grid: Grid) -> Scale:
    if measure.judge:
        return _of_answer(measure.judge.answer_to(criterion))
    if measure.equals is not None or measure.kind in ("match", "called", "ever", "recovery"):
        return SHARE
    if measure.kind in ("count", "first_turn"):
        return Scale(low=0 if measure.count else 1)
    if source := measure.value or measure.mean or measure.last:
        return scale_of(expression(source).term, grid)
    if measure.sum:  # Over any number of turns.
        return _worked_out("*", scale_of(expression(measure.sum).term, grid), Scale(low=1))
    return _of_answer(measure.number or measure.rated or measure.choice)


def _of_answer(answer: object) -> Scale:
    if isinstance(answer, Bounds):
        return Scale(-math.inf if answer.min is None else answer.min, math.inf if answer.max is None else answer.max)
    if isinstance(answer, list):
        numbers = [found for label in answer if (found := number(label.replace("−", "-"))) is not None]
        return _spanning(numbers) if numbers and not any("{" in label for label in answer) else UNBOUNDED
    return SHARE if answer == "boolean" else UNBOUNDED


def _spanning(numbers: Iterable[float]) -> Scale:
    listed = list(numbers)
    return Scale(min(listed), max(listed))
