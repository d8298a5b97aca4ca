"""The events that a read yields, which `singer/delivery.py` turns into Singer messages."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import pyarrow as pa

from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.spec import DELETED_AT


@dataclass(frozen=True)
class Schema:
    """The target must get the stream's SCHEMA, even if no row follows."""


@dataclass(frozen=True)
class Rows:
    """Rows to send. Tombstones go with no activation version, so that activation removes them."""

    alias: str
    batch: pa.RecordBatch
    activation_version: int | None

    @property
    def tombstones(self) -> int:
        """How many of the rows are marked deleted."""
        return int(self.batch.num_rows - self.batch[DELETED_AT].null_count)


@dataclass(frozen=True)
class ActivateVersion:
    """The target may remove every row whose activation version is lower, or absent."""

    version: int


class Timing(Enum):
    """When a checkpoint is written as STATE. Each STATE repeats every bookmark, so most wait."""

    WHEN_AFFORDABLE = auto()
    # Before the read's rows, if the last STATE would misdescribe them.
    START_OF_READ = auto()
    # Before any further message.
    NOW = auto()


@dataclass(frozen=True)
class Checkpoint:
    """State that covers every event before it."""

    # Built on demand: it lists every delivered file, and most checkpoints are never written.
    bookmark: Callable[[], Bookmark]
    timing: Timing = Timing.WHEN_AFFORDABLE


Event = Schema | Rows | ActivateVersion | Checkpoint
