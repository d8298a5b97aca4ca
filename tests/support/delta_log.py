"""Delta tables written by Spark and Databricks, served by replaying their JSON commits.

share.serve("t", read_snapshot(delta_tables / "table-with-dv-small" / "delta"))
"""

import json
import tarfile
import uuid
from pathlib import Path
from urllib.parse import unquote

import pytest

from tap_atlassian_datalake.demo.snapshot import DataFile, InlineVector, Snapshot, StoredVector
from tests.support import values
from tests.support.rows import in_order

ARCHIVE = Path(__file__).resolve().parents[3] / "shared" / "data" / "delta-tables.tar.gz"
TABLE_NAMES = (
    "basic-decimal-table",
    "data-reader-map",
    "data-reader-partition-values",
    "data-reader-timestamp_ntz",
    "dv-partitioned-with-checkpoint",
    "dv-with-columnmapping",
    "kernel-timestamp-int96",
    "table-with-columnmapping-mode-id",
    "table-with-columnmapping-mode-name",
    "table-with-dv-small",
    "table_with_column_mapping",
    "table_with_edge_timestamps",
    "timestamp-truncation-stats",
)

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
_Z85_UUID_LENGTH = 20


def unpack_tables(folder):
    """Unpack the archive and return the folder of `NAME/delta` and `NAME/expected`, or skip."""
    if not ARCHIVE.exists():
        pytest.skip(f"the Spark- and Databricks-written tables are not at {ARCHIVE}")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder / "delta-tables"


def read_snapshot(root):
    """The newest snapshot of the Delta table in this folder."""
    commits = sorted((root / "_delta_log").glob("*.json"))
    newest, adds = {}, {}
    for commit in commits:
        actions = [json.loads(line) for line in commit.read_bytes().splitlines() if line]
        # A commit that changes a deletion vector removes and adds one path, in either order.
        for action in sorted(actions, key=lambda action: "remove" not in action):
            if "remove" in action:
                adds.pop(action["remove"]["path"], None)
            elif "add" in action:
                adds[action["add"]["path"]] = action["add"]
            else:
                newest |= action
    files = [_data_file(root, add) for add in adds.values()]
    return Snapshot(int(commits[-1].stem), newest["protocol"], newest["metaData"], files)


def expected_rows(table_folder):
    """The authors' answer in `NAME/expected`, as JSON rows in order; None if there is none."""
    schema = json.loads(read_snapshot(table_folder / "delta").metadata["schemaString"])
    paths = list(table_folder.glob("expected/*.parquet"))
    rows = [row for path in paths for row in values.read_parquet(path).to_pylist()]
    return in_order(values.json_value(row, schema) for row in rows) if paths else None


def _data_file(root, add):
    vector = add.get("deletionVector")
    return DataFile(
        id=uuid.uuid5(uuid.NAMESPACE_URL, add["path"]).hex,
        content=root / unquote(add["path"]),
        partition_values=add["partitionValues"],
        stats=add.get("stats"),
        deletion_vector=vector and _deletion_vector(root, vector),
    )


def _deletion_vector(root, descriptor):
    text = descriptor["pathOrInlineDv"]
    counts = descriptor["sizeInBytes"], descriptor["cardinality"]
    if descriptor["storageType"] == "i":
        return InlineVector(text, *counts)
    folder, name = text[:-_Z85_UUID_LENGTH], _z85_uuid(text[-_Z85_UUID_LENGTH:])
    path = root / folder / f"deletion_vector_{name}.bin"
    return StoredVector(name.hex, path, descriptor["offset"], *counts)


def _z85_uuid(text):
    words = (
        sum(_Z85.index(letter) * 85 ** (4 - at) for at, letter in enumerate(text[start:][:5]))
        for start in range(0, len(text), 5)
    )
    return uuid.UUID(bytes=b"".join(word.to_bytes(4, "big") for word in words))
