import time
from email.utils import formatdate

import pytest
import requests

from tap_atlassian_datalake.sharing import transport
from tests.sharing.checks import add_files, assert_copies, sync
from tests.support import faults
from tests.support.logs import failure
from tests.support.target import Target

PLACES = [faults.listing, faults.metadata, faults.query, faults.data_file]
PASSING_FAULTS = {
    "429": faults.status(429),
    "500": faults.status(500),
    "503-html": faults.status(503, body="<html>Try later</html>"),
    "reset": faults.reset,
    "short-body": faults.short_body,
}


def add_large_file(share):
    """With no key, the file is downloaded only once."""
    table = share.add_table(metadata_columns=False)
    table.add_file([{"name": f"{n:020000}"} for n in range(200)], compression="none")
    return table


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_passing_fault_is_retried(share, table, place, fault):
    injection = share.inject(PASSING_FAULTS[fault], place, times=2)
    assert_copies(share, table, max_retries=2)
    assert injection.hits == 2


@pytest.mark.parametrize("place", [faults.query, faults.data_file])
def test_request_that_hangs_times_out_and_is_retried(share, table, place):
    share.inject(faults.hang(), place)
    run = assert_copies(share, table, request_timeout_seconds=0.3)
    assert "timed out after 0.3 s (`request_timeout_seconds`)" in run.stderr


@pytest.mark.parametrize("place", [faults.query, faults.data_file])
@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("86400", 900)])
def test_retry_after_is_honoured_up_to_a_limit(share, table, waits, place, header, seconds):
    share.inject(faults.status(429, {"Retry-After": header}), place)
    assert_copies(share, table)
    assert waits == [seconds]


def test_retry_after_may_be_a_date(share, table, waits):
    date = formatdate(time.time() + 800, usegmt=True)
    share.inject(faults.status(503, {"Retry-After": date}), faults.query)
    assert_copies(share, table)
    assert 600 < waits[0] <= 800


@pytest.mark.parametrize("header", ["soon", "-5", "", "Fri, 31 Dec 99999 00:00:00 GMT"])
def test_unreadable_retry_after_is_ignored(share, table, waits, header):
    share.inject(faults.status(429, {"Retry-After": header}), faults.query)
    assert_copies(share, table)
    assert waits[0] <= transport.FIRST_WAIT_SECONDS


def test_waits_double_with_jitter_up_to_a_ceiling(share, table, waits, monkeypatch):
    monkeypatch.setattr(transport, "FIRST_WAIT_SECONDS", 0.5)
    share.inject(faults.status(503), faults.query, times=9)
    assert_copies(share, table, max_retries=9)
    for wait, ceiling in zip(waits, [0.5, 1, 2, 4, 8, 16, 30, 30, 30], strict=True):
        assert ceiling / 2 <= wait <= ceiling
    assert len(set(waits)) == len(waits)


@pytest.mark.parametrize("place", [faults.metadata, faults.query, faults.data_file])
@pytest.mark.parametrize("retries", [0, 2])
def test_lasting_fault_fails_the_table_after_max_retries(share, place, retries):
    add_files(share, files=1)
    injection = share.always(faults.status(503), place)
    line = failure(sync(share, max_retries=retries), "things")
    assert "503" in line
    assert "`max_retries`" in line
    assert injection.hits == retries + 1


def test_lasting_fault_in_the_list_of_tables_fails_the_run(share, table):
    share.always(faults.reset, faults.listing)
    assert "the sharing API (127.0.0.1:" in failure(sync(share, max_retries=1))


def in_status(status, code):
    return faults.status(status, body=f'{{"errorCode": "{code}", "message": "No."}}')


def in_end_action(status, code):
    return faults.end_in_error(f"{code}: No.", httpStatusErrorCode=status)


@pytest.mark.parametrize("refuse", [in_status, in_end_action])
@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [
        (400, "INVALID_PARAMETER_VALUE", "Check that the table is still shared"),
        (403, "PERMISSION_DENIED", "Check that the table is still shared"),
        (400, "RESOURCE_LIMIT_EXCEEDED", "OPTIMIZE and VACUUM"),
        (500, "RESOURCE_LIMIT_EXCEEDED", "OPTIMIZE and VACUUM"),
    ],
)
@pytest.mark.usefixtures("table")
def test_refusal_is_not_retried_and_gives_cause_and_next_step(share, refuse, status, code, advice):
    injection = share.always(refuse(status, code), faults.query)
    line = failure(sync(share), "things")
    assert f"{code}: No" in line
    assert advice in line
    assert injection.hits == 1


@pytest.mark.parametrize("refuse", [in_status, in_end_action])
@pytest.mark.parametrize(("status", "code"), [(429, "RESOURCE_LIMIT_EXCEEDED"), (503, "BUSY")])
def test_passing_refusal_is_retried_wherever_it_is_stated(share, table, refuse, status, code):
    share.inject(refuse(status, code), faults.query)
    assert_copies(share, table, max_retries=1)


def test_by_default_a_request_waits_minutes_for_its_answer_but_one_to_connect(
    share, table, monkeypatch
):
    timeouts, send = set(), requests.adapters.HTTPAdapter.send

    def spy(adapter, request, **options):
        timeouts.add(options["timeout"])
        return send(adapter, request, **options)

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", spy)
    assert_copies(share, table)
    assert timeouts == {(60, 320)}


def test_download_that_keeps_breaking_goes_on_while_it_makes_progress(share):
    table = add_large_file(share)
    share.inject(faults.short_body, faults.data_file, times=3)
    assert_copies(share, table, max_retries=0)
    ranges = [request.headers.get("range") for request in share.requests_to(faults.data_file)]
    assert len(set(ranges)) == len(ranges) == 4


def test_progress_gives_a_download_its_retries_back(share):
    table = add_large_file(share)
    script = iter([faults.reset, faults.short_body] * 3)

    def next_fault(request, respond):
        return next(script)(request, respond)

    share.inject(next_fault, faults.data_file, times=6)
    assert_copies(share, table, max_retries=1)


def test_broken_download_resumes_from_storage_that_ignores_ranges(share):
    table = add_large_file(share)
    share.inject(faults.short_body, faults.data_file)
    share.always(faults.ignore_range, faults.data_file)
    assert_copies(share, table)


def test_storage_that_ignores_ranges_and_always_breaks_is_given_up(share):
    add_large_file(share)
    share.always(faults.short_body, faults.data_file)
    share.always(faults.ignore_range, faults.data_file)
    assert "Gave up after 1 retries" in failure(sync(share, max_retries=1), "things")


def test_page_in_place_of_a_file_is_not_taken_for_a_damaged_file(share, table):
    share.always(faults.status(200, body="<html>Blocked</html>"), faults.data_file)
    assert "has a size of 20 bytes" in failure(sync(share, max_retries=0), "things")


@pytest.mark.parametrize("place", ["metadata", "query", "storage"])
def test_other_tables_finish_and_keep_their_state_when_one_fails(share, place):
    tables = {name: add_files(share, name) for name in ("a", "b", "c")}
    matcher = {
        "metadata": lambda request: faults.metadata(request) and request.segments[-2] == "b",
        "query": faults.query_of("b"),
        "storage": faults.download_of(tables["b"].files[1]),
    }[place]
    # Storage serves the keys, which are read first.
    share.inject(faults.status(500), matcher, times=None, skip=place == "storage")
    target = Target(hard_delete=True)

    run = sync(share, target, max_retries=0)
    assert "500" in failure(run, "b")
    assert "1 of 3 tables failed: b." in run.stderr
    assert not run.of_type("ACTIVATE_VERSION", "b")
    assert all(target.live_rows(name) == tables[name].live_rows() for name in "ac")

    share.clear_faults()
    rerun = sync(share, target).ok()
    assert target.live_rows("b") == tables["b"].live_rows()
    assert len(rerun.records()) == (4 if place == "storage" else 6)


def test_401_in_mid_run_stops_at_once_and_keeps_finished_tables(share):
    first, _, last = (add_files(share, name) for name in ("a", "b", "c"))
    refusals = share.always(faults.status(401), faults.query_of("b"))
    target = Target()
    line = failure(sync(share, target))
    assert "at b: the sharing API refused the profile's credentials: 401" in line
    assert refusals.hits == 1
    assert not share.requests_to(faults.storage_of(last))
    assert target.live_rows("a") == first.live_rows()
    assert target.state["bookmarks"]["a"]["replication_key_value"]
