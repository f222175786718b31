"""`match`: whether a regular expression is found in a reply."""

from batchkit.measures.readers.reading import Reading
from batchkit.measures.readers.words import read_match
from batchkit.measures.rules.rule import CutSettings, Rule, RuleInput, never, reads_cut


class MatchSettings(CutSettings):
    match: str


def read(settings: MatchSettings, reply: RuleInput) -> Reading:
    return read_match(reply.text, reply.finish, settings["match"], read_cut=reads_cut(settings))


RULE = Rule(read, reads_user=never)
