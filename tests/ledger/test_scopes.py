"""Jobs that load one table and share a ledger folder never delete each other's rows."""

import pytest

from tests.support.logs import logged
from tests.support.share import FaultServer
from tests.support.tables import row, tombstone
from tests.support.target import Target
from tests.sync.job import sent

SCOPES = {
    "sites": lambda site: {"workspace_ids": [site]},
    "filters": lambda site: {
        "stream_maps": {"things": {"__filter__": f"workspace_id == {site!r}"}}
    },
    "a filter's config": lambda site: {
        "stream_maps": {"things": {"__filter__": "workspace_id == config['site']"}},
        "stream_map_config": {"site": site},
    },
}


def sync_into(target, job, **options):
    """Run a job that keeps its own state, and load its rows into a shared target too."""
    run = job.sync(emit_activate_version_messages=False, **options)
    target.load(run)
    return run


@pytest.mark.parametrize("scope", SCOPES.values(), ids=SCOPES)
def test_two_jobs_keep_both_sites(new_job, empty, scope):
    empty.append([row(1, workspace_id="a"), row(2, workspace_id="b"), row(3, workspace_id="b")])
    target, first, second = Target(), new_job(**scope("a")), new_job(**scope("b"))
    sync_into(target, first)
    assert sent(sync_into(target, second)) == [2, 3]
    assert [sent(sync_into(target, job)) for job in (first, second)] == [[], []]
    empty.remove(3)

    assert sent(sync_into(target, first, full_refresh=True)) == [1]
    assert sent(sync_into(target, second, full_refresh=True)) == [2, 3]

    assert target.live_rows("things") == empty.live_rows()


def test_a_filtered_job_sends_no_tombstone_for_the_other_jobs_key(new_job, empty):
    empty.append([tombstone(1, workspace_id="a"), row(1, version=5, workspace_id="a")])
    empty.append([row(2, workspace_id="b")])
    job = new_job(**SCOPES["filters"]("b"), emit_activate_version_messages=False)
    assert sent(job.sync()) == [2]
    empty.delete(2, workspace_id="b")
    assert sent(job.sync()) == [2]


def test_two_jobs_keep_the_rows_of_both_shares(new_job, empty):
    empty.put(1)
    target, first, second = Target(), new_job(), new_job()
    second.share = FaultServer()
    with second.share.running():
        second.share.add_table().put(2, workspace_id="b")
        for job in (first, second) * 2:
            sync_into(target, job)

    assert len(target.live_rows("things")) == 2


def test_a_full_refresh_under_another_scope_says_which_rows_it_leaves(job, empty):
    job.settings["emit_activate_version_messages"] = False
    empty.append([row(1, workspace_id="a"), row(2, workspace_id="b")])
    job.sync()

    run = job.sync(full_refresh=True, workspace_ids=["a"])

    assert "--verify --repair" in logged(run, "WARNING")


def test_a_new_ledger_takes_the_keys_of_the_one_that_state_names_under_any_scope(job, empty):
    empty.append([row(1, workspace_id="a"), row(2, workspace_id="b")])
    job.sync(emit_activate_version_messages=False)
    job.sync(workspace_ids=["a"])
    assert job.held() == [1]


@pytest.mark.parametrize("partition_by", [[], ["workspace_id"]], ids=["in the files", "partitions"])
def test_a_table_with_no_row_of_the_sites_is_named(job, table, share, partition_by):
    share.add_table("asset_object", partition_by=partition_by).put(1, workspace_id="an-assets-id")
    share.add_table("empty")

    warning = logged(job.sync(workspace_ids=["workspace-a"]), "WARNING")

    assert "asset_object: " in warning
    assert "`workspace_ids`" in warning
    assert "things" not in warning
    assert "empty" not in warning
