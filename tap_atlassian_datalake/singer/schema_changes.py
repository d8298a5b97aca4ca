"""Compares a table's SCHEMA and key with what the target was sent before."""

import logging

from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sync.bookmark import Bookmark, Scope
from tap_atlassian_datalake.sync.columns import target_columns
from tap_atlassian_datalake.sync.job import FailedTable, Job
from tap_atlassian_datalake.sync.spec import StreamSpec

logger = logging.getLogger(__name__)


def checked_schema(job: Job, on_type_change: str) -> Job:
    """Fail a table in which a type changed, and name what the target is left with."""
    if isinstance(job, FailedTable):
        return job
    spec, saved = job.spec, job.saved
    before = saved.columns
    now = {(new.alias, new.name): new for new in target_columns(before, spec.maps)}
    changes = [
        f"`{old.name}` of {old.alias} from {old.type} to {new.type}"
        for old in before
        if (new := now[old.alias, old.name]).type != old.type
    ]
    if changes:
        problem = (
            f"a type changed: {', '.join(changes)}. A target keeps the old type, and may round or "
            "refuse the new values, even under --full-refresh"
        )
        if on_type_change == "fail":
            error = TableError(
                f"{problem}. Drop the table in the target and then run with --full-refresh, or "
                "alter the column there and run once with `on_type_change` set to `warn`."
            )
            return FailedTable(job.name, saved, error)
        logger.warning("%s: %s (`on_type_change` is `warn`).", spec.name, problem)
    spellings = {(new.alias, new.name.lower()): new.name for new in now.values() if new.sent}
    for old in before:
        name = spellings.get((old.alias, old.name.lower()))
        if name and old.sent and not now[old.alias, old.name].sent:
            logger.warning(
                "%s: `%s` is now sent as `%s`. If the target keeps the two apart, as PostgreSQL "
                "does, drop the old column, whose values cannot be erased.",
                old.alias,
                old.name,
                name,
            )
    aliases = {stream.alias for stream in spec.maps}
    for alias in sorted({old.alias for old in before if old.sent} - aliases):
        logger.warning(
            "%s: no longer sending the table %s. Its rows stay in the target until you drop it.",
            spec.name,
            alias,
        )
    return job


def checked_keys(job: Job, settings: Settings) -> Job:
    """Fail a table whose rows get new keys, if the target would keep them under the old too."""
    if isinstance(job, FailedTable) or job.saved.scope is None or settings.target_overwrites:
        return job
    if (old := job.saved.scope.key) != (new := job.spec.target_key):
        error = TableError(
            f"the key changed from {list(old)} to {list(new)}, and a target keeps the old key. "
            "Drop the table in the target, and then run with --full-refresh."
        )
        return FailedTable(job.name, job.saved, error)
    if not _has_new_key_values(job.spec, job.saved, job.saved.scope):
        return job
    if not (settings.start_date and job.spec.cursor):
        return job
    error = TableError(
        "its stream map now computes the key otherwise, and under `start_date` the older rows "
        "would not be sent again in place of those under their old keys. Drop the table in the "
        "target, and then run with --full-refresh."
    )
    return FailedTable(job.name, job.saved, error)


def _has_new_key_values(spec: StreamSpec, saved: Bookmark, scope: Scope) -> bool:
    old, new = dict(scope.key_maps), dict(spec.key_maps)
    loaded = {column.alias for column in saved.columns if column.sent}
    return any(old.get(s.alias) != new.get(s.alias) for s in spec.maps if s.alias in loaded)
