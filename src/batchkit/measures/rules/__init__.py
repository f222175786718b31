"""Rule measures, which read one reply and buy nothing.

A kind of rule is a file in this folder that defines `RULE`, and a field of the same name in the grid's `Measure`,
marked as a rule. A field's text, or list of texts, is a template. Any other value reaches the rule as JSON.
Each file declares the type of the settings that its rule is given. They stay JSON, as part of calls' keys.
"""

import logging
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from batchkit.grid.schema.measures import RULES
from batchkit.jsonio import Json
from batchkit.measures.readers.reading import NO_REASONING, Reading
from batchkit.measures.rules.rule import Rule, RuleInput
from batchkit.store.reply_text import ReplyText
from batchkit.usercode.files import NO_CODE, Code, Untrusted
from batchkit.usercode.limits import RuleError

log = logging.getLogger(__name__)
FAILED = Reading(None, "rule_failed")
UNTRUSTED = Reading(None, "untrusted")


@cache
def of_kind(kind: str) -> Rule[Any]:
    """The rule that the file of this name defines."""
    rule: Rule[Any] = import_module(f"{__name__}.{kind}").RULE
    return rule


class Reader:
    """A rule with its settings, which are a measure's keys with its templates rendered for one cell."""

    def __init__(self, settings: Json, code: Code = NO_CODE) -> None:
        self._rule = of_kind(next(kind for kind in RULES if kind in settings))
        self._settings, self._part, self._code = settings, settings.get("part", "reply"), code

    @property
    def needs_exchange(self) -> bool:
        """Whether it reads more of a call than the reply and its finish."""
        return self._part != "reply" or self._rule.reads_user(self._settings)

    def read(self, said: ReplyText) -> Reading:
        """Read a reply. Raises RuleError."""
        text, finish = said.reply, said.finish
        if self._part == "user":
            text, finish = said.user, said.user_finish
        elif self._part == "reasoning":
            if not said.reasoning.strip():
                return NO_REASONING
            text, finish = said.reasoning, said.reasoning_finish
        return self._rule.read(self._settings, RuleInput(text, finish, said.user, said.tool_calls, self._code))

    def read_or_miss(self, measure: str, said: ReplyText) -> Reading:
        """As `read`, but a rule that fails leaves only this reading without a value."""
        try:
            return self.read(said)
        except Untrusted:
            _warn_once(
                f"The measure `{measure}` has no values until you trust its Python file: `batchkit report --trust`."
            )
            return UNTRUSTED
        except RuleError as error:
            _warn_once(f"The measure `{measure}` failed on a reply, which is counted as rule_failed: {error}.")
            return FAILED


@lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    log.warning("%s", message)
