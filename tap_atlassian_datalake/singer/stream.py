"""The SDK's stream classes. They supply catalog entries, and the runner sends the rows."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from singer_sdk import Stream, Tap
from singer_sdk.mapper import SameRecordTransform, StreamMap
from singer_sdk.singerlib import Metadata

from tap_atlassian_datalake.atlassian import TOMBSTONE_FLAG
from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.singer import catalog, run_stream
from tap_atlassian_datalake.singer.added_columns import FLAG_SCHEMA
from tap_atlassian_datalake.singer.json_schema import stream_schema, with_comments
from tap_atlassian_datalake.sync.spec import StreamSpec


class TableStream(Stream):
    """One shared table, for discovery and for the SDK's dry runs, which sync stream by stream."""

    def __init__(
        self,
        tap: Tap,
        name: str,
        table: StreamSpec | TableError,
        run: Callable[[set[str], int | None], None],
    ) -> None:
        """Describe a table.

        A table that cannot be read gets an entry with no columns, so that a sync reports its error
        and does not silently leave it out.
        """
        self._run = run
        if isinstance(table, TableError):
            empty = {"type": "object", "properties": {}, "description": catalog.UNDISCOVERED}
            super().__init__(tap, empty, name)
            return
        schema = stream_schema(table.columns, table.key)
        if table.roles.tombstone_flag is None:
            schema["properties"][TOMBSTONE_FLAG] = FLAG_SCHEMA
        super().__init__(tap, with_comments(schema, table.columns, table.head.comment), name)
        self.primary_keys = list(table.key)
        self.replication_key = table.cursor
        self.forced_replication_method = None if table.cursor else catalog.FULL_TABLE
        for column in catalog.automatic_columns(table):
            self.metadata["properties", column].inclusion = Metadata.InclusionType.AUTOMATIC

    @property
    def stream_maps(self) -> list[StreamMap]:
        """A map that changes nothing. The user's maps are applied in the table's job instead."""
        return [SameRecordTransform(self.name, self.schema, self.primary_keys, None)]

    def sync(self, context: Mapping[str, Any] | None = None) -> None:  # type: ignore[misc]  # noqa: ARG002
        """Sync the table through the runner, in place of the SDK's row loop and bookmarks."""
        self._run({self.name}, self.ABORT_AT_RECORD_COUNT)

    def get_records(self, context: Mapping[str, Any] | None) -> Iterable[dict[str, Any]]:
        """Write the table's messages, and give the SDK no rows."""
        self.sync(context)
        return ()


class RunStream(Stream):
    """The catalog entry of `sync_runs`, which is sent whatever the selection."""

    def __init__(self, tap: Tap) -> None:
        super().__init__(tap, run_stream.SCHEMA, run_stream.NAME)
        self.primary_keys = list(run_stream.KEY)
        for metadata in self.metadata.values():
            metadata.inclusion = Metadata.InclusionType.AUTOMATIC

    def sync(self, context: Mapping[str, Any] | None = None) -> None:  # type: ignore[misc]
        """Do nothing: a dry run is not logged."""

    def get_records(self, context: Mapping[str, Any] | None) -> Iterable[dict[str, Any]]:  # noqa: ARG002
        """Give the SDK no rows."""
        return ()
