"""Groups data by hash through temporary disk, so that memory stays flat.

Data is written in runs, each sorted by partition. Reading one partition from every run then gives
all the items that have a hash in that partition's range.
"""

import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tap_atlassian_datalake.sync.hashing import Hashes

Records = NDArray[Any]

RUN_BYTES = 4 * 1024 * 1024
_RECORD_PARTITIONS = 4096
_HALF_OF_THE_BITS = np.uint64(32)


def partition_of(hashes: Hashes, partitions: int) -> NDArray[np.intp]:
    """Number the partition of each hash. Partitions cut the range of hashes into equal parts."""
    scaled = (hashes >> _HALF_OF_THE_BITS) * np.uint64(partitions)
    return (scaled >> _HALF_OF_THE_BITS).astype(np.intp)


def order_by_partition(
    hashes: Hashes, partitions: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Give the stable order that sorts hashes by partition, and the count in each partition."""
    numbers = partition_of(hashes, partitions)
    # numpy sorts small integers by radix, in linear time.
    order = np.argsort(numbers.astype(np.min_scalar_type(partitions)), kind="stable")
    return order, np.bincount(numbers, minlength=partitions)


class RunFile:
    """A temporary file of runs, in which any range of partitions can be read back."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        # For each run, its offset in the file, and from there the offset of each partition.
        self._runs: list[tuple[int, NDArray[np.unsignedinteger]]] = []

    def __len__(self) -> int:
        return len(self._runs)

    def close(self) -> None:
        """Delete the file."""
        if self._file:
            self._file.close()

    def append(self, content: Iterable[Any], partition_sizes: NDArray[np.intp]) -> None:
        """Write one run: buffers in the order of their partitions, and each partition's bytes."""
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        offsets = np.append(0, partition_sizes.cumsum())
        self._runs.append((self._file.seek(0, 2), offsets.astype(np.min_scalar_type(offsets[-1]))))
        self._file.writelines(content)

    def read(self, first: int, end: int) -> Iterator[bytes]:
        """Yield from each run, oldest first, the bytes of the partitions `first` to `end - 1`."""
        for run_offset, offsets in self._runs:
            if self._file and (size := int(offsets[end] - offsets[first])):
                self._file.seek(run_offset + int(offsets[first]))
                yield self._file.read(size)


class RecordSpill:
    """Collects numpy records that have a 64-bit `hash` field, and gives them back grouped by it."""

    def __init__(self) -> None:
        self._buffer: list[Records] = []
        self._buffered_bytes = 0
        self._runs = RunFile()
        self._dtype: np.dtype[Any] = np.dtype(np.void)

    def close(self) -> None:
        """Free the temporary disk."""
        self._runs.close()

    def add(self, records: Records) -> None:
        """Add records."""
        self._dtype = records.dtype
        self._buffer.append(records)
        self._buffered_bytes += records.nbytes
        if self._buffered_bytes >= RUN_BYTES:
            self._write_run()

    def parts(self) -> Iterator[Records]:
        """Yield every record, in parts of about one run's size. Equal hashes share a part."""
        if not self._runs:
            if self._buffer:
                yield np.concatenate(self._buffer)
            return
        if self._buffer:
            self._write_run()
        step = max(_RECORD_PARTITIONS // len(self._runs), 1)
        for first in range(0, _RECORD_PARTITIONS, step):
            pieces = self._runs.read(first, min(first + step, _RECORD_PARTITIONS))
            yield np.frombuffer(b"".join(pieces), self._dtype)

    def _write_run(self) -> None:
        run = np.concatenate(self._buffer)
        self._buffer, self._buffered_bytes = [], 0
        order, counts = order_by_partition(run["hash"], _RECORD_PARTITIONS)
        self._runs.append([run.take(order).tobytes()], counts * run.itemsize)


def with_repeated_hash(records: Records) -> Records:
    """Keep the records whose hash occurs more than once."""
    hashes = np.sort(records["hash"])
    repeated = hashes[1:][hashes[1:] == hashes[:-1]]
    return records[np.isin(records["hash"], repeated)] if repeated.size else records[:0]
