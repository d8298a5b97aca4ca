"""The tracker of a table that has a ledger. Each alias of the table has a ledger of its own."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyarrow as pa
from typing_extensions import override

from tap_atlassian_datalake.delta.batch_sizes import BATCH_BYTES, MAX_BATCH_ROWS, coalesced
from tap_atlassian_datalake.parsing import EPOCH, parse_timestamp
from tap_atlassian_datalake.sync.bookmark import Bookmark, Cursor
from tap_atlassian_datalake.sync.hashing import Mask
from tap_atlassian_datalake.sync.job import TableJob
from tap_atlassian_datalake.sync.ledger import fingerprints
from tap_atlassian_datalake.sync.ledger.changes import Change, ChangeFinder
from tap_atlassian_datalake.sync.ledger.entries import EntryEncoder
from tap_atlassian_datalake.sync.ledger.folder import Folder
from tap_atlassian_datalake.sync.ledger.ledger import DAY, Ledger
from tap_atlassian_datalake.sync.ledger.siblings import Siblings, delete_abandoned
from tap_atlassian_datalake.sync.plan import LedgerStatus, Plan
from tap_atlassian_datalake.sync.scan import AliasRows, Source, TableScan
from tap_atlassian_datalake.sync.tracker import DamagedLedgerError, Removals, Tracker

logger = logging.getLogger(__name__)

_MANY_REMOVALS = 1 / 4


class LedgerTracker(Tracker):
    """Opens the ledgers that a job's state names, and sends only what differs from them."""

    def __init__(self, source: Source, job: TableJob) -> None:
        spec, settings = job.spec, source.settings
        self._stream = spec.name
        self._now = (source.started_at - EPOCH) // timedelta(milliseconds=1)
        self._encoders = {
            stream.alias: EntryEncoder(spec, stream, settings.ledger_ignores)
            for stream in spec.maps
        }
        self._folder = Folder(str(settings.ledger_path), spec.name)
        self._in_folder = Ledger.all_in(self._folder, self._now)
        self._has_begun = False
        self._finders: dict[str, ChangeFinder] = {}
        self._unchanged_in_earlier_reads = 0
        # By alias. Empty while the table has no usable ledger.
        self._ledgers: dict[str, Ledger] = {}
        try:
            self._ledgers = self._named_by(job.saved)
        except DamagedLedgerError as error:
            self.discard(error)

    @property
    @override
    def status(self) -> LedgerStatus:
        ledgers = self._ledgers.values()
        if not ledgers:
            return LedgerStatus.MISSING
        if any(ledger.has_keys_in_doubt for ledger in ledgers):
            return LedgerStatus.HAS_KEYS_IN_DOUBT
        if not self._has_begun and any(
            ledger.has_uncommitted_writes or self._siblings(ledger).with_new_writes()
            for ledger in ledgers
        ):
            return LedgerStatus.NEEDS_RECOVERY
        return LedgerStatus.UP_TO_DATE

    @override
    def begin(self, plan: Plan) -> None:
        self.close()
        if not plan.start.ledger:
            self._create_ledgers()
        elif not self._has_begun:
            self._recover_ledgers()
        for ledger in self._ledgers.values():
            ledger.compact()
        self._has_begun = True

    @override
    def count_removals(self, scan: TableScan) -> Removals | None:
        if not self._estimate_live_rows():
            return None
        every_row = scan.plan.start.reads_every_row
        files = (*scan.files.to_read, *(scan.files.delivered if every_row else ()))
        if not scan.plan.start.ledger:
            # A new ledger has imported deleted keys too, so count against the newest sibling.
            for alias, encoder in self._encoders.items():
                newest = max(self._usable(encoder), key=_last_sorted_sequence, default=None)
                self._finders[alias] = ChangeFinder(newest or self._ledgers[alias], encoder)
        finders = self._open_finders()
        for alias, keys in scan.read_keys(files):
            finders[alias].note_keys(keys)
        removed = sum(f.count_removals(read_every_row=every_row) for f in finders.values())
        removals = Removals(removed, self.count_live_rows() if removed else 0)
        # The read itself must start with no key noted.
        self.close()
        return removals

    @override
    def filter(self, batches: Iterable[AliasRows]) -> Iterator[AliasRows]:
        finders = self._open_finders()
        return self._record((alias, finders[alias].changes_in(rows)) for alias, rows in batches)

    @override
    def deletes(self, scan: TableScan) -> Iterator[AliasRows]:
        finders = self._open_finders()
        # A resumed read has not met the keys in the files that an earlier run delivered.
        for alias, keys in scan.read_keys(scan.files.delivered):
            finders[alias].note_keys(keys)
        yield from self._record(
            (alias, change)
            for alias, finder in finders.items()
            for change in finder.deletes(scan.source.started_at)
        )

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
    def finish(self, bookmark: Bookmark, *, was_whole: bool) -> None:
        self.close()
        cursor = bookmark.cursor.value.isoformat() if bookmark.cursor.value else None
        for ledger in self._ledgers.values():
            ledger.compact(replace(ledger.footer, bookmark=cursor))
            if was_whole:
                ledger.give_up_on_keys_in_doubt()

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
        self._unchanged_in_earlier_reads = self.unchanged_rows
        while self._finders:
            self._finders.popitem()[1].close()

    @override
    def stored_bookmarks(self) -> list[Bookmark]:
        by_alias = (
            sorted(self._usable(encoder), key=_last_sorted_sequence, reverse=True)
            for encoder in self._encoders.values()
        )
        return list(map(_stored_bookmark, zip(*by_alias, strict=False)))

    @override
    def count_live_rows(self) -> int:
        return sum(finder.count_live_rows() for finder in self._open_finders().values())

    @override
    def would_send(self, alias: str, rows: pa.RecordBatch) -> Mask:
        finder = self._open_finders().get(alias)
        return finder.has_changed(rows) if finder else np.ones(rows.num_rows, bool)

    @override
    def is_live_in_target(self, alias: str, keys: pa.RecordBatch) -> Mask:
        finder = self._open_finders().get(alias)
        return fingerprints.is_row(finder.look_up(keys)) if finder else np.zeros(len(keys), bool)

    @override
    def mark_for_resend(self, alias: str, keys: Iterable[pa.RecordBatch]) -> int:
        encoder, count = self._encoders[alias], 0
        # A comparison takes long, so the folder may have changed since it was listed.
        self._in_folder = Ledger.all_in(self._folder, self._now)
        # A report may not know which state loads the copy, so every ledger is marked. If there is
        # none, the next run starts a new ledger, which imports the keys of the one created here.
        ledgers = self._usable(encoder) or [Ledger.create(self._folder, encoder.family, self._now)]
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

    def _create_ledgers(self) -> None:
        if self._has_begun:
            self._in_folder = Ledger.all_in(self._folder, self._now)
        self._ledgers = {
            alias: Ledger.create(self._folder, encoder.family, self._now)
            for alias, encoder in self._encoders.items()
        }
        for ledger in self._ledgers.values():
            self._siblings(ledger).import_all_keys()
        delete_abandoned(self._in_folder)

    def _recover_ledgers(self) -> None:
        ledgers = self._ledgers.values()
        for ledger in ledgers:
            ledger.recover()
            self._siblings(ledger).import_new_writes()
        # Once a day is enough for both, and spares a quiet run its only write.
        if due := [ledger for ledger in ledgers if self._now - (ledger.used_at or 0) > DAY]:
            delete_abandoned([other for other in self._in_folder if other not in ledgers])
        for ledger in due:
            ledger.record_use()

    def _record(self, changes: Iterable[tuple[str, Change]]) -> Iterator[AliasRows]:
        """Write each change's entries, and then yield its rows. Small changes share one write."""
        buffers = defaultdict[str, list[Change]](list)
        for alias, change in changes:
            if change.rows.num_rows:
                buffers[alias].append(change)
                if _is_worth_a_file(buffers[alias]):
                    yield self._write(alias, buffers.pop(alias))
        for alias, buffer in buffers.items():
            yield self._write(alias, buffer)

    def _write(self, alias: str, changes: list[Change]) -> AliasRows:
        self._ledgers[alias].append(_joined([change.entries for change in changes]))
        return AliasRows(alias, _joined([change.rows for change in changes]))

    def _open_finders(self) -> dict[str, ChangeFinder]:
        if not self._finders:
            self._finders = {
                alias: ChangeFinder(ledger, self._encoders[alias])
                for alias, ledger in self._ledgers.items()
            }
        return self._finders

    def _estimate_live_rows(self) -> int:
        """Count the live rows in the oldest segments, whose footers have the number."""
        return sum(ledger.segments[0].footer.held for ledger in self._ledgers.values())

    def _siblings(self, ledger: Ledger) -> Siblings:
        return Siblings(ledger, self._in_folder)

    def _usable(self, encoder: EntryEncoder) -> list[Ledger]:
        family = (ledger for ledger in self._in_folder if ledger.family == encoder.family)
        return [ledger for ledger in family if ledger.is_usable]


def _position(ledger: Ledger) -> str:
    return f"{ledger.name}/{ledger.last_sequence}"


def _stored_bookmark(ledgers: Sequence[Ledger]) -> Bookmark:
    value = ledgers[0].footer.bookmark
    cursor = Cursor(value=parse_timestamp(value) if value else None)
    return Bookmark(cursor, ledger=tuple(map(_position, ledgers)))


def _last_sorted_sequence(ledger: Ledger) -> int:
    """Give the ledger's last write before those of a repair or of an unfinished read."""
    return max((segment.last for segment in ledger.segments if segment.is_sorted), default=0)


def _is_worth_a_file(changes: list[Change]) -> bool:
    rows = sum(change.rows.num_rows for change in changes)
    size = sum(change.rows.nbytes for change in changes)
    return bool(2 * rows > MAX_BATCH_ROWS or 2 * size > BATCH_BYTES)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
