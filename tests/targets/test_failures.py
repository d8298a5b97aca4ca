"""A load that fails says why, and its STATE never passes rows that were not committed."""

import dataclasses
import json
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tap_atlassian_datalake.targets.postgres import writer
from tap_atlassian_datalake.targets.postgres.target import TargetPostgresArrow
from tests.e2e.machine import free_ports
from tests.targets.loading import Copy, batch, record, schema, state

LOADER = Path(sys.executable).with_name("target-postgres-arrow")
BLOCKED = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


def overwrite_text(path):
    path.write_bytes(path.read_bytes().replace(b"private", b"\xff" * 7))


@pytest.mark.parametrize(
    ("ids", "harm", "message"),
    [
        ([2], Path.unlink, "is missing"),
        ([2], lambda path: path.write_bytes(b""), "is damaged"),
        ([2], lambda path: path.write_bytes(path.read_bytes()[:-20]), "is damaged"),
        ([2], overwrite_text, "is damaged"),
        ([None], Path.touch, 'null value in column "id"'),
        (["1,5"], Path.touch, "text that is no number"),
    ],
    ids=["missing", "empty", "cut short", "overwritten", "null key", "no number"],
)
def test_bad_file_ends_the_load_at_the_state_before_it(
    postgres, tmp_path, caplog, monkeypatch, ids, harm, message
):
    # The SDK prints STATE every five minutes, and here after every file.
    monkeypatch.setattr(TargetPostgresArrow, "_MAX_RECORD_AGE_IN_MINUTES", 0)
    copy = Copy(postgres, "copy")
    good = batch(tmp_path / "good", id=[1], name=["a"])
    bad = batch(tmp_path / "bad", id=ids, name=["private"])
    harm(tmp_path / "bad")

    run = copy.load(schema(id="number"), state(0), good, state(1), bad, state(2))

    assert run.exit_code == 1
    assert message in caplog.messages[-1]
    assert caplog.messages[-1].startswith("things: ")
    assert "private" not in caplog.text
    assert copy.state == {"number": 0}
    assert copy.rows() == [(1, "a")]
    assert [path.name for path in tmp_path.iterdir()] == ([] if harm is Path.unlink else ["bad"])


def test_unreachable_server_is_named_without_its_password(postgres, caplog):
    (port,) = free_ports(1)

    run = Copy(postgres, "copy", port=port, password="hunter2").load(schema(), state(1))

    assert (run.exit_code, run.stdout) == (1, "")
    assert "PostgreSQL is not available" in caplog.messages[-1]
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("interruption", "exit_code", "message"),
    [
        ("lost connection", 1, "things: PostgreSQL is not available"),
        (signal.SIGTERM, 143, "Stopped by SIGTERM"),
        (signal.SIGKILL, -9, ""),
    ],
)
def test_load_cut_in_mid_file_commits_none_of_it(
    postgres, tmp_path, interruption, exit_code, message
):
    copy = Copy(postgres, "copy")
    copy.load(schema()).ok()
    (tmp_path / "target.json").write_text(json.dumps(copy.settings))
    first = batch(tmp_path / "1", id=[1], name=["a"])
    second = batch(tmp_path / "2", id=[2, 3], name=["b", "c"])
    messages = tmp_path / "messages"
    messages.write_text("\n".join(map(json.dumps, [schema(), first, second, state(1)])))
    command = [LOADER, "--config", tmp_path / "target.json", "--input", messages]

    with postgres.connect() as other, other.transaction(force_rollback=True):
        # The loader has to wait to learn whether this key is taken.
        other.execute("INSERT INTO copy.things (id) VALUES (3)")
        loader = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        while not postgres.query(f"SELECT pid {BLOCKED}"):
            assert loader.poll() is None, loader.stderr.read()
            time.sleep(0.05)
        if interruption == "lost connection":
            postgres.query(f"SELECT pg_terminate_backend(pid) {BLOCKED}")
        else:
            loader.send_signal(interruption)
        stdout, stderr = loader.communicate(timeout=60)

    assert (loader.returncode, stdout) == (exit_code, "")
    assert message in stderr
    assert "Traceback" not in stderr
    assert copy.rows() == [(1, "a")]
    copy.load(schema(), second).ok()
    assert copy.rows() == [(1, "a"), (2, "b"), (3, "c")]


def test_load_cut_between_its_connections_is_mended_by_the_next(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_LEAST_BYTES_TO_SPLIT", 0)
    copy, rows = Copy(postgres, "copy"), {"id": [1, 2, 3, 4], "name": list("abcd")}
    copy.load(schema()).ok()

    def cut_the_waiting_connection():
        while not postgres.query(f"SELECT pg_terminate_backend(pid) {BLOCKED}"):
            time.sleep(0.05)

    with postgres.connect() as other, other.transaction(force_rollback=True):
        other.execute("INSERT INTO copy.things (id) VALUES (4)")
        threading.Thread(target=cut_the_waiting_connection, daemon=True).start()
        run = copy.load(schema(), batch(tmp_path / "1", **rows), state(1))

    assert (run.exit_code, run.stdout) == (1, "")
    assert copy.rows() == [(1, "a"), (2, "b")]
    copy.load(schema(), batch(tmp_path / "2", **rows)).ok()
    assert copy.rows() == list(zip(*rows.values(), strict=True))


@pytest.mark.parametrize("name", ["x" * 72, "名" * 22])
def test_name_that_is_too_long_is_named(postgres, caplog, name):
    run = Copy(postgres, "copy").load(schema(**{name: "string"}))

    assert run.exit_code == 1
    assert f"things: `{name}` is longer than the 63 bytes" in caplog.messages[-1]


@pytest.mark.parametrize("as_batch", [True, False])
@pytest.mark.parametrize(("encoding", "exit_code"), [("SQL_ASCII", 0), ("LATIN1", 1)])
def test_database_in_another_encoding_loads_or_is_named(
    postgres, tmp_path, caplog, encoding, exit_code, as_batch
):
    database = dataclasses.replace(postgres, name=f"{postgres.name}_2")
    postgres.query(f"CREATE DATABASE {database.name} ENCODING '{encoding}' TEMPLATE template0")
    row = batch(tmp_path / "1", id=[1], name=["名"]) if as_batch else record(id=1, name="名")

    run = Copy(database, "copy").load(schema(), row)

    assert run.exit_code == exit_code
    if exit_code:
        assert "Create it with `ENCODING 'UTF8'`" in caplog.messages[-1]
    else:
        stored = database.query("SELECT name::bytea FROM copy.things")
        assert stored == [{"name": "名".encode()}]


@pytest.mark.parametrize("query", ["", "?sslmode=prefer", "?sslmode=disable"])
def test_ssl_enable_beside_a_url_sends_no_row_in_clear(postgres, caplog, query):
    url = f"postgresql://postgres@127.0.0.1:{postgres.port}/{postgres.name}{query}"
    copy = Copy(postgres, "copy", sqlalchemy_url=url, ssl_enable=True, ssl_mode="require")

    assert copy.load(schema()).exit_code == 1
    assert "server does not support SSL" in caplog.messages[-1]


def as_role(postgres, *grants):
    """A loader whose role has these privileges on the database, and no others."""
    role = f"role_{postgres.name}"
    postgres.query(f"REVOKE ALL ON DATABASE {postgres.name} FROM PUBLIC")
    postgres.query(f"CREATE USER {role}")
    postgres.query(f"GRANT {', '.join(grants)} ON DATABASE {postgres.name} TO {role}")
    return Copy(postgres, "copy", user=role)


@pytest.mark.parametrize(
    ("grants", "exit_code"), [(["CREATE", "TEMPORARY"], 0), (["CREATE"], 1), (["TEMPORARY"], 1)]
)
def test_missing_privilege_is_named(postgres, tmp_path, caplog, grants, exit_code):
    copy = as_role(postgres, "CONNECT", *grants)
    files = [batch(tmp_path / name, id=[1], name=[name]) for name in "ab"]

    run = copy.load(schema(), *files)

    assert run.exit_code == exit_code
    assert ("needs CONNECT, CREATE and TEMPORARY" in caplog.text) == bool(exit_code)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("statement_timeout = '1s'", "Raise `statement_timeout`"),
        ("lock_timeout = '50ms'", "Another session was using the table"),
        ("default_transaction_read_only = on", "is read-only"),
    ],
)
def test_server_that_gives_up_is_not_called_unavailable(
    postgres, tmp_path, caplog, setting, message
):
    copy = Copy(postgres, "copy")
    copy.load(schema()).ok()

    with postgres.connect() as other, other.transaction(force_rollback=True):
        other.execute("INSERT INTO copy.things (id) VALUES (1)")
        postgres.query(f"ALTER DATABASE {postgres.name} SET {setting}")
        run = copy.load(schema(), batch(tmp_path / "1", id=[1], name=["a"]))

    assert run.exit_code == 1
    assert message in caplog.messages[-1]


def test_key_that_is_too_long_for_an_index_is_named(postgres, tmp_path, caplog):
    key = random.Random(0).randbytes(2500).hex()

    run = Copy(postgres, "copy").load(schema(id="string"), batch(tmp_path / "1", id=[key]))

    assert run.exit_code == 1
    assert "Choose a shorter key" in caplog.messages[-1]
    assert key[:20] not in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE copy.things DROP CONSTRAINT things_pkey, ADD PRIMARY KEY (id) DEFERRABLE",
        "ALTER TABLE copy.things ADD UNIQUE (id) DEFERRABLE INITIALLY DEFERRED",
        "CREATE RULE announce AS ON UPDATE TO copy.things DO ALSO NOTIFY changed",
        (
            "ALTER TABLE copy.things ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
            "CREATE POLICY every_row ON copy.things USING (true)"
        ),
    ],
    ids=["deferrable key", "deferrable constraint", "rule", "row security"],
)
def test_table_that_copy_cannot_load_is_loaded_row_by_row(postgres, tmp_path, caplog, change):
    copy = as_role(postgres, "CONNECT", "CREATE", "TEMPORARY")
    copy.load(schema()).ok()
    postgres.query(change)
    first = batch(tmp_path / "1", id=[1, 2], name=["a", "b"])
    second = batch(tmp_path / "2", id=[2, 3], name=["changed", "c"])

    copy.load(schema(), first, second).ok()

    assert copy.rows() == [(1, "a"), (2, "changed"), (3, "c")]
    assert "loaded row by row" in caplog.text
