"""The tracker of a table that has a ledger. Each alias of the table has a ledger of its own."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from typing_extensions import override

from tap_atlassian_datalake.delta.batch_sizes import coalesced
from tap_atlassian_datalake.parsing import EPOCH
from tap_atlassian_datalake.settings import Worker
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.hashing import Mask
from tap_atlassian_datalake.sync.job import TableJob
from tap_atlassian_datalake.sync.ledger import entries, fingerprints, sampling, stored_read
from tap_atlassian_datalake.sync.ledger.buffer import ChangeBuffer
from tap_atlassian_datalake.sync.ledger.changes import Change, ChangeFinder
from tap_atlassian_datalake.sync.ledger.entries import EntryEncoder
from tap_atlassian_datalake.sync.ledger.folder import Folder
from tap_atlassian_datalake.sync.ledger.ledger import DAY, Ledger
from tap_atlassian_datalake.sync.ledger.seen_files import FileSummary
from tap_atlassian_datalake.sync.ledger.segments import Footer
from tap_atlassian_datalake.sync.ledger.siblings import Siblings, abandoned, of_newest_worker_count
from tap_atlassian_datalake.sync.ledger.skipping import WholeRead
from tap_atlassian_datalake.sync.plan import LedgerStatus, Plan
from tap_atlassian_datalake.sync.sample import Sample
from tap_atlassian_datalake.sync.scan import AliasRows, TableScan
from tap_atlassian_datalake.sync.tracker import DamagedLedgerError, Removals, SkippedFiles, Tracker
from tap_atlassian_datalake.sync.workers import owns

logger = logging.getLogger(__name__)

_MANY_REMOVALS = 1 / 4


class LedgerTracker(Tracker):
    """Opens the ledgers that a job's state names, and sends only what differs from them."""

    def __init__(self, context: RunContext, job: TableJob) -> None:
        spec, settings = job.spec, context.settings
        self._stream, self._worker = spec.name, settings.worker
        self._now = _milliseconds(context.started_at)
        self._encoders = {
            stream.alias: EntryEncoder(spec, stream, settings) for stream in spec.maps
        }
        self._folder = Folder(str(settings.ledger_path), spec.name)
        self._in_folder = Ledger.all_in(self._folder, self._worker, self._now)
        start_date = settings.start_date if spec.cursor else None
        self._start_date = start_date.isoformat(timespec="microseconds") if start_date else None
        # The job's scope may have changed since its state was saved. Both count as its own.
        named = {position.partition("/")[0] for position in job.saved.ledger}
        self._earlier_scopes = {
            ledger.readable_footer.scope for ledger in self._in_folder if ledger.name in named
        }
        self._has_begun = False
        # These last for one read.
        self._finders: dict[str, ChangeFinder] = {}
        self._buffers: dict[str, ChangeBuffer] = {}
        self._noted_files: set[str] = set()
        self._whole_read: WholeRead | None = None
        self._unchanged_in_earlier_reads = 0
        # By alias. Empty while the table has no usable ledger.
        self._ledgers: dict[str, Ledger] = {}
        try:
            self._ledgers = self._named_by(job.saved)
        except DamagedLedgerError as error:
            self.discard(error)
        if any(map(self._has_worker_count_changed, self._ledgers)):
            logger.info(
                "%s: the number of workers has changed, so a new ledger begins. If every run says "
                "so, another pipeline shares `ledger_path`: give each a folder.",
                spec.name,
            )
            self._ledgers = {}

    @property
    @override
    def status(self) -> LedgerStatus:
        ledgers = self._ledgers.values()
        if not ledgers:
            return LedgerStatus.MISSING
        # `begin` imports the siblings' writes, and recovers the uncommitted ones.
        siblings = [] if self._has_begun else list(map(self._siblings, self._ledgers))
        if any(others.has_failed_reload(self._start_date) for others in siblings):
            return LedgerStatus.RELOAD_FAILED
        if any(ledger.has_keys_in_doubt for ledger in ledgers):
            return LedgerStatus.HAS_KEYS_IN_DOUBT
        is_uncommitted = not self._has_begun and any(led.has_uncommitted_writes for led in ledgers)
        if is_uncommitted or any(others.with_new_writes() for others in siblings):
            return LedgerStatus.NEEDS_RECOVERY
        return LedgerStatus.UP_TO_DATE

    @override
    def begin(self, plan: Plan) -> None:
        self.close()
        if not plan.start.ledger:
            self._create_ledgers(plan)
        else:
            # First, because recovery records that a failed reload has been dealt with.
            for ledger in self._ledgers.values() if plan.resends_every_row else ():
                ledger.mark_all_for_resend()
            if not self._has_begun:
                self._recover_ledgers()
        for alias, ledger in self._ledgers.items():
            ledger.compact(replace(ledger.footer, scope=self._encoders[alias].scope))
        self._has_begun = True

    @override
    def skip_seen_files(self, scan: TableScan) -> TableScan:
        # Only `--plan` comes here without `begin`, and it has no ledger for a read that starts one.
        has_ledger = self._has_begun or scan.plan.start.ledger
        if not (scan.plan.start.in_whole_read and has_ledger) or scan.spec.maps_may_vary:
            return scan
        self._whole_read = WholeRead(scan, self._ledgers, self._encoders)
        is_up_to_date = self.status is LedgerStatus.UP_TO_DATE
        skipped = self._whole_read.choose_skipped(is_up_to_date=is_up_to_date)
        return replace(scan, files=scan.files.skipping(skipped))

    @override
    def check_skipped_files(self, scan: TableScan) -> SkippedFiles:
        if not (self._whole_read and scan.files.seen):
            return SkippedFiles()
        self._note_keys(scan, (*scan.files.to_read, *scan.files.delivered))
        return self._whole_read.check(self._open_finders())

    @override
    def count_removals(self, scan: TableScan) -> Removals | None:
        segments = (segment for ledger in self._ledgers.values() for segment in ledger.segments)
        knows_rows = scan.files.seen or any(segment.footer.held for segment in segments)
        # Activation may remove rows that no ledger knows, except for workers.
        if not knows_rows and self._worker.is_alone:
            return None
        every_row, finders = scan.plan.start.reads_every_row, self._open_finders().values()
        self._note_keys(scan, (*scan.files.to_read, *(scan.files.delivered if every_row else ())))
        removed = sum(finder.count_removals(read_every_row=every_row) for finder in finders)
        return Removals(removed, self.count_live_rows() if removed else 0)

    @override
    def filter(self, batches: Iterable[AliasRows], file: SharedFile | None) -> Iterator[AliasRows]:
        finders, whole_read = self._open_finders(), self._whole_read
        summaries = {alias: FileSummary() for alias in finders}
        for alias, rows in batches:
            new = self._encoders[alias].entries(rows)
            if whole_read and file:
                hashes, live = new["hash"].to_numpy(), entries.is_live(rows)
                summaries[alias].add(hashes, entries.fingerprints_of(new), live)
                whole_read.log_live_keys(alias, hashes[live])
            yield from self._record(alias, finders[alias].changes_in(rows, new))
        if file:
            self._noted_files.add(file.digest)
            if whole_read:
                whole_read.add_downloaded(file, summaries)

    @property
    @override
    def holds_rows(self) -> bool:
        return any(self._buffers.values())

    @override
    def flush(self) -> Iterator[AliasRows]:
        for alias, buffer in self._buffers.items():
            yield from (AliasRows(alias, rows) for rows in buffer.flush())

    @override
    def is_new(self, keys: Iterable[AliasRows], since: datetime) -> bool:
        finders, moment = self._open_finders(), _milliseconds(since)
        if not all(ledger.remembers_deletes_since(moment) for ledger in self._ledgers.values()):
            return False
        return all((finders[a].look_up(rows) == fingerprints.ABSENT).all() for a, rows in keys)

    @override
    def deletes(self, scan: TableScan) -> Iterator[AliasRows]:
        # A resumed read has not met the keys in the files that an earlier run delivered.
        self._note_keys(scan, scan.files.delivered)
        for alias, finder in self._open_finders().items():
            for change in finder.deletes(scan.context.started_at):
                yield from self._record(alias, change)
        yield from self.flush()

    @override
    def commit(self, bookmark: Bookmark) -> Bookmark:
        return replace(bookmark, ledger=tuple(map(_position, self._ledgers.values())))

    @override
    def removals(self) -> Removals | None:
        if not (live_before := self._estimate_live_rows()):
            return None
        removed = sum(finder.removed_rows for finder in self._finders.values())
        # An exact count reads the whole ledger, which a few deletes are not worth.
        is_many = removed > _MANY_REMOVALS * live_before
        return Removals(removed, self.count_live_rows() if is_many else live_before)

    @override
    def finish(self, bookmark: Bookmark, repeats: Collection[str], *, was_whole: bool) -> None:
        self._close_finders()
        for alias, ledger in self._ledgers.items():
            if self._whole_read:
                self._whole_read.finish(alias, bookmark, repeats)
            else:
                ledger.compact(stored_read.with_bookmark(ledger.footer, bookmark))
            if was_whole:
                ledger.give_up_on_keys_in_doubt()
        self.close()

    @property
    @override
    def unchanged_rows(self) -> int:
        current = sum(finder.unchanged_rows for finder in self._finders.values())
        return self._unchanged_in_earlier_reads + current

    @override
    def discard(self, error: DamagedLedgerError) -> None:
        self.close()
        self._ledgers = {}
        logger.warning(
            "%s: the ledger cannot be used, as %s. Every row is sent again, under a new ledger. "
            "If the target ignores ACTIVATE_VERSION, look for leftover rows with --verify.",
            self._stream,
            str(error).rstrip("."),
        )

    @override
    def close(self) -> None:
        self._close_finders()
        if self._whole_read:
            self._whole_read.close()
        self._whole_read, self._buffers, self._noted_files = None, {}, set()

    @override
    def stored_bookmarks(self) -> list[Bookmark]:
        own = ([o for o in self._usable(a) if o.worker == self._worker] for a in self._encoders)
        by_alias = (sorted(ledgers, key=stored_read.sequence, reverse=True) for ledgers in own)
        return [
            replace(stored_read.bookmark(ledgers[0]), ledger=tuple(map(_position, ledgers)))
            for ledgers in zip(*by_alias, strict=False)
        ]

    @property
    @override
    def last_worker_count(self) -> int:
        usable = [ledger for alias in self._encoders for ledger in self._usable(alias)]
        return max((ledger.worker.of for ledger in of_newest_worker_count(usable)), default=1)

    @property
    @override
    def has_other_job(self) -> bool:
        return any(self._siblings(alias).has_other_job() for alias in self._ledgers)

    @override
    def sample(self, alias: str) -> Sample:
        encoder = self._encoders[alias]
        return sampling.take_sample(self._ledgers[alias], encoder, encoder.exact_columns)

    @override
    def count_live_rows(self) -> int:
        return sum(finder.count_live_rows() for finder in self._open_finders().values())

    @override
    def would_send(self, alias: str, rows: pa.RecordBatch) -> Mask:
        finder = self._open_finders().get(alias)
        is_own = owns(self._worker, self._encoders[alias].keys(rows))
        return is_own & finder.has_changed(rows) if finder else is_own

    @override
    def is_live_in_target(self, alias: str, keys: pa.RecordBatch) -> Mask:
        finder = self._open_finders().get(alias)
        return fingerprints.is_row(finder.look_up(keys)) if finder else np.zeros(len(keys), bool)

    @override
    def mark_for_resend(self, alias: str, keys: Iterable[pa.RecordBatch]) -> int:
        encoder, count = self._encoders[alias], 0
        ledgers = [self._ledgers[alias]] if self._has_begun else self._ledgers_to_repair(alias)
        for batch in filter(len, coalesced(iter(keys))):
            count += batch.num_rows
            for ledger in ledgers:
                ledger.mark_for_resend(encoder.keys(batch))
        return count

    def _named_by(self, saved: Bookmark) -> dict[str, Ledger]:
        """Find each alias's ledger from state's `<family>-<id>/<sequence number>` positions."""
        positions = {position.partition("-")[0]: position for position in saved.ledger}
        if not all(encoder.family in positions for encoder in self._encoders.values()):
            if saved.history.synced_at:
                logger.warning(
                    "%s: the new ledger cannot know of rows that left before it. If the target "
                    "ignores ACTIVATE_VERSION, remove them with --verify --repair after this run.",
                    self._stream,
                )
            return {}
        by_name, named = {ledger.name: ledger for ledger in self._in_folder}, {}
        for alias, encoder in self._encoders.items():
            name, _, sequence = positions[encoder.family].partition("/")
            if name not in by_name or not re.fullmatch("[0-9]{1,18}", sequence):
                raise DamagedLedgerError("it is missing")
            by_name[name].set_committed_sequence(int(sequence))
            named[alias] = by_name[name]
        return named

    def _has_worker_count_changed(self, alias: str) -> bool:
        is_another_workers = self._ledgers[alias].worker != self._worker
        return is_another_workers or self._siblings(alias).has_worker_count_changed()

    def _create_ledgers(self, plan: Plan) -> None:
        if self._has_begun:
            self._in_folder = Ledger.all_in(self._folder, self._worker, self._now)
        activates = plan.start.activation is not None
        first_read = {"start_date": self._start_date, "activates": activates}
        self._ledgers = {a: self._create(a, self._worker, first_read) for a in self._encoders}
        siblings = list(map(self._siblings, self._ledgers))
        for others in siblings:
            # Activation would remove the rows of other sites or filters. Workers must delete them.
            others.import_all_keys(of_any_scope=activates and not self._worker.is_alone)
        if not activates and any(others.of_other_scopes() for others in siblings):
            logger.warning(
                "%s: `ledger_path` has a ledger for other sites, another filter or another share, "
                "whose rows this job leaves alone. If this job sent them under earlier settings, "
                "remove them with --verify --repair after this run.",
                self._stream,
            )
        for ledger in abandoned(self._in_folder):
            ledger.delete()

    def _create(self, alias: str, worker: Worker, first_read: dict[str, Any] | None) -> Ledger:
        encoder = self._encoders[alias]
        footer = Footer(scope=encoder.scope, first_read=first_read)
        return Ledger.create(self._folder, encoder.family, worker, footer, self._now)

    def _recover_ledgers(self) -> None:
        for alias, ledger in self._ledgers.items():
            ledger.recover()
            self._siblings(alias).import_new_writes()
        # Once a day is enough for the rest, and spares a quiet run its only write.
        own = self._ledgers.values()
        if any(self._now - (ledger.used_at or 0) > DAY for ledger in own):
            replaced = [old for alias in self._ledgers for old in self._siblings(alias).replaced()]
            others = [ledger for ledger in self._in_folder if ledger not in own]
            for ledger in {*replaced, *abandoned(others)}:
                ledger.delete()
            for ledger in own:
                ledger.record_use()

    def _ledgers_to_repair(self, alias: str) -> list[Ledger]:
        """Give every ledger of this scope, as a report may not know which state loads the copy.

        One is created for a worker that has none. Its next run imports the keys, as any sibling's.
        """
        # A comparison takes long, so the folder may have changed since it was listed.
        self._in_folder = Ledger.all_in(self._folder, self._worker, self._now)
        ledgers, count = of_newest_worker_count(self._usable(alias)), self.last_worker_count
        lacking = {Worker(n, count) for n in range(count)} - {ledger.worker for ledger in ledgers}
        return [*ledgers, *(self._create(alias, worker, first_read=None) for worker in lacking)]

    def _note_keys(self, scan: TableScan, files: Iterable[SharedFile]) -> None:
        """Read the key columns of those of these files whose keys the read has not met."""
        finders = self._open_finders()
        for file, keys in scan.read_keys([f for f in files if f.digest not in self._noted_files]):
            for alias, rows in keys:
                hashes, live = self._encoders[alias].key_hashes(rows), entries.is_live(rows)
                finders[alias].note_keys(hashes, live)
                if self._whole_read:
                    self._whole_read.log_live_keys(alias, hashes[live])
            self._noted_files.add(file.digest)

    def _record(self, alias: str, change: Change) -> Iterator[AliasRows]:
        if alias not in self._buffers:
            columns = self._encoders[alias].exact_columns
            self._buffers[alias] = ChangeBuffer(self._ledgers[alias], columns)
        return (AliasRows(alias, rows) for rows in self._buffers[alias].add(change))

    def _open_finders(self) -> dict[str, ChangeFinder]:
        if not self._finders:
            self._finders = {
                alias: ChangeFinder(ledger, self._encoders[alias])
                for alias, ledger in self._ledgers.items()
            }
        return self._finders

    def _close_finders(self) -> None:
        self._unchanged_in_earlier_reads = self.unchanged_rows
        while self._finders:
            self._finders.popitem()[1].close()

    def _estimate_live_rows(self) -> int:
        """Count the live rows in the oldest segments, whose footers have the number."""
        return sum(ledger.segments[0].footer.held for ledger in self._ledgers.values())

    def _own_scopes(self, alias: str) -> set[str | None]:
        # A ledger of format 1 has no scope, and is taken for this job's.
        return {self._encoders[alias].scope, *self._earlier_scopes, None}

    def _siblings(self, alias: str) -> Siblings:
        return Siblings(self._ledgers[alias], self._in_folder, self._own_scopes(alias))

    def _usable(self, alias: str) -> list[Ledger]:
        """Give the undamaged ledgers in the folder that may be this job's."""
        family, scopes = self._encoders[alias].family, self._own_scopes(alias)
        usable = (led for led in self._in_folder if led.family == family and led.is_usable)
        return [ledger for ledger in usable if ledger.footer.scope in scopes]


def _milliseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(milliseconds=1)


def _position(ledger: Ledger) -> str:
    return f"{ledger.name}/{ledger.last_sequence}"
