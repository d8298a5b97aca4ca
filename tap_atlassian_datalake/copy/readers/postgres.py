"""Reads a copy that target-postgres or target-postgres-arrow loaded, by ADBC's binary COPY."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import pyarrow as pa
from adbc_driver_postgresql import StatementOptions, dbapi

from tap_atlassian_datalake import postgres
from tap_atlassian_datalake.copy import loaders
from tap_atlassian_datalake.copy.database import Batches, Column, Database
from tap_atlassian_datalake.copy.values import Kind
from tap_atlassian_datalake.delta.batch_sizes import BATCH_BYTES
from tap_atlassian_datalake.errors import SettingsError, TableError, excerpt

# Not information_schema, where a table that the user may not read looks like a missing one.
_COLUMNS = """
SELECT attname::text, format_type(atttypid, -1) FROM pg_attribute
WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_ADDRESS = """
SELECT concat(
    'postgresql://', host(inet_server_addr()) || ':' || inet_server_port(), '/', current_database()
)
"""
# Every setting is LOCAL, because a pooler hands the session to other clients afterwards.
_BEGIN = """
BEGIN READ ONLY;
SET LOCAL lock_timeout = {lock_timeout_ms};
-- Fail where a policy would hide rows, as pg_dump does.
SET LOCAL row_security = off;
-- These decide how values are spelled.
SET LOCAL client_encoding = UTF8;
SET LOCAL DateStyle = ISO;
SET LOCAL TimeZone = 'UTC';
SET LOCAL extra_float_digits = 3;
"""
_DRIVER_WORDS = re.compile(r"^.*?\[libpq\]|\s*Query was:.*|\. SQLSTATE: .*", re.DOTALL)


class Postgres(Database):
    """A connection that runs each query in a read-only transaction of its own."""

    loader = loaders.POSTGRES
    _parameter_rows = "json_array_elements($1::text::json) AS parts"

    def __init__(self, parameters: Mapping[str, str], schema: str, timeout_seconds: float) -> None:
        self.schema = schema
        self._begin = _BEGIN.format(lock_timeout_ms=math.ceil(timeout_seconds * 1000))
        self._parameters, self._timeout = parameters, timeout_seconds
        self._connection: dbapi.Connection | None = None
        try:
            with self._transaction() as cursor:
                cursor.execute(_ADDRESS)
                ((self.address,),) = cursor.fetchall()
        except dbapi.Error as error:
            raise SettingsError(
                f"cannot connect to the copy's database ({_cause(error)}). Check `copy_url` or "
                "the TARGET_POSTGRES_* variables, and that the server is up."
            ) from None

    def columns(self, table: str) -> Mapping[str, str]:
        """Give each column's SQL type by its name."""
        with _reading(), self._transaction() as cursor:
            cursor.execute(_COLUMNS, (self._source(table),))
            return dict(cursor.fetchall())

    def close(self) -> None:
        """End the session. A later query starts another."""
        if self._connection:
            connection, self._connection = self._connection, None
            connection.close()

    def _query(self, sql: str, parameter: str | None = None) -> Batches:
        with _reading(), self._transaction() as cursor:
            size = {StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(BATCH_BYTES // 2)}
            cursor.adbc_statement.set_options(**size)
            cursor.execute(sql, None if parameter is None else (parameter,))
            yield from cursor.fetch_record_batch()

    def _source(self, table: str) -> str:
        return self._quote(self.schema, table)

    def _key_part(self, position: int, column: Column) -> str:
        text = f"(parts ->> {position})"
        if column.sql_type == "bytea":
            return f"decode({text}, 'hex')"
        if column.sql_type == "jsonb" and column.kind is not Kind.JSON:
            return f"to_jsonb({text})"
        return f"{text}::{column.sql_type}"

    def _readable(self, column: Column) -> str:
        """Select a column as text, since Arrow has no type for `numeric` or for infinite dates."""
        name = self._quote(column.name)
        if column.sql_type == "bytea":
            return f"encode({name}, 'hex')"
        if column.sql_type.endswith("[]"):
            return f"to_json({name})::text"
        if column.sql_type == "jsonb" and column.kind is not Kind.JSON:
            return f"{name} #>> '{{}}'"
        if column.sql_type == "timestamp with time zone":
            return f"{name}::timestamp::text"
        return f"{name}::text"

    @contextmanager
    def _transaction(self) -> Iterator[dbapi.Cursor]:
        """Give a cursor in a new transaction, so that a table is locked only while it is read."""
        try:
            connection = self._start_transaction()
            with connection.cursor() as cursor:
                yield cursor
            _run_script(connection, "COMMIT")
        except BaseException:
            # A connection that is in the middle of a COPY cannot roll back.
            self.close()
            raise

    def _start_transaction(self) -> dbapi.Connection:
        """Begin a transaction, on a new connection if the server has ended the idle one."""
        if self._connection:
            with suppress(dbapi.Error):
                _run_script(self._connection, self._begin)
                return self._connection
            self.close()
        with postgres.conninfo(self._parameters, self._timeout) as conninfo:
            self._connection = dbapi.connect(conninfo, autocommit=True)
        _run_script(self._connection, self._begin)
        return self._connection


def _run_script(connection: dbapi.Connection, script: str) -> None:
    with connection.cursor() as cursor:
        cursor.executescript(script)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        raise TableError(
            f"cannot read the copy ({_cause(error)}). Check that the user of `copy_url` may "
            "read every row of the table and that nothing locks it, and try again."
        ) from None


def _cause(error: Exception) -> str:
    return excerpt(_DRIVER_WORDS.sub("", str(error)).strip())
