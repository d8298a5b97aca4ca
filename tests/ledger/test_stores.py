"""A ledger in each kind of store, reached as a user reaches it."""

import asyncio
import io
import os
import random
import stat
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from tap_atlassian_datalake.errors import OutputError
from tap_atlassian_datalake.sync.ledger.folder import Folder
from tap_atlassian_datalake.sync.ledger.stores.postgres import PART_BYTES, PostgresStore
from tests.copy.pipelines import url_of
from tests.e2e.machine import free_ports
from tests.ledger.stores import azure_store, gcs_store, postgres_store, s3_store  # noqa: F401
from tests.ledger.test_changes import changes
from tests.support import faults
from tests.support.logs import logged
from tests.sync.job import ENHANCED, issues

AZURE = pytest.param("azure_store", marks=pytest.mark.extended)
GCS = pytest.param("gcs_store", marks=pytest.mark.extended)
STORES = ["postgres_store", "s3_store", AZURE, GCS]


@pytest.fixture
def store(request, job, name, monkeypatch):
    store = request.getfixturevalue(name)
    job.settings["ledger_path"] = store.path
    monkeypatch.setenv("LOGLEVEL", "debug")
    # As in a new process, no client keeps the variables of an earlier run.
    monkeypatch.setattr(fsspec.AbstractFileSystem, "cachable", False)
    return store


def every_file(ledger_path, stream=ENHANCED):
    return Folder(ledger_path, stream).list_files(lambda _: True)


def refusal(run):
    assert (run.exit_code, run.records()) == (1, [])
    assert "`ledger_path`" in logged(run, "ERROR")
    assert "s3cr" not in run.stdout + run.stderr
    return logged(run, "ERROR")


@pytest.mark.parametrize("name", STORES)
def test_changes_deletes_and_lost_state(job, enhanced, store):
    job.sync()
    enhanced.overwrite([*issues(1, 4), *issues(2, name="edited")])
    job.target.load(job.tap().ok(), keep_state=False)
    enhanced.overwrite(issues(1, 2))

    run = job.sync()

    assert changes(run) == (["2"], ["3", "4"])
    job.assert_exact(enhanced, ENHANCED)
    assert not job.sync().records()
    assert [word for word in (store.secret, "Signature") if word in run.stderr] == []
    (files,) = every_file(store.path).values()
    assert sorted(name.partition(".")[2] for name in files) == ["", "files", "sorted.parquet"]


@pytest.mark.parametrize("name", STORES)
def test_large_and_empty_files_are_kept_apart_from_another_streams(store):
    content = random.Random(0).randbytes(6 * PART_BYTES + 1)
    folder = Folder(store.path, "things")
    Folder(store.path, "things_2").write("a/other", io.BytesIO(b"other"))
    for name, written in {"a/large": content, "a/empty": b"", "ab/small": b"x"}.items():
        folder.write(name, io.BytesIO(b"an earlier try"))
        folder.write(name, io.BytesIO(written))

    listed = {ledger: sorted(files) for ledger, files in every_file(store.path, "things").items()}
    assert listed == {"a": ["empty", "large"], "ab": ["small"]}
    with folder.open("a/large") as large, folder.open("a/empty") as empty:
        for start, size in [(0, 4), (PART_BYTES - 1, PART_BYTES + 2), (len(content) - 3, 9)]:
            large.seek(start)
            assert large.read(size) == content[start : start + size]
        assert (large.read(1), large.seek(0, os.SEEK_END)) == (b"", len(content))
        assert empty.read() == b""

    folder.remove("a", ["large", "empty", "absent"])
    # SeaweedFS goes on listing an empty folder.
    assert {"a": []} | every_file(store.path, "things") == {"a": [], "ab": ["small"]}
    with pytest.raises(FileNotFoundError), folder.open("a/large"):
        pass


@pytest.mark.parametrize("name", STORES)
def test_outage_fails_before_any_row_and_keeps_the_ledger(job, enhanced, store, monkeypatch):
    job.sync()
    enhanced.overwrite(issues(1, 2))
    address = os.environ[store.address_variable].replace(str(store.port), str(free_ports(1)[0]))
    sleep = asyncio.sleep

    with monkeypatch.context() as outage:
        outage.setenv(store.address_variable, address)
        # The clients wait a minute or so between their retries.
        outage.setattr(asyncio, "sleep", lambda _: sleep(0))
        assert "cannot list the ledger" in refusal(job.run())

    assert changes(job.sync()) == ([], ["3"])


@pytest.mark.parametrize("name", ["postgres_store", "s3_store", AZURE])
def test_refused_login_fails_before_any_row_and_keeps_the_ledger(job, enhanced, store, monkeypatch):
    job.sync()
    enhanced.overwrite(issues(1, 2))

    with monkeypatch.context() as wrong:
        for variable, value in os.environ.items():
            if store.secret in value:
                wrong.setenv(variable, value.replace(store.secret, "s3crets0"))
        # The test server asks for no password.
        wrong.setenv("TARGET_POSTGRES_USER", "stranger")
        assert "cannot list the ledger" in refusal(job.run())

    assert changes(job.sync()) == ([], ["3"])


# SeaweedFS creates a bucket on the first write.
@pytest.mark.parametrize("name", [AZURE, GCS])
def test_missing_bucket_fails_before_any_row(job, enhanced, store):
    assert "the ledger" in refusal(job.run(ledger_path=store.path.replace("://", "://no-")))


@pytest.mark.parametrize(
    ("path", "package", "extra"),
    [
        ("s3://bucket/ledger", "s3fs", "s3"),
        ("gs://bucket/ledger", "gcsfs", "gcs"),
        ("az://container/ledger", "adlfs", "azure"),
        ("postgresql://", "psycopg", "verify"),
    ],
)
def test_missing_client_names_the_extra(job, enhanced, monkeypatch, path, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, PostgresStore.__module__)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, path.partition(":")[0], False)  # noqa: SLF001

    assert f"tap-atlassian-datalake[{extra}]" in refusal(job.run(ledger_path=path))


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("s3://key:s3cr/et@bucket/ledger", "holds a login"),
        ("az://container/ledger?sig=s3cr", "holds a login"),
        ("postgresql://user:s3cr/et@127.0.0.1:9/db", "is not a database's URL"),
        ("postgresql://user:a@s3cr@127.0.0.1:9/db", "is not a database's URL"),
        ("postgresql:/user:s3cr@127.0.0.1:9/db", "is not a database's URL"),
        ("postgresql://?schema=my-ledger", "letters, digits and underscores"),
        ("postgresql://", "neither `copy_url` nor"),
        ("postgressql://user:s3cr@127.0.0.1:9/db", "Protocol not known"),
    ],
)
def test_malformed_path_is_refused_without_being_quoted(job, enhanced, path, cause):
    assert cause in refusal(job.run(ledger_path=path))


def test_url_names_another_database_and_schema_and_plan_creates_nothing(job, enhanced, postgres):
    url = url_of(postgres, "postgres:s3cret").replace("postgresql:", "postgresql+psycopg:")
    job.settings["ledger_path"] = f"{url}?schema=My_ledger&sslmode=disable"
    tables = "SELECT schemaname FROM pg_tables WHERE tablename = 'files'"

    job.tap("--plan").ok()
    assert not postgres.query(tables)
    run = job.sync()

    assert postgres.query(tables) == [{"schemaname": "My_ledger"}]
    assert "s3cr" not in run.stdout + run.stderr


def test_copy_url_names_the_copys_database(postgres):
    Folder("postgresql://", "things", url_of(postgres)).write("a/file", io.BytesIO(b"x"))

    assert [row["content"] for row in postgres.rows("atlassian_ledger", "files")] == [b"x"]


def test_role_needs_only_a_schema_of_its_own(job, enhanced, postgres):
    role = f"loader_{uuid.uuid4().hex}"
    postgres.query(f"CREATE USER {role}")
    job.settings["ledger_path"] = url_of(postgres, role)
    assert "permission denied for database" in refusal(job.run())

    postgres.query(f"CREATE SCHEMA atlassian_ledger AUTHORIZATION {role}")
    job.sync()

    postgres.query(f"REVOKE USAGE ON SCHEMA atlassian_ledger FROM {role}")
    assert "cannot list the ledger" in refusal(job.run())


def test_run_goes_on_after_the_server_ends_its_idle_connection(job, share, enhanced, postgres):
    ended = []
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    end = f"SELECT pg_terminate_backend(pid) {others}"
    share.before(faults.data_file, lambda: ended.extend(postgres.query(end)))

    job.sync(ledger_path=url_of(postgres))

    assert ended
    job.assert_exact(enhanced, ENHANCED)


def test_workers_may_create_the_table_at_once(postgres):
    login = {"host": "127.0.0.1", "port": postgres.port, "user": "postgres"}
    stores = [PostgresStore(login | {"dbname": postgres.name}, "ledger") for _ in range(8)]

    with ThreadPoolExecutor(len(stores)) as pool:
        list(pool.map(lambda n: stores[n].write(f"things/a/{n}", io.BytesIO()), range(8)))

    assert len(stores[0].files("things/a")) == 8


def test_write_that_fails_half_way_leaves_no_file_in_postgres(postgres):
    class Unreadable(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise OSError("the disk failed")
            return super().read(size)

    with pytest.raises(OutputError, match="the disk failed"):
        Folder(url_of(postgres), ENHANCED).write("a/file", Unreadable(bytes(PART_BYTES + 1)))

    assert every_file(url_of(postgres)) == {}


@pytest.mark.parametrize(
    ("parent", "modes"), [(0o755, {0o700, 0o600}), (0o2775, {0o2770, 0o660})], ids=["own", "shared"]
)
def test_local_ledger_is_closed_to_other_users(job, enhanced, folder, parent, modes):
    folder.parent.chmod(parent)

    job.sync()

    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.rglob("*"))} == modes
