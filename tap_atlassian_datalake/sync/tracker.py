"""The interface through which a read learns what the target already has.

`NoLedger` knows nothing, so every row that is read is sent. `ledger.LedgerTracker` remembers each
key. `prepare.open_tracker` chooses between them, and no other code needs to know which it got.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from typing_extensions import override

from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.hashing import Mask
from tap_atlassian_datalake.sync.plan import LedgerStatus, Plan
from tap_atlassian_datalake.sync.sample import Sample
from tap_atlassian_datalake.sync.scan import AliasRows, TableScan
from tap_atlassian_datalake.sync.spec import FILTERED


class DamagedLedgerError(Exception):
    """A ledger cannot be trusted. Any method of a tracker may raise this; see `discard`."""


class Removals(NamedTuple):
    """How many live rows a read removes from the target, and how many the target had before."""

    removed: int
    live_before: int


class SkippedFiles(NamedTuple):
    """The result of checking the files that a whole read has skipped as seen."""

    # The digests of those that must be downloaded after all.
    failed: frozenset[str] = frozenset()
    # Of the others.
    live_rows: int = 0
    has_repeats: bool = False


class Tracker(ABC):
    """Keeps track of what one table's target has. Nothing is stored before `begin`."""

    @property
    @abstractmethod
    def status(self) -> LedgerStatus:
        """What the plan of the next read must know of the ledger."""

    # A sync calls these, from `begin` to `finish`.

    @abstractmethod
    def begin(self, plan: Plan) -> None:
        """Get ready for a read: start a new ledger if the plan says so, or recover the old one."""

    @abstractmethod
    def skip_seen_files(self, scan: TableScan) -> TableScan:
        """Take out of a whole read the files whose rows are already known. `--plan` asks too."""

    @abstractmethod
    def check_skipped_files(self, scan: TableScan) -> SkippedFiles:
        """Check those files once, before the rows or after. Unread files have their keys read."""

    @abstractmethod
    def count_removals(self, scan: TableScan) -> Removals | None:
        """Count from key columns what a read would remove. None if no earlier key is known."""

    @abstractmethod
    def filter(self, batches: Iterable[AliasRows], file: SharedFile | None) -> Iterator[AliasRows]:
        """Yield the rows that must be sent, each batch only once it has been recorded.

        `file` is given if these are its rows. A few may be held, to be recorded with later ones.
        """

    @property
    @abstractmethod
    def holds_rows(self) -> bool:
        """Whether `filter` has kept rows for `flush`."""

    @abstractmethod
    def flush(self) -> Iterator[AliasRows]:
        """Record and yield the rows that are held."""

    @abstractmethod
    def is_new(self, keys: Iterable[AliasRows], since: datetime) -> bool:
        """Tell whether it is certain that no read has met any of these keys since a time."""

    @abstractmethod
    def deletes(self, scan: TableScan) -> Iterator[AliasRows]:
        """After a read of every row, yield tombstones for the keys that the share lacks."""

    @abstractmethod
    def commit(self, bookmark: Bookmark) -> Bookmark:
        """Add the ledger's position to a bookmark that covers every row yielded so far."""

    @abstractmethod
    def removals(self) -> Removals | None:
        """Count what the read has removed. None if no earlier key was known."""

    @abstractmethod
    def finish(self, bookmark: Bookmark, repeats: Collection[str], *, was_whole: bool) -> None:
        """End a read that reached this bookmark, and found repeated keys in the files `repeats`.

        `was_whole` if this run has read the whole table.
        """

    @property
    @abstractmethod
    def unchanged_rows(self) -> int | None:
        """How many rows `filter` has dropped in this run. None with no ledger."""

    @abstractmethod
    def discard(self, error: DamagedLedgerError) -> None:
        """Stop using a damaged ledger, so that the next plan sends every row under a new one."""

    @abstractmethod
    def close(self) -> None:
        """Free memory and temporary disk. The tracker can still be used afterwards."""

    # Reports and `check_copy` call these.

    @property
    @abstractmethod
    def last_worker_count(self) -> int:
        """How many workers shared the table when it was last loaded."""

    @property
    @abstractmethod
    def has_other_job(self) -> bool:
        """Whether a job for other sites, another filter or another share uses the same folder."""

    @abstractmethod
    def sample(self, alias: str) -> Sample | None:
        """After `begin`, choose keys to look up in the copy. None with no ledger."""

    @abstractmethod
    def stored_bookmarks(self) -> list[Bookmark]:
        """Give each ledger's last bookmark, newest first, for a report that was given no state."""

    @abstractmethod
    def count_live_rows(self) -> int | None:
        """Count the live rows that the target should have. None with no ledger."""

    @abstractmethod
    def would_send(self, alias: str, rows: pa.RecordBatch) -> Mask:
        """Tell which of these mapped rows a read would send because they have changed."""

    @abstractmethod
    def is_live_in_target(self, alias: str, keys: pa.RecordBatch) -> Mask:
        """Tell which keys are known to have been sent last as live rows."""

    @abstractmethod
    def mark_for_resend(self, alias: str, keys: Iterable[pa.RecordBatch]) -> int | None:
        """Have the next read send or delete these keys, and count them. None with no ledger."""


class NoLedger(Tracker):
    """The tracker of a table that has no ledger. It stores nothing, and drops no row."""

    @property
    @override
    def status(self) -> LedgerStatus:
        return LedgerStatus.NONE

    @override
    def begin(self, plan: Plan) -> None:
        pass

    @override
    def skip_seen_files(self, scan: TableScan) -> TableScan:
        return scan

    @override
    def check_skipped_files(self, scan: TableScan) -> SkippedFiles:
        return SkippedFiles()

    @override
    def count_removals(self, scan: TableScan) -> None:
        return None

    @override
    def filter(self, batches: Iterable[AliasRows], file: SharedFile | None) -> Iterator[AliasRows]:
        return iter(batches)

    @property
    @override
    def holds_rows(self) -> bool:
        return False

    @override
    def flush(self) -> Iterator[AliasRows]:
        return iter(())

    @override
    def is_new(self, keys: Iterable[AliasRows], since: datetime) -> bool:
        return False

    @override
    def deletes(self, scan: TableScan) -> Iterator[AliasRows]:
        return iter(())

    @override
    def commit(self, bookmark: Bookmark) -> Bookmark:
        return bookmark

    @override
    def removals(self) -> None:
        return None

    @override
    def finish(self, bookmark: Bookmark, repeats: Collection[str], *, was_whole: bool) -> None:
        pass

    @property
    @override
    def unchanged_rows(self) -> None:
        return None

    @override
    def discard(self, error: DamagedLedgerError) -> None:
        pass

    @override
    def close(self) -> None:
        pass

    @property
    @override
    def last_worker_count(self) -> int:
        return 1

    @property
    @override
    def has_other_job(self) -> bool:
        return False

    @override
    def sample(self, alias: str) -> None:
        return None

    @override
    def stored_bookmarks(self) -> list[Bookmark]:
        return []

    @override
    def count_live_rows(self) -> None:
        return None

    @override
    def would_send(self, alias: str, rows: pa.RecordBatch) -> Mask:
        # Nothing says whether a filtered row was ever sent, so no tombstone is sent for it.
        if FILTERED in rows.schema.names:
            return ~np.asarray(rows[FILTERED])
        return np.ones(rows.num_rows, bool)

    @override
    def is_live_in_target(self, alias: str, keys: pa.RecordBatch) -> Mask:
        return np.zeros(keys.num_rows, bool)

    @override
    def mark_for_resend(self, alias: str, keys: Iterable[pa.RecordBatch]) -> None:
        return None
