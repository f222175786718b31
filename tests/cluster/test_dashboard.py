"""A shipped study on a real cluster, as the dashboard shows it."""

from playwright.sync_api import expect

from batchkit import build
from tests.browsing import browsing
from tests.studies.test_simulated_user import LENGTHS, planted
from tests.studies.test_studies import CONFIGS, grid_of


def test_the_overview_follows_the_workers_that_run_the_simulated_user(cluster, lab):
    lab.sim.config.reply = planted
    lab.workspace.settings = cluster.settings
    study = lab.workspace.submit(build(grid_of("simulated-user", ["mini"], replicates=1), CONFIGS))
    with browsing(lab.workspace) as page:
        page.goto("/studies/simulated-user")
        expect(page.locator("#state")).to_have_text("not running")
        expect(page.get_by_text("No worker is alive.")).to_be_visible()

        scheduler, worker = cluster.ready(cluster.start("scheduler"), cluster.start("worker"))
        scheduling, working = (
            page.locator("#workers tr", has_text=cluster.row(each)["name"]).locator("td")
            for each in (scheduler, worker)
        )
        expect(scheduling.nth(1)).to_have_text("scheduler")
        expect(working.nth(2)).to_have_text("alive")
        expect(working.nth(3)).to_contain_text("groq")
        cluster.finish(study)
        expect(page.locator("#state")).to_have_text("done")
        expect(working.nth(6)).not_to_have_text("0")

        worker.kill()
        expect(working.nth(2)).to_have_text("dead")
        page.goto(f"/studies/simulated-user/transcripts/{next(study.transcripts())['conversation']}")
        expect(page.locator(".user", has_text="played by seeker")).to_have_count(LENGTHS["magnet wheel"])
        expect(page.locator(".overall .explanation")).to_have_text("Counted.")
    assert lab.sim.ledger.requests == 2 * (3 * sum(LENGTHS.values()) + 3)
    pushback = next(table for table in study.report()["analyses"] if table["name"] == "pushback")
    assert [row["estimate"] for row in pushback["rows"]] == [3, 0, 0]
