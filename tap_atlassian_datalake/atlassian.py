"""The names and rules that Atlassian documents for its shares. A sync relies on no others."""

from collections.abc import Iterable
from dataclasses import dataclass

CURSOR = "row_refreshed_at"
WORKSPACE = "workspace_id"
ENVELOPE_PREFIX = "envelope_fields_"
RESOURCE = "envelope_fields_resource_ari_value"
TOMBSTONE_FLAG = "envelope_fields_is_tombstone"
TOMBSTONE_DAYS = 37
# The columns that decide which version of a row is newest, compared from left to right.
ROW_ORDER = ("envelope_fields_generation_counter", "envelope_fields_version", CURSOR)
# They tell when and where Atlassian stored a row, and change while its content does not.
BOOKKEEPING_COLUMNS = (
    CURSOR,
    "row_refreshed_at_day",
    "row_refreshed_at_hour",
    "dbsql_merge_at",
    "ir_refreshed_at",
    "envelope_fields_tracing_source",
    "shard_id",
)

# A materialized view, rebuilt whole every three to six hours. It cannot be read incrementally.
ENHANCED_TABLE = "jira_issue_enhanced_table"

# Keys for tables that lack the RESOURCE column. They are a last resort: tombstones drop them.
_BUSINESS_KEYS = {
    ENHANCED_TABLE: "issue_id",
    "asset_object": "object_id",
    "atlassian_account": "account_id",
    "atlassian_group": "group_id",
    "jira_project": "project_id",
}


@dataclass(frozen=True)
class Roles:
    """The columns of one table that the tap treats specially, named as that table spells them."""

    key: tuple[str, ...]
    stamp: str | None
    workspace: str | None
    tombstone_flag: str | None
    order: tuple[str, ...]


def find_roles(table: str, columns: Iterable[str]) -> Roles:
    """Find the key and the other special columns among a table's columns.

    This goes by the table's real columns, because Atlassian's pages disagree on which it has.
    """
    spelling = {column.lower(): column for column in columns}

    def present(*names: str) -> tuple[str, ...]:
        return tuple(spelling[name] for name in names if name in spelling)

    identity = RESOURCE if RESOURCE in spelling else _BUSINESS_KEYS.get(table.lower(), RESOURCE)
    return Roles(
        key=present(WORKSPACE, identity) if identity in spelling else (),
        stamp=spelling.get(CURSOR),
        workspace=spelling.get(WORKSPACE),
        tombstone_flag=spelling.get(TOMBSTONE_FLAG),
        order=present(*ROW_ORDER),
    )
