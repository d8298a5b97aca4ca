"""Decodes a local Parquet file in batches of bounded size.

A file's metadata does not say how large its rows are once decoded: a long value that repeats is
stored only once. So the reader starts with small batches, and adjusts their size as it goes.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tap_atlassian_datalake.delta.batch_sizes import BATCH_BYTES, MAX_BATCH_ROWS, cut_to_size
from tap_atlassian_datalake.delta.rebase import CALENDARS_AGREE_FROM, Rebase
from tap_atlassian_datalake.parsing import EPOCH

# The reader uses small batches where one column could otherwise add more than this to a batch.
_MAX_COLUMN_BYTES = 32 * 1024 * 1024
# The most that one column may add to a batch, even if every row repeats its longest value.
_MAX_REPEATED_BYTES = 64 * 1024 * 1024
_DICTIONARY_ENCODINGS = {"PLAIN_DICTIONARY", "RLE_DICTIONARY"}
_DELTA_ENCODINGS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
# Prefix encoding also stores repeats once, but has no dictionary to measure. Assume this length.
_PREFIXED_VALUE_BYTES = 512 * 1024
_CAUTIOUS_BATCH_ROWS = 16
_SEARCH_ROWS = 1024
_MAX_GROWTH_FACTOR = 16
_READ_BUFFER_BYTES = 256 * 1024


class ParquetReader:
    """Reads chosen columns and row groups of one Parquet file.

    Columns are chosen by the index of their leaf, because pyarrow reads a dot in a name as nesting.
    """

    def __init__(self, source: IO[bytes]) -> None:
        self._open = partial(
            pq.ParquetFile,
            source,
            # Without a buffer size, a column's whole chunk is read at once.
            buffer_size=_READ_BUFFER_BYTES,
            pre_buffer=False,
            # Nanoseconds, the default, wrap around after the year 2262.
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            arrow_extensions_enabled=False,
        )
        self._file = self._open()
        self._metadata = self._file.metadata
        self.schema = list(self._file.schema_arrow)
        self.row_count: int = self._metadata.num_rows
        self.rebase = Rebase.from_footer(self._metadata.metadata or {})
        # A file that Arrow wrote may decode to dictionary arrays, which hide their expanded size.
        self._keeps_dictionaries = any("dictionary<" in str(field.type) for field in self.schema)

    def row_groups(self, bound_leaf: int | None, lower_bound: datetime | None) -> list[int]:
        """List the row groups that may hold a row whose `bound_leaf` is not below `lower_bound`."""
        groups = list(range(self._metadata.num_row_groups))
        # Statistics stay in the file's calendar, so they cannot be compared with a very old bound.
        if (
            bound_leaf is None
            or lower_bound is None
            or lower_bound.year <= CALENDARS_AGREE_FROM.year
        ):
            return groups
        bound = (lower_bound - EPOCH) // timedelta(microseconds=1)
        return [group for group in groups if not self._ends_before(group, bound_leaf, bound)]

    def byte_ranges(self, leaves: Sequence[int], groups: Sequence[int]) -> list[tuple[int, int]]:
        """Return the byte ranges of the file that hold these columns of these row groups."""
        ranges = []
        for group in groups:
            for chunk in self._chunks(group, leaves).values():
                # An offset of 0 means that there is no such page.
                offsets = (chunk.dictionary_page_offset, chunk.data_page_offset)
                start = min(filter(None, offsets), default=0)
                ranges.append((start, start + chunk.total_compressed_size))
        return sorted(ranges)

    def batches(
        self, leaves: Sequence[int], groups: Sequence[int]
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Yield each batch with its first row's position. Columns come in the file's order."""
        wanted, first_row = set(groups), 0
        for group in range(self._metadata.num_row_groups):
            rows = self._metadata.row_group(group).num_rows
            if group in wanted and rows:
                position = first_row
                for batch in self._decode(group, list(leaves)):
                    yield position, batch
                    position += batch.num_rows
                if position != first_row + rows:
                    raise pa.ArrowInvalid("a row group holds fewer rows than its footer says")
            first_row += rows
        if first_row != self.row_count:
            raise pa.ArrowInvalid("its row groups do not hold the rows that its footer says")

    def _decode(self, group: int, leaves: list[int]) -> Iterator[pa.RecordBatch]:
        """Yield one row group's batches, sizing each from the decoded size of the one before."""
        reader, rows_left = self._file.reader, self._metadata.row_group(group).num_rows
        chunks = self._chunks(group, leaves)
        max_rows = self._max_rows(group, chunks)
        # Only a column above `_MAX_COLUMN_BYTES` can hold enough huge values to need small batches.
        paths, bytes_left = reader.column_paths, Counter[str]()
        for leaf, chunk in chunks.items():
            bytes_left[paths[leaf][0]] += chunk.total_uncompressed_size
        large = [name for name, size in bytes_left.items() if size > _MAX_COLUMN_BYTES]
        # No threads: they cost more CPU than they save, and pyarrow can abort at exit after
        # reading a Python file from them.
        first_rows = min(_CAUTIOUS_BATCH_ROWS, max_rows)
        for stored in reader.iter_batches(first_rows, [group], leaves, use_threads=False):
            batch = _without_dictionaries(stored) if self._keeps_dictionaries else stored
            size = batch.get_total_buffer_size()
            rows_left -= batch.num_rows
            rows = min(
                _MAX_GROWTH_FACTOR * batch.num_rows, BATCH_BYTES * batch.num_rows // max(size, 1)
            )
            for name in large:
                taken = batch[name].nbytes
                bytes_left[name] -= taken
                if bytes_left[name] > 2 * rows_left * taken / batch.num_rows + _MAX_COLUMN_BYTES:
                    # The remaining rows are much larger than these, and any batch could hold them.
                    rows = min(rows, _CAUTIOUS_BATCH_ROWS)
            reader.set_batch_size(min(max(rows, 1), max_rows))
            yield from cut_to_size(batch) if size > 2 * BATCH_BYTES else (batch,)

    def _chunks(self, group: int, leaves: Sequence[int]) -> dict[int, pq.ColumnChunkMetaData]:
        """Return the metadata of these columns in one row group."""
        # On a damaged footer `column` aborts the process. A read of no rows raises instead.
        if leaves:
            next(self._file.reader.iter_batches(0, [group], leaves, use_threads=False), None)
        return {leaf: self._metadata.row_group(group).column(leaf) for leaf in leaves}

    def _max_rows(self, group: int, chunks: Mapping[int, pq.ColumnChunkMetaData]) -> int:
        """Return the most rows that a batch may have, if each repeated the longest value."""
        rows, schema = self._metadata.row_group(group).num_rows, self._metadata.schema
        longest, flat = 0, []
        for leaf, chunk in chunks.items():
            size, per_row = chunk.total_uncompressed_size, -(-chunk.num_values // rows)
            at_worst = size * per_row * min(rows, MAX_BATCH_ROWS)
            if chunk.physical_type != "BYTE_ARRAY" or at_worst <= _MAX_REPEATED_BYTES:
                continue
            if "DELTA_BYTE_ARRAY" in chunk.encodings:
                longest = max(longest, min(size, _PREFIXED_VALUE_BYTES))
            if _DICTIONARY_ENCODINGS.isdisjoint(chunk.encodings):
                continue
            # Read as a dictionary array, a column's first value brings the whole dictionary.
            if not schema.column(leaf).max_repetition_level:
                flat.append(leaf)
            # A list's first value may be on a later page, and pyarrow cannot read a delta-encoded
            # page as a dictionary array.
            elif _DELTA_ENCODINGS.isdisjoint(chunk.encodings):
                step = _CAUTIOUS_BATCH_ROWS if size > _MAX_COLUMN_BYTES else _SEARCH_ROWS
                longest = max(longest, per_row * self._longest_value(group, [leaf], step))
        longest = max(longest, self._longest_value(group, flat, 1))
        return max(1, min(_MAX_REPEATED_BYTES // max(longest, 1), MAX_BATCH_ROWS))

    def _longest_value(self, group: int, leaves: list[int], step: int) -> int:
        """Return the length of the longest value in these columns' dictionaries.

        This reads `step` rows at a time, until a batch comes with a dictionary.
        """
        if leaves:
            reader = self._open(metadata=self._metadata, read_dictionary=leaves).reader
            for batch in reader.iter_batches(step, [group], leaves, use_threads=False):
                found = [values for column in batch.columns for values in _dictionaries(column)]
                if step == 1 or any(map(len, found)):
                    lengths = (pc.max(pc.binary_length(values)).as_py() for values in found)
                    return max(filter(None, lengths), default=0)
        return 0

    def _ends_before(self, group: int, leaf: int, bound: int) -> bool:
        """Return whether statistics show that a row group's timestamps are all below the bound."""
        chunk = self._chunks(group, [leaf])[leaf]
        # INT96 statistics are ordered as bytes, and a row with a null there must be sent.
        stats = chunk.statistics if chunk.physical_type == "INT64" else None
        if not (stats and stats.has_min_max and stats.has_null_count) or stats.null_count:
            return False
        unit = stats.logical_type.to_json()
        if "milliseconds" in unit:
            return bool(stats.max_raw * 1000 < bound)
        if "nanoseconds" in unit:
            return bool(stats.max_raw // 1000 + 1 < bound)
        return "microseconds" in unit and bool(stats.max_raw < bound)


def _dictionaries(array: pa.Array) -> Iterator[pa.Array]:
    """Yield the dictionary of each dictionary array inside an array."""
    if pa.types.is_dictionary(array.type):
        yield array.dictionary
    elif pa.types.is_struct(array.type):
        for member in array.flatten():
            yield from _dictionaries(member)
    elif array.type.num_fields:
        yield from _dictionaries(array.values)


def _without_dictionaries(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Expand every dictionary array in a batch to plain values."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(kind):
            return kind.value_type
        # Fields keep their metadata, which holds the ids of column mapping.
        children = map(kind.field, range(kind.num_fields))
        fields = [child.with_type(plain(child.type)) for child in children]
        if pa.types.is_struct(kind):
            return pa.struct(fields)
        if pa.types.is_map(kind):
            return pa.map_(*fields[0].type)
        is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
        return pa.list_(fields[0]) if is_list else kind

    columns = [column.cast(plain(column.type)) for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, batch.schema.names) if columns else batch
