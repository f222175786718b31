"""Applying a rule measure to one reply."""

import math
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from batchkit.errors import InputError
from batchkit.jsonio import Json
from batchkit.scoring.numbers import read_number
from batchkit.scoring.reading import CUT, Reading, missing
from batchkit.scoring.words import count_words, read_capture, read_choice, read_match
from batchkit.suggestions import suggest

GROUP = "batchkit.measures"


def apply(rule: Json, user: str, reply: str, finish: str) -> Reading:
    """`rule` is a measure with its templates rendered for the cell, as `Binder.rule` gives it."""
    if "number" in rule:
        return read_number(reply, finish, *rule["number"])
    if "choice" in rule:
        return read_choice(reply, finish, rule["choice"])
    if "count" in rule:
        return count_words(reply, finish, rule["count"], user if rule.get("unless_prompted") else None)
    if "match" in rule:
        return read_match(reply, finish, rule["match"])
    if "capture" in rule:
        return read_capture(reply, finish, rule["capture"], rule.get("equals"))
    return _python(rule["python"], rule["arguments"], user, reply, finish)


@cache
def function(name: str) -> Callable[..., Any]:
    """A measure that an installed package provides. A grid can only name one, never supply code."""
    provided = entry_points(group=GROUP)
    if name not in provided.names:
        raise InputError(
            f"No installed package provides the measure `{name}` in {GROUP}.{suggest(name, provided.names)}"
        )
    loaded: Callable[..., Any] = provided[name].load()
    return loaded


def _python(name: str, arguments: Json, user: str, reply: str, finish: str) -> Reading:
    measure = function(name)
    if not reply.strip():
        return missing(finish)
    try:
        value = measure(reply=reply, user=user, finish=finish, **arguments)
    except Exception as error:
        raise InputError(f"The measure function `{name}` raised {error!r}.") from error
    value = value.item() if hasattr(value, "item") else value  # A NumPy scalar.
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return missing(finish)
    if not isinstance(value, bool | int | float | str):
        raise InputError(f"The measure function `{name}` must give a number, a boolean, text or None, not {value!r}.")
    return missing(finish) if not value and finish in CUT else Reading(value, "ok")
