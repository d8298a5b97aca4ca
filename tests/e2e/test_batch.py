"""BATCH files into PostgreSQL, with hard_delete on as in meltano.yml."""

import fsspec
import pytest

from tests.e2e.copies import live_in_postgres
from tests.e2e.interruptions import numbers_in, watch_writes
from tests.e2e.s3 import BUCKET
from tests.e2e.tables import ENHANCED, add_enhanced, add_every_type, add_things, rebuild_enhanced
from tests.e2e.targets import Postgres
from tests.support import faults
from tests.support.process import run_tap, run_tap_inline


@pytest.mark.parametrize("encoding", ["jsonl", "parquet"])
def test_batches_resume_delete_and_activate(
    share, postgres, target_postgres, target_postgres_with_extras, tmp_path, encoding
):
    program = target_postgres_with_extras if encoding == "parquet" else target_postgres
    copy = Postgres(program, tmp_path, postgres)
    copy.settings["hard_delete"] = True
    batches = {
        "encoding": {"format": encoding, "compression": "none"},
        "storage": {"root": str(tmp_path / "batches")},
        "batch_size": 5,
    }
    settings = {"batch_config": batches, "emit_activate_version_messages": True}
    things = add_things(share, files=3)
    enhanced = add_enhanced(share, "1", "2", "3")
    # From Parquet, the target makes a map a list of pairs, and cuts a double to 15 digits.
    every_type = add_every_type(share, without={"map", "double"} if encoding == "parquet" else ())

    def assert_copied():
        for name, table in {"things": things, ENHANCED: enhanced, "every_type": every_type}.items():
            assert live_in_postgres(postgres, name, table.schema) == table.live_rows()
            assert len(postgres.rows("atlassian", name)) == len(table.live_rows())

    share.inject(faults.status(500), on=faults.download_of(things.files[-1]), skip=1)
    cut_short = run_tap_inline(share.config(**settings, max_retries=0), now=share.clock)
    assert cut_short.exit_code == 1
    copy.load(cut_short, failed=True)
    written = watch_writes(postgres)
    copy.sync(share, **settings)
    assert_copied()
    assert written() == numbers_in(things.files[-1:])

    share.clock.advance(days=1)
    things.put(1, name="edited")
    things.delete(2, 7)
    rebuild_enhanced(enhanced, "2", "4", status="Done")
    copy.sync(share, **settings)
    assert_copied()
    assert list(tmp_path.glob(f"batches/*.{encoding}*"))


def test_batches_travel_through_s3_and_no_log_holds_its_key(
    s3, share, postgres, target_postgres_with_extras, tmp_path
):
    batches = {
        "encoding": {"format": "jsonl", "compression": "gzip"},
        "storage": {"root": f"s3://{BUCKET}/tap", "params": s3},
    }
    copy = Postgres(target_postgres_with_extras, tmp_path, postgres)
    copy.settings |= {"hard_delete": True, "batch_config": batches}
    things = add_things(share)
    things.delete(1)

    run = run_tap(share.config(batch_config=batches), env={"LOGLEVEL": "debug"}).ok()
    loaded = copy.load(run)

    assert live_in_postgres(postgres, "things", things.schema) == things.live_rows()
    urls = [url for message in run.of_type("BATCH") for url in message["manifest"]]
    stored = fsspec.filesystem("s3", **s3).find(f"{BUCKET}/tap")
    assert urls == [f"s3://{path}" for path in stored] != []
    logs = run.stderr + loaded.stderr
    assert [word for word in (s3["key"], s3["secret"], "Signature") if word in logs] == []
