"""The loader's Singer target and its sink."""

from functools import cached_property
from pathlib import Path
from typing import Any, cast

import duckdb
import pyarrow as pa
from singer_sdk import typing as th
from singer_sdk.helpers.capabilities import PluginCapabilities, TargetCapabilities

from tap_atlassian_datalake.targets.duckdb.columns import from_records, sql_type
from tap_atlassian_datalake.targets.duckdb.errors import explain
from tap_atlassian_datalake.targets.duckdb.table import Table
from tap_atlassian_datalake.targets.errors import LoadError
from tap_atlassian_datalake.targets.sink import ArrowSink
from tap_atlassian_datalake.targets.target import BATCH_CONFIG, ArrowTarget

_OPTIONS = {
    "autoinstall_known_extensions": "false",
    # Every DuckDB since 1.0 opens a new file, including the one that target-duckdb needs.
    "storage_compatibility_version": "v1.0.0",
    # One thread keeps up with the tap. More take more CPU, and each needs memory of its own.
    "threads": "1",
}


class DuckDBSink(ArrowSink):
    """Appends a stream's rows to its table."""

    include_sdc_metadata_properties = True

    def __init__(self, target: "TargetDuckDBArrow", **stream: Any) -> None:
        super().__init__(target, **stream)
        self._types = {name: sql_type(each) for name, each in self.schema["properties"].items()}
        # As target-duckdb names it: up to two parts before hyphens are a catalog and a schema.
        name = self.stream_name.split("-", 2)[-1].replace("-", "_").replace(".", "_").lower()
        schema, key = self.config["default_target_schema"], self.key_properties
        self.table = Table(target.connection, schema, name, key, hard_delete=self.hard_delete)

    def setup(self) -> None:
        """Create the table, or add its new columns."""
        self.table.prepare(self._types)

    def load(self, rows: pa.Table) -> None:
        """Upsert the rows. If two rows have the same key, the later one is kept."""
        self.table.append(rows)

    def process_batch(self, context: dict[str, Any]) -> None:
        """Upsert RECORDs."""
        columns = {
            name: from_records([record.get(name) for record in context["records"]], kind)
            for name, kind in self._types.items()
        }
        self.load(pa.table(columns))

    def activate_version(self, new_version: int) -> None:
        """Delete or mark the rows of earlier versions."""
        self.table.activate(new_version)

    def _parse_timestamps_in_record(self, *args: Any, **options: Any) -> None:
        """Leave times as text. They are parsed a column at a time, which is much faster."""


class TargetDuckDBArrow(ArrowTarget):
    """Loads a DuckDB file, in one transaction from each STATE that it prints to the next."""

    name = "target-duckdb-arrow"
    default_sink_class = DuckDBSink
    max_parallelism = 1
    capabilities = [  # noqa: RUF012
        *ArrowTarget.capabilities,
        PluginCapabilities.ACTIVATE_VERSION,
        PluginCapabilities.BATCH,
        TargetCapabilities.HARD_DELETE,
    ]
    config_jsonschema = th.PropertiesList(
        th.Property("path", th.StringType(min_length=1), required=True, description="The file."),
        th.Property(
            "default_target_schema",
            th.StringType(min_length=1),
            default="atlassian",
            description="The schema of every table.",
        ),
        th.Property(
            "hard_delete",
            th.BooleanType,
            default=True,
            description="Remove a row that has `_sdc_deleted_at`. If false, it stays, marked.",
        ),
        th.Property(
            "memory_limit",
            th.StringType,
            default="200MB",
            description="What DuckDB may hold in memory. It spills the rest beside the file.",
        ),
        th.Property(
            "validate_records",
            th.BooleanType,
            default=False,
            description="Check each RECORD against all of its SCHEMA, not only its columns' types.",
        ),
        th.Property("batch_config", th.CustomType(BATCH_CONFIG)),
    ).to_dict()
    explain = staticmethod(explain)

    @cached_property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """The open file. It is not opened before the first SCHEMA, so that the tap can read it."""
        # As an absolute path, the name cannot be taken for one of DuckDB's special ones.
        path = Path(self.config["path"]).expanduser().absolute()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise LoadError(
                f"cannot create {path.parent} ({error.strerror}). Check `path`."
            ) from None
        options = {**_OPTIONS, "memory_limit": self.config["memory_limit"]}
        return duckdb.connect(path, config=options).begin()

    def commit(self) -> None:
        """Leave one row for each key, and commit."""
        if self._sinks_active:
            for sink in self._sinks_active.values():
                cast("DuckDBSink", sink).table.finish()
            self.connection.commit().begin()

    def process_endofpipe(self) -> None:
        """Finish the load, and release the file."""
        super().process_endofpipe()
        if self._sinks_active:
            # Closing would do this too, but would not report a failure.
            self.connection.commit().execute("CHECKPOINT").close()

    def _process_schema_message(self, message_dict: dict[str, Any]) -> None:
        # DuckDB cannot commit a table's new rows if the same transaction then alters the table.
        if message_dict.get("stream") in self.mapper.stream_maps:
            self._drain_records()
            self.commit()
        super()._process_schema_message(message_dict)

    def _process_activate_version_message(self, message_dict: dict[str, Any]) -> None:
        self._drain_records()
        super()._process_activate_version_message(message_dict)
