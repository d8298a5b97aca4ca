"""One snapshot of a table: its plan, its files, and their rows under that plan's rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from tap_atlassian_datalake.delta.reader import Scan, read_files
from tap_atlassian_datalake.parsing import EARLIEST
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sharing.client import SharingClient
from tap_atlassian_datalake.sharing.links import Links
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sharing.storage import Storage
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.plan import FileChoice, Mode, Plan, choose_files, plan_read
from tap_atlassian_datalake.sync.rows import Admitted, RowRules
from tap_atlassian_datalake.sync.spec import StreamSpec


@dataclass(frozen=True)
class Source:
    """What all the reads of one run share."""

    client: SharingClient
    settings: Settings
    started_at: datetime


@dataclass(frozen=True)
class Snapshot:
    """A planned read, ready to download."""

    spec: StreamSpec
    plan: Plan
    listed_files: int
    files: FileChoice
    rules: RowRules
    storage: Storage
    parallel: int

    def read(
        self, files: Sequence[SharedFile], *, keys_only: bool = False, with_order: bool = False
    ) -> Iterator[tuple[SharedFile, Iterator[Admitted]]]:
        """Yield each file with the rows that the plan admits, the same rows on every call."""
        spec = self.spec
        names = [*self.rules.needed_columns, *(spec.roles.order if with_order else ())]
        if not keys_only:
            names += [field.name for field in spec.selected]
        stamp = next(iter(spec.fields(spec.cursor)), None)
        scan = Scan(spec.fields(*names), stamp, self.plan.lower_bound, narrow=keys_only)
        for file, batches in read_files(self.storage, files, scan, self.parallel):
            yield file, map(self.rules.admit, batches)


def open_snapshot(
    source: Source, spec: StreamSpec, saved: Bookmark, *, most_bytes: int | None = None
) -> Snapshot | Plan:
    """Plan a read and list its files. Gives just the plan if that is to skip the table."""
    settings, now = source.settings, source.started_at
    plan = plan_read(saved, spec, settings, now)
    if plan.mode is Mode.SKIPPED:
        return plan
    listed_from = None
    # The listing may show a newer table than the plan assumed, and that may call for more files.
    while listed_from is None or (plan.lower_bound or EARLIEST) < listed_from:
        listed_from = plan.lower_bound or EARLIEST
        listing = source.client.list_files(spec.table, plan.hint, most_bytes=most_bytes)
        listing.head.require_readable()
        spec = spec.at(listing.head)
        plan = plan_read(saved, spec, settings, now)
    if plan.mode is Mode.SKIPPED:
        return plan
    links = Links(source.client, listing, pinned=spec.cursor is None)
    return Snapshot(
        spec,
        plan,
        len(listing.files),
        choose_files(plan, spec, listing.files),
        RowRules(spec, plan.lower_bound, plan.start.workspace_ids, now),
        Storage(source.client.transport, links),
        settings.max_parallel_downloads,
    )
