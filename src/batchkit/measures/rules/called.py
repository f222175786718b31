"""`called`: whether the model called a tool in a turn, perhaps with arguments for which a condition holds."""

from typing import NotRequired

from batchkit.domain.calls.templates import BoundTemplate
from batchkit.expr.templates import MissingValue, TemplateMistake, compiled
from batchkit.jsonio import Json
from batchkit.measures.readers.reading import CUT, UNREAD, Reading, missing
from batchkit.measures.rules.rule import CutSettings, Rule, RuleInput, reads_cut
from batchkit.usercode.limits import RuleError


class CalledSettings(CutSettings):
    called: str
    where: NotRequired[Json]  # A stored `BoundTemplate`.


def read(settings: CalledSettings, reply: RuleInput) -> Reading:
    if reply.finish in CUT and not (reply.finish == "length" and reads_cut(settings)):
        return missing(reply.finish)
    made = [call for call in reply.tool_calls if call.name == settings["called"]]
    if "where" not in settings:
        return Reading(bool(made), "ok")
    condition = BoundTemplate.from_stored(settings["where"])
    fits = [_fits(condition, call.parsed_arguments() or {}) for call in made]
    return UNREAD if None in fits and True not in fits else Reading(True in fits, "ok")


def _fits(condition: BoundTemplate, arguments: Json) -> bool | None:
    """None if that cannot be told, as when the model gave a list where text was due."""
    try:
        return bool(condition.value(arguments=arguments))
    except MissingValue:
        named = compiled(condition.source, "expression").reads.get("arguments") or ()
        return False if any(name and arguments.get(name) is None for name in named) else None
    except TemplateMistake as error:
        raise RuleError(f"its `where` cannot be worked out: {error}") from None


RULE = Rule(read)
