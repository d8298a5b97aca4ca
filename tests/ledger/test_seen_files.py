"""A whole read downloads only the files that the ledger has not seen, and still finds all."""

import random

import pytest

from tap_atlassian_datalake.sync.ledger.folder import Folder
from tests.support import faults
from tests.support.logs import logged
from tests.support.tables import row, tombstone
from tests.sync.job import ENHANCED, issues, sent

FILES, ROWS = 4, 300


@pytest.fixture
def wide(empty, job):
    """Files in which the keys are a small part, already loaded. File 1 has the rows from 300."""
    texts, stamp = random.Random(0), empty.clock.ago(days=20)
    for first in range(0, FILES * ROWS, ROWS):
        numbers = range(first, first + ROWS)
        empty.add_file([row(n, stamp, name=texts.randbytes(600).hex()) for n in numbers])
    job.sync()
    return empty


def read_in_full(job):
    """The ids of the files whose content the last run has asked for."""
    requests = job.share.requests_to(faults.data_file)
    return {faults.file_id(request) for request in requests if "range" not in request.headers}


def ids(*files):
    return {file.id for file in files}


def test_an_unchanged_table_downloads_nothing(job, wide, folder):
    job.sync()
    stored = set(folder.rglob("*"))

    run = job.sync()

    assert (job.downloads, sent(run)) == (set(), [])
    assert "0 files read, 4 skipped (4 seen before)" in run.stderr
    assert job.saved()["live_rows"] == FILES * ROWS
    assert set(folder.rglob("*")) == stored


def test_a_merge_downloads_only_the_files_that_it_wrote(job, wide):
    old = ids(*wide.files)
    wide.put(1, name="edited")
    wide.put(5000, name="new")
    wide.delete(2)

    run = job.sync()

    assert (job.downloads, sent(run)) == (ids(*wide.files) - old, [1, 2, 5000])
    assert job.saved()["live_rows"] == FILES * ROWS
    job.assert_exact(wide)


def test_compaction_sends_nothing_and_its_file_is_then_seen(job, wide):
    wide.compact()
    assert sent(job.sync()) == []
    late = wide.add_file([row(5000, wide.clock.ago(days=400))])

    assert (sent(job.sync()), job.downloads) == ([5000], ids(late))


@pytest.mark.parametrize("by", ["vector", "inline"])
def test_a_deletion_vector_that_grew_costs_key_columns(job, wide, by):
    first = wide.files[0]
    for n in (1, 2):
        wide.put(n, name="edited", by=by)

        assert sent(job.sync()) == [n]
        assert job.downloads == ids(first, wide.files[-1])
        assert read_in_full(job) == ids(wide.files[-1])
    job.assert_exact(wide)


def test_a_revived_key_does_not_bring_back_the_file_of_its_tombstone(job, wide):
    wide.delete(1)
    wide.compact()
    job.sync()
    wide.put(1, name="back", by="vector")

    assert (sent(job.sync()), read_in_full(job)) == ([1], ids(wide.files[-1]))


@pytest.mark.parametrize("by", ["rewrite", "vector"])
def test_rows_that_left_cost_key_columns(job, wide, by):
    old = ids(*wide.files)
    wide.remove(1, *range(ROWS, 2 * ROWS), by=by)

    run = job.sync()

    assert sent(run) == [1, *range(ROWS, 2 * ROWS)]
    assert read_in_full(job) == ids(*wide.files) - old
    job.assert_exact(wide)


def test_an_older_row_returns_when_the_newer_one_leaves(job, wide):
    newer = row(1, version=9, name="newer")
    wide.add_file([newer])
    job.sync(full_resync_days=1)
    wide.remove_where(lambda old: old["name"] == "newer")

    assert (sent(job.sync()), read_in_full(job)) == ([1], ids(wide.files[0]))
    job.assert_exact(wide)


def test_a_late_older_row_does_not_beat_a_row_or_a_tombstone_in_a_seen_file(job, wide):
    wide.delete(1)
    job.sync()
    wide.add_file([row(1, version=0, name="older"), row(ROWS, version=0, name="older")])

    job.sync()

    job.assert_exact(wide)
    assert not ids(*wide.files[1:3]) & read_in_full(job)


def test_a_restore_brings_back_rows_that_a_vector_hid(job, wide):
    wide.remove(2, by="vector")
    backup = wide.backup()
    wide.put(1, name="edited", by="vector")
    job.sync()
    wide.restore(backup)

    assert sent(job.sync()) == [1]
    job.assert_exact(wide)


def test_files_with_lasting_repeats_are_skipped_too(job, wide):
    wide.add_file([row(1, version=2, name="newer"), tombstone(2)])
    job.sync()
    for n in (5000, 5001):
        added = wide.add_file([row(n)])

        assert (sent(job.sync()), job.downloads) == ([n], ids(added))
        assert job.saved()["repeats_seen"]
    job.assert_exact(wide)


def test_a_row_that_leaves_does_not_bring_back_the_files_with_repeats(job, wide):
    wide.add_file([tombstone(2)])
    job.sync()
    wide.remove(ROWS, by="vector")

    assert (sent(job.sync()), ids(wide.files[0]) & read_in_full(job)) == ([ROWS], set())


def test_under_a_start_date_a_row_that_left_is_looked_for_only_once(job, table):
    job.settings["start_date"] = "2020-01-01"
    job.sync()
    table.remove(1)
    job.sync()
    added = table.add_file([row(4)])

    assert (sent(job.sync()), job.downloads) == ([4], ids(added))


def test_a_file_that_an_increment_has_read_is_not_seen(job, wide):
    partly = wide.add_file([row(5000), row(5001, wide.clock.ago(days=400))])
    assert sent(job.sync(full_resync_days=1)) == [5000]

    assert (sent(job.sync()), job.downloads) == ([5001], ids(partly))


def test_a_file_is_read_again_if_state_never_confirmed_its_rows(job, wide):
    added = wide.add_file([row(5000), tombstone(5001)])
    job.tap().ok()

    assert (sent(job.sync()), read_in_full(job)) == ([5000, 5001], ids(added))


@pytest.mark.parametrize(
    "settings",
    [
        {"stream_maps": {"things": {"name": "name.upper()"}}},
        {"ledger_ignores": ["name"]},
        {"workspace_ids": ["workspace-a"]},
        {"resend_days": 1e-9},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_other_settings_skip_nothing(job, wide, settings):
    job.sync(**settings)
    assert read_in_full(job) == ids(*wide.files)


def test_a_filter_that_uses_the_time_sees_every_row(job, table):
    maps = {"things": {"__filter__": "datetime.datetime.now().year > 2000"}}
    job.sync(stream_maps=maps)
    job.sync(stream_maps=maps)
    assert job.downloads == ids(*table.files)


def test_each_alias_has_its_own_record(job, table):
    job.settings["stream_maps"] = {
        "things": {},
        "edited": {"__source__": "things", "__filter__": "name == 'edited'"},
    }
    job.sync()
    table.put(1, name="edited")
    job.sync()
    assert (job.downloads, job.held("edited")) == (ids(table.files[-1]), [1])
    table.remove(1)

    job.sync()

    assert (job.held(), job.held("edited")) == ([2, 3], [])


@pytest.mark.parametrize("harm", ["delete", "flip a bit"])
def test_a_damaged_record_costs_downloads_and_no_rows(job, wide, folder, harm):
    (record,) = folder.rglob("*.files")
    content = bytearray(record.read_bytes())
    content[len(content) // 3] ^= 1
    record.unlink() if harm == "delete" else record.write_bytes(content)
    wide.put(5000)

    run = job.sync()

    assert (sent(run), read_in_full(job)) == ([5000], ids(*wide.files))
    assert "no file is skipped" in logged(run, "WARNING")


def test_the_limit_on_removals_counts_skipped_rows_as_staying(job, wide):
    wide.remove(*range(ROWS))
    refused = job.run(max_removal_percent=20)
    assert "300 of its 1,200" in logged(refused, "ERROR")
    job.sync(max_removal_percent=30)
    wide.put(5000)
    assert sent(job.sync(max_removal_percent=0)) == [5000]


def test_a_full_table_stream_skips_files_too(job, enhanced):
    job.sync()
    added = enhanced.add_file(issues(4))
    job.sync()
    assert job.downloads == ids(added)
    job.assert_exact(enhanced, ENHANCED)


def test_plan_shows_what_is_skipped(job, wide):
    seen = wide.files
    wide.put(5000)

    (planned,) = job.tap("--plan", "--json").ok().json["streams"]

    assert (planned["mode"], planned["files"], planned["files_seen"]) == ("incremental", 1, FILES)
    assert planned["bytes_seen"] == sum(len(file.content) for file in seen)
    assert "4 of things" in " ".join(job.tap("--plan").stdout.split())
    assert not job.downloads


def test_a_resumed_read_settles_repeated_keys_anew(job, table):
    job.sync()
    table.add_file([row(7, name="older")])
    table.add_file([row(7, version=2, name="newer")])
    job.fail_at(table.add_file([row(8)]))
    table.remove_where(lambda old: old["name"] == "newer")

    job.sync()

    job.assert_exact(table)


def test_a_late_row_downloads_only_its_own_file(job, empty):
    for n in range(50):
        empty.add_file([row(n, empty.clock.ago(minutes=n))])
    job.sync()
    late = empty.add_file([row(50, empty.clock.ago(hours=2))])

    assert (sent(job.sync()), job.downloads) == ([50], ids(late))


def test_a_late_row_does_not_beat_a_tombstone_that_the_ledger_has_forgotten(job, table):
    job.settings["full_resync_days"] = 1
    job.sync()
    table.remove(1)
    job.sync(full_resync_days=0)
    job.sync()
    table.add_file([tombstone(1, table.clock.now, version=5), row(4, table.clock.now)])
    assert sent(job.sync()) == [4]
    table.add_file([row(1, table.clock.ago(hours=1), version=4)])

    job.sync()

    job.assert_exact(table)


def test_small_files_share_a_write_to_the_ledger(job, empty, monkeypatch):
    job.sync()
    for n in range(100):
        empty.add_file([row(2 * n), row(2 * n + 1)])
    writes, write = [], Folder.write
    monkeypatch.setattr(Folder, "write", lambda *args: (writes.append(args[1]), write(*args)))

    assert len(sent(job.sync())) == 200
    assert len(writes) < 10


@pytest.mark.parametrize("recreated", [True, False], ids=["recreated", "emptied"])
def test_a_table_that_was_caught_half_filled_gets_its_other_rows(job, table, recreated):
    job.sync()
    rows = table.rows()
    (table.recreate if recreated else table.overwrite)(rows[2:])
    job.sync()
    table.append(rows[:2])

    assert sent(job.sync()) == [1, 2]
