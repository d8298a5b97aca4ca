"""The tap waits for a loader that removes its files, and for no other."""

import subprocess
import sys
import time

import pytest

from tap_atlassian_datalake.singer import backlog
from tap_atlassian_datalake.singer.backlog import Backlog
from tap_atlassian_datalake.targets.files import BatchFile
from tap_atlassian_datalake.targets.folders import BatchFolder
from tests.singer.runs import sync, things
from tests.singer.test_batch_files import batching, five_files


@pytest.fixture
def full(tmp_path, monkeypatch):
    """Gives a backlog of two files that leave no room, of a tap that writes to a pipe."""
    monkeypatch.setattr(backlog, "MAX_WAITING_BYTES", 20)

    def make():
        waiting = Backlog(has_reader=True)
        for name in "ab":
            (tmp_path / name).write_bytes(b"x" * 10)
            waiting.add(tmp_path / name, 10)
        return waiting

    return make


def on_each_pause(monkeypatch, *steps):
    """Take the next step whenever the tap pauses, and give those that are left."""
    left = list(steps)
    monkeypatch.setattr(backlog, "sleep", lambda _: left.pop(0)())
    return left


def test_tap_waits_for_a_loader_that_is_still_starting(full, tmp_path, monkeypatch):
    left = on_each_pause(monkeypatch, lambda: None, (tmp_path / "a").unlink)

    full().wait_for_room(10, lambda: False)

    assert not left


def test_tap_stops_waiting_for_a_target_that_removes_nothing(full, monkeypatch):
    waiting, later = full(), time.monotonic() + backlog.LOADER_START_SECONDS
    left = on_each_pause(
        monkeypatch, lambda: monkeypatch.setattr(backlog, "monotonic", lambda: later)
    )

    waiting.wait_for_room(10, lambda: False)
    waiting.wait_for_room(10, lambda: False)

    assert not left


def test_tap_waits_for_a_stalled_loader_until_it_dies(full, tmp_path, monkeypatch):
    hold = "import fcntl, os; fcntl.flock(os.open('.', 0), fcntl.LOCK_SH); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", hold], cwd=tmp_path, **pipes) as loader:
        loader.stdout.readline()
        left = on_each_pause(monkeypatch, lambda: None, lambda: (loader.kill(), loader.wait()))

        full().wait_for_room(10, lambda: False)

    assert not left


def test_signal_ends_the_wait(full, monkeypatch):
    left = on_each_pause(monkeypatch, lambda: None)

    full().wait_for_room(10, lambda: not left)

    assert not left


def test_files_of_all_streams_stay_under_the_bound_behind_the_loader(share, tmp_path, monkeypatch):
    five_files(share)
    things(share, name="more")
    settings = batching(tmp_path, "arrow", size=2)
    sync(share, **settings).ok()
    files = list(tmp_path.iterdir())
    bound = 3 * max(file.stat().st_size for file in files)
    monkeypatch.setattr(backlog, "MAX_WAITING_BYTES", bound)
    taken, seen, folder = [], [], BatchFolder(tmp_path)

    def load(path):
        file = BatchFile(path.as_uri(), "arrow", {})
        taken.append(file.read().num_rows)
        folder.remove_loaded(path)

    def load_oldest(_seconds):
        waiting = sorted(tmp_path.iterdir(), key=lambda path: path.name)
        seen.append(sum(path.stat().st_size for path in waiting))
        load(waiting[0])

    for path in files:
        load(path)
    taken.clear()
    monkeypatch.setattr(backlog, "sleep", load_oldest)

    sync(share, **settings).ok()

    assert 0 < max(seen) <= bound
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= bound
    for path in list(tmp_path.iterdir()):
        load(path)
    assert sum(taken) == 13
    folder.close()
