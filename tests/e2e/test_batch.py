"""BATCH files into PostgreSQL, by way of the fast-load environment, which has hard_delete on."""

import pytest
from s3fs import S3FileSystem

from tests.e2e.copies import live_in_postgres
from tests.e2e.interruptions import numbers_in, stop_before_last_file, watch_writes
from tests.e2e.project import POSTGRES, POSTGRES_WITH_EXTRAS, TAP
from tests.e2e.s3 import BUCKET
from tests.e2e.tables import ENHANCED, add_enhanced, add_every_type, add_things, rebuild_enhanced
from tests.support.process import run_tap

FAST_LOAD = "fast-load"
SCHEMA = "atlassian_fast_load"


@pytest.mark.parametrize(
    ("encoding", "loader"), [("jsonl", POSTGRES), ("parquet", POSTGRES_WITH_EXTRAS)]
)
def test_batches_resume_delete_and_activate(project, share, postgres, encoding, loader):
    project.configure(TAP, batch_config_encoding_format=encoding, batch_config_batch_size=5)
    job = {"environment": FAST_LOAD, "loader": loader}
    things = add_things(share, files=3)
    enhanced = add_enhanced(share, "1", "2", "3")
    # From Parquet, the target makes a map a list of pairs, and cuts a double to 15 digits.
    every_type = add_every_type(share, without={"map", "double"} if encoding == "parquet" else ())

    def assert_copied():
        for name, table in {"things": things, ENHANCED: enhanced, "every_type": every_type}.items():
            assert live_in_postgres(postgres, name, table.schema, SCHEMA) == table.live_rows()
            assert len(postgres.rows(SCHEMA, name)) == len(table.live_rows())

    stop_before_last_file(project, share, postgres, things, schema=SCHEMA, **job)
    written = watch_writes(postgres, SCHEMA)
    project.run(**job)
    assert_copied()
    assert written() == numbers_in(things.files[-1:])

    share.clock.advance(days=1)
    things.put(1, name="edited")
    things.delete(2, 7)
    rebuild_enhanced(enhanced, "2", "4", status="Done")
    project.run(**job)
    assert_copied()
    assert list(project.root.glob(f"output/batches/*.{encoding}*"))


def test_fast_load_stores_what_production_does_in_tables_of_its_own(project, share, postgres):
    add_every_type(share).delete(4)

    project.run()
    project.run(environment=FAST_LOAD)

    def stored(schema):
        columns = postgres.query(
            "SELECT column_name, udt_name, numeric_precision, numeric_scale"
            f" FROM information_schema.columns WHERE table_schema = '{schema}' ORDER BY 1"
        )
        shared = [f'"{c["column_name"]}"' for c in columns if c["column_name"][:5] != "_sdc_"]
        rows = f"SELECT ROW({', '.join(shared)})::text FROM {schema}.every_type ORDER BY 1"
        return columns, postgres.query(rows)

    columns, rows = stored(SCHEMA)
    assert len(rows) == 3
    assert (columns, rows) == stored("atlassian")


def test_batches_travel_through_s3(s3, project, share, postgres):
    storage = {"root": f"s3://{BUCKET}/tap", "params": s3}
    project.configure(TAP, **{f"batch_config_storage_{k}": v for k, v in storage.items()})
    project.configure(TAP, batch_config_encoding_compression="gzip")
    project.configure(POSTGRES, batch_config={"encoding": {"format": "jsonl"}, "storage": storage})
    things = add_things(share)
    things.delete(1)

    run = project.run(environment=FAST_LOAD, loader=POSTGRES_WITH_EXTRAS)

    assert live_in_postgres(postgres, "things", things.schema, SCHEMA) == things.live_rows()
    assert S3FileSystem(**s3).find(f"{BUCKET}/tap")
    assert not (project.root / "output" / "batches").exists()
    assert s3["secret"] not in run.stderr


def test_debug_log_holds_no_s3_key_or_signature(s3, share):
    add_things(share)
    storage = {"root": f"s3://{BUCKET}/debug", "params": s3}
    config = share.config(batch_config={"encoding": {"format": "jsonl"}, "storage": storage})

    run = run_tap(config, env={"LOGLEVEL": "debug", "AWS_EC2_METADATA_DISABLED": "true"}).ok()

    assert run.of_type("BATCH")
    assert [word for word in (s3["key"], s3["secret"], "Signature") if word in run.stderr] == []
