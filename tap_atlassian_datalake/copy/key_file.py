"""Keeps keys on temporary disk, so that any of them can be fetched again by its position."""

import tempfile
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyroaring import BitMap64

_OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class KeyFile:
    """Batches in Arrow's IPC format. Positions count from the first row of the first."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        # Each batch's place in the file, and its first row's position.
        self._batches: list[tuple[int, int]] = []
        self.rows = 0

    def close(self) -> None:
        """Free the temporary disk."""
        self._file.close()

    def add(self, keys: pa.RecordBatch) -> None:
        """Append keys."""
        self._batches.append((self._file.seek(0, 2), self.rows))
        with pa.ipc.new_stream(self._file, keys.schema, options=_OPTIONS) as writer:
            writer.write_batch(keys)
        self.rows += keys.num_rows

    def at(self, positions: BitMap64) -> Iterator[tuple[NDArray[np.int64], pa.RecordBatch]]:
        """Yield some of these positions at a time, with their keys."""
        ends = [*(first for _, first in self._batches[1:]), self.rows]
        for (offset, first), end in zip(self._batches, ends, strict=False):
            if wanted := positions & BitMap64(range(first, end)):
                self._file.seek(offset)
                keys = pa.ipc.open_stream(self._file).read_next_batch()
                found = np.asarray(wanted.to_array(), np.int64)
                yield found, keys.take(found - first)
