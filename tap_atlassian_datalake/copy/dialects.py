"""The SQL that differs between databases and that can be written without a connection."""

import glob
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


def _in_double_quotes(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _in_backticks(name: str) -> str:
    """Quote a name for BigQuery, where it takes the escapes of a string literal."""
    escaped = re.sub(r"[`\\]", r"\\\g<0>", name).replace("\n", r"\n").replace("\r", r"\r")
    return f"`{escaped}`"


@dataclass(frozen=True)
class Dialect:
    """How one database quotes a name, defines a view and picks one row for each key."""

    quote: Callable[[str], str] = _in_double_quotes
    has_qualify: bool = True
    # Whether a view and its table are named with their schema, for want of a search path.
    qualifies_views: bool = False
    # What follows the view's name in CREATE OR REPLACE VIEW.
    view_options: str = ""
    # Whether a view that says `SELECT *` fails once its table has gained a column.
    views_need_column_names: bool = False
    # Whether a table's name hides a column of the same name, unless the table has an alias.
    needs_table_alias: bool = False

    def identifier(self, *names: str) -> str:
        """Quote a name, or the parts of a qualified name."""
        return ".".join(map(self.quote, names))

    def select(self, select_list: str, source: str) -> str:
        """Write a SELECT from a table, or from a subquery in parentheses."""
        needs_alias = self.needs_table_alias or source.startswith("(")
        return f"SELECT {select_list} FROM {source}{' AS _rows' if needs_alias else ''}"

    def newest_rows(self, source: str, key: Sequence[str], time_column: str) -> str:
        """Write a query for the row of each key that has the latest time."""
        key_list = ", ".join(map(self.quote, key))
        newest_first = f"{self.quote(time_column)} DESC NULLS LAST"
        if self.has_qualify:
            rank = f"ROW_NUMBER() OVER (PARTITION BY {key_list} ORDER BY {newest_first})"
            return f"{self.select('*', source)}\nQUALIFY {rank} = 1"
        first_of_each = self.select(f"DISTINCT ON ({key_list}) *", source)
        return f"{first_of_each}\nORDER BY {key_list}, {newest_first}"


POSTGRES = Dialect(has_qualify=False)
DUCKDB = Dialect(views_need_column_names=True)
# Snowflake drops a view's grants when the view is replaced, unless it is told to copy them.
SNOWFLAKE = Dialect(qualifies_views=True, view_options=" COPY GRANTS", views_need_column_names=True)
BIGQUERY = Dialect(_in_backticks, qualifies_views=True, needs_table_alias=True)


def parquet_files(folder: Path) -> str:
    """Write DuckDB's SQL for all the Parquet files under a folder, as one table."""
    pattern = f"{glob.escape(str(folder.absolute()))}/**/*.parquet".replace("'", "''")
    # A later file may have more columns. Text in a partition's name must stay text.
    return f"read_parquet('{pattern}', union_by_name = true, hive_types_autocast = false)"
