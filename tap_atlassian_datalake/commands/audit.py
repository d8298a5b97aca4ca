"""`--audit`: counts that show whether the key identifies rows, and what the target should hold."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from datetime import datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.commands.disk import require_temporary_disk
from tap_atlassian_datalake.commands.views import count_sql
from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.reports.progress import showing_progress
from tap_atlassian_datalake.reports.report import Report, Row, describe_streams, failures
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.duplicates.keys import ROW_VERSION_BYTES, RowVersions
from tap_atlassian_datalake.sync.job import Job, TableJob
from tap_atlassian_datalake.sync.rows import RowRules
from tap_atlassian_datalake.sync.scan import TableScan, rescan_if_moved
from tap_atlassian_datalake.sync.stats import Stats

# `RowVersions` keeps a file number with each row. Here it says what kind of row that is.
_LIVE, _TOMBSTONE = 0, 1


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


def audit(jobs: Sequence[Job], context: RunContext) -> Report:
    """Count every row of each stream, whatever state and `start_date` say."""
    require_temporary_disk(jobs, context, lambda spec: ROW_VERSION_BYTES if spec.key else 0)
    rows = describe_streams(jobs, AuditRow, partial(_fill, context))
    queries = [layout.printable(row.count_sql) for row in rows if row.count_sql]
    text = layout.sections(
        _table(rows),
        "\n".join(layout.paragraph(note) for row in rows for note in _notes(row)),
        "\n".join(["The same live counts in the target:", *queries]) if queries else "",
        failures(rows),
    )
    return Report(rows, text)


def _fill(context: RunContext, job: TableJob, row: AuditRow) -> None:
    row.key = job.spec.key
    counted = rescan_if_moved(context, job.spec, _count)
    for count in fields(row):
        if count.type == int | None:
            setattr(row, count.name, counted.counts[count.name])
    row.newest_stamp, row.count_sql = counted.newest_stamp, count_sql(job, context.settings)
    problems = []
    if row.tied_keys:
        problems.append(f"rows of the same row version share {row.tied_keys:,} of its values")
    if row.null_keys:
        problems.append(f"it is null in {layout.counted(row.null_keys, 'row')}")
    if problems:
        raise TableError(
            f"the key ({', '.join(row.key)}) does not identify rows: {', and '.join(problems)}. "
            "Override it with `key_properties` in the catalog."
        )


class _Counts:
    """Counts the rows and keys of one snapshot. The keys go through temporary disk."""

    def __init__(self, rules: RowRules, row_versions: RowVersions) -> None:
        self._rules, self._spec, self._row_versions = rules, rules.spec, row_versions
        self.counts = Counter[str]()
        self.newest_stamp: datetime | None = None

    def add(self, batch: pa.RecordBatch) -> None:
        roles, counts, stamps = self._spec.roles, self.counts, self._rules.stamps(batch)
        counts["rows"] += batch.num_rows
        counts["null_stamps"] += stamps.null_count if roles.stamp else 0
        counts["null_workspaces"] += batch[roles.workspace].null_count if roles.workspace else 0
        newest = (pc.max(stamps).as_py(), self.newest_stamp)
        self.newest_stamp = max(filter(None, newest), default=None)
        batch = self._rules.with_workspace(batch)
        if (is_tombstone := self._rules.is_tombstone(batch)) is not None:
            counts["tombstones"] += is_tombstone.true_count
            self._log_keys(batch.filter(is_tombstone), _TOMBSTONE)
            batch = batch.filter(pc.invert(is_tombstone))
        self._log_keys(batch, _LIVE)

    def add_duplicates(self) -> None:
        for duplicates in self._row_versions.duplicates():
            is_live = duplicates.rows["file"] == _LIVE
            self.counts["live_rows"] -= int(is_live.sum() - is_live[duplicates.newest].sum())
            self.counts["duplicate_keys"] += len(duplicates.starts)
            self.counts["tied_keys"] += duplicates.count_keys(duplicates.ties)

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
            self._row_versions.log(keyed, kind, 0)


def _count(scan: TableScan) -> _Counts:
    scan = replace(scan, rules=replace(scan.rules, allows_null_keys=True))
    spec, stats = scan.spec, Stats()
    with (
        showing_progress(spec.name, stats),
        closing(RowVersions(spec.key, spec.roles.order)) as rows,
    ):
        counts = _Counts(scan.rules, rows)
        also = (spec.roles.workspace, *spec.roles.order)
        for _, parts in scan.read_counted(scan.files, stats, *also, keys_only=True):
            for part in parts:
                counts.add(part.batch)
                stats.rows += part.batch.num_rows
        counts.add_duplicates()
    return counts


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
        yield f"{row.stream}: {keys} with several row versions, of which a run keeps the newest."
    if row.null_workspaces:
        count = layout.counted(row.null_workspaces, "row")
        yield f"{row.stream}: {count} with no workspace, which a key holds as empty text."
    if row.null_stamps:
        count = layout.counted(row.null_stamps, "row")
        yield f"{row.stream}: {count} with no stamp."
