"""The ledger's format: a chain of Parquet files of entries, in which a later entry wins.

Every write takes the next sequence number, which is the time in milliseconds or one more than the
last. A file named `<after>-<last>` holds the writes in that range, so a lost file leaves a gap.
"""

import json
import re
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tap_atlassian_datalake.errors import excerpt
from tap_atlassian_datalake.sync.hashing import Mask
from tap_atlassian_datalake.sync.ledger import entries, fingerprints
from tap_atlassian_datalake.sync.ledger.folder import Folder
from tap_atlassian_datalake.sync.ledger.interface import DamagedLedgerError

LEDGER_FORMAT = 3
# What pyarrow and `json` raise on bad bytes. `Folder` raises another error if storage fails,
# because an outage passes, and giving the ledger up for one would lose its deletes.
_DAMAGE = (OSError, pa.ArrowException, ValueError, LookupError, TypeError, OverflowError)
# Batches of this size reuse the same memory. Allocating a whole row group costs more than decoding.
_SMALL_BATCH_ROWS = 1024
_NAME = re.compile(r"(\d{1,18})-(\d{1,18})(\.sorted)?\.parquet", re.ASCII)


class OtherHashError(DamagedLedgerError):
    """A ledger was written with another hash function. Its keys are whole, but cannot be found."""


@dataclass(frozen=True)
class Footer:
    """The metadata in a segment's file. The field names are part of the format."""

    # The entries in each partition. A sorted file has one row group for each that has any.
    counts: list[int] = field(default_factory=list)
    # How many of the segment's keys count as live in the target, and how many are in doubt.
    held: int = 0
    in_doubt: int = 0

    # The rest describes the whole ledger, and each new segment carries it on.
    # Deletes up to this sequence number have been forgotten, so older state cannot be served.
    horizon: int = 0
    # When a delete was last forgotten, or 0 if none has been.
    forgot_at: int = 0
    # For other ledgers in the folder, the sequence number up to which keys were imported.
    taken_in: dict[str, int] = field(default_factory=dict)
    # A digest of the table, sites and filter whose rows it holds, if that is known.
    scope: str | None = None
    created_at: int = 0
    # The `start_date` of the read that created it, and whether that read `activates`.
    first_read: dict[str, Any] | None = None
    # The name and type of each column in which the target may have values, for a run with no state.
    columns: list[list[str]] = field(default_factory=list)
    # For `check_copy`: the `key`, `hash`, `fingerprint` and `digest` of the last rows that were
    # sent, and the columns that the digests cover. `may_be_marked` is added by `after_marks`.
    recent_rows: list[dict[str, Any]] = field(default_factory=list)
    recent_columns: list[str] = field(default_factory=list)

    # How far the last finished read came, for a `--verify` that is given no state: its bookmark,
    # and state's `delivered`, `delivered_since` and `file_list`. A later write of rows clears them.
    bookmark: str | None = None
    last_read: dict[str, Any] | None = None

    # The record of the files that the last whole read saw, as the fields of `seen_files.Header`.
    seen_files: dict[str, Any] | None = None
    # Whether no entry has changed since that record was made.
    is_as_seen: bool = False

    hash_library: str = field(default_factory=entries.hash_library)
    hash_sample: str = field(default_factory=entries.hash_sample)
    format: int = LEDGER_FORMAT

    def after_marks(self) -> "Footer":
        """Give the footer for a write that marks keys, and so may change any entry."""
        recent_rows = [row | {"may_be_marked": True} for row in self.recent_rows]
        return replace(self, recent_rows=recent_rows, is_as_seen=False)


@dataclass(frozen=True)
class Segment:
    """One file of a ledger, which holds the writes after `after`, up to `last`."""

    folder: Folder
    ledger: str
    after: int
    last: int
    # A sorted file is ordered by hash, with one entry for each key. Any other holds one write.
    is_sorted: bool

    @property
    def name(self) -> str:
        """The file's name in its ledger."""
        return f"{self.after}-{self.last}{'.sorted' * self.is_sorted}.parquet"

    @cached_property
    def footer(self) -> Footer:
        """The footer's content."""
        with self._reading() as file:
            stored = file.metadata.metadata
            if str(zlib.crc32(stored[b"ledger"])).encode() != stored[b"crc32"]:
                raise ValueError("its footer has the wrong checksum")
            fields = json.loads(stored[b"ledger"])
            if fields["format"] > LEDGER_FORMAT:
                raise ValueError(f"it has format {fields['format']}, from a newer tap")
            # No checksum covers Parquet's own schema.
            if any(fields["counts"]) and file.schema_arrow != _schema(len(file.schema) - 3):
                raise ValueError("it has other columns than a ledger's")
            return Footer(**_upgraded(fields, self.last))

    def read(self, groups: Iterable[int] | None = None, *columns: str) -> Iterator[pa.RecordBatch]:
        """Yield each of these row groups, or of all, as one batch."""
        counts = list(filter(None, self.footer.counts))
        with self._reading() as file:
            for group in range(len(counts)) if groups is None else groups:
                table = file.read_row_group(group, columns or None, use_threads=False)
                if table.num_rows != counts[group]:
                    raise ValueError("it lacks some entries")
                yield from table.combine_chunks().to_batches()

    def read_keys(self, group: int, rows: Mask) -> pa.RecordBatch:
        """Read the keys of a few rows of one row group, decoding no further than the last."""
        start, end, parts = 0, np.flatnonzero(rows)[-1] + 1, []
        with self._reading() as file:
            columns = _key_columns(file.schema_arrow)
            batches = file.iter_batches(_SMALL_BATCH_ROWS, [group], columns, use_threads=False)
            while start < end:
                if (batch := next(batches, None)) is None:
                    raise ValueError("it lacks some entries")
                if (wanted := rows[start : start + batch.num_rows]).any():
                    parts.append(batch.filter(wanted))
                start += batch.num_rows
        return pa.concat_batches(parts)

    def write(self, batches: Iterable[pa.RecordBatch], final_footer: Callable[[], Footer]) -> None:
        """Write one batch for each partition, and then the footer, with their counts added."""
        counts, held, in_doubt, writer = [], 0, 0, None
        with tempfile.TemporaryFile() as content:
            for batch in batches:
                writer = writer or _writer(content, batch.schema)
                values = entries.fingerprints_of(batch)
                counts.append(batch.num_rows)
                held += int(fingerprints.counts_as_live(values).sum())
                in_doubt += int(fingerprints.is_in_doubt(values).sum())
                if batch.num_rows:
                    writer.write_batch(batch, batch.num_rows)
            footer = replace(
                final_footer(),
                counts=counts,
                held=held,
                in_doubt=in_doubt,
                hash_library=entries.hash_library(),
                format=LEDGER_FORMAT,
            )
            text = json.dumps(vars(footer)).encode()
            with writer or _writer(content, pa.schema([])) as file:
                file.add_key_value_metadata({"ledger": text, "crc32": str(zlib.crc32(text))})
            self.folder.write(f"{self.ledger}/{self.name}", content)
        vars(self)["footer"] = footer

    @contextmanager
    def _reading(self) -> Iterator[pq.ParquetFile]:
        try:
            with self.folder.open(f"{self.ledger}/{self.name}") as source:
                yield pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False)
        except _DAMAGE as error:
            raise DamagedLedgerError(f"{self.name} cannot be read: {excerpt(str(error))}") from None


def segments_in(folder: Folder, ledger: str, names: Iterable[str]) -> list[Segment]:
    """Give a ledger's segments in order, less those that a sorted one has replaced."""
    found = [
        Segment(folder, ledger, int(match[1]), int(match[2]), bool(match[3]))
        for match in filter(None, map(_NAME.fullmatch, names))
    ]
    kept: list[Segment] = []
    for segment in sorted(found, key=lambda segment: (segment.after, -segment.last)):
        if not (kept and kept[-1].is_sorted and segment.last <= kept[-1].last):
            kept.append(segment)
    return kept


def require_usable_chain(segments: Sequence[Segment], committed: int) -> None:
    """Raise unless these segments can say what a target has under a committed sequence number."""
    if not segments:
        raise DamagedLedgerError("it is missing")
    ends = [0, *(segment.last for segment in segments[:-1])]
    if [segment.after for segment in segments] != ends:
        raise DamagedLedgerError("one of its files is missing")
    if committed > segments[-1].last:
        raise DamagedLedgerError("it is older than the state")
    for footer in (segment.footer for segment in segments):
        if committed < footer.horizon:
            raise DamagedLedgerError("the state is older than what it remembers")
        is_other_release = footer.hash_library != entries.hash_library()
        if is_other_release and footer.hash_sample != entries.hash_sample():
            raise OtherHashError(f"{footer.hash_library} made the last, and hashes otherwise")


def _upgraded(fields: dict[str, Any], written_at: int) -> dict[str, Any]:
    """Bring a footer of any released format to the present one.

    Later formats only add fields, whose defaults serve, except that format 1 does not say when a
    delete was last forgotten. That may have been at any time until the file was written.
    """
    return fields | {"forgot_at": written_at} if fields.get("forgot_at") is None else fields


def _schema(key_columns: int) -> pa.Schema:
    keys = {f"key_{at}": pa.binary() for at in range(key_columns)}
    return pa.schema(
        {"hash": pa.uint64(), "fingerprint": pa.uint64(), **keys, "sequence": pa.int64()}
    )


def _key_columns(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if name.startswith("key_")]


def _writer(sink: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    keys = _key_columns(schema)
    return pq.ParquetWriter(
        sink,
        schema,
        # Hashes cannot be compressed.
        compression={name: "zstd" if name in keys else "none" for name in schema.names} or "none",
        use_dictionary=["sequence"],
        write_statistics=False,
        write_page_checksum=True,
        store_schema=False,
    )
