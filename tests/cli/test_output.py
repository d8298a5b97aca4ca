"""A target that stalls or goes away, and disks that fill."""

import os
import tempfile
from pathlib import Path

import pytest

from tap_atlassian_datalake.delta import reader
from tap_atlassian_datalake.singer.records import RecordSink
from tests.sharing.checks import NO_LEDGER, add_files, assert_copies, sync
from tests.support import faults
from tests.support.logs import failure
from tests.support.process import run_tap_inline, start_tap
from tests.support.target import Target

FULL_DISK = Path("/dev/full")
needs_full_disk = pytest.mark.skipif(not FULL_DISK.exists(), reason="needs /dev/full")


@pytest.mark.usefixtures("preloaded_tap")
def test_closed_pipe_stops_the_run_with_one_message(share):
    add_files(share, "a", rows=100, width=5000)
    later = add_files(share, "b")
    with start_tap(share.config()) as tap:
        tap.read_until("RECORD")
        tap.process.stdout.close()
        run = tap.finish()
    assert "at a: the target closed the pipe" in failure(run)
    assert "Exception ignored" not in run.stderr
    assert not share.requests_to(faults.storage_of(later))


@pytest.mark.usefixtures("preloaded_tap")
@needs_full_disk
def test_full_disk_under_standard_output_stops_the_run_with_one_message(share):
    add_files(share)
    with FULL_DISK.open("wb") as full, start_tap(share.config(), stdout=full) as tap:
        run = tap.finish()
    assert "cannot write to standard output: No space left on device" in failure(run)


@needs_full_disk
def test_full_temporary_folder_stops_the_run_and_the_next_one_finishes(share, monkeypatch):
    table, later = add_files(share, "things"), add_files(share, "zebras")
    target = Target(hard_delete=True)
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "TemporaryFile", lambda **_: FULL_DISK.open("r+b"))
        line = failure(sync(share, target))
    assert "at things: cannot use the temporary folder: No space left on device" in line
    assert not share.requests_to(faults.storage_of(later))
    assert_copies(share, table, target)


@pytest.mark.usefixtures("preloaded_tap")
def test_pipe_that_does_not_block_loses_nothing(share):
    table = add_files(share, rows=100, width=5000)
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with start_tap(share.config(), stdout=writing) as tap, os.fdopen(reading, "rb") as pipe:
        os.close(writing)
        output = pipe.read().decode()
        tap.finish().ok()
    target = Target()
    target.load(output)
    assert target.live_rows("things") == table.live_rows()


@pytest.mark.usefixtures("preloaded_tap")
@pytest.mark.parametrize("refresh_tokens", [True, False])
def test_downloads_wait_for_a_stalled_target_and_outlive_their_links(share, refresh_tokens):
    table = add_files(share, files=10, rows=50, width=5000)
    table.remove(499, by="vector")
    if not refresh_tokens:
        share.always(faults.no_refresh_tokens, faults.query)
    with start_tap(share.config(max_parallel_downloads=2, max_retries=0, **NO_LEDGER)) as tap:
        tap.read_until("RECORD")
        # Each file's keys have been read before the first row.
        tap.wait_until(lambda: len(share.requests_to(faults.data_file)) >= 10 + 4)
        assert len(share.requests_to(faults.data_file)) == 10 + 4
        share.expire_links()
        run = tap.finish().ok()
    target = Target()
    target.load(run)
    assert target.live_rows("things") == table.live_rows()
    assert len(share.requests_to(faults.query)) == 2


def test_downloads_never_lead_the_output_by_more_than_the_budget(share, monkeypatch):
    table = add_files(share, files=12)
    monkeypatch.setattr(reader, "READ_AHEAD_BYTES", 3.5 * len(table.files[0].content))
    write, downloads_at_each_file = RecordSink.write, []

    def count_and_write(sink, rows):
        downloads_at_each_file.append(len(share.requests_to(faults.data_file)))
        return write(sink, rows)

    monkeypatch.setattr(RecordSink, "write", count_and_write)
    # With no ledger, each file's rows are written as soon as they are read.
    assert_copies(share, table, emit_activate_version_messages=True)
    key_reads = 12
    leads = [count - key_reads - written for written, count in enumerate(downloads_at_each_file)]
    assert len(leads) == 12
    assert max(leads) <= 3


def test_help_says_what_the_tap_is_and_shows_two_examples():
    text = run_tap_inline(None, "--help").ok().stdout
    for words in ("exact copy of an Atlassian", '{"profile_path": ', '{"demo": true}'):
        assert words in text
