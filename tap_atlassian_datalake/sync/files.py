"""Chooses which of the listed files a plan reads. Nothing here does I/O."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tap_atlassian_datalake.delta.partitions import partition_value
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.plan import Mode, Plan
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
        """Stop counting these files as delivered."""
        again, rest = _split(self.delivered, digests)
        return replace(self, to_read=again + self.to_read, delivered=rest)

    def skipping(self, digests: Collection[str]) -> "FileChoice":
        """Count these files as seen."""
        seen, rest = _split(self.to_read, digests)
        return replace(self, to_read=rest, seen=seen)

    def not_skipping(self, digests: Collection[str]) -> "FileChoice":
        """Read these seen files after all, after the others."""
        again, rest = _split(self.seen, digests)
        return replace(self, to_read=self.to_read + again, seen=rest)


def choose_files(plan: Plan, spec: StreamSpec, files: Sequence[SharedFile]) -> FileChoice:
    """Choose the files to read. A server may ignore the hint, so statistics are checked too."""
    if plan.mode is Mode.SKIPPED:
        return FileChoice(len(files))
    recent = [file for file in files if file.may_hold(plan.lower_bound)]
    wanted = [file for file in recent if _may_be_in(plan.scope.workspace_ids, spec, file)]
    delivered = plan.start.delivered.files
    return FileChoice(
        len(files),
        tuple(file for file in wanted if file.digest not in delivered),
        tuple(file for file in wanted if file.digest in delivered),
    )


def _may_be_in(workspaces: tuple[str, ...], spec: StreamSpec, file: SharedFile) -> bool:
    value = partition_value(file, *spec.fields(spec.roles.workspace)) if workspaces else None
    return value is None or (value.is_valid and str(value.as_py()) in workspaces)


def _split(
    files: Sequence[SharedFile], digests: Collection[str]
) -> tuple[tuple[SharedFile, ...], tuple[SharedFile, ...]]:
    """Give the files that have one of these digests, and the others."""
    named = tuple(file for file in files if file.digest in digests)
    return named, tuple(file for file in files if file.digest not in digests)
