import os

import pytest

from tests.support.delta_log import unpack_tables
from tests.support.share import FaultServer


def pytest_configure(config):
    """The SDK warns of a Python's end of life from a certain date on, in every log."""
    end_of_life = "ignore:Python 3:FutureWarning"
    config.addinivalue_line("filterwarnings", end_of_life)
    os.environ["PYTHONWARNINGS"] = end_of_life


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
