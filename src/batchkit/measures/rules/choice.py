"""`choice`: the label that a reply chooses."""

from batchkit.measures import readers
from batchkit.measures.readers.captures import compared
from batchkit.measures.readers.reading import Reading
from batchkit.measures.rules.rule import KeyedSettings, Rule, RuleInput, never


class ChoiceSettings(KeyedSettings):
    choice: list[str]


def read(settings: ChoiceSettings, reply: RuleInput) -> Reading:
    reading = readers.ranking.read_choice(reply.text, reply.finish, settings["choice"])
    return compared(reading, settings["equals"]) if "equals" in settings else reading


RULE = Rule(read, reads_user=never)
