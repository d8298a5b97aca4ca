"""Downloads shared files, and reads them as Arrow batches without their deleted rows."""

import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import IO, Any

import pyarrow as pa
from pyroaring import BitMap64

from tap_atlassian_datalake.delta import deletion_vectors
from tap_atlassian_datalake.delta.batch_sizes import coalesced, require_small_values
from tap_atlassian_datalake.delta.conform import conform, find_field, needed_leaves
from tap_atlassian_datalake.delta.parquet import ParquetReader
from tap_atlassian_datalake.delta.partitions import partition_value
from tap_atlassian_datalake.delta.schema import Field, arrow_type
from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sharing.read_ahead import ReadAhead
from tap_atlassian_datalake.sharing.storage import Storage

READ_AHEAD_BYTES = 256 * 1024 * 1024
# Below this size, one request for the whole file is faster than several for its parts.
_SMALL_FILE_BYTES = 16 * 1024 * 1024
# pyarrow looks for the footer in this much of a file's end.
_TAIL_BYTES = 64 * 1024
_GAP_WORTH_SKIPPING = 16 * 1024
_PARQUET_TRAILER_BYTES = 8


@dataclass(frozen=True)
class Projection:
    """The columns and row groups to read from each file."""

    columns: tuple[Field, ...]
    # Row groups are skipped when their statistics put this column below the bound.
    stamp: Field | None = None
    lower_bound: datetime | None = None
    # True for a scan of a few columns, which fetches only their bytes even from small files.
    narrow: bool = False
    most_row_groups: int | None = None

    @cached_property
    def schema(self) -> pa.Schema:
        """The schema of every batch."""
        return pa.schema(
            [(field.name, arrow_type(field.type, field.name)) for field in self.columns]
        )


class NextFile:
    """Lets the consumer of `read_files` find out whether it would have to wait for a download."""

    downloads: ReadAhead[SharedFile, Any] | None = None

    def arrives_within(self, seconds: float) -> bool:
        """Wait for the next file, and tell whether it is there."""
        return self.downloads is not None and self.downloads.has_next_within(seconds)


def read_files(
    storage: Storage,
    files: Sequence[SharedFile],
    projection: Projection,
    parallel: int,
    next_file: NextFile | None = None,
) -> Generator[tuple[SharedFile, Iterator[pa.RecordBatch]], None, None]:
    """Yield each file with its batches, while the next files download to temporary disk."""
    download = partial(_download, storage, projection)
    ahead = ReadAhead(
        download,
        files,
        parallel,
        lambda file: file.size,
        READ_AHEAD_BYTES,
        discard=lambda downloaded: downloaded[0].close(),
    )
    if next_file:
        next_file.downloads = ahead
    with ahead as downloads:
        for file, future in downloads:
            content, deleted = future.result()
            with content:
                yield file, coalesced(_decode(file, content, deleted, projection))


def deleted_rows(storage: Storage, file: SharedFile) -> BitMap64:
    """Give the positions that a file's deletion vector names."""
    if (vector := file.deletion_vector) is None:
        return BitMap64()
    if vector.inline:
        return deletion_vectors.decode_inline(vector)
    return deletion_vectors.decode_stored(storage.read_vector(file, vector), vector)


def _download(
    storage: Storage, projection: Projection, file: SharedFile
) -> tuple[IO[bytes], BitMap64]:
    """Download a file to temporary disk, and return it with the positions of its deleted rows."""
    deleted = deleted_rows(storage, file)
    # The file has no name, so the system removes it however the process ends.
    content = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        if file.size <= (2 * _TAIL_BYTES if projection.narrow else _SMALL_FILE_BYTES):
            storage.copy(file, 0, file.size, content)
        else:
            _download_parts(storage, projection, file, content)
        content.flush()
    except BaseException:
        content.close()
        raise
    return content, deleted


def download_footer(storage: Storage, file: SharedFile, content: IO[bytes]) -> int:
    """Fetch a file's end, with all its footer, into a sparse file. Return where that end starts."""
    tail_start = max(file.size - _TAIL_BYTES, 0)
    _fetch(storage, file, tail_start, file.size, content)
    trailer = max(file.size - _PARQUET_TRAILER_BYTES, 0)
    content.seek(trailer)
    footer = trailer - int.from_bytes(content.read(4), "little")
    if 0 < footer < tail_start:
        _fetch(storage, file, footer, tail_start, content)
        tail_start = footer
    content.flush()
    return tail_start


def needed_bytes(footer: IO[bytes], projection: Projection) -> int:
    """Count the bytes that a projection reads from a file whose footer has been downloaded."""
    return sum(end - start for start, end in _needed_ranges(footer, projection))


def _download_parts(
    storage: Storage, projection: Projection, file: SharedFile, content: IO[bytes]
) -> None:
    """Fetch the footer, then the parts that the scan needs, each to its place in a sparse file."""
    tail_start = download_footer(storage, file, content)
    for start, end in _merge_nearby_ranges(_needed_ranges(content, projection)):
        # A damaged footer may point outside the file, which decoding then reports.
        if 0 <= start < tail_start:
            _fetch(storage, file, start, min(end, tail_start), content)


def _fetch(storage: Storage, file: SharedFile, start: int, end: int, content: IO[bytes]) -> None:
    content.seek(start)
    storage.copy(file, start, end, content)


def _needed_ranges(footer: IO[bytes], projection: Projection) -> list[tuple[int, int]]:
    with _parquet_errors():
        reader = ParquetReader(footer)
        _, leaves, groups = _select(reader, projection)
        return reader.byte_ranges(leaves, groups)


def _merge_nearby_ranges(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in ranges:
        if merged and start - merged[-1][1] < _GAP_WORTH_SKIPPING:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _select(
    reader: ParquetReader, projection: Projection
) -> tuple[dict[str, int], list[int], list[int]]:
    """Work out which parts of a file a projection needs.

    Returns the index in a decoded batch of each column that the file stores, then the leaf columns
    to read, then the row groups to read.
    """
    found = {field.name: find_field(field, reader.schema) for field in projection.columns}
    types = {found[field.name]: field.type for field in projection.columns}
    stamp = found.get(projection.stamp.name) if projection.stamp else None
    needed: list[bool] = []
    bound_leaf = None
    for index, stored in enumerate(reader.schema):
        if index == stamp and pa.types.is_timestamp(stored.type):
            bound_leaf = len(needed)
        needed += needed_leaves(stored.type, types.get(index))
    order = sorted(index for index in types if index is not None)
    return (
        {name: order.index(index) for name, index in found.items() if index is not None},
        [leaf for leaf, is_needed in enumerate(needed) if is_needed],
        reader.row_groups(bound_leaf, projection.lower_bound)[: projection.most_row_groups],
    )


def _decode(
    file: SharedFile, content: IO[bytes], deleted: BitMap64, projection: Projection
) -> Iterator[pa.RecordBatch]:
    """Yield a downloaded file's rows in the projection's schema, without the deleted rows."""
    constants = {field.name: partition_value(file, field) for field in projection.columns}
    with _parquet_errors():
        reader = ParquetReader(content)
        _require_row_count(file, reader.row_count, deleted)
        places, leaves, groups = _select(reader, projection)
        for first_row, raw in reader.batches(leaves, groups):
            arrays = []
            for field, wanted in zip(projection.columns, projection.schema.types, strict=True):
                if (constant := constants[field.name]) is not None:
                    array = pa.repeat(constant, raw.num_rows)
                elif field.name in places:
                    array = raw.column(places[field.name])
                    # Under column mapping, equal nested types may still hold other fields.
                    if wanted.num_fields or pa.types.is_temporal(wanted) or array.type != wanted:
                        array = conform(array, field.type, field.name, reader.rebase)
                else:
                    array = pa.nulls(raw.num_rows, wanted)
                arrays.append(array)
            batch = pa.RecordBatch.from_arrays(arrays, schema=projection.schema)
            batch = deletion_vectors.drop_deleted(batch, first_row, deleted)
            require_small_values(batch)
            yield batch


def _require_row_count(file: SharedFile, row_count: int, deleted: BitMap64) -> None:
    if file.row_count not in {None, row_count}:
        raise _damaged(f"it holds {row_count} rows, not the listed {file.row_count}")
    if deleted and deleted.max() >= row_count:
        raise _damaged("its deletion vector names a row that it does not have")


@contextmanager
def _parquet_errors() -> Iterator[None]:
    """Report pyarrow's decoding errors as a damaged file, and let errors of the disk through."""
    try:
        yield
    except (pa.ArrowException, UnicodeError, OSError) as error:
        # pyarrow reports bad bytes as an OSError with no errno. A disk's error has one.
        if getattr(error, "errno", None):
            raise
        raise _damaged(str(error)[:200]) from None


def _damaged(problem: str) -> TableError:
    return TableError(
        f"a Parquet file is damaged: {problem.strip().rstrip('.')}. "
        "Run again, and report it to the share's provider if it lasts."
    )
