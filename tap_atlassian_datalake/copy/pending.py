"""Tells which differences between share and copy are changes that the next run will send."""

import logging
from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.hashing import Mask
from tap_atlassian_datalake.sync.job import TableJob
from tap_atlassian_datalake.sync.plan import LedgerStatus
from tap_atlassian_datalake.sync.prepare import decide, open_tracker
from tap_atlassian_datalake.sync.scan import Source
from tap_atlassian_datalake.sync.tracker import DamagedLedgerError

logger = logging.getLogger(__name__)


class NextRun:
    """The next run's plan for a table, which says what it reads, and its tracker.

    Only the plan's increment can be pending. A whole read that is due sends older rows too, but
    a difference in one of those is damage.
    """

    def __init__(self, source: Source, job: TableJob) -> None:
        self.has_state = bool(job.saved.scope or job.saved.cursor.value)
        self.tracker = open_tracker(source, job)
        stored = [] if self.has_state else self.tracker.stored_bookmarks()
        if stored:
            job = replace(job, saved=stored[0])
            self.tracker = open_tracker(source, job)
        # Whether anything says how far the copy has been loaded, and whether that is a guess.
        self.is_known, self.is_ambiguous = self.has_state or bool(stored), len(stored) > 1
        decision = decide(source, job, self.tracker)
        self.plan = decision.plan
        self._knows_keys = decision.ledger_status not in {LedgerStatus.NONE, LedgerStatus.MISSING}
        # With no ledger to say which keys were sent, only state's count shows an emptied copy.
        self.expects_rows = not self._knows_keys and bool(job.saved.history.live_rows)
        self._spec, self._increment = job.spec, self.plan.increment

    def close(self) -> None:
        """Free the tracker's memory and temporary disk."""
        self.tracker.close()

    def reads(self, file: SharedFile, stamps: pa.Array) -> pa.Array:
        """Tell which of a file's rows are in the increment."""
        increment = self._increment
        if not increment or file.digest in increment.files or not file.may_hold(increment.since):
            return pa.repeat(value=False, size=len(stamps))
        return stamped_from(increment.since, stamps)

    def sends(self, alias: str, rows: pa.RecordBatch) -> Mask:
        """Tell which of the increment's rows will reach the target."""
        try:
            return self.tracker.would_send(alias, rows)
        except DamagedLedgerError as error:
            return self._nothing_is_pending(error, rows)

    def deletes(self, alias: str, keys: pa.RecordBatch, *, target_activates: bool) -> Mask:
        """Tell which of the keys that the share lacks will be removed from the target."""
        if self._spec.cursor or not self._increment:
            return np.zeros(keys.num_rows, bool)
        if not self._knows_keys:
            return np.full(keys.num_rows, bool(self.plan.start.activation) and target_activates)
        return self.was_sent(alias, keys)

    def was_sent(self, alias: str, keys: pa.RecordBatch) -> Mask:
        """Tell which keys the ledger has as live rows of the target."""
        try:
            return self.tracker.is_live_in_target(alias, keys)
        except DamagedLedgerError as error:
            return self._nothing_is_pending(error, keys)

    def _nothing_is_pending(self, error: DamagedLedgerError, rows: pa.RecordBatch) -> Mask:
        logger.warning("%s: the ledger cannot tell what is pending: %s", self._spec.name, error)
        self._increment = None
        return np.zeros(rows.num_rows, bool)


def stamped_from(bound: datetime | None, stamps: pa.Array) -> pa.Array:
    """Tell which rows a read from this bound admits. It admits every null stamp."""
    if bound is None:
        return pa.repeat(value=True, size=len(stamps))
    return pc.greater_equal(stamps, pa.scalar(bound, stamps.type)).fill_null(fill_value=True)
