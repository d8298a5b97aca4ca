"""The lower bound, the bookmark and delivered files."""

import json
from datetime import timedelta

import pytest

from tap_atlassian_datalake.delta.parquet import ParquetReader
from tap_atlassian_datalake.demo.envelope import STAMP
from tap_atlassian_datalake.sync import advance
from tests.support import faults
from tests.support.tables import NOW, row
from tests.sync.job import activations, sent

MICROSECOND = timedelta(microseconds=1)
BOUND = NOW - timedelta(hours=6)


def hinted(job):
    (query,) = job.queries
    return json.loads(query["jsonPredicateHints"])["children"][1]["value"]


def unstamped(n, **content):
    return row(n, **content) | {STAMP: None}


def test_the_first_read_has_no_hint(job, table):
    assert sent(job.sync()) == [1, 2, 3]
    assert [query.get("jsonPredicateHints") for query in job.queries] == [None]


def test_the_hint_is_the_bookmark_less_the_lookback_floored_to_the_second(job, table):
    table.put(4, stamp=NOW + timedelta(microseconds=999_999))
    job.sync()
    job.sync()
    (query,) = job.queries
    assert json.loads(query["jsonPredicateHints"]) == {
        "op": "greaterThanOrEqual",
        "children": [
            {"op": "column", "name": STAMP, "valueType": "timestamp"},
            {"op": "literal", "value": "2025-03-10T06:00:00Z", "valueType": "timestamp"},
        ],
    }


def test_no_query_asks_for_history_or_has_another_predicate(job, table, share):
    job.sync()
    job.sync(workspace_ids=["workspace-a"])
    job.sync(workspace_ids=["workspace-a"])
    (query,) = job.queries
    assert query.keys() <= {"jsonPredicateHints", "includeRefreshToken"}
    assert "workspace" not in query["jsonPredicateHints"]
    assert not [request for request in share.requests if "changes" in request.segments]


def test_the_bound_is_never_before_start_date(job, table):
    job.settings["start_date"] = "2025-03-10T13:00:00+02:00"
    assert sent(job.sync()) == [3]
    job.sync()
    assert hinted(job) == "2025-03-10T11:00:00Z"


@pytest.mark.parametrize("minutes_late", [0, 300, 360])
def test_a_row_committed_late_is_still_sent(job, table, minutes_late):
    job.sync()
    table.put(4, stamp=NOW - timedelta(minutes=minutes_late))
    assert sent(job.sync()) == [4]
    job.assert_exact(table)


def test_a_row_with_the_bookmarks_own_stamp_needs_no_lookback(job, table):
    job.settings["lookback_minutes"] = 0
    job.sync()
    table.put(4, stamp=job.bookmark)
    assert sent(job.sync()) == [4]


@pytest.mark.parametrize("stats", [True, False])
def test_rows_are_filtered_to_the_microsecond(job, table, stats):
    job.sync()
    table.add_file([row(4, BOUND - MICROSECOND), row(5, BOUND), row(6, NOW)], stats=stats)
    assert sent(job.sync()) == [5, 6]


def test_statistics_prune_files_when_the_server_ignores_the_hint(job, table, share):
    job.sync()
    share.always(faults.ignore_hints, on=faults.query)
    new = table.add_file([row(4, share.clock.now)])
    job.sync()
    assert job.downloads == {new.id}


def test_a_row_past_its_files_cut_maximum_is_still_sent(job, table):
    table.put(4, stamp=NOW + 300 * MICROSECOND)
    job.sync()
    table.put(5, stamp=BOUND + 500 * MICROSECOND)
    assert sent(job.sync()) == [5]


def test_row_groups_below_the_bound_are_not_decoded(job, table, monkeypatch):
    job.sync()
    old = BOUND - MICROSECOND
    table.add_file([row(4, old), row(5, BOUND), row(6, old), unstamped(7)], row_group_size=1)
    decoded, batches = [], ParquetReader.batches

    def spy(reader, columns, groups):
        decoded.append(list(groups))
        return batches(reader, columns, groups)

    monkeypatch.setattr(ParquetReader, "batches", spy)
    assert sent(job.sync()) == [5, 7]
    assert decoded[0] == [1, 3]


def test_a_row_with_a_null_stamp_is_sent_whenever_its_file_is_read(job, empty):
    empty.add_file([unstamped(1), row(2, empty.clock.ago(days=3)), row(3)])
    assert sent(job.sync()) == [1, 2, 3]
    assert sent(job.sync()) == []
    empty.compact()
    assert sent(job.sync()) == [1, 3]
    assert job.bookmark == NOW


def test_a_table_with_no_stamps_has_no_bookmark_and_is_not_sent_again(job, empty):
    empty.add_file([unstamped(1)])
    job.sync()
    assert job.bookmark is None
    assert sent(job.sync()) == []


def test_an_empty_table_is_copied_once_it_has_rows(job, empty):
    job.sync()
    empty.put(1, stamp=empty.clock.ago(days=400))
    assert sent(job.sync()) == [1]


@pytest.mark.parametrize("ahead", [timedelta(minutes=5), timedelta(days=400)], ids=str)
def test_a_future_stamp_is_sent_once_and_hides_no_row_of_a_lagging_share(job, table, share, ahead):
    share.clock.advance(hours=10)
    table.append([row(4, share.clock.now + ahead), row(6, NOW - timedelta(days=1))])
    job.sync()
    assert job.bookmark == NOW
    table.put(5, stamp=NOW + timedelta(minutes=1))
    assert sent(job.sync()) == [5]


def test_the_bookmark_moves_only_after_the_last_file(job, table, share):
    job.sync()
    newest = share.clock.advance(days=2)
    table.put(4, stamp=newest)
    older = table.add_file([row(5, share.clock.ago(days=1))])
    job.fail_at(older)
    assert job.bookmark == NOW
    assert sent(job.sync()) == [5]
    assert job.bookmark == newest


@pytest.mark.parametrize("settings", [{}, {"full_resync_days": 1e-9}], ids=["increment", "whole"])
def test_the_bookmark_never_moves_back(job, table, settings):
    job.sync()
    table.put(3, stamp=table.clock.ago(hours=1))
    assert 3 in sent(job.sync(**settings))
    assert job.bookmark == NOW


def test_a_quiet_run_downloads_and_sends_nothing(job, table, share):
    job.sync()
    for _ in range(2):
        run = job.sync()
        assert (sent(run), activations(run), share.requests_to(faults.storage)) == ([], [], [])


def test_a_file_without_statistics_is_read_once(job, table):
    table.add_file([row(4, table.clock.ago(days=9))], stats=False)
    job.sync()
    job.sync()
    assert job.downloads == set()


def test_a_restamped_table_is_sent_once(job, table, share):
    job.sync()
    table.restamp(share.clock.advance(hours=1))
    assert sent(job.sync()) == [1, 2, 3]
    new = table.add_file([row(4, share.clock.advance(minutes=5))])
    assert sent(job.sync()) == [4]
    assert job.downloads == {new.id}
    job.assert_exact(table)


@pytest.mark.parametrize("by", ["vector", "inline"])
def test_a_delivered_file_is_read_again_when_its_deletion_vector_is_lifted(job, empty, by):
    empty.add_file([row(1), row(2)])
    whole = empty.snapshot()
    empty.remove(2, by=by)
    job.sync()
    job.share.serve("things", whole)
    assert sent(job.sync()) == [1, 2]


def test_state_lists_only_files_that_the_next_hint_could_return(job, table):
    job.sync()
    assert len(job.saved()["delivered"].split()) == 1


def test_past_the_cap_the_smallest_files_are_read_again(job, empty, monkeypatch):
    monkeypatch.setattr(advance, "MAX_DELIVERED_FILES", 2)
    for n, length in [(1, 900), (2, 1), (3, 900)]:
        empty.put(n, name="x" * length)
    job.sync()
    assert len(job.saved()["delivered"].split()) == 2
    assert sent(job.sync()) == [2]
    job.assert_exact(empty)


def test_an_unfinished_read_lists_files_beyond_the_cap(job, table, monkeypatch):
    monkeypatch.setattr(advance, "MAX_DELIVERED_FILES", 1)
    job.fail_at(table.files[2])
    assert sent(job.sync()) == [3]


def test_a_rewound_bookmark_sends_rows_again_and_deletes_no_live_row(job, table):
    job.sync()
    table.delete(3)
    job.saved()["replication_key_value"] = "2025-03-04"
    assert sent(job.sync()) == [2, 3]
    job.assert_exact(table)


def test_a_longer_lookback_reads_delivered_files_again(job, table):
    job.sync()
    table.add_file([row(4, table.clock.ago(hours=7)), row(5)])
    assert sent(job.sync()) == [5]
    assert sent(job.sync(lookback_minutes=480)) == [3, 4, 5]


def test_a_shorter_lookback_sends_nothing_again(job, table):
    job.sync()
    assert sent(job.sync(lookback_minutes=1)) == []


def test_a_lookback_beyond_the_calendar_reads_everything(job, table):
    job.sync()
    assert sent(job.sync(lookback_minutes=10**15)) == [1, 2, 3]
