"""Each reason for a whole read, and the changes that are none."""

import pytest

from tests.support import catalog, faults
from tests.support.logs import logged, refusal
from tests.support.tables import row
from tests.sync.job import ENHANCED, activations, issues, sent

ALL = [1, 2, 3]


def assert_whole(run, reason):
    (line,) = (line for line in run.stderr.splitlines() if "whole read" in line and ", as " in line)
    assert reason in line


def test_a_gap_longer_than_tombstones_last_brings_a_whole_read(job, table, share):
    job.sync()
    table.delete(1)
    share.clock.advance(days=38)
    table.expire_tombstones()
    assert_whole(job.sync(), "max_sync_gap_days")
    assert job.held() == [2, 3]


def test_the_gap_may_be_a_fraction_of_a_day(job, table, share):
    job.settings["max_sync_gap_days"] = 0.5
    job.sync()
    share.clock.advance(hours=12, seconds=-1)
    assert sent(job.sync()) == []
    share.clock.advance(hours=12)
    assert sent(job.sync()) == ALL


def test_a_table_that_is_quiet_for_months_has_no_gap(job, table, share):
    job.settings["full_resync_days"] = 365
    job.sync()
    for _ in range(3):
        share.clock.advance(days=20)
        assert sent(job.sync()) == []


def test_a_standard_bookmark_beyond_the_gap_is_trusted_with_a_warning(job, table, share):
    job.sync()
    job.cut_state_to_the_standard_keys()
    share.clock.advance(days=31)
    run = job.sync()
    assert (sent(run), "only a bookmark" in logged(run, "WARNING")) == ([3], True)


def test_a_whole_read_left_unfinished_for_too_long_starts_again(job, table, share):
    job.fail_at(table.files[2])
    table.delete(1)
    share.clock.advance(days=38)
    table.expire_tombstones()
    assert_whole(job.sync(), "max_sync_gap_days")
    job.assert_exact(table)


def test_failing_increments_do_not_hide_a_gap(job, table, share):
    job.sync()
    table.put(4)
    broken = table.add_file([row(5)])
    table.delete(1)
    share.clock.advance(days=20)
    job.fail_at(broken)
    share.clock.advance(days=20)
    table.expire_tombstones()
    job.sync()
    job.assert_exact(table)


def test_a_weekly_whole_read_repairs_vanished_and_very_late_rows(job, table, share):
    job.sync()
    table.remove(1)
    table.put(4, stamp=share.clock.ago(days=2))
    share.clock.advance(days=6)
    job.sync()
    assert job.held() == ALL
    share.clock.advance(days=1)
    assert_whole(job.sync(), "full_resync_days")
    job.assert_exact(table)
    assert sent(job.sync()) == []


def test_a_recreated_table_is_read_whole(job, table):
    job.sync()
    table.recreate([row(9, table.clock.ago(days=90))])
    assert_whole(job.sync(), "recreated")
    assert job.held() == [9]


@pytest.mark.parametrize("at", [faults.query, faults.data_file])
def test_a_table_recreated_during_the_run_is_read_whole(job, table, share, at):
    job.sync()
    table.put(4)
    share.before(at, lambda: table.recreate([row(9, table.clock.ago(days=90))]))
    job.sync()
    assert job.held() == [9]


def test_a_table_whose_id_flaps_is_not_listed_for_ever(job, table, share):
    job.sync()
    original = table.snapshot()
    table.recreate(table.rows())

    def flap():
        was_hinted = "jsonPredicateHints" in share.requests[-1].json
        share.serve("things", table.snapshot() if was_hinted else original)

    share.serve("things", original)
    share.inject(faults.call(flap), on=faults.query, times=10)
    job.sync()
    assert len(job.queries) == 2


def test_a_changed_key_fails_with_advice_to_drop_the_table(job, table, share):
    job.sync()
    key = ["envelope_fields_resource_ari_value"]
    job.catalog = catalog.set_key(catalog.discover(share.config()), "things", key)
    run = job.tap()
    assert ("Drop the table" in refusal(run), run.stdout) == (True, "")


def test_a_changed_stream_map_is_read_whole(job, table):
    job.sync()
    job.settings["stream_maps"] = {"things": {"name": "'masked'"}}
    assert_whole(job.sync(), "map changed")
    assert [each["name"] for each in job.target.live_rows("things")] == ["masked"] * 3
    assert sent(job.sync()) == []


def test_another_streams_map_changes_nothing(job, table, enhanced):
    job.sync()
    assert sent(job.sync(stream_maps={ENHANCED: {"name": None}})) == []


def test_a_gained_column_brings_a_whole_read(job, table, share):
    job.sync()
    job.catalog = catalog.deselect_column(catalog.discover(share.config()), "things", "name")
    table.put(1, name="changed unseen")
    job.sync()
    job.catalog = None
    assert_whole(job.sync(), "gained name")
    job.assert_exact(table)


def test_a_column_that_a_cached_catalog_missed_is_filled_in_later(job, table, share):
    job.catalog = catalog.discover(share.config())
    job.sync()
    table.add_column("colour")
    table.put(1, colour="red")
    run = job.sync()
    assert "colour" in run.stderr
    assert "--refresh-catalog" in run.stderr
    share.clock.advance(days=1)
    table.put(2)
    job.sync()
    job.catalog = catalog.discover(share.config())
    assert_whole(job.sync(), "gained colour")
    job.assert_exact(table)


def test_only_an_earlier_start_date_brings_a_whole_read(job, table):
    assert sent(job.sync(start_date="2025-03-08")) == [3]
    assert sent(job.sync(start_date="2025-03-09")) == []
    run = job.sync(start_date="2025-03-04")
    assert_whole(run, "start_date")
    assert sent(run) == [2, 3]
    assert sent(job.sync()) == ALL


def test_a_changed_replication_method_is_read_whole(job, table, share):
    job.catalog = catalog.discover(share.config())
    job.catalog = catalog.set_replication_method(job.catalog, "things", "FULL_TABLE")
    job.sync()
    assert job.bookmark is None
    job.catalog = None
    assert_whole(job.sync(), "replication method")


@pytest.mark.parametrize(("value", "reason"), [("2030-01-01", "future"), (None, "removed")])
def test_a_bookmark_that_cannot_be_right_is_not_trusted(job, table, value, reason):
    job.sync()
    stamp = job.bookmark
    job.saved()["replication_key_value"] = value
    assert_whole(job.sync(), reason)
    assert job.bookmark == stamp


def test_rows_that_leave_the_enhanced_table_leave_the_copy(job, enhanced):
    job.sync()
    enhanced.overwrite(issues(2, 4))
    job.sync(start_date="2030-01-01")
    job.assert_exact(enhanced, ENHANCED)
    assert "jsonPredicateHints" not in job.queries[0]


def test_an_unchanged_full_table_is_sent_again_by_default(job, enhanced):
    job.sync()
    assert len(job.sync().records()) == 3


class TestSkipUnchangedFullTables:
    @pytest.fixture(autouse=True)
    def first_run(self, job, enhanced):
        job.settings["skip_unchanged_full_tables"] = True
        job.sync()

    def test_nothing_is_sent_but_the_state(self, job):
        state, run = job.target.state, job.sync()
        assert (run.records(), activations(run), job.downloads) == ([], [], set())
        assert run.state == state

    def test_a_new_table_version_is_read(self, job, enhanced):
        enhanced.overwrite(issues(2))
        job.sync()
        job.assert_exact(enhanced, ENHANCED)

    def test_a_recreated_table_at_the_same_version_is_read(self, job, enhanced):
        version = enhanced.version
        enhanced.recreate(issues(7))
        while enhanced.version < version:
            enhanced.commit()
        job.sync()
        job.assert_exact(enhanced, ENHANCED)

    def test_an_unfinished_read_is_not_skipped(self, job, enhanced):
        enhanced.add_file(issues(4))
        job.fail_at(enhanced.files[-1])
        job.sync()
        job.assert_exact(enhanced, ENHANCED)

    @pytest.mark.parametrize(
        "settings",
        [
            {"full_resync_days": 1},
            {"max_sync_gap_days": 1},
            {"workspace_ids": ["workspace-a"]},
            {"stream_maps": {ENHANCED: {"name": None}}},
        ],
        ids=lambda settings: next(iter(settings)),
    )
    def test_a_reason_for_a_whole_read_comes_first(self, job, share, settings):
        share.clock.advance(days=2)
        assert len(job.sync(**settings).records()) == 3
