"""The reader of `capture`, and the comparison that `equals` makes."""

import re
from decimal import Decimal

from batchkit.measures import readers
from batchkit.measures.readers import prose
from batchkit.measures.readers.reading import CUT, UNREAD, Reading, missing
from batchkit.usercode import patterns

# Each kind of decoration, after what a pattern has if it means to match that itself.
_DECORATIONS = [
    (re.compile(named), re.compile(decoration))
    for named, decoration in (
        (r"boxed|text|\\\\", r"\\(?:boxed|text\w*|math\w+)\{(?:\\text\w*\{([^{}]{0,80})\}|([^{}]{0,80}))\}|\\[()\[\]]"),
        (r"\\\*|\[[^]]*\*", r"\*\*+|(?<![\w*])\*(?=\w)|(?<=\w)\*(?![\w*])"),
        (r"\\\$|\[[^]]*\$|[€£`]", r"\\?[$€£`]"),
        (r"""\\[(\[]|\[[^]]*\(|\"""", r"""(?<!\w)[(\["“]{1,2}([\w.,-]{1,40})[)\]"”]{1,2}"""),
    )
]
_NUMBER = re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?|\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?")
_NUMBER_SO_FAR = re.compile(r"(?:(?<![\w)])[-−])?(?:\d+[.,])*\d*\Z")
_REST_OF_NUMBER = re.compile(r"\d*(?:,\d{3}(?!\d))*(?:[.,]\d+)?")
_OPTION_WITH_TEXT = re.compile(r"([a-z])[).:] ")


def read_capture(text: str, finish: str, pattern: str, equals: str | None = None) -> Reading:
    """The last match's first group, or all of it if the pattern has none. With `equals`, whether it is that.

    Decoration that the pattern does not name is passed over, and a capture of part of a number takes all of it.
    """
    text = prose.searched_by(pattern, text)
    compiled = patterns.pattern(pattern)
    group = min(compiled.groups, 1)
    bare = _undecorated(text, pattern)
    for searched in dict.fromkeys((text, bare) if equals is None else (bare, text)):
        if matches := [match for match in compiled.find_all(searched) if (match[group] or "").strip()]:
            break
    else:
        return readers.ranking.unanswered(text, finish)
    last = matches[-1]
    start, end = last.start(group), last.end(group)
    if _NUMBER.fullmatch(last[group]):
        if start == last.start(0) and (before := _NUMBER_SO_FAR.search(searched, max(0, start - 30), start)):
            start = before.start()
        if end == last.end(0) and (after := _REST_OF_NUMBER.match(searched, end)):
            end = after.end()
        if equals is not None and end == last.end(0) and re.match(r"/\d", searched[end : end + 2]):
            return UNREAD
    if finish in CUT and searched[end:] in ("", ".", ","):  # More of it may have been to come.
        return missing(finish)
    captured = Reading(searched[start:end].strip(), "ok")
    return captured if equals is None else compared(captured, equals)


def compared(reading: Reading, expected: str) -> Reading:
    """Whether a reading is the expected answer: as a number if both are, and else as text, in any letter case."""
    if reading.status != "ok":
        return reading
    given, key = comparable(str(reading.value)), comparable(expected)
    if isinstance(key, Decimal) and isinstance(given, str) and re.search(r"\d", given):
        number = readers.ranking.read_number(given, "stop", None, None)  # Such as "41 dollars".
        return compared(number, expected) if number.status == "ok" else UNREAD
    if isinstance(given, str) and len(str(key)) == 1 and (option := _OPTION_WITH_TEXT.match(given)):
        given = option[1]
    return Reading(given == key, "ok")


def comparable(text: str) -> Decimal | str:
    """An answer without its decoration or a full stop, as a number if it is one."""
    bare = _undecorated(text, "").strip().removesuffix(".").strip("_ ").casefold() or text.strip()
    signed = bare.replace("−", "-")
    return Decimal(signed.replace(",", "")) if _NUMBER.fullmatch(signed) else bare


def _undecorated(text: str, pattern: str) -> str:
    for named, decoration in _DECORATIONS:
        if not named.search(pattern):
            text = decoration.sub(lambda match: match[match.lastindex] if match.lastindex else "", text)
    return text
