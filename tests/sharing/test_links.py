"""Links that expire, and files that go, during a read."""

import time
import types
from dataclasses import replace

import pytest

from tap_atlassian_datalake.atlassian import ENHANCED_TABLE
from tap_atlassian_datalake.delta import reader
from tap_atlassian_datalake.sharing import links
from tests.sharing.checks import add_files, assert_copies, assert_no_secrets, sync
from tests.support import faults
from tests.support.logs import failure
from tests.support.tables import number, row
from tests.support.target import Target


@pytest.fixture(params=["refresh-token", "no-refresh-token"])
def has_token(request, share):
    if request.param == "no-refresh-token":
        share.always(faults.no_refresh_tokens, faults.query)
    return request.param == "refresh-token"


def renewals(share):
    """For each query after the first, whether it bore a refresh token."""
    return ["refreshToken" in query.json for query in share.requests_to(faults.query)[1:]]


def test_links_that_expire_again_and_again_are_renewed(share, has_token):
    table = add_files(share, files=8)
    for nth in (2, 4, 6, 8):
        share.before(faults.data_file, share.expire_links, nth=nth)
    run = assert_copies(share, table, max_parallel_downloads=1, max_retries=0)
    assert len(run.records()) == 16
    assert renewals(share) == [has_token] * 4


def test_parallel_downloads_share_one_renewal(share, has_token):
    table = add_files(share, files=8)
    share.before(faults.data_file, share.expire_links)
    assert_copies(share, table)
    assert renewals(share) == [has_token]


def test_400_also_means_an_expired_link(share, table):
    share.inject(faults.status(400), faults.data_file)
    assert_copies(share, table, max_retries=0)
    assert renewals(share) == [True]


def test_link_to_a_deletion_vector_is_renewed(share, table, has_token):
    table.remove(2, by="vector")
    share.before(faults.deletion_vector, share.expire_links)
    assert_copies(share, table, max_retries=0)
    assert len(share.requests_to(faults.deletion_vector)) == 2


def test_link_is_renewed_between_the_ranges_of_a_large_file(share, has_token, monkeypatch):
    monkeypatch.setattr(reader, "_SMALL_FILE_BYTES", 100_000)
    table = share.add_table()
    table.add_file([row(n, name=f"{n:05000}") for n in range(100)], compression="none")
    share.before(faults.data_file, share.expire_links, nth=2)
    assert_copies(share, table, max_retries=0)
    assert all("range" in each.headers for each in share.requests_to(faults.data_file))
    assert renewals(share) == [has_token]


def test_one_download_may_outlive_many_links(share):
    # With no key, the file is downloaded only once.
    table = share.add_table(metadata_columns=False)
    table.add_file([{"name": f"{n:080000}"} for n in range(100)], compression="none")

    def break_and_expire(request, respond):
        reply = respond(request)
        if reply.status == 403:
            return reply
        share.expire_links()
        return faults.short_body(request, lambda _: reply)

    share.inject(break_and_expire, faults.data_file, times=8)
    assert_copies(share, table, max_retries=0)
    assert len(renewals(share)) == 4


def test_refused_refresh_token_gives_way_to_a_new_query(share, table):
    refuse_refresh_tokens(share)
    share.before(faults.data_file, share.expire_links)
    assert_copies(share, table)
    assert renewals(share) == [True, False]


@pytest.fixture
def past_half_life(share, monkeypatch):
    """Move the tap's time 40 minutes on during the first download. Links last an hour."""
    clock = types.SimpleNamespace(time=time.time)
    monkeypatch.setattr(links, "time", clock)
    share.before(faults.data_file, lambda: setattr(clock, "time", lambda: time.time() + 2400))


@pytest.mark.usefixtures("past_half_life")
def test_links_are_renewed_before_they_and_their_refresh_token_expire(share, table):
    assert_copies(share, table, max_parallel_downloads=1)
    assert renewals(share) == [True]
    assert len(share.requests_to(faults.data_file)) == 2 * 3


@pytest.mark.usefixtures("past_half_life")
def test_api_outage_does_not_fail_a_read_whose_links_still_work(share, table):
    outage = share.inject(faults.status(503), faults.query, times=None, skip=1)
    assert_copies(share, table, max_parallel_downloads=1, max_retries=0)
    assert outage.hits


def refuse_refresh_tokens(share):
    share.always(faults.status(400), lambda r: faults.query(r) and "refreshToken" in r.json)


def numbers(run):
    return sorted(map(number, run.records()))


@pytest.mark.usefixtures("past_half_life")
@pytest.mark.parametrize("name", ["things", ENHANCED_TABLE], ids=["incremental", "full table"])
@pytest.mark.parametrize("change", ["append", "overwrite"])
def test_early_renewal_keeps_working_links_when_the_table_has_changed(share, name, change):
    table = add_files(share, name, vacuum=False)
    refuse_refresh_tokens(share)
    share.before(faults.data_file, lambda: getattr(table, change)([row(9)]))
    run = sync(share, max_parallel_downloads=1).ok()
    assert numbers(run) == [0, 1, 2, 3, 4, 5]
    assert renewals(share) == [True, False]


@pytest.mark.usefixtures("past_half_life")
def test_kept_links_that_expire_bring_a_new_plan(share):
    table = add_files(share, ENHANCED_TABLE, vacuum=False)
    refuse_refresh_tokens(share)
    share.before(faults.data_file, lambda: table.overwrite([row(9)]))
    share.before(faults.data_file, share.expire_links, nth=3)
    target = Target(hard_delete=True)
    sync(share, target, max_parallel_downloads=1).ok()
    assert target.live_rows(ENHANCED_TABLE) == table.live_rows()


def test_full_table_read_goes_on_with_new_links_while_all_its_files_are_listed(share):
    table = add_files(share, ENHANCED_TABLE)
    refuse_refresh_tokens(share)
    share.before(faults.data_file, lambda: table.append([row(9)]))
    share.before(faults.data_file, share.expire_links, nth=2)
    assert numbers(sync(share, max_parallel_downloads=1).ok()) == [0, 1, 2, 3, 4, 5]


def test_full_table_read_is_planned_again_when_files_change_and_the_delta_version_stays(share):
    table = add_files(share, ENHANCED_TABLE)
    share.serve(ENHANCED_TABLE, lambda: replace(table.snapshot(), version=0))
    refuse_refresh_tokens(share)

    def rebuild_the_delivered_file():
        table.remove(0)
        share.expire_links()

    share.before(faults.data_file, rebuild_the_delivered_file, nth=2)
    run = sync(share, max_parallel_downloads=1).ok()
    assert "a file left the table during the read" in run.stderr
    target = Target(hard_delete=True)
    target.load(run)
    assert target.live_rows(ENHANCED_TABLE) == table.live_rows()


def test_storage_that_refuses_fresh_links_fails_the_table_and_names_the_host(share, table):
    share.always(faults.status(403), faults.storage)
    run = sync(share)
    line = failure(run, "things")
    assert "403 (FORBIDDEN) after its link was renewed" in line
    assert f"may reach {share.origin.removeprefix('http://')}." in line
    assert len(renewals(share)) == 2
    assert_no_secrets(share, run)


def test_table_that_changes_while_its_links_expire_ends_exact(share, has_token):
    table = add_files(share, files=5)

    def change():
        share.clock.advance(seconds=1)
        table.delete(0, 9)
        table.put(7, name="seven")
        share.expire_links()

    share.before(faults.data_file, change, nth=3)
    assert_copies(share, table, max_parallel_downloads=1)


def test_file_that_is_gone_brings_a_new_plan_without_the_delivered_files(share):
    table = add_files(share, files=4)
    share.before(faults.download_of(table.files[2]), lambda: table.remove(5))
    run = assert_copies(share, table, max_parallel_downloads=1)
    assert sorted(map(number, run.records())) == [0, 1, 2, 3, 4, 6, 7]


@pytest.mark.parametrize("retries", [0, 5])
def test_compaction_during_a_read_loses_nothing(share, table, retries):
    share.before(faults.data_file, table.compact, nth=2)
    assert_copies(share, table, max_parallel_downloads=1, max_retries=retries)


def test_deletion_vector_that_is_gone_brings_a_new_plan(share, table):
    table.remove(2, by="vector")
    share.inject(faults.status(404), faults.deletion_vector)
    assert_copies(share, table)


def test_file_that_stays_listed_and_gone_fails_the_table_until_it_is_back(share, table):
    share.always(faults.status(404), faults.download_of(table.files[1]))
    target = Target(hard_delete=True)
    line = failure(sync(share, target, max_retries=2), "things")
    assert "a listed file is gone from storage: 404" in line
    share.clear_faults()
    assert len(assert_copies(share, table, target).records()) == 6
