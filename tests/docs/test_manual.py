import re

import pytest
import typer

from batchkit.cli import app
from tests.docs.examples import PAGES, ROOT, blocks


def test_the_readmes_grid_runs(lab):
    (grid,) = blocks(ROOT / "README.md", "yaml")
    lab.assert_exact(lab.run(grid))
    assert lab.sim.ledger.requests == 2 * 20 * 5


def test_the_python_example_runs(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    (example,) = blocks(ROOT / "docs" / "python.md", "python")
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


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("word", ["lane", "trunk", "shape", "preflight", "intent", "lease"])
def test_a_page_that_uses_one_of_the_engines_words_defines_it(word):
    users = [page for page in PAGES if re.search(rf"(?<![`_])\b{word}s?\b(?![`_=])", page.read_text())]
    defined = rf"\*{word}\*|^\| {word.capitalize()} \||\[{word}\]"
    assert [page.name for page in users if not re.search(defined, page.read_text(), re.MULTILINE)] == []
