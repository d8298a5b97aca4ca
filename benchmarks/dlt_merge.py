"""Loads the share into PostgreSQL with dlt, using Arrow tables, `merge` and CSV load files.

Its arguments are a profile, a database address and a working folder.
"""

import io
import os
import sys
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq
import requests
from delta_sharing.protocol import DeltaSharingProfile, Table
from delta_sharing.rest_client import DataSharingRestClient

_KEY = ("workspace_id", "envelope_fields_resource_ari_value")


def _issues(profile_path: str) -> Iterator[pa.Table]:
    client = DataSharingRestClient(DeltaSharingProfile.read_from_file(profile_path))
    for file in client.list_files_in_table(Table("issues", "share", "jira")).add_files:
        yield pq.read_table(io.BytesIO(requests.get(file.url, timeout=60).content))


def main(profile_path: str, address: str, folder: str) -> None:
    """Load the table into the schema `copy`."""
    os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": folder}
    import dlt

    pipeline = dlt.pipeline(
        "benchmark", destination=dlt.destinations.postgres(address), dataset_name="copy"
    )
    pipeline.run(
        _issues(profile_path),
        table_name="issues",
        write_disposition="merge",
        primary_key=_KEY,
        loader_file_format="csv",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
