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
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.hashing import Mask
from tap_atlassian_datalake.sync.job import TableJob
from tap_atlassian_datalake.sync.plan import LedgerStatus
from tap_atlassian_datalake.sync.prepare import decide, open_tracker
from tap_atlassian_datalake.sync.tracker import DamagedLedgerError, Tracker

logger = logging.getLogger(__name__)


class NextRun:
    """What the next run sends of a table. If workers share it, that is a run of each.

    `tracker` is that of a job with no workers, which can mark the keys of any worker.
    """

    def __init__(self, context: RunContext, job: TableJob) -> None:
        alone = _as_worker(context, Worker())
        self.tracker = open_tracker(alone, job)
        if (count := self.tracker.last_worker_count) == 1:
            self._reads = [_NextRead(alone, job, self.tracker)]
        else:
            # A state would be only one worker's, so the ledgers say how far each has come.
            stateless = replace(job, saved=Bookmark())
            contexts = (_as_worker(context, Worker(number, count)) for number in range(count))
            self._reads = [_NextRead(s, stateless, open_tracker(s, stateless)) for s in contexts]
        self.has_ledger = self._reads[0].plan.has_ledger
        self.has_other_job = any(read.tracker.has_other_job for read in self._reads)
        self.is_known = any(read.is_known for read in self._reads)
        self.is_ambiguous = any(read.is_ambiguous for read in self._reads)
        self.expects_rows = any(read.expects_rows for read in self._reads)

    def close(self) -> None:
        """Free the trackers' memory and temporary disk."""
        for tracker in (self.tracker, *(read.tracker for read in self._reads)):
            tracker.close()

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
        return self._any(lambda read: read.tracker.is_live_in_target(alias, keys), keys)

    def _any(self, ask: Callable[["_NextRead"], Mask], rows: pa.RecordBatch) -> Mask:
        answer = np.zeros(rows.num_rows, bool)
        for read in self._reads:
            try:
                answer |= ask(read)
            except DamagedLedgerError as error:  # noqa: PERF203
                read.give_up(error)
        return answer


class _NextRead:
    """One job's or one worker's next read of a table: its plan, and its tracker.

    Only the plan's increment can be pending. A whole read that is due sends older rows too, but
    a difference in one of those is damage.
    """

    def __init__(self, context: RunContext, job: TableJob, tracker: Tracker) -> None:
        has_state = bool(job.saved.scope or job.saved.cursor.value)
        if stored := [] if has_state else tracker.stored_bookmarks():
            job = replace(job, saved=stored[0])
            tracker = open_tracker(context, job)
        # Whether anything says how far the copy has been loaded, and whether that is a guess.
        self.is_known, self.is_ambiguous = has_state or bool(stored), len(stored) > 1
        decision = decide(context, job, tracker)
        self.tracker, self.plan = tracker, decision.plan
        self._knows_keys = decision.ledger_status not in {LedgerStatus.NONE, LedgerStatus.MISSING}
        # With no ledger to say which keys were sent, only state's count shows an emptied copy.
        self.expects_rows = not self._knows_keys and bool(job.saved.history.live_rows)
        self._spec, self._increment = job.spec, self.plan.increment

    def reads(self, file: SharedFile, stamps: pa.Array) -> pa.Array:
        increment = self._increment
        if not increment or file.digest in increment.files or not file.may_hold(increment.since):
            return pa.repeat(value=False, size=len(stamps))
        return stamped_from(increment.since, stamps)

    def sends(self, alias: str, rows: pa.RecordBatch) -> Mask:
        if not self._increment:
            return np.zeros(rows.num_rows, bool)
        return self.tracker.would_send(alias, rows)

    def deletes(self, alias: str, keys: pa.RecordBatch, *, activates: bool) -> Mask:
        if self._spec.cursor or not self._increment:
            return np.zeros(keys.num_rows, bool)
        if not self._knows_keys:
            return np.full(keys.num_rows, bool(self.plan.start.activation) and activates)
        return self.tracker.is_live_in_target(alias, keys)

    def give_up(self, error: DamagedLedgerError) -> None:
        """Count nothing as pending from now on."""
        logger.warning("%s: the ledger cannot tell what is pending: %s", self._spec.name, error)
        self._increment = None


def _as_worker(context: RunContext, worker: Worker) -> RunContext:
    return replace(context, settings=replace(context.settings, worker=worker))


def stamped_from(bound: datetime | None, stamps: pa.Array) -> pa.Array:
    """Tell which rows a read from this bound admits. It admits every null stamp."""
    if bound is None:
        return pa.repeat(value=True, size=len(stamps))
    return pc.greater_equal(stamps, pa.scalar(bound, stamps.type)).fill_null(fill_value=True)
