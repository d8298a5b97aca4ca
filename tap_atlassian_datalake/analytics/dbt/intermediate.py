"""Writes the `int_` models, which give the marts each entity with its roles as columns."""

from collections.abc import Collection, Sequence
from typing import Any

from tap_atlassian_datalake.analytics.dbt.role_map import (
    Filled,
    ModelColumn,
    RoleMap,
    RoleSource,
)
from tap_atlassian_datalake.analytics.dbt.roles import (
    CATEGORIES,
    ENTITIES,
    NUMBER,
    TEXT,
    TIMESTAMP,
    Entity,
)
from tap_atlassian_datalake.analytics.dbt.roles_file import Sql
from tap_atlassian_datalake.analytics.dbt.tables import Column
from tap_atlassian_datalake.analytics.dbt.text import (
    PACKAGE,
    indented,
    jinja_literal,
    jinja_sql,
    ref,
    select,
    short_macro_names,
    to_yaml,
)
from tap_atlassian_datalake.atlassian import CURSOR, WORKSPACE

# How many rows of the source had the id. Only models that keep one row for each id have it.
_SOURCE_ROWS = "source_rows"
_TEXT_CONVERSIONS = {NUMBER: "text_to_number", TIMESTAMP: "text_to_timestamp"}


def model_name(entity: str) -> str:
    """Name an entity's model. `int_change` is the part of the change log that is about status."""
    return "int_field_change" if entity == "change" else f"int_{entity}"


def intermediate_files(
    entity: str, role_map: RoleMap, needs: Collection[Sequence[str]]
) -> dict[str, str]:
    """Return an entity's model, its description and the test of its key, by path.

    `needs` has the groups of roles of which the enabled marts need at least one.
    """
    name, spec = model_name(entity), ENTITIES[entity]
    models = [_properties(name, spec.description, entity)]
    if entity == "change":
        models.append(_properties("int_change", "The changes of status.", entity))
    files = {
        f"models/intermediate/{name}.sql": _query(spec, role_map.entities[entity], needs),
        f"models/intermediate/int_{entity}.yml": to_yaml({"models": models}),
    }
    # A share may hold an account once for each site, so a repeat there is no fault.
    if WORKSPACE in spec.roles and spec.id_role in role_map.entities[entity].sources:
        files[f"data_tests/{spec.id_role}_does_not_repeat.sql"] = (
            "{{ config(severity='warn') }}\n\n"
            "-- The share has these ids under several keys. The marts use the newest row.\n"
            + select(
                [WORKSPACE, str(spec.id_role)], f"from {ref(name)}", f"where {_SOURCE_ROWS} > 1"
            )
        )
    return files


def _query(entity: Entity, filled: Filled, needs: Collection[Sequence[str]]) -> str:
    values = [
        f"{_value(name, role.type, filled.sources.get(name))} as {name}"
        for name, role in entity.roles.items()
    ]
    columns = [_category() if name == "status_category" else name for name in entity.roles]
    header = short_macro_names("column", "type") + _model_columns(filled, needs)
    if not entity.id_role:
        return header + select(values, _from(filled))

    key = ", ".join(role for role in (WORKSPACE, entity.id_role) if role in entity.roles)
    # The remaining roles break a tie, so that every build keeps the same row.
    order = [f"{role} nulls last" for role in entity.roles]
    if filled.table and (stamp := filled.table.column_named(CURSOR)):
        values.append(f"{_column(stamp.safe_name)} as refreshed_at")
        order.insert(0, "refreshed_at desc nulls last")
    ranking = [
        "*",
        f"row_number() over (partition by {key} order by {', '.join(order)}) as place",
        f"count({entity.id_role}) over (partition by {key}) as {_SOURCE_ROWS}",
    ]
    return (
        f"{header}with roles as (\n{indented(select(values, _from(filled)))}),\n\n"
        f"ranked as (\n{indented(select(ranking, 'from roles'))})\n\n"
    ) + select(
        [*columns, _SOURCE_ROWS], "from ranked", f"where place = 1 or {entity.id_role} is null"
    )


def _from(filled: Filled) -> str:
    if filled.model:
        return f"from {{{{ ref({jinja_literal(filled.model)}) }}}}"
    if filled.table:
        return f"from {ref(filled.table.staging_model)}"
    return "from (select 1 as one) as no_table where false"


def _model_columns(filled: Filled, needs: Collection[Sequence[str]]) -> str:
    """Write Jinja that lists the columns of the user's model, which only dbt can look up."""
    if not filled.model:
        return ""
    unnamed = {
        role
        for role, source in filled.sources.items()
        if isinstance(source, ModelColumn) and not source.is_named
    }
    possible = ([role for role in group if role in filled.sources] for group in needs)
    to_check = [roles for roles in possible if roles and unnamed.issuperset(roles)]
    arguments = f"ref({jinja_literal(filled.model)}), {jinja_literal(to_check)}"
    return f"{{%- set present = {PACKAGE}.own_model_columns({arguments}) -%}}\n"


def _value(role: str, sql_type: str, source: RoleSource | None) -> str:
    is_text_column = isinstance(source, Column) and source.type == TEXT
    if isinstance(source, Column) and is_text_column and sql_type in _TEXT_CONVERSIONS:
        text = f"""'nullif(' ~ column('{source.safe_name}') ~ ", '')\""""
        return f"{{{{ {PACKAGE}.{_TEXT_CONVERSIONS[sql_type]}({text}) }}}}"
    value = _raw_value(source)
    if not (isinstance(source, Column) and source.type == sql_type):
        value = f"cast({value} as {{{{ type('{sql_type}') }}}})"
    if role == WORKSPACE:
        # A null would join nothing.
        return f"coalesce({value}, '')"
    # target-duckdb stores an empty string as null, and the marts should not differ by that.
    return f"nullif({value}, '')" if source and sql_type == TEXT else value


def _raw_value(source: RoleSource | None) -> str:
    if isinstance(source, Column):
        return _column(source.safe_name)
    if isinstance(source, ModelColumn):
        if source.is_named:
            return _column(source.name)
        return f"{{{{ column('{source.name}') if '{source.name}' in present else 'null' }}}}"
    if isinstance(source, Sql):
        # A comment at the expression's end must not swallow the parenthesis.
        return (
            f"({jinja_sql(source.text)}\n)"
            if "--" in source.text
            else f"({jinja_sql(source.text)})"
        )
    return "null"


def _column(name: str) -> str:
    return f"{{{{ column({jinja_literal(name)}) }}}}"


def _category() -> str:
    """Write the column that turns the share's word for a status category into ours."""
    words = {name: f"['{name}'] + {PACKAGE}.role_values().{name}" for name in CATEGORIES}
    cases = (
        f"    when {{{{ {PACKAGE}.is_one_of('status_category', {words[name]}) }}}} then '{name}'"
        for name in CATEGORIES
    )
    return "\n    ".join(["case", *cases, "end as status_category"])


def _properties(name: str, description: str, entity: str) -> dict[str, Any]:
    columns = {role: spec.description for role, spec in ENTITIES[entity].roles.items()}
    if ENTITIES[entity].id_role:
        columns[_SOURCE_ROWS] = "How many rows of the source have this id. The newest is kept."
    return {
        "name": name,
        "description": f"{description} Its columns are the roles under `{entity}` in roles.yml.",
        "columns": [{"name": column, "description": text} for column, text in columns.items()],
    }
