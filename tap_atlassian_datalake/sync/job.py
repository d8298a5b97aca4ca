"""The job of each table, which is what a sync and every report start from."""

from dataclasses import dataclass

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.spec import StreamSpec


@dataclass(frozen=True)
class TableJob:
    """A table as the catalog and the stream maps shape it, and what state says of it."""

    name: str
    saved: Bookmark
    spec: StreamSpec


@dataclass(frozen=True)
class FailedTable:
    """A table that cannot be synced as it is described. It fails alone, when its turn comes."""

    name: str
    saved: Bookmark
    error: TableError


@dataclass(frozen=True)
class DepartedTable(FailedTable):
    """A synced table that has left the share. It fails one run, which clears its bookmark."""


Job = TableJob | FailedTable


def runnable(job: Job) -> TableJob:
    """Give the job, or raise the table's failure."""
    if isinstance(job, FailedTable):
        raise job.error
    return job
