"""Writes Arrow tables into one PostgreSQL table, by binary COPY."""

import select
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from multiprocessing.pool import ThreadPool

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql

from tap_atlassian_datalake.targets.postgres.binary_copy import Encoder, copy_data
from tap_atlassian_datalake.targets.postgres.connector import CopyConnector
from tap_atlassian_datalake.targets.sink import DELETED_AT

# One server process is slower than the tap, and waits while its next block is encoded.
_CONNECTIONS = 2
_LEAST_BYTES_TO_SPLIT = 8 * 1024 * 1024
_STAGING = sql.Identifier("pg_temp", "_sdc_staging")
_CREATE_STAGING = (
    "CREATE TEMP TABLE {staging} ON COMMIT DROP AS SELECT {columns} FROM {table} LIMIT 0"
)
_UPSERT = (
    "INSERT INTO {table} ({columns}) SELECT {columns} FROM {staging} "
    "ON CONFLICT ({key}) DO UPDATE SET ({columns}) = ROW({new_values})"
)
_DELETE = "DELETE FROM {table} WHERE ({key}) IN (TABLE {staging})"
# The server's default, pglz, takes a quarter of a load's time. A choice that was made is kept.
_PREFER_LZ4 = """
SELECT set_config(name, 'lz4', true) FROM pg_settings
WHERE name = 'default_toast_compression' AND source = 'default' AND 'lz4' = ANY(enumvals)
"""

Encoders = Mapping[str, Encoder]


class TableWriter:
    """Upserts and deletes the rows of one table, whose primary key is `key`."""

    def __init__(
        self,
        connector: CopyConnector,
        table: sql.Identifier,
        key: Sequence[str],
        *,
        hard_delete: bool,
    ) -> None:
        self._connector, self._table, self._key = connector, table, key
        self._hard_delete = hard_delete
        with connector.connect() as connection:
            any_row = connection.execute(sql.SQL("SELECT FROM {} LIMIT 1").format(table))
            # An empty table is filled by plain COPY, with no upsert, until some key repeats.
            self._expects_new_keys = not (key and any_row.rowcount)

    def write(self, rows: pa.Table, encoders: Encoders) -> None:
        """Write the rows and commit. If two rows have the same key, the later one is kept."""
        if self._key:
            rows = _last_per_key(rows, self._key)
        steps: list[Callable[[], None]] = []
        if self._hard_delete and rows[DELETED_AT].null_count < len(rows):
            if self._key:
                gone = rows.select(self._key).filter(rows[DELETED_AT].is_valid())
                steps.append(partial(self._through_staging, _DELETE, gone, encoders))
            rows = rows.filter(rows[DELETED_AT].is_null())
        parts = _CONNECTIONS if rows.nbytes >= _LEAST_BYTES_TO_SPLIT else 1
        size = max(-(-len(rows) // parts), 1)
        steps += [
            partial(self._store, rows.slice(start, size), encoders)
            for start in range(0, len(rows), size)
        ]
        # No key is in two steps, so their order does not matter. This pool's threads are daemons,
        # so one that waits for the server cannot delay the exit on a signal.
        with ThreadPool(_CONNECTIONS) as threads:
            threads.map(lambda step: step(), steps, chunksize=1)

    def _store(self, rows: pa.Table, encoders: Encoders) -> None:
        if self._expects_new_keys:
            try:
                with self._transaction() as connection:
                    _copy(connection, self._table, rows, encoders)
            except psycopg.errors.UniqueViolation:
                if not self._key:
                    raise
                self._expects_new_keys = False
            else:
                return
        self._through_staging(_UPSERT, rows, encoders)

    def _through_staging(self, statement: str, rows: pa.Table, encoders: Encoders) -> None:
        """COPY the rows into a temporary table, and run a statement that reads them there."""
        names = {
            "table": self._table,
            "staging": _STAGING,
            "columns": _column_list(rows.column_names),
            "key": _column_list(self._key),
            "new_values": _column_list(rows.column_names, "excluded"),
        }
        with self._transaction() as connection:
            connection.execute(sql.SQL(_CREATE_STAGING).format(**names), prepare=False)
            _copy(connection, _STAGING, rows, encoders)
            connection.execute(sql.SQL(statement).format(**names), prepare=False)

    @contextmanager
    def _transaction(self) -> Iterator[psycopg.Connection]:
        with self._connector.connect() as connection, connection.transaction():
            connection.execute(_PREFER_LZ4, prepare=False)
            yield connection


def _copy(
    connection: psycopg.Connection,
    table: sql.Identifier,
    rows: pa.Table,
    encoders: Encoders,
) -> None:
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)")
    with connection.cursor().copy(statement.format(table, _column_list(rows.column_names))) as copy:
        for block in copy_data(rows, [encoders[name] for name in rows.column_names]):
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
