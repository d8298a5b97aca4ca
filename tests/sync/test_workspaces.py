"""`workspace_ids`: choosing sites, and mistyping one."""

import pytest

from tests.support import catalog
from tests.support.tables import row
from tests.sync.job import ENHANCED, activations, issues, sent

A, B = "workspace-a", "workspace-b"


@pytest.fixture(params=[(), ("workspace_id",)], ids=["in the files", "as partitions"])
def sites(request, share):
    table = share.add_table(partition_by=request.param)
    old = share.clock.ago(days=3)
    table.append([row(1, old), row(2, old, workspace_id=B), row(3, workspace_id=B)])
    return table


def test_a_site_can_be_added_and_taken_away(job, sites):
    for workspaces, held in [([A], [1]), ([A, B], [1, 2, 3]), ([B], [2, 3]), (None, [1, 2, 3])]:
        job.sync(workspace_ids=workspaces)
        assert job.held() == held


def test_the_order_of_the_ids_is_no_change(job, sites):
    job.sync(workspace_ids=[A, B])
    assert sent(job.sync(workspace_ids=[B, A, B])) == []


def test_other_sites_partitions_are_not_downloaded(job, share):
    table = share.add_table(partition_by=["workspace_id"])
    table.append([row(1), row(2, workspace_id=B)])
    job.sync(workspace_ids=[A])
    assert job.downloads == {table.files[0].id}


def test_a_quiet_site_is_not_taken_for_a_typo(job, sites, share):
    job.settings["workspace_ids"] = [A]
    job.sync()
    sites.put(4, workspace_id=B, stamp=share.clock.advance(days=1))
    assert "match no" not in job.sync().stderr
    sites.delete(1)
    job.sync()
    assert job.target.rows("things") == []


def test_a_typo_fails_the_first_run_and_every_later_one(job, sites):
    for _ in range(2):
        run = job.run(workspace_ids=["a-typo"])
        assert (run.exit_code, sent(run), activations(run)) == (1, [], [])
        assert "`workspace_ids` ['a-typo'] match no row" in run.stderr


def test_a_typo_leaves_the_copy_alone_until_it_is_corrected(job, sites):
    job.sync()
    sites.delete(1)
    for _ in range(2):
        assert job.run(workspace_ids=["a-typo"]).exit_code == 1
        assert job.held() == [1, 2, 3]
    job.sync(workspace_ids=[A, B])
    job.assert_exact(sites)


def test_a_typo_fails_a_run_that_skips_its_unchanged_table(job, enhanced):
    job.settings |= {"workspace_ids": ["a-typo"], "skip_unchanged_full_tables": True}
    assert [job.run().exit_code for _ in range(2)] == [1, 1]


def test_an_id_must_match_a_row_before_anything_is_sent(job, empty):
    job.settings["workspace_ids"] = [A]
    assert job.run().exit_code == 1
    empty.put(1)
    assert sent(job.sync()) == [1]


def test_a_real_site_with_no_row_in_one_table_empties_that_copy(job, sites, enhanced):
    job.sync()
    job.sync(workspace_ids=[B])
    assert (job.held(), job.target.live_rows(ENHANCED)) == ([2, 3], [])


def test_a_site_whose_last_row_leaves_is_not_taken_for_a_typo(job, enhanced):
    job.settings["workspace_ids"] = [A]
    job.sync()
    enhanced.overwrite(issues(9, workspace_id=B))
    job.sync()
    assert job.target.live_rows(ENHANCED) == []


def test_a_site_may_be_in_a_table_that_another_job_takes(job, sites, enhanced, share):
    job.catalog = catalog.deselect_stream(catalog.discover(share.config()), "things")
    assert len(job.sync(workspace_ids=[A, B]).records(ENHANCED)) == 3


def test_a_site_with_only_rows_before_the_start_date_is_real(job, sites):
    assert sent(job.sync(workspace_ids=[A, B], start_date="2025-03-09")) == [3]


def test_an_activation_that_format_1_held_back_is_sent(job, sites):
    job.sync()
    job.target.state["bookmarks"]["things"] |= {"workspace_ids": [A], "workspace_match": False}
    job.sync(workspace_ids=[A])
    assert job.held() == [1]


def test_a_table_without_the_column_is_copied_in_full(job, sites, share):
    share.add_table("plain", metadata_columns=False).add_file([{"name": "kept"}])
    assert len(job.sync(workspace_ids=[A]).records("plain")) == 1


@pytest.mark.parametrize("typo", ["workspace-B", "workspace_b", "b"])
@pytest.mark.parametrize("full_refresh", [False, True])
def test_a_typo_beside_a_good_id_fails_before_any_message(job, sites, typo, full_refresh):
    job.sync(workspace_ids=[A, B])
    run = job.run(workspace_ids=[A, typo], full_refresh=full_refresh)
    assert (run.exit_code, run.stdout) == (1, "")
    assert f"[{typo!r}] match no row" in run.stderr
    assert sent(job.sync(workspace_ids=[A, B])) == []
    assert not job.downloads
