"""The entries of a script's `turns`, with what is the same for every conversation worked out once."""

from batchkit.domain.calls.turn import Turn
from batchkit.expr.templates import EARLIER, Compiled
from batchkit.grid.compile.graph import Prompt
from batchkit.grid.compile.mistakes import Mistakes
from batchkit.grid.compile.targets import Layer
from batchkit.grid.loading.source import Where
from batchkit.grid.schema import turns as schema


class ScriptEntry:
    """A turn, or a construct that stands for several."""

    def __init__(self, given: schema.ScriptItem, where: Where, mistakes: Mistakes) -> None:
        self.given, self.where, self.id = given, where, given.id
        self.params: Layer = ((*where, "params"), given.params)
        self.inner = entries_of(given.turns or [], (*where, "turns"), mistakes)
        self.arms = {
            arm: entries_of(turns, (*where, "arms", arm), mistakes) for arm, turns in (given.arms or {}).items()
        }
        # Most turns are only a user's text that reads no reply, and a large study needs a short way through those.
        self.plain_template: Compiled | None = None
        self.literal_prompt: Prompt[Turn] | None = None  # If that text is no template at all.
        template = mistakes.compiled(given.user, (*where, "user")) if isinstance(given.user, str) else None
        self.templates = {"user": template} if template else {}  # By side.
        if isinstance(given.assistant, str) and (reply := mistakes.compiled(given.assistant, (*where, "assistant"))):
            self.templates["assistant"] = reply
        only_user = all(part is None for part in (given.assistant, given.call, given.prefill, given.reply_schema))
        self.says_elements = only_user and given.user is None  # Unless it is some other construct.
        self.is_one_turn = given.when is None and given.each is None and given.repeat is None
        if template and only_user and template.reads.keys().isdisjoint(EARLIER):
            self.plain_template = template
            if template.literal and template.source.strip():
                self.literal_prompt = Prompt(Turn(template.source))


def entries_of(turns: list[schema.ScriptItem], where: Where, mistakes: Mistakes) -> list[ScriptEntry]:
    return [ScriptEntry(turn, (*where, index), mistakes) for index, turn in enumerate(turns)]
