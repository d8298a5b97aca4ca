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
    # Rows that the ledger held back. None with no ledger.
    unchanged: int | None = None
    replaced: Counter[str] = field(default_factory=Counter)
    bookmark: Bookmark = field(default_factory=Bookmark)
