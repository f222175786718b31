import re
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.servers import require
from tests.web.samples import MARKUP, grid

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def test_a_researcher_watches_a_study_reads_a_result_and_rates_by_keyboard(lab):
    chromium = require(shutil.which("chromium"), "Chromium: apt-get install chromium")
    lab.sim.config.reply = lambda prompt: MARKUP
    study = lab.submit(grid())
    expect.set_options(timeout=60_000)
    with lab.start("ui", "--port", 0) as server, sync_playwright() as playwright:
        try:
            address = re.search(r"http://\S+", server.stderr.readline())[0]
            page = playwright.chromium.launch(executable_path=chromium, args=[*QUIET, "--disable-sync"]).new_page()
            page.set_viewport_size({"width": 390, "height": 800})
            page.goto(address)
            page.click(".listed")
            expect(page.locator("#state")).to_contain_text("running")  # "not running", if the browser was slow.
            lab.drive()
            expect(page.locator("#state")).to_have_text("done")

            page.get_by_role("link", name="Results").click()
            page.locator("#analysis-marked td a").first.click(timeout=60_000)
            expect(page.locator("#found > a")).to_have_count(6)
            page.locator("#found > a").first.click()
            expect(page.locator(".assistant").first).to_contain_text("<script>alert(1)</script>")
            assert page.evaluate("document.documentElement.scrollWidth") == 390

            page.get_by_role("link", name="Rate").click()
            page.get_by_role("link", name="Start").click()
            page.get_by_role("button", name="Draw").click()
            for left, key in ((3, "3"), (2, "0")):
                expect(page.locator(".heading")).to_contain_text(f"{left} left")
                page.wait_for_load_state()
                page.keyboard.press(key)
            expect(page.locator(".heading")).to_contain_text("1 left")
        finally:
            server.terminate()
    (row,) = study.report()["analyses"][1]["rows"]
    assert (row["estimate"], row["n"]) == (1.5, 2)
