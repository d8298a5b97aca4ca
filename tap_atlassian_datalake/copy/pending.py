"""Tells which differences between share and copy are changes that the next run will send."""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.settings import Worker
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.bookmark import Bookmark, Delivered
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.hashing import Mask
from tap_atlassian_datalake.sync.job import TableJob
from tap_atlassian_datalake.sync.ledger import DamagedLedgerError, LedgerView, open_ledger
from tap_atlassian_datalake.sync.plan import LedgerStatus, Mode, Plan
from tap_atlassian_datalake.sync.prepare import decide
from tap_atlassian_datalake.sync.reasons import is_unchanged

logger = logging.getLogger(__name__)


class NextRun:
    """What the next run sends of a table. If workers share it, that is a run of each."""

    def __init__(self, context: RunContext, job: TableJob) -> None:
        alone = open_ledger(context, job, Worker())
        if (count := alone.last_worker_count()) == 1:
            self._reads = [_NextRead(context, job, Worker(), alone)]
        else:
            # A state would be only one worker's, so the ledgers say how far each has come.
            stateless = replace(job, saved=Bookmark())
            self._reads = [
                _NextRead(context, stateless, worker, open_ledger(context, stateless, worker))
                for worker in (Worker(number, count) for number in range(count))
            ]
        self.has_ledger = alone.status is not LedgerStatus.NONE
        self.has_other_job = any(read.ledger.has_other_job() for read in self._reads)
        self.is_known = any(read.is_known for read in self._reads)
        self.is_ambiguous = any(read.is_ambiguous for read in self._reads)
        self.expects_rows = any(read.expects_rows for read in self._reads)
        # The columns that state or a ledger knows to have been sent.
        self.columns = {*job.saved.columns}.union(*(r.ledger.stored_columns() for r in self._reads))

    def close(self) -> None:
        """Free the ledgers' memory and temporary disk."""
        for read in self._reads:
            read.ledger.close()

    def reads(self, file: SharedFile, stamps: pa.Array) -> pa.Array:
        """Tell which of a file's rows are in an increment."""
        return reduce(pc.or_, (read.reads(file, stamps) for read in self._reads))

    def sends(self, alias: str, rows: pa.RecordBatch) -> Mask:
        """Tell which of those rows will reach the target."""
        return self._any(lambda read: read.sends(alias, rows), rows)

    def deletes(self, alias: str, keys: pa.RecordBatch, *, target_activates: bool) -> Mask:
        """Tell which of the keys that the share lacks will be removed from the target."""
        return self._any(lambda read: read.deletes(alias, keys, activates=target_activates), keys)

    def was_sent(self, alias: str, keys: pa.RecordBatch) -> Mask:
        """Tell which keys a ledger has as live rows of the target."""
        return self._any(lambda read: read.ledger.is_live_in_target(alias, keys), keys)

    def _any(self, ask: Callable[["_NextRead"], Mask], rows: pa.RecordBatch) -> Mask:
        answer = np.zeros(rows.num_rows, bool)
        for read in self._reads:
            try:
                answer |= ask(read)
            except DamagedLedgerError as error:  # noqa: PERF203
                read.give_up(error)
        return answer


class _NextRead:
    """One job's or one worker's next read of a table: its plan, and its ledger."""

    def __init__(
        self, context: RunContext, job: TableJob, worker: Worker, ledger: LedgerView
    ) -> None:
        if stored := ledger.stored_bookmarks() if job.saved.is_empty else []:
            job = replace(job, saved=stored[0])
            ledger = open_ledger(context, job, worker)
        # Whether anything says how far the copy has been loaded, and whether that is a guess.
        self.is_known, self.is_ambiguous = bool(stored) or not job.saved.is_empty, len(stored) > 1
        self.ledger, self.plan = ledger, decide(context, job, ledger.status).plan
        self._knows_keys = ledger.status not in {
            LedgerStatus.NONE,
            LedgerStatus.NEW,
            LedgerStatus.LOST,
        }
        # With no ledger to say which keys were sent, only state's count shows an emptied copy.
        self.expects_rows = not self._knows_keys and bool(job.saved.history.live_rows)
        self._spec = job.spec
        # A read of every file sends whatever the ledger lacks, however old. After a change of
        # settings, such as a new mask, what the ledger lacks is no change of the share's.
        self._checks_ledger = self.plan.start.in_whole_read and ledger.knows_every_row(self.plan)
        self._increment = Delivered() if self._checks_ledger else _increment(job, self.plan)

    def reads(self, file: SharedFile, stamps: pa.Array) -> pa.Array:
        increment = self._increment
        if not increment or file.digest in increment.files or not file.may_hold(increment.since):
            return pa.repeat(value=False, size=len(stamps))
        return stamped_from(increment.since, stamps)

    def sends(self, alias: str, rows: pa.RecordBatch) -> Mask:
        if not self._increment:
            return np.zeros(rows.num_rows, bool)
        return self.ledger.would_send(alias, rows)

    def deletes(self, alias: str, keys: pa.RecordBatch, *, activates: bool) -> Mask:
        if not self._increment or (self._spec.cursor and not self._checks_ledger):
            return np.zeros(keys.num_rows, bool)
        if not self._knows_keys:
            return np.full(keys.num_rows, bool(self.plan.start.activation) and activates)
        return self.ledger.is_live_in_target(alias, keys)

    def give_up(self, error: DamagedLedgerError) -> None:
        """Count nothing as pending from now on."""
        logger.warning("%s: the ledger cannot tell what is pending: %s", self._spec.name, error)
        self._increment = None


def _increment(job: TableJob, plan: Plan) -> Delivered | None:
    """Give what is not yet sent: the rows stamped from `since` on, in files other than `files`.

    A whole read sends older rows too, but a difference in one of those is damage.
    """
    saved, start = job.saved, plan.start
    if start.unfinished and plan.mode is not Mode.WHOLE and not plan.checks_increment:
        return Delivered(start.delivered.files, start.unfinished.lower_bound)
    if job.spec.cursor is None:
        was_read = saved.scope or saved.ledger
        return Delivered() if was_read and not is_unchanged(saved, job.spec) else None
    return Delivered(saved.delivered.files, plan.changes_since) if plan.changes_since else None


def stamped_from(bound: datetime | None, stamps: pa.Array) -> pa.Array:
    """Tell which rows a read from this bound admits. It admits every null stamp."""
    if bound is None:
        return pa.repeat(value=True, size=len(stamps))
    return pc.greater_equal(stamps, pa.scalar(bound, stamps.type)).fill_null(fill_value=True)
