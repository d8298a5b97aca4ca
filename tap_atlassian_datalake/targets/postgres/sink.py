"""target-postgres's connector and sink, extended to load an Arrow table by COPY."""

import select
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from psycopg import sql
from sqlalchemy import make_url
from sqlalchemy.exc import DBAPIError
from target_postgres.connector import PostgresConnector
from target_postgres.driver import PSYCOPG3
from target_postgres.sinks import PostgresSink
from tenacity import retry, retry_if_exception, stop_after_attempt

from tap_atlassian_datalake.targets.errors import LoadError, NeedsRecordsError
from tap_atlassian_datalake.targets.postgres.binary_copy import Encoder, copy_data, encoder_for
from tap_atlassian_datalake.targets.postgres.errors import reason_of
from tap_atlassian_datalake.targets.sink import DELETED_AT, ArrowSink

_STAGING = sql.Identifier("pg_temp", "_sdc_staging")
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


class CopyConnector(PostgresConnector):
    """target-postgres's connector, which always uses psycopg 3, for that driver's COPY."""

    def get_sqlalchemy_url(self, config: Mapping[str, Any]) -> str:
        """Return the configured URL, with psycopg 3 as its driver and the TLS settings applied."""
        url = make_url(super().get_sqlalchemy_url(config)).set(drivername=PSYCOPG3)
        # target-postgres ignores the TLS settings when `sqlalchemy_url` is set.
        url = url.set(query={**self.get_sqlalchemy_query(config), **url.query})
        return url.render_as_string(hide_password=False)

    def filepath_or_certificate(self, value: str, *args: Any, **options: Any) -> str:
        """Return the path of a certificate or a key, which is saved first if it is given as text.

        target-postgres takes any missing path for a certificate's text, even its own default.
        `ssl_mode: require` with no authority would then fail on that "certificate".
        """
        if "-----BEGIN" in value:
            return super().filepath_or_certificate(value, *args, **options)
        return str(Path(value).expanduser())

    @contextmanager
    def connect(self) -> Iterator[psycopg.Connection]:
        """Borrow a connection from the pool, which has the TLS and SSH settings."""
        with closing(self._engine.raw_connection()) as pooled:
            try:
                yield cast("psycopg.Connection", pooled.driver_connection)
            except BaseException:
                # The pool would try to reset a connection that may be gone, and log a traceback.
                pooled.invalidate()
                raise


class CopySink(ArrowSink, PostgresSink):
    """Loads each Arrow table in one transaction."""

    connector_class = CopyConnector
    connector: CopyConnector

    @retry(retry=retry_if_exception(_lost_a_race), stop=stop_after_attempt(3), reraise=True)
    def setup(self) -> None:
        """Create the table or add its new columns, and then read its types and primary key."""
        super().setup()
        with self.connector.connect() as connection:
            columns = connection.execute(
                _COLUMNS_QUERY, [self._table.as_string(connection)]
            ).fetchall()
            any_row = connection.execute(sql.SQL("SELECT FROM {} LIMIT 1").format(self._table))
            # An empty table is filled by plain COPY, with no upsert, until some key repeats.
            self._expects_new_keys = not any_row.rowcount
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
            self._write(rows, encoders)
        except _UNSUPPORTED_BY_TABLE as error:
            raise NeedsRecordsError(reason_of(error)) from None

    def _write(self, rows: pa.Table, encoders: Sequence[Encoder]) -> None:
        deletes = self.hard_delete and rows[DELETED_AT].null_count < len(rows)
        if deletes and self.append_only:
            rows = rows.filter(rows[DELETED_AT].is_null())
        with self.connector.connect() as connection:
            if self.append_only or (self._expects_new_keys and not deletes):
                try:
                    with connection.transaction():
                        _copy(connection, self._table, rows, encoders)
                except psycopg.errors.UniqueViolation:
                    if self.append_only:
                        raise
                    self._expects_new_keys = False
                else:
                    return
            with connection.transaction():
                self._upsert(connection, _last_per_key(rows, self.key_properties), encoders)

    def _parse_timestamps_in_record(self, *args: Any, **options: Any) -> None:
        try:
            super()._parse_timestamps_in_record(*args, **options)
        except (TypeError, ValueError):
            # The SDK's message quotes the value.
            raise LoadError("a RECORD's date or time is not in ISO 8601. Check the tap.") from None

    @cached_property
    def _table(self) -> sql.Identifier:
        return sql.Identifier(*filter(None, [self.schema_name, self.table_name]))

    def _encoders(self, schema: pa.Schema) -> list[Encoder]:
        """Choose an encoder for each column, or raise NeedsRecordsError."""
        if self._primary_key != set(self.key_properties):
            raise NeedsRecordsError("the table's primary key is not the stream's key")
        if self.connector.sanitize_null_text_characters:
            raise NeedsRecordsError("`sanitize_null_text_characters` is on")
        encoders = []
        for field in schema:
            sql_type = self._sql_types.get(field.name, "a shortened name")
            if not (encoder := encoder_for(field.type, sql_type)):
                raise NeedsRecordsError(
                    f"{field.name!r} has {field.type} in the file and {sql_type} in the table"
                )
            encoders.append(encoder)
        return encoders

    def _upsert(
        self, connection: psycopg.Connection, rows: pa.Table, encoders: Sequence[Encoder]
    ) -> None:
        """COPY the rows into a temporary table, and upsert them from there."""
        names = {
            "table": self._table,
            "staging": _STAGING,
            "columns": _column_list(rows.column_names),
            "key": _column_list(self.key_properties),
            "new_values": _column_list(rows.column_names, "excluded"),
        }
        create = (
            "CREATE TEMP TABLE {staging} ON COMMIT DROP AS SELECT {columns} FROM {table} LIMIT 0"
        )
        upsert = (
            "INSERT INTO {table} ({columns}) SELECT {columns} FROM {staging} "
            "ON CONFLICT ({key}) DO UPDATE SET ({columns}) = ROW({new_values})"
        )
        connection.execute(sql.SQL(create).format(**names), prepare=False)
        _copy(connection, _STAGING, rows, encoders)
        if self.hard_delete:
            delete = (
                "WITH gone AS (DELETE FROM {staging} WHERE _sdc_deleted_at IS NOT NULL "
                "RETURNING {key}) DELETE FROM {table} WHERE ({key}) IN (TABLE gone)"
            )
            connection.execute(sql.SQL(delete).format(**names), prepare=False)
        connection.execute(sql.SQL(upsert).format(**names), prepare=False)


def _copy(
    connection: psycopg.Connection,
    table: sql.Identifier,
    rows: pa.Table,
    encoders: Sequence[Encoder],
) -> None:
    # Arrow's text is UTF-8, whatever the database's is.
    connection.execute("SET LOCAL client_encoding = 'UTF8'", prepare=False)
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)")
    with connection.cursor().copy(statement.format(table, _column_list(rows.column_names))) as copy:
        for block in copy_data(rows, encoders):
            copy.write(block)
            # libpq would queue the whole file, and move all that is queued after each send.
            while connection.pgconn.flush():
                select.select([], [connection], [])


def _last_per_key(rows: pa.Table, key: Sequence[str]) -> pa.Table:
    """Keep only the last row of each key, because ON CONFLICT refuses to change a row twice."""
    # Adding zero turns -0.0 into 0.0, which is the same key to PostgreSQL.
    parts = [
        pc.add(column, 0) if pa.types.is_floating(column.type) else column
        for column in rows.select(key).columns
    ]
    names = [str(number) for number in range(len(key))]
    numbered = pa.table([*parts, np.arange(len(rows))], [*names, "row"])
    last = numbered.group_by(names, use_threads=False).aggregate([("row", "max")])["row_max"]
    return rows if len(last) == len(rows) else rows.take(last.sort())


def _column_list(names: Sequence[str], *qualifiers: str) -> sql.Composed:
    return sql.SQL(", ").join(sql.Identifier(*qualifiers, name) for name in names)
