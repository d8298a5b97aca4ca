"""target-postgres's sink, extended to load an Arrow table by COPY."""

from collections.abc import Sequence
from typing import Any

import psycopg
import pyarrow as pa
import sqlalchemy as sa
from psycopg import sql
from sqlalchemy.exc import DBAPIError
from target_postgres.sinks import PostgresSink
from tenacity import retry, retry_if_exception, stop_after_attempt

from tap_atlassian_datalake.targets.errors import LoadError, NeedsRecordsError
from tap_atlassian_datalake.targets.postgres.binary_copy import encoder_for
from tap_atlassian_datalake.targets.postgres.connector import CopyConnector
from tap_atlassian_datalake.targets.postgres.errors import reason_of
from tap_atlassian_datalake.targets.postgres.writer import Encoders, TableWriter
from tap_atlassian_datalake.targets.sink import DELETED_AT, ArrowSink

_LONGEST_NAME_BYTES = 63
_COLUMNS_QUERY = """
SELECT attname, format_type(atttypid, NULL), attnum = ANY(conkey)
FROM pg_attribute LEFT JOIN pg_constraint ON conrelid = attrelid AND contype = 'p'
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
"""
# COPY or ON CONFLICT refuses a table that has a deferrable key, a rule or row security.
# target-postgres's own INSERT and UPDATE work on all of these.
_UNSUPPORTED_BY_TABLE = (
    psycopg.errors.FeatureNotSupported,
    psycopg.errors.ObjectNotInPrerequisiteState,
)
# Workers that start together race to create the schema, the table and any new column. The losers
# get one of these errors once the winner has committed, and so find the object on their next try.
_CREATED_BY_ANOTHER = (
    psycopg.errors.DuplicateColumn,
    psycopg.errors.DuplicateObject,
    psycopg.errors.DuplicateSchema,
    psycopg.errors.DuplicateTable,
    psycopg.errors.UniqueViolation,
)


def _lost_a_race(error: BaseException) -> bool:
    return isinstance(error, DBAPIError) and isinstance(error.orig, _CREATED_BY_ANOTHER)


class CopySink(ArrowSink, PostgresSink):
    """Loads Arrow tables by COPY, and RECORDs as target-postgres does."""

    connector_class = CopyConnector
    connector: CopyConnector

    @retry(retry=retry_if_exception(_lost_a_race), stop=stop_after_attempt(3), reraise=True)
    def setup(self) -> None:
        """Create the table or add its new columns, and then read its types and primary key."""
        for name in (self.table_name, *self.schema["properties"]):
            if len(name.encode()) > _LONGEST_NAME_BYTES:
                raise LoadError(
                    f"`{name}` is longer than the {_LONGEST_NAME_BYTES} bytes that PostgreSQL "
                    "allows a name. Rename it with the tap's `stream_maps`, or deselect it."
                )
        super().setup()
        table = sql.Identifier(*filter(None, [self.schema_name, self.table_name]))
        with self.connector.connect() as connection:
            columns = connection.execute(_COLUMNS_QUERY, [table.as_string(connection)]).fetchall()
        key = self.key_properties
        self._writer = TableWriter(self.connector, table, key, hard_delete=self.hard_delete)
        self._sql_types = {name: sql_type for name, sql_type, _ in columns}
        self._primary_key = {name for name, _, is_key in columns if is_key}

    @property
    def include_sdc_metadata_properties(self) -> bool:
        """Whether rows keep their `_sdc_` columns, one of which marks a tombstone."""
        return super().include_sdc_metadata_properties or self.hard_delete

    def upsert(
        self,
        from_table: sa.Table,
        to_table: sa.Table,
        schema: dict[str, Any],
        join_keys: Sequence[str],
        connection: sa.Connection,
    ) -> int | None:
        """Merge staged RECORDs into the table. Under `hard_delete`, tombstones delete instead."""
        if self.hard_delete:
            is_tombstone = from_table.c[DELETED_AT].is_not(None)
            if same_key := [to_table.c[name] == from_table.c[name] for name in join_keys]:
                connection.execute(sa.delete(to_table).where(is_tombstone, *same_key))
            connection.execute(sa.delete(from_table).where(is_tombstone))
        return super().upsert(from_table, to_table, schema, join_keys, connection)

    def load(self, rows: pa.Table) -> None:
        """Upsert the rows and commit. If two rows have the same key, the later one is kept."""
        encoders = self._encoders(rows.schema)
        try:
            self._writer.write(rows, encoders)
        except _UNSUPPORTED_BY_TABLE as error:
            raise NeedsRecordsError(reason_of(error)) from None

    def _parse_timestamps_in_record(self, *args: Any, **options: Any) -> None:
        try:
            super()._parse_timestamps_in_record(*args, **options)
        except (TypeError, ValueError):
            # The SDK's message quotes the value.
            raise LoadError("a RECORD's date or time is not in ISO 8601. Check the tap.") from None

    def _encoders(self, schema: pa.Schema) -> Encoders:
        """Choose an encoder for each column, or raise NeedsRecordsError."""
        if self._primary_key != set(self.key_properties):
            raise NeedsRecordsError("the table's primary key is not the stream's key")
        if self.connector.sanitize_null_text_characters:
            raise NeedsRecordsError("`sanitize_null_text_characters` is on")
        encoders = {}
        for field in schema:
            sql_type = self._sql_types[field.name]
            if not (encoder := encoder_for(field.type, sql_type)):
                raise NeedsRecordsError(
                    f"{field.name!r} has {field.type} in the file and {sql_type} in the table"
                )
            encoders[field.name] = encoder
        return encoders
