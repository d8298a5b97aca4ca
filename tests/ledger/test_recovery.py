"""Whatever happens to the ledger or the state, a run sends more and never less."""

import copy
import errno
import json
import shutil
import sys
from pathlib import Path
from unittest import mock

import polars as pl
import pytest
from fsspec.implementations.local import LocalFileOpener, LocalFileSystem

from tap_atlassian_datalake.singer import state
from tap_atlassian_datalake.sync.ledger import DamagedLedgerError, entries, merge, siblings
from tap_atlassian_datalake.sync.ledger.folder import Folder
from tap_atlassian_datalake.sync.ledger.segments import segments_in
from tests.ledger.test_changes import changes
from tests.support import faults
from tests.support.logs import logged
from tests.support.tables import row
from tests.support.target import Target
from tests.sync.job import ENHANCED, issues, sent


def lose_state(job, **options):
    job.target.load(job.tap(**options).ok(), keep_state=False)


@pytest.mark.parametrize("full_refresh", [False, True])
def test_edits_that_lost_their_state_and_were_undone_are_undone(job, enhanced, full_refresh):
    job.sync()
    enhanced.overwrite([*issues(1, 4), *issues(2, name="edited")])
    lose_state(job, full_refresh=full_refresh)
    enhanced.overwrite(issues(1, 2, 3))

    assert changes(job.sync()) == (["1", "2", "3"][not full_refresh :], ["4"])
    job.assert_exact(enhanced, ENHANCED)


def test_an_increment_that_lost_its_state_sends_only_its_rows_again(job, table):
    job.sync()
    table.put(4)
    lose_state(job)
    assert sent(job.sync()) == [4]


def test_a_key_in_doubt_that_no_increment_reaches_brings_a_whole_read(job, table):
    job.sync()
    table.put(4)
    lose_state(job)
    table.remove(4)
    assert "the ledger has keys in doubt" in job.sync().stderr
    job.assert_exact(table)


def test_an_interrupted_whole_read_resumes_and_still_finds_the_deletes(job, table):
    table.put(4)
    job.sync()
    table.remove(1)
    table.put(2, name="edited")
    assert sent(job.fail_at(table.add_file([row(5)]))) == [2]
    assert sent(job.sync()) == [1, 5]
    job.assert_exact(table)


@pytest.mark.usefixtures("either_output")
@pytest.mark.parametrize("full_refresh", [False, True])
def test_a_run_may_be_cut_after_any_message(job, enhanced, folder, tmp_path, full_refresh):
    job.target = Target(hard_delete=True)
    job.sync()
    enhanced.overwrite(issues(1, 4))
    enhanced.add_file(issues(2, name="edited"))
    messages, before = job.tap(full_refresh=full_refresh).ok().messages, job.target
    shutil.copytree(folder, tmp_path / "saved")
    enhanced.overwrite(issues(1, 2, 3))
    for cut in range(len(messages) + 1):
        shutil.rmtree(folder)
        shutil.copytree(tmp_path / "saved", folder)
        job.target = copy.deepcopy(before)
        job.target.load(messages[:cut], merge_state=full_refresh)
        job.sync()
        job.assert_exact(enhanced, ENHANCED)


def test_a_full_refresh_sends_every_row_and_deletes_what_the_folder_knows(job, enhanced):
    job.sync()
    enhanced.overwrite(issues(1, 2))
    assert changes(job.sync(full_refresh=True)) == (["1", "2"], ["3"])


def test_state_from_before_the_ledger_costs_one_whole_read(job, table):
    job.sync(ledger_path=None)
    assert [sent(job.sync()) for _ in range(2)] == [[1, 2, 3], []]


def test_a_run_with_no_ledger_makes_the_old_one_unusable(job, enhanced):
    job.sync()
    enhanced.overwrite(issues(1, 2, 3, name="edited"))
    job.sync(ledger_path=None)
    enhanced.overwrite(issues(1, 2, 3))
    job.sync()
    job.assert_exact(enhanced, ENHANCED)


def test_two_states_share_a_folder(new_job, enhanced):
    first, second = new_job(), new_job()
    for job in (first, second) * 2:
        job.sync()
    enhanced.overwrite([*issues(1), *issues(2, name="edited")])
    for job in (first, second):
        assert changes(job.sync()) == (["2"], ["3"])
        job.assert_exact(enhanced, ENHANCED)


def test_a_delete_that_never_arrived_is_sent_again_though_another_state_sent_it(new_job, enhanced):
    first, second = new_job(), new_job()
    first.sync()
    enhanced.overwrite(issues(1, 2))
    second.sync()
    first.tap().ok()

    assert changes(first.sync(full_refresh=True)) == (["1", "2"], ["3"])
    first.assert_exact(enhanced, ENHANCED)


def flip_bytes(start, end):
    def damage(folder):
        for file in folder.rglob("*.parquet"):
            content = bytearray(file.read_bytes())
            content[start:end] = bytes(byte ^ 1 for byte in content[start:end])
            file.write_bytes(content)

    return damage


DAMAGE = {
    "deleted": shutil.rmtree,
    "emptied": lambda folder: [file.write_bytes(b"") for file in folder.rglob("*.parquet")],
    "a hash": flip_bytes(40, 41),
    "the footer": flip_bytes(-400, -8),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_ledger_is_named_and_every_row_is_sent(job, enhanced, folder, damage):
    job.target = Target(hard_delete=True)
    job.sync()
    damage(folder)
    enhanced.overwrite(issues(1, 2))

    # Damage that only a lookup meets fails that run.
    if (run := job.run()).exit_code:
        assert "its ledger is damaged" in logged(run, "ERROR")
        run = job.sync()

    assert "the ledger cannot be used" in logged(run, "WARNING")
    assert changes(run)[0] == ["1", "2"]
    job.assert_exact(enhanced, ENHANCED)
    assert not job.sync().records()


def test_no_flipped_bit_changes_what_a_segment_says_unnoticed(job, enhanced, folder):
    job.sync()
    (file,) = folder.rglob("*.parquet")
    content = file.read_bytes()

    def read():
        (segment,) = segments_in(Folder(str(folder), ENHANCED), file.parent.name, [file.name])
        return segment.footer, list(segment.read())

    sound, noticed = read(), 0
    for at, byte in enumerate(content):
        file.write_bytes(content[:at] + bytes([byte ^ 1 << at % 8]) + content[at + 1 :])
        try:
            assert read() == sound, at
        except DamagedLedgerError:
            noticed += 1
    assert noticed > len(content) / 2


def test_a_ledger_from_a_backup_is_named_and_every_row_is_sent(job, enhanced, folder, tmp_path):
    job.sync()
    shutil.copytree(folder, tmp_path / "backup")
    enhanced.overwrite(issues(1, 2, 3, name="edited"))
    job.sync()
    shutil.rmtree(folder)
    shutil.copytree(tmp_path / "backup", folder)
    enhanced.overwrite(issues(1, 2, 3))
    assert "older than the state" in logged(job.sync(), "WARNING")
    job.assert_exact(enhanced, ENHANCED)


def hash_otherwise(monkeypatch):
    hash_rows = pl.DataFrame.hash_rows
    monkeypatch.setattr(pl.DataFrame, "hash_rows", lambda frame, seed: hash_rows(frame, seed + 7))


def test_polars_hashes_as_the_releases_within_its_bounds_do():
    """A release that hashes otherwise must stay out of pyproject.toml. Python 3.10 has only 2.0."""
    assert entries.hash_sample() == ("aAusgePjw-M" if sys.version_info < (3, 11) else "XodwU04QgEY")


@pytest.mark.parametrize("hashes_differ", [False, True])
def test_another_release_of_the_hash_library_still_deletes(
    job, enhanced, monkeypatch, hashes_differ
):
    job.sync()
    monkeypatch.setattr(entries, "hash_library", lambda: "polars 99")
    if hashes_differ:
        hash_otherwise(monkeypatch)
        monkeypatch.setattr(entries, "hash_sample", lambda: "other")
    enhanced.overwrite(issues(1, 2))
    run = job.sync()
    assert changes(run) == (["1", "2"] if hashes_differ else [], ["3"])
    assert ("hashes otherwise" in run.stderr) == hashes_differ


def test_a_hash_that_changed_unnoticed_deletes_no_live_row(job, enhanced, monkeypatch):
    job.sync()
    hash_otherwise(monkeypatch)
    enhanced.compact()
    assert changes(job.run())[1] == []
    job.sync()
    job.assert_exact(enhanced, ENHANCED)


def test_a_ledger_that_cannot_be_made_fails_before_any_row(job, table, folder):
    folder.write_text("a file")
    run = job.run()
    assert (run.exit_code, run.records()) == (1, [])
    assert "the ledger" in logged(run, "ERROR")
    assert "`ledger_path`" in run.stderr


def test_a_full_disk_at_any_write_loses_nothing(job, enhanced, monkeypatch):
    job.sync()
    real, left = shutil.copyfileobj, 0

    def fill_up(source, sink):
        nonlocal left
        if (left := left - 1) < 0:
            sink.write(source.read(10))
            raise OSError(errno.ENOSPC, "No space left on device")
        real(source, sink)

    for writes in range(5):
        enhanced.overwrite(issues(1, 2, 10 + writes, name=f"lost {writes}"))
        left = writes
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "copyfileobj", fill_up)
            run = job.run()
        assert run.exit_code == 0 or "No space left" in logged(run, "ERROR")
        assert run.exit_code == 1 or writes > 1
        enhanced.overwrite(issues(1, 2, 3))
        assert "cannot be used" not in job.sync().stderr
        job.assert_exact(enhanced, ENHANCED)


def test_steady_churn_does_not_grow_the_ledger(job, enhanced, folder, monkeypatch):
    monkeypatch.setattr(merge, "PARTITION_ROWS", 100)
    sizes = []
    for step in range(16):
        enhanced.overwrite(issues(*range(1000 + 10 * step, 1400 + 10 * step)))
        job.sync()
        files = [path for path in folder.rglob("*") if path.is_file()]
        assert len(files) <= 4
        sizes.append(sum(path.stat().st_size for path in files))
    assert max(sizes[8:]) < 1.05 * max(sizes[:8]) < 64 * 400
    job.assert_exact(enhanced, ENHANCED)


def test_abandoned_ledgers_are_removed_and_strangers_are_not(job, enhanced, folder, monkeypatch):
    monkeypatch.setattr(siblings, "MAX_UNUSED_LEDGERS", 1)
    (folder / ENHANCED / "notes").mkdir(parents=True)
    (folder / ENHANCED / "notes" / "0-1.parquet").touch()
    job.sync()
    job.sync()
    for _ in range(4):
        job.sync(full_refresh=True)
    assert len(list((folder / ENHANCED).iterdir())) == 5 - 1
    job.share.clock.advance(days=siblings.IDLE_DAYS + 1)
    job.sync()
    assert len(list((folder / ENHANCED).iterdir())) == 2


def test_a_streams_name_cannot_steer_the_path(job, share, folder):
    share.add_table("x/../../up").put(1)
    job.sync()
    assert [path.parent for path in folder.parent.rglob("x*")] == [folder]


def polars_hashes_as_it_did(fixture):
    """Hash a stored ledger's keys again, with no code of the tap's."""
    (file,) = fixture.rglob("*.parquet")
    stored = pl.read_parquet(file, glob=False)
    return stored.select("key_0", "key_1").hash_rows().to_list() == stored["hash"].to_list()


@pytest.mark.parametrize("fixture", ["format_1", "format_2", "format_3"])
def test_a_stored_ledger_opens_whole(job, table, folder, fixture):
    """Each fixture is as a release wrote it, and is never made again."""
    fixture = Path(__file__).with_name(fixture)
    shutil.copytree(fixture / "ledger", folder)
    job.target.load(job.tap(ledger_path=None), keep_state=False)
    job.target.state = json.loads((fixture / "state.json").read_text())
    table.remove(2)
    table.add_file([row(4)])

    run = job.sync(full_resync_days=0)

    # Under a release of polars that hashes otherwise, the keys still serve for the delete.
    assert sent(run) == ([2, 4] if polars_hashes_as_it_did(fixture) else [1, 2, 3, 4])
    assert job.held() == [1, 3, 4]
    job.sync(full_resync_days=0)
    assert not job.downloads


def test_a_table_that_moves_during_a_read_ends_exact(job, enhanced, share):
    job.sync()
    enhanced.overwrite(issues(4))
    enhanced.add_file(issues(1, name="edited"))
    enhanced.add_file(issues(2))
    share.before(faults.data_file, lambda: enhanced.overwrite(issues(1, 2)), nth=3)
    job.sync()
    job.assert_exact(enhanced, ENHANCED)


def test_rows_sent_under_state_from_before_a_full_refresh_are_sent_again(job, enhanced):
    job.target = Target(hard_delete=True)
    older = job.sync().state
    enhanced.overwrite(issues(1, 2, 3, name="edited"))
    newer, job.target.state = job.sync(full_refresh=True).state, older
    job.sync()
    job.target.state = newer
    enhanced.remove("3")
    job.sync()
    job.assert_exact(enhanced, ENHANCED)


@pytest.mark.parametrize(
    "call", [(LocalFileSystem, "_open"), (LocalFileOpener, "read")], ids=["open", "read"]
)
@pytest.mark.parametrize(
    "outage",
    # s3fs raises the last for a bare 400, which is how S3 answers HEAD if a token has expired.
    [
        TimeoutError,
        RuntimeError,
        ValueError,
        OSError("no number"),
        OSError(errno.EINVAL, "Bad Request"),
    ],
    ids=repr,
)
def test_an_outage_fails_the_run_and_keeps_the_ledger(job, enhanced, monkeypatch, outage, call):
    job.sync()
    enhanced.remove("3")
    with monkeypatch.context() as patch:
        patch.setattr(*call, mock.Mock(side_effect=outage))
        assert "cannot read the ledger" in logged(job.run(), "ERROR")
    assert changes(job.sync()) == ([], ["3"])


@pytest.mark.parametrize("depth", [1, 2], ids=["the stream's folder", "the ledger's folder"])
def test_a_folder_that_cannot_be_listed_fails_the_run(job, enhanced, folder, monkeypatch, depth):
    job.sync()
    enhanced.remove("3")
    list_folder = LocalFileSystem.ls

    def refuse(files, path, **options):
        if Path(path).parents[depth - 1] == folder:
            raise PermissionError(errno.EACCES, "Permission denied")
        return list_folder(files, path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "ls", refuse)
        run = job.run()

    assert (run.exit_code, run.records()) == (1, [])
    assert "cannot list the ledger" in logged(run, "ERROR")
    assert changes(job.sync()) == ([], ["3"])


def test_a_lost_ledger_costs_no_more_state_messages_than_a_first_run(
    job, share, folder, monkeypatch
):
    monkeypatch.setattr(state, "_ALLOWANCE_BYTES", 0)
    for n in range(12):
        share.add_table(f"table_{n}").put(1)
    first = len(job.sync().of_type("STATE"))
    shutil.rmtree(folder)
    assert len(job.sync().of_type("STATE")) <= first <= 3


def test_a_replaced_ledger_is_removed_after_a_month_and_another_pipelines_is_not(
    new_job, enhanced, folder, share
):
    job, other = new_job(), new_job()
    other.sync()
    for _ in range(3):
        job.sync(full_refresh=True)
        job.sync()
    for expected in (4, 2):
        share.clock.advance(days=20)
        other.sync()
        job.sync()
        assert len(list((folder / ENHANCED).iterdir())) == expected
    assert not other.sync().records()


def test_a_whole_read_that_resumed_in_its_run_is_not_repeated(job, table, share):
    job.sync()
    share.before(faults.download_of(table.files[2]), lambda: table.put(3, name="second"))
    run = job.sync(full_refresh=True, start_date="2025-03-04")
    assert "keys in doubt" not in run.stderr


def test_a_position_that_is_no_number_costs_a_whole_read(job, table):
    job.sync()
    job.saved()["ledger"][0] += "9" * 5000
    assert sent(job.sync()) == [1, 2, 3]
