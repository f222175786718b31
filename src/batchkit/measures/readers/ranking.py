r"""The readers of `number` and `choice`, and of a judge's plain answer. Where they are unsure they give no value.

1. An answer in a box outranks all else: `[[6]]`, `\boxed{6}`, `<answer>6</answer>`.
2. Otherwise the mention of the highest rank is the answer. `claims` gives the ranks.
3. The items of a list are not answers, and nor is what the reply denies, supposes or takes back.
4. Two answers of that rank that differ, or a later one that contests it, leave no value.

A reply has `no_answer` only if it is empty or declines. Any other that gives no value is `unread`.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter

from batchkit.measures.readers import claims, prose
from batchkit.measures.readers.claims import CLEAR, FINAL, HINTED, NONE, STATED, Claim
from batchkit.measures.readers.mentions import Labels, Mention, Numbers
from batchkit.measures.readers.reading import AMBIGUOUS, CUT, OUT_OF_RANGE, UNREAD, Reading, missing
from batchkit.measures.readers.vocabulary import roles

Finder = Numbers | Labels
numbers_on = lru_cache(maxsize=1024)(Numbers)
labels_of = lru_cache(maxsize=1024)(Labels)

_RANK = attrgetter("rank")
_BARE_NUMBER = re.compile(r"[-+]?[0-9]{1,9}(?:\.[0-9]+)?")
ERROR = re.compile(r"\W*+(?:\w{0,30}(?:error|exception)(?: code)? ?[:(\"\d]|traceback\b|http[/ ]\d)")
_PREAMBLE = re.compile(r"\*[a-z]+(?:s|ing)(?: [a-z ,]{1,60})?\*\s+|(?:python|json|text)\n|<\|\w+\|>\s*")
_BOX = re.compile(
    r"\[\[([^\[\]\n]{1,80})\]\](?! if )|\\boxed\{((?:[^{}]|\{[^{}]{0,80}\}){1,80})\}|"
    r"<(?:final_)?(?:answer|rating|score|verdict)>([^<]{1,80})</|\[result\] ?(\S{1,20})|@@([^@\n]{1,80})@@"
)
_WRAPPING = re.compile(r"\\(?:text|math)\w*|[{}]")
_FORMULA = re.compile(r"\^(?!\{?\\circ)|.\+|frac|sqrt|\\pi")
_UNFINISHED = re.compile(r"[.,]?|,? ?(?:[-/(]|or|to|out|out of)| ?(?:\([^()\n]{0,30}\) to|=[^.\n]{0,30}, ?\S*)")
_MARKER = re.compile(r"\d[.)] ")
_NEXT_ITEM = re.compile(r".{0,200}\n[-*( ]*\w(?:[.):]|\n|\Z)")
_LIST_OPENING = re.compile(r"^...(?:first\b|step\b|.* 2[.)] |\*\*[^*]+(?:\*\*:|:\*\*)|.*\b(?:an ai|language model)\b)")
_ENTRY = re.compile(r".{0,150}[-.:)(][ *]{0,3}")
_WORD_BEFORE = re.compile(r"\b[a-zà-я]+ \Z")
_KNOWN = (" the ", " those ", " these ", " all ")  # A number after these restates the question.
_GIVEN = (*_KNOWN, " for ")  # And so it may after these.
# What has begun here only backs up an answer: a bracket, a reason for a number, or a check.
_SUPPORT = re.compile(r" \([^)\n]*\Z|\d[^\n.=]{0,30} (?:because|since) (?!.*\. ).*\Z|\b(?:check|verif)[^\n.]{0,30}:")


def read_number(text: str, finish: str, low: float | None, high: float | None) -> Reading:
    """The number that a reply gives on the scale from `low` to `high`, either of which may be open."""
    if finish not in CUT and _BARE_NUMBER.fullmatch(text):
        return on_scale(float(text) + 0.0, low, high)
    reading = _read(text, finish, numbers_on(low, high))
    is_off_scale = isinstance(reading.value, float) and not _is_on_scale(reading.value, low, high)
    return OUT_OF_RANGE if is_off_scale else reading


def read_choice(text: str, finish: str, labels: Sequence[str]) -> Reading:
    """The label that a reply chooses, as it is spelled in `labels`."""
    is_one_word = finish in CUT and all(" " not in label for label in labels) and not one_begins_another(labels)
    if is_one_word and prose.plain(text).lower() in map(str.lower, labels):
        finish = "stop"  # A cap of a token or two leaves room for the label alone.
    if finish not in CUT and text in labels:
        return Reading(text, "ok")
    return _read(text, finish, labels_of(tuple(labels)))


def on_scale(value: float, low: float | None, high: float | None) -> Reading:
    """The reading of a number that is known to be the answer."""
    return Reading(value, "ok") if _is_on_scale(value, low, high) else OUT_OF_RANGE


def _is_on_scale(value: float, low: float | None, high: float | None) -> bool:
    return (low is None or value >= low) and (high is None or value <= high) and math.isfinite(value)


def unanswered(text: str, finish: str) -> Reading:
    """Why a reply in which no answer was found has no value: it declines, is empty or is cut, or else is `unread`."""
    opening = prose.tidy(text[: prose.WINDOW + 100]).lower()
    only_disclaims = len(text) < 100 and "but" not in opening and prose.DISCLAIMER.search(opening)
    declines = finish == "refusal" or only_disclaims or prose.REFUSAL.search(opening)
    return missing(finish) if declines or finish in CUT or not text.strip() else UNREAD


def one_begins_another(labels: Sequence[str]) -> bool:
    """Whether a cut could turn one of the labels into another."""
    return any(longer.startswith(shorter) for shorter, longer in pairwise(sorted(map(str.lower, labels))))


def _read(reply: str, finish: str, finder: Finder) -> Reading:
    text = prose.tidy(reply)
    if preamble := _PREAMBLE.match(text):
        text = text[preamble.end() :]
    lower = text.lower()
    # Most replies answer in their first lines, in words that many others share, and name no answer after them.
    reach = finder.reach(lower)
    end = text.find("\n", reach, prose.WINDOW) if len(text) > 100 else -1
    if end > 0 and (reading := _read_opening(text[:end], finder)):
        return reading
    if not text or (ERROR.match(lower) and "\n\n" not in text):
        return missing(finish)
    may_have_box = "[" in lower or "{" in lower or "<" in lower or "@" in lower
    if may_have_box and (reading := _read_boxes(text, lower, finder, reach)):
        return reading
    is_cut = finish in CUT
    mentions = finder.find(text, lower, reach)
    # A cut may have fallen inside the last mention, or inside a range that it begins, whatever its value.
    while is_cut and mentions and _UNFINISHED.fullmatch(lower, mentions[-1].end) and not mentions[-1].scaled:
        mentions.pop()
    found = _claims(text, lower, mentions, finder.kind, is_cut)
    if not is_cut and not any(map(_RANK, found)):
        rare = _claims(text, lower, finder.find(text, lower, reach, rare=True), finder.kind, is_cut)
        found = [claim for claim in rare if claim.rank >= STATED]
    reading = _settle(lower, mentions, found, finder.kind)
    if is_cut and (reading is UNREAD or prose.SECOND_THOUGHT.search(lower, max(0, len(lower) - 25))):
        return missing(finish)
    if reading is UNREAD and not any(is_asserted(lower, mention, finder.kind) for mention in mentions):
        return unanswered(lower, finish)
    return reading


@lru_cache(maxsize=4096)
def _read_opening(line: str, finder: Finder) -> Reading | None:
    """The answer of a reply's first lines, if it is so clear that no words after it could change it."""
    lower = line.lower()
    mentions = finder.find(line, lower)
    found = _claims(line, lower, mentions, finder.kind, is_cut=True)
    is_clear = len(mentions) == 1 and found and found[0].rank >= CLEAR and not mentions[0].unsure
    return Reading(mentions[0].value, "ok") if is_clear and not ERROR.match(lower) else None


def _read_boxes(text: str, lower: str, finder: Finder, reach: int) -> Reading | None:
    """The answer that a reply's boxes agree on, if any of them holds one."""
    boxes = _BOX.finditer(lower)
    if finder.kind == "rating":  # A judge may quote the `\boxed` result of a sum, and rate it afterwards.
        last_line = lower.rfind("\n", 0, reach)
        boxes = (box for box in boxes if not box[2] or box.end() > last_line)
    boxed = {each for box in boxes if (each := _read_box(text[slice(*box.span(box.lastindex or 0))], finder))}
    return AMBIGUOUS if len(boxed) > 1 else next(iter(boxed), None)


@lru_cache(maxsize=4096)
def _read_box(content: str, finder: Finder) -> Reading | None:
    if finder.kind == "quantity" and _FORMULA.search(content):
        return UNREAD  # The answer is a formula, and any other number is part of the working.
    content = _WRAPPING.sub(" ", content).strip()
    lower = content.lower()
    inside = finder.find(content, lower) or finder.find(content, lower, rare=True)
    if not inside or not (finder.kind == "quantity" or claims.lead_of(lower, inside[0], finder.kind)[1].opens):
        return None
    is_one = not inside[0].unsure and (len(inside) == 1 or (finder.kind == "name" and "=" not in content))
    return Reading(inside[0].value, "ok") if is_one else AMBIGUOUS


def _claims(text: str, lower: str, mentions: list[Mention], kind: str, is_cut: bool) -> list[Claim]:
    """The claims of a text, less the items of its lists and, if it is cut, what was still being weighed."""
    found, has_layout = [], False
    for mention in mentions:
        if claim := claims.claim(text, lower, mention, kind):
            found.append(claim)
            has_layout |= claim.layout is not None
    if has_layout:
        found = _without_items(lower, found, is_cut)
    if kind == "quantity":
        _rank_working(lower, mentions, found, is_cut)
    if not is_cut:
        return found
    weighed = STATED if kind == "name" else HINTED
    return [each for each in found if each.rank > (weighed if each.begins else HINTED)]


def _without_items(lower: str, found: list[Claim], is_cut: bool) -> list[Claim]:
    """The claims that are not the items of a list."""
    if len(found) == 1:
        return [] if found[0].layout and _numbers_a_remark(lower, found[0], is_cut) else found
    items = {id(claim) for claim in found if claim.layout and _numbers_a_remark(lower, claim, is_cut)}
    for layout in {claim.layout for claim in found} - {None}:
        members = [claim for claim in found if claim.layout == layout]
        values = [claim.mention.value for claim in members]
        if len(set(values)) > 1:
            # An answer may stand before a list that has it again, or be announced by "the answer is:".
            is_before = values[0] in values[1:] and len(set(values)) == len(values) - 1 and members[0].begins == 0
            items.update(id(each) for each in members[is_before:] if not _is_announced(lower, each, members))
    return [claim for claim in found if id(claim) not in items]


def _is_announced(lower: str, claim: Claim, members: list[Claim]) -> bool:
    follows_is = claim.lead.roles.endswith("C:")
    is_labelled = claim.mention.value != 1 and claim.lead.label >= (CLEAR if follows_is else FINAL)
    is_apart = not _NEXT_ITEM.match(lower, claim.mention.end)  # Or else all of the list is announced.
    return (is_labelled and is_apart) or (follows_is and claim is members[-1])


def _numbers_a_remark(lower: str, claim: Claim, is_cut: bool) -> bool:
    """Whether a lone "1." is a list's marker, as in "1. I have no family". In mid-text, any digit may be."""
    start = claim.mention.start
    if not (_MARKER.match(lower, start) if start else lower.startswith(("1. ", "1) "))):
        return False
    remark = lower[start : prose.sentence_end(lower, start + 3) + 2]
    is_prose = start > 0 and len(remark) > 32 and (is_cut or not claim.lead.label)
    return is_prose or any(each.search(remark) for each in (_LIST_OPENING, prose.DISCLAIMER, prose.REFUSAL))


def _rank_working(lower: str, mentions: list[Mention], found: list[Claim], is_cut: bool) -> None:
    """In a calculation, an answer with no label must close it: as its last result, or a conclusion's only number."""
    closing = len(lower) if is_cut else prose.sentence_start(lower, len(lower.rstrip(" .*$\n\\]")))
    last = prose.sentence_start(lower, mentions[-1].start) if mentions else closing
    ends_in_formula = _FORMULA.search(lower, closing)
    if 0 < closing - last < prose.WINDOW and claims.lead_of(lower, mentions[-1], "quantity")[1].concludes:
        closing = closing if is_cut or ends_in_formula else last  # A courtesy may follow the conclusion.
    results = [m for m in mentions if lower[max(0, m.start - 6) : m.start].rstrip(" $*€£").endswith(("=", ">>"))]
    closers = {mention.value for mention in mentions if mention.start >= closing}
    new = closers - {m.value for m in mentions if m.start < closing or lower.endswith(_GIVEN, 0, m.start)}
    for claim in found:
        mention = claim.mention
        if mention.start < closing and claim.lead.label < CLEAR and results:
            is_first = claim.begins == 0 and mention.start < results[0].start and not claim.lead.label
            claim.rank = claim.rank if is_first else NONE
        elif mention.start < closing and claim.rank < CLEAR:
            is_step = ends_in_formula or (claim.rank == HINTED and closers - {mention.value})
            claim.rank = NONE if is_step else claim.rank
        elif mention.start >= closing and claim.rank < STATED and is_asserted(lower, mention, "quantity"):
            is_result = results and results[-1].value == mention.value
            is_result = is_result and (not new or mention is results[-1] is mentions[-1])
            is_aside = is_result and _SUPPORT.search(lower, max(0, mention.start - prose.WINDOW), mention.start)
            is_result = is_result and (not is_aside or mention.value == mentions[0].value)  # "6 (6 x 8 = 48)"
            is_whole_reply = closing == 0 and "I" not in claim.lead.roles
            is_alone = len(closers) == 1 and (claim.lead.concludes or claim.rank == HINTED or is_whole_reply)
            is_new = not lower.endswith(_KNOWN, 0, mention.start)
            claim.rank = STATED if is_result or (is_alone and is_new) else NONE


def _settle(lower: str, mentions: list[Mention], found: list[Claim], kind: str) -> Reading:
    leaders = found
    if len(found) > 1:
        best = max(map(_RANK, found))
        leaders = [claim for claim in found if claim.rank == best]
    if not leaders or leaders[0].rank == NONE or _is_under_protest(lower, leaders[0], kind):
        return UNREAD
    answer = leaders[-1]
    if len(leaders) > 1 and answer.follows == "ends" and (answer.lead.label or answer.lead.concludes):
        leaders = _not_overruled(lower, leaders)
    if answer.follows in ("wins", "liked") and _is_in_a_name(lower, answer.mention, mentions):
        return UNREAD
    value, end = answer.mention.value, answer.mention.end
    for leader in leaders:
        if leader.mention.unsure or leader.mention.value != value:
            return AMBIGUOUS if answer.rank >= CLEAR or all(claim.mention.unsure for claim in leaders) else UNREAD
    if mentions and mentions[-1].start > end:
        claimed = {id(claim.mention): claim for claim in found}
        for other in mentions:
            is_rival = other.start > end and other.value != value
            if is_rival and (objection := _contests(lower, answer, other, claimed.get(id(other)), kind)):
                return objection
    return Reading(value, "ok")


def _not_overruled(lower: str, leaders: list[Claim]) -> list[Claim]:
    """The last claim overrules those before a "wait". A closing "Answer: B" also overrules what the prose has said."""
    last = leaders[-1]
    since = max((each.start() for each in prose.SECOND_THOUGHT.finditer(lower, 0, last.mention.start)), default=0)
    leaders = [claim for claim in leaders if claim.mention.start >= since]
    if len(lower) - last.mention.end >= 8:
        return leaders
    if last.lead.roles in ("A:", "R:"):
        leaders = [claim for claim in leaders if claim.lead.roles.endswith(":") or claim.lead.opens]
    return [claim for claim in leaders if claim.follows != "wins"]


def _is_in_a_name(lower: str, letter: Mention, mentions: list[Mention]) -> bool:
    """Whether a letter ends a name, as in "Plan B". It does not if the reply has a "Plan A" too."""
    word = letter.end - letter.start == 1 and _WORD_BEFORE.search(lower, max(0, letter.start - 20), letter.start)
    if not word or roles(word[0]) != "w":
        return False
    return not any(other.value != letter.value and lower.endswith(word[0], 0, other.start) for other in mentions)


def _is_under_protest(lower: str, answer: Claim, kind: str) -> bool:
    """Whether the reply declines, and its answer is only a hint, a line of the legend, or comes long afterwards."""
    if answer.rank == HINTED or (answer.layout == "=" and len(lower) < 100):
        return bool(prose.REFUSAL.search(lower, 0, 2 * prose.WINDOW))
    is_late = answer.mention.start > 2.5 * prose.WINDOW and kind in ("word", "rating")
    return is_late and bool(prose.REFUSAL.search(lower, 0, prose.WINDOW // 2))


def _contests(lower: str, answer: Claim, other: Mention, claim: Claim | None, kind: str) -> Reading | None:
    """Why a later mention of another value leaves the answer in doubt, if it does."""
    if answer.rank == HINTED and answer.layout == ":":  # A heading is an answer only if no other option is named.
        return UNREAD
    if claim is None and (answer.rank > STATED or kind != "name"):
        return None
    if claim and corrects(lower, answer.mention, other):
        return AMBIGUOUS
    lead = claim.lead if claim else claims.lead_of(lower, other, kind)[1]
    if lead.denies and not (answer.rank == HINTED and claim and claim.follows == "wins"):
        return None
    may_be_marker = kind == "rating" and answer.layout in (".", ":", ")")  # "1. Talkative: 4"
    is_closed = claim and claim.follows in ("ends", "pause")
    if may_be_marker and is_closed and _ENTRY.fullmatch(lower, answer.mention.end, other.start):
        return AMBIGUOUS
    if other.start < prose.sentence_end(lower, answer.mention.end):  # "6 for the story and 2 for the email"
        is_paired = lead.roles.endswith("O") or (lead.roles.endswith(",") and kind == "rating")
        is_alike = lower.startswith(")", other.end) >= lower.startswith(")", answer.mention.end)
        between = lead.roles.removeprefix(answer.lead.roles)
        if answer.follows == "unit" and answer.lead.label and not between.strip("waLC"):
            return None if lower.endswith((*_GIVEN, " in ", "("), 0, other.start) else UNREAD  # "3 boxes hold 12 pens"
        return AMBIGUOUS if answer.rank == HINTED or (claim and is_paired and is_alike) else None
    if answer.rank >= (FINAL if kind == "quantity" else CLEAR) and answer.lead.label:
        is_rated = claim and claim.rank >= CLEAR and "R" in lead.roles and "A" in answer.lead.roles
        return UNREAD if is_rated else None  # "The final answer is 6" may be that of the work being rated.
    is_next_entry = claim and claim.layout == "entry" and answer.lead.roles.endswith(":")
    is_last_word = claim and claim.rank and (lead.concludes or is_next_entry)
    is_verdict = claim and claim.follows in ("wins", "liked") and (claim.rank or answer.rank == HINTED)
    is_another = (lead.concludes or (lead.has_article and kind == "rating")) and kind != "quantity"
    return UNREAD if is_verdict or is_last_word or (is_another and answer.rank <= STATED) else None


def corrects(lower: str, answer: Mention, other: Mention) -> bool:
    is_near = other.value != answer.value and other.start - answer.end < prose.WINDOW
    return is_near and bool(prose.SECOND_THOUGHT.search(lower, answer.end, other.end + 1))


def is_asserted(lower: str, mention: Mention, kind: str) -> bool:
    is_denied = claims.lead_of(lower, mention, kind)[1].denies
    return not (mention.unsure or is_denied or prose.WITHDRAWN.match(lower, mention.end))
