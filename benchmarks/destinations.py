"""The databases that a load is measured into."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from tenacity import retry, retry_if_exception_type

from benchmarks.database import SCHEMA, running_postgres
from benchmarks.processes import run
from tests.e2e.postgres import Database

# The same figures as `dataset.totals`, in SQL that both databases take.
_TOTALS = f"""
SELECT count(*) AS rows, sum(time_spent_seconds)::bigint AS seconds,
    sum(length(summary) + coalesce(length(description), 0))::bigint AS characters
FROM {SCHEMA}.issues
"""  # noqa: S608
_QUERY_DUCKDB = """
import duckdb, json, sys
with duckdb.connect(sys.argv[1]) as database:
    database.execute("SET enable_progress_bar = false")
    print(json.dumps(database.execute(sys.argv[2]).fetchone()))
"""


@dataclass(frozen=True)
class Postgres:
    """A new server, with `fsync` on."""

    database: Database
    loader = "target-postgres-arrow"

    @classmethod
    @contextmanager
    def create(cls) -> Iterator["Postgres"]:
        """Start the server, and stop it afterwards."""
        with running_postgres("fsync = on") as database:
            yield cls(database)

    @property
    def settings(self) -> dict[str, Any]:
        """The loader's connection settings."""
        return self.database.settings

    @property
    def address(self) -> str:
        """The destination, as a peer takes it."""
        return "postgresql://{user}:{password}@{host}:{port}/{database}".format(**self.settings)

    def totals(self) -> list[int]:
        """Sum up the copy."""
        return list(self.database.query(_TOTALS)[0].values())

    # A process that ends in the meantime has its time added to the server's.
    @retry(retry=retry_if_exception_type(psutil.NoSuchProcess))
    def cpu_seconds(self) -> float:
        """Return the CPU time that all of the server's processes have taken so far."""
        with self.database.connect() as connection:
            server = psutil.Process(connection.info.backend_pid).parent()
            return sum(sum(each.cpu_times()[:4]) for each in (server, *server.children()))


@dataclass(frozen=True)
class DuckDB:
    """A new file."""

    address: str
    loader = "target-duckdb-arrow"

    @classmethod
    @contextmanager
    def create(cls) -> Iterator["DuckDB"]:
        """Name the file, and remove it afterwards."""
        with tempfile.TemporaryDirectory() as folder:
            yield cls(str(Path(folder, "benchmark.duckdb")))

    @property
    def settings(self) -> dict[str, Any]:
        """The loader's setting for the file."""
        return {"path": self.address}

    def totals(self) -> list[int]:
        """Sum up the copy, in another process so that this one stays small."""
        return json.loads(run([sys.executable, "-c", _QUERY_DUCKDB, self.address, _TOTALS]).tail)

    def cpu_seconds(self) -> float:
        """Return zero, as there is no server."""
        return 0
