"""Tombstones, versions, and when a version may be activated."""

import pytest

from tap_atlassian_datalake.demo.envelope import STAMP, TOMBSTONE
from tests.support.tables import NOW, number, row, tombstone
from tests.support.target import DELETED_AT, TABLE_VERSION, read_batch_file
from tests.sync.job import activations, sent

NOT_REMOVED = "marked but not removed"


@pytest.mark.usefixtures("either_output")
@pytest.mark.parametrize("by", ["rewrite", "vector", "inline"])
def test_a_deleted_row_is_removed(job, table, by):
    job.sync()
    table.delete(1, by=by)
    job.sync()
    assert list(map(number, job.target.rows("things"))) == [2, 3]


def test_a_tombstone_is_marked_with_its_stamp_and_erases_the_content(job, table):
    job.target.hard_delete = False
    job.sync()
    table.delete(1, stamp=NOW)
    (message,) = job.sync().of_type("RECORD")
    assert message.get("version") is None
    stored = job.target.rows("things")[0]
    assert (stored[DELETED_AT], stored["name"]) == ("2025-03-10T12:00:00.000000+00:00", None)


def test_a_tombstone_with_no_stamp_is_still_marked(job, empty):
    empty.add_file([tombstone(1) | {STAMP: None}])
    (record,) = job.sync().records()
    assert record[DELETED_AT] == "2025-03-10T12:00:01.000000+00:00"


def test_a_null_tombstone_flag_is_live(job, empty):
    empty.add_file([row(1) | {TOMBSTONE: None}, tombstone(2)])
    job.sync()
    assert job.held() == [1]


@pytest.mark.parametrize("hard_delete", [True, False])
def test_a_deleted_entity_comes_back(job, table, hard_delete):
    job.target.hard_delete = hard_delete
    job.sync()
    table.delete(1)
    job.sync()
    table.put(1, name="again")
    job.sync()
    job.assert_exact(table)


def test_a_whole_read_activates_a_version_from_the_clock_after_its_last_row(job, table, share):
    run = job.sync()
    version = int(share.clock.now.timestamp() * 1000)
    sequence = [(m["type"], m["version"]) for m in run.messages if "version" in m]
    assert sequence == [("RECORD", version)] * 3 + [("ACTIVATE_VERSION", version)]
    assert job.saved()["version"] == version


def test_a_new_version_passes_the_last_even_if_the_clock_went_back(job, table, share):
    (first,) = activations(job.sync())
    share.clock.advance(minutes=-30)
    table.recreate()
    assert activations(job.sync()) == [first + 1]


def test_later_runs_keep_the_version_and_activate_the_lowest_only_after_tombstones(job, table):
    (version,) = activations(job.sync())
    table.put(4)
    run = job.sync()
    assert ([m["version"] for m in run.of_type("RECORD")], activations(run)) == ([version], [])
    table.delete(1)
    assert activations(job.sync()) == [1]
    assert activations(job.sync()) == []


def test_tombstones_of_a_failed_run_are_activated_by_the_next(job, table):
    job.sync()
    table.delete(1)
    failed = job.fail_at(table.add_file([row(4)]))
    assert (sent(failed), activations(failed)) == ([1], [])
    assert sent(job.sync()) == [4]
    assert len(job.target.rows("things")) == 3


def test_a_tombstone_from_half_a_file_is_activated_even_if_it_has_left_the_share(job, table):
    job.sync()
    table.upsert(tombstone(1), row(4))
    messages = job.tap().messages
    first = [message["type"] for message in messages].index("RECORD")
    job.target.load(messages[: first + 1])
    table.remove(1)
    job.sync()
    assert list(map(number, job.target.rows("things"))) == [2, 3, 4]


def test_lost_state_with_a_start_date_deletes_no_live_row(job, table):
    job.sync()
    job.target.state = None
    job.settings["start_date"] = "2025-03-09"
    run = job.sync()
    assert NOT_REMOVED in run.stderr
    assert run.of_type("RECORD")[0]["version"]
    table.delete(3)
    assert activations(run) == activations(job.sync()) == []
    job.assert_exact(table)


def test_a_start_date_added_later_stops_activation_at_the_next_whole_read(job, table, share):
    job.sync()
    job.settings["start_date"] = "2025-03-09"
    table.delete(3)
    assert activations(job.sync())
    share.clock.advance(days=31)
    assert not activations(job.sync())
    job.assert_exact(table)


def test_state_without_a_version_marks_deletes_and_never_activates(job, table):
    job.sync()
    job.cut_state_to_the_standard_keys()
    for n in (1, 2):
        table.delete(n)
        run = job.sync()
        assert activations(run) == []
        assert NOT_REMOVED in run.stderr
        job.assert_exact(table)


@pytest.mark.usefixtures("either_output")
def test_turning_activation_off_and_on_again_deletes_no_live_row(job, table, share):
    job.sync()
    table.put(1, name="second")
    table.delete(2)
    assert activations(job.sync(emit_activate_version_messages=False)) == []
    assert job.target.rows("things")[0][TABLE_VERSION] is None
    assert job.saved()["version"] is None
    table.put(3, stamp=share.clock.advance(days=1))
    job.sync(emit_activate_version_messages=False)
    assert "whole read" in job.sync().stderr
    job.assert_exact(table)
    assert len(job.target.rows("things")) == 2


def test_state_forgets_the_version_before_a_row_goes_without_one(job, table):
    job.sync()
    table.put(1)
    run = job.tap(emit_activate_version_messages=False)
    state, record = run.messages[0], run.of_type("RECORD")[0]
    assert state["value"]["bookmarks"]["things"]["version"] is None
    assert record.get("version") is None


def test_in_batch_files_only_live_rows_carry_the_version(job, table, tmp_path):
    table.delete(3)
    batches = {"encoding": {"format": "jsonl"}, "storage": {"root": str(tmp_path)}}
    run = job.sync(batch_config=batches)
    (batch,), (version,) = run.of_type("BATCH"), activations(run)
    rows = read_batch_file(batch["manifest"][0], batch["encoding"])
    assert [each[TABLE_VERSION] for each in rows] == [version, version, None]


def test_a_stream_map_keeps_deletes_and_activation_follows_its_alias(job, table):
    stream_map = {"__alias__": "renamed", "name": "name.upper()", "__filter__": "name > ''"}
    job.settings["stream_maps"] = {"things": stream_map}
    job.sync()
    table.delete(1)
    job.sync()
    assert list(map(number, job.target.rows("renamed"))) == [2, 3]


def test_a_row_that_stops_passing_a_filter_stays_until_a_whole_read(job, table):
    job.settings["stream_maps"] = {"things": {"__filter__": "name == 'first'"}}
    job.sync()
    table.put(1, name="second")
    job.sync()
    assert job.held() == [1, 2, 3]
    job.sync(full_refresh=True)
    assert job.held() == [2, 3]
