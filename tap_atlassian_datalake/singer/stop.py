"""SIGTERM and SIGINT end a run at once, except in the middle of a write.

The SDK's own handler exits 0, and can cut a line in two.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from tap_atlassian_datalake.errors import Stopped

SIGNAL_EXIT_BASE = 128
# Supervisors often signal a process and then its group, which is one request and not two.
_ECHO_SECONDS = 0.2


class StopSignals:
    """Turns a signal into `Stopped`, raised in the main thread wherever that is safe."""

    def __init__(self) -> None:
        self._received: int | None = None
        self._received_at = 0.0
        self._depth = 0
        self._installed = False

    def install(self) -> None:
        """Take over both signals."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, self._handle)
            signal.signal(signal.SIGTERM, self._handle)
            self._installed = True

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Finish this block before stopping."""
        self._depth += 1
        try:
            # Importing polars puts a SIGINT hook in front of this one. It resumes blocked system
            # calls, so that the handler never runs, and raises KeyboardInterrupt in its own work.
            if self._installed:
                self.install()
            yield
        except KeyboardInterrupt:
            raise Stopped(signal.SIGINT) from None
        finally:
            self._depth -= 1
        if not self._depth:
            self.raise_if_requested()

    @property
    def requested(self) -> bool:
        """Whether a signal has come."""
        return self._received is not None

    def raise_if_requested(self) -> None:
        """Stop here if a signal has come, even inside a deferred block."""
        if self._received is not None:
            raise Stopped(self._received)

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        if self._received is None:
            self._received, self._received_at = number, time.monotonic()
            if not self._depth:
                raise Stopped(number)
        elif time.monotonic() - self._received_at > _ECHO_SECONDS:
            # The target may never read the rest of the line.
            os._exit(SIGNAL_EXIT_BASE + number)
