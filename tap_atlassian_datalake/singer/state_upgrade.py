"""Fills in what state of an older format lacks, so that no other code knows of the formats."""

from collections.abc import Iterator
from dataclasses import replace

from tap_atlassian_datalake.delta.schema import Array, primitive_types
from tap_atlassian_datalake.singer.json_schema import stream_schema
from tap_atlassian_datalake.sync.bookmark import Bookmark, Scope, TargetColumn
from tap_atlassian_datalake.sync.columns import column_types, target_columns
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.scan import list_files
from tap_atlassian_datalake.sync.spec import StreamSpec, column_digest, same_column_digests


def upgraded(
    context: RunContext, spec: StreamSpec, saved: Bookmark, entry: dict[str, object]
) -> Bookmark:
    """Bring a stream's bookmark to the present format. `entry` is that bookmark as state has it."""
    if saved.scope is None:
        return saved
    steps = (_from_format_1, _from_format_2, _from_format_3)
    for step in steps[int(str(entry["state_format"])) - 1 :]:
        saved = step(context, spec, saved, saved.scope or Scope())
    if entry.get("workspace_match") is False and saved.scope:
        # Format 1 put off an activation until the sites were found. A whole read makes up for it.
        saved = replace(saved, scope=replace(saved.scope, workspace_ids=()))
    return saved


def _from_format_1(
    context: RunContext, spec: StreamSpec, saved: Bookmark, scope: Scope
) -> Bookmark:
    """Format 1 has no address, no names of columns, and only the Delta version of a full table."""
    history = saved.history
    if spec.cursor is None:
        listed, _ = list_files(context, spec, None)
        if listed.head.version is not None and listed.head.version == history.delta_version:
            history = replace(history, file_list=listed.file_list)
    columns = tuple(sorted(_columns_by_digest(spec, scope)))
    scope = replace(scope, table_address=spec.address)
    return replace(saved, scope=scope, history=history, columns=columns)


def _from_format_2(_: RunContext, spec: StreamSpec, saved: Bookmark, scope: Scope) -> Bookmark:
    """Format 2 has only a digest of the whole map, so a key that it computes may have changed."""
    is_same_map = scope.stream_map == spec.map_digest
    key_maps = tuple((alias, digest if is_same_map else "") for alias, digest in spec.key_maps)
    order = scope.stream_map_order or spec.map_order
    return replace(saved, scope=replace(scope, key_maps=key_maps, stream_map_order=order))


def _from_format_3(context: RunContext, _: StreamSpec, saved: Bookmark, __: Scope) -> Bookmark:
    """Format 3 made no whole read by default. With no ledger, the first is a week from now."""
    history = saved.history
    if context.settings.full_resync is None and not saved.ledger:
        history = replace(history, whole_read_at=context.started_at)
    return replace(saved, history=history)


def _columns_by_digest(spec: StreamSpec, scope: Scope) -> Iterator[TargetColumn]:
    """Give the columns that were sent, finding the old type of a retyped one by trying each."""
    old_types: dict[str, str] = {}
    gained = set()
    for field in spec.selected:
        if scope.columns.isdisjoint(same_column_digests([field])):
            kinds = (kind for plain in primitive_types() for kind in (plain, Array(plain)))
            olds = (replace(field, type=kind) for kind in kinds)
            if old := next((old for old in olds if column_digest([old]) in scope.columns), None):
                old_types |= dict(column_types(stream_schema([old], ())["properties"]))
            else:
                gained.add(field.name)
    for column in target_columns((), spec.maps):
        if column.name not in gained:
            yield column._replace(type=old_types.get(column.name, column.type))
