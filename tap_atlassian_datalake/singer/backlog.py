"""Pauses the tap while too many batch files wait for the loader, so that the disk cannot fill.

With RECORDs, a full pipe pauses the tap. BATCH messages are too short for that, so the tap watches
the files instead. Most targets never remove a file, and the tap would wait for ever. So it waits
only for a loader that holds a shared lock on the files' folder, as target-postgres-arrow does.
The lock is released when the loader's process ends.
"""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from time import monotonic, sleep

logger = logging.getLogger(__name__)

MAX_WAITING_BYTES = 256 * 1024 * 1024
# How long a loader has to take the lock. It learns of the folder from the first BATCH message.
LOADER_START_SECONDS = 30
_POLL_SECONDS = 0.05


class Backlog:
    """The files of one run that are still in a local folder."""

    def __init__(self, *, has_reader: bool) -> None:
        self._loader_start_seconds = LOADER_START_SECONDS if has_reader else 0
        self._sizes: dict[Path, int] = {}
        self._loader_due_at: float | None = None
        self._logged = False

    def add(self, path: Path, size: int) -> None:
        """Count a file that is about to be announced."""
        self._sizes[path] = size
        if self._loader_due_at is None:
            self._loader_due_at = monotonic() + self._loader_start_seconds

    def wait_for_room(self, size: int, is_stopping: Callable[[], bool]) -> None:
        """Return once a file of this size fits, or no loader is there to make room."""
        while self._sizes and sum(self._sizes.values()) + size > MAX_WAITING_BYTES:
            oldest = next(iter(self._sizes))
            if not oldest.exists():
                del self._sizes[oldest]
            elif is_stopping() or not self._expects_removal(oldest.parent):
                return
            else:
                sleep(_POLL_SECONDS)

    def _expects_removal(self, folder: Path) -> bool:
        """Return whether a loader has locked the folder, or still has time to do so."""
        if _is_locked(folder):
            self._loader_due_at = 0
            return True
        if monotonic() < (self._loader_due_at or 0):
            return True
        if not self._logged:
            logger.info("No loader holds %s, so the tap no longer waits for room there.", folder)
            self._logged = True
        return False


def _is_locked(folder: Path) -> bool:
    try:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        finally:
            os.close(descriptor)
    except (ImportError, OSError) as error:
        # Windows and some network file systems have no such lock.
        return isinstance(error, BlockingIOError)
    return False
