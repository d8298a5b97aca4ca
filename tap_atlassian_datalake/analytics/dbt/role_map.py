"""Decides what fills each role: the user's choice in roles.yml, or else a column of its name."""

import difflib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import yaml

from tap_atlassian_datalake.analytics.dbt.roles import ENTITIES, TEXT, Entity, Role
from tap_atlassian_datalake.analytics.dbt.roles_file import (
    FILE,
    MODEL,
    TABLE,
    Choice,
    Fields,
    RolesFile,
    Sql,
)
from tap_atlassian_datalake.analytics.dbt.tables import Column, Table
from tap_atlassian_datalake.atlassian import WORKSPACE

_HEADER = """\
# Which table and column of the copy fills each role in the marts. After an edit, run --dbt again.
# A blank is filled if a name matches. Write `false` to leave a role empty.
# A role can be an expression over its table's staging model: {sql: "lower(category)"}.
# In place of `table`, `model: my_model` reads a dbt model of yours whose columns are the roles.
"""
# Words that many unrelated names have.
_PREFIXES, _SUFFIXES = {"atlassian", "jira", "issue"}, {"id", "ref", "name", "at", "table"}


@dataclass(frozen=True)
class Gap:
    """A role that nothing fills, why, and the tables or columns that could."""

    role: str
    reason: str
    candidates: tuple[str, ...]


@dataclass(frozen=True)
class ModelColumn:
    """A column of the user's own model. One that roles.yml does not name may be absent."""

    name: str
    is_named: bool


RoleSource = Column | ModelColumn | Sql


@dataclass(frozen=True)
class Filled:
    """Where one entity comes from: a table of the copy, a model of the user's, or nowhere.

    Each role is in either `sources` or `gaps`.
    """

    sources: Mapping[str, RoleSource]
    gaps: Mapping[str, Gap]
    table: Table | None = None
    model: str | None = None
    # The roles, and `table`, for which roles.yml has an entry.
    chosen: Collection[str] = ()


@dataclass(frozen=True)
class RoleMap:
    """The user's choices, completed by name."""

    entities: Mapping[str, Filled]
    values: Mapping[str, tuple[str, ...]]
    fields: Fields
    join_on_workspace: bool


def fill_roles(given: RolesFile, tables: Mapping[str, Table]) -> RoleMap:
    """Fill every role that roles.yml or a matching name can fill."""
    no_workspace: dict[str, Choice] = {} if given.join_on_workspace else {WORKSPACE: False}
    entities = {
        name: replace(_fill(name, {**choices, **no_workspace}, tables), chosen=tuple(choices))
        for name, choices in given.choices.items()
    }
    return RoleMap(entities, given.values, given.fields, given.join_on_workspace)


def _fill(name: str, choices: Mapping[str, Choice], tables: Mapping[str, Table]) -> Filled:
    entity = ENTITIES[name]
    model = choices.get(MODEL)
    if isinstance(model, str):
        return _from_model(name, model, choices)
    table = _choose(f"{name}.{TABLE}", choices.get(TABLE), entity.tables, tables, "selected table")
    if isinstance(table, Gap):
        return Filled({}, dict.fromkeys(entity.roles, table))
    found = {
        role_name: _from_table(f"{name}.{role_name}", role, choices.get(role_name), tables[table])
        for role_name, role in entity.roles.items()
    }
    sources = {role: source for role, source in found.items() if not isinstance(source, Gap)}
    used = {source.name for source in sources.values() if isinstance(source, Column)}
    gaps = {
        role: replace(gap, candidates=tuple(c for c in gap.candidates if c not in used))
        for role, gap in found.items()
        if isinstance(gap, Gap)
    }
    return Filled(sources, gaps, table=tables[table])


def _from_model(entity: str, model: str, choices: Mapping[str, Choice]) -> Filled:
    """Fill each role from the model's column of its name, unless `choices` says otherwise."""
    sources: dict[str, RoleSource] = {}
    gaps = {}
    for role in ENTITIES[entity].roles:
        choice = choices.get(role)
        if choice is False:
            gaps[role] = _left_empty(f"{entity}.{role}")
        elif isinstance(choice, Sql):
            sources[role] = choice
        else:
            sources[role] = ModelColumn(choice or role, is_named=bool(choice))
    return Filled(sources, gaps, model=model)


def _from_table(path: str, role: Role, choice: Choice | None, table: Table) -> Column | Sql | Gap:
    if isinstance(choice, Sql):
        return choice
    name = path.partition(".")[2]
    fitting = [column.name for column in table.columns.values() if role.accepts(column)]
    kind = f"column of {table.name} that can be read as {role.type}"
    chosen = _choose(path, choice, (name, *role.other_names), fitting, kind)
    if not isinstance(chosen, Gap):
        return table.columns[chosen]
    # Text can hold anything, so only its name makes a text column a candidate.
    same_type = [
        c for c in table.columns.values() if choice is not False and c.type == role.type != TEXT
    ]
    # A time at which Atlassian stored a row looks right, and would make every mart wrong.
    offered = dict.fromkeys(
        column.name
        for column in (*same_type, *map(table.columns.__getitem__, chosen.candidates))
        if not column.is_bookkeeping or (name == WORKSPACE and WORKSPACE in column.name.lower())
    )
    return replace(chosen, candidates=tuple(offered))


def _choose(
    path: str, choice: Choice | None, usual: Sequence[str], names: Collection[str], kind: str
) -> str | Gap:
    """Find the chosen name among `names`, or else the first of the usual names that is there."""
    if choice is False:
        return _left_empty(path)
    wanted = [choice] if choice and isinstance(choice, str) else usual
    # With `stream_naming`, a table's own name follows its schema's.
    prefix = "(.*__)?" if path.endswith(f".{TABLE}") else ""
    for word in wanted:
        if word in names:
            return word
        matches = [name for name in names if re.fullmatch(f"(?i){prefix}{re.escape(word)}", name)]
        if len(matches) == 1:
            return matches[0]
    return Gap(path, f"no {kind} is named {wanted[0]}", _resembling(wanted, names))


def _resembling(wanted: Sequence[str], names: Collection[str]) -> tuple[str, ...]:
    """Return the names that have a word like one of a wanted name's, the most alike first."""
    words = [word for name in wanted for word in _telling_words(name)]
    alike = [
        name
        for name in names
        if any(difflib.get_close_matches(word, words, cutoff=0.65) for word in _telling_words(name))
    ]
    return tuple(sorted(alike, key=lambda n: -difflib.SequenceMatcher(None, wanted[0], n).ratio()))


def _telling_words(name: str) -> list[str]:
    """Split a name into words, and leave out the common ones unless it has no others."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]
    for common in (_SUFFIXES | _PREFIXES, _SUFFIXES):
        if telling := [word for word in words if word not in common]:
            return telling
    return words


def _left_empty(path: str) -> Gap:
    return Gap(path, f"{FILE} leaves it empty", ())


def role_map_text(role_map: RoleMap, snapshots: Collection[str]) -> str:
    """Write the first roles.yml, for a person to edit. An edited file is never written again."""
    lines = [_HEADER]
    for name, entity in ENTITIES.items():
        lines += _entity_lines(name, entity, role_map.entities[name])
    lines += [
        "# Set this to false if a table has no column for the site, and no two sites share an id.",
        f"join_on_workspace: {json.dumps(role_map.join_on_workspace)}\n",
        "# The share's words for three fields, for epics, and for status.status_category.",
        "values:",
        *(f"  {name}: {_flow(list(words))}" for name, words in role_map.values.items()),
        "\n# Fields, each by its id or name.",
        "fields:",
        "  # The fields that `field_history` covers.",
        f"  history: {_flow(list(role_map.fields.history))}",
        "  # Further columns of the issues. The dashboard can be sliced by each text column.",
        f"  text_columns: {_flow(dict(role_map.fields.text_columns))}",
        "  # Such as {budget: customfield_10042}.",
        "  number_columns:",
        "\n# The tables whose history dbt keeps. A snapshot keeps content that Atlassian erases.",
        f"snapshots: {_flow(list(snapshots))}\n",
    ]
    return "\n".join(lines)


def _entity_lines(name: str, entity: Entity, filled: Filled) -> list[str]:
    role_lines = (
        f"{_line(role_name, filled.sources.get(role_name)):<45} # {role.description}"
        for role_name, role in entity.roles.items()
    )
    return [f"# {entity.description}", f"{name}:", _line(TABLE, filled.table), *role_lines, ""]


def _line(key: str, found: Table | RoleSource | None) -> str:
    if isinstance(found, Table | Column):
        return f"  {key}: {_flow([found.name])[1:-1]}"
    return f"  {key}:"


def _flow(texts: list[str] | dict[str, str]) -> str:
    style = None if all(re.fullmatch(r"[\w ]+", text) for text in texts) else '"'
    options: dict[str, Any] = {"default_flow_style": True, "width": float("inf")}
    return str(yaml.safe_dump(texts, default_style=style, **options)).strip()
