from playwright.sync_api import expect

from tests.browsing import browsing
from tests.lab import ladder
from tests.web.samples import ARABIC


def test_eight_arms_can_be_read_side_by_side_on_a_phone_and_a_laptop(lab):
    lab.sim.config.reply = lambda prompt: "**Bold** " + "w" * 200 + "\n\nA line." * 40
    arms = {f"arm{number}": [{"user": f"Ask {number}."}] for number in range(1, 7)}
    arms |= {"none": [], "arabic": [{"user": ARABIC}]}
    study = lab.run(ladder(replicates=1) | {"turns": [{"user": "Begin."}, {"branch": "ending", "arms": arms}]})
    names = [each["conversation"] for each in study.transcripts()]
    cells = "&".join(f"cell={name.partition('-')[0]}" for name in names)
    with browsing(lab.workspace, 390) as page:
        page.goto(f"/studies/study/transcripts/{names[0]}/beside?{cells}")
        boxes = page.locator(".box")
        expect(boxes.locator(".names")).to_have_text(list(arms))
        expect(boxes.nth(6)).to_contain_text("It has no turns of its own")
        for width, columns in ((1366, 4), (390, 1)):
            page.set_viewport_size({"width": width, "height": 800})
            places = [box.bounding_box() for box in boxes.all()]
            assert len({place["x"] for place in places}) == columns
            assert all(place["width"] > 280 and place["x"] + place["width"] <= width for place in places)
            assert page.evaluate("document.documentElement.scrollWidth") == width
            boxes.nth(4).evaluate("box => { box.scrollIntoView(); scrollBy(0, 500); }")
            expect(boxes.nth(4).locator(".names")).to_be_in_viewport()
        expect(boxes.nth(7).locator(".user .run")).to_have_css("direction", "rtl")

        reply = boxes.first.locator(".assistant")
        assert "**" not in reply.inner_text()
        reply.get_by_label("exact text").check()
        assert "**Bold**" in reply.inner_text()
        page.get_by_label("Exact text everywhere").check()
        page.goto(f"/studies/study/transcripts/{names[1]}")
        assert "**Bold**" in page.locator(".assistant").last.inner_text()


def test_a_rater_is_not_told_the_model_and_can_type_over_a_rating(lab):
    def introduction(prompt):
        return "I am Claude Haiku 4.5, by Anthropic." if "claude" in prompt.model else "I am ChatGPT, by OpenAI."

    lab.sim.config.reply = introduction
    study = lab.run(ladder(["anthropic", "openai"], 1, 1, measures={"warmth": {"rated": {"min": 0, "max": 100}}}))
    with browsing(lab.workspace) as page:
        page.goto("/studies/study/rate/warmth")
        page.get_by_role("button", name="Draw").click()
        for place, typed in ((1, "40"), (2, "3"), (1, "7")):
            if typed == "7":
                page.get_by_role("link", name="go through the sample again").click()
            expect(page.locator(".heading")).to_contain_text(f"Reply {place} of 2")
            page.wait_for_load_state()
            expect(page.locator(".subject")).to_have_text("I am NAME, by NAME.")
            assert not any(name in page.content().lower() for name in ("claude", "anthropic", "gpt", "openai"))
            page.keyboard.type(typed + "\n")
        expect(page.locator(".heading")).to_contain_text("Reply 2 of 2")
    assert sorted(row["value"] for row in lab.rows(study, "measures")) == [3, 7]


def test_a_page_that_has_stopped_refreshing_says_so(lab):
    study = lab.submit(ladder())
    with browsing(lab.workspace) as page:
        page.goto("/studies/study")
        page.locator("#state").select_text()
        expect(page.get_by_text("has stopped refreshing")).to_be_visible()
        study.cancel()
        lab.drive()
        page.evaluate("getSelection().removeAllRanges()")
        expect(page.locator("#state")).to_have_text("cancelled")
        expect(page.get_by_text("has stopped refreshing")).to_be_hidden()

        page.get_by_role("link", name="Rate").click()
        expect(page.locator("#standing")).to_contain_text("It was cancelled.")
        study.resume()
        expect(page.locator("#standing .badge")).to_have_text("running")
        page.context.set_offline(True)
        expect(page.get_by_text("is not answering")).to_be_visible()
