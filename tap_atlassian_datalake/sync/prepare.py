"""Decides how a table is read. A sync, `--plan` and `--verify` all take their answer from here.

It has two steps. `decide` needs only state and the ledger, so a run decides for every table before
it sends a row. `prepare` then lists the files, which waits for the table's turn: a list can be
large, and its links expire.
"""

import logging
from dataclasses import dataclass, replace

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.parsing import EARLIEST
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import TableJob
from tap_atlassian_datalake.sync.ledger import LedgerTracker
from tap_atlassian_datalake.sync.plan import Damage, LedgerStatus, Plan, plan_read, uses_ledger
from tap_atlassian_datalake.sync.scan import TableScan, list_files, open_scan
from tap_atlassian_datalake.sync.spec import StreamSpec
from tap_atlassian_datalake.sync.tracker import DamagedLedgerError, NoLedger, Tracker

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decision:
    """The plan for a table's next read, with everything that it was made from."""

    context: RunContext
    job: TableJob
    tracker: Tracker
    ledger_status: LedgerStatus
    damage: Damage | None
    plan: Plan

    def after_move(self, spec: StreamSpec) -> "Decision":
        """Plan again for a newer snapshot of the table."""
        context, job = self.context, replace(self.job, spec=spec)
        plan = plan_read(
            job.saved,
            spec,
            context.settings,
            context.started_at,
            self.ledger_status,
            damage=self.damage,
        )
        return replace(self, job=job, plan=plan)


@dataclass(frozen=True)
class PreparedRead:
    """A read that is ready to download: `scan` has its plan and its files."""

    job: TableJob
    scan: TableScan
    tracker: Tracker


def open_tracker(context: RunContext, job: TableJob) -> Tracker:
    """Give the tracker for a job. This reads the ledger's folder, and writes nothing."""
    settings = context.settings
    if uses_ledger(job.spec, settings):
        return LedgerTracker(context, job)
    if not settings.worker.is_alone:
        raise TableError(
            "workers cannot share it, as it has no key of plain columns. Set `key_properties` in "
            "the catalog, or sync it in a job without `worker_count`."
        )
    keeps_old_rows = job.spec.appends and not settings.emit_activate_version_messages
    if keeps_old_rows and settings.target_load_method == "unknown":
        raise TableError(
            "it has no key, so every run could add all of its rows to the target again. Set "
            "`target_load_method` to what the target does, or give the stream a key."
        )
    if settings.ledger_path:
        logger.warning("%s has no ledger, as it has no key of plain columns.", job.name)
    return NoLedger()


def decide(
    context: RunContext, job: TableJob, tracker: Tracker, damage: Damage | None = None
) -> Decision:
    """Plan a job's next read from its state and its ledger's status. This writes nothing."""
    status = tracker.status
    plan = plan_read(
        job.saved, job.spec, context.settings, context.started_at, status, damage=damage
    )
    return Decision(context, job, tracker, status, damage, plan)


def decide_and_begin(
    context: RunContext, job: TableJob, tracker: Tracker, damage: Damage | None = None
) -> Decision:
    """Decide for a sync, and have the tracker begin. A damaged ledger is replaced by a new one."""
    try:
        decision = decide(context, job, tracker, damage)
        tracker.begin(decision.plan)
    except DamagedLedgerError as error:
        tracker.discard(error)
        decision = decide(context, job, tracker, damage)
        tracker.begin(decision.plan)
    return decision


def prepare(decision: Decision, *, most_bytes: int | None = None) -> PreparedRead:
    """List the files of a decided read. `most_bytes` limits the size of the list."""
    context, tracker = decision.context, decision.tracker
    while True:
        listed_from = decision.plan.lower_bound or EARLIEST
        spec, listing = list_files(context, decision.job.spec, decision.plan.hint, most_bytes)
        if spec != decision.job.spec:
            decision = decision.after_move(spec)
        # The new plan may reach further back than the list does, as for a recreated table.
        if (decision.plan.lower_bound or EARLIEST) >= listed_from:
            scan = open_scan(context, spec, decision.plan, listing)
            return PreparedRead(decision.job, tracker.skip_seen_files(scan), tracker)
