"""Looks keys up in a ledger's sorted segments, and records what one read has seen of each key."""

import mmap
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tap_atlassian_datalake.sync.hashing import Hashes, Mask
from tap_atlassian_datalake.sync.ledger import entries, fingerprints
from tap_atlassian_datalake.sync.ledger.interface import DamagedLedgerError
from tap_atlassian_datalake.sync.ledger.segments import Segment
from tap_atlassian_datalake.sync.spill import partition_of

Flags = NDArray[np.uint8]

# The bits of an entry's flags. The key columns show a live row of the key, or a tombstone.
SAW_ROW, SAW_TOMBSTONE = np.uint8(1), np.uint8(2)
# The share accounts for the key, so the tap must make no tombstone for it.
KEPT = np.uint8(4)
# The key is in a file that is not skipped, or has been written since the skipped ones were read.
MAY_HAVE_CHANGED = np.uint8(8)
# This run has sent the key, from an earlier snapshot.
SENT = np.uint8(16)
# A newer segment has an entry for the key too.
_REPLACED = np.uint8(32)
# Partitions beyond this much wait on temporary disk, and are mapped for one search at a time.
CACHE_BYTES = 16 * 1024 * 1024
_PAIR_BYTES = 16


@dataclass(frozen=True)
class Found:
    """The result of a search: for each key, the number of its entry and that entry's fingerprint.

    A key that the ledger lacks has the number -1 and the fingerprint `ABSENT`.
    """

    numbers: NDArray[np.intp]
    fingerprints: Hashes


class Selection(NamedTuple):
    """Some entries of one partition of one segment."""

    segment: int
    partition: int
    rows: Mask
    # Of the whole partition.
    hashes: Hashes
    fingerprints: Hashes


class Index:
    """A searchable view of sorted segments. It reads a partition when a search first needs it."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self._segments = [segment for segment in segments if segment.is_sorted]
        self._counts = [np.array(segment.footer.counts or [0]) for segment in self._segments]
        # Entries are numbered by segment, then by partition.
        starts = np.cumsum([0, *(counts.sum() for counts in self._counts)])
        self._first_numbers = [
            start + counts.cumsum() - counts
            for start, counts in zip(starts, self._counts, strict=False)
        ]
        # One byte for each entry. The last is shared by all the keys that the ledger lacks.
        self._flags = np.zeros(starts[-1] + 1, np.uint8)
        self._cached: dict[tuple[int, int], Hashes] = {}
        self._cached_bytes = 0
        self._overflow = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._overflow_offsets: dict[tuple[int, int], int] = {}
        self._has_flagged_replaced = False

    def close(self) -> None:
        """Free the memory and the temporary disk."""
        self._cached.clear()
        self._overflow.close()

    def find(self, hashes: Hashes, *, before: int | None = None) -> Found:
        """Look up each hash, in the segments `before` one or in all. The newest entry counts."""
        numbers = np.full(len(hashes), -1, np.intp)
        values = np.full(len(hashes), fingerprints.ABSENT)
        order = np.argsort(hashes)
        ordered = hashes[order]
        for segment, counts in enumerate(self._counts[:before]):
            bounds = np.searchsorted(partition_of(ordered, len(counts)), range(len(counts) + 1))
            for partition in np.flatnonzero((np.diff(bounds) > 0) & (counts > 0)).tolist():
                start, end = bounds[partition : partition + 2]
                stored_hashes, stored_fingerprints = self._pairs(segment, partition)
                at = stored_hashes[:-1].searchsorted(ordered[start:end])
                hit = stored_hashes[at] == ordered[start:end]
                rows, at = order[start:end][hit], at[hit]
                numbers[rows] = self._first_numbers[segment][partition] + at
                values[rows] = stored_fingerprints[at]
        return Found(numbers, values)

    def set_flag(self, found: Found, rows: Mask, flag: np.uint8) -> None:
        """Set a flag on the entries of some of the keys that were searched for."""
        self._flags[found.numbers[rows]] |= flag

    def has_flag(self, found: Found, flag: np.uint8) -> Mask:
        """Tell which of the keys that were searched for have a flag set."""
        is_set: Mask = self._flags[found.numbers] & flag != 0
        return is_set

    def select(
        self, by_flags: Callable[[Flags], Mask], by_fingerprint: Callable[[Hashes], Mask]
    ) -> Iterator[Selection]:
        """Yield the entries that pass both tests and that no newer segment has replaced.

        Flags are in memory, so a partition in which none passes is not read.
        """
        for segment, counts in enumerate(self._counts):
            for partition in np.flatnonzero(counts).tolist():
                first = self._first_numbers[segment][partition]
                flags = self._flags[first : first + counts[partition]]
                if not (rows := by_flags(flags)).any():
                    continue
                hashes, values = self._pairs(segment, partition)
                self._flag_replaced()
                rows &= by_fingerprint(values) & (flags & _REPLACED == 0)
                if rows.any():
                    yield Selection(segment, partition, rows, hashes, values)

    def random_keys(self, count: int, random: np.random.Generator) -> list[pa.RecordBatch]:
        """Give up to `count` keys of live rows from each segment, out of one of its partitions.

        Hashes have no order that means anything, so neighbours are as good a sample as any.
        """
        batches = []
        for segment, counts in enumerate(self._counts):
            if not counts.any():
                continue
            partition = int(random.choice(np.flatnonzero(counts)))
            hashes, values = self._pairs(segment, partition)
            live = np.flatnonzero(fingerprints.is_row(values))
            chosen = np.roll(live, -random.integers(len(live) + 1))[:count]
            numbers = self._first_numbers[segment][partition] + chosen
            rows = np.zeros(len(hashes), bool)
            rows[chosen] = self.find(hashes[chosen]).numbers == numbers
            if rows.any():
                row_group = self._row_group(segment, partition)
                batches.append(self._segments[segment].read_keys(row_group, rows))
        return batches

    def entries(self, selection: Selection) -> pa.RecordBatch:
        """Read the selected entries with their keys."""
        chosen = self._read(selection.segment, selection.partition).filter(selection.rows)
        # A key that now hashes otherwise was not found by the read, and would be deleted wrongly.
        if (entries.hash_keys(entries.keys_of(chosen)) != chosen["hash"].to_numpy()).any():
            raise DamagedLedgerError("its keys do not match their hashes")
        return chosen

    def _flag_replaced(self) -> None:
        if self._has_flagged_replaced:
            return
        for segment, counts in list(enumerate(self._counts))[1:]:
            for partition in np.flatnonzero(counts).tolist():
                older = self.find(self._pairs(segment, partition)[0], before=segment)
                self.set_flag(older, older.numbers >= 0, _REPLACED)
        self._has_flagged_replaced = True

    def _pairs(self, segment: int, partition: int) -> Hashes:
        """Give a partition as two rows: its sorted hashes, and their fingerprints."""
        key = (segment, partition)
        if key in self._cached:
            return self._cached[key]
        if key in self._overflow_offsets:
            mapped = mmap.mmap(
                self._overflow.fileno(),
                _PAIR_BYTES * int(self._counts[segment][partition]),
                access=mmap.ACCESS_READ,
                offset=self._overflow_offsets[key],
            )
            return np.frombuffer(mapped, np.uint64).reshape(2, -1)
        batch = self._read(segment, partition, "hash", "fingerprint")
        pairs: Hashes = np.stack([column.to_numpy() for column in batch.columns])
        if self._cached_bytes < CACHE_BYTES:
            self._cached[key] = pairs
            self._cached_bytes += pairs.nbytes
        else:
            end = self._overflow.seek(0, 2)
            aligned = end + -end % mmap.ALLOCATIONGRANULARITY
            self._overflow_offsets[key] = self._overflow.seek(aligned)
            pairs.tofile(self._overflow)
        return pairs

    def _read(self, segment: int, partition: int, *columns: str) -> pa.RecordBatch:
        (batch,) = self._segments[segment].read([self._row_group(segment, partition)], *columns)
        return batch

    def _row_group(self, segment: int, partition: int) -> int:
        return int(np.count_nonzero(self._counts[segment][:partition]))
