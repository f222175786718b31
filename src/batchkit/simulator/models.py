"""What a model's name says about it."""

import re
from functools import cache


@cache
def version(model: str) -> tuple[int, int]:
    """(4, 6) for claude-sonnet-4-6, (5, 4) for gpt-5.4-mini. A date is not a minor version."""
    match = re.search(r"(?<!\d)(\d)(?:[.-](\d)(?!\d))?", model)
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)


def is_compat(provider: str) -> bool:
    return provider.startswith("compat/")


@cache
def claude_cache_minimum(model: str) -> int:
    number = version(model)
    if "haiku" in model or ("opus" in model and number in ((4, 5), (4, 6))):
        return 4096
    if "opus" in model and number == (4, 7):
        return 2048
    return 512 if number >= (5, 0) and "sonnet" not in model else 1024


@cache
def openai_efforts(model: str) -> tuple[str, ...]:
    """The reasoning efforts that a model takes, its default first. Empty if it does not reason."""
    number, usual = version(model), ("medium", "low", "high")
    if re.match(r"o\d", model):
        return usual
    if number < (5, 0):
        return ()
    if number == (5, 0):
        return (*usual, "minimal")
    if number < (5, 5):
        return ("none", *usual, "xhigh")
    highest = ("xhigh", "max") if number >= (5, 6) else ("xhigh",)
    return (*usual, *highest) if "astra" in model else (*usual, "none", *highest)


def embedding_dimensions(model: str) -> int:
    return 3072 if "large" in model or model.startswith("gemini") else 1536
