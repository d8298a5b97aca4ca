"""Compares a table's SCHEMA and key with what the target was sent before."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from tap_atlassian_datalake.delta.schema import Array, primitive_types
from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.singer.json_schema import stream_schema
from tap_atlassian_datalake.sync.bookmark import Bookmark, TargetColumn
from tap_atlassian_datalake.sync.columns import column_types, target_columns
from tap_atlassian_datalake.sync.job import FailedTable, Job
from tap_atlassian_datalake.sync.plan import uses_ledger
from tap_atlassian_datalake.sync.spec import StreamSpec, column_digest

logger = logging.getLogger(__name__)


def checked_schema(job: Job, on_type_change: str) -> Job:
    """Fail a table in which a type changed, and name what is no longer sent."""
    if isinstance(job, FailedTable):
        return job
    spec, saved = job.spec, job.saved
    before = saved.columns or tuple(_retyped_since_format_1(spec, saved))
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
    aliases = {stream.alias for stream in spec.maps}
    left = [old for old in before if old.sent and not now[old.alias, old.name].sent]
    for alias in sorted({old.alias for old in left}):
        names = ", ".join(f"`{old.name}`" for old in left if old.alias == alias)
        logger.warning(
            "%s: no longer sending %s. The old values stay in the target until you drop them.",
            spec.name,
            f"{names} to {alias}" if alias in aliases else f"the table {alias}",
        )
    return job


def checked_keys(job: Job, settings: Settings) -> Job:
    """Fail a table whose map gives rows new keys, if nothing could remove them under the old."""
    if isinstance(job, FailedTable) or not _has_new_key_values(job.spec, job.saved):
        return job
    has_start_date = settings.start_date and job.spec.cursor
    can_remove = settings.emit_activate_version_messages or uses_ledger(job.spec, settings)
    if settings.target_overwrites or (can_remove and not has_start_date):
        return job
    obstacle = "under `start_date`" if can_remove else "with no ledger and no activation"
    error = TableError(
        f"its stream map now computes the key otherwise, and {obstacle} the rows would also stay "
        "in the target under their old keys. Drop the table in the target, and then run with "
        "--full-refresh."
    )
    return FailedTable(job.name, job.saved, error)


def _has_new_key_values(spec: StreamSpec, saved: Bookmark) -> bool:
    if saved.scope is None:
        return False
    if saved.scope.key_maps is None:
        # Older state has only the digest of the whole map.
        return bool(spec.key_maps) and saved.scope.stream_map != spec.map_digest
    old, new = dict(saved.scope.key_maps), dict(spec.key_maps)
    loaded = {column.alias for column in saved.columns if column.sent}
    return any(old.get(s.alias) != new.get(s.alias) for s in spec.maps if s.alias in loaded)


def _retyped_since_format_1(spec: StreamSpec, saved: Bookmark) -> Iterator[TargetColumn]:
    """Find retyped columns by trying each type, as state of format 1 has only their digests."""
    if saved.scope is None:
        return
    for field in spec.selected:
        if column_digest([field]) in saved.scope.columns:
            continue
        kinds = (kind for plain in primitive_types() for kind in (plain, Array(plain)))
        for old in (replace(field, type=kind) for kind in kinds):
            if column_digest([old]) in saved.scope.columns:
                _, kind = next(column_types(stream_schema([old], ())["properties"]))
                streams = (s for s in spec.maps if field.name in s.schema["properties"])
                yield from (TargetColumn(s.alias, field.name, kind, sent=True) for s in streams)
