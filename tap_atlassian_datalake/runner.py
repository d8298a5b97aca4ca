"""Syncs the jobs in turn. One table's failure does not stop the others."""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass
from itertools import chain

from singer_sdk import metrics
from singer_sdk.singerlib import SchemaMessage

from tap_atlassian_datalake.begin import Begun, begin, begin_dry_run
from tap_atlassian_datalake.copy.check import CopyCheck
from tap_atlassian_datalake.errors import OutputError, Stopped, TableError, working_on
from tap_atlassian_datalake.reports.progress import is_terminal, showing_progress
from tap_atlassian_datalake.reports.run_log import RunLog
from tap_atlassian_datalake.reports.summary import log_table, log_total
from tap_atlassian_datalake.settings import default_ledger_path
from tap_atlassian_datalake.sharing.client import LongListingError
from tap_atlassian_datalake.sharing.read_ahead import ReadAhead
from tap_atlassian_datalake.singer.added_columns import AddedColumns
from tap_atlassian_datalake.singer.batch_files import BatchSettings, BatchSink, batch_schema
from tap_atlassian_datalake.singer.delivery import Delivery, Sink
from tap_atlassian_datalake.singer.discovery import discover, shared_tables
from tap_atlassian_datalake.singer.json_schema import nullable_outside
from tap_atlassian_datalake.singer.output import Output, has_reader
from tap_atlassian_datalake.singer.records import RecordSink
from tap_atlassian_datalake.singer.state import StateWriter
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.extract import extract, extract_first_rows
from tap_atlassian_datalake.sync.job import DepartedTable, FailedTable, Job, TableJob
from tap_atlassian_datalake.sync.ledger import uses_ledger
from tap_atlassian_datalake.sync.plan import Mode
from tap_atlassian_datalake.sync.prepare import Snapshot, list_snapshot
from tap_atlassian_datalake.sync.spec import MappedStream, StreamSpec
from tap_atlassian_datalake.sync.stats import Stats
from tap_atlassian_datalake.sync.workspaces import require_real_workspaces

logger = logging.getLogger(__name__)

# A longer file list waits for its turn, so that the lists in memory stay small.
_LISTING_AHEAD_FILES = 1000
_LISTING_AHEAD_BYTES = 4 * 1024 * 1024


@dataclass(frozen=True)
class Runner:
    """Runs a sync, for the command line and for the SDK's methods alike."""

    context: RunContext
    output: Output
    state: StateWriter
    batches: BatchSettings | None
    log: RunLog
    # A test run sends at most this many rows of each stream, and no state.
    sample: int | None = None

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
            log_total(stats)
            raise
        log_total(stats)
        return [table.error for table in stats.values() if table.error]

    def write_schemas(self, job: TableJob) -> None:
        """Write a SCHEMA for each of the table's aliases."""
        for message in self._schemas(job.spec, self._added_columns(job.spec, Bookmark())):
            self.output.write_message(message)

    def _sync_in_turn(self, jobs: Sequence[Job], stats: dict[str, Stats]) -> None:
        self._check_workspaces([job for job in jobs if isinstance(job, TableJob)])
        tables = self._begin_all(jobs)
        parallel = self.context.settings.max_parallel_api_calls
        try:
            with ReadAhead(_list_early, tables, parallel) as ahead:
                for job, (table, early) in zip(jobs, ahead, strict=True):
                    self._sync(job.name, table, early.result, stats[job.name])
        except BaseException:
            # If the output is gone too, the first failure is still the one to report.
            with suppress(OutputError):
                self.state.flush()
            raise
        self.state.flush()

    def _begin_all(self, jobs: Sequence[Job]) -> list[Begun | FailedTable]:
        """Begin every table, and record each change of scope or ledger in one STATE."""
        is_dry_run = bool(self.sample) or not has_reader()
        self._say_where_the_ledger_is(jobs, is_dry_run=is_dry_run)
        # The copy is checked before any SCHEMA, on which a loader creates what is missing.
        with closing(CopyCheck(self.context, jobs)) as check:
            tables = [self._begin(job, None if is_dry_run else check) for job in jobs]
        opening = {
            table.decision.job.name: bookmark
            for table in tables
            if isinstance(table, Begun) and (bookmark := table.opening_bookmark())
        }
        if opening and not self.sample:
            self.state.write(opening)
        return tables

    def _begin(self, job: Job, check: CopyCheck | None) -> Begun | FailedTable:
        if isinstance(job, FailedTable):
            return job
        try:
            with working_on(job.name):
                return (
                    begin(self.context, job, check) if check else begin_dry_run(self.context, job)
                )
        except TableError as error:
            return FailedTable(job.name, job.saved, error)

    def _say_where_the_ledger_is(self, jobs: Sequence[Job], *, is_dry_run: bool) -> None:
        settings = self.context.settings
        is_default = settings.ledger_path == default_ledger_path(demo=settings.demo)
        if is_dry_run and settings.ledger_path and not self.sample:
            logger.info("No loader reads standard output, so this run leaves the ledger alone.")
        elif is_default and not (is_dry_run or any(job.saved.ledger for job in jobs)):
            logger.info(
                "The ledger, which remembers the rows that were sent, is in %s. It must last as "
                "long as the state. To keep it elsewhere, set `ledger_path`.",
                settings.ledger_path,
            )

    def _sync(
        self,
        name: str,
        table: Begun | FailedTable,
        listed_early: Callable[[], Snapshot | None],
        stats: Stats,
    ) -> None:
        stats.status = "stopped"
        # Messages that go to the terminal too would run into the bar.
        progress = showing_progress(name, stats, allow_bar=not is_terminal(sys.stdout))
        try:
            with progress, self.log.timing(name), working_on(name), metrics.sync_timer(name):
                if isinstance(table, FailedTable):
                    raise table.error
                self._deliver(table, listed_early() or _list(table), stats)
        except TableError as error:
            stats.status, stats.error = "failed", error
            logger.error("%s failed: %s", name, error)  # noqa: TRY400
            if isinstance(table, DepartedTable) and not self.sample:
                self.state.write({name: Bookmark()})
        else:
            stats.status = "sampled" if self.sample else "succeeded"
        finally:
            log_table(name, stats, self.context.started_at)

    def _deliver(self, table: Begun, snapshot: Snapshot, stats: Stats) -> None:
        job = table.decision.job
        added = self._added_columns(job.spec, snapshot.plan.start)
        schemas = self._schemas(job.spec, added)
        with ExitStack() as stack:
            sinks = {stream.alias: self._sink(job, stream, stack) for stream in job.spec.maps}
            counter = stack.enter_context(metrics.record_counter(job.name))
            delivery = Delivery(
                job.name, schemas, added, sinks, self.output, self.state, stats, counter
            )
            if self.sample:
                delivery.sample(extract_first_rows(snapshot), self.sample)
            else:
                delivery.deliver(extract(snapshot, table.session, stats))

    def _added_columns(self, spec: StreamSpec, start: Bookmark) -> dict[str, AddedColumns]:
        has_deletes = not self.context.settings.target_overwrites
        return {s.alias: AddedColumns.of(s, start, has_deletes=has_deletes) for s in spec.maps}

    def _schemas(self, spec: StreamSpec, added: Mapping[str, AddedColumns]) -> list[SchemaMessage]:
        messages, cursor = [], [spec.cursor] if spec.cursor else None
        for stream in spec.maps:
            schema = added[stream.alias].schema(stream.schema)
            if self._batches_for(stream):
                schema = batch_schema(schema)
            if uses_ledger(spec, self.context.settings):
                schema = nullable_outside(stream.key, schema)
            messages.append(SchemaMessage(stream.alias, schema, list(stream.key), cursor))
        return messages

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


def _list(table: Begun, most_bytes: int | None = None) -> Snapshot:
    decision = table.decision
    return list_snapshot(
        decision.context, decision.job.spec, decision.plan_for, most_bytes=most_bytes
    )


def _list_early(table: Begun | FailedTable) -> Snapshot | None:
    """List the files of a read that may be quiet before its turn, as it does little but wait."""
    if isinstance(table, Begun) and table.decision.plan.mode is Mode.INCREMENTAL:
        listed_files = table.decision.job.saved.history.listed_files
        if listed_files is not None and listed_files <= _LISTING_AHEAD_FILES:
            with suppress(LongListingError):
                return _list(table, _LISTING_AHEAD_BYTES)
    return None
