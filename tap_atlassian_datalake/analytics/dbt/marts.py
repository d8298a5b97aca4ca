"""Decides which marts the filled roles allow, and writes the marts and all that they read."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import PurePosixPath

from tap_atlassian_datalake.analytics.dbt.intermediate import intermediate_files, model_name
from tap_atlassian_datalake.analytics.dbt.role_map import Filled, Gap, RoleMap
from tap_atlassian_datalake.analytics.dbt.roles import (
    ENTITIES,
    HISTORY_FIELDS,
    TEXT_COLUMNS,
    Entity,
)
from tap_atlassian_datalake.analytics.dbt.roles_file import (
    FILE,
    MARTS_WITH_CHOSEN_COLUMNS,
    TABLE,
    Fields,
)
from tap_atlassian_datalake.analytics.dbt.text import (
    PACKAGE,
    jinja_literal,
    jinja_text,
    templates,
    to_yaml,
)
from tap_atlassian_datalake.atlassian import WORKSPACE

_ISSUES = "issue.issue_id issue.project_id issue.status_id"
_CHANGES = "change.issue_id change.field_id change.from_value change.to_value change.created_at"
_HISTORY = f"issue.issue_id issue.status_id issue.created_at status.status_id {_CHANGES}"
_FLOW = f"{_HISTORY} issue.project_id status.status_category"
_FIELD_VALUES = "issue.issue_id field_value.issue_id field_value.field_id field_value.string_value"
_SPRINTS = f"{_FLOW} sprint.sprint_id sprint.start_at sprint.end_at"
# The roles without which a mart would be wrong. Any other that it reads may be null.
MARTS = {
    "projects": "project.project_id",
    "issues": _ISSUES,
    "issue_fields": _FIELD_VALUES,
    "status_history": _HISTORY,
    "cycle_times": _FLOW,
    "goal_hierarchy": "goal.goal_id goal.parent_goal_id",
    "issue_hierarchy": f"{_ISSUES} issue.parent_issue_id status.status_id status.status_category",
    "issue_slices": _ISSUES,
    "daily_backlog": _FLOW,
    "daily_flow": _FLOW,
    "weekly_throughput": _FLOW,
    "issues_in_progress": _FLOW,
    "field_history": f"{_FIELD_VALUES} issue.created_at {_CHANGES}",
    "sprints": _SPRINTS,
    "sprint_issues": _SPRINTS,
    "worklogs": "issue.issue_id worklog.issue_id worklog.time_spent_seconds",
}
DISABLED = "{{ config(enabled=false) }}\n"

_TEMPLATE_FOLDERS = ("analyses/", "data_tests/", "models/")


def missing_roles(mart: str, role_map: RoleMap) -> list[Gap]:
    """Return the unfilled roles that keep a mart from being built."""
    return _distinct(
        role_map.entities[entity].gaps[roles[0]]
        for entity, roles in _needs([mart], role_map)
        if not any(role in role_map.entities[entity].sources for role in roles)
    )


def empty_roles(marts: Collection[str], role_map: RoleMap) -> list[Gap]:
    """Return the unfilled roles that these marts read as null."""
    read = _with_ancestors(marts, templates(*_TEMPLATE_FOLDERS))
    return _distinct(
        filled.gaps[role]
        for name, filled in role_map.entities.items()
        if model_name(name) in read
        for role in filled.gaps
        if _is_missed(ENTITIES[name], role, filled)
        and (role != WORKSPACE or role_map.join_on_workspace)
    )


def mart_files(left_out: Mapping[str, Collection[Gap]], role_map: RoleMap) -> dict[str, str]:
    """Return every mart, with the models and tests around it, by path.

    A mart that is left out is still written, but disabled, so that it can be read.
    """
    marts = [mart for mart in MARTS if mart not in left_out]
    files = templates(*_TEMPLATE_FOLDERS)
    # A filled entity is built even if no mart reads it, since the user's own models may.
    filled = [model_name(name) for name, entity in role_map.entities.items() if entity.sources]
    enabled = _with_ancestors([*marts, *filled], files)
    needs = list(_needs(marts, role_map))
    for name in ENTITIES:
        files |= intermediate_files(name, role_map, [r for entity, r in needs if entity == name])
    for path, text in files.items():
        name = PurePosixPath(path).stem
        if not path.endswith(".sql"):
            continue
        if name in left_out:
            lacks = ", ".join(gap.role for gap in left_out[name])
            files[path] = f"{DISABLED}-- Disabled until {FILE} fills {lacks}.\n\n{text}"
        elif not enabled.issuperset([name] if path.startswith("models/") else _parents(text)):
            files[path] = f"{DISABLED}-- Disabled with the marts that it serves.\n\n{text}"
    for mart in MARTS_WITH_CHOSEN_COLUMNS:
        files[f"models/marts/{mart}.yml"] += _chosen_column_properties(role_map.fields)
    files["macros/role_values.sql"] = _role_values_macro(role_map)
    return files


def _needs(marts: Iterable[str], role_map: RoleMap) -> Iterator[tuple[str, list[str]]]:
    """Yield each need of these marts once: an entity, and the roles of which one is enough."""
    needs = [tuple(path.split(".")) for mart in marts for path in MARTS[mart].split()]
    if role_map.join_on_workspace:
        needs += [(entity, WORKSPACE) for entity, _ in needs]
    for entity, role in dict.fromkeys(needs):
        yield entity, ENTITIES[entity].alternatives(role)


def _is_missed(entity: Entity, role: str, filled: Filled) -> bool:
    """Tell whether the user should hear that a role is empty."""
    if not filled.sources:
        return TABLE in filled.chosen or not entity.is_extra
    if role in filled.chosen:
        return True
    is_replaced = any(other in filled.sources for other in entity.alternatives(role))
    return not (is_replaced or entity.roles[role].is_extra or entity.roles[role].stands_in_for)


def _distinct(gaps: Iterable[Gap]) -> list[Gap]:
    return list(dict.fromkeys(gaps))


def _parents(sql: str) -> list[str]:
    return re.findall(rf"ref\('{PACKAGE}', '(\w+)'\)", sql)


def _with_ancestors(models: Iterable[str], files: Mapping[str, str]) -> set[str]:
    """Name these models, and every model that they read directly or through others."""
    sql = {PurePosixPath(path).stem: text for path, text in files.items() if path.endswith(".sql")}
    found, waiting = set(), list(models)
    while waiting:
        if (model := waiting.pop()) not in found:
            found.add(model)
            waiting += _parents(sql.get(model, ""))
    return found


def _chosen_column_properties(fields: Fields) -> str:
    """Write YAML that continues the list of columns with which a mart's properties end."""
    columns = [
        {"name": name, "description": f"The value of the field {jinja_text(field)}."}
        for name, field in {**fields.text_columns, **fields.number_columns}.items()
    ]
    return re.sub(r"(?m)^(?=.)", "  ", to_yaml(columns)) if columns else ""


def _role_values_macro(role_map: RoleMap) -> str:
    fields = role_map.fields
    values = {
        **role_map.values,
        "history": fields.history,
        "text_columns": fields.text_columns,
        "number_columns": fields.number_columns,
        # A site need not have the fields that are there by default.
        "expected_fields": [
            *(field for field in fields.history if field.lower() not in HISTORY_FIELDS),
            *(
                field
                for field in fields.text_columns.values()
                if field not in TEXT_COLUMNS.values()
            ),
            *fields.number_columns.values(),
        ],
    }
    entries = "".join(f"        '{name}': {jinja_literal(v)},\n" for name, v in values.items())
    return (
        f"{{# What {FILE} gives under `values` and `fields`. #}}\n"
        "{% macro role_values() %}\n"
        f"    {{{{ return({{\n{entries}    }}) }}}}\n"
        "{% endmacro %}\n"
    )
