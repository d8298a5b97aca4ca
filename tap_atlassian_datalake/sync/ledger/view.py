"""Opens the ledgers that a job's state names, and answers questions from them."""

import logging
import re
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa
from typing_extensions import override

from tap_atlassian_datalake.settings import Settings, Worker
from tap_atlassian_datalake.sync.bookmark import Bookmark, TargetColumn
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.hashing import Mask
from tap_atlassian_datalake.sync.job import TableJob
from tap_atlassian_datalake.sync.ledger import fingerprints, skipping, stored_read
from tap_atlassian_datalake.sync.ledger.changes import ChangeFinder
from tap_atlassian_datalake.sync.ledger.interface import DamagedLedgerError, LedgerView
from tap_atlassian_datalake.sync.ledger.ledger import Ledger
from tap_atlassian_datalake.sync.ledger.seen_files import header_of
from tap_atlassian_datalake.sync.ledger.segments import OtherHashError
from tap_atlassian_datalake.sync.ledger.session import StoredSession
from tap_atlassian_datalake.sync.ledger.stream_ledgers import StreamLedgers, position_of
from tap_atlassian_datalake.sync.plan import LedgerStatus, Plan
from tap_atlassian_datalake.sync.scan import TableScan
from tap_atlassian_datalake.sync.spec import StreamSpec
from tap_atlassian_datalake.sync.workers import owns

logger = logging.getLogger(__name__)


def uses_ledger(spec: StreamSpec, settings: Settings) -> bool:
    """Tell whether a table is synced with a ledger."""
    return bool(settings.ledger_path) and spec.has_plain_key


def open_ledger(context: RunContext, job: TableJob, worker: Worker) -> LedgerView:
    """Give the view of one worker's ledger for a job. This reads the folder, and writes nothing."""
    if not uses_ledger(job.spec, context.settings):
        return LedgerView()
    stream = StreamLedgers(context, job, worker)
    try:
        ledgers = _named_by_state(stream)
    except OtherHashError as error:
        logger.warning("%s: a new ledger begins, and sends every row, as %s.", job.name, error)
        return StoredView(stream, {})
    except DamagedLedgerError as error:
        return StoredView(stream, {}, loss=str(error))
    if any(
        ledger.worker != worker or stream.siblings(alias, ledger).has_worker_count_changed()
        for alias, ledger in ledgers.items()
    ):
        logger.info(
            "%s: the number of workers has changed, so a new ledger begins. If every run says "
            "so, another pipeline shares `ledger_path`: give each a folder.",
            job.name,
        )
        ledgers = {}
    return StoredView(stream, ledgers)


class StoredView(LedgerView):
    """The view of a table that has a ledger, or is about to start one."""

    def __init__(
        self, stream: StreamLedgers, ledgers: dict[str, Ledger], loss: str | None = None
    ) -> None:
        """`ledgers` has one for each alias, or is empty if a new one must begin."""
        self._stream, self._ledgers, self.loss = stream, ledgers, loss
        self._finders: dict[str, ChangeFinder] = {}
        self.status = self._status()

    @override
    def begin(self, plan: Plan) -> StoredSession:
        self.close()
        return StoredSession.begin(self._stream, self._ledgers, plan)

    @override
    def as_lost(self, error: DamagedLedgerError) -> LedgerView:
        old = self._stream
        # The folder is listed again, since `begin` may have changed it.
        return StoredView(StreamLedgers(old.context, old.job, old.worker), {}, loss=str(error))

    @override
    def close(self) -> None:
        while self._finders:
            self._finders.popitem()[1].close()

    @override
    def last_worker_count(self) -> int:
        return self._stream.last_worker_count()

    @override
    def has_other_job(self) -> bool:
        # One that has been idle since this job's ledger began is this job under earlier settings.
        created_at = {alias: ledger.footer.created_at for alias, ledger in self._ledgers.items()}
        return any(
            other.last_used_at > created_at.get(alias, 0)
            for alias in self._stream.encoders
            for other in self._stream.of_other_scopes(alias)
            if self._ledgers or self.loss
        )

    @override
    def stored_bookmarks(self) -> list[Bookmark]:
        by_alias = map(self._own_newest_first, self._stream.encoders)
        return [
            replace(stored_read.bookmark(ledgers[0]), ledger=tuple(map(position_of, ledgers)))
            for ledgers in zip(*by_alias, strict=False)
        ]

    @override
    def stored_columns(self) -> tuple[TargetColumn, ...]:
        return tuple(
            TargetColumn(alias, name, kind, sent=True)
            for alias in self._stream.encoders
            for ledger in self._own_newest_first(alias)[:1]
            for name, kind in ledger.footer.columns
        )

    @override
    def seen_files(self, plan: Plan, scan: TableScan) -> Collection[str]:
        if not (plan.start.in_whole_read and plan.start.ledger):
            return ()
        with closing(skipping.WholeRead(plan, scan, self._ledgers, self._stream.encoders)) as read:
            return read.choose_skipped(is_up_to_date=self.status is LedgerStatus.UP_TO_DATE)

    @override
    def knows_every_row(self, plan: Plan) -> bool:
        stream = self._stream
        return bool(self._ledgers) and all(
            header_of(ledger, skipping.basis(plan, stream.encoders[alias], stream.context.settings))
            for alias, ledger in self._ledgers.items()
        )

    @override
    def count_live_rows(self) -> int:
        return sum(self._finder(alias).count_live_rows() for alias in self._ledgers)

    @override
    def would_send(self, alias: str, rows: pa.RecordBatch) -> Mask:
        is_own = owns(self._stream.worker, self._stream.encoders[alias].keys(rows))
        return is_own & self._finder(alias).has_changed(rows) if self._ledgers else is_own

    @override
    def is_live_in_target(self, alias: str, keys: pa.RecordBatch) -> Mask:
        if not self._ledgers:
            return np.zeros(len(keys), bool)
        return fingerprints.is_row(self._finder(alias).look_up(keys))

    def _status(self) -> LedgerStatus:
        if not self._ledgers:
            return LedgerStatus.LOST if self.loss else LedgerStatus.NEW
        siblings = [self._stream.siblings(*named) for named in self._ledgers.items()]
        if any(others.has_failed_reload(self._stream.start_date) for others in siblings):
            return LedgerStatus.RELOAD_FAILED
        # `begin` puts the keys of uncommitted writes in doubt, and those of the siblings' writes.
        if any(others.with_new_writes() for others in siblings) or any(
            ledger.has_keys_in_doubt or ledger.has_uncommitted_writes
            for ledger in self._ledgers.values()
        ):
            return LedgerStatus.HAS_KEYS_IN_DOUBT
        return LedgerStatus.UP_TO_DATE

    def _own_newest_first(self, alias: str) -> list[Ledger]:
        own = (led for led in self._stream.usable(alias) if led.worker == self._stream.worker)
        return sorted(own, key=stored_read.sequence, reverse=True)

    def _finder(self, alias: str) -> ChangeFinder:
        if alias not in self._finders:
            self._finders[alias] = ChangeFinder(self._ledgers[alias], self._stream.encoders[alias])
        return self._finders[alias]


def _named_by_state(stream: StreamLedgers) -> dict[str, Ledger]:
    """Find each alias's ledger from state's `<family>-<id>/<sequence number>` positions.

    The result is empty if some alias has none yet. The others must still be there.
    """
    saved = stream.job.saved
    positions = {position.partition("-")[0]: position for position in saved.ledger}
    by_name, named = {ledger.name: ledger for ledger in stream.in_folder}, {}
    loaded = {column.alias for column in saved.columns if column.sent}
    for alias, encoder in stream.encoders.items():
        if encoder.family not in positions:
            if positions and alias in loaded:
                raise DamagedLedgerError("it holds the keys as they were before the map changed")
            continue
        name, _, sequence = positions[encoder.family].partition("/")
        if name not in by_name:
            raise DamagedLedgerError("it is missing")
        if not re.fullmatch("[0-9]{1,18}", sequence):
            raise DamagedLedgerError("an earlier run found it damaged")
        by_name[name].set_committed_sequence(int(sequence))
        named[alias] = by_name[name]
    return named if len(named) == len(stream.encoders) else {}
