"""SIGTERM and SIGINT, sent to a real process."""

import json
import signal
import subprocess
import sys
import time

import pytest
from singer_sdk import Tap

from tests.sharing.checks import NO_LEDGER, add_files
from tests.support import faults
from tests.support.process import run_tap_inline, start_tap
from tests.support.tables import number
from tests.support.target import Target

pytestmark = pytest.mark.slow

ROWS = 300


@pytest.fixture
def table(share):
    """Three files, each of which fills a pipe many times over."""
    return add_files(share, rows=ROWS, width=5000)


def assert_stopped(run, by):
    assert run.exit_code == 128 + by, run.stderr
    assert f"Stopped by {by.name}" in run.stderr
    assert "Traceback" not in run.stderr
    assert not run.of_type("ACTIVATE_VERSION")


def assert_resumes_at_second_file(share, table, run, **settings):
    target = Target(hard_delete=True)
    target.load(run)
    share.clear_faults()
    share.requests.clear()
    rerun = run_tap_inline(share.config(**settings), state=target.state).ok()
    target.load(rerun)
    assert target.live_rows("things") == table.live_rows()
    assert min(map(number, rerun.records())) == ROWS


@pytest.mark.parametrize(("by", "unbuffered"), [(signal.SIGTERM, "1"), (signal.SIGINT, "")])
def test_signal_during_a_write_to_a_full_pipe_ends_it_at_a_line(share, table, by, unbuffered):
    with start_tap(share.config(**NO_LEDGER), env={"PYTHONUNBUFFERED": unbuffered}) as tap:
        while number(tap.read_until("RECORD")["record"]) < ROWS:
            pass
        run = tap.finish(by)
    assert_stopped(run, by)
    # A slow target would take longer over the whole batch than a supervisor waits.
    assert len(run.records()) < 1.5 * ROWS
    assert_resumes_at_second_file(share, table, run, **NO_LEDGER)


@pytest.mark.parametrize(
    ("by", "fault"),
    [
        (signal.SIGINT, faults.hang),
        (signal.SIGTERM, lambda: faults.status(429, {"Retry-After": "600"})),
    ],
    ids=["hung-request", "retry-wait"],
)
@pytest.mark.usefixtures("preloaded_tap")
def test_signal_ends_a_wait_for_storage_and_leaves_no_files(share, table, tmp_path, by, fault):
    injection = share.inject(fault(), faults.download_of(table.files[1]), times=None, skip=1)
    config = share.config(request_timeout_seconds=600)
    with start_tap(config, env={"TMPDIR": str(tmp_path)}) as tap:
        while number(tap.read_until("RECORD")["record"]) < ROWS - 1:
            pass
        tap.read_until("STATE")
        tap.wait_until(lambda: injection.hits)
        run = tap.finish(by)
    assert_stopped(run, by)
    assert not list(tmp_path.iterdir())
    assert_resumes_at_second_file(share, table, run)


@pytest.mark.usefixtures("preloaded_tap")
def test_signal_ends_a_request_that_hangs_in_the_main_thread(share):
    gate = faults.hang()
    share.inject(gate, faults.listing)
    with start_tap(share.config(request_timeout_seconds=600)) as tap:
        gate.wait_until_reached()
        assert_stopped(tap.finish(signal.SIGTERM), signal.SIGTERM)


@pytest.mark.usefixtures("preloaded_tap")
def test_signal_ends_a_retry_wait_in_the_main_thread(share):
    share.always(faults.status(503, {"Retry-After": "600"}), faults.listing)
    with start_tap(share.config()) as tap:
        tap.wait_until(lambda: "Retrying in 600" in tap.stderr)
        assert_stopped(tap.finish(signal.SIGINT), signal.SIGINT)


@pytest.mark.usefixtures("preloaded_tap")
def test_signal_writes_the_checkpoints_that_were_being_held_back(share):
    table = add_files(share, files=150, rows=1)
    gate = faults.hang()
    share.inject(gate, faults.download_of(table.files[-1]), skip=1)
    with start_tap(share.config(**NO_LEDGER)) as tap:
        while number(tap.read_until("RECORD")["record"]) < 148:
            pass
        run = tap.finish(signal.SIGTERM)
    assert_stopped(run, signal.SIGTERM)
    share.clear_faults()
    resent = run_tap_inline(share.config(**NO_LEDGER), state=run.state).ok().records()
    # The signal may come between the last row and its checkpoint.
    assert list(map(number, resent)) in ([149], [148, 149])


def test_second_signal_ends_a_write_that_nobody_reads(share):
    add_files(share, files=1, rows=1, width=2_000_000)
    with start_tap(share.config()) as tap:
        tap.read_until("STATE")
        assert tap.process.stdout.read(1000)
        while tap.process.poll() is None:
            tap.process.send_signal(signal.SIGTERM)
            time.sleep(0.1)
        assert tap.process.returncode == 128 + signal.SIGTERM


def test_signal_as_the_sdk_starts_does_not_exit_0(share, table, monkeypatch):
    sdk_init = Tap.__init__

    def init_then_signal(self, **options):
        sdk_init(self, **options)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Tap, "__init__", init_then_signal)
    # Without a handler of its own the tap would end the test run.
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        assert run_tap_inline(share.config()).exit_code == 128 + signal.SIGTERM
    finally:
        signal.signal(signal.SIGTERM, before)


@pytest.mark.parametrize(
    "trigger",
    [
        "sys.addaudithook(lambda _, about: about[:1] == ('singer_sdk',) and stop())",
        "atexit.register(stop)",
    ],
    ids=["during imports", "during the exit"],
)
def test_signal_before_or_after_the_work_prints_no_traceback(share, tmp_path, trigger):
    add_files(share)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(share.config()))
    script = f"""
import atexit, runpy, signal, sys
stop = lambda: signal.raise_signal(signal.SIGINT)
{trigger}
runpy.run_module("tap_atlassian_datalake", run_name="__main__")
"""
    command = [sys.executable, "-c", script, "--config", config]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ended.returncode == -signal.SIGINT
    assert "Traceback" not in ended.stderr
