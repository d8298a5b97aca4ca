"""Several rows under one key."""

from datetime import date, timedelta
from decimal import Decimal
from itertools import permutations

import pyarrow as pa
import pytest

from tap_atlassian_datalake.demo.envelope import STAMP, VERSION
from tap_atlassian_datalake.sync import spill
from tests.support import catalog, faults
from tests.support.tables import NOW, row, tombstone
from tests.sync.job import ENHANCED, activations, issues, sent

EARLIER = NOW - timedelta(hours=1)
OLD, NEW = row(1, EARLIER, name="old"), row(1, version=2, name="new")


def names(job):
    return [each["name"] for each in job.target.live_rows("things")]


@pytest.mark.usefixtures("either_output")
@pytest.mark.parametrize("one_file", [True, False])
@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_the_newest_row_wins_in_any_order(job, empty, order, one_file):
    versions = [OLD, tombstone(1), row(1, version=3, name="newest")]
    rows = [versions[at] for at in order]
    for file in [rows] if one_file else [[each] for each in rows]:
        empty.add_file(file)
    assert "2 superseded rows" in job.sync().stderr
    assert names(job) == ["newest"]


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        (row(1, EARLIER, generation=1, version=1), row(1, NOW, generation=0, version=9)),
        (row(1, EARLIER, version=2), row(1, NOW, version=1)),
        (row(1, NOW), row(1, NOW - timedelta(microseconds=1))),
        (row(1, EARLIER, version=0), row(1, NOW) | {VERSION: None}),
    ],
    ids=["generation", "version", "stamp", "null is lowest"],
)
def test_rows_are_ordered_by_generation_then_version_then_stamp(job, empty, winner, loser):
    empty.add_file([winner | {"name": "winner"}])
    empty.add_file([loser])
    job.sync()
    assert names(job) == ["winner"]


def test_a_newer_tombstone_wins_within_one_file(job, empty):
    empty.add_file([OLD, tombstone(1)])
    job.sync()
    assert job.target.rows("things") == []


def test_one_ari_in_two_sites_is_no_repeat(job, empty):
    empty.add_file([row(1), row(1, workspace_id="workspace-b")])
    assert "superseded" not in job.sync().stderr


def test_a_clean_table_is_downloaded_once_for_its_keys_and_once_for_its_rows(job, table, share):
    job.sync()
    assert len(share.requests_to(faults.data_file)) == 6


def test_only_the_files_with_repeats_are_read_again(job, table, share):
    table.add_file([row(1, version=2)])
    job.sync()
    assert len(share.requests_to(faults.download_of(table.files[1]))) == 2


@pytest.mark.parametrize("rows", [(OLD, NEW), (NEW, OLD)], ids=["old first", "new first"])
@pytest.mark.parametrize("files_sent", [1, 2])
def test_the_newest_row_wins_across_an_interruption(job, empty, rows, files_sent):
    files = [empty.add_file([each]) for each in (*rows, row(2, name="other"))]
    job.fail_at(files[files_sent], key_reads=1 if files_sent == 2 else 2)
    job.sync()
    assert names(job) == ["new", "other"]


@pytest.mark.parametrize("old", [OLD, OLD | {STAMP: None}], ids=["stamped", "null stamp"])
def test_an_old_row_committed_late_does_not_replace_a_delivered_one(job, empty, old):
    empty.add_file([NEW])
    job.sync()
    empty.add_file([old])
    job.sync()
    assert names(job) == ["new"]


def test_a_table_known_to_repeat_keys_is_checked_against_every_delivered_file(job, empty, share):
    empty.add_file([OLD, NEW])
    job.sync()
    empty.add_file([row(1, share.clock.advance(hours=1), version=0, name="out of order")])
    job.sync()
    assert names(job) == ["new"]


@pytest.mark.parametrize("earlier_run", [False, True])
def test_a_superseded_row_may_leave_the_share_during_the_read(job, empty, share, earlier_run):
    empty.add_file([NEW])
    if earlier_run:
        job.sync()
    empty.add_file([OLD])
    last = empty.add_file([row(2, name="other")])
    share.before(faults.download_of(last), lambda: empty.remove_where(lambda r: r[VERSION] == 1))
    job.sync()
    assert names(job) == ["new"]


def test_repeats_are_found_beyond_one_spill_run(job, empty, monkeypatch):
    monkeypatch.setattr(spill, "RUN_BYTES", 1000)
    empty.add_file([row(n, version=2, name="new") for n in range(0, 600, 50)])
    for first in range(0, 600, 100):
        empty.add_file([row(n, name="old") for n in range(first, first + 100)])
    assert "12 superseded rows" in job.sync().stderr
    job.assert_exact(empty)


def test_identical_copies_are_no_failure(job, empty):
    empty.add_file([NEW])
    empty.add_file([NEW])
    job.sync()
    assert names(job) == ["new"]


@pytest.mark.parametrize(
    ("kind", "one", "another"),
    [
        ("string", "", None),
        ("long", 0, None),
        ("double", 0.5, 0.25),
        ("boolean", False, None),
        ("binary", b"a", b"b"),
        ("date", date(9999, 12, 31), date(1, 1, 1)),
        ("decimal(38,18)", Decimal("1.000000000000000001"), Decimal(1)),
        (pa.list_(pa.string()), ["a", "b"], ["b", "a"]),
        (pa.list_(pa.int64()), [], None),
        (pa.map_(pa.string(), pa.int64()), [("a", 1)], [("a", 2)]),
        (pa.map_(pa.string(), pa.int64()), [("a", 1), ("a", 2)], [("b", 1)]),
        (pa.struct({"a": pa.list_(pa.struct({"b": pa.int64()}))}), {"a": [{"b": 1}]}, {"a": [{}]}),
        (pa.struct({"a": pa.int64()}), {"a": None}, None),
    ],
    ids=str,
)
def test_content_of_any_type_tells_tied_rows_apart(job, share, kind, one, another):
    table = share.add_table(columns={"value": kind})
    table.add_file([row(1, value=one), row(2, value=another)])
    table.add_file([row(3, value=another), row(1, value=one)])
    job.sync()
    table.add_file([row(1, value=another)])
    assert "does not identify rows" in job.run().stderr


class TestDifferentRowsThatTie:
    @pytest.fixture
    def tied(self, job, table, share):
        job.sync()
        stamp = share.clock.advance(hours=1)
        return [table.add_file([row(4, stamp, name=name)]) for name in ("one", "another")]

    def test_every_run_fails_before_the_bookmark_moves(self, job, table, tied):
        table.delete(1)
        for _ in range(3):
            run = job.run()
            assert (run.exit_code, activations(run), job.bookmark) == (1, [], NOW)
            (line,) = (line for line in run.stderr.splitlines() if "things failed" in line)
            assert "`on_duplicate_key`" in line
            assert "`key_properties`" in line

    def test_an_interruption_between_them_does_not_hide_it(self, job, tied):
        job.fail_at(tied[1])
        assert "does not identify rows" in job.run().stderr

    def test_warn_lets_the_run_finish(self, job, tied):
        run = job.sync(on_duplicate_key="warn")
        assert "does not identify rows" in run.stderr
        assert "superseded" not in run.stderr
        assert job.bookmark > NOW

    @pytest.mark.parametrize("dropped", ["one", "another"])
    def test_the_copy_is_right_once_the_share_drops_one(self, job, table, tied, dropped):
        job.run()
        table.remove_where(lambda each: each["name"] == dropped)
        job.sync()
        job.assert_exact(table)

    def test_a_wider_key_keeps_both(self, job, share, tied):
        key = ["envelope_fields_resource_ari_value", "name"]
        job.catalog = catalog.set_key(catalog.discover(share.config()), "things", key)
        job.target.drop("things")
        assert sent(job.sync(full_refresh=True)) == job.held() == [1, 2, 3, 4, 4]


def test_a_table_with_no_order_columns_fails_on_differing_rows(job, enhanced):
    enhanced.add_file(issues(1, name="closed"))
    run = job.run()
    assert f"{ENHANCED} failed: the key (workspace_id, issue_id)" in run.stderr
    assert (run.exit_code, activations(run)) == (1, [])
