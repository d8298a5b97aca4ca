"""`check_copy`: finds out before a run whether the copy has lost anything, and has it mended.

The check looks up a sample of keys, so its cost does not grow with the table. Only a copy that
fails it is compared with the share, as by `--verify --repair`.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from tap_atlassian_datalake.copy.comparison import Comparison
from tap_atlassian_datalake.copy.database import Database
from tap_atlassian_datalake.copy.reading import compare, tables_with_several_streams
from tap_atlassian_datalake.copy.table import CopyTable
from tap_atlassian_datalake.copy.url import connect
from tap_atlassian_datalake.errors import SettingsError, TableError
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import Job
from tap_atlassian_datalake.sync.plan import Damage
from tap_atlassian_datalake.sync.prepare import Decision
from tap_atlassian_datalake.sync.sample import Sample, row_digest
from tap_atlassian_datalake.sync.scan import TableScan, rescan_if_moved
from tap_atlassian_datalake.sync.spec import MappedStream
from tap_atlassian_datalake.sync.stats import Stats

logger = logging.getLogger(__name__)

# The run goes on without the check, so it must not wait long for a copy that does not answer.
_LONGEST_WAIT_SECONDS = 30


class CopyCheck:
    """Checks the tables of one run over one connection, which it opens when first needed."""

    def __init__(self, context: RunContext, jobs: Sequence[Job]) -> None:
        self._context, self._jobs = context, jobs

    def close(self) -> None:
        """End the connection, if there is one."""
        if database := vars(self).get("_database"):
            database.close()

    def find_damage(self, decision: Decision) -> Damage | None:
        """Look at each table that a job loads, and say what the first damaged one has lost."""
        try:
            found = (self._damage_in(decision, stream) for stream in decision.job.spec.maps)
            return next(filter(None, found), None)
        except (TableError, SettingsError) as error:
            logger.warning("%s: `check_copy` is passing over it: %s", decision.job.name, error)
            return None

    def repair(self, decision: Decision, damage: Damage, stats: Stats) -> Damage:
        """Mark the copy's wrong keys in the ledger, and give what the read must do about them."""
        job, settings = decision.job, self._context.settings
        # Restored rows have an older activation version, which activating the current one removes.
        if settings.emit_activate_version_messages and settings.tombstone_activation == "current":
            damage = replace(damage, needs_every_row=True)
        if not (damage.needs_comparison and decision.plan.has_ledger):
            return damage
        # Rows older than `start_date` are read too, or those in the copy would look extra.
        context = replace(self._context, settings=replace(settings, start_date=None))
        try:
            count = rescan_if_moved(context, job.spec, lambda s: self._mark(decision, s, stats))
        except (TableError, SettingsError) as error:
            logger.warning("%s: `check_copy` could not compare the copy: %s", job.name, error)
            return replace(damage, needs_every_row=True)
        logger.info("%s: `check_copy` has marked %d keys to send or delete.", job.name, count)
        return damage

    @cached_property
    def _database(self) -> Database | None:
        settings = self._context.settings
        timeout = min(settings.request_timeout_seconds, _LONGEST_WAIT_SECONDS)
        try:
            return connect(replace(settings, request_timeout_seconds=timeout))
        except SettingsError as error:
            logger.warning("`check_copy` cannot look at the copy, so it is not checked: %s", error)
            return None

    def _damage_in(self, decision: Decision, stream: MappedStream) -> Damage | None:
        job, sample = decision.job, decision.tracker.sample(stream.alias)
        # A loader need not create a table, or add a column, until it has a row for it.
        has_rows = bool(sample.live_keys.num_rows if sample else job.saved.history.live_rows)
        if not (has_rows or (sample and sample.recent_keys.num_rows)) or not self._database:
            return None
        table = CopyTable(self._database, job.spec, stream, ignored=())
        sent = {old.name for old in job.saved.columns if old.sent and old.alias == stream.alias}
        if has_rows and (damage := _lost_table_or_column(table, sent)):
            return damage
        return _lost_rows(table, sample) if sample else None

    def _mark(self, decision: Decision, scan: TableScan, stats: Stats) -> int:
        database, tracker, spec = self._database, decision.tracker, scan.spec
        if database is None:
            return 0
        settings, count = self._context.settings, 0
        # Activation removes the rows of any other job, so with it on there is none.
        has_other_job = not settings.emit_activate_version_messages and bool(
            scan.plan.scope.workspace_ids or spec.filters or tracker.has_other_job
        )
        shared = tables_with_several_streams(database, self._jobs)
        comparisons = [
            Comparison(table, None, is_shared=has_other_job or table.name in shared)
            for table in (CopyTable(database, spec, s, settings.ledger_ignores) for s in spec.maps)
        ]
        with compare(scan, comparisons, None, stats):
            for comparison in comparisons:
                alias = comparison.table.stream.alias
                marked = tracker.mark_for_resend(alias, _wrong_keys(decision, comparison))
                if not marked and (sample := tracker.sample(alias)):
                    # The share no longer has what the sample missed. Unless the ledger learns
                    # that, every run would compare the copy again.
                    damaged = _lost_rows(comparison.table, sample)
                    keys = [sample.live_keys, sample.recent_keys] if damaged else []
                    marked = tracker.mark_for_resend(alias, keys)
                count += marked or 0
        return count


def _lost_table_or_column(table: CopyTable, sent_columns: set[str]) -> Damage | None:
    if not table.exists:
        reason = f"the copy has no table {table.name}"
        return Damage(reason, needs_every_row=True, needs_comparison=False)
    if lost := [name for name in table.missing_columns if name in sent_columns]:
        reason = f"the copy's table {table.name} has lost the column {', '.join(lost)}"
        return Damage(reason, needs_every_row=True, needs_comparison=True)
    return None


def _lost_rows(table: CopyTable, sample: Sample) -> Damage | None:
    looked_up = sample.live_keys.num_rows
    if lost := looked_up - table.count_live(sample.live_keys):
        return Damage(f"the copy's table {table.name} lacks {lost} of {looked_up} sampled rows")
    found = [
        row_digest(row[name] for name in sample.digest_columns)
        for batch in table.find_live(sample.recent_keys, sample.digest_columns)
        for row in batch.to_pylist()
    ]
    if sorted(found) != sorted(sample.recent_digests):
        return Damage(f"the copy's table {table.name} lacks the changes that were sent last")
    return None


def _wrong_keys(decision: Decision, comparison: Comparison) -> Iterator[pa.RecordBatch]:
    alias = comparison.table.stream.alias
    for keys in comparison.missing_or_different_keys():
        # The whole read sends the others anyway, unless `start_date` keeps them out.
        yield keys.filter(decision.tracker.is_live_in_target(alias, keys))
    yield from comparison.extra_keys()
