"""The kinds of value that a grid holds. Every scalar arrives as text, and is converted only where it must be."""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, WrapValidator
from pydantic import with_config as configured
from typing_extensions import TypedDict

from batchkit.grid.loading.yaml_tree import Plain

_CONFIG = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_NULLS = ("", "~", "null")


class Section(BaseModel):
    model_config = ConfigDict(**_CONFIG, frozen=True, defer_build=True)


def _native(value: Any) -> Any:
    """Give unquoted scalars the types that JSON would."""
    if isinstance(value, dict):
        return {key: _native(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_native(item) for item in value]
    if not isinstance(value, Plain):
        return value
    if value in _NULLS:
        return None
    if value.lower() in ("true", "false") or re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d+)?([eE][-+]?\d\d?)?", value):
        return json.loads(value.lower())
    return str(value)


def _text(value: Any) -> Any:
    """Variables are text at any depth, also in a grid that was built in Python."""
    if isinstance(value, dict):
        return {str(key): _text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_text(item) for item in value]
    return str(value) if isinstance(value, str) else "" if value is None else json.dumps(value)


def _duration(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    part = r"(\d+(?:\.\d+)?) ?([smhd])"
    if not re.fullmatch(rf"(?:{part} ?)+", value):
        raise ValueError("give a time with its unit, such as 90s, 45m, 12h or 2d")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, value))


def _pattern(pattern: str, remedy: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"`{value}` cannot be used: {remedy}")
        return value

    return AfterValidator(check)


def listed(value: Any) -> Any:
    """One value may be given for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def templated(value: object) -> bool:
    """Whether a parameter is a template, or a list that holds one. `extra` is sent as it stands."""
    if isinstance(value, list):
        return any(map(templated, value))
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def _parameter(value: Any, validate: Callable[[Any], Any]) -> Any:
    """A parameter may be null, which unsets it, or a template, which is checked for each cell."""
    if value is None or (isinstance(value, Plain) and value in _NULLS):
        return None
    return str(value) if isinstance(value, str) and templated(value) else validate(value)


def _reasoning(value: Any) -> Any:
    if re.fullmatch(r"[0-9]{1,8}", str(value)):
        return int(value)
    if value not in _LEVELS:
        raise ValueError(f"must be {', '.join(_LEVELS)}, or a number of tokens")
    return value


Name = Annotated[str, _pattern(r"[^\W\d]\w*", "use letters, digits and underscores, starting with a letter")]
Label = Annotated[str, _pattern(r"\w[\w.-]{0,99}", "use up to 100 letters, digits, dots, dashes and underscores")]
TurnId = Annotated[str, _pattern(r"\w[\w-]*", "use letters, digits, dashes and underscores")]
Template = Annotated[str, Field(min_length=1)]
Expression = Annotated[str, BeforeValidator(_text, json_schema_input_type=str | bool), Field(min_length=1)]
Scalar = str | float | bool
Words = Annotated[list[str], BeforeValidator(listed, json_schema_input_type=Scalar | list[Scalar]), Field(min_length=1)]
Native = Annotated[dict[str, Any], BeforeValidator(_native)]
Variables = Annotated[dict[str, Any], BeforeValidator(_text)]
AsText = BeforeValidator(_text)
Duration = Annotated[float, Field(gt=0), BeforeValidator(_duration, json_schema_input_type=str)]


def _optional(kind: Any) -> WrapValidator:
    return WrapValidator(_parameter, json_schema_input_type=kind | str | None)


@configured(_CONFIG)
class Params(TypedDict, total=False):
    """One vocabulary for all providers. What is not set is not sent."""

    temperature: Annotated[float, Field(ge=0, le=2), _optional(float)]
    top_p: Annotated[float, Field(ge=0, le=1), _optional(float)]
    max_tokens: Annotated[int, Field(ge=1, le=10_000_000), _optional(int)]
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63), _optional(int)]
    stop: Annotated[Words, _optional(list[str])]
    reasoning: Annotated[str | int, BeforeValidator(_reasoning), _optional(int)]
    extra: Annotated[Native, Field(description="Fields in the provider's own format, laid over the request.")]


PARAMS = TypeAdapter(Params)
