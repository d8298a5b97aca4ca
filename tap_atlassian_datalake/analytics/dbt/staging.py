"""Writes the sources, and each table's staging model and snapshot."""

import json
from collections.abc import Collection
from typing import Any

from tap_atlassian_datalake.analytics.dbt.tables import Column, Table
from tap_atlassian_datalake.analytics.dbt.text import (
    PACKAGE,
    indented,
    jinja_literal,
    jinja_text,
    ref,
    select,
    short_macro_names,
    to_yaml,
)
from tap_atlassian_datalake.copy import loaders
from tap_atlassian_datalake.sync.spec import DELETED_AT

_EXTRACTED_AT = "_sdc_extracted_at"
# By dbt's name for the loader's database.
_LOADERS = {
    "postgres": loaders.POSTGRES,
    "duckdb": loaders.DUCKDB,
    "snowflake": loaders.SNOWFLAKE,
    "bigquery": loaders.BIGQUERY,
}
_NESTED_TYPES = ("array", "json")


def staging_files(
    tables: Collection[Table], schema: str, run_log: Table | None, load_method: str | None
) -> dict[str, str]:
    """Return the sources and the staging models, by path."""
    quotable = jinja_literal(schema.replace('"', '""'))
    variable = f"var('atlassian_schema', {quotable})"
    source = {
        "name": PACKAGE,
        "description": "The copy of an Atlassian Data Lake share that the tap keeps.",
        "schema": f"{{{{ {variable} | upper if target.type == 'snowflake' else {variable} }}}}",
        "quoting": {"schema": True, "identifier": True},
        "tables": [_source(table, run_log, load_method) for table in tables],
    }
    return {
        "models/staging/sources.yml": to_yaml({"sources": [source]}),
        "models/staging/staging.yml": to_yaml({"models": list(map(_properties, tables))}),
        **{f"models/staging/{t.staging_model}.sql": _live_rows(t, load_method) for t in tables},
    }


def snapshot_name(table: Table) -> str:
    """Name the table's snapshot."""
    return f"snap_{table.safe_name}"


def snapshot_files(table: Table) -> dict[str, str]:
    """Return a snapshot that gains a row only when a row's content changes."""
    name = snapshot_name(table)
    columns = [
        column
        for column in table.columns.values()
        if column.name in table.key or not column.is_bookkeeping
    ]
    hooks = [
        f"{{{{ {PACKAGE}.set_aside_retyped_columns(sql) }}}}",
        f"{{{{ {PACKAGE}.add_array_columns(ref('{PACKAGE}', '{table.staging_model}')) }}}}",
    ]
    header = f"{short_macro_names('column')}{{{{ config(pre_hook={json.dumps(hooks)}) }}}}\n"
    query = header + select(list(map(_comparable, columns)), f"from {ref(table.staging_model)}")
    properties = {
        "name": name,
        "description": (
            f"Each state in which dbt saw a row of `{table.staging_model}`. "
            "A change or a delete sets `dbt_valid_to`."
        ),
        "config": {
            "unique_key": [_quoted(table.columns[column].safe_name) for column in table.key],
            "strategy": "check",
            "check_cols": "all",
            "hard_deletes": "invalidate",
        },
        "columns": list(map(_column_properties, columns)),
    }
    return {
        f"snapshots/{name}.sql": f"{{% snapshot {name} %}}\n{query}{{% endsnapshot %}}\n",
        f"snapshots/{name}.yml": to_yaml({"snapshots": [properties]}),
    }


def _quoted(name: str) -> str:
    """Quote a model's column as the macro `model_column` does, which properties cannot call."""
    others = jinja_literal({"bigquery": f"`{name}`", "snowflake": f'"{name.upper()}"'})
    return f"""{{{{ {others}.get(target.type, '"{name}"') }}}}"""


def _comparable(column: Column) -> str:
    name = f"column('{column.safe_name}')"
    if column.type in _NESTED_TYPES:
        return f"{{{{ {PACKAGE}.comparable({name}) }}}} as {{{{ {name} }}}}"
    return f"{{{{ {name} }}}}"


def _source(table: Table, run_log: Table | None, load_method: str | None) -> dict[str, Any]:
    description = f"The stream {jinja_text(table.stream)} as loaded, with any deleted rows."
    source: dict[str, Any] = {
        "name": table.safe_name,
        "identifier": f"{{{{ {_identifier(table)} }}}}",
        "description": _after_comment(table.comment, description),
    }
    if table.key and load_method != "append-only":
        test = {
            "name": f"source_{table.safe_name}_key",
            "arguments": {"columns": list(map(jinja_text, table.key))},
            # Each test scans its whole table, whether or not a mart reads it.
            "config": {"enabled": "{{ var('atlassian_test_source_keys', false) | as_bool }}"},
        }
        source["data_tests"] = [{f"{PACKAGE}.unique_key": test}]
    if run_log and table is not run_log:
        source["config"] = _freshness(table, run_log)
    return source


def _identifier(table: Table) -> str:
    """Write Jinja for the table's stored name. A source's properties cannot call a macro."""
    names = {
        database: loader.table_name(table.alias).replace('"', '""')
        for database, loader in _LOADERS.items()
    }
    usual = names["postgres"]
    others = {database: name for database, name in names.items() if name != usual}
    return f"{jinja_literal(others)}.get(target.type, {jinja_literal(usual)})"


def _freshness(table: Table, run_log: Table) -> dict[str, Any]:
    """Go by the run log: a table's own times cannot tell a quiet share from a dead pipeline."""
    log = f"{{{{ this.replace_path(identifier={_identifier(run_log)}) }}}}"
    stream = f"{{{{ {PACKAGE}.sql_string({jinja_literal(table.stream)}) }}}}"
    return {
        "loaded_at_query": (
            f"select max(finished_at) from {log} "  # noqa: S608
            f"where status = 'succeeded' and stream = {stream}"
        ),
        "freshness": {
            f"{level}_after": {
                "count": f"{{{{ var('atlassian_{level}_after_hours', {hours}) | as_number }}}}",
                "period": "hour",
            }
            for level, hours in (("warn", 26), ("error", 74))
        },
    }


def _live_rows(table: Table, load_method: str | None) -> str:
    rows = f"{{{{ source('{PACKAGE}', '{table.safe_name}') }}}}"
    conditions = []
    if load_method == "append-only" and table.key:
        key = ", ".join(f"{{{{ {_stored(name)} }}}}" for name in table.key)
        newest_first = f"{{{{ {_stored(_EXTRACTED_AT)} }}}} desc nulls last"
        rank = f"row_number() over (partition by {key} order by {newest_first}) as _sdc_place"
        rows = f"(\n{indented(select(['*', rank], f'from {rows}'))}) as versions"
        conditions.append("_sdc_place = 1")
    if table.has_deletes and load_method != "overwrite":
        conditions.append(f"{{{{ {_stored(DELETED_AT)} }}}} is null")
        if table.tombstone_flag:
            conditions.append(f"not coalesce({{{{ {_stored(table.tombstone_flag)} }}}}, false)")
    return short_macro_names("stored", "column", "type") + select(
        [f"{_typed(c)} as {{{{ column('{c.safe_name}') }}}}" for c in table.columns.values()],
        f"from {rows}",
        *([f"where {' and '.join(conditions)}"] if conditions else []),
    )


def _stored(name: str) -> str:
    """Write Jinja for the quoted name under which the copy holds a column."""
    return f"stored({jinja_literal(name)})"


def _typed(column: Column) -> str:
    stored = _stored(column.name)
    if column.type == "json":
        return f"{{{{ {PACKAGE}.without_json_null({stored}) }}}}"
    if column.type in {"text", "array"}:
        return f"{{{{ {stored} }}}}"
    return f"cast({{{{ {stored} }}}} as {{{{ type('{column.type}') }}}})"


def _properties(table: Table) -> dict[str, Any]:
    description = f"The live rows of {jinja_text(table.name)}, with their real types."
    return {
        "name": table.staging_model,
        "description": _after_comment(table.comment, description),
        "columns": list(map(_column_properties, table.columns.values())),
    }


def _column_properties(column: Column) -> dict[str, Any]:
    kind = "timestamp, in UTC" if column.type == "timestamp" else column.type
    description = f"The copy's column {jinja_text(column.name)} ({kind})."
    return {"name": column.safe_name, "description": _after_comment(column.comment, description)}


def _after_comment(comment: str | None, description: str) -> str:
    """Put the share's comment, if it has one, before a description as a paragraph of its own."""
    return f"{jinja_text(comment)}\n\n{description}" if comment else description
