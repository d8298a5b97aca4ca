"""Syncs the jobs in turn. One table's failure does not stop the others."""

import logging
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain

from singer_sdk import metrics
from singer_sdk.singerlib import SchemaMessage

from tap_atlassian_datalake.copy.check import CopyCheck
from tap_atlassian_datalake.errors import (
    OutputError,
    Stopped,
    TableError,
    working_on,
)
from tap_atlassian_datalake.reports.progress import is_terminal, showing_progress
from tap_atlassian_datalake.reports.run_log import RunLog
from tap_atlassian_datalake.reports.summary import log_summary
from tap_atlassian_datalake.settings import Worker
from tap_atlassian_datalake.sharing.client import LongListingError
from tap_atlassian_datalake.sharing.read_ahead import ReadAhead
from tap_atlassian_datalake.singer.batch_files import BatchSettings, BatchSink, batch_schema
from tap_atlassian_datalake.singer.delivery import Delivery, Sink
from tap_atlassian_datalake.singer.discovery import discover, shared_tables
from tap_atlassian_datalake.singer.json_schema import nullable_outside
from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.singer.records import RecordSink
from tap_atlassian_datalake.singer.state import StateWriter
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.events import Event
from tap_atlassian_datalake.sync.extract import extract
from tap_atlassian_datalake.sync.job import FailedTable, Job, TableJob
from tap_atlassian_datalake.sync.plan import Damage, Mode, uses_ledger
from tap_atlassian_datalake.sync.prepare import (
    Decision,
    PreparedRead,
    decide_and_begin,
    open_tracker,
    prepare,
)
from tap_atlassian_datalake.sync.spec import MappedStream, StreamSpec
from tap_atlassian_datalake.sync.stats import Stats
from tap_atlassian_datalake.sync.tracker import DamagedLedgerError
from tap_atlassian_datalake.sync.workspaces import require_real_workspaces

logger = logging.getLogger(__name__)

# A longer file list waits for its turn, so that the lists in memory stay small.
_LISTING_AHEAD_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Runner:
    """Runs a sync, for the command line and for the SDK's methods alike."""

    context: RunContext
    output: Output
    state: StateWriter
    batches: BatchSettings | None
    log: RunLog
    # A test run sends at most this many rows of each stream.
    sample: int | None = None

    def sampling(self, rows: int | None) -> "Runner":
        """Give a runner for a test run, which removes nothing and leaves the ledger alone."""
        settings = replace(
            self.context.settings,
            ledger_path=None,
            worker=Worker(),
            max_removal_percent=None,
            check_copy=False,
        )
        context = replace(self.context, settings=settings) if rows else self.context
        return replace(self, context=context, sample=rows)

    def run(self, jobs: Sequence[Job]) -> list[TableError]:
        """Sync each job, and give the errors of those that failed."""
        if not jobs:
            logger.warning("No stream is selected, so nothing is sent. Check the selection.")
            # A run with no STATE would leave an empty state file behind a plain pipe.
            self.state.write()
        stats = self.log.follow(jobs)
        logged = self.context.settings.run_log and not self.sample
        try:
            with self.log.sending(self.output, self.state) if logged else nullcontext():
                self._sync_in_turn(jobs, stats)
        except (Stopped, KeyboardInterrupt):
            log_summary(stats, self.context.started_at)
            raise
        log_summary(stats, self.context.started_at)
        return [table.error for table in stats.values() if table.error]

    def write_schemas(self, job: TableJob) -> None:
        """Write a SCHEMA for each of the table's aliases."""
        cursor = [job.spec.cursor] if job.spec.cursor else None
        for stream in job.spec.maps:
            schema = batch_schema(stream.schema) if self._batches_for(stream) else stream.schema
            if uses_ledger(job.spec, self.context.settings):
                schema = nullable_outside(stream.key, schema)
            self.output.write_message(SchemaMessage(stream.alias, schema, list(stream.key), cursor))

    def _sync_in_turn(self, jobs: Sequence[Job], stats: dict[str, Stats]) -> None:
        self._check_workspaces([job for job in jobs if isinstance(job, TableJob)])
        # The copy is checked before any SCHEMA, on which a loader creates what is missing.
        with closing(CopyCheck(self.context, jobs)) as check:
            decisions = [
                self._decide(job, check) if isinstance(job, TableJob) else job for job in jobs
            ]
        if not self.sample:
            self._write_opening_state([d for d in decisions if isinstance(d, Decision)])
        parallel = self.context.settings.max_parallel_api_calls
        try:
            with ReadAhead(_prepare_early, decisions, parallel) as ahead:
                for job, (decision, early) in zip(jobs, ahead, strict=True):
                    self._sync(job.name, decision, early.result, stats[job.name])
        except BaseException:
            # If the output is gone too, the first failure is still the one to report.
            with suppress(OutputError):
                self.state.flush()
            raise
        self.state.flush()

    def _decide(self, job: TableJob, check: CopyCheck) -> Decision | FailedTable:
        """Decide how a table is read, and again if the copy turns out to have lost something."""
        try:
            with working_on(job.name):
                tracker = open_tracker(self.context, job)
        except TableError as error:
            return FailedTable(job.name, job.saved, error)
        with working_on(job.name), closing(tracker):
            decision = decide_and_begin(self.context, job, tracker)
            try:
                damage = self._check_copy(decision, check)
            except DamagedLedgerError as error:
                tracker.discard(error)
                return decide_and_begin(self.context, job, tracker)
            return decide_and_begin(self.context, job, tracker, damage) if damage else decision

    def _check_copy(self, decision: Decision, check: CopyCheck) -> Damage | None:
        if not (self.context.settings.check_copy and (damage := check.find_damage(decision))):
            return None
        name, stats = decision.job.name, Stats()
        logger.warning(
            "%s: %s, so this run mends it. If every run says so, `check_copy` is looking at "
            "another copy: correct `copy_url` and `copy_schema`.",
            name,
            damage.reason,
        )
        with showing_progress(name, stats, allow_bar=not is_terminal(sys.stdout)):
            return check.repair(decision, damage, stats)

    def _write_opening_state(self, decisions: Sequence[Decision]) -> None:
        """Record every change of scope or ledger in one STATE, since each repeats all bookmarks."""
        changed = {}
        for decision in decisions:
            job, plan = decision.job, decision.plan
            start = decision.tracker.commit(plan.start)
            # With no key, an unfinished read becomes a whole one, so it must not begin early.
            may_begin = plan.mode is Mode.WHOLE or not job.spec.appends
            if may_begin and (decision.damage or start.needs_state_before_rows(job.saved)):
                changed[job.name] = start
        if changed:
            self.state.write(changed)

    def _sync(
        self,
        name: str,
        decision: Decision | FailedTable,
        prepared_early: Callable[[], PreparedRead | None],
        stats: Stats,
    ) -> None:
        stats.status = "stopped"
        # Messages that go to the terminal too would run into the bar.
        progress = showing_progress(name, stats, allow_bar=not is_terminal(sys.stdout))
        try:
            with progress, self.log.timing(name), working_on(name), metrics.sync_timer(name):
                if isinstance(decision, FailedTable):
                    raise decision.error
                self.write_schemas(decision.job)
                prepared = prepared_early() or prepare(decision)
                self._deliver(decision.job, extract(prepared, stats), stats)
        except TableError as error:
            stats.status, stats.error = "failed", error
            logger.error("%s failed: %s", name, error)  # noqa: TRY400
        else:
            stats.status = "sampled" if self.sample else "succeeded"

    def _deliver(self, job: TableJob, events: Generator[Event, None, None], stats: Stats) -> None:
        with ExitStack() as stack:
            sinks = {stream.alias: self._sink(job, stream, stack) for stream in job.spec.maps}
            counter = stack.enter_context(metrics.record_counter(job.name))
            delivery = Delivery(job.name, sinks, self.output, self.state, stats, counter)
            if self.sample:
                delivery.sample(events, self.sample)
            else:
                delivery.deliver(events)

    def _sink(self, job: TableJob, stream: MappedStream, stack: ExitStack) -> Sink:
        if batches := self._batches_for(stream):
            batches.warn_of_maps(job.spec)
            files = stack.enter_context(metrics.batch_counter(job.name))
            return BatchSink(self.output, stream.alias, batches, files)
        if self.batches:
            logger.info("%s is sent as RECORDs, as it is mapped row by row or sampled.", job.name)
        return RecordSink(self.output)

    def _batches_for(self, stream: MappedStream) -> BatchSettings | None:
        return None if stream.by_row or self.sample else self.batches

    def _check_workspaces(self, jobs: Sequence[TableJob]) -> None:
        if any(job.spec.roles.workspace for job in jobs):
            # A job that takes only some tables may name a site that is in the others.
            others = (
                table for _, table in discover(self.context, shared_tables(self.context), None)
            )
            names = {job.name for job in jobs}
            rest = (t for t in others if isinstance(t, StreamSpec) and t.name not in names)
            tables = chain((job.spec for job in jobs), rest)
            require_real_workspaces(self.context, (job.saved for job in jobs), tables)


def _prepare_early(decision: Decision | FailedTable) -> PreparedRead | None:
    """List the files of a read that may be quiet before its turn, as it does little but wait."""
    if isinstance(decision, Decision) and (
        decision.plan.mode is Mode.INCREMENTAL
        or (decision.plan.start.ledger and decision.job.spec.cursor)
    ):
        with suppress(LongListingError):
            return prepare(decision, most_bytes=_LISTING_AHEAD_BYTES)
    return None
