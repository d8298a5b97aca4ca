"""Reads one table until its copy is exact, which can take more than one pass."""

import logging
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from tap_atlassian_datalake.errors import SnapshotMovedError, TableError
from tap_atlassian_datalake.sharing import transport
from tap_atlassian_datalake.sync.duplicates import DuplicateCheck
from tap_atlassian_datalake.sync.events import Event
from tap_atlassian_datalake.sync.plan import LedgerStatus, Mode
from tap_atlassian_datalake.sync.prepare import PreparedRead, decide_and_begin, prepare
from tap_atlassian_datalake.sync.read import Read
from tap_atlassian_datalake.sync.stats import Stats
from tap_atlassian_datalake.sync.tracker import DamagedLedgerError

logger = logging.getLogger(__name__)


def extract(prepared: PreparedRead, stats: Stats) -> Generator[Event, None, None]:
    """Yield the table's rows, activations and checkpoints.

    Another pass is needed if the table moves under the read, if the ledger turns out to be
    damaged, or if the read ends with keys still in doubt, which only a whole read can find.
    """
    context, tracker = prepared.scan.context, prepared.tracker
    failed_passes = 0
    with closing(DuplicateCheck(tracker)) as duplicates, closing(tracker):
        while True:
            read, spec = Read(prepared, duplicates, stats), prepared.scan.spec
            files_read_before = stats.files_read
            try:
                with closing(prepared.scan):
                    yield from read.events()
            except (SnapshotMovedError, DamagedLedgerError) as error:
                progressed = stats.files_read > files_read_before
                # A read that must start again has gained nothing from the files that it sent.
                resumes = spec.cursor and not spec.appends and isinstance(error, SnapshotMovedError)
                failed_passes = 1 if resumes and progressed else failed_passes + 1
                _wait_to_retry(error, failed_passes, context.settings.max_retries)
                if isinstance(error, DamagedLedgerError):
                    tracker.discard(error)
                else:
                    logger.info("%s: %s Planning again on the newest snapshot.", spec.name, error)
                # With no key, an unfinished read becomes a whole one, so it must not count as
                # begun before it has sent a file.
                has_begun, finished_version = progressed or not spec.appends, None
            else:
                if not _needs_whole_read(prepared):
                    return
                has_begun, finished_version = True, spec.head.version
            saved = read.checkpoint().bookmark() if has_begun else prepared.job.saved
            job = replace(prepared.job, saved=saved)
            prepared = prepare(decide_and_begin(context, job, tracker))
            if context.settings.sends_each_key_once and stats.rows:
                _require_same_snapshot(finished_version, prepared.scan.spec.head.version)


def _needs_whole_read(finished: PreparedRead) -> bool:
    """Tell whether a pass that has ended must be followed by a whole read, in the same run."""
    plan, context = finished.scan.plan, finished.scan.context
    # The files that an earlier run delivered may since have become the newest for some key.
    began_at = plan.start.unfinished.started_at if plan.start.unfinished else None
    is_stale = plan.has_ledger and plan.mode is Mode.RESUMED and began_at != context.started_at
    is_in_doubt = finished.tracker.status is LedgerStatus.HAS_KEYS_IN_DOUBT
    return is_in_doubt or (is_stale and context.settings.always_reads_whole)


def _require_same_snapshot(finished_version: int | None, next_version: int | None) -> None:
    """Refuse another pass that could repeat a key, unless it only completes a finished one."""
    if finished_version is None or finished_version != next_version:
        raise TableError(
            "it must be read once more, which could send a key twice in one run "
            "(`target_load_method`). Run again: the next run goes on from here."
        )


def _wait_to_retry(error: Exception, failed_passes: int, max_retries: int) -> None:
    if failed_passes > max(max_retries, 1):
        raise TableError(
            f"{error} Planning again did not help (`max_retries`); run again later."
        ) from None
    time.sleep(transport.FIRST_WAIT_SECONDS * (failed_passes - 1))
