"""The metadata columns that Atlassian puts around the content of a row."""

from datetime import datetime
from typing import Any

ARI = "envelope_fields_resource_ari_value"
GENERATION = "envelope_fields_generation_counter"
STAMP = "row_refreshed_at"
TOMBSTONE = "envelope_fields_is_tombstone"
VERSION = "envelope_fields_version"
WORKSPACE_ID = "workspace_id"

METADATA_COLUMNS = {
    ARI: "string",
    VERSION: "long",
    GENERATION: "long",
    "envelope_fields_workspace_id_value": "string",
    TOMBSTONE: "boolean",
    "envelope_fields_tracing_source": "string",
    WORKSPACE_ID: "string",
    "shard_id": "string",
    STAMP: "timestamp",
    "row_refreshed_at_day": "date",
    "row_refreshed_at_hour": "string",
    "dbsql_merge_at": "timestamp",
    "ir_refreshed_at": "timestamp",
}


def tombstone_row(
    ari: str, workspace_id: str | None, stamp: datetime | None, version: int, generation: int
) -> dict[str, Any]:
    """Return a deleted entity's row: only the columns that Atlassian says outlive deletion."""
    return {
        ARI: ari,
        VERSION: version,
        GENERATION: generation,
        "envelope_fields_workspace_id_value": workspace_id,
        TOMBSTONE: True,
        WORKSPACE_ID: workspace_id,
        "shard_id": "shard-1",
        STAMP: stamp,
        "row_refreshed_at_day": stamp and stamp.date(),
    }


def live_row(
    ari: str, workspace_id: str | None, stamp: datetime | None, version: int, generation: int
) -> dict[str, Any]:
    """Return the metadata columns of a live entity's row."""
    return tombstone_row(ari, workspace_id, stamp, version, generation) | {
        TOMBSTONE: False,
        "envelope_fields_tracing_source": "replication",
        "row_refreshed_at_hour": stamp and f"{stamp.hour:02}",
        "dbsql_merge_at": stamp,
        "ir_refreshed_at": stamp,
    }
