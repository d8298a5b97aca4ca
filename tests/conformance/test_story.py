"""The story against each loader, through the set-up that meltano.yml gives it.

A loader that PyPI lacks is tested only when TESTS_LOADER_SOURCES says where its source is.
"""

import os
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.conformance import destinations
from tests.conformance.pipeline import ENVIRONMENT, SOURCES, installed_pipeline, plugins_of
from tests.conformance.servers import MYSQL_PASSWORD, MYSQL_USER, start_clickhouse, start_mysql
from tests.conformance.story import Story
from tests.e2e.hub import hub_defaults
from tests.e2e.packages import REPOSITORY
from tests.e2e.project import (
    ARROW_LOADER,
    ARROW_TAP,
    DUCKDB,
    DUCKDB_ARROW,
    POSTGRES,
    TAP,
    variable_for,
)
from tests.emulators.servers import LOOPBACK_ONLY

pytestmark = pytest.mark.extended

SNOWFLAKE_LOGIN = {"account": "tests", "user": "tests", "password": "synthetic", "warehouse": "w"}
# Undoes what meltano.yml's extractor sets for target-postgres.
NOT_INHERITED = {"emit_activate_version_messages": False}


def setup(name):
    return plugins_of(REPOSITORY / "loaders" / f"{name}.yml")


SETUPS = [plugins_of(file) for file in REPOSITORY.glob("loaders/*.yml")]


def changed_by(story):
    """Run the whole story, and return the names of the values that the loader changed."""
    for step in story.steps:
        step()
    print(*story.changed_values.items(), sep="\n")  # noqa: T201 - shown if the test fails
    return set(story.changed_values)


def with_defaults(name, folder):
    """Write a set-up whose tap has the Hub's defaults, and whose loader has its own."""
    definition = yaml.safe_load((REPOSITORY / "loaders" / f"{name}.yml").read_text())
    (extractor,), (loader,) = definition["plugins"].values()
    where_to_verify = {k: v for k, v in extractor["config"].items() if k.startswith("copy_")}
    extractor["config"] = hub_defaults() | where_to_verify | NOT_INHERITED
    del loader["config"]
    loader["executable"] = loader["executable"].removeprefix("patched-")
    file = folder / "defaults.yml"
    file.write_text(yaml.safe_dump(definition))
    return file


def from_source(test):
    """Leave a test out unless the loaders' sources are given."""
    test.__test__ = SOURCES in os.environ
    return test


def variables_for(plugin, **settings):
    return {variable_for(plugin, name): str(value) for name, value in settings.items()}


@pytest.fixture
def tell(share, tmp_path):
    """Run the story through Meltano, and return the names of the changed values."""

    def tell(plugins, destination, server=None, *, settings=(), variables=()):
        """`plugins` is an extractor and a loader of this repository, or a set-up file."""
        file = plugins if isinstance(plugins, Path) else None
        extractor, loader = plugins_of(file) if file else plugins
        variables = {
            **getattr(server, "environment", LOOPBACK_ONLY),
            **variables_for(loader, **dict(settings)),
            **dict(variables),
        }
        with installed_pipeline(tmp_path, share, extractor, loader, variables, file) as pipeline:
            story = Story(share, pipeline, destination(pipeline.loader_settings, server))
            changed = changed_by(story)
            if plugins in SETUPS:
                wrong = pipeline.meltano("run", TAP, loader)
                assert wrong.exit_code == 1
                assert "Run the set-up's job instead" in wrong.stderr
        return changed

    return tell


def test_postgres(tell, postgres):
    settings = {**postgres.settings, "default_target_schema": "atlassian"}

    assert tell((TAP, POSTGRES), destinations.Postgres, postgres, settings=settings) == set()


def test_fast_postgres(tell, postgres):
    variables = {
        **variables_for(POSTGRES, **postgres.settings),
        **variables_for(ARROW_LOADER, default_target_schema="atlassian"),
        **variables_for(ARROW_TAP, copy_schema="atlassian"),
    }

    changed = tell((ARROW_TAP, ARROW_LOADER), destinations.Postgres, postgres, variables=variables)

    assert changed == set()


def test_fast_duckdb(tell):
    assert tell((f"{TAP}-duckdb-arrow", DUCKDB_ARROW), destinations.DuckDB) == set()


def test_duckdb(tell):
    assert tell((f"{TAP}-duckdb", DUCKDB), destinations.DuckDB) == {"empty_text"}


def test_snowflake(tell, snowflake_emulator, tmp_path):
    settings = {**SNOWFLAKE_LOGIN, "database": snowflake_emulator.create_database()}
    folder = tmp_path / "batch files"
    extractor, _ = plugins = setup("snowflake")
    variables = variables_for(extractor, batch_config_storage_root=folder)

    changed = tell(
        plugins, destinations.Snowflake, snowflake_emulator, settings=settings, variables=variables
    )

    assert changed == set()
    assert list(folder.iterdir()) == [], "the failed runs' files are left"


def test_pipelinewise_postgres(tell, postgres):
    settings = {**postgres.settings, "dbname": postgres.name}
    destination = destinations.PipelinewisePostgres

    changed = tell(setup("pipelinewise-postgres"), destination, postgres, settings=settings)

    assert changed == set()


def test_csv(tell):
    assert tell(setup("csv"), destinations.Csv) == {"a_formula"}


def test_hubs_defaults_with_a_loader_that_overwrites(tell, tmp_path):
    changed = tell(with_defaults("csv", tmp_path), destinations.Csv)

    # The loader writes nested values as Python's text.
    nested = {"a_map", "a_struct", "array_of_structs", "array_of_text", "array_with_a_null"}
    assert changed == nested | {"nested_double", "empty_text"}


@from_source
def test_bigquery(tell, bigquery_emulator):
    settings = {"project": bigquery_emulator.project}

    changed = tell(setup("bigquery"), destinations.BigQuery, bigquery_emulator, settings=settings)

    assert changed == set()


@from_source
def test_clickhouse(tell, once):
    database = f"atlassian_{ENVIRONMENT}"
    port = once.make("clickhouse", partial(start_clickhouse, once, database=database))
    settings = {"host": "127.0.0.1", "port": port, "password": "p@ss/word#1"}

    changed = tell(setup("clickhouse"), destinations.ClickHouse, settings=settings)

    assert changed == set()


@from_source
def test_mysql(tell, once):
    server = once.make("mysql", partial(start_mysql, once))
    login = {"user": MYSQL_USER, "password": MYSQL_PASSWORD, "database": "warehouse"}
    settings = {"host": "127.0.0.1", "port": server.port, **login}

    changed = tell(setup("mysql"), destinations.MySQL, server, settings=settings)

    assert changed == set()


@from_source
def test_parquet(tell):
    assert tell(setup("parquet"), destinations.Parquet) == set()
