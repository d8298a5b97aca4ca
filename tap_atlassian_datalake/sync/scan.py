"""Lists the files of one snapshot of a table, and reads the rows that some rules admit."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, TypeVar

import pyarrow as pa

from tap_atlassian_datalake.delta.reader import NextFile, Projection, read_files
from tap_atlassian_datalake.errors import SnapshotMovedError, TableError
from tap_atlassian_datalake.sharing.client import Listing
from tap_atlassian_datalake.sharing.links import Links
from tap_atlassian_datalake.sharing.protocol import SharedFile, short_digest
from tap_atlassian_datalake.sharing.storage import Storage
from tap_atlassian_datalake.sync import sites
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.files import admitted_files
from tap_atlassian_datalake.sync.rows import Admitted, RowRules
from tap_atlassian_datalake.sync.spec import MappedStream, StreamSpec
from tap_atlassian_datalake.sync.stats import Stats
from tap_atlassian_datalake.sync.workers import own_rows

logger = logging.getLogger(__name__)

T = TypeVar("T")
FileRows = Iterator[tuple[SharedFile, Iterator[Admitted]]]


class AliasRows(NamedTuple):
    """Rows as a stream map gives them, with the alias under which they are sent."""

    alias: str
    rows: pa.RecordBatch


@dataclass(frozen=True)
class TableScan:
    """The listed files of one snapshot, ready to download."""

    context: RunContext
    listed: tuple[SharedFile, ...]
    rules: RowRules
    storage: Storage
    # Of the read that began last.
    next_file: NextFile = field(default_factory=NextFile)

    @property
    def spec(self) -> StreamSpec:
        """The stream, as of this snapshot."""
        return self.rules.spec

    @cached_property
    def files(self) -> tuple[SharedFile, ...]:
        """The files that may hold a row which the rules admit."""
        return admitted_files(self.rules, self.listed)

    def without_lower_bound(self) -> "TableScan":
        """Give a scan of the same files that admits rows of any age."""
        return replace(self, rules=replace(self.rules, lower_bound=None))

    def read(
        self, files: Sequence[SharedFile], *also: str | None, keys_only: bool = False
    ) -> FileRows:
        """Yield each file with the rows that the rules admit, the same rows on every call."""
        spec = self.spec
        content = () if keys_only else (column.name for column in spec.selected)
        # A table with no key and no metadata still needs a column by which to count its rows.
        columns = spec.fields(*self.rules.needed_columns, *also, *content) or spec.selected[:1]
        stamp = next(iter(spec.fields(spec.cursor)), None)
        projection = Projection(columns, stamp, self.rules.lower_bound, narrow=keys_only)
        for file, batches in self._download(files, projection):
            yield file, map(self._admit, batches)

    def read_counted(
        self, files: Sequence[SharedFile], stats: Stats, *also: str | None, keys_only: bool = False
    ) -> FileRows:
        """Read as `read` does, and count the progress."""
        stats.bytes_to_read = stats.bytes_read + sum(file.size for file in files)
        for file, parts in self.read(files, *also, keys_only=keys_only):
            yield file, _counted(file, parts, stats)

    def read_keys(self, files: Sequence[SharedFile]) -> FileRows:
        """Read only the columns that the table's key and the maps' keys need."""
        inputs = (name for stream in self.spec.maps for name in stream.key_inputs)
        return self.read(files, *inputs, keys_only=True)

    def keys_in(self, batch: pa.RecordBatch) -> Iterator[tuple[MappedStream, pa.RecordBatch]]:
        """Yield this worker's keys in each stream. A filtered row counts as a tombstone."""
        rows, worker = self.rules.outgoing(batch), self.context.settings.worker
        for stream in self.spec.maps if rows.num_rows else ():
            keys = stream.keys(rows, filtered_as_deleted=self.filtered_at(stream))
            yield stream, own_rows(worker, keys, stream.key)

    def filtered_at(self, stream: MappedStream) -> datetime | None:
        """Give the time at which a row that a filter refuses counts as deleted, if it does.

        It does not where a map may give several rows one key, because the tombstone of a refused
        row could then delete a row that passes.
        """
        return self.context.started_at if stream.key and not stream.may_merge_rows else None

    def read_sites(self) -> Iterator[set[str]]:
        """Yield the sites that the table has rows of, a batch at a time."""
        roles = self.spec.roles
        projection = Projection(
            self.spec.fields(roles.workspace, roles.tombstone_flag), narrow=True
        )
        for _, batches in self._download(self.files, projection):
            yield from (sites.in_batch(self.rules, batch) for batch in batches)

    def close(self) -> None:
        """End the downloads that are still running."""
        self.storage.abandon()

    def _download(
        self, files: Sequence[SharedFile], projection: Projection
    ) -> Iterator[tuple[SharedFile, Iterator[pa.RecordBatch]]]:
        parallel = self.context.settings.max_parallel_downloads
        return read_files(self.storage, files, projection, parallel, self.next_file)

    def _admit(self, batch: pa.RecordBatch) -> Admitted:
        if (lacks_site := sites.tombstones_without_site(self.rules, batch)) is not None:
            batch = sites.in_every_site(self.rules, batch, lacks_site, self._sites)
        return self.rules.admit(batch)

    @cached_property
    def _sites(self) -> Sequence[str]:
        if self.rules.workspace_ids:
            return self.rules.workspace_ids
        # These files may be only those that a hint has listed.
        return rescan_if_moved(
            self.context, self.spec, lambda s: sorted(set().union(*s.read_sites()))
        )


def list_files(
    context: RunContext, spec: StreamSpec, hint: str | None, most_bytes: int | None = None
) -> tuple[StreamSpec, Listing]:
    """List the files of a table's newest snapshot, and give the spec as of that snapshot."""
    listing = context.client.list_files(spec.table, hint, most_bytes=most_bytes)
    listing.head.require_readable()
    spec = spec.at(listing.head)
    if spec.cursor is None:
        # A partition's value is in no file, and can change under the same id.
        files = sorted(
            f.digest + "".join(map(str, f.partition_values.values())) for f in listing.files
        )
        spec = replace(spec, file_list=short_digest(files))
    if spec.appends and hint is None:
        spec = replace(spec, files=frozenset(file.digest for file in listing.files))
    return spec, listing


def open_scan(
    context: RunContext,
    spec: StreamSpec,
    listing: Listing,
    lower_bound: datetime | None = None,
    workspace_ids: tuple[str, ...] | None = None,
) -> TableScan:
    """Get ready to download the listed files. By default the sites are those of the settings."""
    if workspace_ids is None:
        workspace_ids = context.settings.workspace_ids if spec.roles.workspace else ()
    rules = RowRules(spec, lower_bound, workspace_ids, context.started_at)
    links = Links(context.client, listing, pinned=spec.cursor is None)
    return TableScan(context, listing.files, rules, Storage(context.client.transport, links))


def rescan_if_moved(
    context: RunContext,
    spec: StreamSpec,
    consume: Callable[[TableScan], T],
    *,
    workspace_ids: tuple[str, ...] | None = None,
) -> T:
    """Give `consume` a scan of rows of any age, and start again if the table moves under it."""
    for _ in range(max(context.settings.max_retries, 1) + 1):
        try:
            listed, listing = list_files(context, spec, None)
            with closing(open_scan(context, listed, listing, None, workspace_ids)) as scan:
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
