"""Standard output, which carries whole Singer messages and nothing else."""

import io
import os
import select
import sys
from typing import Any

from singer_sdk.singerlib import Message
from singer_sdk.singerlib.encoding import GenericSingerWriter
from singer_sdk.singerlib.json import serialize_json

from tap_atlassian_datalake.errors import OutputError
from tap_atlassian_datalake.singer.stop import StopSignals


class Output(GenericSingerWriter[bytes, Message]):
    """The one writer of every message."""

    def __init__(self) -> None:
        self.stop = StopSignals()
        self.bytes_written = 0
        self._failure: str | None = None

    def serialize_message(self, message: Message) -> bytes:
        """Give an SDK message's line."""
        return line(message.to_dict())

    def write_message(self, message: Message) -> None:
        """Write an SDK message."""
        self.write(self.serialize_message(message))

    def write(self, *pieces: bytes | memoryview) -> None:
        """Write pieces that together are whole lines."""
        with self.stop.deferred():
            # After a failed write, the next line would continue a broken one.
            if self._failure is None:
                try:
                    for piece in pieces:
                        _write_all(memoryview(piece))
                        self.bytes_written += len(piece)
                except BrokenPipeError:
                    self._failure = "the target closed the pipe. Its own log says why."
                except OSError as error:
                    self._failure = (
                        f"cannot write to standard output: {error.strerror}. "
                        "Free some space or fix the destination, and run again."
                    )
            if self._failure:
                raise OutputError(self._failure)


def line(message: dict[str, Any]) -> bytes:
    """Encode one message as the SDK would."""
    return f"{serialize_json(message)}\n".encode()


def _write_all(data: memoryview) -> None:
    # Looked up on each call, since the SDK's test runner swaps it.
    stdout = sys.stdout
    try:
        descriptor = stdout.fileno()
    except (AttributeError, io.UnsupportedOperation):
        stdout.write(str(data, "utf-8"))
        stdout.flush()
        return
    while data:
        try:
            # A signal or a full pipe cuts a write short.
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # noqa: PERF203
            select.select([], [descriptor], [])
