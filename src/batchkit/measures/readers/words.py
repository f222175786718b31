"""The readers of `count` and `match`.

A cut reply has no value, hit or miss: counting only its hits would inflate every rate. With `read_cut`, what is there
is read, hit or miss. Counts do not overlap.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from batchkit.measures.readers import prose
from batchkit.measures.readers.reading import Reading, is_readable, missing
from batchkit.usercode import patterns

# Not a letter of a script that puts no spaces between words, where any position is a word's edge.
_LETTER = r"[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"


def count_words(
    text: str, finish: str, words: Sequence[str], prompted_by: str | None = None, *, read_cut: bool = False
) -> Reading:
    """How often the reply has any of the whole words or phrases, other than those that `prompted_by` has."""
    text = prose.without_thinking(text)
    if not is_readable(text, finish, read_cut):
        return missing(finish)
    matches = _matches(text, tuple(words))
    if prompted_by and matches:
        prompted = {match.lastindex for match in _word_pattern(tuple(words)).finditer(prompted_by)}
        matches = [match for match in matches if match.lastindex not in prompted]
    return Reading(len(matches), "ok")


def _matches(text: str, words: tuple[str, ...]) -> list[re.Match[str]]:
    """The matches of the words' pattern. Trying it only where a word's opening stands is several times as quick."""
    pattern, openings = _word_pattern(words), _openings(words)
    if not openings or "İ" in text or "ı" in text or "ſ" in text:  # Patterns and `lower` disagree on these letters.
        return list(pattern.finditer(text))
    lower, starts = text.lower(), []
    for opening in openings:
        start = lower.find(opening)
        while start >= 0:
            starts.append(start)
            start = lower.find(opening, start + 1)
    found: list[re.Match[str]] = []
    for start in sorted(starts):
        if (not found or start >= found[-1].end()) and (match := pattern.match(text, start)):
            found.append(match)
    return found


@lru_cache(maxsize=1024)
def _openings(words: tuple[str, ...]) -> set[str]:
    """The ASCII letters and digits that each word opens with, in lower case. Empty if one opens with anything else."""
    openings = {re.split("[^a-zA-Z0-9]", word.strip())[0].lower() for word in words}
    return set() if "" in openings else openings


def mask_words(text: str, words: Sequence[str], placeholder: str) -> str:
    """The text with the placeholder for every whole word or phrase that `count_words` would count."""
    return _word_pattern(tuple(words)).sub(lambda _: placeholder, text)


def read_match(text: str, finish: str, pattern: str, *, read_cut: bool = False) -> Reading:
    """Whether the reply matches a regular expression, in any letter case."""
    text = prose.searched_by(pattern, text)
    if not is_readable(text, finish, read_cut):
        return missing(finish)
    return Reading(bool(patterns.pattern(pattern).search(text)), "ok")


@lru_cache(maxsize=1024)
def _word_pattern(words: tuple[str, ...]) -> re.Pattern[str]:
    """A group for each word, the longest first, which matches any white space and either apostrophe."""
    groups = []
    for word in sorted(words, key=len, reverse=True):
        body = re.sub("['’]", "['’]", r"\s+".join(map(re.escape, word.split())))
        left = f"(?<!{_LETTER})" if re.match(_LETTER, word.strip()) else ""
        right = f"(?!{_LETTER})" if re.match(_LETTER, word.strip()[-1:]) else ""
        groups.append(f"{left}({body}){right}" if body else "(?!)()")
    # Looking at the first character alone is several times faster than trying every word everywhere.
    initials = "".join(re.escape(word.strip()[:1]) for word in words)
    return re.compile(f"(?=[{initials}'’])(?:{'|'.join(groups)})" if initials else "(?!)", re.I)
