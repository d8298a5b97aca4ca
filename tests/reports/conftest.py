import pytest

from tap_atlassian_datalake.sharing import transport
from tests.e2e.conftest import postgres, postgres_server
from tests.reports.targets import DuckDB, Postgres, install_target

__all__ = ["postgres", "postgres_server"]


@pytest.fixture(autouse=True)
def short_retry_waits(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_WAIT_SECONDS", 0.001)


@pytest.fixture(scope="session")
def target_postgres(tmp_path_factory):
    return install_target("target-postgres", tmp_path_factory.mktemp("target"))


@pytest.fixture(scope="session")
def target_duckdb(tmp_path_factory):
    return install_target("target-duckdb", tmp_path_factory.mktemp("target"))


@pytest.fixture
def postgres_copy(postgres, target_postgres, tmp_path):
    return Postgres(target_postgres, tmp_path, postgres)


@pytest.fixture
def duckdb_copy(target_duckdb, tmp_path):
    return DuckDB(target_duckdb, tmp_path)
