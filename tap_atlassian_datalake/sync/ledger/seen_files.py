"""The record of the files that a whole read has seen: a summary of each, stored in the ledger.

A Delta file never changes, so its summary stays true for as long as rows are mapped and hashed
in the same way. `skipping` uses the summaries in place of the files.
"""

import logging
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap64

from tap_atlassian_datalake.delta.batch_sizes import coalesced
from tap_atlassian_datalake.sharing.protocol import SharedFile, short_digest
from tap_atlassian_datalake.sync.hashing import Hashes, Mask, mix
from tap_atlassian_datalake.sync.ledger.ledger import Ledger
from tap_atlassian_datalake.sync.spill import RUN_BYTES, RunFile

logger = logging.getLogger(__name__)

SCHEMA = pa.schema(
    {
        "digest": pa.string(),
        "content_digest": pa.string(),
        # The positions in its deletion vector, as a roaring bitmap. Null if it has none.
        "deleted": pa.binary(),
        "live_rows": pa.int64(),
        "checksum": pa.uint64(),
        # The hashes of the keys that it has a tombstone for, or a row that a filter refuses.
        "tombstones": pa.list_(pa.uint64()),
        # Whether one of its keys occurs again, in this file or in another.
        "has_repeats": pa.bool_(),
    }
)
_FILES_PER_BATCH = 1024
_CHUNK_BYTES = 4 * 1024 * 1024


class Totals(NamedTuple):
    """The number of some live rows, and a sum that depends on each one's key and fingerprint."""

    live_rows: int = 0
    checksum: int = 0

    @classmethod
    def of(cls, hashes: Hashes, fingerprints: Hashes) -> "Totals":
        """Add up rows from the hashes of their keys and their fingerprints."""
        return cls(len(hashes), int(mix(hashes + fingerprints).sum()))

    @classmethod
    def of_files(cls, summaries: pa.RecordBatch) -> "Totals":
        """Add up the summaries of files that have no repeated key."""
        plain = summaries.filter(~np.asarray(summaries["has_repeats"]))
        return cls(*(int(plain[name].to_numpy().sum()) for name in cls._fields))

    def plus(self, other: "Totals", sign: int = 1) -> "Totals":
        """Add other rows, or take them away with a sign of -1."""
        checksum = (self.checksum + sign * other.checksum) % (1 << 64)
        return Totals(self.live_rows + sign * other.live_rows, checksum)


@dataclass(frozen=True)
class Header:
    """What the ledger's footer says of the record. The field names are part of the format."""

    # The file in the ledger that holds the summaries, and the checksum of its bytes.
    name: str
    crc32: int
    # A digest of everything that decides which entries a file's rows become.
    basis: str
    # The ledger's last write when the record was made. Its entries were then the files' rows.
    sequence: int
    # A digest of all the files of that snapshot.
    listing: str
    live_rows: int
    has_repeats: bool
    # The `Totals` of the ledger's entries, less those of the files that have no repeated key. They
    # stand for the files that have one, and for rows that are older than `start_date`.
    rest: list[int]


class FileSummary:
    """Adds up one file's rows while they are read."""

    def __init__(self) -> None:
        self.totals = Totals()
        self.tombstones: list[Hashes] = [np.zeros(0, np.uint64)]

    def add(self, hashes: Hashes, fingerprints: Hashes, live: Mask) -> None:
        """Add some of the rows."""
        self.totals = self.totals.plus(Totals.of(hashes[live], fingerprints[live]))
        self.tombstones.append(hashes[~live])


class Summaries:
    """Collects the summaries of any number of files on temporary disk."""

    def __init__(self) -> None:
        self._runs = RunFile()
        self._buffer: list[dict[str, object]] = []
        self._buffered_bytes = 0

    def close(self) -> None:
        """Free the temporary disk."""
        self._runs.close()

    def add(self, file: SharedFile, deleted: BitMap64, summary: FileSummary) -> None:
        """Add the summary of a file that has been read to its end."""
        tombstones = np.concatenate(summary.tombstones)
        vector = deleted.serialize() if deleted else None
        values = (file.digest, content_of(file), vector, *summary.totals, tombstones, False)
        self._buffer.append(dict(zip(SCHEMA.names, values, strict=True)))
        self._buffered_bytes += tombstones.nbytes + len(vector or b"")
        if len(self._buffer) >= _FILES_PER_BATCH or self._buffered_bytes >= RUN_BYTES:
            self.add_batch(pa.RecordBatch.from_pylist(self._buffer, SCHEMA))
            self._buffer, self._buffered_bytes = [], 0

    def add_batch(self, batch: pa.RecordBatch) -> None:
        """Add summaries that have the `SCHEMA`."""
        content = batch.serialize()
        self._runs.append([content], np.array([content.size]))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for content in self._runs.read(0, 1):
            yield pa.ipc.read_record_batch(content, SCHEMA)
        yield pa.RecordBatch.from_pylist(self._buffer, SCHEMA)


def content_of(file: SharedFile) -> str:
    """Give a digest of what a file holds. A partition's value can change under the same id."""
    return short_digest(file.content_digest, dict(file.partition_values))


def header_of(ledger: Ledger, basis: str) -> Header | None:
    """Give the header of a ledger's record, if it has one that was made on this basis."""
    fields = ledger.footer.seen_files
    return Header(**fields) if fields and fields["basis"] == basis else None


def load(ledger: Ledger, header: Header) -> Summaries:
    """Read a ledger's record. One that is missing or damaged has no summaries."""
    summaries = Summaries()
    with tempfile.TemporaryFile() as content:
        try:
            with ledger.folder.open(f"{ledger.name}/{header.name}") as source:
                content.writelines(iter(partial(source.read, _CHUNK_BYTES), b""))
        except FileNotFoundError:
            content.truncate(0)
        if _crc32(content) != header.crc32:
            logger.warning("The ledger's %s is damaged, so no file is skipped.", header.name)
            return summaries
        stored = pq.ParquetFile(content)
        for group in range(stored.num_row_groups):
            for batch in stored.read_row_group(group, use_threads=False).cast(SCHEMA).to_batches():
                summaries.add_batch(batch)
    return summaries


def store(ledger: Ledger, name: str, summaries: Iterable[pa.RecordBatch]) -> int:
    """Write a record into a ledger, and give the checksum of its bytes."""
    with tempfile.TemporaryFile() as content:
        with pq.ParquetWriter(content, SCHEMA, use_dictionary=False) as writer:
            # Small batches are joined, or every whole read would add a row group.
            for batch in coalesced(filter(len, summaries)):
                writer.write_batch(batch)
        ledger.folder.write(f"{ledger.name}/{name}", content)
        return _crc32(content)


def _crc32(content: IO[bytes]) -> int:
    content.seek(0)
    checksum = 0
    while chunk := content.read(_CHUNK_BYTES):
        checksum = zlib.crc32(chunk, checksum)
    return checksum
