"""The readers for Snowflake and BigQuery, on tables that the real loaders wrote to emulators."""

import os
from datetime import datetime, timedelta, timezone

import pytest
import yaml

from tests.conformance.pipeline import SOURCES
from tests.copy.pipelines import found, numbers, tables_of, where
from tests.copy.test_lookups import KEYS
from tests.copy.test_values import add_tables
from tests.copy.warehouses import ProcessPipeline
from tests.e2e.machine import free_ports
from tests.e2e.packages import REPOSITORY, install
from tests.e2e.tables import add_things
from tests.emulators.environments import installed
from tests.emulators.servers import LOOPBACK_ONLY
from tests.support.rows import ari, number, row

pytestmark = pytest.mark.extended

KEY = "workspace_id, envelope_fields_resource_ari_value"


def setups_loader(once, name):
    """The patched loader that a set-up installs from GitHub, built from the local sources."""
    setup = yaml.safe_load((REPOSITORY / "loaders" / f"{name}.yml").read_text())
    (loader,) = setup["plugins"]["loaders"]
    words = loader["pip_url"].replace("https://github.com", os.environ[SOURCES]).split()
    requirements = [REPOSITORY / word if word == "loaders/patches" else word for word in words]
    return installed(once, *requirements) / loader["executable"]


@pytest.fixture
def installed_tap(once, wheel, share):
    # An installed tap reads the real time.
    share.clock.now = datetime.now(timezone.utc) - timedelta(hours=1)
    extras = f"{wheel}[bigquery,snowflake,verify]"
    return once.make("tap-for-warehouses", lambda f: install(f, extras)) / "tap-atlassian-datalake"


@pytest.fixture
def snowflake(share, tmp_path, once, installed_tap, snowflake_emulator):
    loader = installed(once, "meltanolabs-target-snowflake==0.20.4") / "target-snowflake"
    database = snowflake_emulator.create_database()
    login = {"account": "tests", "user": "tests", "password": "s3cret", "database": database}
    variables = {f"TARGET_SNOWFLAKE_{name.upper()}": value for name, value in login.items()}
    pipeline = ProcessPipeline(
        share,
        tmp_path,
        (installed_tap, loader),
        login | {"default_target_schema": "atlassian"},
        snowflake_emulator.environment | variables,
        copy_url="snowflake://",
        target_load_method="upsert",
    )
    pipeline.query = lambda *sql: snowflake_emulator.query(f"USE DATABASE {database}", *sql)
    pipeline.schema, pipeline.things, pipeline.unloadable = "atlassian", "THINGS", []
    return pipeline


@pytest.fixture
def bigquery(share, tmp_path, once, installed_tap, bigquery_emulator):
    # PyPI's release is old, but it gives the same types as the set-up's loader, except to arrays.
    if has_source := SOURCES in os.environ:
        loader = setups_loader(once, "bigquery")
    else:
        release = ("z3-target-bigquery==0.7.2", "setuptools<80", "protobuf<6")
        loader = installed(once, *release) / "target-bigquery"
    project, dataset = bigquery_emulator.project, bigquery_emulator.create_dataset()
    loading = {"method": "batch_job", "schema_resolver_version": 2}
    loading |= dict.fromkeys(("denormalized", "upsert", "dedupe_before_upsert"), True)
    pipeline = ProcessPipeline(
        share,
        tmp_path,
        (installed_tap, loader),
        {"project": project, "dataset": dataset, **loading},
        bigquery_emulator.environment,
        copy_url=f"bigquery://{project}",
        copy_schema=dataset,
        target_load_method="upsert",
    )
    pipeline.query, pipeline.schema = bigquery_emulator.query, dataset
    # bqemulator cannot create a RECORD with a member named `at`.
    pipeline.things, pipeline.unloadable = "things", ["struct"]
    if has_source:
        # The source makes an integer of a whole double, and fails on one that exceeds 64 bits.
        pipeline.unloadable += ["float", "double", "doubles"]
    else:
        # PyPI's release makes REPEATED columns, in which BigQuery refuses a null.
        pipeline.unloadable += ["array", "doubles", "flags"]
    return pipeline


@pytest.fixture(params=["snowflake", "bigquery"])
def warehouse(request):
    return request.getfixturevalue(request.param)


def sent(run):
    return sorted(
        (number(record), record["_sdc_deleted_at"] is not None) for record in run.records("things")
    )


def test_copy_of_every_type_passes_and_damage_is_repaired(share, warehouse):
    add_tables(share, without=warehouse.unloadable)
    add_things(share).delete(5)
    warehouse.run()
    things, every_type = (f"{warehouse.schema}.{name}" for name in ("things", "every_type"))
    exact = warehouse.verify()
    assert [table["rows"] for table in exact.json["streams"]] == [1, 4, 4], exact.stdout
    assert exact.exit_code == 0, exact.stdout
    assert not any(table["copy_only_columns"] for table in exact.json["streams"])

    warehouse.query(
        f"DELETE FROM {things} {where(1)}",
        f"UPDATE {things} SET name = NULL {where(2)}",
        f"INSERT INTO {things} ({KEY}) VALUES ('workspace-a', '{ari(99)}')",
        f"UPDATE {every_type} SET long = 9007199254740992 {where(3)}",
    )
    damaged = warehouse.verify("--repair")

    assert found(damaged, warehouse.things) == {"missing": 1, "extra": 1, "different": 1}
    assert [table["columns"] for table in damaged.json["streams"]] == [[], ["long"], ["name"]]
    assert sent(warehouse.run()) == [(1, False), (2, False), (99, True)]
    warehouse.verify().ok()


def test_large_result_is_compared_to_its_last_row(share, warehouse):
    # Snowflake sends this many rows in chunks, and BigQuery sends them by its Storage API.
    last = 31_000
    share.add_table("things").add_file([row(n, share.clock.now) for n in range(1, last + 1)])
    warehouse.run()
    warehouse.query(f"UPDATE {warehouse.schema}.things SET name = 'changed' {where(last)}")

    run = warehouse.verify()

    assert found(run, warehouse.things) == {"different": 1}
    assert numbers(run, "different", warehouse.things) == [last]


def test_check_copy_finds_keys_of_every_type_and_resends_a_lost_row(share, warehouse):
    # BigQuery cannot partition by a float, so its loader cannot have one in a key.
    keys = {kind: values for kind, values in KEYS.items() if kind not in {"float", "double"}}
    names = [f"k{position}" for position in range(len(keys))]
    rows = [dict(zip(names, key, strict=True)) for key in zip(*keys.values(), strict=True)]
    things = share.add_table("things", dict(zip(names, keys, strict=True)))
    things.add_file([row(n, share.clock.now, **key) for n, key in enumerate(rows, 1)])
    warehouse.settings["stream_maps"] = {"things": {"__key_properties__": names}}
    warehouse.run()

    sound = warehouse.tap(check_copy=True).ok()
    warehouse.query(f"DELETE FROM {warehouse.schema}.things {where(2)}")
    damaged = warehouse.tap(check_copy=True).ok()

    assert (sent(sound), "check_copy" in sound.stderr) == ([], False), sound.stderr
    assert "lacks 1 of 3 sampled rows" in damaged.stderr
    assert sent(damaged) == [(2, False)]


def test_check_copy_reads_no_text_but_the_key_from_bigquery(share, bigquery):
    add_things(share)
    bigquery.run()
    things = f"{bigquery.schema}.things"

    bigquery.query(f"UPDATE {things} SET name = 'unread' {where(4)}")
    unread = bigquery.tap(check_copy=True).ok()
    bigquery.query(f"UPDATE {things} SET envelope_fields_version = -1 {where(5)}")
    restored = bigquery.tap(check_copy=True).ok()

    assert (sent(unread), sent(restored)) == ([], [(4, False), (5, False)])


def test_append_only_copy_is_read_by_each_keys_newest_row(share, warehouse):
    add_things(share)
    warehouse.settings["target_load_method"] = "append-only"
    warehouse.run()
    things = f"{warehouse.schema}.things"
    warehouse.query(
        # Unlike Snowflake, fakesnow enforces a primary key.
        f"CREATE TABLE {things}_loaded AS SELECT * FROM {things}",
        f"DROP TABLE {things}",
        f"CREATE TABLE {things} AS SELECT * FROM {things}_loaded",
        f"INSERT INTO {things} ({KEY}, name, _sdc_extracted_at) "
        f"VALUES ('workspace-a', '{ari(1)}', 'older', '2001-01-01')",
        f"INSERT INTO {things} ({KEY}, _sdc_deleted_at, _sdc_extracted_at) "
        f"VALUES ('workspace-a', '{ari(2)}', '2101-01-01', '2101-01-01')",
    )

    run = warehouse.verify()
    view = warehouse.tap("--views").ok().stdout
    live = warehouse.query(view, f"SELECT name FROM {things}_live ORDER BY name")

    assert found(run, warehouse.things) == {"missing": 1}
    assert numbers(run, "missing", warehouse.things) == [2]
    assert [name for record in live for name in record.values()] == [
        f"thing {n}" for n in (1, 3, 4, 5)
    ]


def test_snowflake_login_that_fails_is_explained_without_its_secrets(share, snowflake):
    add_things(share)
    down = {"FAKESNOW_PORT": str(free_ports(1)[0])}
    url = "snowflake://me:s3cret@tests"

    runs = {
        "cannot connect": snowflake.verify(copy_url=url, env=down, request_timeout_seconds=1),
        "deserialize": snowflake.verify(env={"TARGET_SNOWFLAKE_PRIVATE_KEY": "s3cret00"}),
    }

    for cause, run in runs.items():
        assert cause in run.json["error"]
        assert "s3cr" not in run.stdout + run.stderr


def test_bigquery_login_that_fails_is_explained_without_its_secrets(share, bigquery):
    add_things(share)
    down = {"BQEMULATOR_PORT": str(free_ports(1)[0])}
    no_key = {"TARGET_BIGQUERY_CREDENTIALS_JSON": '{"private_key": "s3cret"}'}

    runs = {
        "Connection refused": bigquery.verify(env=down, request_timeout_seconds=1),
        "missing fields": bigquery.verify(env=no_key),
    }

    for cause, run in runs.items():
        assert cause in run.json["error"]
        assert "s3cr" not in run.stdout + run.stderr


def test_missing_table_counts_as_missing_rows(share, warehouse):
    add_things(share)

    run = warehouse.verify()

    assert found(run, warehouse.things) == {"missing": 5}
    assert "not in the copy" in tables_of(run)[warehouse.things]["notes"][0]


def test_files_of_the_real_parquet_loader_pass(share, tmp_path, once, installed_tap):
    loader = setups_loader(once, "parquet")
    folder = tmp_path / "copy"
    settings = {"destination_path": str(folder), "add_record_metadata": True}
    programs = (installed_tap, loader)
    url = f"parquet:///{folder}"
    pipeline = ProcessPipeline(share, tmp_path, programs, settings, LOOPBACK_ONLY, copy_url=url)
    add_tables(share)
    things = add_things(share)
    pipeline.run()
    things.put(1, name="edited")
    things.delete(2)
    pipeline.run()

    run = pipeline.verify()

    assert run.exit_code == 0, run.stdout
    assert [table["rows"] for table in run.json["streams"]] == [1, 4, 4]


# PyPI lacks this loader, so the test exists only when its source is given.
test_files_of_the_real_parquet_loader_pass.__test__ = SOURCES in os.environ
