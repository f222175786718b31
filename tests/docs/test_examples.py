"""Every command that the manual shows with its output prints that output."""

import shlex
import shutil
import sys

import pytest

from batchkit.cli import run
from tests.docs.examples import PAGES, ROOT, Command, File, fits, steps

WITH_COMMANDS = [page for page in PAGES if any(isinstance(step, Command) for step in steps(page))]


@pytest.fixture
def printed_by(tmp_path, monkeypatch, capfd, own_signals):
    """Runs a command in this process, in a new folder with a new store and no keys."""
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))

    def printed_by(line):
        program, command, *rest = shlex.split(line, comments=True)
        assert program == "batchkit"
        assert command not in ("submit", "check", "try") or "--simulate" in rest, "It would call a real provider."
        monkeypatch.setattr(sys, "argv", [program, command, *rest])
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr(sys, "stderr", sys.stdout)
            run()
        return capfd.readouterr().out, ended.value.code or 0

    return printed_by


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.name)
def test_commands_print_what_the_page_shows(page, printed_by, tmp_path):
    for step in steps(page):
        if isinstance(step, File):
            (tmp_path / step.name).write_text(step.text)
            continue
        printed, status = printed_by(step.line)
        assert fits(step.output, printed) if step.output else status == 0, f"{step.line}\n{printed}"
