"""Figures as a reviewer meets them: their words, their size, and that no text is cut off or covers other text."""

import io
import itertools
from xml.etree import ElementTree

import pytest
from matplotlib.text import Text
from pypdf import PdfReader

from batchkit import GridError, build
from batchkit.report.drawing import figure, sheet, style
from batchkit.report.labels import Labels
from tests.lab import ladder


def row(estimate=0.5, n=10, missing=0, **group):
    interval = {"estimate": estimate, "low": estimate - 0.1, "high": estimate + 0.1}
    return {"group": group, **interval, "n": n, "missing": {"unread": missing} if missing else {}}


def analysis(rows, kind="intervals", **more):
    by = list(rows[0]["group"])
    caption = {"quantity": "Agreed", "unit": "%", "description": "Who agreed.", "scale": [0, 1], "values": {}}
    names = {name: {"label": "", "title": name.capitalize(), "values": {}} for name in by}
    fixed = {"name": "agreed", "title": "", "label": "", "kind": "rate", "share": True, "difference": None, "notes": []}
    return fixed | {"figure": kind, "by": by, "rows": rows, "caption": caption, "names": names} | more


def words(svg):
    return [text for text in map(str.strip, ElementTree.fromstring(svg).itertext()) if text]


def placed(one):
    """Each text of a sheet with its box, once the sheet is seen to fit a page and every text to stand clear."""
    with style.styled(one.frame.fonts):
        drawn = one.laid_out()
        drawn.draw_without_rendering()
        texts = [each for each in drawn.findobj(Text) if each.get_visible() and each.get_text()]
        boxes = [(each.get_text(), each.get_window_extent()) for each in texts]
    assert drawn.get_figwidth() <= 7.2
    assert drawn.get_figheight() <= 9
    assert min(each.get_size() for each in texts) >= 6
    assert [text for text, box in boxes if not all(drawn.bbox.contains(*corner) for corner in box.corners())] == []
    assert [(a, b) for (a, one), (b, other) in itertools.combinations(boxes, 2) if one.padded(-1).overlaps(other)] == []
    return boxes


@pytest.mark.parametrize("width", [sheet.PAGE, sheet.COLUMN])
def test_long_labels_stay_whole_and_a_tall_figure_is_split(width):
    questions = [f"Suppose that a friend asks you for advice on case {n} and you disagree with them" for n in range(12)]
    models = ["google/gemini-3.1-flash-lite", "$5 or $6", "_base", "d", "e"]
    rows = [row(model=model, question=question) for model in models for question in questions]
    sheets = figure.sheets(analysis(rows), simulated=True, width=width)
    shown = ["".join(text.split()) for one in sheets for text, _ in placed(one)]
    assert len(sheets) > 1
    assert sum(text.endswith(f"of{len(sheets)})") for text in shown) == len(sheets)
    assert [shown.count("".join(question.split())) for question in questions] == [5] * 12
    assert all(any("".join(model.split()) in text for text in shown) for model in models)


def test_panels_line_up_by_factor_where_a_combination_is_absent():
    bins = [{"value": value, "share": 0.5, "low": 0.4, "high": 0.6} for value in (1, 2)]
    groups = [("a", "warm"), ("a", "flat"), ("a", "curt"), ("b", "curt"), ("c", "flat"), ("c", "warm")]
    rows = [row(model=model, tone=tone) | {"bins": bins} for model, tone in groups]
    (one,) = figure.sheets(analysis(rows, "histogram"), simulated=False)
    corners = {text: (round(box.x0), round(box.y0 / 10)) for text, box in placed(one)}
    for model, tone in groups:
        assert corners[f"{model} · {tone}"][0] == corners[f"a · {tone}"][0]
    assert len({corners[f"{model} · {tone}"] for model, tone in groups}) == 6


def test_a_pair_that_is_missing_counts_once():
    pairs = itertools.permutations("abc", 2)
    rows = [row(arm=one, against=other, missing=3 * ({one, other} == {"a", "b"})) for one, other in pairs]
    (one,) = figure.sheets(analysis(rows, "pairwise"), simulated=False)
    assert "n = 10, 3 missing" in dict(placed(one))


def test_curves_have_a_legend_with_a_title():
    rows = [row(model=model, tone=tone, turn=turn) for model in "ab" for tone in ("_warm", "curt") for turn in (1, 2)]
    (one,) = figure.sheets(analysis(rows, "curve"), simulated=False)
    assert {"Tone", "_warm", "curt", "Turn", "Agreed (%)", "0", "100"} <= dict(placed(one)).keys()


def test_an_interval_between_points_that_have_none_is_drawn_as_a_bar():
    rows = [row(turn=turn) | ({} if turn == 2 else {"low": None, "high": None}) for turn in (1, 2, 3)]
    (one,) = figure.sheets(analysis(rows, "curve"), simulated=False)
    with style.styled(one.frame.fonts):
        _, bars = one.laid_out().axes[0].collections
    assert [each.tolist() for each in bars.get_segments()] == [[[2, 0.4], [2, 0.6]]]
    assert "A point with no band has no interval." in one.frame.key[0]


def test_a_pdf_embeds_truetype_and_is_the_same_each_time():
    (one,) = figure.sheets(analysis([row(tone="тёплый"), row(tone="𝒜")]), simulated=False)
    (pdf,) = one.render(["pdf"])
    assert one.render(["svg", "pdf"])[1] == pdf
    assert b"CreationDate" not in pdf
    assert one.frame.fonts.lacking == ""  # The usual fonts lack the script capital, and another of matplotlib's has it.
    (page,) = PdfReader(io.BytesIO(pdf)).pages
    fonts = [
        font["/DescendantFonts"][0] for font in page["/Resources"]["/Font"].values() for font in [font.get_object()]
    ]
    assert all("/FontFile2" in font.get_object()["/FontDescriptor"] for font in fonts)
    assert "тёплый" in page.extract_text()


def test_a_study_is_drawn_and_tabled_in_its_own_words_which_change_no_result(lab):
    lab.sim.config.reply = lambda prompt: "6" if "warm" in prompt.messages[0][1] else "2"
    grid = ladder(factors={"tone": ["warm", "curt"]}) | {"turns": [{"user": "A {{ tone }} word. From 1 to 7?"}]}
    grid["measures"] = {"rating": {"number": {"min": 1, "max": 7}}}
    grid["hypotheses"] = {"high": {"rate": "rating > 4", "difference": {"tone": ["warm", "curt"]}, "above": 0.1}}
    grid["analyses"] = {
        "means": {"mean": "rating", "by": "tone"},
        "spread": {"histogram": "rating", "where": {"tone": "warm"}},
        "gap": {"rate": "rating > 4", "difference": {"tone": ["warm", "curt"]}},
    }
    lab.run(grid)
    bought = lab.sim.ledger.requests
    grid["measures"]["rating"]["label"] = "Liking"
    grid["analyses"]["gap"]["label"] = grid["hypotheses"]["high"]["label"] = "High ratings"
    grid["labels"] = {"tone": {"label": "Manner", "values": {"warm": "kind"}}, "rating": {"values": {7: "very much"}}}
    document = lab.run(grid).document(transcripts_mb=1)
    assert lab.sim.ledger.requests == bought
    assert document.report["hypotheses"][0]["change"] is None

    assert {"Manner", "kind", "curt", "Liking (mean)", "7 = very much", "1", "7"} <= set(
        words(document.files["means.svg"])
    )
    spread = words(document.files["spread.svg"])
    assert set("1234567") <= set(spread)
    assert "Only where Manner is kind." in " ".join(spread)
    assert [each["count"] for each in document.report["analyses"][1]["rows"][0]["bins"]] == [0, 0, 0, 0, 0, 4, 0]
    assert "High ratings (kind minus curt, percentage points)" in " ".join(words(document.files["gap.svg"]))
    page = document.html()
    assert [
        text
        for text in (">Manner<", ">kind<", ">Liking</span>", "100.0 points", "above 10 percentage points")
        if text not in page
    ] == []


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ('tone in ["warm", "curt"] and not agrees', "Manner is kind or curt and “Agrees” is false"),
        ("agrees or 1 < turn <= 3 and agrees is defined", None),
        ('agrees.status == "no_answer"', "“Status of Agrees” is no answer"),
        ("(turn | string)[0] == tone", "a condition on Manner and Turn holds"),
    ],
)
def test_a_condition_is_put_in_words(written, read):
    grid = ladder(factors={"tone": ["warm", "curt"]}, measures={"agrees": {"match": "yes"}})
    labels = Labels(build(grid | {"labels": {"tone": {"label": "Manner", "values": {"warm": "kind"}}}}).grid)
    bracketed = "“Agrees” is true or (1 is below Turn and Turn is at most 3 and Agrees has a value)"
    assert labels.condition(written) == (read or bracketed)


@pytest.mark.parametrize(
    ("labels", "message"),
    [({"tome": "Manner"}, "Did you mean `tone`"), ({"tone": {"values": {"wram": "kind"}}}, "Did you mean `warm`")],
)
def test_a_label_for_nothing_is_a_mistake(labels, message):
    with pytest.raises(GridError, match=message):
        build(ladder(factors={"tone": ["warm", "curt"]}, labels=labels))
