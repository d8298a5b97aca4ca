"""`--audit`: counts that show whether the key identifies rows, and what the target should hold."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.delta.reader import Scan, read_files
from tap_atlassian_datalake.errors import SnapshotMovedError, TableError
from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.reports.progress import showing_progress
from tap_atlassian_datalake.reports.report import Report, Row, describe_streams, failures
from tap_atlassian_datalake.reports.views import count_sql
from tap_atlassian_datalake.singer.stream import TableStream
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.events import Tally
from tap_atlassian_datalake.sync.keys import VersionLedger
from tap_atlassian_datalake.sync.snapshot import Snapshot, Source, open_snapshot
from tap_atlassian_datalake.sync.spec import StreamSpec

logger = logging.getLogger(__name__)

# The ledger keeps a file number with each row. Here it says what kind of row that is.
_LIVE, _TOMBSTONE = 0, 1
_COUNTS = (
    "rows",
    "live_rows",
    "tombstones",
    "duplicate_keys",
    "tied_keys",
    "null_keys",
    "null_workspaces",
    "null_stamps",
)


@dataclass
class AuditRow(Row):
    """One table's counts. None of them shows what a row holds."""

    key: tuple[str, ...] | None = None
    rows: int | None = None
    live_rows: int | None = None
    tombstones: int | None = None
    # Keys with several rows, and those of them where nothing says which row is newer.
    duplicate_keys: int | None = None
    tied_keys: int | None = None
    null_keys: int | None = None
    null_workspaces: int | None = None
    null_stamps: int | None = None
    newest_stamp: datetime | None = None
    count_sql: str | None = None


def audit(streams: Sequence[TableStream], source: Source) -> Report:
    """Count every row of each stream, whatever state and `start_date` say."""
    unbounded = replace(source, settings=replace(source.settings, start_date=None))
    rows = describe_streams(streams, AuditRow, partial(_fill, unbounded))
    queries = [layout.printable(row.count_sql) for row in rows if row.count_sql]
    text = layout.sections(
        _table(rows),
        "\n".join(layout.paragraph(note) for row in rows for note in _notes(row)),
        "\n".join(["The same live counts in the target:", *queries]) if queries else "",
        failures(rows),
    )
    return Report(rows, text)


def _fill(source: Source, stream: TableStream, row: AuditRow) -> None:
    row.key = stream.spec.key
    census = _take_census(source, stream.spec)
    for name in _COUNTS:
        setattr(row, name, census.counts[name])
    row.newest_stamp, row.count_sql = census.newest_stamp, count_sql(stream)
    problems = []
    if row.tied_keys:
        problems.append(f"rows of the same version share {row.tied_keys:,} of its values")
    if row.null_keys:
        problems.append(f"it is null in {layout.counted(row.null_keys, 'row')}")
    if problems:
        raise TableError(
            f"the key ({', '.join(row.key)}) does not identify rows: {', and '.join(problems)}. "
            "Override it with `key_properties` in the catalog."
        )


class _Census:
    """The counts of one snapshot. Keys go through temporary disk."""

    def __init__(self, spec: StreamSpec) -> None:
        self._spec = spec
        self._ledger = VersionLedger(spec.key, spec.roles.order)
        self.counts = Counter[str]()
        self.newest_stamp: datetime | None = None

    def take(self, batches: Iterator[pa.RecordBatch]) -> None:
        with closing(self._ledger):
            for batch in batches:
                self._add(batch)
            for repeats in self._ledger.repeats():
                is_live = repeats.rows["file"] == _LIVE
                self.counts["live_rows"] -= int(is_live.sum() - is_live[repeats.newest].sum())
                self.counts["duplicate_keys"] += len(repeats.starts)
                self.counts["tied_keys"] += repeats.count_keys(repeats.ties)

    def _add(self, batch: pa.RecordBatch) -> None:
        roles, counts = self._spec.roles, self.counts
        counts["rows"] += batch.num_rows
        if roles.stamp:
            stamps = batch[roles.stamp].view(pa.timestamp("us", "UTC"))
            counts["null_stamps"] += stamps.null_count
            newest = (pc.max(stamps).as_py(), self.newest_stamp)
            self.newest_stamp = max(filter(None, newest), default=None)
        if roles.workspace:
            workspaces = batch[roles.workspace]
            counts["null_workspaces"] += workspaces.null_count
            if pa.types.is_string(workspaces.type):
                at = batch.schema.get_field_index(roles.workspace)
                batch = batch.set_column(at, roles.workspace, workspaces.fill_null(""))
        if roles.tombstone_flag:
            is_tombstone = batch[roles.tombstone_flag].fill_null(fill_value=False)
            counts["tombstones"] += is_tombstone.true_count
            self._log_keys(batch.filter(is_tombstone), _TOMBSTONE)
            batch = batch.filter(pc.invert(is_tombstone))
        self._log_keys(batch, _LIVE)

    def _log_keys(self, batch: pa.RecordBatch, kind: int) -> None:
        keyed = batch
        for name in self._spec.key:
            if keyed[name].null_count:
                keyed = keyed.filter(keyed[name].is_valid())
        # A full-table stream leaves out a tombstone that has no key, and loses nothing by it.
        if kind == _LIVE or self._spec.cursor:
            self.counts["null_keys"] += batch.num_rows - keyed.num_rows
        if kind == _LIVE:
            self.counts["live_rows"] += keyed.num_rows
        if self._spec.key and keyed.num_rows:
            self._ledger.log(keyed, kind, 0)


def _take_census(source: Source, spec: StreamSpec) -> _Census:
    """Counts from two snapshots do not add up, so a table that moves is counted afresh."""
    retries_left = max(source.settings.max_retries, 1)
    while True:
        census, tally = _Census(spec), Tally()
        try:
            with showing_progress(spec.name, tally):
                census.take(_key_batches(source, spec, tally))
        except SnapshotMovedError as error:
            if not retries_left:
                raise TableError(
                    f"{error} Counting again did not help (`max_retries`); audit again later."
                ) from None
            retries_left -= 1
            logger.info("%s: %s Counting again on the newest snapshot.", spec.name, error)
        else:
            return census


def _key_batches(source: Source, spec: StreamSpec, tally: Tally) -> Iterator[pa.RecordBatch]:
    # Without state, no table is skipped.
    snapshot = cast("Snapshot", open_snapshot(source, spec, Bookmark()))
    roles, files = spec.roles, snapshot.files.to_read
    columns = spec.fields(*snapshot.rules.needed_columns, roles.workspace, *roles.order)
    # A table with no key and no metadata still needs a column by which to count its rows.
    scan = Scan(columns or spec.selected[:1], narrow=True)
    # Told of no key, the rules let through the null keys that they would refuse.
    rules = replace(snapshot.rules, spec=replace(spec, key=()))
    tally.bytes_to_read = sum(file.size for file in files)
    try:
        for file, batches in read_files(snapshot.storage, files, scan, snapshot.parallel):
            file_end = tally.bytes_read + file.size
            for batch in batches:
                yield rules.admit(batch).batch
                tally.rows += batch.num_rows
                if file.row_count:
                    tally.bytes_read += file.size * batch.num_rows // file.row_count
            tally.bytes_read = file_end
    finally:
        snapshot.storage.abandon()


def _table(rows: Sequence[AuditRow]) -> str:
    counts = (">Live", ">Tombstones", ">Dup. keys", ">Null keys")
    return layout.table(
        ("Stream", *counts, "Newest stamp", ""),
        (
            (
                row.stream,
                *(row.live_rows, row.tombstones, row.duplicate_keys, row.null_keys),
                row.newest_stamp,
                layout.ERROR if row.error else "",
            )
            for row in rows
        ),
    )


def _notes(row: AuditRow) -> Iterator[str]:
    """Explain the counts that need no action."""
    if row.key == ():
        yield f"{row.stream}: no key, so a target appends its rows and may hold more than these."
    if versioned := (row.duplicate_keys or 0) - (row.tied_keys or 0):
        keys = layout.counted(versioned, "key")
        yield f"{row.stream}: {keys} with several versions, of which a run keeps the newest."
    if row.null_workspaces:
        count = layout.counted(row.null_workspaces, "row")
        yield f"{row.stream}: {count} with no workspace, which a key holds as empty text."
    if row.null_stamps:
        count = layout.counted(row.null_stamps, "row")
        yield f"{row.stream}: {count} with no stamp, which only a whole read is sure to send."
