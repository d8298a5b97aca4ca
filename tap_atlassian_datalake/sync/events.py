"""What a read hands to its consumer, and the running totals that it keeps."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa

from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.plan import Mode
from tap_atlassian_datalake.sync.spec import DELETED_AT


@dataclass(frozen=True)
class Rows:
    """Rows to send. Tombstones go without the version, so that an activation removes them."""

    batch: pa.RecordBatch
    version: int | None

    @property
    def tombstones(self) -> int:
        """How many of the rows are marked deleted."""
        return int(self.batch.num_rows - self.batch[DELETED_AT].null_count)


@dataclass(frozen=True)
class Activation:
    """The target may remove every row that does not carry this version."""

    version: int


@dataclass(frozen=True)
class Checkpoint:
    """State that covers every event before it."""

    # Built on demand: it lists every delivered file, and most checkpoints are never written.
    bookmark: Callable[[], Bookmark]
    # True if it must reach the target before anything else does.
    urgent: bool = False


Event = Rows | Activation | Checkpoint


@dataclass
class Tally:
    """One stream's progress and result."""

    mode: Mode | None = None
    files_read: int = 0
    files_skipped: int = 0
    bytes_read: int = 0
    bytes_to_read: int = 0
    # Tombstones count as rows too.
    rows: int = 0
    deletes: int = 0
    replaced: Counter[str] = field(default_factory=Counter)
    workspaces: set[str] = field(default_factory=set)
    bookmark: Bookmark = field(default_factory=Bookmark)
    failure: str | None = None
