"""The base class of the readers: the queries that the tap runs on the copy."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tap_atlassian_datalake.copy.live_rows import LiveRows
from tap_atlassian_datalake.copy.loaders import Loader
from tap_atlassian_datalake.copy.values import Kind

Batches = Generator[pa.RecordBatch, None, None]

_WHOLE_TABLE_SECONDS = 3600


def query_seconds(timeout_seconds: float, *, is_lookup: bool) -> int:
    """Give how long a warehouse may queue and run a query before the query is cancelled."""
    return math.ceil(timeout_seconds if is_lookup else max(timeout_seconds, _WHOLE_TABLE_SECONDS))


@dataclass(frozen=True)
class Column:
    """A column of the copy: its stored name and type, and the kind of value that the tap sends."""

    name: str
    sql_type: str
    kind: Kind


class Database(ABC):
    """One schema of a database, opened for reading. It runs one query at a time.

    A failure to connect is a `SettingsError`, and a failure to read is a `TableError`.
    """

    # Which database this is, with no login.
    address: str
    schema: str
    loader: Loader
    # The value of `target_load_method`.
    load_method: str | None = None
    # SQL for a table with a row for each element of the query's parameter, which is a JSON array.
    _parameter_rows: str

    @property
    def activates(self) -> bool:
        """Whether the target removes rows on ACTIVATE_VERSION."""
        return self.loader.activates

    def table_for(self, alias: str) -> str:
        """Name the table that the target loads a stream into."""
        return self.loader.table_name(alias)

    @abstractmethod
    def columns(self, table: str) -> Mapping[str, str]:
        """Give each column's SQL type by its stored name. A missing table has no columns."""

    @abstractmethod
    def close(self) -> None:
        """End the connection."""

    def read_columns(self, table: str, names: Sequence[str]) -> Batches:
        """Stream some columns of any table or view, in the Arrow types that the driver picks.

        Give the names in lower case, also where the database stores them in upper case.
        """
        select_list = ", ".join(self._quote(self.loader.column_name(name)) for name in names)
        source = self._source(self.table_for(table))
        for batch in self._query(self.loader.dialect.select(select_list, source)):
            yield batch.rename_columns(list(names))

    def read_live(self, table: str, columns: Sequence[Column], live: LiveRows) -> Batches:
        """Stream one snapshot of a table's live rows, for `values.from_database` to spell."""
        select_list = self._select_list(columns)
        return self._query(live.query(self.loader.dialect, select_list, self._source(table)))

    def find_live(
        self,
        table: str,
        key: Sequence[Column],
        wanted: Sequence[Sequence[str]],
        columns: Sequence[Column],
        live: LiveRows,
    ) -> Batches:
        """Stream the wanted keys' live rows, as `read_live` would. A key is a text per column."""
        # The texts are cast to the columns' types and not the reverse, so an index can be used.
        typed_keys = ", ".join(
            f"{self._key_part(position, column)} AS k{position}"
            for position, column in enumerate(key)
        )
        matches = " AND ".join(
            f"{self._stored_key_part(f'_stored.{self._quote(column.name)}', column)}"
            f" = _wanted.k{position}"
            for position, column in enumerate(key)
        )
        needed = dict.fromkeys([*(column.name for column in (*key, *columns)), *live.columns])
        matched = (
            f"(SELECT {', '.join(f'_stored.{self._quote(name)}' for name in needed)}"
            f" FROM {self._source(table)} AS _stored"
            f" JOIN (SELECT {typed_keys} FROM {self._parameter_rows}) AS _wanted ON {matches})"
        )
        query = live.query(self.loader.dialect, self._select_list(columns), matched)
        return self._query(query, json.dumps(wanted))

    def _select_list(self, columns: Sequence[Column]) -> str:
        return ", ".join(
            f"{self._readable(column)} AS c{position}" for position, column in enumerate(columns)
        )

    @abstractmethod
    def _query(self, sql: str, parameter: str | None = None) -> Batches:
        """Run a query, and stream its result. Only a lookup has a parameter."""

    @abstractmethod
    def _source(self, table: str) -> str:
        """Write the SQL that names a table after FROM."""

    @abstractmethod
    def _key_part(self, position: int, column: Column) -> str:
        """Write the SQL that takes one text from a row of `_parameter_rows`, as a column's type."""

    def _stored_key_part(self, stored: str, column: Column) -> str:
        """Write the SQL that `_key_part` is compared with, given the column's qualified name."""
        del column
        return stored

    def _readable(self, column: Column) -> str:
        """Write the SQL that selects a column in a form that Arrow holds exactly."""
        return self._quote(column.name)

    def _quote(self, *names: str) -> str:
        return self.loader.dialect.identifier(*names)
