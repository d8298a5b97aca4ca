"""Checks that `workspace_ids` name real sites, since a mistyped id would remove a site's rows."""

from collections.abc import Iterable
from dataclasses import replace

from tap_atlassian_datalake.errors import RunError, SettingsError, TableError, quoted
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.scan import TableScan, rescan_if_moved
from tap_atlassian_datalake.sync.spec import StreamSpec


def require_real_workspaces(
    context: RunContext, bookmarks: Iterable[Bookmark], tables: Iterable[StreamSpec]
) -> None:
    """Fail the run unless some table has a row for each id that no earlier run has found."""
    unmatched, unread = set(context.settings.workspace_ids), ""
    for saved in bookmarks:
        if saved.scope and saved.history.workspace_match:
            unmatched -= set(saved.scope.workspace_ids)
    with_sites = (spec for spec in tables if spec.roles.workspace)
    while unmatched and (spec := next(with_sites, None)):
        settings = replace(
            context.settings, start_date=None, workspace_ids=tuple(sorted(unmatched))
        )
        try:
            unmatched = rescan_if_moved(
                replace(context, settings=settings), replace(spec, key=()), _unmatched
            )
        except TableError as error:
            unread = f"{spec.name} could not be read: {error}"
    if unmatched and unread:
        raise RunError(f"the sites {quoted(sorted(unmatched))} could not be confirmed, as {unread}")
    if unmatched:
        raise SettingsError(
            f"`workspace_ids` {quoted(sorted(unmatched))} match no row of any table, so nothing "
            "was sent or removed. Check them against the share's `workspace_id` column."
        )


def _unmatched(scan: TableScan) -> set[str]:
    unmatched = set(scan.plan.scope.workspace_ids)
    for _, parts in scan.read(scan.files.to_read, keys_only=True):
        for part in parts:
            if not (unmatched := unmatched.difference(part.workspaces)):
                return unmatched
    return unmatched
