"""The lines of a metadata or query reply, in the protocol's two formats."""

from collections.abc import Callable
from typing import Any

from tap_atlassian_datalake.demo.snapshot import (
    Content,
    DataFile,
    InlineVector,
    Snapshot,
    StoredVector,
    size_of,
)

Action = dict[str, Any]
Link = Callable[[str, Content], str]
"""Gives the signed URL of an object, from its name and content."""


def table_actions(snapshot: Snapshot, response_format: str) -> list[Action]:
    """Return the protocol and metadata lines with which every reply opens."""
    if response_format == "parquet":
        return [{"protocol": {"minReaderVersion": 1}}, {"metaData": snapshot.metadata}]
    return [
        {"protocol": {"deltaProtocol": snapshot.protocol}},
        {"metaData": {"deltaMetadata": snapshot.metadata}},
    ]


def file_action(file: DataFile, response_format: str, link: Link, expires_ms: int) -> Action:
    """Return the line that lists one file."""
    url = link(f"{file.id}.parquet", file.content)
    listing: Action = {"id": file.id, "expirationTimestamp": expires_ms}
    details: Action = {"partitionValues": file.partition_values, "size": size_of(file.content)}
    if file.stats is not None:
        details["stats"] = file.stats
    if response_format == "parquet":
        # This format spells a null partition value as the empty string.
        details["partitionValues"] = {
            name: value or "" for name, value in file.partition_values.items()
        }
        return {"file": {"url": url, **listing, **details}}

    if vector := file.deletion_vector:
        details["deletionVector"] = _descriptor(vector, link)
        if isinstance(vector, StoredVector):
            listing["deletionVectorFileId"] = vector.id
    add = {"path": url, **details, "modificationTime": 0, "dataChange": True}
    return {"file": {**listing, "deltaSingleAction": {"add": add}}}


def _descriptor(vector: InlineVector | StoredVector, link: Link) -> Action:
    counts = {"sizeInBytes": vector.size, "cardinality": vector.cardinality}
    if isinstance(vector, InlineVector):
        return {"storageType": "i", "pathOrInlineDv": vector.z85, **counts}
    url = link(f"{vector.id}.bin", vector.content)
    return {"storageType": "p", "pathOrInlineDv": url, "offset": vector.offset, **counts}
