import re
from pathlib import Path

import pytest
import typer

from batchkit.cli import app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_readmes_grid_runs(lab):
    (grid,) = examples(ROOT / "README.md", "yaml")
    lab.assert_exact(lab.run(grid))
    assert lab.sim.ledger.requests == 2 * 20 * 5


def test_the_python_example_runs(command, capfd):
    (example,) = examples(ROOT / "docs" / "python.md", "python")
    exec(example, {})
    assert "curt" in capfd.readouterr().out


def test_every_command_is_in_the_reference():
    reference = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in typer.main.get_command(app).commands if f"`{name}" not in reference] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
