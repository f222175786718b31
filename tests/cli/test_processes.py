import json
import re
import resource
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from tests.lab import Lab, ladder, wait_for
from tests.servers import Postgres, require


def test_help_imports_nothing_heavy():
    script = "import sys, batchkit.cli; print(*sys.modules)"
    loaded = set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split())
    assert "typer" in loaded
    assert loaded & {"sqlalchemy", "pydantic", "jinja2", "anthropic", "openai", "numpy", "celery"} == set()


def test_the_shell_completes_commands_and_studies(lab):
    lab.submit(ladder())
    for words, expected in (("batchkit sub", "submit"), ("batchkit status st", "study")):
        asked = {"_BATCHKIT_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        assert lab.cli(**asked).stdout.split() == [expected]


def test_ctrl_c_leaves_the_batches_running_and_says_how_to_resume(lab):
    lab.sim.config.batch_seconds = 1
    with lab.start("submit", lab.write(ladder(["groq"], turns=2)), "--yes") as process:
        wait_for(lambda: lab.sim.batches)
        process.send_signal(signal.SIGINT)
        assert "batchkit resume study" in process.communicate()[1]
    assert (process.returncode, lab.sim.cancels) == (130, [])
    lab.cli("resume", "study")
    lab.assert_exact(lab.workspace.study("study"))


def test_a_second_ctrl_c_quits_at_once_however_soon_it_comes(lab):
    reached, released = threading.Event(), threading.Event()
    lab.sim.config.before_request = lambda *_: (reached.set(), released.wait(30))
    with lab.start("submit", lab.write(ladder(["groq"])), "--yes") as process:
        try:
            assert reached.wait(60)
            for _ in range(2):
                process.send_signal(signal.SIGINT)
                time.sleep(0.6)
            _, err = process.communicate(timeout=10)
        finally:
            released.set()
    assert process.returncode == 130 and "batchkit resume study" in err and "Traceback" not in err, err


def test_two_submissions_of_one_grid_at_once_are_harmless(each_lab):
    grid = each_lab.write(ladder(["groq"], turns=6, replicates=20))
    for process in [each_lab.start("submit", grid, "--yes") for _ in range(2)]:
        _, err = process.communicate()
        assert process.returncode == 0, err
    each_lab.assert_exact(each_lab.workspace.study("study"))


def test_detach_leaves_the_work_to_a_background_process(lab):
    said = lab.cli("submit", lab.write(ladder(["groq"])), "--yes", "--detach").stderr
    background = psutil.Process(int(re.search(r"Process (\d+)", said)[1]))
    assert json.loads(lab.cli("status", "study", "--watch", "--json").stdout)["state"] == "done"
    wait_for(lambda: not background.is_running() or background.status() == psutil.STATUS_ZOMBIE)
    lab.assert_exact(lab.workspace.study("study"))


@pytest.mark.parametrize(("reply_chars", "words"), [(5_000, "Cannot use the database"), (30_000, "temporary file")])
def test_a_full_disk_stops_the_run_and_loses_nothing(lab, reply_chars, words):
    require(hasattr(resource, "prlimit"), "Linux, to limit the size of a process's files")
    lab.sim.config.reply_chars = reply_chars
    study = lab.submit(ladder(["groq"], turns=1, replicates=400, params={"max_tokens": 9000}))
    lab.drive(until=lambda: lab.sim.batches)
    room = (lab.folder / "store.db-wal").stat().st_size + 2_500_000
    with lab.start("resume") as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, room))
        _, err = process.communicate()
    assert process.returncode == 3 and words in err and "Traceback" not in err, err
    lab.cli("resume")
    lab.assert_exact(study)


def test_an_unreachable_database_stops_the_run_and_loses_nothing(sim, tmp_path):
    sim.config.batch_seconds = 0.5
    with Postgres() as server:
        lab = Lab(sim, server.new_database(), tmp_path)
        with lab.start("submit", lab.write(ladder(["groq"])), "--yes") as process:
            wait_for(lambda: lab.sim.batches)
            server.stop()
            _, err = process.communicate()
        assert process.returncode == 3 and "Cannot use the database" in err and "Traceback" not in err, err
        server.start()
        lab.cli("resume")
        lab.assert_exact(lab.workspace.study("study"))
        lab.store.close()
