"""A shared table as an SDK stream. Every use of a private SDK name is in this file."""

import logging
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from singer_sdk import Stream, Tap, metrics
from singer_sdk.mapper import StreamMap
from singer_sdk.singerlib import Catalog, CatalogEntry, Metadata

from tap_atlassian_datalake.delta.schema import Struct, holds_map
from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.singer import catalog
from tap_atlassian_datalake.singer.batch_files import (
    TABLE_VERSION,
    BatchSettings,
    BatchSink,
    hide_storage_secrets,
)
from tap_atlassian_datalake.singer.delivery import Delivery, Sink
from tap_atlassian_datalake.singer.json_schema import stream_schema
from tap_atlassian_datalake.singer.maps import StreamMaps
from tap_atlassian_datalake.singer.output import Output
from tap_atlassian_datalake.singer.records import RecordSink
from tap_atlassian_datalake.singer.state import StateKeeper
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.events import Tally
from tap_atlassian_datalake.sync.extract import extract
from tap_atlassian_datalake.sync.plan import Plan
from tap_atlassian_datalake.sync.snapshot import Snapshot, Source, open_snapshot
from tap_atlassian_datalake.sync.spec import DELETED_AT, StreamSpec


@dataclass(frozen=True)
class Pipeline:
    """What all the streams of one run share."""

    source: Source
    output: Output
    state: StateKeeper
    bookmarks: Mapping[str, Bookmark]


class TableStream(Stream):
    """One shared table. The SDK gives it selection, SCHEMA and metrics; it writes its own rows."""

    def __init__(
        self, tap: Tap, name: str, pipeline: Pipeline, discovered: StreamSpec | TableError
    ) -> None:
        """A table that could not be described keeps its error, and fails when it is synced."""
        self._pipeline, self._discovered = pipeline, discovered
        self._entry: CatalogEntry | None = None
        self.saved = pipeline.bookmarks.get(name, Bookmark())
        self.tally = Tally(bookmark=self.saved)
        # A run may set this to a call that waits for a file list which it has asked for ahead.
        self.opened_ahead: Callable[[], Snapshot | Plan | None] | None = None
        if isinstance(discovered, TableError):
            empty = {"type": "object", "properties": {}, "description": catalog.UNDISCOVERED}
            super().__init__(tap, empty, name)
            return
        super().__init__(tap, stream_schema(discovered.columns, discovered.key), name)
        self.primary_keys = list(discovered.key)
        self.replication_key = discovered.cursor
        self.forced_replication_method = None if discovered.cursor else catalog.FULL_TABLE
        for column in catalog.automatic_columns(discovered):
            self.metadata["properties", column].inclusion = Metadata.InclusionType.AUTOMATIC

    @property
    def spec(self) -> StreamSpec:
        """The table as the catalog and the maps shape it. Raises the table's own failure."""
        return self._shape[0]

    @property
    def maps(self) -> StreamMaps:
        """The stream's maps. Raises the table's own failure."""
        return self._shape[1]

    @property
    def failure(self) -> TableError | None:
        """Why the table cannot be synced as it is described, if it cannot."""
        outcome = self._shape_or_failure
        return outcome if isinstance(outcome, TableError) else None

    @property
    def stream_maps(self) -> list[StreamMap]:
        """The maps that the SDK writes SCHEMA from."""
        return self.maps.live

    @property
    def emit_activate_version_messages(self) -> bool:
        """Off for the SDK, which would activate a version before sending its rows."""
        return False

    def apply_catalog(self, catalog: Catalog) -> None:
        """Keep the stream's entry. One that the catalog lacks is not selected."""
        self._entry = catalog.get_stream(self.name)
        if self._entry is None:
            self.selected = False
        else:
            self._metadata, self._mask = self._entry.metadata, None

    @property
    def replication_method(self) -> str:
        """The method in force: with a catalog, the one that it leads to."""
        cursor = self.replication_key if self._entry is None else self.spec.cursor
        return catalog.INCREMENTAL if cursor else catalog.FULL_TABLE

    def get_records(self, context: Mapping[str, Any] | None) -> Iterable[dict[str, Any]]:  # noqa: ARG002
        """Write the table's messages, and give the SDK no rows to handle one by one."""
        if not self.maps.aliases:
            return ()
        pipeline = self._pipeline
        first = self.opened_ahead() if self.opened_ahead else None
        self.opened_ahead = None
        first = first or open_snapshot(pipeline.source, self.spec, self.saved)
        events = extract(pipeline.source, self.name, first, self.saved, self.tally)
        with ExitStack() as stack:
            sink: Sink = RecordSink(pipeline.output, self.name, self.maps)
            if self._batch_settings:
                files = stack.enter_context(self.get_batch_counter())
                sink = BatchSink(pipeline.output, self.name, self._batch_settings, files)
            delivery = Delivery(
                self.name,
                self.maps.aliases,
                sink,
                pipeline.output,
                pipeline.state,
                self.tally,
                self.get_record_counter(),
            )
            if self.ABORT_AT_RECORD_COUNT is None:
                delivery.deliver(events)
            else:
                delivery.sample(events, self.ABORT_AT_RECORD_COUNT)
        return ()

    def get_record_counter(self, **_: Any) -> metrics.Counter:
        """Give the SDK and the delivery one counter, so that the logged count is true."""
        return self._record_counter

    def get_batch_config(self, config: Mapping[str, Any]) -> None:
        """Keep the SDK from batching, since `get_records` writes the batch files too."""

    def get_replication_key_signpost(self, context: Mapping[str, Any] | None = None) -> None:
        """Give none, since the plan caps the bookmark."""

    def finalize_state_progress_markers(self, state: dict[str, Any] | None = None) -> None:  # noqa: ARG002
        """Write the last checkpoint. The SDK's `sync_all` calls this after each stream."""
        self._pipeline.state.flush()

    def log(self, message: str, *args: Any, level: int = logging.INFO, **kwargs: Any) -> None:
        """Leave out the SDK's line about an "unhandled" error: the run reports each one, once."""
        if level < logging.ERROR:
            super().log(message, *args, level=level, **kwargs)

    # No public hook keeps the SDK from adding its own cursor to a bookmark, or from writing it.

    def _write_starting_replication_value(self, context: Mapping[str, Any] | None) -> None:
        pass

    def _write_state_message(self) -> None:
        # The SDK's test suite wants a STATE after its samples, which leave the bookmarks as they
        # were. A connection test takes one row and writes none.
        if (self.ABORT_AT_RECORD_COUNT or 0) > 1:
            self._tap.state_writer.write_state(self.tap_state)

    @cached_property
    def _record_counter(self) -> metrics.Counter:
        return super().get_record_counter()

    @property
    def _shape(self) -> tuple[StreamSpec, StreamMaps]:
        if isinstance(self._shape_or_failure, TableError):
            raise self._shape_or_failure
        return self._shape_or_failure

    @cached_property
    def _shape_or_failure(self) -> tuple[StreamSpec, StreamMaps] | TableError:
        if isinstance(self._discovered, TableError):
            return self._discovered
        try:
            spec = catalog.chosen_spec(self._discovered, self._entry, self.mask)
        except TableError as error:
            return error
        self.replication_key = spec.cursor
        maps = StreamMaps(self.config, self.name, stream_schema(spec.selected, spec.key), spec.key)
        if self._sends_batches(maps):
            maps.live[0].transformed_schema["properties"][TABLE_VERSION] = {
                "type": ["integer", "null"]
            }
        maps.warn_of_risks([DELETED_AT, *(field.name for field in spec.columns)])
        mapped = replace(spec, map_digest=maps.digest, map_key=maps.key, map_appends=maps.appends)
        return mapped, maps

    def _sends_batches(self, maps: StreamMaps) -> bool:
        is_sample = self.ABORT_AT_RECORD_COUNT is not None
        return bool(self.config.get("batch_config")) and maps.is_identity and not is_sample

    @cached_property
    def _batch_settings(self) -> BatchSettings | None:
        config = super().get_batch_config(self.config)
        if config is None:
            return None
        if not self._sends_batches(self.maps):
            self.log("%s is sent as RECORDs, as it is mapped, flattened or sampled.", self.name)
            return None
        encoding = config.encoding
        if encoding.format == "parquet" and holds_map(Struct(self.spec.selected)):
            self.log(
                "%s has a map column, which SDK targets load from Parquet as a list of pairs. "
                "JSONL batches keep it an object.",
                self.name,
                level=logging.WARNING,
            )
        # The SDK creates the root, but not a folder that the prefix names.
        folder, _, prefix = (config.storage.prefix or "").rpartition("/")
        root = posixpath.join(os.path.expanduser(config.storage.root), folder.lstrip("/"))  # noqa: PTH111
        hide_storage_secrets(config.storage.params or {})
        storage = replace(
            config.storage, root=root, prefix=prefix, params=config.storage.params or {}
        )
        return BatchSettings(encoding.format, encoding.compression, int(config.batch_size), storage)
