"""Parquet on local disk, decoded in batches of bounded size."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from tap_atlassian_datalake.parsing import EPOCH

BATCH_BYTES = 8 * 1024 * 1024
_MOST_BATCH_ROWS = 65_536
_CAUTIOUS_BATCH_ROWS = 16
_GROWTH = 16
_READ_BUFFER_BYTES = 256 * 1024


class ParquetReader:
    """One open file. Top-level columns are named by their index in `schema`."""

    def __init__(self, source: IO[bytes]) -> None:
        self._file = pq.ParquetFile(
            source,
            # Without a buffer size, a column's whole chunk is read at once.
            buffer_size=_READ_BUFFER_BYTES,
            pre_buffer=False,
            # Nanoseconds, the default, wrap around after the year 2262.
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            arrow_extensions_enabled=False,
        )
        self._metadata = self._file.metadata
        self.schema = list(self._file.schema_arrow)
        self.row_count: int = self._metadata.num_rows

    def row_groups(self, stamp: int | None, lower_bound: datetime | None) -> list[int]:
        """List the row groups that may hold a row which the bound admits."""
        groups = list(range(self._metadata.num_row_groups))
        if stamp is None or lower_bound is None:
            return groups
        if not pa.types.is_timestamp(self.schema[stamp].type):
            return groups
        (leaf,) = self._leaves([stamp])
        bound = (lower_bound - EPOCH) // timedelta(microseconds=1)
        return [group for group in groups if not self._ends_before(group, leaf, bound)]

    def byte_ranges(self, columns: Sequence[int], groups: Sequence[int]) -> list[tuple[int, int]]:
        """Give the parts of the file that hold these columns of these row groups."""
        ranges, leaves = [], self._leaves(columns)
        for group in map(self._metadata.row_group, groups):
            for chunk in map(group.column, leaves):
                # An offset of 0 means that there is no such page.
                offsets = (chunk.dictionary_page_offset, chunk.data_page_offset)
                start = min(filter(None, offsets), default=0)
                ranges.append((start, start + chunk.total_compressed_size))
        return sorted(ranges)

    def batches(
        self, columns: Sequence[int], groups: Sequence[int]
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yield each batch with its first row's position. Columns come in the file's order."""
        wanted, leaves, first_row = set(groups), self._leaves(columns), 0
        for group in range(self._metadata.num_row_groups):
            rows = self._metadata.row_group(group).num_rows
            if group in wanted and rows:
                position = first_row
                for batch in self._decode(group, leaves):
                    yield position, batch
                    position += batch.num_rows
                if position != first_row + rows:
                    raise pa.ArrowInvalid("a row group holds fewer rows than its footer says")
            first_row += rows

    def _decode(self, group: int, leaves: list[int]) -> Iterator[pa.RecordBatch]:
        """Start small and follow the rows' real size: encoded sizes hide repeated values."""
        reader, metadata = self._file.reader, self._metadata.row_group(group)
        rows_left = metadata.num_rows
        bytes_left = sum(metadata.column(leaf).total_uncompressed_size for leaf in leaves)
        # No threads: they cost more CPU than they save, and pyarrow can abort at exit after
        # reading a Python file from them.
        for batch in reader.iter_batches(_CAUTIOUS_BATCH_ROWS, [group], leaves, use_threads=False):
            size = batch.get_total_buffer_size()
            row_bytes = max(size / batch.num_rows, 1)
            rows_left -= batch.num_rows
            bytes_left -= size
            if bytes_left > 2 * rows_left * row_bytes + 4 * BATCH_BYTES:
                # Much larger rows lie ahead, and nothing says where.
                rows = min(_CAUTIOUS_BATCH_ROWS, int(BATCH_BYTES / row_bytes))
            else:
                rows = min(_GROWTH * batch.num_rows, int(BATCH_BYTES / row_bytes))
            reader.set_batch_size(min(max(rows, 1), _MOST_BATCH_ROWS))
            yield batch

    def _leaves(self, columns: Sequence[int]) -> list[int]:
        """Select by leaf index, since pyarrow reads a dot in a column's name as nesting."""
        names = {self.schema[column].name for column in columns}
        paths = self._file.reader.column_paths
        return [leaf for leaf, path in enumerate(paths) if path[0] in names]

    def _ends_before(self, group: int, leaf: int, bound: int) -> bool:
        chunk = self._metadata.row_group(group).column(leaf)
        # INT96 statistics are ordered as bytes, and a row with a null stamp must be sent.
        stats = chunk.statistics if chunk.physical_type == "INT64" else None
        if not (stats and stats.has_min_max and stats.has_null_count) or stats.null_count:
            return False
        unit = stats.logical_type.to_json()
        if "milliseconds" in unit:
            return bool(stats.max_raw * 1000 < bound)
        if "nanoseconds" in unit:
            return bool(stats.max_raw // 1000 + 1 < bound)
        return "microseconds" in unit and bool(stats.max_raw < bound)


def coalesced(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join small batches, as every later step has a cost per batch."""
    held: list[pa.RecordBatch] = []
    held_bytes = 0
    for batch in batches:
        size = batch.get_total_buffer_size()
        if held and (size > BATCH_BYTES // 2 or held_bytes + size > BATCH_BYTES):
            yield _take_joined(held)
            held_bytes = 0
        held.append(batch)
        held_bytes += size
        if held_bytes > BATCH_BYTES // 2:
            yield _take_joined(held)
            held_bytes = 0
    if held:
        yield _take_joined(held)


def _take_joined(held: list[pa.RecordBatch]) -> pa.RecordBatch:
    joined = held[0] if len(held) == 1 else pa.concat_batches(held)
    held.clear()
    return joined
