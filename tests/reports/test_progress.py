import contextlib
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
import threading

import pytest

from tap_atlassian_datalake.reports import layout, progress
from tap_atlassian_datalake.sync.stats import Stats
from tests.reports.running import tap
from tests.support import faults
from tests.support.messages import parse_lines
from tests.support.process import EXECUTABLE, TIMEOUT_SECONDS
from tests.support.rows import row

BAR = r"things +(\d+)%\|.*\| [\d.]+k?B/[\d.]+kB, (\d+) rows?, \d\d:\d\d left"


class Terminal:
    """The far side of a pseudo-terminal."""

    def __init__(self, descriptor):
        self._descriptor, self._received = descriptor, b""

    @property
    def text(self):
        return self._received.decode(errors="replace")

    def read_until(self, pattern=None):
        # Linux reports the end of a pseudo-terminal as an error.
        with contextlib.suppress(OSError):
            while not (pattern and re.search(pattern, self.text)):
                if not (chunk := os.read(self._descriptor, 65536)):
                    break
                self._received += chunk

    def screen(self):
        """The lines as a person sees them, after each carriage return has overwritten some."""
        lines = []
        for line in self.text.split("\n"):
            shown = ""
            for part in line.split("\r"):
                shown = part + shown[len(part) :]
            lines.append(shown.rstrip())
        return lines


@contextlib.contextmanager
def on_terminal(share, folder, *flags, columns=100, stdout=None):
    """Run the tap with standard error, and by default standard output, on a pseudo-terminal."""
    (folder / "config.json").write_text(json.dumps(share.config()))
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", columns and 24, columns, 0, 0))
    command = [EXECUTABLE, "--config", folder / "config.json", *flags]
    with subprocess.Popen(command, stdout=stdout or theirs, stderr=theirs) as process:
        os.close(theirs)
        watchdog = threading.Timer(TIMEOUT_SECONDS, process.kill)
        watchdog.start()
        terminal = Terminal(ours)
        try:
            yield terminal
            terminal.read_until()
            assert process.wait() == 0, terminal.text
        finally:
            watchdog.cancel()
            process.kill()
            os.close(ours)


@pytest.fixture
def gate(share):
    """Holds a read between its two files. The second needs a retry, which is logged."""
    table, gate = share.add_table(), faults.Gate()
    table.add_file([row(1), row(2)])
    second = faults.download_of(table.add_file([row(3), row(4)]))
    # The first download is of its keys.
    share.inject(gate, on=second, skip=1)
    share.inject(faults.status(503), on=second, skip=1)
    return gate


@pytest.mark.slow
@pytest.mark.parametrize("columns", [100, 0], ids=["100 columns", "size unknown"])
def test_terminal_gets_a_bar_that_log_lines_do_not_garble(share, gate, tmp_path, columns):
    with (
        (tmp_path / "out").open("w") as stdout,
        on_terminal(share, tmp_path, columns=columns, stdout=stdout) as terminal,
    ):
        terminal.read_until(BAR)
        gate.release()

    frames = list(re.finditer(BAR.replace(".*", "[^|]*"), terminal.text))
    # The keys are read first, and the gate holds up those of the second file.
    assert frames[0].groups() == ("50", "0")
    assert frames[-1].groups() == ("100", "4")
    assert {len(frame[0]) for frame in frames} == {(columns or 80) - 1}
    screen = list(filter(None, terminal.screen()))
    assert any("Retrying" in line for line in screen)
    assert [
        line for line in screen if not re.match(r"\d{4}-\d\d-\d\d ", line) or "%|" in line
    ] == []
    messages = parse_lines((tmp_path / "out").read_text())
    assert sum(message["type"] == "RECORD" for message in messages) == 4


@pytest.mark.slow
def test_audit_wipes_its_bar_before_its_table(share, gate, tmp_path):
    with on_terminal(share, tmp_path, "--audit") as terminal:
        terminal.read_until(BAR)
        gate.release()

    assert re.search(BAR, terminal.text)
    assert not any("%|" in line for line in terminal.screen())
    assert any(line.startswith("Stream  Live") for line in terminal.screen())


@pytest.mark.slow
def test_messages_on_the_terminal_get_no_bar(share, tmp_path):
    share.add_table().append([row(1)])

    with on_terminal(share, tmp_path) as terminal:
        pass

    assert '"RECORD"' in terminal.text
    assert "%|" not in terminal.text


def test_log_gets_progress_lines_while_the_read_stalls(share, gate, monkeypatch):
    def release_once_shown(stats, seconds, describe=progress.progress_text):
        if stats.rows:
            text = describe(stats, seconds)
            gate.release()
            return text
        return describe(stats, seconds)

    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(progress, "progress_text", release_once_shown)

    run = tap(share).ok()

    assert re.search(r"things: \d+%, [\d.]+ kB of [\d.]+ kB, 2 rows, about \d+ s left", run.stderr)
    assert "\r" not in run.stderr


@pytest.mark.parametrize(
    ("stats", "text"),
    [
        (Stats(), "listing its files and reading their keys"),
        (Stats(bytes_to_read=999), "0%, 0 B of 999 B, 0 rows"),
        (
            Stats(bytes_read=10**9, bytes_to_read=4 * 10**9, rows=2500),
            "25%, 1.0 GB of 4.0 GB, 2,500 rows, about 3 min left",
        ),
    ],
)
def test_time_left_follows_the_rate_so_far(stats, text):
    assert progress.progress_text(stats, 60) == text


def test_size_moves_to_the_next_unit_before_it_rounds_to_a_thousand():
    assert [layout.size(n) for n in (1000, 999_949, 999_999)] == ["1.0 kB", "999.9 kB", "1.0 MB"]
