"""A target's rows in the form of `Table.live_rows`, so that the two compare value for value."""

import json
from datetime import date
from decimal import Decimal

import duckdb
import psycopg

from tap_atlassian_datalake.atlassian import TOMBSTONE_FLAG
from tests.support.rows import in_order
from tests.support.values import json_value


def live_in_postgres(database, name, delta_schema, schema="atlassian"):
    try:
        rows = database.rows(schema, name)
    except psycopg.errors.UndefinedTable:
        rows = []
    return _live(rows, delta_schema, _from_postgres)


def live_in_duckdb(path, name, delta_schema):
    with duckdb.connect(path, read_only=True) as database:
        cursor = database.execute(f'SELECT * FROM atlassian."{name}"')
        names = [column[0] for column in cursor.description]
        rows = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
    return _live(rows, delta_schema, _from_duckdb)


def as_duckdb_stores(rows):
    """target-duckdb loads by way of CSV, where an empty string is a null."""
    return in_order({k: None if v == "" else v for k, v in row.items()} for row in rows)


def _live(rows, delta_schema, convert):
    types = {field["name"]: field["type"] for field in delta_schema["fields"]}
    return in_order(
        {
            name: None if value is None else convert(value, types[name])
            for name, value in row.items()
            if name in types
        }
        for row in rows
        if row.get("_sdc_deleted_at") is None and not row.get(TOMBSTONE_FLAG)
    )


def _from_postgres(value, delta):
    if isinstance(delta, dict) or delta == "binary":
        return value
    if delta in {"float", "double"}:
        return float(value)
    # Decimals are not rounded to the column's scale here, which could hide a wrong digit.
    return format(value, "f") if isinstance(value, Decimal) else json_value(value, delta)


def _from_duckdb(value, delta):
    if isinstance(delta, dict):
        return json.loads(value)
    # target-duckdb stores a date or a decimal as text, and target-duckdb-arrow as what it is.
    return json_value(value, delta) if isinstance(value, date | Decimal) else value
