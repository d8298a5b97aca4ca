"""The emulators as fixtures. The package's docstring shows how to use them."""

from functools import partial

import pytest

from tests.emulators.servers import start_bigquery, start_snowflake


def pytest_itemcollected(item):
    if {"snowflake_emulator", "bigquery_emulator"}.intersection(item.fixturenames):
        item.add_marker("extended")


@pytest.fixture(scope="session")
def snowflake_emulator(once):
    return once.make("fakesnow", partial(start_snowflake, once))


@pytest.fixture(scope="session")
def bigquery_emulator(once):
    return once.make("bqemulator", partial(start_bigquery, once))
