import os
import types

import pytest

from tap_atlassian_datalake.sharing import transport
from tests.sharing.checks import add_files


@pytest.fixture(autouse=True)
def _plain_network(monkeypatch):
    """No long waits between retries, and none of this machine's proxies or CAs."""
    monkeypatch.setattr(transport, "FIRST_WAIT_SECONDS", 0.001)
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")) or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait between retries, which are not waited."""
    seconds = []
    monkeypatch.setattr("tenacity.nap.time", types.SimpleNamespace(sleep=seconds.append))
    return seconds


@pytest.fixture
def table(share):
    """`things`, with three files of two rows."""
    return add_files(share)
