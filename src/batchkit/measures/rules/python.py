"""`python`: what a function of an installed package, or of the grid's own file, makes of a reply."""

import math
from functools import cache
from importlib.metadata import entry_points
from typing import NotRequired

from batchkit.jsonio import Json
from batchkit.measures.readers.reading import Reading, is_readable, missing
from batchkit.measures.rules.rule import CutSettings, Rule, RuleInput, reads_cut
from batchkit.settings import Settings
from batchkit.suggestions import suggest
from batchkit.usercode.files import FileFunction
from batchkit.usercode.functions import Function
from batchkit.usercode.limits import RuleError

GROUP = "batchkit.measures"


class PythonSettings(CutSettings):
    python: str
    file: NotRequired[str]  # The digest of the grid's file that has the function.
    arguments: Json


@cache
def function(name: str) -> Function:
    """A measure that an installed package provides."""
    provided = entry_points(group=GROUP)
    if name not in provided.names:
        raise RuleError(
            f"no installed package provides `{name}` in {GROUP}.{suggest(name, provided.names)}".rstrip(".")
        )
    return Function(f"{provided[name].module}:{provided[name].attr or ''}", Settings.from_env().function_seconds)


def read(settings: PythonSettings, reply: RuleInput) -> Reading:
    if not is_readable(reply.text, reply.finish, reads_cut(settings)):
        return missing(reply.finish)
    arguments = {"reply": reply.text, "user": reply.user, "finish": reply.finish, **settings["arguments"]}
    name = settings["python"]
    chosen = reply.code.function(FileFunction(settings["file"], name)) if "file" in settings else function(name)
    value = chosen(arguments)
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return missing(reply.finish)
    return Reading(value, "ok")


RULE = Rule(read, repeatable=False)  # A package's function may have been edited since. A file is known by its text.
