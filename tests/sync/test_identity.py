"""Tables that look like the one that state knows, and copies that are older than their state."""

import copy
from dataclasses import replace

import pytest

from tests.support.share import FaultServer
from tests.support.tables import row
from tests.support.target import Target
from tests.sync.job import ENHANCED, activations, issues, sent


@pytest.fixture
def view(share, enhanced):
    share.serve(ENHANCED, lambda: replace(enhanced.snapshot(), version=0))
    return enhanced


def test_a_view_is_skipped_by_its_files_and_not_by_its_delta_version(job, view):
    job.settings["skip_unchanged_full_tables"] = True
    job.sync()
    assert not job.sync().records()
    view.overwrite(issues(2, 4))
    job.sync()
    job.assert_exact(view, ENHANCED)


def test_a_resumed_read_does_not_mix_two_builds_of_a_view(job, view):
    job.fail_at(view.files[2])
    view.remove("1")
    job.sync()
    job.assert_exact(view, ENHANCED)


def test_format_1_state_still_skips_an_unchanged_table(job, enhanced):
    job.settings["skip_unchanged_full_tables"] = True
    job.sync()
    job.saved(ENHANCED).update(state_format=1, file_list=None, table_address=None)
    assert not job.sync().records()


def test_a_table_recreated_under_its_old_id_is_read_whole(job, table):
    job.sync()
    table.version = -1
    table.overwrite([row(9, table.clock.ago(days=20))])
    assert "the table was recreated" in job.sync().stderr
    job.assert_exact(table)
    table.put(10, stamp=table.clock.ago(days=10))
    assert sent(job.sync()) == [10]


@pytest.mark.parametrize("differs", ["server", "share", "schema"])
def test_another_shares_table_with_the_same_id_is_read_whole(job, table, share, differs):
    job.sync()
    table.overwrite([row(9, table.clock.ago(days=20))])
    share.drop_table("things")
    other = FaultServer()
    with other.running():
        if differs == "server":
            other.serve("things", table.snapshot)
            job.settings["profile"] = other.profile
        else:
            share.serve("things", table.snapshot, **{differs: "another"})
        job.sync()
    job.assert_exact(table)


def test_a_new_token_for_the_same_share_stays_incremental(job, table, share):
    job.sync()
    share.token = "another-token"
    assert sent(job.sync()) == []


@pytest.mark.parametrize("hard_delete", [False, True])
class TestLowestActivation:
    @pytest.fixture(autouse=True)
    def lowest(self, job, hard_delete):
        job.target = Target(hard_delete=hard_delete)

    def test_only_a_read_of_every_row_activates_its_own_version(self, job, table):
        job.fail_at(table.files[2])
        assert activations(job.sync()) == [job.saved()["version"]]
        table.delete(1)
        assert activations(job.sync()) == [1]
        job.assert_exact(table)

    def test_a_restored_copy_loses_only_the_deleted_row(self, job, table):
        job.sync()
        backup = copy.deepcopy(job.target)
        job.sync(full_refresh=True)
        backup.state, job.target = job.target.state, backup
        table.delete(1)
        job.sync()
        assert job.held() == [2, 3]


def test_state_grows_in_step_with_the_tables(job, share):
    sizes = []
    for count in (10, 30):
        for n in range(len(share.tables), count):
            share.add_table(f"table_{n}").put(1)
        lines = job.sync(full_refresh=True, max_parallel_downloads=8).stdout.splitlines()
        sizes.append(sum(len(line) for line in lines if line.startswith('{"type":"STATE"')))
    assert sizes[1] < 3 * sizes[0]
