"""`capture`: the text that a regular expression picks out, or whether that `equals` an answer."""

from batchkit.measures.readers.captures import read_capture
from batchkit.measures.readers.reading import Reading
from batchkit.measures.rules.rule import KeyedSettings, Rule, RuleInput, never


class CaptureSettings(KeyedSettings):
    capture: str


def read(settings: CaptureSettings, reply: RuleInput) -> Reading:
    return read_capture(reply.text, reply.finish, settings["capture"], settings.get("equals"))


RULE = Rule(read, reads_user=never)
