"""Parses roles.yml, and refuses a file of the wrong form. `role_map` gives it its meaning."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import yaml

from tap_atlassian_datalake.analytics.dbt.roles import (
    ENTITIES,
    HISTORY_FIELDS,
    TEXT_COLUMNS,
    VALUES,
)
from tap_atlassian_datalake.analytics.dbt.text import template
from tap_atlassian_datalake.errors import SettingsError, quoted

FILE = "roles.yml"
TABLE, MODEL = "table", "model"
MARTS_WITH_CHOSEN_COLUMNS = ("issues", "cycle_times", "issues_in_progress")

_COLUMN_NAME = re.compile(r"[a-z][a-z0-9_]{0,62}")


@dataclass(frozen=True)
class Sql:
    """An expression that the user wrote, over the columns of an entity's table or model."""

    text: str


# A table's or column's name, an expression, or False for a role that is to stay empty.
Choice = str | Sql | Literal[False]


@dataclass(frozen=True)
class Fields:
    """The fields that the user chose, each by its id or name. The mappings are by column name."""

    history: tuple[str, ...]
    text_columns: Mapping[str, str]
    number_columns: Mapping[str, str]


@dataclass(frozen=True)
class RolesFile:
    """What roles.yml says. Blank entries are left out, and `snapshots` is None if it is blank."""

    choices: Mapping[str, Mapping[str, Choice]]
    values: Mapping[str, tuple[str, ...]]
    fields: Fields
    snapshots: tuple[str, ...] | None
    join_on_workspace: bool


def parse_roles_file(content: bytes) -> RolesFile:
    """Check the file's content, which may be empty, and fill in the defaults."""
    sections = [*ENTITIES, "join_on_workspace", "values", "fields", "snapshots"]
    given = _section(_parse(content), FILE, sections)
    join_on_workspace = given.get("join_on_workspace", True)
    if not isinstance(join_on_workspace, bool):
        raise _invalid("`join_on_workspace` must be true or false")
    values = VALUES | _section(given.get("values"), "`values`", VALUES)
    return RolesFile(
        {name: _choices(name, given.get(name)) for name in ENTITIES},
        {name: _texts(words, f"values.{name}") for name, words in values.items()},
        _fields(given.get("fields")),
        _texts(given["snapshots"], "snapshots") if "snapshots" in given else None,
        join_on_workspace,
    )


def _choices(entity: str, section: Any) -> dict[str, Choice]:
    given = _section(section, f"`{entity}`", [TABLE, MODEL, *ENTITIES[entity].roles])
    if MODEL in given and TABLE in given:
        raise _invalid(f"`{entity}` has both `table` and `model`. Keep one")
    if MODEL in given and not re.fullmatch(r"\w+", given[MODEL] if _is_text(given[MODEL]) else ""):
        raise _invalid(f"`{entity}.model` must be the name of a dbt model, such as my_{entity}")
    return {role: _choice(entity, role, choice) for role, choice in given.items()}


def _choice(entity: str, role: str, choice: Any) -> Choice:
    if choice is False:
        return False
    if isinstance(choice, str):
        return choice
    if role != TABLE and isinstance(choice, dict) and list(choice) == ["sql"]:
        if not _is_text(choice["sql"]):
            raise _invalid(f"`{entity}.{role}.sql` must be an expression, in quotes")
        return Sql(choice["sql"].strip())
    expression = "" if role == TABLE else ', or {sql: "an expression"}'
    raise _invalid(f"`{entity}.{role}` must be one name, in quotes if it is not a word{expression}")


def _fields(section: Any) -> Fields:
    given = _section(section, "`fields`", ["history", "text_columns", "number_columns"])
    taken = {
        column["name"]: mart
        for mart in reversed(MARTS_WITH_CHOSEN_COLUMNS)
        for column in yaml.safe_load(template(f"models/marts/{mart}.yml"))["models"][0]["columns"]
    }
    given.setdefault("text_columns", TEXT_COLUMNS)
    for kind in ("text_columns", "number_columns"):
        columns = given.setdefault(kind, {})
        if not (isinstance(columns, dict) and all(map(_is_text, columns.values()))):
            raise _invalid(f"`fields.{kind}` must hold lines of the form `column: field`")
        for name in columns:
            if not (isinstance(name, str) and _COLUMN_NAME.fullmatch(name)):
                raise _invalid(
                    f"`fields.{kind}` has {quoted(name)}. A column's name must begin with a "
                    "letter, and hold only lower-case letters, digits and underscores"
                )
            if name in taken:
                raise _invalid(
                    f"`fields.{kind}` has {quoted(name)}, which `{taken[name]}` has already"
                )
            taken[name] = "issues"
    history = _texts(given.get("history", HISTORY_FIELDS), "fields.history")
    return Fields(history, given["text_columns"], given["number_columns"])


class _UniqueKeyLoader(yaml.SafeLoader):
    """Refuses a repeated key. PyYAML would silently let it replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:  # noqa: FBT001, FBT002
        names = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in names[:position]:
                raise _invalid(f"line {key.start_mark.line + 1} repeats {quoted(key.value)}")
        return super().construct_mapping(node, deep)


def _parse(content: bytes) -> Any:
    try:
        return yaml.load(content, _UniqueKeyLoader)  # noqa: S506 - it is a SafeLoader
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _invalid(f"line {line} is not valid YAML ({error.problem})") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise _invalid(f"it is not valid YAML ({error})") from None


def _section(value: Any, where: str, known: Collection[str]) -> dict[str, Any]:
    """Return a mapping's entries, less the blank ones."""
    if not isinstance(value, dict | None):
        raise _invalid(f"{where} must hold lines of the form `name: value`")
    if unknown := [key for key in value or () if key not in known]:
        raise _invalid(f"{where} has {quoted(unknown[0])}, which is none of {', '.join(known)}")
    return {key: entry for key, entry in (value or {}).items() if entry is not None}


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _texts(value: Any, where: str) -> tuple[str, ...]:
    if not (isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)):
        raise _invalid(f'`{where}` must be a list of text, such as ["a", "3"]')
    return tuple(dict.fromkeys(value))


def _invalid(problem: str) -> SettingsError:
    return SettingsError(
        f"{FILE} cannot be used: {problem}. Correct it, or delete it to start over."
    )
