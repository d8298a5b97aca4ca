"""Finds different rows that a stream map gives one key, of which a target would keep one."""

from collections.abc import Iterable
from contextlib import closing

import numpy as np
import pyarrow as pa

from tap_atlassian_datalake.sync.duplicates.keys import KeyHashes, RowVersions
from tap_atlassian_datalake.sync.hashing import hash_rows
from tap_atlassian_datalake.sync.rows import RowRules
from tap_atlassian_datalake.sync.spec import DELETED_AT, MappedStream


class MappedKeys:
    """Logs the keys that one stream map gives, and counts those that different rows share."""

    def __init__(self, stream: MappedStream) -> None:
        self.stream = stream
        self.hashes = KeyHashes()

    def log(self, rules: RowRules, batch: pa.RecordBatch, file: int) -> None:
        """Note the keys of some of a file's rows."""
        self.hashes.log(self._keys(rules.outgoing(batch))[0], file)

    def count_shared(self, rules: RowRules, batches: Iterable[pa.RecordBatch]) -> int:
        """Count the keys that a live row shares with another row, live or deleted.

        Row versions that have one key in the table are one row. Those of different rows cannot be
        compared, so none of them is the newest.
        """
        names = [f"key{number}" for number in range(len(self.stream.key))]
        with closing(RowVersions(names, ("row", "is_live"))) as versions:
            for batch in batches:
                inputs = rules.outgoing(batch)
                keys, positions = self._keys(inputs)
                identity = batch.select(list(rules.spec.key)) if rules.spec.key else batch
                is_live = inputs[DELETED_AT].is_null()
                order = pa.record_batch(
                    {"row": hash_rows(identity.columns).view(np.int64), "is_live": is_live}
                ).take(positions)
                columns = [*keys.columns, *order.columns]
                versions.log(pa.record_batch(columns, [*names, *order.schema.names]), 0, 0)
            shared = 0
            for duplicates in versions.duplicates():
                row, is_live = duplicates.rows["order0"], duplicates.rows["order1"]
                has_live_row = np.logical_or.reduceat(is_live, duplicates.starts)
                shared += int(
                    (has_live_row & (row[duplicates.starts] != row[duplicates.newest])).sum()
                )
            return shared

    def _keys(self, inputs: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.Array]:
        keys, positions = self.stream.keys_by_position(inputs)
        # polars does not hash extension types.
        plain = {name: getattr(keys[name], "storage", keys[name]) for name in self.stream.key}
        return pa.record_batch(plain), positions
