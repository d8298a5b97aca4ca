"""What the rest of the tap can ask of a table's ledger, in the order in which it may ask.

1. A `LedgerView` answers questions, and writes nothing.
2. Its `begin` gives the `LedgerSession` of one sync, which may mark keys.
3. The session's `read` compares a snapshot's keys, and gives the `LedgerRead` that takes its rows.

The classes here are those of a table with no ledger, so they know no key and hold back no row.
"""

# The arguments that these classes ignore are used by their subclasses.
# ruff: noqa: ARG002

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.bookmark import Bookmark, TargetColumn
from tap_atlassian_datalake.sync.files import FileChoice
from tap_atlassian_datalake.sync.hashing import Mask
from tap_atlassian_datalake.sync.keys import KeyLog
from tap_atlassian_datalake.sync.plan import LedgerStatus, Plan
from tap_atlassian_datalake.sync.sample import Sample
from tap_atlassian_datalake.sync.scan import AliasRows, TableScan
from tap_atlassian_datalake.sync.spec import FILTERED


class DamagedLedgerError(Exception):
    """A ledger cannot be trusted. Any method that reads one may raise this."""


class SecondChangeError(TableError):
    """The table has moved, and going on would send a key for the second time in one run."""

    def __init__(self) -> None:
        super().__init__(
            "it changed during the read, and going on would send a key twice in one run, of which "
            "a loader may keep the older. Run again."
        )


class LedgerView:
    """What is known of the rows that a table's target has. Nothing here writes."""

    status = LedgerStatus.NONE
    # Why the ledger that state names cannot be used, if its status is LOST.
    loss: str | None = None

    def begin(self, plan: Plan) -> "LedgerSession":
        """Start a sync: create a new ledger if the plan says so, or else recover the old one."""
        return LedgerSession()

    def as_lost(self, error: DamagedLedgerError) -> "LedgerView":
        """Give the view that follows from damage which was found after the ledger was opened."""
        return self

    def close(self) -> None:
        """Free the memory and temporary disk of the lookups."""

    def last_worker_count(self) -> int:
        """Count the workers that shared the table when it was last loaded."""
        return 1

    def has_other_job(self) -> bool:
        """Tell whether a job for other sites, another filter or another share uses the folder."""
        return False

    def stored_bookmarks(self) -> list[Bookmark]:
        """Give each ledger's last bookmark, newest first, for a command that was given no state."""
        return []

    def stored_columns(self) -> tuple[TargetColumn, ...]:
        """Give the columns in which the newest ledger's target may have values."""
        return ()

    def seen_files(self, plan: Plan, scan: TableScan) -> Collection[str]:
        """Give the digests of the files that a read expects to skip, as their rows are known."""
        return ()

    def knows_every_row(self, plan: Plan) -> bool:
        """Tell whether a whole read has recorded every row, under the settings of this plan."""
        return False

    def count_live_rows(self) -> int | None:
        """Count the live rows that the target should have, if that is known."""
        return None

    def would_send(self, alias: str, rows: pa.RecordBatch) -> Mask:
        """Tell which of these mapped rows a read would send because they have changed."""
        # Nothing says whether a filtered row was ever sent, so no tombstone is sent for it.
        if FILTERED in rows.schema.names:
            return ~np.asarray(rows[FILTERED])
        return np.ones(rows.num_rows, bool)

    def is_live_in_target(self, alias: str, keys: pa.RecordBatch) -> Mask:
        """Tell which keys are known to have been sent last as live rows."""
        return np.zeros(keys.num_rows, bool)


class LedgerSession:
    """One sync of one table, from its first write to the ledger until its last."""

    def __init__(self) -> None:
        self._sent_files: set[str] = set()

    def read(self, plan: Plan, scan: TableScan, keys: KeyLog, files: FileChoice) -> "LedgerRead":
        """Compare a snapshot's keys with what is known. Call it again if the table moves."""
        return LedgerRead(plan, scan, keys, files, self._sent_files)

    def commit(self, bookmark: Bookmark) -> Bookmark:
        """Add the ledger's position to a bookmark that covers every row given out so far."""
        return bookmark

    def condemn(self, bookmark: Bookmark) -> Bookmark:
        """Give a bookmark from which the next run learns that the ledger is damaged."""
        return bookmark

    def sample(self, alias: str) -> Sample | None:
        """Choose keys to look up in the copy, if any are known."""
        return None

    def mark_for_resend(
        self, alias: str, keys: Iterable[pa.RecordBatch], *, only_live: bool = False
    ) -> int:
        """Have the read send or delete these keys, or those known to be live, and count them."""
        return 0

    def mark_all_for_resend(self) -> None:
        """Have the read send every row, and so the next read of every other worker."""


class LedgerRead:
    """Takes the rows of one snapshot, and gives out those to send. `finish` uses it up."""

    # How many rows were held back. None with no ledger.
    unchanged_rows: int | None = None
    # Whether a file that is skipped has a repeated key.
    skips_repeats = False

    def __init__(
        self, plan: Plan, scan: TableScan, keys: KeyLog, files: FileChoice, sent_files: set[str]
    ) -> None:
        self._plan, self._scan, self._keys, self._sent_files = plan, scan, keys, sent_files
        # The files to download, once those that can be skipped have been taken out.
        self.files = files
        self._waiting: list[AliasRows] = []

    def close(self) -> None:
        """Free the memory and the temporary disk."""

    def read_again(self, digests: Collection[str]) -> None:
        """Download these delivered files after all, and refuse a read that would repeat a key."""
        self.files = self.files.reading_again(digests)
        # With no fingerprints, nothing says which rows of such a file the target has as they are.
        if not self._sent_files <= {file.digest for file in self.files.delivered}:
            raise SecondChangeError

    def count_live_rows(self) -> int:
        """Count the live rows that the target had before the read, as far as that is known."""
        return self._plan.start.history.live_rows or 0

    def count_departures(self) -> int:
        """Count the live rows that the read would remove with no tombstone in the share."""
        if not (self._plan.start.covers_every_row and self.count_live_rows()):
            return 0
        return max(self.count_live_rows() - sum(self._live_rows_and_tombstones), 0)

    def count_removals(self) -> int:
        """Count all the live rows that the read would remove."""
        if not self.count_live_rows():
            return 0
        if self._plan.start.covers_every_row:
            return max(self.count_live_rows() - self._live_rows_and_tombstones[0], 0)
        files = self._scan.read_keys(self.files.to_read)
        return sum(self._count_new_tombstones(part.batch) for _, parts in files for part in parts)

    def add(self, file: SharedFile, rows: AliasRows, *, is_loaded: bool = False) -> int:
        """Take some of a file's rows, and count those to send.

        With `is_loaded`, the target is taken to have the rows whose keys are not known.
        """
        self._sent_files.add(file.digest)
        batch = rows.rows
        if FILTERED in batch.schema.names:
            batch = batch.filter(pc.invert(batch[FILTERED])).drop_columns(FILTERED)
        self._waiting.append(AliasRows(rows.alias, batch))
        return int(batch.num_rows)

    def end_file(self, file: SharedFile) -> None:
        """Note that all of a file's rows have been added."""

    @property
    def holds_rows(self) -> bool:
        """Whether some rows to send have not been given out."""
        return bool(self._waiting)

    def take(self, *, all_rows: bool) -> Iterator[AliasRows]:
        """Record and yield the rows to send. A few may wait for more, unless `all_rows`."""
        while self._waiting:
            yield self._waiting.pop(0)

    def deletes(self) -> Iterator[AliasRows]:
        """After the last file, record and yield tombstones for the keys that the share lacks."""
        return iter(())

    def finish(self, bookmark: Bookmark, repeats: Collection[str]) -> Bookmark:
        """End a read that has reached this bookmark, and found repeated keys in those files."""
        return bookmark

    @cached_property
    def _live_rows_and_tombstones(self) -> tuple[int, int]:
        live_rows = rows = 0
        files = (*self.files.to_read, *self.files.delivered)
        for _, batches in self._keys.target_keys(self._scan, files):
            for keys in batches:
                live_rows, rows = live_rows + int(keys.live.sum()), rows + len(keys.live)
        return live_rows, rows - live_rows

    def _count_new_tombstones(self, batch: pa.RecordBatch) -> int:
        """Count the tombstones that are stamped after the bookmark, once for each alias."""
        rules, bookmark = self._scan.rules, self._plan.start.cursor.value
        if (is_tombstone := rules.is_tombstone(batch)) is None or bookmark is None:
            return 0
        is_new = pc.greater(rules.stamps(batch), bookmark).fill_null(fill_value=True)
        return int(pc.and_(is_tombstone, is_new).true_count) * len(rules.spec.maps)
