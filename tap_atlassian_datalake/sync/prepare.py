"""Decides how a table is read. A sync, `--plan` and `--verify` all take their answer from here.

It has two steps, and neither writes anything. `decide` needs only state and the ledger's status,
so a run decides for every table before it sends a row. `list_snapshot` then lists the files, which
waits for the table's turn: a list can be large, and its links expire.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tap_atlassian_datalake.parsing import EARLIEST
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.files import FileChoice, choose_files
from tap_atlassian_datalake.sync.job import TableJob
from tap_atlassian_datalake.sync.plan import LedgerStatus, Plan, plan_read
from tap_atlassian_datalake.sync.scan import TableScan, list_files, open_scan
from tap_atlassian_datalake.sync.spec import StreamSpec


@dataclass(frozen=True)
class Decision:
    """The plan for a table's next read, with everything that it was made from."""

    context: RunContext
    job: TableJob
    ledger: LedgerStatus
    damage: str | None
    plan: Plan

    def plan_for(self, spec: StreamSpec) -> Plan:
        """Plan the same read for the table as a list of its files shows it."""
        return decide(self.context, replace(self.job, spec=spec), self.ledger, self.damage).plan


@dataclass(frozen=True)
class Snapshot:
    """A table's listed files, and the plan that reads them."""

    plan: Plan
    scan: TableScan
    files: FileChoice
    # The digests of the files that the server listed for the plan's hint.
    hinted: frozenset[str]


def decide(
    context: RunContext, job: TableJob, ledger: LedgerStatus, damage: str | None = None
) -> Decision:
    """Plan a job's next read from its state and its ledger's status."""
    settings, now = context.settings, context.started_at
    plan = plan_read(job.saved, job.spec, settings, now, ledger, damage=damage)
    return Decision(context, job, ledger, damage, plan)


def list_snapshot(
    context: RunContext,
    spec: StreamSpec,
    plan_for: Callable[[StreamSpec], Plan],
    *,
    most_bytes: int | None = None,
) -> Snapshot:
    """List the files that a plan needs. `most_bytes` limits the size of each list.

    Both lists are fetched before any row is read, so that all the rows are of one snapshot.
    """
    plan = plan_for(spec)
    listed_from = plan.hint and plan.hint_bound
    spec, listing = list_files(context, spec, plan.hint, most_bytes)
    hinted, plan = frozenset(file.digest for file in listing.files), plan_for(spec)
    # The new plan may reach further back than the hint did, as for a recreated table.
    if listed_from and (plan.lists_every_file or (plan.lower_bound or EARLIEST) < listed_from):
        spec, listing = list_files(context, spec, None, most_bytes)
        plan = plan_for(spec)
    scan = open_scan(context, spec, listing, plan.lower_bound)
    # The changes come first, so that they reach the target even if the rest fails.
    changes_first = sorted(scan.files, key=lambda file: file.digest not in hinted)
    return Snapshot(plan, scan, choose_files(plan, changes_first, len(scan.listed)), hinted)
