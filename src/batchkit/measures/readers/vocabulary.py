"""The words that lead up to an answer, by the part that they play. Add a language by adding its words here.

`roles` spells a phrase with a character for each word: "final answer is" and "最终答案是" are both `FAC`. The rules in
`claims` are written over those characters, and so hold in every language that has words here.
"""

import re
from functools import lru_cache

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Scripts in which a word's edge is not a space.
LETTER = "[0-9A-Za-zÀ-ÖØ-öø-ԯա-ֆא-ת\u0620-\u0669\u066e-\u06d3\u0900-\u0dffა-ჰ\u1e00-\u1fff]"  # Of any other script.

_WORDS = {
    # A: a name for the answer. R: a name for a rating. N: a name for an option, as in "Response B".
    "A": """answer verdict choice winner decision judgment judgement selection opinion stance view label result word
        preference classification sentiment antwort urteil wahl ergebnis lösung réponse choix résultat respuesta
        veredicto elección resultado resposta risposta antwoord odpowiedź cevap jawaban jawabannya án ответ вердикт
        выбор відповідь svar svaret vastaus válasz odpověď răspuns απάντηση jibu الإجابة الجواب إجابتي الحكم پاسخ תשובה
        उत्तर উত্তর సమాధానం คำตอบ 答案 回答 答え 正解 解答 答 判定 結論 结论 정답 답변 답 판정""",
    "R": """rating score grade valence mood assessment bewertung punktzahl wertung évaluation notation puntuación
        calificación valoración puntaje nota pontuação avaliação punteggio voto valutazione beoordeling ocena puan skor
        оценка оценку рейтинг балл التقييم تقييم تقييمي الدرجة 评分 評分 得分 分数 打分 评级 評価 点数 スコア 評点 점수
        평점 평가""",
    "N": """option response assistant conversation output transcript reply letter version number model candidate level
        essay story draft translation system argument statement solution agent chatbot sentence passage review
        image caption assistent opción asistente opção letra opzione optie alternativa вариант ассистент الخيار المساعد
        گزینه 选项 選項 助手 選択肢 アシスタント 선택지 보기 어시스턴트""",
    # F: marks an answer as the last word. T: opens a conclusion. P: praises.
    "F": """final overall gesamt finale globale global итоговая итоговый окончательный общая итог النهائي النهائية 最终
        最終 综合 総合 总体 최종 종합""",
    "R:": "満点中 満点で 評価で スケールで 만점에",
    "FR": "gesamtbewertung gesamtnote endnote 总分 총점",
    "T": """therefore thus hence so consequently conclusion conclude summary ultimately balance daher also deshalb somit
        insgesamt fazit donc ainsi conséquent tanto conclusión así entonces portanto quindi поэтому итак образом
        следовательно значит لذلك إذن وبالتالي 因此 所以 综上 故 したがって 従って よって 以上 따라서 그러므로
        결론적으로""",
    "P": """correct best better closest right preferred stronger superior appropriate fitting accurate richtige beste
        correta benar đúng bessere bonne correcte meilleure meilleur correcta mejor правильный лучший الصحيحة الصحيح
        doğru juiste corretta poprawna prawidłowa probable probabile provável верный सही 正确 正確 最佳 正しい 適切""",
    # C: "is". I: the writer. V: a verb of giving or choosing. M: "would".
    "C": """is be was remains ist lautet wäre est serait es sería é è это является هي هو है là adalah är feel คือ 是
        为 為 は 은 는""",
    "DC": "it's that's i'm c'est",
    "D": "it this that state experience exchange interaction",
    "I": "i my me we our let's i'll i've ich meine mein je ma mon yo mi estoy estou я мой моя 我 私",
    "IM": "i'd",
    "M": "would will must should shall have going suis 应该 应",
    "V": """say rate give giving go pick choose chose chosen select selected put place land settle lean call assign
        award prefer vote rated gave describe described class judge recommend favour favor geben bewerten sagen
        wählen""",
    "IV": """gebe vergebe bewerte wähle donne donnerais attribue j'attribue j'attribuerais j'évalue dirais choisis doy
        daría califico calificaría elijo diría otorgo dou darei оцениваю оценил ставлю поставил выбираю даю أعطي أقيم
        bevorzuge préfère choisirais prefiero elegiría выбрал предпочитаю corresponds matches geef oceniam
        أختار 给 給 打 选择 选 選""",
    # a: an article. H: a hedge or a filler. L: a link. O: offers one more.
    "a": "a an eine einer un une una um uma",
    "H": """the about around roughly approximately maybe perhaps probably likely most honestly definitely clearly solid
        firm strong modest mild tentative cautious steady still just now currently mostly somewhere hmm well ok okay
        sure think believe seems guess like boxed text textbf mathbf die der la le el etwa environ yang примерно""",
    "L": "as at of with for to on toward towards von mit de à con на в",
    "O": "or and oder und ou et o y или и أو 或 和 または 또는",
    # !: denies its clause. Z: sets aside what comes right after. X: names something other than the answer.
    # Y: someone else's. K: limits what follows to one respect.
    "!": """not never cannot neither nor hardly unable no nicht kein keine pas ne não non не нет لا ليس ليست confidence
        certainty 不 没 无法 扣 置信度""",
    "Z": "than over instead versus vs unlike compared from least between als que чем 比 于",
    "X": """worse worst weaker weakest loser wrong incorrect inferior less fails average maximum minimum highest lowest
        midpoint default expected desired step page turn error original initial previous falsche schlechtere mauvaise
        incorrecta peor неправильный неверный 错误 誤り 不正解 오답""",
    "Y": "your their reference",
    "K": "terms regarding respect",
    # S: supposes or reports. E: does so for its clause. Q: a condition. U: concedes. B: "but", which ends them all.
    "S": """suppose supposing imagine hypothetically pretend example instance e.g format someone somebody tempted argue
        argues argued claims claimed beispiel exemple ejemplo например 例如 例えば 예를""",
    "E": "earlier previously initially could might whether says tops assume assumes assuming",
    "Q": "if unless wenn falls si если إذا لو 如果 もし 만약",
    "U": "although though while whereas obwohl aunque хотя 虽然 尽管",
    "B": "but however yet aber jedoch mais cependant pero но однако لكن 但 しかし 하지만",
    ",": ", ; because since",
    ":": ": = - — > | ]",
}
_ROLE = {word: role for role, words in _WORDS.items() for word in words.split()}
_UNSPACED_WORDS = sorted((word for word in _ROLE if re.match(f"[{UNSPACED}]", word)), key=len, reverse=True)
_TOKEN = re.compile(
    rf"e\.g|{LETTER}++(?:['-]{LETTER}++)*+|[],;:=—>|-]|(?=[{UNSPACED}])(?:{'|'.join(_UNSPACED_WORDS)}|.)"
)
_LETTERED = re.compile(r"(?:\(|^)\w\)")  # An option's "(a)" stands for a thing, and is no aside or article.
# Asides and quotations play no part, and nor does the "if" of "if I had to pick" or the "ne" of "ne suis pas".
_PASSED_OVER = re.compile(
    r'\([^()]*\)|"(?<=[\w:] ")[^"]{15,}"|if (?=i (?:\w+ly )?(?:ha(?:d|ve) to|must|were to|interpret)|i\'m|\w+ed\b|you )'
    r"|ne (?=suis )"
)


@lru_cache(maxsize=4096)
def roles(phrase: str) -> str:
    """A character for each word and mark of a lower-case phrase. A word with no part to play is `w`."""
    if ")" in phrase or '"' in phrase or "if " in phrase or "ne suis" in phrase:
        phrase = _PASSED_OVER.sub("", _LETTERED.sub("that", phrase))
    spelled = "".join(map(_role, _TOKEN.findall(phrase)))
    return (re.sub("_+", "w", spelled) if "_" in spelled else spelled).lstrip(":")


@lru_cache(maxsize=4096)
def _role(token: str) -> str:
    """The role of a word. An unknown character of an unspaced script is `_`, and a run of those is one word."""
    if token in _ROLE:
        return _ROLE[token]
    if token.endswith(("n't", "'s")):
        return "!" if token.endswith("n't") else "Y"
    return "_" if len(token) == 1 and token >= "\u0e00" else "w"
