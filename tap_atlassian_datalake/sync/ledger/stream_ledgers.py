"""The ledgers in one stream's folder, as one job or worker sees them."""

from datetime import timedelta
from typing import Any

from tap_atlassian_datalake.parsing import EPOCH
from tap_atlassian_datalake.settings import Worker
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import TableJob
from tap_atlassian_datalake.sync.ledger.entries import EntryEncoder
from tap_atlassian_datalake.sync.ledger.folder import Folder
from tap_atlassian_datalake.sync.ledger.ledger import Ledger
from tap_atlassian_datalake.sync.ledger.segments import Footer
from tap_atlassian_datalake.sync.ledger.siblings import Siblings, of_newest_worker_count


class StreamLedgers:
    """Lists the folder once, and tells this job's ledgers from those of other jobs."""

    def __init__(self, context: RunContext, job: TableJob, worker: Worker) -> None:
        spec, settings = job.spec, context.settings
        self.context, self.job, self.worker = context, job, worker
        self.now = (context.started_at - EPOCH) // timedelta(milliseconds=1)
        self.encoders = {stream.alias: EntryEncoder(spec, stream, settings) for stream in spec.maps}
        self._folder = Folder(str(settings.ledger_path), spec.name, settings.copy_url)
        self.in_folder = Ledger.all_in(self._folder, worker, self.now)
        start_date = settings.start_date if spec.cursor else None
        self.start_date = start_date.isoformat(timespec="microseconds") if start_date else None
        # The job's scope may have changed since its state was saved. Both count as its own.
        named = {position.partition("/")[0] for position in job.saved.ledger}
        self._earlier_scopes = {
            ledger.readable_footer.scope for ledger in self.in_folder if ledger.name in named
        }

    def siblings(self, alias: str, ledger: Ledger) -> Siblings:
        """Give the other ledgers of an alias."""
        return Siblings(ledger, self.in_folder, self._own_scopes(alias))

    def usable(self, alias: str) -> list[Ledger]:
        """Give the undamaged ledgers of an alias that may be this job's."""
        family, scopes = self.encoders[alias].family, self._own_scopes(alias)
        usable = (led for led in self.in_folder if led.family == family and led.is_usable)
        return [ledger for ledger in usable if ledger.footer.scope in scopes]

    def of_other_scopes(self, alias: str) -> list[Ledger]:
        """Give an alias's ledgers for other sites, another filter or another share."""
        family, scopes = self.encoders[alias].family, self._own_scopes(alias)
        same_family = (ledger for ledger in self.in_folder if ledger.family == family)
        return [ledger for ledger in same_family if ledger.readable_footer.scope not in scopes]

    def last_worker_count(self) -> int:
        """Count the workers that shared the table when it was last loaded."""
        usable = [ledger for alias in self.encoders for ledger in self.usable(alias)]
        return max((ledger.worker.of for ledger in of_newest_worker_count(usable)), default=1)

    def create(self, alias: str, worker: Worker, first_read: dict[str, Any] | None) -> Ledger:
        """Store a new ledger. `first_read` is given if that read sends every row."""
        encoder = self.encoders[alias]
        footer = Footer(scope=encoder.scope, first_read=first_read)
        return Ledger.create(self._folder, encoder.family, worker, footer, self.now)

    def _own_scopes(self, alias: str) -> set[str | None]:
        # A ledger whose scope is not known is taken for this job's.
        return {self.encoders[alias].scope, *self._earlier_scopes, None}


def position_of(ledger: Ledger) -> str:
    """Give what state holds for a ledger whose every write is committed."""
    return f"{ledger.name}/{ledger.last_sequence}"
