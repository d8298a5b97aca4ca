"""`workspace_ids`: choosing sites, and mistyping one."""

import pytest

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


def test_a_typo_is_noticed_once_an_empty_table_has_rows(job, empty):
    job.settings["workspace_ids"] = ["a-typo"]
    job.sync()
    empty.put(1)
    assert job.run().exit_code == 1


def test_a_site_with_no_row_in_one_table_only_warns(job, sites, enhanced):
    job.sync()
    run = job.sync(workspace_ids=[B])
    assert f"{ENHANCED}: `workspace_ids` match none of its rows" in run.stderr
    assert [message["stream"] for message in run.of_type("ACTIVATE_VERSION")] == ["things"]
    job.assert_exact(enhanced, ENHANCED)


def test_the_held_back_activation_follows_the_sites_first_row(job, table, enhanced):
    job.sync()
    enhanced.add_file(issues(9, workspace_id=B))
    job.settings["workspace_ids"] = [B]
    job.sync()
    table.put(4, workspace_id=B)
    job.sync()
    assert job.held() == [4]


def test_a_table_without_the_column_is_copied_in_full(job, sites, share):
    share.add_table("plain", metadata_columns=False).add_file([{"name": "kept"}])
    assert len(job.sync(workspace_ids=[A]).records("plain")) == 1


def test_a_typo_beside_a_good_id_is_named_when_the_ids_change(job, sites):
    assert "match no" not in job.sync(workspace_ids=[A, B]).stderr
    assert "['a-typo'] match no row" in job.sync(workspace_ids=[A, "a-typo"]).stderr
    job.sync(workspace_ids=[A, B])
    job.assert_exact(sites)
    assert "match no" not in job.sync(workspace_ids=[A, B]).stderr
