"""One table of the DuckDB file.

A table has no primary key, because DuckDB keeps a key's whole index in memory. Rows are appended,
each with a higher `_sdc_sequence` than any before it. Before the transaction commits, one query
deletes the rows that later ones have replaced. So a reader sees each key once.

Under `hard_delete`, a tombstone's key waits in a temporary table instead. If a transaction deletes
even one row that it has added, DuckDB writes all of its rows a second time.
"""

from collections.abc import Mapping, Sequence

import pyarrow as pa
from duckdb import DuckDBPyConnection

from tap_atlassian_datalake.targets.duckdb.columns import converted, holds
from tap_atlassian_datalake.targets.errors import LoadError

_SEQUENCE = "_sdc_sequence"
_THIS_TABLE = """
database_name = current_database() AND lower(schema_name) = lower(?) AND lower(table_name) = ?
"""
# Grouping by a hash first keeps all the keys that occur once out of memory.
_DELETE_REPLACED = """
DELETE FROM {table} AS old USING (
    SELECT {key}, max(_sdc_sequence) AS _sdc_sequence FROM {table}
    WHERE hash({key}) IN (SELECT hash({key}) FROM {table} GROUP BY 1 HAVING count(*) > 1)
    GROUP BY {key}
) AS new
WHERE {same_key} AND coalesce(old._sdc_sequence, 0) < new._sdc_sequence
"""
_DELETE_GONE = """
DELETE FROM {table} AS old USING {tombstones} AS new
WHERE {same_key} AND coalesce(old._sdc_sequence, 0) < new._sdc_sequence
"""


class Table:
    """A table that is written in the connection's open transaction."""

    def __init__(
        self,
        connection: DuckDBPyConnection,
        schema: str,
        name: str,
        key: Sequence[str],
        *,
        hard_delete: bool,
    ) -> None:
        self._connection, self._names, self._key = connection, [schema, name], key
        self._hard_delete = hard_delete
        ((catalog,),) = connection.execute("SELECT current_database()").fetchall()
        # A file that is named after its schema makes a name of two parts ambiguous.
        self._schema, self._table = _quoted(catalog, schema), _quoted(catalog, schema, name)
        self._tombstones = _quoted("temp", "main", f"_sdc_tombstones_{name}")
        self._key_columns = [_quoted(column.lower()) for column in key]
        self._tombstone_columns = ", ".join([*self._key_columns, _SEQUENCE])
        self._has_new_rows = False

    def prepare(self, types: Mapping[str, str]) -> None:
        """Create the table, or add the columns that it lacks. `types` has each property's type."""
        columns = {name.lower(): kind for name, kind in types.items()}
        if len(columns) < len(types):
            raise LoadError("two columns' names differ only in case. Deselect or rename one.")
        definitions = {name: f"{_quoted(name)} {kind}" for name, kind in columns.items()}
        self._connection.execute(
            f"CREATE SCHEMA IF NOT EXISTS {self._schema};"
            f"CREATE TABLE IF NOT EXISTS {self._table} ({', '.join(definitions.values())})"
        )
        if "PRIMARY KEY" in self._described("constraint_type, NULL", "duckdb_constraints()"):
            # target-duckdb made this table, and DuckDB cannot drop a constraint.
            self._connection.execute(f"CREATE OR REPLACE TABLE {self._table} AS FROM {self._table}")
        stored = self._described("lower(column_name), data_type", "duckdb_columns()")
        for name, kind in columns.items():
            if name not in stored:
                self._connection.execute(f"ALTER TABLE {self._table} ADD {definitions[name]}")
            elif not holds(stored[name], kind):
                raise LoadError(
                    f"`{name}` is {stored[name]} in the table, and {kind} in SCHEMA. "
                    "Drop the table, and run with --full-refresh."
                )
        self._connection.execute(
            f"CREATE OR REPLACE TEMP TABLE {self._tombstones} AS "
            f"SELECT {self._tombstone_columns} FROM {self._table} LIMIT 0"
        )
        self._columns = ", ".join(map(_quoted, columns))
        no_rows = self._connection.sql(f"SELECT {self._columns} FROM {self._table} LIMIT 0")
        self._arrow_types = dict(zip(types, no_rows.to_arrow_table().schema.types, strict=True))

    def append(self, rows: pa.Table) -> None:
        """Add rows, which have a column for each property. Call `finish` before the commit."""
        if empty := [name for name in self._key if rows[name].null_count]:
            raise LoadError(f"a row has no value in the key column `{empty[0]}`. Check the tap.")
        columns = {
            name: converted(name, rows[name], kind) for name, kind in self._arrow_types.items()
        }
        ((last,),) = self._connection.execute(
            f"SELECT greatest(0, (SELECT max({_SEQUENCE}) FROM {self._table}), "
            f"(SELECT max({_SEQUENCE}) FROM {self._tombstones}))"
        ).fetchall()
        columns[_SEQUENCE] = pa.arange(last + 1, last + 1 + len(rows))
        # DuckDB finds this variable by its name. `register` would hold the rows until the commit.
        _sdc_rows = pa.table(columns)
        is_gone = "_sdc_deleted_at IS NOT NULL" if self._hard_delete else "false"
        self._connection.execute(
            f"INSERT INTO {self._table} ({self._columns}) FROM _sdc_rows WHERE NOT ({is_gone})"
        )
        self._connection.execute(
            f"INSERT INTO {self._tombstones} "
            f"SELECT {self._tombstone_columns} FROM _sdc_rows WHERE {is_gone}"
        )
        self._has_new_rows = True

    def finish(self) -> None:
        """Delete the rows that later ones replace, or that later tombstones delete."""
        if not self._has_new_rows:
            return
        if key := self._key_columns:
            for statement in (_DELETE_REPLACED, _DELETE_GONE):
                self._connection.execute(
                    statement.format(
                        table=self._table,
                        tombstones=self._tombstones,
                        key=", ".join(key),
                        same_key=" AND ".join(f"old.{name} = new.{name}" for name in key),
                    )
                )
        self._connection.execute(f"DELETE FROM {self._tombstones}")
        if self._hard_delete:
            # An earlier run may have only marked its deleted rows.
            self._connection.execute(f"DELETE FROM {self._table} WHERE _sdc_deleted_at IS NOT NULL")
        self._has_new_rows = False

    def activate(self, version: int) -> None:
        """Delete or mark the rows of earlier versions."""
        self.finish()
        change = (
            f"DELETE FROM {self._table}"
            if self._hard_delete
            else f"UPDATE {self._table} SET _sdc_deleted_at = make_timestamp(epoch_us(now()))"
        )
        # target-duckdb stores no version. Its rows must outlive version 1, which the tap activates
        # only to remove tombstones.
        self._connection.execute(
            f"{change} WHERE coalesce(_sdc_table_version, 1) < ? AND _sdc_deleted_at IS NULL",
            [version],
        )

    def _described(self, pair: str, catalog: str) -> dict[str, str]:
        """Return two columns of this table's rows in one of DuckDB's catalogs."""
        query = f"SELECT {pair} FROM {catalog} WHERE {_THIS_TABLE}"
        return dict(self._connection.execute(query, self._names).fetchall())


def _quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)
