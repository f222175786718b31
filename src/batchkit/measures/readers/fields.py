"""The reader of `json`. The object may be bare, fenced or wrapped in prose."""

import math

from batchkit.expr.values import number
from batchkit.measures import readers
from batchkit.measures.readers.reading import AMBIGUOUS, UNREAD, Reading, is_readable, missing
from batchkit.measures.readers.verdicts import json_objects

_ABSENT = object()
_LARGEST_WHOLE = 2**53


def read_field(text: str, finish: str, path: str) -> Reading:
    """The value at a path such as `confidence` or `scores.0.value`. A null is `no_answer`."""
    if not is_readable(text, finish, read_cut=False):
        return missing(finish)
    objects = json_objects(text)
    if objects is None:
        return UNREAD
    if not objects:
        return readers.ranking.unanswered(text, finish)
    values = [value for found in objects if (value := _at(found, path)) is not _ABSENT]
    if not values:
        return UNREAD
    return _reading(values[0]) if all(value == values[0] for value in values[1:]) else AMBIGUOUS


def _at(value: object, path: str) -> object:
    if isinstance(value, dict) and path in value:  # A key may itself hold a dot.
        return value[path]
    for key in path.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        if value is None:
            break
        value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value


def _reading(value: object) -> Reading:
    if value is None or value == "":
        return Reading(None, "no_answer")
    spelled = number(value)
    if spelled is not None:
        return Reading(spelled, "ok") if abs(spelled) <= _LARGEST_WHOLE and math.isfinite(spelled) else UNREAD
    if isinstance(value, str):
        return Reading(value.encode(errors="replace").decode(), "ok")
    return UNREAD
