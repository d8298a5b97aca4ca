"""Reads a copy that target-duckdb loaded."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from tap_atlassian_datalake.copy import loaders
from tap_atlassian_datalake.copy.database import Batches, Column, Database
from tap_atlassian_datalake.delta.batch_sizes import MAX_BATCH_ROWS
from tap_atlassian_datalake.errors import SettingsError, TableError, excerpt

_COLUMNS = """
SELECT lower(column_name), data_type FROM duckdb_columns()
WHERE database_name = current_database() AND lower(schema_name) = lower(?) AND lower(table_name) = ?
ORDER BY column_index
"""
_OPTIONS = {
    # DuckDB would keep every block that it reads, up to most of the machine's memory.
    "memory_limit": "256MB",
    "threads": "1",
    "autoinstall_known_extensions": "false",
}


class DuckDB(Database):
    """A DuckDB file, opened read-only."""

    loader = loaders.DUCKDB
    _parameter_rows = """(SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS parts)"""

    def __init__(self, path: Path, schema: str) -> None:
        # As an absolute path, the name cannot be taken for one of DuckDB's special ones.
        file = str(path.absolute())
        self.address, self.schema = f"duckdb:///{file}", schema
        try:
            self._connection = duckdb.connect(file, read_only=True, config={**_OPTIONS})
            ((self._catalog,),) = self._connection.execute("SELECT current_database()").fetchall()
        except duckdb.Error as error:
            raise SettingsError(
                f"cannot open the copy's file ({excerpt(str(error))}). Check `copy_url`, where an "
                "absolute path makes four slashes, and close any program that is writing the file."
            ) from None

    def columns(self, table: str) -> Mapping[str, str]:
        """Give each column's SQL type by its name in lower case."""
        with _reading():
            return dict(self._connection.execute(_COLUMNS, [self.schema, table]).fetchall())

    def close(self) -> None:
        """Release the file's lock."""
        self._connection.close()

    def _query(self, sql: str, parameter: str | None = None) -> Batches:
        with _reading():
            result = self._connection.execute(sql, [] if parameter is None else [parameter])
            yield from result.fetch_record_batch(MAX_BATCH_ROWS)

    def _source(self, table: str) -> str:
        # A file named after its schema makes a name of two parts ambiguous.
        return self._quote(self._catalog, self.schema, table)

    def _key_part(self, position: int, column: Column) -> str:
        return f"TRY_CAST(parts[{position + 1}] AS {column.sql_type})"

    def _readable(self, column: Column) -> str:
        return f"{self._quote(column.name)}::VARCHAR"


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise TableError(
            f"cannot read the copy ({excerpt(str(error))}). If its file is damaged, delete it and "
            "run with --full-refresh."
        ) from None
