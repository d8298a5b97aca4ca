"""Runs whole processes and takes their CPU time, wall time and peak memory from the kernel.

This process imports nothing heavy, because a child's reported peak memory is never less than its
parent's.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO, Any

from uv import find_uv_bin

BIN = Path(sys.executable).parent
_READ_BYTES = 1024 * 1024
_TAIL_BYTES = 4 * 1024 * 1024
_RECORD = b'{"type":"RECORD",'
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Shape:
    """A share to generate. `copies` lists each file that many times, under other ids."""

    rows: int
    files: int
    # The mean length of a description.
    words: int = 90
    name: str = "issues"
    tables: int = 1
    copies: int = 1
    # If this is set, the table has that many files of ten narrow rows instead.
    tiny_files: int = 0
    api_delay: float = 0
    storage_delay: float = 0


@dataclass(frozen=True)
class Share:
    """A share that is being served."""

    folder: Path
    profile_path: Path
    server: subprocess.Popen

    def change(self, how: str) -> int:
        """Have the server make one of `changes.CHANGES`, and return the bytes of the new files."""
        return self._ask(how)

    def downloads(self) -> tuple[int, int]:
        """Return the number of downloads, and their bytes, since this was last called."""
        return tuple(self._ask("downloads"))

    def requests(self) -> int:
        """Return the number of requests, with downloads, since this was last called."""
        return self._ask("requests")

    def totals(self) -> list[int]:
        """Return `dataset.totals` of the table as it is now."""
        return self._ask("totals")

    def _ask(self, command: str) -> Any:
        os.write(self.server.stdin.fileno(), f"{command}\n".encode())
        return json.loads(self.server.stdout.readline())


@dataclass(frozen=True)
class Usage:
    """What one process cost, and what it wrote."""

    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float
    records: int = 0
    # The whole output, unless it is larger than a few megabytes.
    tail: bytes = b""

    @property
    def state(self) -> Any:
        """The last STATE's value."""
        return json.loads(self.tail.splitlines()[-1])["value"]


@contextmanager
def serving(shape: Shape, workspace: Path) -> Iterator[Share]:
    """Serve a share from another process. Its files are kept for the next share of this size."""
    folder = workspace / f"{shape.rows}-rows-{shape.files}-files-{shape.words}-words"
    flags = [f"--{name}={value}" for name, value in asdict(shape).items()]
    command = [sys.executable, "-m", "benchmarks.serve", folder, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        profile_path = folder.with_suffix(f".{server.pid}.share")
        profile_path.write_bytes(server.stdout.readline())
        yield Share(folder, profile_path, server)


def run(
    command: Sequence[str | Path],
    *,
    stall_seconds: float = 0,
    count: bool = True,
    stdin: Any = None,
    exit_code: int = 0,
) -> Usage:
    """Run a command, read all of its output, and return what it cost.

    `stall_seconds` delays the reading, as a slow target would. `count` counts the RECORD messages.
    Counting competes for the CPU's caches, so turn it off when CPU time is being measured.
    """
    with tempfile.TemporaryFile() as stderr:
        started = time.perf_counter()
        with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr) as child:
            time.sleep(stall_seconds)
            records, tail, buffer = 0, bytearray(), bytearray(_READ_BYTES)
            while size := os.readv(child.stdout.fileno(), [buffer]):
                if count:
                    # Search the end of the previous read too, in case a marker was cut in two.
                    start = max(len(tail) - len(_RECORD) + 1, 0)
                    tail += memoryview(buffer)[:size]
                    records += tail.count(_RECORD, start)
                    del tail[:-_TAIL_BYTES]
            usage = _wait(child, started, stderr, exit_code)
    return replace(usage, records=records, tail=bytes(tail))


def pipe(source: Sequence[str | Path], sink: Sequence[str | Path]) -> list[Usage]:
    """Run one command into another, and return what each cost."""
    with tempfile.TemporaryFile() as stderr:
        started = time.perf_counter()
        with subprocess.Popen(source, stdout=subprocess.PIPE, stderr=stderr) as child:
            second = run(sink, stdin=child.stdout)
            return [_wait(child, started, stderr, 0), second]


def _wait(child: subprocess.Popen, started: float, stderr: IO[bytes], exit_code: int) -> Usage:
    _, status, usage = os.wait4(child.pid, 0)
    wall_seconds = time.perf_counter() - started
    if os.waitstatus_to_exitcode(status) != exit_code:
        stderr.seek(0)
        sys.exit(f"{child.args} failed:\n{stderr.read().decode()[-4000:]}")
    peak = usage.ru_maxrss * _MAXRSS_BYTES / 1e6
    return Usage(usage.ru_utime + usage.ru_stime, wall_seconds, peak)


def install(folder: Path, *requirements: str | Path) -> Path:
    """Install packages in an environment of their own, and return the folder of its programs."""
    run([find_uv_bin(), "venv", "--allow-existing", "--python", sys.executable, folder])
    run([find_uv_bin(), "pip", "install", "--compile-bytecode", "--python", folder, *requirements])
    return folder / "bin"


def run_tap(  # noqa: PLR0913
    share: Share,
    *flags: str,
    program: Sequence[str | Path] = (BIN / "tap-atlassian-datalake",),
    state: Any = None,
    stall_seconds: float = 0,
    count: bool = True,
    exit_code: int = 0,
    **settings: Any,
) -> Usage:
    """Run a tap on a share. It keeps a ledger only if it is given `ledger_path`."""
    if "ledger_path" not in settings:
        settings["emit_activate_version_messages"] = True
    with tempfile.TemporaryDirectory() as folder:
        config, saved = Path(folder, "config.json"), Path(folder, "state.json")
        config.write_text(json.dumps({"profile_path": str(share.profile_path), **settings}))
        saved.write_text(json.dumps(state or {}))
        command = [*program, "--config", config, "--state", saved, *flags]
        return run(command, stall_seconds=stall_seconds, count=count, exit_code=exit_code)
