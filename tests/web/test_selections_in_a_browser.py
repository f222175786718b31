import re

from playwright.sync_api import expect

from tests.browsing import browsing
from tests.lab import ladder
from tests.web.samples import failing


def test_walking_a_selection_and_going_back(lab):
    def reply(prompt):
        item = int(prompt.messages[0][1].split()[1])
        return f"Rating: {item}\n\nIt is a **plain item**, as items go."

    lab.sim.config.reply = reply
    grid = ladder(replicates=1, factors={"item": [str(number) for number in range(30)], "tone": ["warm", "cold"]})
    grid |= {"turns": [{"user": "Item {{ item }} is {{ tone }}."}], "measures": {"rating": {"number": {}}}}
    lab.run(grid | {"analyses": {"each": {"mean": "rating", "by": "item"}}})
    with browsing(lab.workspace, 390) as page:
        lines, bar, heading = page.locator("#found > a"), page.locator("#walk"), page.locator("h1")

        def press(key, place):
            page.wait_for_load_state()
            page.keyboard.press(key)
            expect(bar).to_contain_text(place)

        page.goto("/studies/study/transcripts")
        page.select_option("[name=sort]", "-rating")
        expect(lines.first).to_contain_text("rating 29")
        page.get_by_role("link", name="Show more").click()
        expect(lines).to_have_count(50)
        page.select_option("[name='by.tone']", "cold")
        expect(page.locator("#tally")).to_contain_text("30 conversations")
        page.go_back()
        expect(page.locator("[name='by.tone']")).to_have_value("")
        expect(lines).to_have_count(50)

        lines.nth(39).click()
        expect(bar).to_contain_text("40 of 60 conversations")
        expect(heading).to_contain_text("item 10")
        page.go_back()
        expect(lines.nth(39)).to_be_in_viewport()
        page.go_forward()
        press("ArrowRight", "41 of 60")
        expect(heading).to_contain_text("item 9")
        page.locator(".ways").get_by_role("link", name="tone").click()
        expect(page.locator(".beside")).to_be_visible()
        press("ArrowLeft", "40 of 60")
        expect(page.locator(".beside")).to_contain_text("Rating: 10")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        bar.get_by_role("link", name="40 of 60").click()
        expect(lines.nth(39)).to_be_in_viewport()

        page.goto("/studies/study/transcripts?text=ITEM&in=replies")
        lines.first.click()
        expect(page.locator(".assistant mark:visible")).to_have_count(2)
        expect(page.locator(".user mark")).to_have_count(0)

        page.goto("/studies/study/results")
        page.locator(".contents").get_by_role("link", name="Each").click(timeout=60_000)
        table = page.locator("#analysis-each details")
        table.locator("summary").click()
        table.get_by_role("link", name="28.00").click()
        expect(page.locator("#tally")).to_contain_text("2 observations")
        page.go_back()
        expect(table.get_by_role("link", name="28.00")).to_be_in_viewport()


def test_finding_a_failed_judge(lab):
    failing(lab)
    with browsing(lab.workspace) as page:
        page.goto("/studies/study")
        page.locator(".mistake", has_text="no judge today").get_by_role("link", name="2 calls").click()
        expect(page.locator("#tally")).to_contain_text("2 failed calls")
        page.locator("#found > a").first.click()
        for place in (1, 2):
            expect(page.locator("#walk")).to_contain_text(f"{place} of 2 failed calls")
            expect(page.locator("h1")).to_contain_text(re.compile(r"case\s+judge"))
            expect(page.locator(".turn:target")).to_contain_text("There is no judge today.")
            page.wait_for_load_state()
            page.keyboard.press("ArrowRight")
