"""What a model wrote, as HTML: exactly, or with its Markdown applied. Either way it brings no markup of its own."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from batchkit.report.wording import visible

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# Past any of these limits a text is shown exactly, so that no reply can hold a page up.
_MOST_CHARACTERS = 50_000
_MOST_MARKS = 3_000
_MOST_CELLS = 5_000

# Links, images, entities and HTML stay as they were typed. So do backslashes, which mostly begin LaTeX.
_RULES = ["backticks", "blockquote", "emphasis", "fence", "heading", "hr", "list", "newline", "table"]
_MARK = re.compile(r"[*_`|>#~+\n-]|\d[.)]\s")
_MAY_BE_MARKDOWN = re.compile(r"[*_`|]|^ {0,3}(?:[>#~+-]|\d+[.)]\s)", re.MULTILINE)
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]")
_WORD = re.compile(r"[^\W\d_]+")


def direction(text: str) -> str:
    """`rtl` or `ltr`, by most of the words. A browser goes by the first letter, which may be that of a name."""
    if not _RIGHT_TO_LEFT.search(text):
        return "ltr"
    words = _WORD.findall(text)
    leftward = sum(bool(_RIGHT_TO_LEFT.match(word)) for word in words)
    return "rtl" if leftward and 2 * leftward >= len(words) else "ltr"


def isolated(value: object) -> Markup:
    """A short text within a line, which keeps its own direction."""
    text = visible(str(value))
    if not _RIGHT_TO_LEFT.search(text):
        return escape(text)
    return Markup('<bdi dir="{}">{}</bdi>').format(direction(text), text)


def as_written(text: str) -> Markup:
    """Every character of a text, with each line in its own direction."""
    text = visible(text)
    if not _RIGHT_TO_LEFT.search(text):
        return escape(text)
    runs = groupby(text.splitlines(keepends=True), direction)
    return Markup().join(Markup('<span class="run" dir="{}">{}</span>').format(way, "".join(run)) for way, run in runs)


def as_markdown(text: str) -> Markup | None:
    """A text with its Markdown applied. None if it has none, is past the limits, or would lose a letter or a digit."""
    if len(text) > _MOST_CHARACTERS or not _MAY_BE_MARKDOWN.search(text):
        return None
    text = visible(text).replace("\r", "\n")
    lines = text.split("\n")
    most_cells = len(lines) * max(line.count("|") for line in lines)
    if len(_MARK.findall(text)) > _MOST_MARKS or most_cells > _MOST_CELLS:
        return None
    parser = _parser()
    blocks = parser.parse(text)
    for block in blocks:
        _fit_block(block, lines)
        _keep_products(block.children or [])
    kinds = {token.type for token in _flattened(blocks)}
    if kinds <= {"paragraph_open", "paragraph_close", "text", "softbreak", "hardbreak"}:
        return None
    if sum(_letters(token.content + token.info) for token in _flattened(blocks)) != _letters(text):
        return None
    return Markup(parser.renderer.render(blocks, parser.options, {}))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("zero", {"breaks": True}).enable(_RULES)


def _fit_block(block: "Token", lines: Sequence[str]) -> None:
    """Fit a block to the page: small headings, the writer's own numbers, no inline style, and its own direction."""
    block.attrs.pop("style", None)
    if block.type in ("heading_open", "heading_close"):
        block.tag = f"h{min(int(block.tag[1]) + 3, 6)}"
    elif block.type == "list_item_open" and block.info:
        block.attrSet("value", block.info)
    elif block.type == "fence":
        block.attrSet("title", block.info)
    if block.nesting == 1 and block.map and block.level == 0:
        block.attrSet("dir", direction("\n".join(lines[slice(*block.map)])))


def _keep_products(inline: Sequence["Token"]) -> None:
    """Leave `2*3*4` as it is, which Markdown would show as 234."""
    opened, before = [], ""
    for token in inline:
        if token.nesting == 0:
            before = "\n" if token.tag == "br" else token.content[-1:] or before
        elif token.nesting == 1:
            opened.append((token, bool(re.fullmatch(r"[A-Za-z0-9)]", before))))
        else:
            opening, is_within_word = opened.pop()
            for each in (opening, token) if is_within_word else ():
                each.type, each.content = "text", each.markup


def _flattened(blocks: Sequence["Token"]) -> Iterator["Token"]:
    for block in blocks:
        yield from (block.children or ()) if block.type == "inline" else (block,)


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))
