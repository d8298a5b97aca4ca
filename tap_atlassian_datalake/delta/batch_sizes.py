"""Splits and joins batches, so that each is cheap to process per row and bounded in memory."""

from collections.abc import Iterator

import pyarrow as pa

from tap_atlassian_datalake.errors import TableError

BATCH_BYTES = 12 * 1024 * 1024
# Rows are limited too: a row of nulls is tiny in Arrow, but as JSON it repeats every column's name.
MAX_BATCH_ROWS = 12 * 1024
# Sending a value takes about eight times its size in memory.
MAX_VALUE_BYTES = 32 * 1024 * 1024


def cut_to_size(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Split a batch in halves until each part fits `BATCH_BYTES` or has only one row."""
    if batch.nbytes <= BATCH_BYTES:
        # Copy the rows. A slice would keep the whole batch's buffers alive, and report their size.
        yield pa.concat_batches([batch])
    elif half := batch.num_rows // 2:
        yield from cut_to_size(batch.slice(0, half))
        yield from cut_to_size(batch.slice(half))
    else:
        yield batch


def require_small_values(batch: pa.RecordBatch) -> None:
    """Raise if a value is larger than `MAX_VALUE_BYTES`.

    Only a batch of one row is checked, because `cut_to_size` leaves such a value in its own batch.
    """
    if batch.num_rows != 1:
        return
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.nbytes > MAX_VALUE_BYTES:
            raise TableError(
                f"a value of `{name}` takes {column.nbytes / 2**20:.1f} MiB, over the limit of "
                f"{MAX_VALUE_BYTES >> 20} MiB for one value. Deselect the column."
            )


def coalesced(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join consecutive small batches, since every later step has a fixed cost for each batch."""
    buffered: list[pa.RecordBatch] = []
    buffered_bytes = 0
    for batch in batches:
        size = max(batch.get_total_buffer_size(), batch.num_rows * BATCH_BYTES // MAX_BATCH_ROWS)
        if buffered and (size > BATCH_BYTES // 2 or buffered_bytes + size > BATCH_BYTES):
            yield _drain(buffered)
            buffered_bytes = 0
        buffered.append(batch)
        buffered_bytes += size
        if buffered_bytes > BATCH_BYTES // 2:
            yield _drain(buffered)
            buffered_bytes = 0
    if buffered:
        yield _drain(buffered)


def _drain(buffered: list[pa.RecordBatch]) -> pa.RecordBatch:
    """Empty the list, and return its batches as one."""
    joined = buffered[0] if len(buffered) == 1 else pa.concat_batches(buffered)
    buffered.clear()
    return joined
