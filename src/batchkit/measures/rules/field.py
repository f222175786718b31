"""`json`: one field of a reply that is JSON."""

from batchkit.measures.readers.captures import compared
from batchkit.measures.readers.fields import read_field
from batchkit.measures.readers.reading import Reading
from batchkit.measures.rules.rule import KeyedSettings, Rule, RuleInput, never


class FieldSettings(KeyedSettings):
    field: str


def read(settings: FieldSettings, reply: RuleInput) -> Reading:
    reading = read_field(reply.text, reply.finish, settings["field"])
    return compared(reading, settings["equals"]) if "equals" in settings else reading


RULE = Rule(read, reads_user=never)
