"""Writes changes to a ledger before their rows are sent. Small changes share one write."""

from collections.abc import Sequence

import pyarrow as pa

from tap_atlassian_datalake.delta.batch_sizes import BATCH_BYTES, MAX_BATCH_ROWS
from tap_atlassian_datalake.sync.ledger import sampling
from tap_atlassian_datalake.sync.ledger.changes import Change
from tap_atlassian_datalake.sync.ledger.ledger import Ledger


class ChangeBuffer:
    """Holds one alias's changes until they are worth a file, and gives out only recorded rows."""

    def __init__(self, ledger: Ledger, exact_columns: list[str]) -> None:
        self._ledger, self._exact_columns = ledger, exact_columns
        self._changes: list[Change] = []

    def __bool__(self) -> bool:
        return bool(self._changes)

    def add(self, change: Change) -> None:
        """Take a change."""
        if change.rows.num_rows:
            self._changes.append(change)

    @property
    def is_large(self) -> bool:
        """Whether the changes are worth a file of their own."""
        rows = sum(held.rows.num_rows for held in self._changes)
        size = sum(held.rows.nbytes for held in self._changes)
        return bool(2 * rows > MAX_BATCH_ROWS or 2 * size > BATCH_BYTES)

    def flush(self) -> pa.RecordBatch:
        """Write the entries that are held, and then give their rows."""
        change, self._changes = Change(*map(_joined, zip(*self._changes, strict=True))), []
        footer = sampling.with_recent_rows(self._ledger.footer, change, self._exact_columns)
        self._ledger.append(change.entries, footer=footer)
        return change.rows


def _joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
