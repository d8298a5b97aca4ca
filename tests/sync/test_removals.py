"""`max_removal_percent`, with a ledger and without."""

import pytest

from tests.support.logs import logged
from tests.support.tables import row
from tests.sync.job import ENHANCED, issues


@pytest.fixture(autouse=True, params=[False, True], ids=["no ledger", "ledger"])
def either_ledger(request, job, tmp_path):
    job.settings["ledger_path"] = str(tmp_path) if request.param else None
    job.settings["emit_activate_version_messages"] = True


def refusal(job, **settings):
    run = job.run(**settings)
    assert (run.exit_code, run.records(), run.of_type("ACTIVATE_VERSION")) == (1, [], [])
    return logged(run, "ERROR")


def test_rows_that_left_fail_the_table_until_the_limit_allows_them(job, enhanced):
    enhanced.overwrite(issues(*range(10)))
    job.sync()
    enhanced.overwrite(issues(*range(7), name="edited"))
    for _ in range(2):
        assert "would remove 3 of its 10 live rows" in refusal(job, max_removal_percent=29)
    assert len(job.target.live_rows(ENHANCED)) == 10
    assert logged(job.sync(max_removal_percent=30), "WARNING") == ""
    job.assert_exact(enhanced, ENHANCED)


def test_tombstones_fail_the_table_before_the_first_is_sent(job, empty):
    empty.append([row(n) for n in range(10)])
    job.sync()
    for n in range(6):
        empty.delete(n)
    assert "would remove 6 of its 10" in refusal(job, max_removal_percent=50)
    assert len(job.held()) == 10
    job.sync()
    empty.compact()
    job.sync(max_removal_percent=0)


def test_a_filter_that_refuses_too_much_fails_the_table(job, enhanced):
    job.sync()
    maps = {ENHANCED: {"__filter__": "issue_id == '1'"}}
    assert "would remove 2 of its 3" in refusal(job, max_removal_percent=50, stream_maps=maps)


def test_a_resumed_read_counts_the_files_that_it_skips(job, enhanced):
    job.sync()
    enhanced.add_file(issues(4))
    job.fail_at(enhanced.files[-1])
    assert logged(job.sync(max_removal_percent=0), "WARNING") == ""


def test_the_limit_holds_on_the_run_that_starts_a_ledger(job, enhanced, tmp_path):
    job.sync()
    enhanced.overwrite([])
    new = {"ledger_path": str(tmp_path / "new")}
    assert "would remove 3 of its 3" in refusal(job, max_removal_percent=10, **new)


def test_a_full_refresh_is_limited_by_the_ledgers_live_rows_alone(job, table, tmp_path):
    job.settings |= {"ledger_path": str(tmp_path)}
    job.sync()
    table.delete(1, 2)
    job.sync()
    job.sync(full_refresh=True, max_removal_percent=0)
    table.remove(3)
    assert "would remove 1 of its 1" in refusal(job, full_refresh=True, max_removal_percent=50)
