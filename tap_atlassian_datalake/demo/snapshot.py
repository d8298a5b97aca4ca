"""What the server shares: one version of a Delta table, as plain values."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

Content = bytes | Path
"""A stored object: its bytes, or a file on disk that is streamed when asked for."""


def size_of(content: Content) -> int:
    """Return the length of a stored object in bytes."""
    return content.stat().st_size if isinstance(content, Path) else len(content)


class TableName(NamedTuple):
    """Where a table is listed."""

    share: str
    schema: str
    table: str


@dataclass(frozen=True)
class InlineVector:
    """A deletion vector that travels in the file list."""

    z85: str
    size: int
    cardinality: int


@dataclass(frozen=True)
class StoredVector:
    """A deletion vector at an offset in an object of its own."""

    id: str
    content: Content = field(repr=False)
    offset: int
    size: int
    cardinality: int


@dataclass(frozen=True)
class DataFile:
    """One Parquet file. Partition values and statistics use physical column names."""

    id: str
    content: Content = field(repr=False)
    partition_values: Mapping[str, str | None] = field(default_factory=dict)
    stats: str | None = None
    deletion_vector: InlineVector | StoredVector | None = None


@dataclass(frozen=True)
class Snapshot:
    """A table at one version. `protocol` and `metadata` are Delta's actions of those names."""

    version: int
    protocol: Mapping[str, Any]
    metadata: Mapping[str, Any]
    files: Sequence[DataFile]

    @property
    def reader_features(self) -> frozenset[str]:
        """The features, in lower case, that a client must declare to read the table."""
        features = {name.lower() for name in self.protocol.get("readerFeatures", ())}
        # Reader version 2 implies column mapping without listing it.
        if self.metadata["configuration"].get("delta.columnMapping.mode", "none") != "none":
            features.add("columnmapping")
        return frozenset(features)


def protocol_action(reader_features: Iterable[str] = ()) -> dict[str, Any]:
    """Return the lowest Delta protocol that has these features."""
    features = sorted(reader_features)
    if not features:
        return {"minReaderVersion": 1, "minWriterVersion": 2}
    return {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": features,
        "writerFeatures": features,
    }


def metadata_action(
    table_id: str,
    schema: Mapping[str, Any],
    partition_columns: Sequence[str] = (),
    configuration: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Return Delta's description of a table."""
    return {
        "id": table_id,
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(schema),
        "partitionColumns": list(partition_columns),
        "configuration": dict(configuration or {}),
    }


def struct_type(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Return the Delta struct, or table schema, with these names and types, all nullable."""
    return {
        "type": "struct",
        "fields": [
            {"name": name, "type": delta_type, "nullable": True, "metadata": {}}
            for name, delta_type in columns.items()
        ],
    }
