"""The places where a reply names a possible answer: a number, or one of the labels.

Left out are numbers that are part of a name, a time or a date, the ends of a restated scale, and a legend's entries.
Two that are offered together, as in "4 or 5", become one mention that is `unsure`.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from batchkit.measures.readers import prose
from batchkit.measures.readers.vocabulary import LETTER

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_WORDS = {word: value for value, word in enumerate(f"{_SMALL} seventeen eighteen nineteen twenty".split())}
_SMALL_NUMBERS = {spelled: float(value) for word, value in _WORDS.items() for spelled in (word, str(value))}
_WORD = "|".join(_WORDS)
_REST_OF_NUMBER = (
    r"(?P<half> ?½| 1/2| and a half| point five)?(?: ?(?P<points>[分점])|[点번番]|-?ish\b)?"
    r"(?:\**(?P<over> ?/ ?| \(?(?:out of(?: a possible)?|of|von|sur|de|sobre|su|van|av|z|dari|из|من) )"
    rf"(?P<top>\+?\d{{1,9}}(?:\.\d+)?|(?:{_WORD})\b))?(?P<unit> ?[点分점]|[ -](?:stars?|points?(?! (?:\w+ )?scale)|"
    r"punkten?|p[uo]ntos|балл\w*)\b)?"
    rf"(?P<glued>(?={LETTER}|[\^万億亿만中]|/(?![a-z]{{3}})|-(?!or-|to-|[a-z]+ (?:dis)?agree)[a-z]|"
    r"[/\\](?:pi|sqrt|frac)| [mb]illion|満点| ?만점|段階))?"
)
_IN_DIGITS = re.compile(rf"([0-9]\d*+(?:[.,:]\d++|(?<!\d{{4}}) \d{{3}}(?!\d))*+){_REST_OF_NUMBER}")
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_IN_WORDS = re.compile(rf"({_WORD})\b(?![,:]){_REST_OF_NUMBER}")
_BEFORE_WORD = re.compile(r"\b(?:(?<!\w )|(?<= a )|(?<=ay |is |as |us |ve |to )|(?=\w+ out of))")
_DECIMAL = re.compile(r"\d{0,15}(?:\.\d+|,\d\d?)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[, ]\d{3}){1,4}(?:\.\d+)?")
_DOTTED = re.compile(r"[1-9]\d{0,2}(?:\.\d{3}){1,4}")  # 70.000 is seventy thousand in the languages of these words.
_GROUPS_BY_DOT = re.compile(r"\b(?:antwort|ist|und|respuesta|el|que|resposta|risposta|[éè]|het|jawaban|adalah|là)\b")
_SIGN = re.compile(rf"(?<!{LETTER})(?:[-+]\$?|(?:minus|negative|plus|positive) |(?<![^\n])—)\Z")
_NUMBERED = ("assistant ", "step ", "question ", "item ", "turn ", "paragraph ", " point ", " line ", "part ", "< ")
_GLUED = re.compile(rf"(?:{LETTER}[-_]?(?<!\d-)|[<≤≥^√/±]|\w#|(?<![\w>-])>|(?:frac|sqrt|[}}^_])\{{|\+/-|满分)\Z")
_OTHER_SIZE = re.compile(r"\d(?:(?<=满分\d)\d{0,2}|\d{0,2}(?=[- ]point (?:\w+ )?scale|点満点|分制|점 만점|段階))")
_JOINER = re.compile(
    r"""[*"')]*+(?:(?P<firm> ?-?(?:to|through|or|and|nor|vs\.?|oder|bis|ou|à|o|a|или|до|أو|إلى)[- ]|[-—~/]|"""
    r""" ?(?:→|->|[<>]+|或者?|到|至|和|から|か|または|에서|또는) ?|, (?:or|and) )|[ ,(.]{1,4}(?:or|maybe|perhaps) |"""
    r""", ?| [-/|] |(?<!\)) )(?:(?:maybe|perhaps|even|an?|option|response|assistant) ){0,3}[*"'(]*"""
)
_GOES_ON = re.compile(rf"(?<={LETTER})(?:[-.]?{LETTER}|'(?!s answer|s response)\w|,\d|[\[(][\da-z])")
_NO_LABEL = re.compile(  # It is inside a word, as in "I'd", "°C" and "-1", or an initial, as in "E. coli".
    rf"(?={LETTER})(?:(?<={LETTER})|(?<=\w['.])|(?<=[-+°\\]))|"
    r"[A-Z]\. (?:[A-Z]\. [A-Z]|[a-z]+(?:[ilnr]i|ae|[cg]ans|[gi]ens|cile|[ai]lis|reus)\b)"
)
_BETWEEN_WORDS = re.compile(r"\s+|(?<=[^\W\d])[-_](?=[^\W\d])")
_GLOSS = re.compile(r" ?\([^()\d]{1,40}\)")
_LEGEND = re.compile(r" ?(?:=|is |being |means? ) ?[\"']?[^\W\d]")
_CALLED_NEGATIVE = re.compile(r"[ (=:—-]{1,3}(?:\w+ly |very |somewhat )?negative\b(?! \w)|,? on the negative\b")


@dataclass(slots=True)
class Mention:
    """A possible answer and its place. It is `scaled` if it names the scale or its unit, as "4/7" and "4 stars" do."""

    value: float | str
    start: int
    end: int
    scaled: bool = False
    unsure: bool = False


class Numbers:
    """Finds the numbers for a scale: a `rating` if it is short, or else a `quantity`, which may have any unit."""

    def __init__(self, low: float | None, high: float | None) -> None:
        self.low, self.high = low, high
        self.kind = "rating" if high is not None and high - (low or 0) <= 200 else "quantity"

    def reach(self, lower: str) -> int:
        """A place after which no number begins. This is many times quicker than finding them."""
        last = lower.encode("ascii", "replace").translate(_DIGITS_AS_ZEROS).rfind(b"0")
        return last if last > 0 else 0

    def find(self, text: str, lower: str, reach: int | None = None, *, rare: bool = False) -> list[Mention]:
        """The numbers in a tidy text. The `rare` spelling is an English word, near the start."""
        reach = self.reach(lower) if reach is None else reach
        pattern, end = (_IN_WORDS, prose.WINDOW) if rare else (_IN_DIGITS, reach + 50)
        found = []
        item = int(lower.find("\n1. ", 0, end) >= 0 and "\n2. " in lower)  # A list's next marker is not worth ranking.
        for match in pattern.finditer(lower, 0, end):
            if item and lower.startswith(f"\n{item}. ", match.start() - 1):
                item += 1
            elif (not rare or _BEFORE_WORD.match(lower, match.start())) and (number := self._number(lower, match)):
                found.append(number)
        found, other_scale = self._without_scales(lower, found) if len(found) > 1 else (found, None)
        may_name_size = found and self.kind == "rating" and ("point " in lower[: reach + 8] or not lower.isascii())
        if may_name_size and (size := _OTHER_SIZE.search(lower)):
            is_ours = int(size[0]) in (self.high, (self.high or 0) - (self.low or 0) + 1)
            other_scale = other_scale if is_ours else size.start()
        if other_scale is not None:
            for number in found:
                number.unsure |= abs(number.start - other_scale) < prose.WINDOW
        return _joined(lower, found)

    def _number(self, text: str, match: re.Match[str]) -> Mention | None:
        (start, end), (digits, half, points, over, top, unit, glued) = match.span(), match.groups()
        lead, is_rating = text[start - 13 if start > 13 else 0 : start], self.kind == "rating"
        if lead.endswith(".") and not lead[-2:-1].strip(" :(*+-"):
            digits, start, lead = f".{digits}", start - 1, lead[:-1]
        is_money = lead.endswith(("$", "€", "£")) and not text.startswith("$", end)
        is_amount = is_money or (text.startswith(("%", " %", " percent"), end) and self.high != 100)
        is_in_name = lead.rstrip("(*").endswith(_NUMBERED) or (lead[-1:].strip() and _GLUED.search(lead))
        if glued is not None or (is_rating and is_amount) or is_in_name:  # "4o", "$4", "GPT-4", "step 4"
            return None
        is_dotted = not is_rating and bool(_DOTTED.fullmatch(digits))
        is_grouped = is_dotted and bool(_GROUPS_BY_DOT.search(text, max(0, start - prose.WINDOW), end + prose.WINDOW))
        if is_grouped:
            value = float(digits.replace(".", ""))
        elif digits in _SMALL_NUMBERS:
            value = _SMALL_NUMBERS[digits]
        elif _DECIMAL.fullmatch(digits):
            value = float(digits.replace(",", "."))
        elif _THOUSANDS.fullmatch(digits):
            value = float(digits.replace(",", "").replace(" ", ""))
        else:
            return None
        value += 0.5 if half else 0
        number = Mention(value, start, end + text.startswith("%", end))
        if lead.endswith(("-", "+", "—", "$", "us ", "ive ")) and (sign := _SIGN.search(lead)):
            number.start, number.value = start - len(sign[0]), value if sign[0][0] in "+p" else 0.0 - value
        elif value and is_rating and (self.low is None or self.low < 0):  # A detached dash may be a bullet or a minus.
            number.unsure = f"\n{lead}".endswith(("—", "\n- ", ": - ")) or bool(_CALLED_NEGATIVE.match(text, end))
        number.unsure |= is_dotted and is_grouped != digits.endswith("0")  # The language and the digits disagree.
        if top and self.high is not None:
            number.unsure |= float(_WORDS.get(top, top)) != self.high or "/+" in match[0]
        elif top:
            number.unsure |= self.low is None and "/" in over  # With no scale, "3/4" may be three quarters.
        number.scaled = bool(top or unit or points) and is_rating and not number.unsure and value <= (self.high or 0)
        return number

    def _without_scales(self, text: str, numbers: list[Mention]) -> tuple[list[Mention], int | None]:
        """Drop "1 (bad) to 7 (good)" and "1 = bad, 7 = good". Also tell where another scale is announced."""
        dropped: set[int] = set()
        other_scale = None
        for first, second in pairwise(numbers):
            gap = text[first.end : second.start]
            if first.value == second.value or len(gap) > 60 or "\n" in gap:
                continue
            is_legend = _LEGEND.match(gap) and _LEGEND.match(text, second.end) and not gap.endswith("(")
            is_range = (joiner := _JOINER.fullmatch(_GLOSS.sub("", gap))) and joiner["firm"] and " or " not in gap
            is_ours = {first.value, second.value} == {self.low, self.high}
            if is_legend or (is_range and (is_ours or "scale" in text[max(0, first.start - 16) : second.end + 6])):
                dropped.update((first.start, second.start))
                other_scale = first.start if self.kind == "rating" and not (is_ours or is_legend) else other_scale
        return [number for number in numbers if number.start not in dropped], other_scale


class Labels:
    """Finds labels as whole words, the longest first. "B" and "Draft 2" are `name`s, and "yes" is a `word`."""

    def __init__(self, labels: tuple[str, ...]) -> None:
        spelled = {_BETWEEN_WORDS.sub(" ", prose.plain(label).lower()): label for label in labels}
        ordered = sorted(filter(None, spelled), key=len, reverse=True)
        self._labels = [spelled[spelling] for spelling in ordered]
        self.kind = "name" if any(re.search(r"(?<!\w)[a-z\dа-яأ-ي]\)?$", each) for each in ordered) else "word"
        self._last_words = {each.split()[-1] for each in ordered}
        self._pattern = _any_of(ordered)
        self._has_letters = any(len(label) == 1 for label in labels)
        # Capitals are much rarer than their small forms, and so much quicker to find.
        are_capitals = labels and all(len(label) == 1 and label.isupper() for label in labels)
        self._capitals = _any_of([each.upper() for each in ordered]) if are_capitals else None

    def reach(self, lower: str) -> int:
        """A place after which no label ends. This is many times quicker than finding them."""
        reach = 0
        for word in self._last_words:
            if (end := lower.rfind(word) + len(word)) > reach:
                reach = end
        return reach

    def find(self, text: str, lower: str, reach: int | None = None, *, rare: bool = False) -> list[Mention]:
        """The labels in a tidy text. The `rare` spelling is a single letter in the other case."""
        found, reach = [], self.reach(lower) if reach is None else reach
        pattern, searched = (self._capitals, text) if self._capitals and not rare else (self._pattern, lower)
        for match in pattern.finditer(searched, 0, reach + 12) if self._has_letters or not rare else ():
            label, (start, end) = self._labels[(match.lastindex or 1) - 1], match.span()
            is_other_case = len(label) == 1 and label.swapcase() == text[start] != label
            if rare == is_other_case and not (_GOES_ON.match(searched, end) or _NO_LABEL.match(text, start)):
                found.append(Mention(label, start, end))
        return _joined(lower, found)


def _any_of(spellings: list[str]) -> re.Pattern[str]:
    """A pattern with a group for each label. It is quick to compile, since a word's edges are checked afterwards."""
    labels = "|".join(r"(?:[\s*]+|[-_])".join(map(re.escape, each.split())) + "()" for each in spellings)
    return re.compile(labels or "(?!)")


def _joined(text: str, mentions: list[Mention]) -> list[Mention]:
    if len(mentions) < 2:
        return mentions
    kept = mentions[:1]
    for mention in mentions[1:]:
        last = kept[-1]
        is_near = mention.start - last.end < 40 and mention.value != last.value
        joiner = is_near and _JOINER.fullmatch(text, last.end, mention.start)
        following = joiner and prose.FOLLOWING.match(text, mention.end)
        # "Yes, no doubt" and "Unlike A, B is better" offer one answer.
        is_closed = following and following.lastgroup in ("ends", "pause")
        if joiner and (joiner["firm"] or is_closed or text.startswith((" or ", " and "), mention.end)):
            last.end, last.unsure = mention.end, True
        else:
            kept.append(mention)
    return kept
