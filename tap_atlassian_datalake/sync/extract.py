"""Reads one table to its end, and goes on in the newest snapshot if the table moves meanwhile."""

import logging
import time
from collections.abc import Generator
from contextlib import closing
from functools import partial

from tap_atlassian_datalake.errors import SnapshotMovedError, TableError
from tap_atlassian_datalake.sharing import transport
from tap_atlassian_datalake.sync.events import Checkpoint, Event, Rows, Schema, Timing
from tap_atlassian_datalake.sync.keys import KeyLog
from tap_atlassian_datalake.sync.ledger import DamagedLedgerError, LedgerSession
from tap_atlassian_datalake.sync.plan import Mode, plan_after_move
from tap_atlassian_datalake.sync.prepare import Snapshot, list_snapshot
from tap_atlassian_datalake.sync.progress import Progress
from tap_atlassian_datalake.sync.read import read_snapshot
from tap_atlassian_datalake.sync.stats import Stats

logger = logging.getLogger(__name__)


def extract(
    snapshot: Snapshot, session: LedgerSession, stats: Stats
) -> Generator[Event, None, None]:
    """Yield the table's schema, rows, activation and checkpoints."""
    context, name = snapshot.scan.context, snapshot.scan.spec.name
    stats.late = 0 if snapshot.plan.checks_increment else None
    failures = 0
    with closing(KeyLog(snapshot.scan.spec)) as keys:
        while True:
            plan, spec = snapshot.plan, snapshot.scan.spec
            if stats.mode is None or plan.mode is Mode.WHOLE:
                stats.mode, stats.reason = plan.mode.value, str(plan.why)
            progress = Progress(plan.start, session, appends=spec.appends)
            files_before = stats.files_read + len(keys)
            try:
                with closing(snapshot.scan):
                    yield from read_snapshot(snapshot, session, keys, progress, stats)
            except DamagedLedgerError as error:
                yield Checkpoint(partial(session.condemn, progress.reached()), Timing.NOW)
                raise TableError(f"its ledger is damaged, as {error}. Run again.") from None
            except SnapshotMovedError as error:
                failures = 1 if stats.files_read + len(keys) > files_before else failures + 1
                _wait_to_retry(error, failures, context.settings.max_retries)
                logger.info("%s: %s Planning again on the newest snapshot.", name, error)
            else:
                return
            plan_for = partial(plan_after_move, plan, progress.reached(), now=context.started_at)
            snapshot = list_snapshot(context, spec, plan_for)


def extract_first_rows(snapshot: Snapshot) -> Generator[Event, None, None]:
    """Yield the table's schema and rows for `--test`, downloading one file at a time."""
    version = snapshot.plan.start.activation_version
    yield Schema()
    with closing(snapshot.scan) as scan:
        for file in snapshot.files.to_read:
            for _, parts in scan.read([file]):
                for rows in (scan.rules.outgoing(part.batch) for part in parts):
                    for stream in scan.spec.maps:
                        yield Rows(stream.alias, stream.apply(rows), version)


def _wait_to_retry(error: Exception, failures: int, max_retries: int) -> None:
    if failures > max(max_retries, 1):
        raise TableError(
            f"{error} Planning again did not help (`max_retries`); run again later."
        ) from None
    time.sleep(transport.FIRST_WAIT_SECONDS * (failures - 1))
