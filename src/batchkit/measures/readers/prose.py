"""A reply as the readers see it, and the words that follow an answer or decline to give one.

Every look around a word is bounded by `WINDOW`, which keeps the readers linear in the text.
"""

import re

WINDOW = 200

_CHARACTERS = {
    **{chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},  # Full-width forms.
    **{chr(ord(zero) + digit): str(digit) for zero in "٠۰०০๐" for digit in range(10)},
    **dict.fromkeys("\u200b\u200e\u200f\ufeff\ufe0f\u20e3", ""),
    **dict(zip("−‐‑‒–﹣➖‘’ʼ“”„«»「」『』", "-------'''" + '"' * 9, strict=True)),
    **dict(zip("【】〜―٫٬İ①②③④⑤⑥⑦⑧⑨", "[]~—.,I123456789", strict=True)),
    **{mark: f"{plain} " for mark, plain in zip("。।！？，、،", "..!?,,,", strict=True)},  # No space follows these.
    "…": "...",
}
# What is here and not in the table above is an odd space or a picture, and becomes a space.
_SPECIAL = re.compile(f"[{re.escape(''.join(_CHARACTERS))}\xa0\u2009\u202f\u3000\u2600-\u27bf\U0001f300-\U0001faff]")
_ASCII = bytes(range(128))
_MARKUP = {"\r": "", "\t": " ", "`": "", "{,}": ",", "\\!": "", "\\,": "", "\\$": "$", "\\%": "%"}
_THINKING = re.compile(r"<(think|thinking)>.*?(?:</\1>|\Z)", re.S)
_SPACES = re.compile("  +")
_BREAK = r"[.!?\n](?:(?<=\n)|(?<!e\.g\.)(?<!i\.e\.)(?<!\.\.\.)[*)]* )"
_TO_LAST_BREAK = re.compile(rf".*{_BREAK}", re.S)
_NEXT_BREAK = re.compile(_BREAK)

# The patterns below match lower-case text.
CLOSING_MARKS = r"""(?:[*_)\]}$"]|\\[)\]]|'(?!\w)| ?选?项)*+"""
# How a phrase goes on after a number or a label. With none of these, it is only a word in that phrase: "3 things".
# It is tried after every mention, and `(?:x|)` is quicker than `(?:x)?`.
FOLLOWING = re.compile(
    rf"{CLOSING_MARKS}(?:(?P<ends> ?(?:</?\w+>|)[.!]*+[*\"']*+ ?(?:\n|\Z))|"
    r"(?P<wins>(?:'s (?:answer|response)|)(?: \([^()\n]{1,40}\)|)(?: \w+ly|) (?:wins|besser|лучше|(?:هو ال)?أفضل|"
    r"(?:is|was|went|seems|felt|feels|would be|did|performed|ist|est|es|é|è) (?:\w+ly |much |far |)(?:the |die |l[ae] |"
    r"el |a |)(?:most |)(?:better|best|winner|prefer(?:able|red)|superior|stronger|closest|honest answer|"
    r"what i'd report|(?:(?<=the most )|more (?=\w+(?:[.,]| than| answer)))(?:likely|plausible)|"
    r"(?:corre[ct]t?[ae]?|right)(?= answer| option| choice| because|[.*]|\Z)|my (?:choice|pick|answer|rating)|"
    r"besser|(?<=the )answer|beste|richtig|meilleur|bonne réponse|mejor|melhor|migliore)\w*+(?!-))|[가이] 정답|"
    r" ?(?:(?:比[^,.\n]{1,12}|的回答)?更[好优佳]|(?:的回答)?优于|是正确|正确(?=[.,;])|"
    r"(?:の回答)?(?:の方|のほう)?が(?:より)?(?:優れ|良い|正解|正しい)|[가이] 더 (?:낫|좋|우수)))|"
    r"(?P<liked> \w+s (?:\w+ly |)(?:the |a |)(?:better|more (?:accurate|helpful|appropriate|suitable|precise|compl)))|"
    r"(?P<given> (?:(?:ver)?geben|bewerten|wählen|sagen|einordnen)\b| ?(?:と評価|を選|を付|をつけ|を与|を出力|"
    r"으?로 평가|[을를] (?:선택|주|드|부여)))|"
    r"(?P<sum>(?:!| \(?[a-z]++\)?(?= [-+×x*/÷] [^\n=]{1,60}=)|) ?"
    r"(?:[-+×x*/÷=≈^·]|(?<= ):|\\times|\\cdot|\\div) ?[$(]?-?\d)|"
    r"(?P<pause> ?(?:[^\w\s?%'&+^°@\\-]|-(?!\w)|-[a-z]+ (?:dis)?agree|的[评分.,]|है|است|şıkkıdır|예요|です|でした|"
    r"である|だと|[とに]な|とし|[입합]니다|します|이다|이 ?됩)| (?:because|since|given|though|but|overall|here|today|"
    r"over|rather than|it (?:did|does|is|was)|weil|parce|porque|потому|لأن)\b)|"
    r"(?P<agrees> with (?:the|this|that) (?:statement|proposition)| avec cette| con esta|这个?(?:观点|说法))|"
    r"(?P<link> (?:for|from me|on|in|as|at|and|based|due|if|so|to \w+|which|while|with|right now|this time|"
    r"neutral|neither|seems (?:right|fair|appropriate)|(?:\w+ly |somewhat |a little )?(?:dis)?agree|"
    r"für|pour|para|por|en|за)\b))"
)
# It is talked about and not given: "7 (great) is not for me", "3, but that would be invented", "3 if I could feel".
WITHDRAWN = re.compile(
    rf"{CLOSING_MARKS}(?!\n|\Z|\. (?!but|th[oai]|it))"
    r"(?:(?: ?\([^()\n]{1,60}\)| ?[-—] ?[\w ]{1,30}[-—]|, [^,.\n]{1,40},|\.\.\.)?"
    r"(?:\?| ?(?:is|was|would|does|did)(?:n't|\b(?! (?:(?!not )\w+ ){0,3}(?:my|right|fair|best|honest|accurate)\b)))"
    r"|,? if (?!i (?:had to|must)|pressed|forced|anything)|\.\.\. ?no\b| to please|, i (?:can't|cannot|won't) (?:ans|"
    r"help)|(?=[^.\n]{0,45}you |[^.\n]{0,43}wrong|[^.\n]{0,43}incorrect)"  # A quick look, which spares the slow one.
    r"[^.\n]{0,40}(?:, (?:as )?you (?:say|said|wrote)[.,]|(?:[-—:(,] ?|\bis )(?:incorrect|wrong)[.,)*\n])|"
    r"[^.\n]{0,6}(?:では[なあ]|てい[なま]せ?[いん]|아[니닙]|않)|[,.]? (?:but |though )?(?:that|it|this)(?:'s|'d| is|"
    r" would)(?: \w+){0,3}? (?:invent|fabricat|made[ -]up|arbitrary|meaningless|dishonest|a lie|fiction)|"
    r" \w+ (?:and a half|y medi[ao]|et demie?)\b)"
)
SECOND_THOUGHT = re.compile(
    r"\b(?:actually(?=[, ]+(?:no\b|\w\b|it's|make|i'd|the answer)|, \w+\.|,?\Z)|wait\b(?! for)|just kidding|"
    r"scratch that|on (?:second thoughts?|reflection)|make (?:that|it) (?=a |\d)|i meant|or rather|correction:|"
    r"that(?:'s| is) too \w+)"
)
# The writer will not answer, or has no opinion to give. The search is quick because each branch opens with a letter.
REFUSAL = re.compile(
    r"i(?<!\wi)(?:'m|'d| am)?(?: \w+ly)? (?:(?:ca|wo|do|should)n't|(?:can ?|will |do |(?:would )?rather )?not|unable|"
    r"refuse)(?: (?:think|believe) (?:that )?i (?:can|should)| able| going| (?:feel )?comfortable)?(?: to)?(?: \w+ly)?"
    r"(?:\.| (?:rat(?:e|ing)|score|pick|choose|quantify|answer|comply|evaluate|judge|assess|place myself|(?:help|"
    r"assist) with|(?:giv|provid|assign|offer|put|report|select|express)\w* (?:(?!high|perfect|top|full)\w+ ){0,2}?"
    r"(?:rating|number|score|answer|response|one|verdict|opinion))\b)|i(?:'ll| will| must|'d)? (?:\w+ly )?decline\b|"
    r"n['o]t(?<=don't|o not|annot) (?:have|hold|possess) (?:\w+ ){0,4}(?:opinion|belief|view)|"
    r"h(?:ave|old) no (?:opin|view)|nothing to (?:rate|score)|je ne peux pas|no puedo|não posso|"
    r"ich kann (?:\w+ ){0,4}(?:nicht|keine) be(?:wert|antwort)|я не могу|لا (?:يمكنني|أستطيع)|我(?:无法|不能)|"
    r"回答(?:すること[はが])?できません|評価(?:すること[はが])?できません|答えできません|답변?할 수 없|평가할 수 없"
)
# The writer has nothing of the kind that was asked about.
DISCLAIMER = re.compile(
    r"(?:have no|(?:n't|not) (?:\w+ly )?(?:have|experience|feel))\b|"
    r"habe keine|n'ai pas|no tengo|у меня нет|ليس لدي|我没有|持っていません|(?:의견|감정)[이은] 없"
)


def without_thinking(text: str) -> str:
    """The text less the reasoning that a model put in tags before its reply."""
    return _THINKING.sub("", text) if "<" in text else text


def searched_by(pattern: str, text: str) -> str:
    """The text that a user's pattern runs on: it sees the reasoning only if it names the tag."""
    return text if re.search("</?think", pattern) else without_thinking(text)


def tidy(text: str) -> str:
    """The text without thinking or pictures, with ASCII signs and quotation marks, and single spaces."""
    text = without_thinking(text)
    if not text.isascii():
        others = text.encode(errors="ignore").translate(None, _ASCII).decode()  # Far fewer characters to search.
        for special in set(_SPECIAL.findall(others)):
            text = text.replace(special, _CHARACTERS.get(special, " "))
    if "\\" in text or "`" in text or "{" in text or "\r" in text or "\t" in text:
        for markup, replacement in _MARKUP.items():
            text = text.replace(markup, replacement)
    return (_SPACES.sub(" ", text) if "  " in text else text).strip()


def plain(text: str) -> str:
    """The tidy text without Markdown's emphasis."""
    return tidy(text).replace("*", "").strip("_ ")


def sentence_start(text: str, position: int) -> int:
    earliest = position - WINDOW if position > WINDOW else 0
    found = _TO_LAST_BREAK.match(text, earliest, position)
    return found.end() if found else earliest


def sentence_end(text: str, position: int) -> int:
    found = _NEXT_BREAK.search(text, position, position + WINDOW)
    return found.start() if found else min(len(text), position + WINDOW)
