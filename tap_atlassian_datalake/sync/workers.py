"""Says which worker a key belongs to.

The hash is specified in docs/reference/ledger-format.md, and must never change: workers that
disagreed on it would leave some keys to nobody.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.delta.arrays import text_buffers
from tap_atlassian_datalake.settings import Worker
from tap_atlassian_datalake.sync.hashing import Hashes, Mask, mix
from tap_atlassian_datalake.sync.json_text import text_bytes

# Ids differ at their ends. The limit keeps one long key from widening its whole batch.
_HASHED_BYTES = 256
_WORD_BYTES = 8
_POWERS = np.array(
    [pow(0x9E3779B97F4A7C15, n, 1 << 64) for n in range(_HASHED_BYTES // _WORD_BYTES)], np.uint64
)


def own_rows(worker: Worker, rows: pa.RecordBatch, key: Sequence[str]) -> pa.RecordBatch:
    """Keep the mapped rows whose key belongs to this worker."""
    if worker.is_alone:
        return rows
    return rows.filter(owns(worker, [text_bytes(rows[name]) for name in key]))


def owns(worker: Worker, keys: Sequence[pa.Array]) -> Mask:
    """Tell which keys belong to this worker. Each key column is given as the bytes of its text."""
    if worker.is_alone:
        return np.ones(len(keys[0]), bool)
    hashes = np.zeros(len(keys[0]), np.uint64)
    for column in keys:
        hashes = mix(hashes + _sum_of_words(column))
    is_own: Mask = hashes % np.uint64(worker.of) == worker.number
    return is_own


def _sum_of_words(column: pa.Array) -> Hashes:
    """Read each value as 64-bit words, and add up each word times its power."""
    ends = pc.binary_slice(column.fill_null(b""), -_HASHED_BYTES, np.iinfo(np.int32).max)
    words = -(-(pc.max(pc.binary_length(ends)).as_py() or 1) // _WORD_BYTES)
    # Zeros add nothing, so the result does not depend on the batch's longest value.
    _, padded = text_buffers(pc.ascii_rpad(ends.view(pa.string()), words * _WORD_BYTES, "\0"))
    sums: Hashes = padded.view("<u8").reshape(-1, words) @ _POWERS[:words]
    return sums
