"""Work around what bqemulator 1.4.0 lacks for target-bigquery's load jobs and MERGE.

With EMULATOR_REFUSES_LOADS set, every load job fails, and takes a while to, as a real one does.
"""

import gzip
import io
import json
import os
import re
import time
from types import SimpleNamespace


def patch(_):
    from google.cloud.bigquery import Client

    original_query, original_load = Client.query, Client.load_table_from_file
    original_update, original_sleep = Client.update_table, time.sleep

    def query(self, sql, *arguments, **options):
        """The emulator cannot parse `UPDATE SET target.x = ...`."""
        sql = re.sub(r"UPDATE SET .*? WHEN NOT", lambda m: m[0].replace("target.`", "`"), sql)
        return original_query(self, sql, *arguments, **options)

    def load(self, file, *arguments, **options):
        """The emulator loads a gzipped upload as no rows, and reports success."""
        rows = gzip.decompress(file.read())
        arrays = [field.name for field in options["job_config"].schema if field.mode == "REPEATED"]
        # BigQuery refuses a null in a REPEATED column, and the emulator does not.
        has_null_item = any(
            None in (row.get(name) or ())
            for row in map(json.loads, rows.splitlines())
            for name in arrays
        )
        if has_null_item or os.environ.get("EMULATOR_REFUSES_LOADS"):
            return SimpleNamespace(result=fail)
        return original_load(self, io.BytesIO(rows), *arguments, **options)

    def fail():
        original_sleep(2)
        raise RuntimeError("The test refuses this load job.")

    def update_table(self, table, fields, **options):
        """The emulator adds a new column to the metadata, and not to the table."""
        existing = {field.name for field in self.get_table(table).schema}
        for field in table.schema:
            if field.name not in existing:
                column = f"`{field.name}` {field.field_type}"
                self.query(f"ALTER TABLE `{table.reference}` ADD COLUMN {column}").result()
        table._properties.pop("etag", None)  # noqa: SLF001
        return original_update(self, table, fields, **options)

    Client.query, Client.load_table_from_file, Client.update_table = query, load, update_table
    # The loader waits seconds for each table, until the real BigQuery is consistent.
    time.sleep = lambda seconds: original_sleep(min(seconds, 0.2))
