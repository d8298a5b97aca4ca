"""Estimates the temporary disk that `--audit` or `--verify` needs, and stops if it is not there."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial

from tap_atlassian_datalake.delta.reader import READ_AHEAD_BYTES
from tap_atlassian_datalake.errors import OutputError, TableError
from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.sharing.protocol import total_rows
from tap_atlassian_datalake.sharing.read_ahead import ReadAhead
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import Job, TableJob
from tap_atlassian_datalake.sync.spec import StreamSpec

logger = logging.getLogger(__name__)


def require_temporary_disk(
    jobs: Sequence[Job], context: RunContext, bytes_per_row: Callable[[StreamSpec], int]
) -> None:
    """Log what the largest table needs, as each frees its disk before the next begins."""
    specs = [job.spec for job in jobs if isinstance(job, TableJob)]
    estimate = partial(_estimate, context, bytes_per_row)
    with ReadAhead(estimate, specs, context.settings.max_parallel_downloads) as estimates:
        needed, stream = max(
            ((size.result(), spec.name) for spec, size in estimates), default=(0, "")
        )
    folder = tempfile.gettempdir()
    free = shutil.disk_usage(folder).free
    summary = (
        f"{stream} needs about {layout.size(needed)} of temporary disk, "
        f"and {folder} has {layout.size(free)} free"
    )
    if needed > free:
        raise OutputError(f"{summary}. Set TMPDIR to a larger folder, or select fewer streams.")
    if needed:
        logger.info("The largest table: %s.", summary)


def _estimate(
    context: RunContext, bytes_per_row: Callable[[StreamSpec], int], spec: StreamSpec
) -> int:
    try:
        files = context.client.list_files(spec.table, None).files
    except TableError:
        # The report lists the table again when its turn comes, and gives the error then.
        return 0
    if total_rows(files) is None:
        logger.warning(
            "%s has files with no row count, so it needs more temporary disk than is estimated.",
            spec.name,
        )
    rows = sum(file.undeleted_rows or 0 for file in files)
    sizes = [file.size for file in files]
    downloads = min(sum(sizes), max([READ_AHEAD_BYTES, *sizes]))
    return rows * bytes_per_row(spec) + downloads
