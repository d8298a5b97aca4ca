"""A throwaway PostgreSQL for the measures that load one."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.e2e.postgres import Database, start_postgres

SCHEMA = "copy"


@contextmanager
def running_postgres(options: str = "") -> Iterator[Database]:
    """Start a new server, so that a load is not slowed by the previous load's writes."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        yield start_postgres(Path(folder), stack.callback, options)


def checksum(database: Database, columns: str) -> tuple[int, int]:
    """Return the number of live rows in the copy, and a hash of these columns in those rows."""
    (row,) = database.query(
        f"SELECT count(*), sum(hashtextextended(ROW({columns})::text, 0)) "  # noqa: S608
        f"FROM {SCHEMA}.issues WHERE NOT envelope_fields_is_tombstone"
    )
    return row["count"], row["sum"]
