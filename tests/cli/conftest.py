import sys
from types import SimpleNamespace

import pytest

from batchkit.cli import run


@pytest.fixture
def command(lab, monkeypatch, capfd, own_signals):
    """Runs a command in this process, which spares the SDKs' import time."""
    for name, value in lab.process_environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(lab.folder)

    def command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["batchkit", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            run()
        out, err = capfd.readouterr()
        assert (exit_.value.code or 0) == status, out + err
        return SimpleNamespace(stdout=out, stderr=err)

    return command
