"""Handles SIGTERM and SIGINT, which end a run at once unless a message is being written.

This replaces the SDK's handler, which exits 0 and can cut a line in two.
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
# Supervisors often signal a process and then its group. Signals this close together count as one.
_SAME_REQUEST_SECONDS = 0.2


class StopSignals:
    """Turns a signal into `Stopped`, raised in the main thread wherever that is safe."""

    def __init__(self) -> None:
        self._received: int | None = None
        self._received_at = 0.0
        self._deferred_depth = 0
        self._installed = False

    def install(self) -> None:
        """Install the handler for both signals, if this is the main thread."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, self._handle)
            signal.signal(signal.SIGTERM, self._handle)
            self._installed = True

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Delay `Stopped` until this block, and any deferred block around it, has finished."""
        self._deferred_depth += 1
        try:
            # Install the handler again, because importing polars adds a SIGINT hook of its own.
            # That hook resumes blocked system calls, so this handler would never run. It also
            # raises KeyboardInterrupt while polars is working.
            if self._installed:
                self.install()
            yield
        except KeyboardInterrupt:
            raise Stopped(signal.SIGINT) from None
        finally:
            self._deferred_depth -= 1
        if not self._deferred_depth:
            self.raise_if_requested()

    @property
    def requested(self) -> bool:
        """Whether a signal has come."""
        return self._received is not None

    def raise_if_requested(self) -> None:
        """Raise `Stopped` if a signal has come, even inside a deferred block."""
        if self._received is not None:
            raise Stopped(self._received)

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        if self._received is None:
            self._received, self._received_at = number, time.monotonic()
            if not self._deferred_depth:
                raise Stopped(number)
        elif time.monotonic() - self._received_at > _SAME_REQUEST_SECONDS:
            # A second signal exits at once, since the target may never read the rest of the line.
            os._exit(SIGNAL_EXIT_BASE + number)
