"""Writing to a terminal. Text from users and models is never markup or an escape sequence."""

import re
import sys
from collections.abc import Iterable
from datetime import datetime

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

ROLE_STYLES = {"user": "bold cyan", "assistant": "bold green", "reasoning": "italic", "reasoning summary": "italic"}
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 160)


def safe(text: str) -> str:
    """Control characters are spelled out."""
    if text.isprintable():
        return text
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def plain(text: object, style: str = "") -> Text:
    return Text(safe(str(text)), style)


def say(text: str, style: str = "") -> None:
    """A line on standard error."""
    console(stderr=True).print(plain(text, style), soft_wrap=True)


def table(headings: Iterable[str], rows: Iterable[Iterable[object]], *, left: int = 1) -> Table:
    """The first `left` columns hold text, and the others figures."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        made.add_column(plain(heading), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        made.add_row(*map(plain, row))
    return made


def moment(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).astimezone().strftime("%a %d %b %H:%M %Z")
