"""`--plan`: shows what the next run would read, without downloading any data."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.reports.report import Report, Row, describe_streams, failures
from tap_atlassian_datalake.sharing.protocol import total_rows
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import Job, TableJob
from tap_atlassian_datalake.sync.ledger import DamagedLedgerError, open_ledger
from tap_atlassian_datalake.sync.plan import LedgerStatus
from tap_atlassian_datalake.sync.prepare import decide, list_snapshot

_NO_STATE = (
    "No stream has a bookmark. `meltano invoke` does not look up a pipeline's state: "
    "save the output of `meltano state get` and pass it with --state."
)


@dataclass
class PlanRow(Row):
    """The next read of one stream."""

    mode: str | None = None
    reason: str | None = None
    lower_bound: datetime | None = None
    files: int | None = None
    files_skipped: int | None = None
    bytes: int | None = None
    # None also when a file has no statistics.
    max_rows: int | None = None
    # The rows that the ledger knows, which are sent only if they have changed.
    ledger_rows: int | None = None
    # Those of the skipped files that the ledger knows from an earlier whole read.
    files_seen: int | None = None
    bytes_seen: int | None = None


def plan(jobs: Sequence[Job], context: RunContext) -> Report:
    """Plan each stream as a run would."""
    parallel = context.settings.max_parallel_downloads
    rows = describe_streams(jobs, PlanRow, partial(_fill, context), parallel)
    has_state = not all(job.saved.is_empty for job in jobs)
    advice = "" if has_state else layout.paragraph(_NO_STATE, indent=0)
    sections = _table(rows), _reasons(rows), _seen_files(rows), _ledgers(rows)
    return Report(rows, layout.sections(*sections, advice, failures(rows)))


def _fill(context: RunContext, job: TableJob, row: PlanRow) -> None:
    with closing(open_ledger(context, job, context.settings.worker)) as ledger:
        snapshot = list_snapshot(context, job.spec, decide(context, job, ledger.status).plan_for)
        read, choice = snapshot.plan, snapshot.files
        with suppress(DamagedLedgerError):
            choice = choice.skipping(ledger.seen_files(read, snapshot.scan))
            row.ledger_rows = ledger.count_live_rows() if read.start.ledger else None
        if ledger.status is not LedgerStatus.NONE and not read.start.ledger:
            row.ledger_rows = 0
    files, row.files_skipped = choice.to_read, choice.listed - len(choice.to_read)
    row.mode, row.reason, row.lower_bound = read.mode.value, str(read.why), read.hint_bound
    row.files, row.bytes = len(files), sum(file.size for file in files)
    row.max_rows, seen = total_rows(files), choice.seen
    row.files_seen, row.bytes_seen = len(seen), sum(file.size for file in seen)


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _table(rows: Sequence[PlanRow]) -> str:
    planned = [row for row in rows if not row.error]
    lines: list[Sequence[object]] = [
        (row.stream, layout.ERROR, None, None, None, None)
        if row.error
        else (
            row.stream,
            row.mode,
            row.lower_bound,
            row.files,
            layout.size(row.bytes or 0),
            row.max_rows,
        )
        for row in rows
    ]
    files, size = sum(row.files or 0 for row in planned), sum(row.bytes or 0 for row in planned)
    lines.append(("Total", "", "", files, layout.size(size), _total([r.max_rows for r in planned])))
    return layout.table(("Stream", "Read", "Lower bound", ">Files", ">Size", ">Most rows"), lines)


def _seen_files(rows: Sequence[PlanRow]) -> str:
    seen = [
        f"{row.files_seen:,} of {row.stream} ({layout.size(row.bytes_seen or 0)})"
        for row in rows
        if row.files_seen
    ]
    text = (
        f"The ledger has seen these files, so they are not downloaded: {', '.join(seen)}. "
        "Their key columns are read if rows have left."
    )
    return layout.paragraph(text) if seen else ""


def _ledgers(rows: Sequence[PlanRow]) -> str:
    known = [f"{row.ledger_rows:,} of {row.stream}" for row in rows if row.ledger_rows]
    text = f"The ledger skips these rows unless they have changed: {', '.join(known)}."
    return layout.paragraph(text) if known else ""


def _reasons(rows: Sequence[PlanRow]) -> str:
    """List the streams by reason. Most share one, and some reasons are too long for a column."""
    streams: dict[str, list[str]] = {}
    for row in rows:
        if row.mode:
            streams.setdefault(f"{row.mode.capitalize()}, as {row.reason}", []).append(row.stream)
    return "\n".join(
        layout.paragraph(f"{why}: {'every stream' if len(who) == len(rows) else ', '.join(who)}.")
        for why, who in streams.items()
    )
