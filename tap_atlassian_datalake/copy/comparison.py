"""Compares one table of the copy with the rows that the share would send to it."""

from collections.abc import Iterator
from contextlib import closing
from itertools import takewhile
from threading import Event

import numpy as np
import pyarrow as pa
from pyroaring import BitMap64

from tap_atlassian_datalake.copy.differences import Differences, RowHashes, record_type
from tap_atlassian_datalake.copy.key_file import KeyFile
from tap_atlassian_datalake.copy.pending import NextRun
from tap_atlassian_datalake.copy.table import CopyTable
from tap_atlassian_datalake.sync.duplicates.keys import KEY_HASH_BYTES
from tap_atlassian_datalake.sync.hashing import Mask
from tap_atlassian_datalake.sync.spec import DELETED_AT, FILTERED, StreamSpec

# An estimate: Atlassian's keys are long, but much alike, and are stored compressed.
_STORED_KEY_BYTES = 20


def disk_bytes_per_row(spec: StreamSpec) -> int:
    """Estimate the temporary disk that comparing a table takes, for each row of the share."""
    records = (record_type(len(stream.schema["properties"])) for stream in spec.maps)
    # Each row is logged once for the share, and once for the copy.
    return KEY_HASH_BYTES + sum(2 * (record.itemsize + _STORED_KEY_BYTES) for record in records)


class Comparison:
    """Collects the rows of both sides on temporary disk, and then finds the differences."""

    def __init__(self, table: CopyTable, next_run: NextRun | None, *, is_shared: bool) -> None:
        """With no `next_run`, no difference is pending.

        A table `is_shared` if another stream or job loads it too, whose rows are not extra.
        """
        self.table, self.next_run, self.is_shared = table, next_run, is_shared
        self._alias, self._key = table.stream.alias, list(table.stream.key)
        self._hashes = RowHashes(self._key, list(table.kinds))
        # The share's keys as they are sent, and the copy's as they are spelled.
        self._share_keys, self._copy_keys = KeyFile(), KeyFile()
        self.found = Differences()

    def close(self) -> None:
        """Free the temporary disk."""
        for store in (self._hashes, self._share_keys, self._copy_keys):
            store.close()

    def add_share(self, mapped: pa.RecordBatch, *, is_new: bool, optional: bool) -> None:
        """Add rows as they would be sent. `is_new` if the next run's increment reads them."""
        marks: dict[str, Mask] = {"deleted": np.asarray(mapped[DELETED_AT].is_valid())}
        if FILTERED in mapped.schema.names:
            marks["filtered"] = np.asarray(mapped[FILTERED])
        # The runs so far would have made the table, so its absence is never pending.
        if is_new and self.next_run and self.table.exists:
            marks["pending"] = self.next_run.sends(self._alias, mapped)
            marks["was_sent"] = self.next_run.was_sent(self._alias, mapped)
        spelled = self.table.spelled(mapped)
        self._hashes.log(spelled, self._share_keys.rows, optional=optional, **marks)
        self._share_keys.add(mapped.select(self._key))

    def add_copy(self, stop: Event) -> None:
        """Read the copy's rows, until `stop` is set."""
        with closing(self.table.live_rows()) as batches:
            for batch in takewhile(lambda _: not stop.is_set(), batches):
                self._hashes.log(batch, self._copy_keys.rows, in_copy=True, optional=self.is_shared)
                self._copy_keys.add(batch.select(self._key))

    def finish(self) -> None:
        """Compare the sides, and put the result in `found`."""
        next_run = self.next_run
        was_emptied = bool(next_run and next_run.expects_rows and not self._copy_keys.rows)
        found = self.found = self._hashes.differences(allows_pending=not was_emptied)
        # The second row of a key is extra, though the ledger has that key as live.
        if next_run is None or found.copy_repeats_keys:
            return
        activates = self.table.database.activates
        for positions, spelled in self._copy_keys.at(found.extra):
            keys, can_be_sent = self.table.as_sent(spelled)
            leaves = next_run.deletes(self._alias, keys, target_activates=activates)
            found.pending += int(leaves.sum())
            found.extra -= BitMap64(positions[can_be_sent][leaves].tolist())

    def keys_to_show(self) -> dict[str, Iterator[pa.RecordBatch]]:
        """Give the wrong keys of each kind, as text."""
        found, share, spelled = self.found, self._share_keys, self.table.spelled
        return {
            "missing": (spelled(keys) for _, keys in share.at(found.missing)),
            "extra": (keys for _, keys in self._copy_keys.at(found.extra)),
            "different": (spelled(keys) for _, keys in share.at(found.different)),
        }

    def keys_to_repair(self) -> Iterator[pa.RecordBatch]:
        """Yield every wrong key that the tap could send, in the types in which it would."""
        yield from self.missing_or_different_keys()
        yield from self.extra_keys()

    def missing_or_different_keys(self) -> Iterator[pa.RecordBatch]:
        """Yield the keys of the share's rows that the copy does not have as they are."""
        return (keys for _, keys in self._share_keys.at(self.found.missing | self.found.different))

    def extra_keys(self) -> Iterator[pa.RecordBatch]:
        """Yield the keys of the copy's extra rows, except those that the tap could not send."""
        return (self.table.as_sent(keys)[0] for _, keys in self._copy_keys.at(self.found.extra))
