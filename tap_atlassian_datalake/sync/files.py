"""Chooses which of the listed files a plan reads. Nothing here does I/O."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tap_atlassian_datalake.delta.partitions import partition_value
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.plan import Mode, Plan
from tap_atlassian_datalake.sync.rows import RowRules
from tap_atlassian_datalake.sync.spec import StreamSpec


@dataclass(frozen=True)
class FileChoice:
    """The listed files that a read must download, and those that it need not."""

    listed: int
    to_read: tuple[SharedFile, ...] = ()
    # State says that their rows have been sent.
    delivered: tuple[SharedFile, ...] = ()
    # The ledger knows their rows from an earlier whole read.
    seen: tuple[SharedFile, ...] = ()

    def reading_again(self, digests: Collection[str]) -> "FileChoice":
        """Download these files after all, after the others."""
        delivered_again, delivered = _split(self.delivered, digests)
        seen_again, seen = _split(self.seen, digests)
        to_read = self.to_read + delivered_again + seen_again
        return replace(self, to_read=to_read, delivered=delivered, seen=seen)

    def skipping(self, digests: Collection[str]) -> "FileChoice":
        """Count these files as seen."""
        seen, to_read = _split(self.to_read, digests)
        also_seen, delivered = _split(self.delivered, digests)
        return replace(self, to_read=to_read, delivered=delivered, seen=seen + also_seen)


def admitted_files(rules: RowRules, files: Sequence[SharedFile]) -> tuple[SharedFile, ...]:
    """Keep the files that may hold a row which the rules admit. A server may ignore the hint."""
    recent = (file for file in files if file.may_hold(rules.lower_bound))
    return tuple(file for file in recent if _may_be_in(rules.workspace_ids, rules.spec, file))


def choose_files(plan: Plan, admitted: Sequence[SharedFile], listed: int) -> FileChoice:
    """Choose the files to read, among those that the plan's rules admit."""
    if plan.mode is Mode.SKIPPED:
        return FileChoice(listed)
    delivered, to_read = _split(admitted, plan.start.delivered.files)
    return FileChoice(listed, to_read, delivered)


def _may_be_in(workspaces: tuple[str, ...], spec: StreamSpec, file: SharedFile) -> bool:
    value = partition_value(file, *spec.fields(spec.roles.workspace)) if workspaces else None
    return value is None or (value.is_valid and str(value.as_py()) in workspaces)


def _split(
    files: Sequence[SharedFile], digests: Collection[str]
) -> tuple[tuple[SharedFile, ...], tuple[SharedFile, ...]]:
    """Give the files that have one of these digests, and the others."""
    named = tuple(file for file in files if file.digest in digests)
    return named, tuple(file for file in files if file.digest not in digests)
