"""A copy that cannot be read gives a clear error, and its password reaches no output."""

import subprocess
import sys
import uuid

import duckdb
import pytest

from tests.copy.pipelines import found, tables_of, url_of
from tests.e2e.machine import free_ports
from tests.e2e.tables import add_things
from tests.reports.running import tap
from tests.support.logs import failure
from tests.support.process import run_tap_inline


def refused(share, url):
    share.add_table()
    run = tap(share, "--verify", "--json", copy_url=url)
    assert "s3cr" not in run.stdout + run.stderr
    assert run.json["error"] == failure(run, "--verify")
    return run.json["error"]


@pytest.mark.parametrize(
    "url",
    [
        "mysql://user:s3cr@127.0.0.1:9/db",
        "postgresql://user:a@s3cr@127.0.0.1:9/db",
        "postgresql://user:s3cr/et@127.0.0.1:9/db",
        "postgresql://user:s3cr%zz@127.0.0.1:9/db",
        "postgresql://user:s3cr%00@127.0.0.1:9/db",
        "postgresql://user:s3cr@[::1:9/db",
        "postgresql://127.0.0.1:9/db?password=a&s3cr",
        "postgresql://127.0.0.1:9/db?password=a&s3cr=et",
        "postgresql://user:s3cr%ff@127.0.0.1:9/db",
        "host=127.0.0.1 port=9 password=a s3cr",
        "duckdb://s3cr.duckdb",
        "snowflake://user:s3cr/et@account/db",
        "snowflake://user:a@s3cr@account/db",
        "snowflake://account/db/schema?token=s3cr",
        "snowflake://account/db?token=a&s3cr=et",
        "bigquery://project/s3cr",
        "bigquery://project?credentials_json=s3cr",
    ],
)
def test_malformed_url_is_refused_without_being_quoted(share, url):
    assert "`copy_url` is not a database's URL" in refused(share, url)


def test_no_url_names_the_setting(share):
    assert "Set `copy_url`" in refused(share, None)
    assert "s3cr" not in tap(share, "--verify", copy_url=["s3cr"]).stderr


def test_server_that_is_down_and_database_that_is_unknown_are_named(share, postgres):
    (port,) = free_ports(1)
    down = refused(share, f"postgresql+psycopg://user:s3cr%40t@127.0.0.1:{port}/db")
    unknown = refused(share, f"{url_of(postgres, 'postgres:s3cr')}_typo?sslmode=disable")

    assert "Connection refused" in down
    assert '_typo" does not exist' in unknown


def test_only_verify_connects(share):
    add_things(share)

    assert len(tap(share, copy_url="nowhere").ok().records()) == 5


def test_locked_or_forbidden_table_fails_alone_and_a_reader_needs_only_select(share, pipeline):
    for name in ("forbidden", "locked", "things"):
        add_things(share, name)
    schema, reader = 'the "copy"; --', f"reader_{uuid.uuid4().hex}"
    pipeline.run()
    pipeline.execute(
        f"CREATE USER {reader}",
        f"GRANT USAGE ON SCHEMA atlassian TO {reader}",
        f"GRANT SELECT ON locked, things TO {reader}",
        'ALTER SCHEMA atlassian RENAME TO "the ""copy""; --"',
    )
    with pipeline.database.connect() as holder, holder.transaction():
        holder.execute('LOCK "the ""copy""; --".locked')
        url = url_of(pipeline.database, reader)
        run = pipeline.verify(copy_url=url, copy_schema=schema, request_timeout_seconds=0.5)

    tables = tables_of(run)
    assert run.exit_code == 1
    assert "permission denied for table forbidden" in tables["forbidden"]["error"]
    assert "lock timeout" in tables["locked"]["error"]
    assert (tables["things"]["error"], tables["things"]["rows"]) == (None, 5)


def test_session_cannot_write_and_a_failure_in_mid_table_is_no_result(share, pipeline):
    add_things(share)
    pipeline.run()
    pipeline.execute(
        "ALTER TABLE things RENAME TO stored",
        "CREATE SEQUENCE counter",
        "CREATE VIEW things AS SELECT * FROM stored WHERE nextval('counter') > 0",
    )

    (things,) = pipeline.verify().json["streams"]

    assert "read-only transaction" in things["error"]
    assert things["missing"] is None


def test_with_no_url_the_loaders_variables_name_the_database(share, pipeline):
    add_things(share)
    pipeline.run()
    settings = pipeline.database.settings | {"password": "a b@c/%41&d=e"}
    env = {f"TARGET_POSTGRES_{name.upper()}": str(value) for name, value in settings.items()}

    assert found(run_tap_inline(share.config(), "--verify", "--json", env=env)) == {}


def test_duckdb_file_that_is_absent_or_foreign_is_refused_and_left_alone(share, tmp_path):
    (tmp_path / "text.duckdb").write_text("not a database")

    assert "does not exist" in refused(share, f"duckdb:///{tmp_path}/absent.duckdb")
    assert "not a valid DuckDB" in refused(share, f"duckdb:///{tmp_path}/text.duckdb")
    assert [path.name for path in tmp_path.iterdir()] == ["text.duckdb"]


@pytest.mark.slow
def test_duckdb_file_that_is_being_written_is_refused(share, tmp_path):
    path = tmp_path / "copy.duckdb"
    duckdb.connect(path).close()
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, path], **pipes) as writer:
        writer.stdout.readline()
        error = refused(share, f"duckdb:///{path}")
        writer.communicate(b"\n")

    assert "Could not set lock" in error


@pytest.mark.parametrize(
    ("url", "driver", "extra"),
    [
        ("duckdb:///copy.duckdb", "duckdb", "verify"),
        ("parquet:///copy", "duckdb", "verify"),
        ("postgresql://127.0.0.1:9/db", "adbc_driver_postgresql", "verify"),
        ("snowflake://", "snowflake.connector", "snowflake"),
        ("bigquery://", "google.auth", "bigquery"),
    ],
)
def test_missing_driver_names_the_extra(share, monkeypatch, url, driver, extra):
    for module in [name for name in sys.modules if ".copy.readers." in name]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, driver, None)

    assert f"tap-atlassian-datalake[{extra}]" in refused(share, url)


def test_repair_needs_verify(share):
    run = tap(share, "--repair")

    assert (run.exit_code, run.stdout) == (2, "")
    assert "--repair needs --verify" in run.stderr


def test_nothing_selected_does_not_pass_for_a_proof(share, tmp_path):
    run = tap(share, "--verify", copy_url=f"duckdb:///{tmp_path}/copy.duckdb")

    assert "no stream is selected" in failure(run, "--verify")
