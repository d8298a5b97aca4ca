"""What both loaders add to the SDK's target: Arrow batches, and failures that quote no row."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import Any, cast

import pyarrow as pa
from singer_sdk import Target
from singer_sdk.exceptions import InvalidInputLine
from singer_sdk.io_base import SingerReader
from singer_sdk.mapper import SameRecordTransform
from singer_sdk.singerlib.json import deserialize_json

from tap_atlassian_datalake.targets.errors import LoadError, NeedsRecordsError, explain
from tap_atlassian_datalake.targets.files import FORMATS, BatchFile
from tap_atlassian_datalake.targets.folders import BatchFolder
from tap_atlassian_datalake.targets.records import record_messages
from tap_atlassian_datalake.targets.sink import ArrowSink

# The SDK's own schema for this setting does not know the `arrow` format.
BATCH_CONFIG = {
    "type": ["object", "null"],
    "description": "Its `storage` says how to reach batch files that are not local.",
    "secret": True,
}
_SIGNAL_EXIT_BASE = 128


class _Reader(SingerReader):
    def deserialize_json(self, line: str) -> dict[str, Any]:
        """Parse a line. The SDK logs one that it cannot parse, as when the tap was killed."""
        try:
            return deserialize_json(line)
        except json.JSONDecodeError:
            raise InvalidInputLine from None


class ArrowTarget(Target):
    """A target whose sinks are `ArrowSink`s."""

    package_name = "tap-atlassian-datalake"
    message_reader_class = _Reader

    @staticmethod
    def explain(error: Exception) -> str | None:
        """Return an error's cause and the next step, or None if the error is not a known one."""
        return explain(error)

    @classmethod
    def invoke(cls, **options: Any) -> None:
        """Run the loader. A failure logs its cause and no traceback, which could quote rows."""
        try:
            super().invoke(**options)
        except Exception as error:
            if not (message := cls.explain(error)):
                raise
            cls.logger.error("%s", message)  # noqa: TRY400
            sys.exit(1)

    def commit(self) -> None:
        """Commit all rows that the sinks have loaded."""

    def process_endofpipe(self) -> None:
        """Finish the load, and then remove the batch files that failed runs left behind."""
        super().process_endofpipe()
        # The SDK prints no STATE if the tap sent none.
        self.commit()
        for path, folder in self._folders.items():
            if removed := folder.remove_leftovers():
                self.logger.info("Removed %d batch files of earlier runs from %s.", removed, path)
            folder.close()

    def _write_state_message(self, state: dict[str, Any]) -> None:
        """Print STATE, but never ahead of its rows."""
        self.commit()
        super()._write_state_message(state)

    def _process_schema_message(self, message_dict: dict[str, Any]) -> None:
        # RECORDs of the earlier SCHEMA must not overwrite those that follow.
        if message_dict.get("stream") in self.mapper.stream_maps:
            self._drain_records()
        with self._naming_the_stream(message_dict):
            super()._process_schema_message(message_dict)

    def _process_batch_message(self, message_dict: dict[str, Any]) -> None:
        # RECORDs that came earlier must not overwrite these rows later.
        self._drain_records()
        stream, file_format = message_dict["stream"], message_dict["encoding"]["format"]
        if stream not in self.mapper.stream_maps:
            raise LoadError(f"{stream}: a BATCH came before its SCHEMA. Check the tap.")
        if file_format not in FORMATS:
            super()._process_batch_message(message_dict)
            return
        storage = (self.config.get("batch_config") or {}).get("storage") or {}
        with self._naming_the_stream(message_dict):
            for url in message_dict["manifest"]:
                self._load_file(stream, BatchFile(url, file_format, storage))
        self._handle_max_record_age()

    @contextmanager
    def _naming_the_stream(self, message: dict[str, Any]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (explanation := self.explain(error)):
                raise
            raise LoadError(f"{message.get('stream')}: {explanation}") from None

    @cached_property
    def _folders(self) -> dict[Path, BatchFolder]:
        """The local folders that this run has loaded files from."""
        return {}

    def _load_file(self, stream: str, file: BatchFile) -> None:
        """Load a file's rows, and remove the file if it is local.

        The rows need not be committed yet. If they never are, the tap's next run writes them again.
        """
        path = file.local_path
        if path and path.parent not in self._folders:
            self._folders[path.parent] = BatchFolder(path.parent)
        self._load_rows(stream, file.read())
        if path:
            self._folders[path.parent].remove_loaded(path)

    def _load_rows(self, stream: str, rows: pa.Table) -> None:
        """Load rows as Arrow, or as RECORDs where that would give another result."""
        try:
            sink = self._sink_for_arrow(stream)
            with sink.batch_processing_timer:
                sink.load(sink.with_schema_columns(rows))
            sink.record_counter_metric.increment(rows.num_rows)
        except NeedsRecordsError as reason:
            self.logger.warning("%s: a batch is loaded row by row, as %s.", stream, reason)
            properties = self.mapper.stream_maps[stream][0].raw_schema["properties"]
            for message in record_messages(rows, stream, properties):
                self._process_record_message(message)
            self._drain_records()

    def _sink_for_arrow(self, stream: str) -> ArrowSink:
        first, *others = self.mapper.stream_maps[stream]
        if others or not isinstance(first, SameRecordTransform) or first.flattening_enabled:
            raise NeedsRecordsError("the loader maps or flattens the stream")
        return cast("ArrowSink", self.get_sink(first.stream_alias))

    def _drain_records(self) -> None:
        """Load the RECORDs that the sinks have buffered."""
        for sink in (*self._sinks_to_clear, *self._sinks_active.values()):
            self.drain_one(sink)

    def _handle_termination(self, signum: int, frame: FrameType | None) -> None:  # noqa: ARG002
        """Exit non-zero on a signal. The SDK's handler exits 0, as if the load were complete."""
        name = signal.Signals(signum).name
        self.logger.error("Stopped by %s. Run again to load the rest.", name)
        sys.exit(_SIGNAL_EXIT_BASE + signum)
