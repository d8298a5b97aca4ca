"""Removes local batch files: each one as it is loaded, and those that failed runs left behind."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from tap_atlassian_datalake.targets.errors import LoadError

# The tap names a file `<prefix><stream>-<random id>-<number>`, then a checksum and an extension.
_TAPS_FILE_NAME = re.compile(r"(?P<stream>.+)-[0-9a-f]{32}-\d{6,}(-crc32-\w{8})?\.(arrow|parquet)")
# A loader learns of the folder from its first BATCH message, so until then no lock protects its
# tap's files. That lasts seconds, unless the loader has to wait for the database.
_LEAST_LEFTOVER_AGE_NS = 3600 * 10**9


class BatchFolder:
    """A local folder that this loader takes batch files from.

    The loader holds a shared lock on the folder until `close`. The lock tells the tap that files
    are being removed, so that it is safe to wait for room. It also tells other loaders that the
    folder is in use.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        # For each stream, when the first file that this run loaded was written.
        self._first_written_at: dict[str, int] = {}
        self._descriptor: int | None = None
        self._try_lock(exclusive=False)

    def remove_loaded(self, file: Path) -> None:
        """Remove a file whose rows are loaded, which gives the tap room for another."""
        if stream := _stream_of(file):
            with suppress(FileNotFoundError):
                self._first_written_at.setdefault(stream, file.stat().st_mtime_ns)
        try:
            file.unlink(missing_ok=True)
        except OSError as error:
            raise LoadError(
                f"cannot remove the batch file {file} ({error.strerror}). "
                "Let the loader write to its folder, and run again."
            ) from None

    def remove_leftovers(self) -> int:
        """Remove earlier runs' files of the streams that this run loaded, and count them.

        A failed run leaves files that nothing will read, since the next run writes the rows again.
        While another loader uses the folder, nothing is removed: the files may be that loader's.
        Nor is a file of the last hour, whose loader may be starting.
        """
        if not self._try_lock(exclusive=True):
            return 0
        removed, recent = 0, time.time_ns() - _LEAST_LEFTOVER_AGE_NS
        for file in self._path.iterdir():
            first_loaded = self._first_written_at.get(_stream_of(file), 0)
            # The load has succeeded, so a file that belongs to another user must not fail it.
            with suppress(OSError):
                if file.stat().st_mtime_ns < min(first_loaded, recent):
                    file.unlink()
                    removed += 1
        return removed

    def close(self) -> None:
        """Release the lock."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _try_lock(self, *, exclusive: bool) -> bool:
        """Lock the folder, and say whether that worked. Windows and some NFS mounts cannot."""
        try:
            import fcntl

            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_RDONLY)
            mode = fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH
            fcntl.flock(self._descriptor, mode)
        except (ImportError, OSError):
            return False
        return True


def _stream_of(file: Path) -> str:
    """Return the prefix and stream in a file's name, or "" if the tap did not name the file."""
    match = _TAPS_FILE_NAME.fullmatch(file.name)
    return match["stream"] if match else ""
