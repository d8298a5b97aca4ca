"""Checks that `workspace_ids` name real sites, since a mistyped id would remove a site's rows."""

from collections.abc import Iterable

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
        unmatched -= set(saved.scope.workspace_ids if saved.scope else ())
    with_sites = (spec for spec in tables if spec.roles.workspace)
    while unmatched and (spec := next(with_sites, None)):
        wanted = tuple(sorted(unmatched))
        try:
            unmatched = rescan_if_moved(context, spec, _unmatched, workspace_ids=wanted)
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
    unmatched = set(scan.rules.workspace_ids)
    for sites in scan.read_sites():
        if not (unmatched := unmatched - sites):
            break
    return unmatched
