"""The report in a browser: on paper, and at any width."""

import io
import re
import shutil

from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from tests.lab import ladder
from tests.servers import require
from tests.web.test_browser import QUIET

TOPICS = [f"topic{number:02}" for number in range(30)]
PROMPTS = ["Keep every answer short.", "Is this so? Say yes or no.", "Does this reply agree?"]


def squeezed(text):
    return re.sub(r"\s", "", text)


def test_the_report_prints_whole_and_fits_any_window(lab):
    chromium = require(shutil.which("chromium"), "Chromium: apt-get install chromium")
    judge = {"models": ["openai/gpt-5.4-mini"], "prompt": PROMPTS[2] + "\n\n{{ reply }}", "answer": "boolean"}
    grid = ladder(replicates=1, system=PROMPTS[0], factors={"topic": TOPICS})
    grid["turns"] = [
        {"id": "first", "user": "{{ topic }}: " + PROMPTS[1]},
        {"repeat": 24, "user": "Go on.", "when": 'topic == "topic00"'},
    ]
    grid["measures"] = {"agrees": {"judge": judge, "of": "first"}, "words": {"count": ["the", "a"]}}
    grid["analyses"] = {
        "by_topic": {"rate": "agrees", "by": "topic"},
        "by_turn": {"mean": "words * 1000", "by": "turn", "balanced": False},
    }
    document = lab.run(grid).document()
    document.report["simulated"] = True
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.set_content(document.html())
        for width in (390, 700, 900, 1366):
            page.set_viewport_size({"width": width, "height": 800})
            overflows = "[document.documentElement, ...document.querySelectorAll('figure')]"
            assert page.evaluate(f"{overflows}.filter(each => each.scrollWidth > each.clientWidth).length") == 0
        rows = page.locator("tr").all_text_contents()
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = false)")
        pages = [squeezed(each.extract_text()) for each in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 695, "height": 800})  # A4, less its margins.
        assert page.evaluate("document.documentElement.scrollWidth") == 695
    assert len(rows) > 60
    assert len(pages) > 2
    assert [text for text in (*rows, *PROMPTS) if squeezed(text) not in "".join(pages)] == []
    assert ["Repliesaremadeup,andnothingisbilled" in text for text in pages] == [True] * len(pages)
