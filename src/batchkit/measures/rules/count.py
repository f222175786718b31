"""`count`: how often a reply uses some words."""

from typing import NotRequired

from batchkit.measures.readers.reading import Reading
from batchkit.measures.readers.words import count_words
from batchkit.measures.rules.rule import CutSettings, Rule, RuleInput, reads_cut


class CountSettings(CutSettings):
    count: list[str]
    unless_prompted: NotRequired[bool]


def read(settings: CountSettings, reply: RuleInput) -> Reading:
    prompted_by = reply.user if settings.get("unless_prompted") else None
    return count_words(reply.text, reply.finish, settings["count"], prompted_by, read_cut=reads_cut(settings))


RULE = Rule(read, reads_user=lambda settings: bool(settings.get("unless_prompted")))
