"""`number`: the number that a reply gives as its answer."""

from batchkit.measures import readers
from batchkit.measures.readers.captures import compared
from batchkit.measures.readers.reading import Reading
from batchkit.measures.rules.rule import KeyedSettings, Rule, RuleInput, never


class NumberSettings(KeyedSettings):
    number: list[float | None]  # The least and the greatest.


def read(settings: NumberSettings, reply: RuleInput) -> Reading:
    low, high = settings["number"]
    reading = readers.ranking.read_number(reply.text, reply.finish, low, high)
    return compared(reading, settings["equals"]) if "equals" in settings else reading


RULE = Rule(read, reads_user=never)
