import re
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import MetaData, exc, inspect, text
from sqlalchemy.schema import CreateIndex, CreateTable

from batchkit import InputError, StoreError
from batchkit.store import upgrading
from batchkit.store.columns import AnyText
from batchkit.store.database import Store
from batchkit.store.tables import metadata
from batchkit.store.tables.creating import VERSION_TABLE
from tests.lab import ladder
from tests.servers import free_port

MANUAL = (Path(__file__).parents[2] / "docs" / "store.md").read_text()


def test_a_program_keeps_its_own_sqlite_adapters_and_the_store_does_not_use_them(lab):
    program = """if True:
        import sqlite3, sys
        sqlite3.register_adapter(bool, str)
        import batchkit
        batchkit.Workspace().submit(sys.argv[1])
        print(*sqlite3.connect(":memory:").execute("SELECT ?, ?, ?", (True, None, b"x")).fetchone())
    """
    command = [sys.executable, "-c", program, lab.write(ladder())]
    assert subprocess.check_output(command, env=lab.process_environment(), text=True) == "True None b'x'\n"
    with lab.store.read() as tx:
        assert tx.all(text("SELECT DISTINCT wanted FROM calls")) == [(1,)]


def test_the_migrations_give_the_schema(each_lab):
    with each_lab.store.read() as tx:
        context = MigrationContext.configure(tx.connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def schema_of(connection):
    """Each table's columns in order, its keys, checks and indexes as SQL; then the views, and the format."""
    found = MetaData()
    found.reflect(connection)
    schema = []
    for table in found.tables.values():
        lines = str(CreateTable(table).compile(connection)).replace(", \n", "\n").split("\n")
        indexes = [str(CreateIndex(index).compile(connection)) for index in table.indexes]
        schema += [f"{table.name}: {part}" for part in [table.columns.keys(), *lines, *indexes]]
    inspector = inspect(connection)
    schema += [inspector.get_view_definition(name) for name in inspector.get_view_names()]
    return {*schema, *connection.execute(text(f"SELECT * FROM {VERSION_TABLE}")).scalars()}


def test_a_new_file_is_made_just_as_the_migrations_would_make_it(lab):
    with lab.store.write() as tx:
        new = schema_of(tx.connection)
        tx.run(text("DROP VIEW turns"))
        tx.run(text(f"DROP TABLE {VERSION_TABLE}"))
        metadata.drop_all(tx.connection)
        upgrading.upgrade(tx.connection)
        assert schema_of(tx.connection) == new


def test_the_manual_names_every_table_and_its_queries_run(each_lab):
    assert [name for name in metadata.tables if f"`{name}`" not in MANUAL] == []
    study = each_lab.run(ladder(["groq"], factors={"tone": ["warm", "curt"]}, name="quickstart"))
    with each_lab.store.read() as tx:
        turns, costs = (tx.all(text(query)) for query in re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL))
    exported = [(row["conversation"], row["turn"], row["user"], row["reply"]) for row in each_lab.rows(study)]
    assert list(map(tuple, turns)) == sorted(exported)
    assert costs[0][1] == pytest.approx(each_lab.sim.ledger.cost_usd)


def test_the_database_refuses_a_sent_call_with_no_batch(each_lab):
    each_lab.submit(ladder())
    with pytest.raises(exc.IntegrityError), each_lab.store.write() as tx:
        tx.run(text("UPDATE calls SET state = 'sent'"))


def test_a_store_from_a_newer_version_is_left_alone(each_lab):
    with each_lab.store.write() as tx:
        tx.run(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer batchkit"):
        Store(each_lab.settings.database_url)


def test_another_programs_tables_are_left_alone(tmp_path):
    with sqlite3.connect(tmp_path / "other.db") as other:
        other.execute("CREATE TABLE calls (who TEXT)")
    with pytest.raises(InputError, match="`calls` that is not batchkit's"):
        Store(f"sqlite:///{tmp_path / 'other.db'}")


def test_a_new_file_can_be_opened_by_many_at_once(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        stores = list(pool.map(Store, [f"sqlite:///{tmp_path / 'new' / 'store.db'}"] * 6))
    with stores[0].read() as tx:
        assert tx.scalar(text(f"SELECT count(*) FROM {VERSION_TABLE}")) == 1


def test_an_unusable_database_is_named_without_its_password(tmp_path):
    with pytest.raises(StoreError, match=r"postgresql.*lab:\*\*\*@127") as refusal:
        Store(f"postgresql://lab:secret@127.0.0.1:{free_port()}/studies")
    assert "secret" not in str(refusal.value)
    (tmp_path / "notes.db").write_text("These are notes, not a database. " * 20)
    with pytest.raises(StoreError, match="not a database"):
        Store(f"sqlite:///{tmp_path / 'notes.db'}")


@pytest.mark.parametrize("url", ["store.db", "mysql://host/name", "sqlite://"])
def test_an_address_that_cannot_keep_a_study_is_refused(url):
    with pytest.raises(InputError, match="BATCHKIT_DATABASE_URL"):
        Store(url)


@settings(derandomize=True)
@given(st.text("\0\ufdd001a"))
def test_any_text_survives_a_column_that_cannot_hold_nul(value):
    stored = AnyText().process_bind_param(value, None)
    assert "\0" not in stored
    assert AnyText().process_result_value(stored, None) == value


def test_a_new_store_and_its_side_files_are_its_owners_alone(tmp_path):
    store = Store(f"sqlite:///{tmp_path / 'new' / 'inner' / 'store.db'}")
    modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")}
    assert modes == {"new": 0o700, "inner": 0o700, "store.db": 0o600, "store.db-wal": 0o600, "store.db-shm": 0o600}
    store.close()
    (tmp_path / "new" / "inner" / "store.db").chmod(0o660)
    Store(f"sqlite:///{tmp_path / 'new' / 'inner' / 'store.db'}").close()
    assert (tmp_path / "new" / "inner" / "store.db").stat().st_mode & 0o777 == 0o660


@pytest.mark.parametrize("change", [-7200, 7200])
def test_postgresql_keeps_the_servers_time_when_the_local_clock_is_changed(postgres, monkeypatch, change):
    store, true_time = Store(postgres.new_database()), time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + change)
    assert store.now() == pytest.approx(true_time(), abs=60)
    monkeypatch.setattr(time, "time", true_time)
    with store.write() as tx:
        assert tx.now == pytest.approx(true_time(), abs=60)
    store.close()


def test_between_writes_waits_for_an_open_write_and_holds_back_the_next(each_lab):
    store, events = each_lab.store, []
    writing, may_end = threading.Event(), threading.Event()

    def write(name):
        with store.write():
            writing.set()
            may_end.wait(30)
            events.append(name)

    with ThreadPoolExecutor(2) as pool:
        pool.submit(write, "first")
        assert writing.wait(30)
        threading.Timer(0.1, may_end.set).start()
        with store.between_writes():
            events.append("entered")
            second = pool.submit(write, "second")
            wait([second], 0.2)
            events.append("leaving")
    assert events == ["first", "entered", "leaving", "second"]
