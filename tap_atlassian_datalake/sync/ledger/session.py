"""The session of a table that has a ledger: it creates or recovers the ledger, and marks keys."""

import logging
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
from typing_extensions import override

from tap_atlassian_datalake.delta.batch_sizes import coalesced
from tap_atlassian_datalake.settings import Worker
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.files import FileChoice
from tap_atlassian_datalake.sync.keys import KeyLog
from tap_atlassian_datalake.sync.ledger import fingerprints, sampling
from tap_atlassian_datalake.sync.ledger.changes import ChangeFinder
from tap_atlassian_datalake.sync.ledger.interface import LedgerSession
from tap_atlassian_datalake.sync.ledger.ledger import DAY, Ledger
from tap_atlassian_datalake.sync.ledger.read import StoredRead
from tap_atlassian_datalake.sync.ledger.siblings import abandoned
from tap_atlassian_datalake.sync.ledger.stream_ledgers import StreamLedgers, position_of
from tap_atlassian_datalake.sync.plan import Plan
from tap_atlassian_datalake.sync.sample import Sample
from tap_atlassian_datalake.sync.scan import TableScan

logger = logging.getLogger(__name__)


class StoredSession(LedgerSession):
    """Owns each alias's ledger for one sync."""

    def __init__(self, stream: StreamLedgers, ledgers: dict[str, Ledger]) -> None:
        self._stream, self._ledgers = stream, ledgers
        # By alias, the last write before the first read. Later entries are of this run's rows.
        self._sent_after: dict[str, int] | None = None

    @classmethod
    def begin(cls, stream: StreamLedgers, named: dict[str, Ledger], plan: Plan) -> "StoredSession":
        """Recover the ledgers that state has named, or create new ones if the plan says so."""
        ledgers = _recovered(stream, named, plan) if plan.start.ledger else _created(stream, plan)
        for alias, ledger in ledgers.items():
            columns = [
                [column.name, column.type]
                for column in plan.start.columns
                if column.alias == alias
                and (column.sent or (alias, column.name) in plan.start.erasing)
            ]
            scope = stream.encoders[alias].scope
            ledger.compact(replace(ledger.footer, scope=scope, columns=columns))
        return cls(stream, ledgers)

    @override
    def read(self, plan: Plan, scan: TableScan, keys: KeyLog, files: FileChoice) -> StoredRead:
        for ledger in self._ledgers.values():
            ledger.compact()
        read = StoredRead(plan, scan, keys, files, self._ledgers, self._stream.encoders)
        try:
            if self._sent_after is None:
                self._sent_after = {a: ledger.last_sequence for a, ledger in self._ledgers.items()}
            else:
                read.note_sent_after(self._sent_after)
            read.compare_keys()
        except BaseException:
            read.close()
            raise
        return read

    @override
    def commit(self, bookmark: Bookmark) -> Bookmark:
        return replace(bookmark, ledger=tuple(map(position_of, self._ledgers.values())))

    @override
    def condemn(self, bookmark: Bookmark) -> Bookmark:
        names = (ledger.name for ledger in self._ledgers.values())
        return replace(bookmark, ledger=tuple(f"{name}/damaged" for name in names))

    @override
    def sample(self, alias: str) -> Sample:
        encoder = self._stream.encoders[alias]
        return sampling.take_sample(self._ledgers[alias], encoder, encoder.exact_columns)

    @override
    def mark_for_resend(
        self, alias: str, keys: Iterable[pa.RecordBatch], *, only_live: bool = False
    ) -> int:
        ledger, encoder, count = self._ledgers[alias], self._stream.encoders[alias], 0
        with closing(ChangeFinder(ledger, encoder)) as finder:
            if only_live:
                keys = (batch.filter(fingerprints.is_row(finder.look_up(batch))) for batch in keys)
            for batch in filter(len, coalesced(iter(keys))):
                count += batch.num_rows
                ledger.mark_for_resend(encoder.keys(batch))
        return count

    @override
    def mark_all_for_resend(self) -> None:
        stream = self._stream
        # This worker's loader will put the table or column back, and the others would see no loss.
        # Their ledgers may be in use, so each gets a sibling that stands for a failed reload.
        reload = {"start_date": None, "activates": False}
        others = {Worker(n, stream.worker.of) for n in range(stream.worker.of)} - {stream.worker}
        for alias, ledger in self._ledgers.items():
            for worker in others:
                stream.create(alias, worker, first_read=reload)
            ledger.mark_all_for_resend()


def _created(stream: StreamLedgers, plan: Plan) -> dict[str, Ledger]:
    activates, ledgers = plan.start.activation is not None, {}
    first_read = {"start_date": stream.start_date, "activates": activates}
    # A job that starts from a standard bookmark sends no history, whatever others have sent.
    sends_every_row = plan.start.in_whole_read
    for alias in stream.encoders:
        ledger = stream.create(alias, stream.worker, first_read if sends_every_row else None)
        ledgers[alias], siblings = ledger, stream.siblings(alias, ledger)
        if sends_every_row:
            siblings.import_all_keys()
        siblings.record_import()
    if not activates and any(map(stream.of_other_scopes, ledgers)):
        logger.warning(
            "%s: `ledger_path` has a ledger for other sites, another filter or another share, "
            "whose rows this job leaves alone. If this job sent them under earlier settings, "
            "remove them with --verify --repair after this run.",
            stream.job.name,
        )
    for ledger in abandoned(stream.in_folder):
        ledger.delete()
    return ledgers


def _recovered(stream: StreamLedgers, ledgers: dict[str, Ledger], plan: Plan) -> dict[str, Ledger]:
    for alias, ledger in ledgers.items():
        # First, because the import records that a failed reload has been dealt with.
        if plan.resends_every_row:
            ledger.mark_all_for_resend()
        ledger.recover()
        stream.siblings(alias, ledger).import_new_writes()
    # Once a day is enough for the rest, and spares a quiet run its only write.
    own = ledgers.values()
    if any(stream.now - (ledger.used_at or 0) > DAY for ledger in own):
        replaced = [old for named in ledgers.items() for old in stream.siblings(*named).replaced()]
        others = [ledger for ledger in stream.in_folder if ledger not in own]
        for ledger in {*replaced, *abandoned(others)}:
            ledger.delete()
        for ledger in own:
            ledger.record_use()
    return ledgers
