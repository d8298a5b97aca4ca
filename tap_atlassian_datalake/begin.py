"""Begins each table's sync, before any row is sent: opens its ledger, and checks its copy."""

import logging
from contextlib import closing
from dataclasses import dataclass, replace

from tap_atlassian_datalake.copy.check import CopyCheck
from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import TableJob
from tap_atlassian_datalake.sync.ledger import (
    DamagedLedgerError,
    LedgerSession,
    LedgerView,
    open_ledger,
)
from tap_atlassian_datalake.sync.plan import LedgerStatus, Mode
from tap_atlassian_datalake.sync.prepare import Decision, decide

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Begun:
    """A table whose read has been decided, and whose ledger is ready for it."""

    decision: Decision
    session: LedgerSession

    def opening_bookmark(self) -> Bookmark | None:
        """Give what state must hold before the run's first row, if the saved one would mislead."""
        saved, plan = self.decision.job.saved, self.decision.plan
        if self.decision.job.spec.appends and not plan.start.activation:
            # Such a read must not count as begun before its first row, as it cannot be repeated.
            return Bookmark() if saved.is_empty else None
        start = self.session.commit(plan.start)
        may_begin = plan.mode is Mode.WHOLE or not self.decision.job.spec.appends
        is_needed = self.decision.damage or start.needs_state_before_rows(saved)
        return start if may_begin and is_needed else None


def begin_dry_run(context: RunContext, job: TableJob) -> Begun:
    """Begin a sync that no loader reads, which must leave the ledger and the copy alone."""
    return Begun(decide(context, job, LedgerStatus.NONE), LedgerSession())


def begin(context: RunContext, job: TableJob, check: CopyCheck) -> Begun:
    """Begin a table's sync, or raise the reason why its copy could not be kept exact."""
    _require_plain_key(context, job)
    with closing(open_ledger(context, job, context.settings.worker)) as ledger:
        if job.saved.is_empty:
            # A full refresh must still erase the columns that the last state's runs have sent.
            job = replace(job, saved=Bookmark(columns=ledger.stored_columns()))
        try:
            return _begin(context, job, ledger, check)
        except DamagedLedgerError as error:
            return _begin(context, job, ledger.as_lost(error), check)


def _begin(context: RunContext, job: TableJob, ledger: LedgerView, check: CopyCheck) -> Begun:
    decision = decide(context, job, ledger.status)
    start = decision.plan.start
    activation_removes = bool(start.activation and start.covers_every_row)
    asks_copy = not activation_removes and ledger.status is LedgerStatus.LOST
    if asks_copy and not check.can_find_departed_rows(job, ledger):
        raise _lost_ledger(ledger)
    _explain_new_ledger(decision, ledger, activation_removes=activation_removes)
    _warn_of_standard_bookmark(decision)
    session = ledger.begin(decision.plan)
    if asks_copy:
        check.mark_wrong_keys(job, ledger, session)
    elif damage := check.mend(job, ledger, session):
        if job.spec.appends and damage.is_table_gone:
            job = replace(job, saved=Bookmark())
        decision = decide(context, job, ledger.status, damage.reason)
    return Begun(decision, session)


def _require_plain_key(context: RunContext, job: TableJob) -> None:
    settings, spec = context.settings, job.spec
    if spec.has_plain_key:
        return
    if not settings.worker.is_alone:
        raise TableError(
            "workers cannot share it, as it has no key of plain columns. Set `key_properties` in "
            "the catalog, or sync it in a job without `worker_count`."
        )
    if not (spec.appends or settings.emit_activate_version_messages or settings.target_overwrites):
        raise TableError(
            "its key has a nested column, which the ledger cannot hold, so rows that leave the "
            "share would stay in the target. Set `key_properties` in the catalog to plain columns."
        )


def _lost_ledger(ledger: LedgerView) -> TableError:
    return TableError(
        f"its ledger cannot be used, as {str(ledger.loss).rstrip('.')}, so nothing knows which "
        "rows have left the share. `ledger_path` must last as long as the state. Put the ledger "
        "back, or set `ledger_path` to where it is. Or turn on `check_copy`, so that the tap "
        "finds those rows in the copy. Or drop the table in the target, and run with "
        "--full-refresh."
    )


def _warn_of_standard_bookmark(decision: Decision) -> None:
    if decision.job.saved.scope is None and decision.plan.mode is Mode.INCREMENTAL:
        logger.warning(
            "%s: the state has only a bookmark, so the copy is taken to be right for all older "
            "rows. After the next run, make sure of that with --verify --repair.",
            decision.job.name,
        )


def _explain_new_ledger(
    decision: Decision, ledger: LedgerView, *, activation_removes: bool
) -> None:
    job = decision.job
    if ledger.status is LedgerStatus.LOST:
        logger.warning(
            "%s: the ledger cannot be used, as %s. Every row is sent again, under a new ledger.",
            job.name,
            str(ledger.loss).rstrip("."),
        )
    elif ledger.status is LedgerStatus.NEW and job.saved.history.synced_at and not job.saved.ledger:
        logger.log(
            logging.INFO if activation_removes else logging.WARNING,
            "%s: the new ledger cannot know of rows that left before it. If the target ignores "
            "ACTIVATE_VERSION, remove them with --verify --repair after this run.",
            job.name,
        )
