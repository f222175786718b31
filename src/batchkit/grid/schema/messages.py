"""Wording a value that does not fit the schema. Each message says what is allowed in its place."""

from collections.abc import Iterator
from functools import cache

from pydantic_core import ErrorDetails

from batchkit.grid.loading.source import PROMPTS, Where
from batchkit.grid.loading.yaml_tree import QUOTE
from batchkit.grid.schema.fields import Params
from batchkit.grid.schema.grid import Grid
from batchkit.jsonio import Json
from batchkit.suggestions import closest

# By the first word of pydantic's name for an error, and by the type in a JSON schema.
_WANTED = {"string": "text", "int": "a whole number", "float": "a number", "bool": "true or false", "list": "a list"}
_WANTED |= dict.fromkeys(("dict", "model", "object"), "a mapping of names to values")
_WANTED |= {"integer": _WANTED["int"], "number": _WANTED["float"], "boolean": _WANTED["bool"], "array": "a list"}
_LIKE_A_TYPO = 0.7


def message(where: Where, detail: ErrorDetails) -> str:
    """`where` is the error's place in the file."""
    kind, location, given = detail["type"], detail["loc"], detail["input"]
    name = next((part for part in reversed(where) if isinstance(part, str)), "grid")
    if kind == "missing":
        return f"`{location[-1]}` is missing"
    if kind == "extra_forbidden":
        keys = list(dict.fromkeys(key for form in _forms_at(location[:-1]) for key in form.get("properties", ())))
        meant = closest(str(location[-1]), keys, _LIKE_A_TYPO)
        if "params" in keys and location[-1] in Params.__annotations__:
            return f"unknown key `{location[-1]}`. It goes under `params`, as in params: {{{location[-1]}: ...}}"
        advice = f"Did you mean `{meant}`?" if meant else f"Known: {', '.join(keys)}."
        return f"unknown key `{location[-1]}`. {advice}"
    if kind in ("string_too_short", "too_short"):
        return f"`{name}` is empty. {QUOTE} if it starts with #" if given == "" else f"`{name}` is empty"
    wanted, _, fault = kind.partition("_")
    if kind == "literal_error":
        return f"`{name}` must be {_allowed(location)}, not {_shown(given, name)}"
    if wanted in _WANTED and fault in ("type", "parsing"):
        allowed = _allowed(location) if wanted in ("dict", "model", "list") else ""
        return f"`{name}` must be {allowed or _WANTED[wanted]}, not {_shown(given, name)}{_advice(name, detail)}"
    return f"`{name}`: {detail['msg'].removeprefix('Value error, ').replace('Input should', 'must')}"


def _shown(given: object, name: str) -> str:
    if not isinstance(given, str):
        return "a list" if isinstance(given, list) else "a mapping" if isinstance(given, dict) else f"`{given}`"
    if name in ("params", "extra") and given:  # The text may hold a key.
        return "text"
    return f"`{given[:60]}`" if given else "empty"


def _advice(name: str, detail: ErrorDetails) -> str:
    location = detail["loc"]
    if location[:1] == ("factors",) and "(variables)" in location:
        return ". These are the variables of a level. To read a data file, name it with `file`"
    if detail["type"] != "string_type":
        return ""
    if name in PROMPTS or isinstance(detail["input"], dict):  # Text that YAML took for something else.
        return f". {QUOTE}"
    meaning = next((form["description"] for form in _forms_at(location) if "description" in form), "")
    return f". It takes one value. {' '.join(meaning.split())}".rstrip(". ")


def _allowed(location: Where) -> str:
    """Every form that a value may take at a location."""
    forms = []
    for form in _forms_at(location):
        if "const" in form or "enum" in form:
            forms += [f"`{word}`" for word in form.get("enum") or [form["const"]]]
        elif "properties" in form:
            forms.append(f"a mapping with the keys {{{', '.join(form['properties'])}}}")
        elif form.get("type") in _WANTED:
            forms.append(_WANTED[form["type"]])
    if _WANTED["array"] in forms and _WANTED["bool"] in forms:  # One value stands for a list of one.
        forms = [form for form in forms if form not in (_WANTED["string"], _WANTED["float"], _WANTED["bool"])]
    return " or ".join(dict.fromkeys(forms))


@cache
def _schema() -> Json:
    return Grid.model_json_schema()


def _forms_at(location: Where) -> list[Json]:
    """The schemas that apply at a location. A part in brackets, which names one form of several, is passed over."""
    here = [_schema()]
    for key in location:
        if not str(key).startswith("("):
            here = [form for outer in here for form in _forms(_inner(outer, key))]
    return here


def _inner(schema: Json, key: str | int) -> object:
    if isinstance(key, int):
        return schema.get("items")
    by_pattern = next(iter(schema.get("patternProperties", {}).values()), None)
    return schema.get("properties", {}).get(key) or schema.get("additionalProperties") or by_pattern


def _forms(schema: object) -> Iterator[Json]:
    """A schema, what it refers to, and its alternatives."""
    if isinstance(schema, dict):
        yield schema
        if "$ref" in schema:
            yield from _forms(_schema()["$defs"][schema["$ref"].rpartition("/")[2]])
        for option in [*schema.get("anyOf", ()), *schema.get("oneOf", ())]:
            yield from _forms(option)
