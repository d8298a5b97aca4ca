"""What each Singer target does to the names and values that the tap sends it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tap_atlassian_datalake.copy import dialects
from tap_atlassian_datalake.sync.spec import table_name

LONGEST_POSTGRES_NAME_BYTES = 63


def _unchanged(name: str) -> str:
    return name


@dataclass(frozen=True)
class Loader:
    """The rules by which a target stores a stream. A sound copy differs only by these."""

    dialect: dialects.Dialect
    # From a stream's name to its table's, and from a property's name to its column's.
    table_name: Callable[[str], str]
    column_name: Callable[[str], str]
    schema_name: Callable[[str], str] = _unchanged
    # The tap's extra that installs the driver for this target's database.
    extra: str = "verify"
    # Whether ACTIVATE_VERSION removes the rows of earlier versions.
    activates: bool = False
    stores_empty_text_as_null: bool = False
    stores_null_array_as_empty: bool = False
    # Whether each member of an object gets a column of its own, such as `address__city`.
    flattens_objects: bool = False


def _postgres_column(name: str) -> str:
    return name.encode()[:LONGEST_POSTGRES_NAME_BYTES].decode(errors="ignore")


def _duckdb_table(stream: str) -> str:
    """Drop up to two parts before hyphens, which the target takes for a catalog and a schema."""
    return stream.split("-", 2)[-1].replace("-", "_").replace(".", "_").lower()


def _snowflake_table(stream: str) -> str:
    """Conform a name as the SDK's SQL sink does, which makes a letter of a leading digit."""
    name = re.sub(r"[^\w.\s]", "", table_name(stream), flags=re.ASCII).strip()
    name = re.sub(r"^\d", lambda digit: "abcdefghij"[int(digit[0])], name)
    return re.sub(r"[. ]", "_", name).upper()


def _bigquery_table(stream: str) -> str:
    return re.sub(r"[^a-z0-9_]", "_", stream.lower())


# meltanolabs-target-postgres, and target-postgres-arrow, which extends it.
POSTGRES = Loader(dialects.POSTGRES, table_name, _postgres_column, activates=True)
# target-duckdb and target-duckdb-arrow, either of which may have written any row of a file. The
# first loads by way of CSV, where an empty string and a null look alike.
DUCKDB = Loader(dialects.DUCKDB, _duckdb_table, str.lower, stores_empty_text_as_null=True)
# meltanolabs-target-snowflake, with its default settings for names.
SNOWFLAKE = Loader(
    dialects.SNOWFLAKE, _snowflake_table, str.upper, str.upper, extra="snowflake", activates=True
)
# z3z1ma/target-bigquery, with `denormalized` on. BigQuery ignores the case of a column's name.
BIGQUERY = Loader(
    dialects.BIGQUERY, _bigquery_table, str.lower, extra="bigquery", stores_null_array_as_empty=True
)
# Automattic/target-parquet, whose files are read with DuckDB.
PARQUET = Loader(dialects.DUCKDB, _unchanged, _unchanged, flattens_objects=True)
