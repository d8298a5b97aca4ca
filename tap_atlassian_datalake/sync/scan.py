"""Lists the files of one snapshot of a table, and reads the rows that a plan admits."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, TypeVar

import pyarrow as pa

from tap_atlassian_datalake.delta.reader import NextFile, Projection, read_files
from tap_atlassian_datalake.errors import SnapshotMovedError, TableError
from tap_atlassian_datalake.sharing.client import Listing
from tap_atlassian_datalake.sharing.links import Links
from tap_atlassian_datalake.sharing.protocol import SharedFile, short_digest
from tap_atlassian_datalake.sharing.storage import Storage
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.files import FileChoice, choose_files
from tap_atlassian_datalake.sync.plan import LedgerStatus, Plan, plan_read
from tap_atlassian_datalake.sync.rows import Admitted, RowRules
from tap_atlassian_datalake.sync.spec import MappedStream, StreamSpec
from tap_atlassian_datalake.sync.stats import Stats
from tap_atlassian_datalake.sync.workers import own_rows

logger = logging.getLogger(__name__)

T = TypeVar("T")


class AliasRows(NamedTuple):
    """Rows as a stream map gives them, with the alias under which they are sent."""

    alias: str
    rows: pa.RecordBatch


@dataclass(frozen=True)
class TableScan:
    """A plan and the files that it reads, ready to download."""

    context: RunContext
    spec: StreamSpec
    plan: Plan
    files: FileChoice
    rules: RowRules
    storage: Storage
    # Of the read that began last.
    next_file: NextFile = field(default_factory=NextFile)

    def read(
        self, files: Sequence[SharedFile], *also: str | None, keys_only: bool = False
    ) -> Iterator[tuple[SharedFile, Iterator[Admitted]]]:
        """Yield each file with the rows that the plan admits, the same rows on every call."""
        spec, parallel = self.spec, self.context.settings.max_parallel_downloads
        content = () if keys_only else (column.name for column in spec.selected)
        # A table with no key and no metadata still needs a column by which to count its rows.
        columns = spec.fields(*self.rules.needed_columns, *also, *content) or spec.selected[:1]
        stamp = next(iter(spec.fields(spec.cursor)), None)
        projection = Projection(columns, stamp, self.plan.lower_bound, narrow=keys_only)
        for file, batches in read_files(self.storage, files, projection, parallel, self.next_file):
            yield file, map(self.rules.admit, batches)

    def read_planned(
        self, stats: Stats, *also: str | None, keys_only: bool = False, start: int = 0
    ) -> Iterator[tuple[SharedFile, Iterator[Admitted]]]:
        """Read the files that the plan chose, from the one at `start`, and count the progress."""
        files = self.files.to_read[start:]
        stats.files_skipped = self.files.listed - len(self.files.to_read)
        stats.files_seen = len(self.files.seen)
        stats.bytes_to_read = stats.bytes_read + sum(file.size for file in files)
        for file, parts in self.read(files, *also, keys_only=keys_only):
            yield file, _counted(file, parts, stats)

    def read_keys(
        self, files: Sequence[SharedFile]
    ) -> Iterator[tuple[SharedFile, Iterator[AliasRows]]]:
        """Yield each file with its `keys_in`, downloading only the columns that those need."""
        inputs = (name for stream in self.spec.maps for name in stream.key_inputs)
        for file, parts in self.read(files, *inputs, keys_only=True):
            yield file, (keys for part in parts for keys in self.keys_in(part.batch))

    def keys_in(self, batch: pa.RecordBatch) -> Iterator[AliasRows]:
        """Yield by alias this worker's keys in the target. A filtered row counts as a tombstone."""
        rows, worker = self.rules.outgoing(batch), self.context.settings.worker
        for stream in self.spec.maps if rows.num_rows else ():
            keys = stream.keys(rows, filtered_as_deleted=self.filtered_at(stream))
            yield AliasRows(stream.alias, own_rows(worker, keys, stream.key))

    def filtered_at(self, stream: MappedStream) -> datetime | None:
        """Give the time at which a row that a filter refuses counts as deleted, if it does.

        It does not where a map may give several rows one key, because the tombstone of a refused
        row could then delete a row that passes.
        """
        return self.context.started_at if stream.key and not stream.may_merge_rows else None

    def close(self) -> None:
        """End the downloads that are still running."""
        self.storage.abandon()


def list_files(
    context: RunContext, spec: StreamSpec, hint: str | None, most_bytes: int | None = None
) -> tuple[StreamSpec, Listing]:
    """List the files of a table's newest snapshot, and give the spec as of that snapshot."""
    listing = context.client.list_files(spec.table, hint, most_bytes=most_bytes)
    listing.head.require_readable()
    spec = spec.at(listing.head)
    if spec.cursor is None:
        spec = replace(spec, file_list=short_digest(sorted(file.digest for file in listing.files)))
    return spec, listing


def open_scan(context: RunContext, spec: StreamSpec, plan: Plan, listing: Listing) -> TableScan:
    """Choose among the listed files, and get ready to download them."""
    links = Links(context.client, listing, pinned=spec.cursor is None)
    return TableScan(
        context,
        spec,
        plan,
        choose_files(plan, spec, listing.files),
        RowRules(spec, plan.lower_bound, plan.scope.workspace_ids, context.started_at),
        Storage(context.client.transport, links),
    )


def rescan_if_moved(context: RunContext, spec: StreamSpec, consume: Callable[[TableScan], T]) -> T:
    """Give `consume` a scan of the whole table, and start again if the table moves under it."""
    for _ in range(max(context.settings.max_retries, 1) + 1):
        try:
            listed, listing = list_files(context, spec, None)
            plan = plan_read(
                Bookmark(), listed, context.settings, context.started_at, LedgerStatus.NONE
            )
            with closing(open_scan(context, listed, plan, listing)) as scan:
                return consume(scan)
        except SnapshotMovedError as error:  # noqa: PERF203
            logger.info("%s: %s Reading the newest snapshot.", spec.name, moved := error)
    raise TableError(f"{moved} Reading again did not help (`max_retries`); try again later.")


def _counted(file: SharedFile, parts: Iterator[Admitted], stats: Stats) -> Iterator[Admitted]:
    start, rows = stats.bytes_read, 0
    for part in parts:
        stats.replaced += part.replaced
        yield part
        rows += part.batch.num_rows
        stats.bytes_read = start + (file.size * rows // file.row_count if file.row_count else 0)
    stats.files_read += 1
    stats.bytes_read = start + file.size
