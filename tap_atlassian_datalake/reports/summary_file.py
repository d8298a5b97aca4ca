"""Writes a run's outcome to `summary_path` as JSON. The file is replaced atomically."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tap_atlassian_datalake import permissions
from tap_atlassian_datalake.errors import OutputError, quoted
from tap_atlassian_datalake.reports.report import Report
from tap_atlassian_datalake.reports.run_log import RunLog, cause_of

logger = logging.getLogger(__name__)


@contextmanager
def writing_summary(path: str | None, log: RunLog, *, only_failure: bool = False) -> Iterator[None]:
    """Write the summary when the block ends, even if it raises.

    With `only_failure`, nothing is written if the block succeeds.
    """
    if path is None:
        yield
        return
    # Find out now whether the path can be written, before any rows are sent.
    with _staged(path):
        pass
    try:
        yield
    except BaseException as ending:
        try:
            _write(path, log, ending)
        except OutputError as error:
            logger.error("%s", error)  # noqa: TRY400 - the run's own failure is the one to raise
        raise
    if not only_failure:
        _write(path, log, None)


def _write(path: str, log: RunLog, ending: BaseException | None) -> None:
    details = {
        "run_id": log.run_id,
        "previous_run_id": log.previous_run_id,
        "started_at": log.started_at,
        "finished_at": log.clock(),
    }
    report = Report(log.rows(ending), error=cause_of(ending) if ending else None, details=details)
    with _staged(path) as (draft, file):
        draft.write_text(f"{report.as_json()}\n", encoding="utf-8")
        draft.chmod(permissions.file_mode(file.parent))
        draft.replace(file)


@contextmanager
def _staged(path: str) -> Iterator[tuple[Path, Path]]:
    """Yield a temporary path to write, and the summary's path to rename it to.

    The temporary path is in the summary's folder, as a rename is atomic only on one file system.
    """
    try:
        file = Path(os.path.realpath(path))
        if file.exists() and not file.is_file():
            raise OSError("it is not a regular file")  # noqa: TRY301
        permissions.make_folder(file.parent)
        with TemporaryDirectory(dir=file.parent, prefix=".") as folder:
            yield Path(folder, file.name), file
    except (OSError, ValueError) as error:
        raise OutputError(
            f"cannot write `summary_path` {quoted(path)}: "
            f"{getattr(error, 'strerror', None) or error}. Name a file in a writable folder."
        ) from None
