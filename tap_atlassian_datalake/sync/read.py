"""Reads one snapshot of a table: read the keys, send the rows, send the deletes, and commit."""

import logging
from collections.abc import Iterator
from contextlib import closing

import pyarrow as pa

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync import advance
from tap_atlassian_datalake.sync.duplicates.check import Repeats, files_to_compare, find_repeats
from tap_atlassian_datalake.sync.events import ActivateVersion, Checkpoint, Event, Schema
from tap_atlassian_datalake.sync.keys import KeyLog
from tap_atlassian_datalake.sync.ledger import LedgerRead, LedgerSession
from tap_atlassian_datalake.sync.plan import Mode
from tap_atlassian_datalake.sync.prepare import Snapshot
from tap_atlassian_datalake.sync.progress import Progress
from tap_atlassian_datalake.sync.removals import require_few_removals
from tap_atlassian_datalake.sync.rows import Admitted
from tap_atlassian_datalake.sync.scan import AliasRows, TableScan
from tap_atlassian_datalake.sync.spec import DELETED_AT
from tap_atlassian_datalake.sync.stats import Stats
from tap_atlassian_datalake.sync.workers import own_rows

logger = logging.getLogger(__name__)

_MAX_WAITING_FILES = 32
_MAX_WAITING_BYTES = 8 * 1024 * 1024
_MAX_WAITING_SECONDS = 1


def read_snapshot(
    snapshot: Snapshot, session: LedgerSession, keys: KeyLog, progress: Progress, stats: Stats
) -> Iterator[Event]:
    """Yield the events of one snapshot. Each key is among them at most once."""
    plan, scan = snapshot.plan, snapshot.scan
    if plan.mode is Mode.WHOLE and plan.cannot_send_again:
        raise TableError(
            f"it has no key, and {plan.why}, so a read would add its rows to the target again. "
            "Give it a key with `key_properties` in the catalog. Or set `target_load_method` to "
            "`overwrite` or `append-only`, if the target does that, or for target-postgres turn on "
            "`emit_activate_version_messages`. Or drop the table and run with --full-refresh."
        )
    with closing(session.read(plan, scan, keys, snapshot.files)) as ledger:
        if plan.start.unfinished:
            require_few_removals(ledger, scan.context.settings)
        repeats = _find_repeats(snapshot, ledger, keys)
        files = ledger.files
        stats.files_skipped, stats.files_seen = files.listed - len(files.to_read), len(files.seen)
        has_repeats = bool(repeats.superseded) or ledger.skips_repeats
        yield from progress.begin(files.delivered, files.listed, has_repeats=has_repeats)
        if plan.sends_schema:
            yield Schema()
        try:
            yield from _send_rows(snapshot, ledger, repeats, progress, stats)
        finally:
            stats.add_unchanged(ledger.unchanged_rows)
        yield from _send_deletes(ledger, progress, stats)
        yield from _commit(snapshot, session, ledger, repeats, progress, stats)


def _mapped_rows(scan: TableScan, batch: pa.RecordBatch) -> Iterator[AliasRows]:
    """Apply each of the table's stream maps, and keep this worker's rows."""
    settings, rows = scan.context.settings, scan.rules.outgoing(batch)
    if settings.target_overwrites:
        rows = rows.filter(rows[DELETED_AT].is_null())
    for stream in scan.spec.maps if rows.num_rows else ():
        mapped = stream.apply(rows, filtered_as_deleted=scan.filtered_at(stream))
        yield AliasRows(stream.alias, own_rows(settings.worker, mapped, stream.key))


def _find_repeats(snapshot: Snapshot, ledger: LedgerRead, keys: KeyLog) -> Repeats:
    plan, scan = snapshot.plan, snapshot.scan
    repeats = find_repeats(scan, keys, files_to_compare(plan, scan, keys, ledger.files))
    # An unfinished read may have sent any of a key's rows, so it settles them all anew.
    ledger.read_again(repeats.superseded if plan.mode is Mode.RESUMED else ())
    return repeats


def _send_rows(
    snapshot: Snapshot, ledger: LedgerRead, repeats: Repeats, progress: Progress, stats: Stats
) -> Iterator[Event]:
    """Send each file's rows. Small files share a write to the ledger, and so a checkpoint."""
    scan, has_rows = snapshot.scan, bool(ledger.files.seen)
    waiting: list[SharedFile] = []

    def flush() -> Iterator[Event]:
        yield from progress.send(ledger.take(all_rows=True))
        # A file with a repeated key is not delivered until the read ends. If the run stopped, the
        # newer row might leave the share, and the older would then be needed.
        if waiting:
            yield from progress.deliver(f for f in waiting if f.digest not in repeats.superseded)
            waiting.clear()

    try:
        for file, parts in scan.read_counted(ledger.files.to_read, stats):
            for part in repeats.newest_rows(file, parts):
                has_rows |= bool(part.batch.num_rows)
                _add_rows(snapshot, file, part, ledger, progress, stats)
                yield from progress.send(ledger.take(all_rows=False))
            ledger.end_file(file)
            waiting.append(file)
            if not (ledger.holds_rows and _may_wait_for_next_file(scan, waiting)):
                yield from flush()
    except TableError:
        yield from flush()
        raise
    yield from flush()
    if not has_rows:
        _warn_if_no_site_matched(snapshot)


def _add_rows(  # noqa: PLR0913, PLR0917
    snapshot: Snapshot,
    file: SharedFile,
    part: Admitted,
    ledger: LedgerRead,
    progress: Progress,
    stats: Stats,
) -> None:
    """Map some rows and give them to the ledger, with those older than the bookmark apart."""
    plan, scan = snapshot.plan, snapshot.scan
    progress.note_rows(newest_stamp=part.newest)
    loaded_before = plan.assumes_loaded_before
    bound = loaded_before or (None if stats.late is None else plan.changes_since)
    for is_older, batch in scan.rules.split(part, bound):
        for rows in _mapped_rows(scan, batch):
            progress.note_rows(live_rows=rows.rows[DELETED_AT].null_count)
            count = ledger.add(file, rows, is_loaded=is_older and bool(loaded_before))
            if is_older or file.digest not in snapshot.hinted:
                stats.add_late(count)


def _may_wait_for_next_file(scan: TableScan, waiting: list[SharedFile]) -> bool:
    """Tell whether these files' rows may be held. They must not wait for a slow download."""
    return (
        len(waiting) < _MAX_WAITING_FILES
        and sum(file.size for file in waiting) < _MAX_WAITING_BYTES
        and scan.next_file.arrives_within(_MAX_WAITING_SECONDS)
    )


def _send_deletes(ledger: LedgerRead, progress: Progress, stats: Stats) -> Iterator[Event]:
    for tombstones in ledger.deletes():
        stats.add_late(tombstones.rows.num_rows)
        yield from progress.send([tombstones])


def _commit(  # noqa: PLR0913, PLR0917
    snapshot: Snapshot,
    session: LedgerSession,
    ledger: LedgerRead,
    repeats: Repeats,
    progress: Progress,
    stats: Stats,
) -> Iterator[Event]:
    """Finish the ledger, activate if that is due, and move the bookmark."""
    plan, scan, context = snapshot.plan, snapshot.scan, snapshot.scan.context
    files = scan.listed if plan.remembers_every_file else scan.files
    reached = progress.reached()
    done, version = advance.finish_read(reached, plan, files, context.settings, context.started_at)
    done = session.commit(ledger.finish(done, repeats.superseded))
    if version is not None:
        yield ActivateVersion(version)
    elif done.activation and not done.activation.complete and stats.rows:
        logger.warning(
            "%s: deletes are marked but not removed, as no read of the whole table has "
            "finished under this state. Run once with --full-refresh and no `start_date`.",
            scan.spec.name,
        )
    for problem, count in stats.replaced.items():
        logger.warning("%s: replaced %d values that were %s.", scan.spec.name, count, problem)
    yield Checkpoint(lambda: done)


def _warn_if_no_site_matched(snapshot: Snapshot) -> None:
    """Warn of a table whose `workspace_id` may not be a site's id, as in Assets tables."""
    plan, scan = snapshot.plan, snapshot.scan
    if plan.scope.workspace_ids and plan.mode is Mode.WHOLE and scan.listed:
        logger.warning(
            "%s: the table has files, but no row%s has one of the `workspace_ids`, so none is "
            "sent. If its `workspace_id` column has other values than your sites' ids, add "
            "those to the setting.",
            scan.spec.name,
            " from `start_date` on" if plan.lower_bound else "",
        )
