"""Says when a table of the copy may hold another job's rows, which must not be taken for extra."""

from collections import Counter
from collections.abc import Sequence

from tap_atlassian_datalake.copy.database import Database
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sync.job import Job, TableJob
from tap_atlassian_datalake.sync.spec import StreamSpec


def shared_aliases(  # noqa: PLR0913
    spec: StreamSpec,
    jobs: Sequence[Job],
    database: Database,
    settings: Settings,
    *,
    folder_has_other_job: bool,
    is_unattended: bool,
) -> set[str]:
    """Name the aliases of a stream whose table another stream or job loads too.

    A job that takes only some sites or rows may have a partner with a ledger folder of its own.
    `check_copy` deletes with nobody looking, so it `is_unattended` and allows for that as well.
    """
    takes_part = bool((spec.roles.workspace and settings.workspace_ids) or spec.filters)
    has_other_job = folder_has_other_job or (is_unattended and takes_part)
    # Activation removes the rows of any other job, so with it on there is none.
    if has_other_job and not settings.emit_activate_version_messages:
        return {stream.alias for stream in spec.maps}
    streams = (stream for job in jobs if isinstance(job, TableJob) for stream in job.spec.maps)
    loads = Counter(database.table_for(stream.alias) for stream in streams)
    return {stream.alias for stream in spec.maps if loads[database.table_for(stream.alias)] > 1}
