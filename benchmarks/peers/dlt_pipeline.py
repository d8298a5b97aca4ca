"""Loads the share with dlt: by `replace` at first and `merge` after that, in Parquet files."""

import os
import sys
from collections.abc import Iterator

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.peers import KEY, STAMP, TOMBSTONE, download


def main(profile_path: str, destination: str, folder: str, run: str) -> None:
    """Load the table into the schema `copy`."""
    os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": folder}
    import dlt

    if destination.startswith("postgresql:"):
        database = dlt.destinations.postgres(destination)
    else:
        options = {"autoinstall_known_extensions": False}
        credentials = dlt.destinations.impl.duckdb.configuration.DuckDbCredentials
        database = dlt.destinations.duckdb(credentials(destination, global_config=options))
    pipeline = dlt.pipeline("benchmark", destination=database, dataset_name="copy")
    paths = download(profile_path, folder)

    def sql(statement: str) -> list[tuple[object, ...]]:
        with pipeline.sql_client() as client:
            return client.execute_sql(statement)

    def whole_files() -> Iterator[object]:
        """Have dlt load the files as they are, so that it decodes and writes none."""
        for path in paths:
            yield dlt.mark.with_file_import(
                path, "parquet", hints=pq.read_schema(path).empty_table()
            )

    options = {"table_name": "issues", "primary_key": KEY, "loader_file_format": "parquet"}
    if run == "first":
        pipeline.run(whole_files(), write_disposition="replace", **options)
        sql(f"DELETE FROM issues WHERE {TOMBSTONE}")
    else:
        ((stamp,),) = sql(f"SELECT max({STAMP}) FROM issues")
        changes = pq.read_table(paths, filters=pc.field(STAMP) > stamp)
        columns = {TOMBSTONE: {"hard_delete": True}}
        pipeline.run([changes], write_disposition="merge", columns=columns, **options)


if __name__ == "__main__":
    main(*sys.argv[1:])
