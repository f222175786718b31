"""Readers of text. Each gives a reading of one reply: a value, or the reason that there is none.

The patterns of `number` and `choice` are slow to compile, and most reports read nothing new. So other modules reach
`ranking`, `quotes` and `vocabulary` as attributes of this package, which imports each when it is first used.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from batchkit.measures.readers import quotes, ranking, vocabulary

__all__ = ["quotes", "ranking", "vocabulary"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
