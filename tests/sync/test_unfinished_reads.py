"""Reads that fail, are cut short, or lose their snapshot."""

import copy

import pytest

from tests.support import catalog, faults
from tests.support.tables import row
from tests.sync.job import ENHANCED, activations, issues, sent


def versions(run):
    return {message.get("version") for message in run.of_type("RECORD")}


def test_a_first_load_resumes_at_the_next_file_under_its_version(job, table):
    failed = job.fail_at(table.files[2])
    assert (sent(failed), activations(failed), job.bookmark) == ([1, 2], [], None)
    run = job.sync()
    assert sent(run) == [3]
    assert versions(failed) == versions(run) == set(activations(run))
    job.assert_exact(table)


def test_a_resumed_read_takes_in_what_changed_meanwhile(job, table):
    job.fail_at(table.files[2])
    table.delete(1)
    table.put(2, name="second")
    job.sync()
    job.assert_exact(table)


def test_an_unfinished_read_keeps_its_own_bound(job, table):
    job.sync()
    table.put(4)
    late = table.add_file([row(5, table.clock.ago(hours=5))])
    job.fail_at(late)
    assert sent(job.sync(lookback_minutes=0)) == [5]


def test_a_full_resync_longer_than_its_period_still_finishes(job, table, share):
    job.settings["full_resync_days"] = 1
    job.fail_at(table.files[2])
    share.clock.advance(days=2)
    assert sent(job.sync()) == [3]


def test_planning_again_skips_the_files_that_were_sent(job, table, share):
    share.before(faults.download_of(table.files[2]), lambda: table.put(3, name="second"), nth=2)
    assert sent(job.sync()) == [1, 2, 3]
    job.assert_exact(table)


def test_a_file_that_stays_listed_and_missing_fails_the_table(job, table, share):
    share.always(faults.status(404), on=faults.download_of(table.files[1]))
    run = job.run()
    assert (run.exit_code, sent(run), activations(run)) == (1, [], [])
    assert "max_retries" in run.stderr


def test_a_full_refresh_that_dies_midway_is_finished_from_the_merged_state(job, table):
    job.sync()
    table.remove(2)
    job.fail_at(table.files[1], full_refresh=True)
    assert job.held() == [1, 2, 3]
    assert sent(job.sync()) == [3]
    job.assert_exact(table)


def test_a_full_refresh_merged_over_an_unfinished_read_leaves_none_of_it(job, table):
    job.fail_at(table.files[2], start_date="2025-03-04")
    run = job.sync(full_refresh=True)
    assert job.target.state == run.state


def test_a_full_table_resumes_on_the_same_table_version(job, enhanced):
    job.fail_at(enhanced.files[2])
    assert [record["issue_id"] for record in job.sync().records()] == ["3"]
    job.assert_exact(enhanced, ENHANCED)


def test_a_full_table_starts_again_if_it_changed_between_runs(job, enhanced):
    failed = job.fail_at(enhanced.files[2])
    enhanced.remove("1")
    run = job.sync()
    assert min(activations(run)) > max(versions(failed))
    job.assert_exact(enhanced, ENHANCED)


@pytest.mark.parametrize(("nth", "exit_code"), [(2, 0), (5, 1)], ids=["keys", "rows"])
def test_the_enhanced_table_may_be_rebuilt_during_its_read(job, enhanced, share, nth, exit_code):
    share.before(faults.data_file, lambda: enhanced.overwrite(issues(2, 4, name="new")), nth=nth)
    assert job.run().exit_code == exit_code
    if exit_code:
        job.sync()
    job.assert_exact(enhanced, ENHANCED)


class TestAStreamWithNoKey:
    @pytest.fixture(autouse=True)
    def no_key(self, job, table, share):
        job.catalog = catalog.set_key(catalog.discover(share.config()), "things", [])

    def test_new_rows_are_appended(self, job, table):
        job.sync()
        table.put(4)
        job.sync()
        assert job.held() == [1, 2, 3, 4]

    def test_it_never_resumes(self, job, table):
        job.fail_at(table.files[2], key_reads=0)
        assert sent(job.sync()) == [1, 2, 3]
        assert job.held() == [1, 2, 3]

    def test_a_kill_after_the_first_row_does_not_double_it(self, job, table):
        job.sync()
        table.append([row(4), row(5)])
        messages = job.tap().messages
        first = [message["type"] for message in messages].index("RECORD")
        job.target.load(messages[: first + 1])
        job.sync()
        assert job.held() == [1, 2, 3, 4, 5]

    def test_a_file_that_moves_before_any_row_is_sent_costs_no_reload(self, job, table, share):
        job.sync()
        table.put(4)
        share.before(faults.data_file, lambda: table.put(4, name="second"))
        assert sent(job.sync()) == [4]


@pytest.mark.slow
@pytest.mark.usefixtures("either_output")
@pytest.mark.parametrize("read", ["first", "increment", "full refresh"])
def test_a_run_may_be_cut_after_any_message(job, table, read):
    """So STATE is never ahead of the rows, or of the activation, that it covers."""
    if read != "first":
        job.sync()
    table.delete(1)
    table.append([row(4), row(5), row(6)])
    table.put(7)
    full_refresh = read == "full refresh"
    messages, before = job.tap(full_refresh=full_refresh).ok().messages, job.target
    for cut in range(1, len(messages) + 1):
        job.target = copy.deepcopy(before)
        job.target.load(messages[:cut], merge_state=full_refresh)
        assert read == "first" or {2, 3} <= set(job.held())
        job.sync()
        job.assert_exact(table)
        assert len(job.target.rows("things")) == 6
