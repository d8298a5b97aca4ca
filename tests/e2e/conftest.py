import pytest

from tests.e2e.postgres import running_postgres


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """An empty database of this test's own."""
    return postgres_server.create_another()
