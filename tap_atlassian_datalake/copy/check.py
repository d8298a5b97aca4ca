"""`check_copy`: finds out before a run whether the copy has lost anything, and has it mended.

The check looks up a sample of keys, so its cost does not grow with the table. Only a copy that
fails it is compared with the share, as by `--verify --repair`.
"""

import logging
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from tap_atlassian_datalake.copy.comparison import Comparison
from tap_atlassian_datalake.copy.database import Database
from tap_atlassian_datalake.copy.other_jobs import shared_aliases
from tap_atlassian_datalake.copy.reading import compare
from tap_atlassian_datalake.copy.table import CopyTable
from tap_atlassian_datalake.copy.url import connect
from tap_atlassian_datalake.errors import SettingsError, TableError
from tap_atlassian_datalake.reports.progress import is_terminal, showing_progress
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import Job, TableJob
from tap_atlassian_datalake.sync.ledger import LedgerSession, LedgerView
from tap_atlassian_datalake.sync.plan import LedgerStatus
from tap_atlassian_datalake.sync.sample import Sample, row_digest
from tap_atlassian_datalake.sync.scan import TableScan, rescan_if_moved
from tap_atlassian_datalake.sync.spec import MappedStream
from tap_atlassian_datalake.sync.stats import Stats

logger = logging.getLogger(__name__)

# The run goes on without the check, so it must not wait long for a copy that does not answer.
_LONGEST_WAIT_SECONDS = 30


@dataclass(frozen=True)
class Damage:
    """Something that the copy has lost. It calls for a whole read."""

    reason: str
    # Whether every row must be sent, and not only those that a comparison finds wrong.
    needs_every_row: bool = False
    is_table_gone: bool = False


class CopyCheck:
    """Checks the tables of one run over one connection, which it opens when first needed."""

    def __init__(self, context: RunContext, jobs: Sequence[Job]) -> None:
        self._context, self._jobs = context, jobs

    def close(self) -> None:
        """End the connection, if there is one."""
        if database := vars(self).get("_database"):
            database.close()

    def mend(self, job: TableJob, ledger: LedgerView, session: LedgerSession) -> Damage | None:
        """Look at each table that a job loads. If one is damaged, mark what the read must send."""
        if not self._context.settings.check_copy:
            return None
        try:
            found = (self._damage_in(job, session, stream) for stream in job.spec.maps)
            damage = next(filter(None, found), None)
        except (TableError, SettingsError) as error:
            logger.warning("%s: `check_copy` is passing over it: %s", job.name, error)
            return None
        if damage is None:
            return None
        logger.warning(
            "%s: %s, so this run mends it. If every run says so, `check_copy` is looking at "
            "another copy: correct `copy_url` and `copy_schema`.",
            job.name,
            damage.reason,
        )
        needs_every_row = damage.needs_every_row
        if not (damage.is_table_gone or ledger.status is LedgerStatus.NONE):
            try:
                self.mark_wrong_keys(job, ledger, session)
            except TableError as error:
                logger.warning("%s: %s", job.name, error)
                needs_every_row = True
        if needs_every_row:
            session.mark_all_for_resend()
        return damage

    def can_find_departed_rows(self, job: TableJob, ledger: LedgerView) -> bool:
        """Tell whether the copy can show which of a job's rows the share no longer has."""
        database = self._database
        return database is not None and not self._shared_aliases(job, ledger, database)

    def mark_wrong_keys(self, job: TableJob, ledger: LedgerView, session: LedgerSession) -> None:
        """Compare the copy with the share, and have the read send or delete each wrong key."""
        stats = Stats()
        try:
            with showing_progress(job.name, stats, allow_bar=not is_terminal(sys.stdout)):
                mark = partial(self._mark, job, ledger, session, stats)
                count = rescan_if_moved(self._context, job.spec, mark)
        except (TableError, SettingsError) as error:
            raise TableError(f"`check_copy` could not compare the copy: {error}") from None
        logger.info("%s: `check_copy` has marked %d keys to send or delete.", job.name, count)

    @cached_property
    def _database(self) -> Database | None:
        settings = self._context.settings
        timeout = min(settings.request_timeout_seconds, _LONGEST_WAIT_SECONDS)
        try:
            return connect(settings, timeout_seconds=timeout) if settings.check_copy else None
        except SettingsError as error:
            logger.warning("`check_copy` cannot look at the copy, so it is not checked: %s", error)
            return None

    def _shared_aliases(self, job: TableJob, ledger: LedgerView, database: Database) -> set[str]:
        return shared_aliases(
            job.spec,
            self._jobs,
            database,
            self._context.settings,
            folder_has_other_job=ledger.has_other_job(),
            is_unattended=True,
        )

    def _damage_in(
        self, job: TableJob, session: LedgerSession, stream: MappedStream
    ) -> Damage | None:
        sample = session.sample(stream.alias)
        # A loader need not create a table, or add a column, until it has a row for it.
        has_rows = bool(sample.live_keys.num_rows if sample else job.saved.history.live_rows)
        if not (has_rows or (sample and sample.recent_keys.num_rows)) or not self._database:
            return None
        table = CopyTable(self._database, job.spec, stream, ignored=())
        sent = {old.name for old in job.saved.columns if old.sent and old.alias == stream.alias}
        if has_rows and (damage := _lost_table_or_column(table, sent)):
            return damage
        return _lost_rows(table, sample) if sample else None

    def _mark(
        self,
        job: TableJob,
        ledger: LedgerView,
        session: LedgerSession,
        stats: Stats,
        scan: TableScan,
    ) -> int:
        if (database := self._database) is None:
            return 0
        spec, ignored, count = scan.spec, self._context.settings.ledger_ignores, 0
        shared = self._shared_aliases(job, ledger, database)
        comparisons = [
            Comparison(CopyTable(database, spec, s, ignored), None, is_shared=s.alias in shared)
            for s in spec.maps
        ]
        with compare(scan, comparisons, None, stats):
            for comparison in comparisons:
                alias, wrong = comparison.table.stream.alias, comparison.missing_or_different_keys()
                # The whole read sends the others anyway, unless `start_date` keeps them out.
                marked = session.mark_for_resend(alias, wrong, only_live=True)
                marked += session.mark_for_resend(alias, comparison.extra_keys())
                sample = None if marked else session.sample(alias)
                if sample and _lost_rows(comparison.table, sample):
                    # The share no longer has what the sample missed. Unless the ledger learns
                    # that, every run would compare the copy again.
                    marked = session.mark_for_resend(alias, [sample.live_keys, sample.recent_keys])
                count += marked
        return count


def _lost_table_or_column(table: CopyTable, sent_columns: set[str]) -> Damage | None:
    if not table.exists:
        reason = f"the copy has no table {table.name}"
        return Damage(reason, needs_every_row=True, is_table_gone=True)
    if lost := [name for name in table.missing_columns if name in sent_columns]:
        reason = f"the copy's table {table.name} has lost the column {', '.join(lost)}"
        return Damage(reason, needs_every_row=True)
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
