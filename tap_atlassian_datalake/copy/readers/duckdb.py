"""Reads a copy that target-duckdb-arrow or target-duckdb loaded."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from tap_atlassian_datalake.copy import loaders
from tap_atlassian_datalake.copy.database import Batches, Column, Database
from tap_atlassian_datalake.copy.live_rows import LiveRows
from tap_atlassian_datalake.copy.values import Kind
from tap_atlassian_datalake.delta.batch_sizes import MAX_BATCH_ROWS
from tap_atlassian_datalake.errors import SettingsError, TableError, excerpt

_COLUMNS = """
SELECT lower(column_name), data_type FROM duckdb_columns()
WHERE database_name = current_database() AND lower(schema_name) = lower(?) AND lower(table_name) = ?
ORDER BY column_index
"""
_MOST_ROWS = 2**48
_OPTIONS = {
    # DuckDB would keep every block that it reads, up to most of the machine's memory.
    "memory_limit": "256MB",
    "threads": "1",
    "autoinstall_known_extensions": "false",
}


class DuckDBEngine(Database):
    """The queries of a reader that runs in DuckDB, whatever holds its tables."""

    _parameter_rows = """(SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS parts)"""

    def __init__(self, file: str | None) -> None:
        self._connection = duckdb.connect(
            file or ":memory:", read_only=bool(file), config={**_OPTIONS}
        )
        # The keys of an append-only table spill to disk, by default beside the file.
        self._spill = tempfile.TemporaryDirectory()
        folder = self._spill.name.replace("'", "''")
        self._connection.execute(f"SET temp_directory = '{folder}'")

    def read_live(self, table: str, columns: Sequence[Column], live: LiveRows) -> Batches:
        """Stream a table's live rows. Of an append-only table, only keys are held or spilled."""
        if not live.extracted_at:
            return super().read_live(table, columns, live)
        # The window function of `LiveRows` buffers whole rows, and DuckDB then runs out of memory.
        # Instead, number the rows by time and position, and drop all but a repeated key's last.
        time = f"epoch_us(TRY_CAST({self._quote(live.extracted_at)} AS TIMESTAMP))"
        order = f"COALESCE({time}, 0)::HUGEINT * {_MOST_ROWS} + row_number() OVER ()"
        numbered = f"(SELECT *, {order} AS _order FROM {self._source(table)})"
        key = [self._quote(name) for name in live.key]
        repeated = (
            f"(SELECT {', '.join(key)}, max(_order) AS _last FROM {numbered}"
            " GROUP BY ALL HAVING count(*) > 1)"
        )
        same_key = " AND ".join(f"_all.{name} = _repeated.{name}" for name in key)
        newest = (
            f"(SELECT * FROM {numbered} AS _all"
            f" ANTI JOIN {repeated} AS _repeated ON {same_key} AND _order < _last)"
        )
        unmarked = LiveRows(live.deleted_at, live.deleted_flag)
        return self._query(unmarked.query(self.loader.dialect, self._select_list(columns), newest))

    def close(self) -> None:
        """Release any lock, and the temporary disk."""
        self._connection.close()
        self._spill.cleanup()

    def _query(self, sql: str, parameter: str | None = None) -> Batches:
        with reading():
            result = self._connection.sql(sql, params=[] if parameter is None else [parameter])
            yield from result.to_arrow_reader(MAX_BATCH_ROWS)

    def _key_part(self, position: int, column: Column) -> str:
        sql_type = "TIMESTAMP" if _is_time_as_text(column) else column.sql_type
        return f"TRY_CAST(parts[{position + 1}] AS {sql_type})"

    def _stored_key_part(self, stored: str, column: Column) -> str:
        return f"TRY_CAST({stored} AS TIMESTAMP)" if _is_time_as_text(column) else stored

    def _readable(self, column: Column) -> str:
        name = self._quote(column.name)
        if _is_time_as_text(column):
            return f"COALESCE(TRY_CAST({name} AS TIMESTAMP)::VARCHAR, {name})"
        return f"{name}::VARCHAR"


class DuckDB(DuckDBEngine):
    """A DuckDB file, opened read-only."""

    loader = loaders.DUCKDB

    def __init__(self, path: Path, schema: str) -> None:
        # As an absolute path, the name cannot be taken for one of DuckDB's special ones.
        file = str(path.absolute())
        self.address, self.schema = f"duckdb:///{file}", schema
        try:
            super().__init__(file)
            ((self._catalog,),) = self._connection.execute("SELECT current_database()").fetchall()
        except duckdb.Error as error:
            raise SettingsError(
                f"cannot open the copy's file ({excerpt(str(error))}). Check `copy_url`, where an "
                "absolute path makes four slashes, and close any program that is writing the file."
            ) from None

    def columns(self, table: str) -> Mapping[str, str]:
        """Give each column's SQL type by its name in lower case."""
        with reading():
            return dict(self._connection.execute(_COLUMNS, [self.schema, table]).fetchall())

    def _source(self, table: str) -> str:
        # A file named after its schema makes a name of two parts ambiguous.
        return self._quote(self._catalog, self.schema, table)


def _is_time_as_text(column: Column) -> bool:
    return column.kind is Kind.TIMESTAMP and column.sql_type == "VARCHAR"


@contextmanager
def reading() -> Iterator[None]:
    """Turn DuckDB's errors into the failure of one table."""
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise TableError(
            f"cannot read the copy ({excerpt(str(error))}). If a file is damaged, delete it and "
            "run with --full-refresh."
        ) from None
