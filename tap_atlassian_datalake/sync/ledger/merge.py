"""Sorts ledger entries by hash through temporary disk, keeping the last entry of each key."""

from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa

from tap_atlassian_datalake.sync.spill import RunFile, order_by_partition

# A partition is the least that a search reads, and the most that a merge holds in memory.
PARTITION_ROWS = 64 * 1024


def merged(batches: Iterable[pa.RecordBatch], entry_count: int) -> Iterator[pa.RecordBatch]:
    """Yield one sorted batch for each partition. The batches must come oldest first."""
    partitions, schema = -(-entry_count // PARTITION_ROWS), None
    with closing(RunFile()) as runs:
        for run in _runs(batches):
            order, counts = order_by_partition(run["hash"].to_numpy(), partitions)
            schema, ordered = run.schema, run.take(order)
            pieces = [
                ordered.slice(end - count, count).serialize() if count else b""
                for count, end in zip(counts.tolist(), counts.cumsum().tolist(), strict=True)
            ]
            runs.append(pieces, np.array(list(map(len, pieces))))
        for number in range(partitions):
            stored = (pa.ipc.read_record_batch(p, schema) for p in runs.read(number, number + 1))
            empty = pa.RecordBatch.from_pylist([], schema)
            yield _last_entry_of_each_key(pa.concat_batches([empty, *stored]))


def _runs(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    buffer, rows = [], 0
    for batch in batches:
        buffer.append(batch)
        if (rows := rows + batch.num_rows) >= PARTITION_ROWS:
            yield pa.concat_batches(buffer)
            buffer, rows = [], 0
    if rows:
        yield pa.concat_batches(buffer)


def _last_entry_of_each_key(entries: pa.RecordBatch) -> pa.RecordBatch:
    hashes = entries["hash"].to_numpy()
    # An unstable sort is several times faster, and a key's last entry is its highest position.
    order = np.argsort(hashes)
    ordered = hashes[order]
    firsts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    return entries.take(np.maximum.reduceat(order, firsts)) if len(order) else entries
