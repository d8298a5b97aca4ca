"""With `check_copy`, one ordinary run mends a PostgreSQL copy, and leaves a sound one alone."""

import shutil

import pyarrow as pa
import pytest

from tests.copy.pipelines import PostgresPipeline, found, where
from tests.copy.test_repair import INVENTED, sent
from tests.e2e.tables import ENHANCED, add_enhanced, add_things, rebuild_enhanced
from tests.support import faults
from tests.support.logs import logged, refusal
from tests.support.rows import row
from tests.sync.job import issues

BACK_UP = "CREATE TABLE backup AS TABLE {0}"
RESTORE = "TRUNCATE {0}; INSERT INTO {0} TABLE backup"


@pytest.fixture
def settings(tmp_path):
    return {
        "check_copy": True,
        "ledger_path": str(tmp_path / "ledger"),
        "emit_activate_version_messages": True,
    }


@pytest.fixture
def pipeline(pipeline, settings):
    pipeline.settings |= settings
    return pipeline


def run_and_count_downloads(pipeline):
    pipeline.share.requests.clear()
    return pipeline.run(), len(pipeline.share.requests_to(faults.data_file))


@pytest.mark.parametrize(
    ("damage", "reason", "resent"),
    [
        ("DROP SCHEMA atlassian CASCADE", "has no table things", [1, 2, 3, 4, 5]),
        ("TRUNCATE things", "lacks 5 of 5 sampled rows", [1, 2, 3, 4, 5]),
        (f"DELETE FROM things {where(2, 4)}", "lacks 2 of 5 sampled rows", [2, 4]),
        ("ALTER TABLE things DROP shard_id", "has lost the column shard_id", [1, 2, 3, 4, 5]),
        ("UPDATE things SET name = NULL", "lacks the changes that were sent last", [1, 2, 3, 4, 5]),
    ],
    ids=["dropped", "emptied", "partly deleted", "a column dropped", "a column emptied"],
)
def test_one_run_mends_the_copy_and_says_so(share, pipeline, damage, reason, resent):
    add_things(share)
    pipeline.settings["run_log"] = True
    pipeline.run()
    pipeline.execute(damage)

    run = pipeline.run()

    assert sorted(int(r["name"].split()[1]) for r in run.records("things")) == resent
    assert reason in logged(run, "WARNING")
    runs = pipeline.database.rows("atlassian", "sync_runs")
    assert [each["mode"] for each in runs if reason in each["reason"]] == ["whole"]
    assert found(pipeline.verify(ledger_ignores=[])) == {}
    assert not logged(pipeline.run(), "WARNING")


def test_rows_that_left_while_the_ledger_was_lost_are_found_in_the_copy(share, pipeline, tmp_path):
    things = add_things(share)
    pipeline.settings["emit_activate_version_messages"] = False
    pipeline.run()
    shutil.rmtree(tmp_path / "ledger")
    things.remove(2)

    unreachable = pipeline.tap(state=pipeline.target.state, copy_url="postgresql://127.0.0.1:1/x")
    for_one_site = pipeline.tap(state=pipeline.target.state, workspace_ids=["workspace-a"])

    for refused in (unreachable, for_one_site):
        assert "its ledger cannot be used" in refusal(refused)
    assert sent(pipeline.run()) == [(1, False), (2, True), (3, False), (4, False), (5, False)]
    assert found(pipeline.verify()) == {}


def test_a_restore_is_seen_when_two_rows_had_swapped_their_values(share, pipeline):
    columns = dict.fromkeys(["issue_id", "workspace_id", "name"], "string")
    table = share.add_table(ENHANCED, columns, metadata_columns=False)
    table.overwrite([*issues(1, name="a"), *issues(2, name="b")])
    pipeline.run()
    pipeline.execute(BACK_UP.format(ENHANCED))
    table.overwrite([*issues(1, name="b"), *issues(2, name="a")])
    pipeline.run()
    pipeline.execute(RESTORE.format(ENHANCED))

    assert len(pipeline.run().records()) == 2
    assert found(pipeline.verify(), ENHANCED) == {}


@pytest.mark.parametrize("change", ["edit", "delete", "insert"])
def test_a_restored_table_is_mended_whatever_it_missed(share, pipeline, change):
    things = add_things(share)
    pipeline.run()
    pipeline.execute(BACK_UP.format("things"))
    {"edit": things.put, "delete": things.delete, "insert": lambda n: things.put(n + 9)}[change](1)
    pipeline.run()
    pipeline.execute(RESTORE.format("things"), INVENTED)

    assert len(pipeline.run().records()) == 2
    assert found(pipeline.verify()) == {}


def test_a_table_that_would_be_skipped_is_checked_too(share, pipeline):
    enhanced = add_enhanced(share, "1", "2", "3")
    pipeline.run()
    pipeline.execute(BACK_UP.format(ENHANCED))
    rebuild_enhanced(enhanced, "1", "2", status="Done")
    pipeline.run()
    pipeline.execute(RESTORE.format(ENHANCED))

    pipeline.run()

    assert found(pipeline.verify(), ENHANCED) == {}


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"start_date": "2025-03-09"},
        {"stream_maps": {"things": {"__filter__": "size > 1", "name": "(name or '').upper()"}}},
        {"stream_maps": {"things": {"id": "int(size)", "__key_properties__": ["id"]}}},
        {"stream_maps": {"*": {"__alias__": "a-b", "name": "md5(name) if name else None"}}},
        {"flattening_enabled": True, "flattening_max_depth": 2},
    ],
    ids=["plain", "start_date", "filter", "key", "alias", "flattening"],
)
def test_a_sound_copy_is_neither_read_nor_sent_again(share, pipeline, shape):
    columns = {
        "name": "string",
        "size": "long",
        "ok": "boolean",
        "day": "date",
        "tags": pa.list_(pa.string()),
    }
    things = share.add_table("things", columns)
    texts = ["", None, 'é "\\\n', "\0"]
    things.add_file([row(0, share.clock.ago(days=9), size=0)])
    things.add_file(
        [
            row(n, name=t, size=n, ok=n > 2, day=share.clock.now.date(), tags=["a"])
            for n, t in enumerate(texts, 1)
        ]
    )
    pipeline.settings |= shape
    pipeline.run()
    things.put(3, name="edited", size=3)
    things.remove(4)
    share.clock.advance(seconds=1)
    assert "check_copy" not in pipeline.run().stderr

    run, downloads = run_and_count_downloads(pipeline)

    assert (run.records(), downloads, logged(run, "WARNING")) == ([], 0, "")


def test_rows_that_start_date_keeps_out_do_not_fail_every_later_check(share, pipeline):
    things = share.add_table()
    things.add_file([row(1, share.clock.ago(days=9)), row(2, share.clock.ago(days=9)), row(3)])
    pipeline.run()
    pipeline.settings["start_date"] = "2025-03-09"
    things.remove(2)
    pipeline.execute("TRUNCATE things")

    assert sent(pipeline.run()) == [(2, True), (3, False)]
    pipeline.run()
    assert "check_copy" not in pipeline.run().stderr


@pytest.mark.parametrize("folder", ["ledger", "another"])
def test_mending_one_sites_rows_leaves_the_other_jobs(share, pipeline, postgres, tmp_path, folder):
    share.add_table().add_file([row(1, workspace_id="a"), row(2, workspace_id="b")])
    other = PostgresPipeline(share, postgres)
    pipeline.settings |= {"emit_activate_version_messages": False, "workspace_ids": ["a"]}
    other.settings = pipeline.settings | {
        "workspace_ids": ["b"],
        "ledger_path": str(tmp_path / folder),
    }
    for job in (pipeline, other):
        share.clock.advance(seconds=1)
        job.run()
    pipeline.execute(f"DELETE FROM things {where(1)}")

    if folder == "ledger":
        assert found(pipeline.verify()) == {"missing": 1}
    assert sent(pipeline.run()) == [(1, False)]


def test_with_no_ledger_a_dropped_table_is_read_whole(share, pipeline):
    add_things(share)
    del pipeline.settings["ledger_path"]
    pipeline.run()
    pipeline.execute("DROP TABLE things")

    pipeline.run()

    assert found(pipeline.verify()) == {}


def test_a_copy_that_cannot_be_reached_brings_one_warning_and_the_run_goes_on(share, pipeline):
    things = add_things(share)
    add_things(share, "others")
    pipeline.run()
    things.put(6)
    pipeline.settings["copy_url"] += "_is_not_there"

    run = pipeline.run()

    assert sent(run) == [(6, False)]
    assert logged(run, "WARNING").count("cannot look at the copy") == 1


def test_every_row_is_sent_if_the_comparison_fails(share, pipeline):
    add_things(share)
    pipeline.settings["max_retries"] = 0
    pipeline.run()
    pipeline.execute(f"DELETE FROM things {where(2)}")
    share.inject(faults.status(500), faults.data_file)

    assert len(pipeline.run().records()) == 5
