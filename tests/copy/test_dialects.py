"""Each statement for Snowflake and BigQuery parses in its dialect, and names stay names.

The emulators accept SQL that the services refuse, so sqlglot gives a second opinion.
"""

import importlib
import sys
from unittest import mock

import pytest
import sqlglot
from sqlglot import exp

from tap_atlassian_datalake.copy import loaders
from tap_atlassian_datalake.copy.database import Column
from tap_atlassian_datalake.copy.live_rows import LiveRows
from tap_atlassian_datalake.copy.values import Kind
from tests.reports.running import tap

AWKWARD = 'a"b`c; --'
VENDOR_MODULES = (
    *("snowflake", "snowflake.connector", "google", "google.auth", "google.auth.exceptions"),
    *("google.api_core.exceptions", "google.cloud", "google.oauth2.service_account"),
)
TYPES = {
    "snowflake": (
        *("VARCHAR(16777216)", "NUMBER(38,0)", "FLOAT", "BOOLEAN", "DATE", "TIMESTAMP_NTZ(9)"),
        "VARIANT",
    ),
    "bigquery": ("STRING", "INT64", "FLOAT64", "BOOL", "DATE", "TIMESTAMP", "STRUCT"),
}
RULES = {
    "overwrite": LiveRows(),
    "upsert": LiveRows("deleted_at", "flag"),
    "append-only": LiveRows("deleted_at", "flag", (f"{AWKWARD}0",), "extracted_at"),
}


def reader_without_client(dialect):
    """The reader, with a mock for the vendor's client, and the statements that it runs."""
    vendor = mock.MagicMock()
    cursor = vendor.connector.connect().cursor().__enter__()
    cursor.execute().fetchall.side_effect = [[("DB",)], []]
    client = vendor.bigquery.Client()
    client.project = "my-project"
    vendor.auth.default.return_value = (None, None)
    vendor.NotFound = LookupError
    name = f"tap_atlassian_datalake.copy.readers.{dialect}"
    with mock.patch.dict(sys.modules, dict.fromkeys(VENDOR_MODULES, vendor)):
        module = importlib.import_module(name)
    cursor.execute.reset_mock()
    if dialect == "snowflake":
        return module.Snowflake({"account": "tests"}, AWKWARD, 1), cursor.execute
    return module.BigQuery({}, AWKWARD, 1), client.query_and_wait


def parsed(sql, dialect):
    (statement,) = sqlglot.parse(sql, dialect)
    # sqlglot takes a statement that it does not know for an opaque command.
    assert not isinstance(statement, exp.Command), sql
    return statement


@pytest.mark.parametrize("load_method", RULES)
@pytest.mark.parametrize("dialect", TYPES)
def test_readers_statements_parse_and_hold_no_key(dialect, load_method):
    reader, execute = reader_without_client(dialect)
    columns = [Column(f"{AWKWARD}{n}", kind, Kind.TEXT) for n, kind in enumerate(TYPES[dialect])]
    key, live = columns[:-1], RULES[load_method]

    reader.columns("things")
    list(reader.read_columns("things", [AWKWARD]))
    list(reader.read_live("things", columns, live))
    list(reader.find_live("things", key, [["the key"] * len(key)], columns, live))

    statements = [call.args[0] for call in execute.call_args_list]
    *_, whole_table, lookup = (parsed(sql, dialect) for sql in statements)
    for statement in (whole_table, lookup):
        names = {column.name for column in statement.find_all(exp.Column)}
        assert names >= {column.name for column in columns}
        assert [table.db for table in statement.find_all(exp.Table)] == [reader.schema]
    assert "the key" not in statements[-1]


@pytest.mark.parametrize(
    ("dialect", "limit"), [("snowflake", "timeout"), ("bigquery", "wait_timeout")]
)
def test_lookup_ends_with_the_timeout_and_a_whole_table_within_an_hour(dialect, limit):
    reader, execute = reader_without_client(dialect)
    key = [Column("id", TYPES[dialect][0], Kind.TEXT)]

    list(reader.find_live("things", key, [["the key"]], key, LiveRows()))
    list(reader.read_live("things", key, LiveRows()))

    assert [call.kwargs[limit] for call in execute.call_args_list[-2:]] == [1, 3600]


@pytest.mark.parametrize("load_method", RULES)
@pytest.mark.parametrize(
    ("dialect", "view"),
    [("snowflake", ("LAKE", "B_THINGS_LIVE")), ("bigquery", ("Lake", "site_1_things_live"))],
)
def test_views_are_written_in_the_dialect_of_copy_url(share, dialect, view, load_method):
    share.add_table("things")
    settings = {"copy_url": f"{dialect}://", "copy_schema": "Lake"}
    settings["stream_maps"] = {"things": None, "site-1.Things": {"__source__": "things"}}

    sql = tap(share, "--views", target_load_method=load_method, **settings).ok().stdout

    statement = parsed(sql, dialect)
    assert (statement.this.db, statement.this.name) == view
    assert statement.expression.is_star == (dialect == "bigquery")
    assert bool(statement.find(exp.Qualify)) == (load_method == "append-only")
    assert bool(statement.find(exp.Where)) == (load_method != "overwrite")


def test_bigquery_name_takes_the_escapes_of_a_string():
    assert loaders.BIGQUERY.dialect.quote("a\\`\nb") == r"`a\\\`\nb`"
