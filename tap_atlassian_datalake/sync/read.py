"""One pass over one snapshot: scan the files, map the rows, filter them, and yield events."""

import logging
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import pyarrow as pa

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync import advance, removals
from tap_atlassian_datalake.sync.duplicates import DuplicateCheck, DuplicateKeyError, without_rows
from tap_atlassian_datalake.sync.events import ActivateVersion, Checkpoint, Event, Rows, Timing
from tap_atlassian_datalake.sync.plan import Mode
from tap_atlassian_datalake.sync.prepare import PreparedRead
from tap_atlassian_datalake.sync.rows import Admitted
from tap_atlassian_datalake.sync.scan import AliasRows
from tap_atlassian_datalake.sync.spec import DELETED_AT
from tap_atlassian_datalake.sync.stats import Stats
from tap_atlassian_datalake.sync.workers import own_rows

logger = logging.getLogger(__name__)

_MAX_WAITING_FILES = 32
_MAX_WAITING_BYTES = 8 * 1024 * 1024
_MAX_WAITING_SECONDS = 1
_Files = Iterable[tuple[SharedFile, Iterator[Admitted]]]


class Read:
    """Carries out a prepared read. The functions of `advance` make each change of the bookmark."""

    def __init__(self, prepared: PreparedRead, duplicates: DuplicateCheck, stats: Stats) -> None:
        self._scan, self._tracker = prepared.scan, prepared.tracker
        self._duplicates, self._stats = duplicates, stats
        self._old_scope = prepared.job.saved.scope
        self._bookmark = self._tracker.commit(self._scan.plan.start)
        # Only ever appended to or replaced, so a checkpoint can keep the list and its length.
        self._delivered = [file.digest for file in self._scan.files.delivered]
        self._new_tombstones = self._skipped_live_rows = 0
        self._has_checked_skipped_files = False
        self._has_read_rows = self._has_sent_rows = False

    def events(self) -> Iterator[Event]:
        """Send the files and the deletes, then activate and move the bookmark."""
        if overwritten := self._duplicates.move_to(self._scan):
            self._scan = replace(self._scan, files=self._scan.files.reading_again(overwritten))
            self._delivered = [file.digest for file in self._scan.files.delivered]
        self._log_plan()
        settings = self._scan.context.settings
        # These must know every file before the first row. Otherwise the check waits for the rows,
        # which spares it a pass over their keys.
        if settings.sends_each_key_once or settings.max_removal_percent is not None:
            self._check_skipped_files()
        removals.require_few_removals(self._scan, self._tracker)
        yield self.checkpoint(Timing.NOW if overwritten else Timing.START_OF_READ)
        try:
            if settings.sends_each_key_once:
                yield from self._send_files_without_repeats()
            else:
                yield from self._send_files_then_newest_rows()
        except DuplicateKeyError as error:
            # If the share drops one of the tied rows, the target may be left with that very row,
            # so the next run must read these files again.
            self._delivered = [digest for digest in self._delivered if digest not in error.files]
            yield self.checkpoint(Timing.NOW)
            raise
        if self._bookmark.reads_every_row:
            yield from self._send(self._deletes())
        counted = self._tracker.removals() or removals.estimate_after_read(
            self._scan, self._bookmark, self._new_tombstones
        )
        removals.warn_of_many_removals(self._scan.spec.name, counted)
        self._warn_if_no_site_matched()
        yield from self._finish()

    def checkpoint(self, timing: Timing = Timing.WHEN_AFFORDABLE) -> Checkpoint:
        """Capture the read as it stands."""
        bookmark, files, count = self._bookmark, self._delivered, len(self._delivered)
        found = self._duplicates.found
        if bookmark.unfinished is None:
            return Checkpoint(lambda: bookmark, timing)
        return Checkpoint(
            lambda: advance.after_files(bookmark, files[:count], has_duplicates=found), timing
        )

    def _send_files_then_newest_rows(self) -> Iterator[Event]:
        """Send every row, and then the newest row of each key that an older one overwrote."""
        yield from self._send_files(self._watched_files(start=0))
        count = len(self._scan.files.to_read)
        self._check_skipped_files()
        yield from self._send_files(self._watched_files(start=count))
        newest = self._duplicates.rows_to_resend(self._scan)
        mapped = (rows for _, batch in newest for rows in self._map(batch))
        yield from self._send(chain(self._tracker.filter(mapped, None), self._tracker.flush()))

    def _watched_files(self, start: int) -> _Files:
        for file, parts in self._scan.read_planned(self._stats, start=start):
            yield file, self._duplicates.watch(self._scan, file, parts)

    def _send_files_without_repeats(self) -> Iterator[Event]:
        """Find the superseded rows from the key columns, and then send all the others."""
        superseded = self._duplicates.find_superseded(self._scan)
        files = (
            (file, without_rows(parts, rows) if (rows := superseded.get(file.digest)) else parts)
            for file, parts in self._scan.read_planned(self._stats)
        )
        # Such a file does not count as delivered until the read ends. If the run stopped, the newer
        # row might leave the share unsent, and the older would then be needed.
        yield from self._send_files(files, incomplete=superseded)

    def _send_files(self, files: _Files, incomplete: Collection[str] = ()) -> Iterator[Event]:
        """Send each file's rows. Small files share a write to the ledger, and so a checkpoint."""
        waiting: list[SharedFile] = []

        def flush() -> Iterator[Event]:
            yield from self._send(self._tracker.flush())
            self._delivered += [file.digest for file in waiting if file.digest not in incomplete]
            if waiting:
                waiting.clear()
                yield self.checkpoint()

        try:
            for file, parts in files:
                yield from self._send(self._tracker.filter(self._map_and_count(parts), file))
                waiting.append(file)
                if not self._may_wait_for_next_file(waiting):
                    yield from flush()
        except TableError:
            yield from flush()
            raise
        yield from flush()

    def _may_wait_for_next_file(self, waiting: list[SharedFile]) -> bool:
        """Tell whether these files' rows may be held. They must not wait for a slow download."""
        return (
            self._tracker.holds_rows
            and len(waiting) < _MAX_WAITING_FILES
            and sum(file.size for file in waiting) < _MAX_WAITING_BYTES
            and self._scan.next_file.arrives_within(_MAX_WAITING_SECONDS)
        )

    def _check_skipped_files(self) -> None:
        """Have the ledger check the files that it has seen, and add those that fail to the read."""
        if self._has_checked_skipped_files:
            return
        self._has_checked_skipped_files = True
        skipped = self._tracker.check_skipped_files(self._scan)
        self._scan = replace(self._scan, files=self._scan.files.not_skipping(skipped.failed))
        self._skipped_live_rows = skipped.live_rows
        self._duplicates.found |= skipped.has_repeats

    def _deletes(self) -> Iterator[AliasRows]:
        for tombstones in self._tracker.deletes(self._scan):
            self._bookmark = advance.after_departures(self._bookmark)
            yield tombstones

    def _map_and_count(self, parts: Iterable[Admitted]) -> Iterator[AliasRows]:
        for part in parts:
            self._has_read_rows |= bool(part.batch.num_rows)
            self._new_tombstones += removals.count_new_tombstones(self._scan, part.batch)
            self._bookmark = advance.after_rows(self._bookmark, newest_stamp=part.newest)
            for mapped in self._map(part.batch):
                live_rows = mapped.rows[DELETED_AT].null_count
                self._bookmark = advance.after_rows(self._bookmark, live_rows=live_rows)
                yield mapped

    def _map(self, batch: pa.RecordBatch) -> Iterator[AliasRows]:
        """Apply each of the table's stream maps, and keep this worker's rows."""
        if not batch.num_rows:
            return
        scan, rows = self._scan, self._scan.rules.outgoing(batch)
        if scan.context.settings.target_overwrites:
            rows = rows.filter(rows[DELETED_AT].is_null())
        for stream in scan.spec.maps:
            deleted_at = scan.filtered_at(stream) if scan.plan.has_ledger else None
            mapped = stream.apply(rows, filtered_as_deleted=deleted_at)
            yield AliasRows(
                stream.alias, own_rows(scan.context.settings.worker, mapped, stream.key)
            )

    def _send(self, batches: Iterable[AliasRows]) -> Iterator[Event]:
        """Yield the rows as events, and then put the ledger's new position in the bookmark."""
        spec = self._scan.spec
        for alias, batch in batches:
            if spec.appends and spec.cursor and not self._has_sent_rows:
                # Under state that does not show this read, its rows would be appended again.
                yield self.checkpoint(Timing.NOW)
            self._has_sent_rows = True
            rows = Rows(alias, batch, self._bookmark.activation_version)
            if rows.tombstones and (due := advance.before_tombstones(self._bookmark)):
                self._bookmark = due
                yield self.checkpoint()
            yield rows
        self._bookmark = self._tracker.commit(self._bookmark)
        self._stats.unchanged = self._tracker.unchanged_rows

    def _finish(self) -> Iterator[Event]:
        scan, stats = self._scan, self._stats
        name, context = scan.spec.name, scan.context
        files = (*scan.files.delivered, *scan.files.to_read, *scan.files.seen)
        self._bookmark = advance.after_rows(self._bookmark, live_rows=self._skipped_live_rows)
        done, version = advance.finish_read(
            self.checkpoint().bookmark(), files, context.settings, context.started_at
        )
        self._tracker.finish(
            done, self._duplicates.files_with_repeats, was_whole=stats.mode == Mode.WHOLE
        )
        if version is not None:
            yield ActivateVersion(version)
        elif done.activation and not done.activation.complete and stats.rows:
            logger.warning(
                "%s: deletes are marked but not removed, as no read of the whole table has "
                "finished under this state. Run once with --full-refresh and no `start_date`.",
                name,
            )
        for problem, count in stats.replaced.items():
            logger.warning("%s: replaced %d values that were %s.", name, count, problem)
        self._bookmark = self._tracker.commit(done)
        yield self.checkpoint()

    def _warn_if_no_site_matched(self) -> None:
        """Warn of a table whose `workspace_id` may not be a site's id, as in Assets tables."""
        scan, plan = self._scan, self._scan.plan
        if (
            plan.scope.workspace_ids
            and plan.mode is Mode.WHOLE
            and scan.files.listed
            and not (self._has_read_rows or scan.files.seen)
        ):
            logger.warning(
                "%s: the table has files, but no row%s has one of the `workspace_ids`, so none is "
                "sent. If its `workspace_id` column has other values than your sites' ids, add "
                "those to the setting.",
                scan.spec.name,
                " from `start_date` on" if plan.lower_bound else "",
            )

    def _log_plan(self) -> None:
        scan, plan, stats = self._scan, self._scan.plan, self._stats
        if stats.mode is None or plan.mode is Mode.WHOLE:
            stats.mode, stats.reason = plan.mode.value, plan.reason
        if plan.mode is Mode.SKIPPED:
            logger.info("%s: skipped, as %s.", scan.spec.name, plan.reason)
            return
        # The reason for a new key holds advice that the operator must follow.
        has_new_key = self._old_scope and self._old_scope.key != plan.scope.key
        logger.log(
            logging.WARNING if has_new_key else logging.INFO,
            "%s: %s read%s, as %s. Reading %d of %d listed files.",
            scan.spec.name,
            plan.mode.value,
            f" from {plan.lower_bound.isoformat()}" if plan.lower_bound else "",
            plan.reason,
            len(scan.files.to_read),
            scan.files.listed,
        )
