"""What the user may have meant."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, starting with a space; or nothing."""
    names = list(islice(known, 2000))
    folded = {name.lower(): name for name in names}
    if close := get_close_matches(word.lower(), folded, n=1):
        return f" Did you mean `{folded[close[0]]}`?"
    return f" Known: {', '.join(names)}." if 0 < len(names) <= 16 else ""
