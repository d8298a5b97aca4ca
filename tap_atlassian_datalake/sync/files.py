"""Chooses which of the listed files a plan reads. Nothing here does I/O."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from tap_atlassian_datalake.delta.partitions import partition_value
from tap_atlassian_datalake.sharing.protocol import SharedFile
from tap_atlassian_datalake.sync.plan import Mode, Plan
from tap_atlassian_datalake.sync.spec import StreamSpec


@dataclass(frozen=True)
class FileChoice:
    """The listed files that a read must download, and those that an earlier run has delivered."""

    listed: int
    to_read: tuple[SharedFile, ...] = ()
    delivered: tuple[SharedFile, ...] = ()

    def reading_again(self, digests: Collection[str]) -> "FileChoice":
        """Stop counting these files as delivered."""
        again = tuple(file for file in self.delivered if file.digest in digests)
        rest = tuple(file for file in self.delivered if file.digest not in digests)
        return replace(self, to_read=again + self.to_read, delivered=rest)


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
