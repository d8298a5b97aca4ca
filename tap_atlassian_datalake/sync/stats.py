"""The running totals of one table, which progress and the summary show."""

from collections import Counter
from dataclasses import dataclass, field

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sync.bookmark import Bookmark


@dataclass
class Stats:
    """One table's progress and result."""

    # Then `stopped`, until it has ended as `succeeded`, `sampled` or `failed`.
    status: str = "not started"
    error: TableError | None = None
    mode: str | None = None
    reason: str | None = None
    files_read: int = 0
    files_skipped: int = 0
    # Those of the skipped files that the ledger knows from an earlier whole read.
    files_seen: int = 0
    bytes_read: int = 0
    bytes_to_read: int = 0
    # Tombstones count as rows too.
    rows: int = 0
    deletes: int = 0
    # The rows and deletes that a read from the bookmark alone would have missed. None unless an
    # increment has checked the whole list of files.
    late: int | None = None
    # Rows that the ledger held back. None with no ledger.
    unchanged: int | None = None
    replaced: Counter[str] = field(default_factory=Counter)
    bookmark: Bookmark = field(default_factory=Bookmark)

    def add_late(self, rows: int) -> None:
        """Count rows that a read from the bookmark would have missed, if this read counts them."""
        if self.late is not None:
            self.late += rows

    def add_unchanged(self, rows: int | None) -> None:
        """Count rows that the ledger held back, if there is a ledger."""
        if rows is not None:
            self.unchanged = (self.unchanged or 0) + rows
