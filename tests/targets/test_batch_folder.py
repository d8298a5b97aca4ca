"""The loader checks the files that the tap writes, and removes those of failed runs."""

import os
from contextlib import closing

import pytest

from tap_atlassian_datalake.targets.folders import BatchFolder
from tests.e2e.tables import add_things
from tests.singer.runs import sync
from tests.targets.loading import Copy


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "batches"


def run_tap(share, folder, file_format="arrow", minutes_later=61):
    """Return the tap's messages. The files of earlier runs are first made older."""
    for file in folder.glob("*"):
        os.utime(file, (file.stat().st_atime, file.stat().st_mtime - 60 * minutes_later))
    encoding = {"format": file_format, "compression": "none"}
    batches = {"encoding": encoding, "storage": {"root": str(folder)}}
    return sync(share, batch_config=batches).ok().stdout


@pytest.mark.parametrize("file_format", ["arrow", "parquet"])
def test_file_with_one_changed_byte_is_refused(share, postgres, folder, caplog, file_format):
    add_things(share)
    messages = run_tap(share, folder, file_format)
    (file,) = folder.iterdir()
    file.write_bytes(file.read_bytes().replace(b"thing 3", b"thing 8", 1))
    copy = Copy(postgres, "copy")

    assert copy.load(messages).exit_code == 1
    assert "is damaged" in caplog.messages[-1]
    assert "checksum" in caplog.messages[-1]
    assert not postgres.rows("copy", "things")


def test_good_run_removes_the_files_of_failed_runs(share, postgres, folder):
    add_things(share)
    for file_format in ("arrow", "arrow", "parquet"):
        run_tap(share, folder, file_format)
    (folder / f"things-{'0' * 32}-000001.arrow").write_text("an older release's file, cut short")

    Copy(postgres, "copy").load(run_tap(share, folder)).ok()

    assert not list(folder.iterdir())
    assert len(postgres.rows("copy", "things")) == 5


def test_files_that_are_not_leftovers_stay(share, postgres, folder):
    add_things(share)
    folder.mkdir()
    for name in ("things-notes.arrow", f"other_stream-{'0' * 32}-000001.arrow"):
        (folder / name).touch()
    first, second = run_tap(share, folder), run_tap(share, folder)
    copy = Copy(postgres, "copy")

    copy.load(first).ok()
    copy.load(second).ok()

    assert len(list(folder.iterdir())) == 2


def test_files_stay_while_another_loader_uses_the_folder(share, postgres, folder):
    add_things(share)
    other_job, this_job = run_tap(share, folder), run_tap(share, folder)

    with closing(BatchFolder(folder)):
        Copy(postgres, "this").load(this_job).ok()

    Copy(postgres, "other").load(other_job).ok()


def test_files_stay_while_their_own_loader_is_starting(share, postgres, folder):
    add_things(share)
    other_worker, this_worker = run_tap(share, folder), run_tap(share, folder, minutes_later=1)
    copy = Copy(postgres, "copy")

    copy.load(this_worker).ok()
    copy.load(other_worker).ok()

    assert not list(folder.iterdir())
