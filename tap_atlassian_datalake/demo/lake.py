"""A sample table at one moment, laid out in Parquet files."""

import hashlib
import uuid
import zlib
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa

from tap_atlassian_datalake.demo import envelope
from tap_atlassian_datalake.demo.entities import Change, Entity, SampleTable
from tap_atlassian_datalake.demo.envelope import STAMP, WORKSPACE_ID
from tap_atlassian_datalake.demo.parquet import parquet_bytes, statistics
from tap_atlassian_datalake.demo.site import FOUNDED, TOMBSTONE_LIFE
from tap_atlassian_datalake.demo.snapshot import (
    DataFile,
    Snapshot,
    metadata_action,
    protocol_action,
    struct_type,
)

_Row = Mapping[str, Any]

# Raise this when a release changes the sample's past. The tables then get new ids, so a tap that
# copied the earlier sample reads them whole.
_EDITION = 2
_FILE_SPAN = timedelta(days=14)
_ARROW_TYPES = {
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "double": pa.float64(),
    "long": pa.int64(),
    "string": pa.string(),
    "timestamp": pa.timestamp("us", "UTC"),
}


def snapshot_at(table: SampleTable, moment: datetime) -> Snapshot:
    """Return the table with every change up to this moment. Its version counts minutes."""
    last_change = FOUNDED - timedelta(minutes=1)
    groups: dict[tuple[str | None, object], list[_Row]] = defaultdict(list)
    for entity in table.entities(moment):
        past = [change for change in entity.changes if change.at <= moment]
        if not past:
            continue
        changed_at, row = _current_row(table, entity, past, moment)
        last_change = max(last_change, changed_at)
        if row is not None:
            partition = entity.workspace_id if table.partitioned else None
            # A reader goes back to a file that has changed, so a busy row has one to itself.
            neighbours = entity.ari if entity.busy else (changed_at - FOUNDED) // _FILE_SPAN
            groups[partition, neighbours].append(row)

    columns = {**table.columns, **(envelope.METADATA_COLUMNS if table.has_metadata_columns else {})}
    partition_columns = [WORKSPACE_ID] if table.partitioned else []
    stored = pa.schema(
        (name, _ARROW_TYPES[kind])
        for name, kind in columns.items()
        if name not in partition_columns
    )
    table_id = uuid.uuid5(uuid.NAMESPACE_URL, f"https://example.com/{_EDITION}/{table.name}")
    return Snapshot(
        version=(last_change - FOUNDED) // timedelta(minutes=1) + 1,
        protocol=protocol_action(),
        metadata=metadata_action(str(table_id), struct_type(columns), partition_columns),
        files=[
            _data_file(rows, stored, dict.fromkeys(partition_columns, partition))
            for (partition, _), rows in groups.items()
        ],
    )


def _current_row(
    table: SampleTable, entity: Entity, past: list[Change], moment: datetime
) -> tuple[datetime, _Row | None]:
    """Return when the entity's row last changed or left the table, and the row if it is there."""
    change = past[-1]
    if not table.has_metadata_columns:
        return change.at, change.content
    version = entity.first_version + len(past) - 1
    # The lake takes a fraction of a second to stamp an event.
    delay = timedelta(microseconds=zlib.crc32(f"{entity.ari}@{version}".encode()) % 1_000_000)
    metadata = entity.ari, entity.workspace_id, change.at + delay, version, entity.generation
    if change.content is not None:
        return change.at, {**change.content, **envelope.live_row(*metadata)}
    if (expiry := change.at + TOMBSTONE_LIFE) <= moment:
        return expiry, None
    return change.at, envelope.tombstone_row(*metadata)


def _data_file(
    rows: list[_Row], schema: pa.Schema, partition_values: Mapping[str, str | None]
) -> DataFile:
    table = pa.Table.from_pylist(rows, schema)
    content = parquet_bytes(table)
    return DataFile(
        id=hashlib.sha256(repr(partition_values).encode() + content).hexdigest()[:32],
        content=content,
        partition_values=partition_values,
        stats=statistics(table, [STAMP] if STAMP in schema.names else []),
    )
