"""`--verify`: whether the copy holds the share's live rows, value for value."""

import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from tap_atlassian_datalake.commands.disk import require_temporary_disk
from tap_atlassian_datalake.copy.comparison import Comparison, disk_bytes_per_row
from tap_atlassian_datalake.copy.database import Database
from tap_atlassian_datalake.copy.leftovers import columns_with_old_values
from tap_atlassian_datalake.copy.other_jobs import shared_aliases
from tap_atlassian_datalake.copy.pending import NextRun
from tap_atlassian_datalake.copy.reading import compare
from tap_atlassian_datalake.copy.table import CopyTable
from tap_atlassian_datalake.copy.url import connect
from tap_atlassian_datalake.errors import SettingsError
from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.reports.progress import showing_progress
from tap_atlassian_datalake.reports.report import (
    Report,
    Row,
    describe_streams,
    failures,
    not_selected,
)
from tap_atlassian_datalake.sharing.transport import host_of
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import Job, TableJob
from tap_atlassian_datalake.sync.ledger import mark_in_every_ledger
from tap_atlassian_datalake.sync.scan import TableScan, rescan_if_moved
from tap_atlassian_datalake.sync.stats import Stats

MAX_KEYS_SHOWN = 20
_SAMPLE = "synthetic sample"


@dataclass
class VerifyRow(Row):
    """One table of the copy. A stream that a map sends to several has a row for each."""

    shared_table: str | None = None
    table: str | None = None
    rows: int | None = None
    missing: int | None = None
    extra: int | None = None
    different: int | None = None
    pending: int | None = None
    columns: list[str] | None = None
    copy_only_columns: list[str] | None = None
    # Those of them that the tap no longer sends, and that still have values.
    unerased_columns: list[str] | None = None
    ignored_columns: list[str] | None = None
    # How many keys --repair marked for the next run to send or delete.
    repaired: int | None = None
    keys: dict[str, list[dict[str, Any]]] | None = None
    delta_version: int | None = None
    verified_at: datetime | None = None
    notes: list[str] = field(default_factory=list)


def verify(
    jobs: Sequence[Job], unselected: Sequence[str], context: RunContext, *, repair: bool = False
) -> Report:
    """Compare each stream with its table in the copy."""
    if not jobs:
        raise SettingsError("no stream is selected, so nothing was compared. Check the selection.")
    with closing(connect(context.settings)) as database:
        require_temporary_disk(jobs, context, disk_bytes_per_row)
        verifier = _Verifier(jobs, context, database, repair=repair)
        streams = describe_streams(jobs, VerifyRow, verifier.fill)
    rows = [row for stream in streams for row in verifier.rows.get(stream.stream, [stream])]
    unrepaired = [
        row.stream for row in rows if repair and _wrong_rows_text(row) and row.repaired is None
    ]
    needs_reload = unrepaired and database.load_method != "overwrite"
    command = _reload_command(unrepaired) if needs_reload else None
    server = _SAMPLE if context.settings.demo else host_of(context.client.profile.endpoint)
    text = layout.sections(
        _table(rows),
        layout.paragraph(
            f"Compared the schema {database.schema} of {database.address} with the share "
            f"({server}), as of {layout.moment(context.started_at)}."
        ),
        not_selected(unselected),
        _notes(rows),
        failures(rows),
        layout.printable(f"Reload with: {command}") if command else "",
    )
    details = {
        "share_host": server,
        "copy": database.address,
        "copy_schema": database.schema,
        "not_selected": unselected,
        "reload_command": command,
    }
    return Report(rows, text, details=details)


class _Verifier:
    """Compares one stream at a time, and keeps each stream's report rows in `rows`."""

    def __init__(
        self, jobs: Sequence[Job], context: RunContext, database: Database, *, repair: bool
    ) -> None:
        self._context, self._database, self._repair = context, database, repair
        self._jobs = jobs
        self.rows: dict[str, list[VerifyRow]] = {}

    def fill(self, job: TableJob, _: VerifyRow) -> None:
        """Compare a stream's tables, and start again if the share changes under the read."""
        self.rows[job.name] = rescan_if_moved(self._context, job.spec, partial(self._compare, job))

    def _compare(self, job: TableJob, scan: TableScan) -> list[VerifyRow]:
        spec, settings, stats = scan.spec, self._context.settings, Stats()
        job = replace(job, spec=spec)
        with closing(NextRun(self._context, job)) as next_run, showing_progress(job.name, stats):
            ignored = settings.ledger_ignores if next_run.has_ledger else ()
            shared = shared_aliases(
                spec,
                self._jobs,
                self._database,
                settings,
                folder_has_other_job=next_run.has_other_job,
                is_unattended=False,
            )
            comparisons = [
                Comparison(table, next_run, is_shared=table.stream.alias in shared)
                for table in (CopyTable(self._database, spec, s, ignored) for s in spec.maps)
            ]
            with compare(scan, comparisons, settings.start_date, stats):
                return [self._row(job, comparison, next_run) for comparison in comparisons]

    def _row(self, job: TableJob, comparison: Comparison, next_run: NextRun) -> VerifyRow:
        spec = job.spec
        table, found = comparison.table, comparison.found
        once_sent = {old.name for old in next_run.columns if old.alias == table.stream.alias}
        # Another stream may be sending the table's own columns to it.
        once_sent.update(() if comparison.is_shared else (field.name for field in spec.columns))
        row = VerifyRow(
            spec.name,
            shared_table=str(spec.table),
            table=table.name,
            rows=found.rows,
            missing=len(found.missing),
            extra=len(found.extra),
            different=len(found.different),
            pending=found.pending,
            columns=[name for name in table.kinds if name in found.columns],
            copy_only_columns=table.own_columns,
            unerased_columns=columns_with_old_values(table, once_sent),
            ignored_columns=table.ignored_columns,
            delta_version=spec.head.version,
            verified_at=self._context.started_at,
        )
        if table.stream.key:
            row.keys = {kind: _first_keys(keys) for kind, keys in comparison.keys_to_show().items()}
        errors = []
        if counts := _wrong_rows_text(row):
            errors.append(f"the copy has {counts}. {self._remedy(job, row, comparison, next_run)}")
        if row.unerased_columns:
            errors.append(
                f"the copy still has values in {', '.join(row.unerased_columns)}, which the tap "
                "no longer sends. If the next run does not erase them, drop those columns."
            )
        row.error = " Also, ".join(errors) or None
        row.notes = _caveats(row, comparison, next_run)
        return row

    def _remedy(
        self, job: TableJob, row: VerifyRow, comparison: Comparison, next_run: NextRun
    ) -> str:
        """Say how a wrong table gets right. Under `--repair`, first mark its keys in the ledger."""
        if self._database.load_method == "overwrite":
            return "The next run replaces the table."
        if comparison.found.copy_repeats_keys:
            return "It repeats keys, so drop the table and run with --full-refresh."
        if not self._repair:
            return "Run --verify --repair."
        if not next_run.has_ledger:
            return "With no ledger, only --full-refresh repairs it."
        alias = comparison.table.stream.alias
        row.repaired = mark_in_every_ledger(self._context, job, alias, comparison.keys_to_repair())
        return f"The next run sends or deletes {layout.counted(row.repaired or 0, 'key')}."


def _caveats(row: VerifyRow, comparison: Comparison, next_run: NextRun) -> list[str]:
    """List the notes that help to read one table's result."""
    table = comparison.table
    removes_rows = table.database.activates or table.database.load_method == "overwrite"
    wrong = (row.missing or 0) + (row.extra or 0) + (row.different or 0)
    caveats = {
        "The table is not in the copy. Check `copy_url` and `copy_schema`": not table.exists,
        "A column that a map computes compares only if it is the same in every run, and is text or "
        "wrapped in bool(), int() or float()": row.columns and table.stream.by_row,
        "With no ledger and no --state, recent changes count as differences": (
            wrong and not next_run.is_known
        ),
        "The newest of several ledgers says what is pending. For another state's, pass --state": (
            wrong and next_run.is_ambiguous
        ),
        "Several streams or jobs load the table, so a row that none of them has goes unnoticed": (
            comparison.is_shared
        ),
        "Some extra rows have a key that the tap cannot send. Delete them yourself": (
            row.repaired is not None and row.repaired < wrong
        ),
        "With no ledger, this target keeps extra rows. Drop the table before you reload it": (
            row.extra and not (next_run.has_ledger or removes_rows)
        ),
    }
    return [caveat for caveat, holds in caveats.items() if holds]


def _reload_command(streams: Sequence[str]) -> str:
    selection = shlex.quote(json.dumps(list(dict.fromkeys(streams))))
    return (
        f"TAP_ATLASSIAN_DATALAKE__SELECT_FILTER={selection} "
        "meltano run --full-refresh tap-atlassian-datalake <loader>"
    )


def _first_keys(batches: Iterable[pa.RecordBatch]) -> list[dict[str, Any]]:
    keys = chain.from_iterable(batch[:MAX_KEYS_SHOWN].to_pylist() for batch in batches)
    return list(islice(keys, MAX_KEYS_SHOWN))


def _wrong_rows_text(row: VerifyRow) -> str:
    counts = {"missing": row.missing, "extra": row.extra, "different": row.different}
    return ", ".join(layout.counted(n, f"{kind} row") for kind, n in counts.items() if n)


def _table(rows: Sequence[VerifyRow]) -> str:
    counts = (">Rows", ">Missing", ">Extra", ">Different", ">Pending")
    return layout.table(
        ("Table", *counts, ">Delta version", ""),
        (
            (
                row.table or row.stream,
                *(row.rows, row.missing, row.extra, row.different, row.pending),
                row.delta_version,
                layout.ERROR if row.error else "",
            )
            for row in rows
        ),
    )


def _notes(rows: Sequence[VerifyRow]) -> str:
    """Say each thing once, with the tables that it holds for."""
    tables: dict[str, list[str]] = {}
    for row in rows:
        for note in (*_column_notes(row), *row.notes):
            tables.setdefault(note, []).append(row.table or row.stream)
    return "\n".join(
        layout.paragraph(
            f"{'Every table' if len(who) == len(rows) > 1 else ', '.join(who)}: {note}."
        )
        for note, who in tables.items()
    )


def _column_notes(row: VerifyRow) -> Iterator[str]:
    if row.columns:
        yield f"Values differ in {', '.join(row.columns)}"
    if row.ignored_columns:
        yield f"`ledger_ignores` leaves out {', '.join(row.ignored_columns)}"
    if row.copy_only_columns:
        yield f"Only the copy has {', '.join(row.copy_only_columns)}"
