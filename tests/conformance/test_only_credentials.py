"""The story with only credentials, for each loader on PyPI that keeps its rows between runs.

The tap is installed from its wheel, outside the checkout. Each loader is unpatched, and is told
only where to load.
"""

import pytest

from tests.conformance import destinations
from tests.conformance.pipe import Pipe
from tests.conformance.story import Story
from tests.conformance.test_story import SNOWFLAKE_LOGIN, changed_by
from tests.e2e.packages import install
from tests.e2e.project import TAP
from tests.emulators.environments import installed
from tests.emulators.servers import LOOPBACK_ONLY
from tests.support.preloaded import TAP_LIBRARIES, preload

pytestmark = pytest.mark.extended

# The test server's zone is New York, and the loaders' timestamp columns have none.
IN_UTC = {"PGTZ": "UTC"}


@pytest.fixture(scope="session")
def installed_tap(once, wheel):
    def make(folder):
        return preload(install(folder, wheel) / TAP, TAP_LIBRARIES, folder / TAP, once.at_end)

    return once.make("tap-alone", make)


@pytest.fixture
def tell(installed_tap, share, tmp_path):
    def tell(loader, destination, variables=()):
        destination.can_verify = False  # The tap is not told where the copy is.
        variables = LOOPBACK_ONLY | dict(variables)
        pipe = Pipe(tmp_path, share, installed_tap, loader, destination.settings, variables)
        return changed_by(Story(share, pipe, destination))

    return tell


def test_postgres(tell, target_postgres, postgres):
    settings = {**postgres.settings, "default_target_schema": "atlassian"}

    assert tell(target_postgres, destinations.Postgres(settings, postgres), IN_UTC) == set()


def test_singer_postgres(tell, once, postgres):
    # It pins a psycopg2 that builds on no current Python.
    packages = ("arrow==0.15.5", "psycopg2-binary", "singer-python==5.9.0")
    packages += ("backoff==1.8.0", "ciso8601", "jsonschema==2.6.0", "python-dateutil", "pytz")
    packages += ("setuptools<80", "simplejson", "six")
    programs = installed(once, "--no-deps", "singer-target-postgres==0.2.4", *packages)
    login = {**postgres.settings, "username": postgres.settings["user"], "schema": "public"}
    settings = {f"postgres_{name}": value for name, value in login.items()}
    # Otherwise it reports each start to its makers.
    settings["disable_collection"] = True

    changed = tell(programs / "target-postgres", destinations.SingerPostgres(settings, postgres))

    in_tables_of_their_own = {
        "array_of_structs",
        "array_of_text",
        "array_with_a_null",
        "empty_array",
    }
    assert changed == in_tables_of_their_own | {"a_map", "microseconds"}


def test_pipelinewise_postgres(tell, once, postgres):
    programs = installed(once, "pipelinewise-target-postgres==2.1.2", python="3.11")
    settings = {**postgres.settings, "dbname": postgres.name, "default_target_schema": "atlassian"}
    destination = destinations.Postgres(settings, postgres)

    changed = tell(programs / "target-postgres", destination, IN_UTC)

    assert changed == {"empty_text", "text_with_crlf", "text_with_escapes"}


def test_duckdb(tell, target_duckdb, tmp_path):
    settings = {"path": str(tmp_path / "copy.duckdb"), "default_target_schema": "atlassian"}

    assert tell(target_duckdb, destinations.DuckDB(settings)) == {"empty_text"}


def test_jsonl(tell, once, tmp_path):
    programs = installed(once, "target-jsonl==0.1.4")
    settings = {"destination_path": str(tmp_path), "do_timestamp_file": False}

    assert tell(programs / "target-jsonl", destinations.Jsonl(settings)) == set()


def test_snowflake(tell, once, snowflake_emulator):
    programs = installed(once, "meltanolabs-target-snowflake==0.20.4", "singer-sdk==0.55.0b3")
    database = snowflake_emulator.create_database()
    settings = {**SNOWFLAKE_LOGIN, "database": database, "default_target_schema": "atlassian"}
    destination = destinations.Snowflake(settings, snowflake_emulator)

    assert tell(programs / "target-snowflake", destination, snowflake_emulator.environment) == set()
