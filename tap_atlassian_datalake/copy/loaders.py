"""What each Singer target does to the names and values that the tap sends it."""

from collections.abc import Callable
from dataclasses import dataclass

from tap_atlassian_datalake.copy import dialects
from tap_atlassian_datalake.sync.spec import table_name

LONGEST_POSTGRES_NAME_BYTES = 63


@dataclass(frozen=True)
class Loader:
    """The rules by which a target stores a stream. A sound copy differs only by these."""

    dialect: dialects.Dialect
    # From a stream's name to its table's, and from a property's name to its column's.
    table_name: Callable[[str], str]
    column_name: Callable[[str], str]
    # Whether ACTIVATE_VERSION removes the rows of earlier versions.
    activates: bool = False
    stores_empty_text_as_null: bool = False


def _postgres_column(name: str) -> str:
    return name.encode()[:LONGEST_POSTGRES_NAME_BYTES].decode(errors="ignore")


def _duckdb_table(stream: str) -> str:
    """Drop up to two parts before hyphens, which the target takes for a catalog and a schema."""
    return stream.split("-", 2)[-1].replace("-", "_").replace(".", "_").lower()


# meltanolabs-target-postgres, and target-postgres-arrow, which extends it.
POSTGRES = Loader(dialects.POSTGRES, table_name, _postgres_column, activates=True)
# target-duckdb loads by way of CSV, where an empty string and a null look alike.
DUCKDB = Loader(dialects.DUCKDB, _duckdb_table, str.lower, stores_empty_text_as_null=True)
