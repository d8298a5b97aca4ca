"""Reads a folder that target-parquet wrote, which has a subfolder of files for each stream."""

from collections.abc import Mapping
from pathlib import Path

from tap_atlassian_datalake.copy import loaders
from tap_atlassian_datalake.copy.dialects import parquet_files
from tap_atlassian_datalake.copy.readers.duckdb import DuckDBEngine, reading
from tap_atlassian_datalake.errors import SettingsError


class ParquetFolder(DuckDBEngine):
    """A local folder, queried by a DuckDB that has no file of its own."""

    loader = loaders.PARQUET

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        if not self._folder.is_dir():
            raise SettingsError(
                f"cannot open the copy's folder ({self._folder} is not a folder). Check "
                "`copy_url`, where an absolute path makes four slashes."
            )
        # A folder has no schemas, so the report shows its name as the schema.
        self.address, self.schema = f"parquet:///{self._folder}", self._folder.name
        super().__init__(None)

    def columns(self, table: str) -> Mapping[str, str]:
        """Give the type of each column that any of the stream's files has."""
        with reading():
            if not any((self._folder / table).rglob("*.parquet")):
                return {}
            described = self._connection.execute(f"DESCRIBE SELECT * FROM {self._source(table)}")
            return {name: sql_type for name, sql_type, *_ in described.fetchall()}

    def _source(self, table: str) -> str:
        return parquet_files(self._folder / table)
