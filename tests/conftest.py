import pytest

from tests.support.delta_log import unpack_tables
from tests.support.share import FaultServer


@pytest.fixture
def share():
    """A running Delta Sharing server with no tables yet."""
    server = FaultServer()
    with server.running():
        yield server


@pytest.fixture(scope="session")
def delta_tables(tmp_path_factory):
    """The folder of the Spark- and Databricks-written tables."""
    return unpack_tables(tmp_path_factory.mktemp("delta"))
