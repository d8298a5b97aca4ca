"""The loader's handling of Singer messages: target-postgres's, except for BATCH."""

import signal
import sys
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import Any, cast

import psycopg
import pyarrow as pa
from singer_sdk.helpers.capabilities import PluginCapabilities
from singer_sdk.mapper import SameRecordTransform
from sqlalchemy.exc import DBAPIError
from target_postgres.target import TargetPostgres

from tap_atlassian_datalake.targets.postgres.errors import LoadError, explain
from tap_atlassian_datalake.targets.postgres.files import FORMATS, BatchFile
from tap_atlassian_datalake.targets.postgres.folders import BatchFolder
from tap_atlassian_datalake.targets.postgres.records import record_messages
from tap_atlassian_datalake.targets.postgres.sink import CopySink, NotCopyableError

_SIGNAL_EXIT_BASE = 128


class TargetPostgresArrow(TargetPostgres):
    """target-postgres, with Arrow and Parquet batches loaded by binary COPY."""

    name = "target-postgres-arrow"
    package_name = "tap-atlassian-datalake"
    default_sink_class = CopySink
    capabilities = [*TargetPostgres.capabilities, PluginCapabilities.BATCH]  # noqa: RUF012
    # The SDK's own schema for this setting does not know the `arrow` format.
    config_jsonschema = deepcopy(TargetPostgres.config_jsonschema)
    config_jsonschema["properties"]["batch_config"] = {  # noqa: RUF012
        "type": ["object", "null"],
        "description": "Its `storage` says how to reach batch files that are not local.",
        "secret": True,
    }

    @classmethod
    def invoke(cls, **options: Any) -> None:
        """Run the loader. A failure logs its cause and no traceback, which could quote rows."""
        try:
            super().invoke(**options)
        except (LoadError, psycopg.Error, DBAPIError) as error:
            cls.logger.error("%s", explain(error))  # noqa: TRY400
            sys.exit(1)

    def process_endofpipe(self) -> None:
        """Finish the load, and then remove the batch files that failed runs left behind."""
        super().process_endofpipe()
        for path, folder in self._folders.items():
            if removed := folder.remove_leftovers():
                self.logger.info("Removed %d batch files of earlier runs from %s.", removed, path)
            folder.close()

    @cached_property
    def _folders(self) -> dict[Path, BatchFolder]:
        """The local folders that this run has loaded files from."""
        return {}

    def _process_batch_message(self, message_dict: dict[str, Any]) -> None:
        """Load a BATCH message's files.

        Each file is committed before the next message is read, so a STATE message is never printed
        ahead of its rows.
        """
        # RECORDs that came earlier must not overwrite these rows later.
        self._drain_records()
        stream, file_format = message_dict["stream"], message_dict["encoding"]["format"]
        if stream not in self.mapper.stream_maps:
            raise LoadError(f"{stream}: a BATCH came before its SCHEMA. Check the tap.")
        if file_format not in FORMATS:
            super()._process_batch_message(message_dict)
            return
        storage = (self.config.get("batch_config") or {}).get("storage") or {}
        for url in message_dict["manifest"]:
            try:
                self._load_file(stream, BatchFile(url, file_format, storage))
            except (LoadError, psycopg.Error, DBAPIError, pa.ArrowException) as error:  # noqa: PERF203
                raise LoadError(f"{stream}: {explain(error)}") from None
        self._handle_max_record_age()

    def _load_file(self, stream: str, file: BatchFile) -> None:
        """Load a file's rows, and remove the file if it is local."""
        path = file.local_path
        if path and path.parent not in self._folders:
            self._folders[path.parent] = BatchFolder(path.parent)
        self._load_rows(stream, file.read())
        if path:
            self._folders[path.parent].remove_loaded(path)

    def _load_rows(self, stream: str, rows: pa.Table) -> None:
        """Load rows by COPY, or as RECORDs where COPY would give another result."""
        try:
            self._sink_for_copy(stream).load(rows)
        except NotCopyableError as reason:
            self.logger.warning("%s: a batch is loaded row by row, as %s.", stream, reason)
            properties = self.mapper.stream_maps[stream][0].raw_schema["properties"]
            for message in record_messages(rows, stream, properties):
                self._process_record_message(message)
            self._drain_records()

    def _sink_for_copy(self, stream: str) -> CopySink:
        first, *others = self.mapper.stream_maps[stream]
        if others or not isinstance(first, SameRecordTransform) or first.flattening_enabled:
            raise NotCopyableError("the loader maps or flattens the stream")
        return cast("CopySink", self.get_sink(first.stream_alias))

    def _drain_records(self) -> None:
        """Commit the RECORDs that the sinks have buffered."""
        for sink in (*self._sinks_to_clear, *self._sinks_active.values()):
            self.drain_one(sink)

    def _handle_termination(self, signum: int, frame: FrameType | None) -> None:  # noqa: ARG002
        """Exit non-zero on a signal. The SDK's handler exits 0, as if the load were complete."""
        name = signal.Signals(signum).name
        self.logger.error("Stopped by %s. Run again to load the rest.", name)
        sys.exit(_SIGNAL_EXIT_BASE + signum)
