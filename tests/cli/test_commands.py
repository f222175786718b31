import asyncio
import csv
import io
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pandas
import pytest

from batchkit import Workspace
from batchkit.simulator import Reply
from tests.lab import MODELS, ladder


def test_submit_runs_to_the_end_and_leaves_no_key_on_disk(lab, command):
    grid = lab.write(ladder(MODELS, turns=2, replicates=3))
    assert json.loads(command("plan", grid, "--json").stdout).items() >= {"calls": 24, "rounds": 2}.items()
    assert lab.sim.requests == []
    assert "24 of 24 calls" in command("submit", grid, "--yes").stdout
    command("submit", grid)
    status = json.loads(command("status", "study", "--json").stdout)
    assert (status["state"], status["calls"]["done"], lab.sim.ledger.requests) == ("done", 24, 24)
    assert status["cost_usd"] == pytest.approx(lab.sim.ledger.cost_usd)
    command("export", "study", "--table", "calls", "-o", "calls.csv")
    keys = [value.encode() for name, value in lab.environ.items() if name.endswith("_KEY")]
    assert not any(key in path.read_bytes() for key in keys for path in lab.folder.rglob("*") if path.is_file())


def test_with_no_terminal_submit_needs_yes_or_a_budget(lab, command):
    grid = lab.write(ladder())
    assert "--yes" in command("submit", grid, status=2).stderr
    assert (lab.workspace.studies(), lab.sim.requests) == ([], [])
    command("submit", grid, "--budget", 1)


def test_submit_asks_before_a_budget_more_than_doubles_the_waits(lab, command, monkeypatch):
    grid = lab.write(ladder(params={}, replicates=12, budget=0.04))
    planned = json.loads(command("plan", grid, "--json").stdout)
    slowdown = f"This budget turns 3 waits into about {planned['waits']}."
    assert f"{slowdown} Full speed takes a budget of $0." in " ".join(command("plan", grid).stdout.split())
    with monkeypatch.context() as at_a_terminal:
        at_a_terminal.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True))
        at_a_terminal.setattr("typer.confirm", lambda question, err: print(question))
        assert slowdown in command("submit", grid, status=2).stdout
        assert command("submit", grid, "--budget", 0.04, "--soft", status=2).stdout == "Go ahead?\n"
    assert lab.workspace.studies() == []
    assert slowdown in command("submit", grid).stderr  # A script has nobody to ask, and is warned.


def test_a_soft_budget_is_shown_written_out_and_packed(lab, command):
    grid = lab.write(ladder(budget={"usd": 0, "hard": False}))
    assert "could be passed by at most $0." in command("plan", grid).stdout
    command("submit", grid, status=3)
    assert "--budget USD --soft" in " ".join(command("status", "study").stdout.split())
    assert "--soft goes with --budget" in command("resume", "study", "--soft", status=2).stderr
    command("grid", "study", "-o", "written")
    assert lab.plan(next((lab.folder / "written").glob("*.yaml"))).budget_hard is False
    command("resume", "study", "--budget", 1, "--soft")
    command("pack", "study", "-o", "study.pack")
    command("unpack", "study.pack", "--as", "copy")
    assert "of $1.00 spent (a soft budget)" in command("status", "copy").stdout


def test_exit_statuses_tell_failed_calls_from_a_pause(lab, command, monkeypatch):
    grid = lab.write(ladder(["anthropic", "groq"], turns=2, factors={"n": [1, 2]}, system="{{ n }}"))
    lab.sim.config.reply = lambda prompt: (
        Reply("Bad.", status=400) if (prompt.system, len(prompt.messages)) == ("2", 3) else None
    )
    with monkeypatch.context() as patch:
        patch.delenv("GROQ_API_KEY")
        assert "Set GROQ_API_KEY" in command("submit", grid, "--yes", status=3).stdout
    assert "batchkit retry study" in command("resume", status=1).stdout
    lab.sim.config.reply = None
    command("retry", "study")
    assert "No study is unfinished" in command("resume").stderr
    assert "Did you mean `study`" in command("status", "stduy", status=2).stderr


def test_resume_without_a_name_leaves_a_cancelled_study_alone(lab, command):
    lab.submit(ladder())
    command("cancel", "study")
    assert "Left alone, as cancelled: study." in command("resume").stderr
    assert lab.sim.requests == []
    command("resume", "study")
    assert lab.sim.ledger.requests == 12


def test_the_starter_grid_rehearses_with_no_key_and_counts_for_no_real_study(lab, command, monkeypatch):
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        monkeypatch.delenv(name)
    command("init", "my-study.yaml")
    assert "exists" in command("init", "my-study.yaml", status=2).stderr
    planned = json.loads(command("plan", "my-study.yaml", "--json").stdout)
    assert planned["waits"] == planned["rounds"]
    assert planned["worst_usd"] < planned["budget_usd"]
    assert "SIMULATED" in command("submit", "my-study.yaml", "--simulate", "--yes").stdout
    assert "SIMULATED" in command("show", "my-study.simulated", "--limit", 1).stdout
    assert lab.sim.requests == []
    assert json.loads(command("plan", "my-study.yaml", "--json").stdout)["stored_calls"] == 0


def test_keys_are_read_from_a_dotenv_file_that_cannot_redirect_the_users_own(lab, command, monkeypatch):
    grid = lab.write(ladder(["groq"]))
    monkeypatch.delenv("GROQ_BASE_URL")
    lab.write(f"\ufeffGROQ_BASE_URL={lab.sim.url}/groq\r\n", ".env")
    assert "Set both in one place" in command("submit", grid, "--yes", status=2).stderr
    monkeypatch.delenv("GROQ_API_KEY")
    lab.write(f"GROQ_BASE_URL={lab.sim.url}/groq\nexport GROQ_API_KEY='from-the-file'\n", ".env")
    lab.sim.config.keys = {"from-the-file"}
    command("submit", grid, "--yes")


HOSTILE = ["=1+1", "@SUM(A1)", "-2", "- a list", "\x1b[2J[bold]x[/bold]\x9b", 'a,"b"\r\nc\u2028d']


@pytest.fixture
def hostile(lab):
    lab.sim.config.reply = lambda prompt: HOSTILE[int(prompt.system)]
    return lab.run(ladder(["groq"], 1, 1, factors={"n": list(range(len(HOSTILE)))}, system="{{ n }}"))


def test_replies_stay_text_in_a_terminal_and_a_spreadsheet(hostile, command):
    shown = command("show", "study").stdout
    assert "\\x1b[2J[bold]x[/bold]\\x9b" in shown and "\x1b" not in shown
    rows = csv.DictReader(io.StringIO(command("export", "study", "--format", "csv").stdout, newline=""))
    assert [row["reply"] for row in rows][:4] == ["'=1+1", "'@SUM(A1)", "-2", "'- a list"]


def test_every_format_holds_the_same_table(lab, hostile, command):
    lines = command("export", "study").stdout.splitlines()
    assert [json.loads(line)["reply"] for line in lines] == HOSTILE
    command("export", "study", "-o", "turns.parquet")
    stored = pandas.read_parquet(lab.folder / "turns.parquet")
    assert list(stored["reply"]) == list(hostile.table("turns")["reply"]) == HOSTILE
    assert list(stored.columns[:8]) == ["conversation", "model", "replicate", "n", "turn", "id", "call", "shared"]
    chat = json.loads(command("export", "study", "--table", "chats").stdout.splitlines()[0])
    assert [message["role"] for message in chat["messages"]] == ["system", "user", "assistant"]


def test_a_failed_export_keeps_the_old_file(lab, hostile, command):
    old = lab.write("precious", "out.jsonl")
    assert "Did you mean `turns`" in command("export", "study", "--table", "turn", "-o", old, status=2).stderr
    assert [path.read_text() for path in lab.folder.glob("*out.jsonl*")] == ["precious"]


def test_the_api_works_inside_a_running_event_loop(lab, command):
    async def notebook_cell():
        with Workspace() as workspace:
            study = workspace.submit(lab.design(ladder(["groq"])))
            return study.wait()["state"], study.table("calls")

    state, calls = asyncio.run(notebook_cell())
    assert (state, len(calls)) == ("done", 12)
    assert calls["cost_usd"].sum() == pytest.approx(lab.sim.ledger.cost_usd)


def test_a_cancel_just_after_detach_is_not_undone_by_the_background_process(lab, command, monkeypatch):
    started = []
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", lambda words, **_: started.extend(words) or SimpleNamespace(pid=1))
        command("submit", lab.write(ladder(["groq"])), "--yes", "--detach")
    command("cancel", "study")
    command(*started[started.index("batchkit") + 1 :], status=3)
    assert lab.sim.ledger.requests == 0


def test_ctrl_c_at_the_question_is_an_interrupt(lab, command, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True, readline=interrupt))
    command("submit", lab.write(ladder()), status=130)
    assert lab.workspace.studies() == []


def test_a_rehearsals_further_replicates_are_not_copies_of_the_first(command, lab):
    for replicates in (3, 6):
        design = {"name": "more", "models": ["groq/openai/gpt-oss-120b"], "turns": [{"user": "Hello."}]}
        command("submit", lab.write(design | {"replicates": replicates}), "--simulate", "--yes")
    turns = command("export", "more.simulated").stdout.splitlines()
    assert len({json.loads(turn)["reply"] for turn in turns}) == 6
