"""Writes Singer messages to standard output, and never stops in the middle of a line."""

import errno
import io
import os
import re
import select
import sys
from contextlib import suppress
from typing import Any, TextIO

from singer_sdk.singerlib import Message
from singer_sdk.singerlib.encoding import GenericSingerWriter
from singer_sdk.singerlib.json import serialize_json

from tap_atlassian_datalake.errors import OutputError
from tap_atlassian_datalake.singer.stop import StopSignals

# The system may resume a write after a signal. Slices limit how much a slow target must then read
# before the tap can stop.
_SLICE_BYTES = 1024 * 1024
_LONG_RUN_BYTES = 32 * 1024 * 1024
_WIDE_PIPE_BYTES = 1024 * 1024
_LINE_END = re.compile(b"\n")


class Output(GenericSingerWriter[bytes, Message]):
    """The writer through which every message goes."""

    def __init__(self) -> None:
        self.stop = StopSignals()
        self.bytes_written = 0
        self._failure: str | None = None

    def serialize_message(self, message: Message) -> bytes:
        """Encode an SDK message as one line."""
        return line(message.to_dict())

    def write_message(self, message: Message) -> None:
        """Write an SDK message."""
        self.write(self.serialize_message(message))

    def write(self, lines: bytes | memoryview) -> None:
        """Write whole lines. If a signal comes, stop at the end of a line."""
        with self.stop.deferred():
            # After a failed write, the next line would continue a broken one.
            if self._failure is None:
                try:
                    self._write_lines(memoryview(lines))
                except BrokenPipeError:
                    self._failure = "the target closed the pipe. Its own log says why."
                except OSError as error:
                    self._failure = (
                        f"cannot write to standard output: {error.strerror}. "
                        "Free some space or fix the destination, and run again."
                    )
            if self._failure:
                raise OutputError(self._failure)

    def _write_lines(self, data: memoryview) -> None:
        done = 0
        while done < len(data):
            if done and data[done - 1] == ord("\n"):
                self.stop.raise_if_requested()
            end = done + _SLICE_BYTES
            if self.stop.requested and (line_end := _LINE_END.search(data, done, end)):
                end = line_end.end()
            done += _write_some(data, done, end)
        if self.bytes_written < _LONG_RUN_BYTES <= self.bytes_written + done:
            _widen_pipe()
        self.bytes_written += done


def has_reader() -> bool:
    """Tell whether a loader may be reading standard output.

    None is if that is a terminal, or if the log goes there too, as under `meltano config test`.
    """
    try:
        return not (
            sys.stdout.isatty() or os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
        )
    except (AttributeError, OSError, ValueError):
        # A caller in this process has put an object of its own in the place of one of them.
        return True


def line(message: dict[str, Any]) -> bytes:
    """Encode one message as the SDK would."""
    return f"{serialize_json(message)}\n".encode()


def _widen_pipe() -> None:
    """Enlarge the pipe's buffer, on Linux.

    With the default buffer, the target wakes for every 64 KiB, which costs CPU in a long run.
    """
    with suppress(ImportError, AttributeError, OSError):
        import fcntl

        fcntl.fcntl(sys.stdout, fcntl.F_SETPIPE_SZ, _WIDE_PIPE_BYTES)


def _write_some(data: memoryview, start: int, end: int) -> int:
    """Write `data[start:end]`, and return the number of bytes written, which may be fewer."""
    # Looked up on each call, since the SDK's test runner swaps it.
    stdout: TextIO | None = sys.stdout
    if stdout is None:
        raise OSError(errno.EBADF, "it is closed")
    try:
        descriptor = stdout.fileno()
    except (AttributeError, io.UnsupportedOperation):
        # A text stream takes all the remaining data, since a slice could end inside a character.
        stdout.write(str(data[start:], "utf-8"))
        stdout.flush()
        return len(data) - start
    while True:
        try:
            return os.write(descriptor, data[start:end])
        except BlockingIOError:  # noqa: PERF203
            select.select([], [descriptor], [])
