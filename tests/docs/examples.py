"""The examples on a page of the manual.

A `console` block holds commands, each after `$ `, with what it prints; `...` stands for anything. Any other block that
follows the words "as `NAME`:" is the text of that file.
"""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"(?:as\s`(?P<name>[\w.-]+\.\w+)`:\n\n)?^```(?P<language>\w*)\n(?P<text>.*?)^```$", re.S | re.M)


@dataclass
class File:
    name: str
    text: str


@dataclass
class Command:
    line: str
    output: str


def blocks(page, language):
    return [found["text"] for found in _BLOCK.finditer(page.read_text()) if found["language"] == language]


def steps(page):
    """The files and commands of a page, in order."""
    for found in _BLOCK.finditer(page.read_text()):
        if found["language"] == "console":
            for run in re.split(r"^\$ ", found["text"], flags=re.M)[1:]:
                line, _, output = run.partition("\n")
                yield Command(line, output)
        elif found["name"]:
            yield File(found["name"], found["text"])


def fits(shown, printed):
    """Whether a command's output is what a page shows of it."""
    pieces = [re.escape(piece.strip()) for piece in re.split(r"\.\.\.(?!\.)", _words(shown))]
    return re.fullmatch(".*".join(pieces), _words(printed)) is not None


def _words(text):
    """Text without its layout, since a page may break long lines where a terminal does not."""
    return " ".join(re.sub("─+", "─", text).split())
