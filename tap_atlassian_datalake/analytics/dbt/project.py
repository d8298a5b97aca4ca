"""Puts the project together from the copy's tables and roles.yml."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tap_atlassian_datalake.analytics.dbt.folder import Folder
from tap_atlassian_datalake.analytics.dbt.marts import (
    DISABLED,
    MARTS,
    empty_roles,
    mart_files,
    missing_roles,
)
from tap_atlassian_datalake.analytics.dbt.role_map import Gap, fill_roles, role_map_text
from tap_atlassian_datalake.analytics.dbt.roles_file import FILE, parse_roles_file
from tap_atlassian_datalake.analytics.dbt.staging import (
    snapshot_files,
    snapshot_name,
    staging_files,
)
from tap_atlassian_datalake.analytics.dbt.tables import CopiedStream, Table, describe_tables
from tap_atlassian_datalake.analytics.dbt.text import safe_names, template, templates
from tap_atlassian_datalake.errors import OutputError

_MAX_SCHEMA_NAME = 59


@dataclass(frozen=True)
class Project:
    """What was written, and what was not."""

    tables: Sequence[Table]
    marts: Sequence[str]
    snapshots: Sequence[str]
    # Each mart or snapshot that was left out, with what it lacks.
    left_out: Mapping[str, Sequence[Gap]]
    # Roles that the marts can do without, and read as null.
    empty_roles: Sequence[Gap]
    edited_files: Sequence[str]
    # Models that the last project built and this one does not.
    removed_models: Sequence[str]


def models_schema(copy_schema: str) -> str:
    """Name the schema that the models are built in. Each copy in a database has its own."""
    return f"{safe_names([copy_schema], _MAX_SCHEMA_NAME)[copy_schema]}_dbt"


def write_project(
    root: Path,
    streams: Sequence[CopiedStream],
    schema: str,
    run_log: str | None = None,
    load_method: str | None = None,
) -> Project:
    """Write the project for a copy in this schema. `run_log` names the table that logs runs."""
    try:
        return _write(Folder(root), describe_tables(streams), schema, run_log, load_method)
    except OSError as error:
        raise OutputError(
            f"cannot use {error.filename or root}: {error.strerror}. "
            "Give a folder that you can write to."
        ) from None


def _write(
    folder: Folder,
    tables: Mapping[str, Table],
    schema: str,
    run_log: str | None,
    load_method: str | None,
) -> Project:
    roles = fill_roles(parse_roles_file(folder.edited(FILE) or b""), tables)
    left_out = {mart: gaps for mart in MARTS if (gaps := missing_roles(mart, roles))}
    marts = [mart for mart in MARTS if mart not in left_out]
    enabled_before = _enabled_models(folder)
    snapshot_tables = _snapshot_tables(folder, tables, enabled_before)

    files = {path: template(path) for path in (".gitignore", "dbt_project.yml")}
    files["profiles.yml"] = template("profiles.yml").replace("$SCHEMA", models_schema(schema))
    files[FILE] = role_map_text(roles, snapshot_tables)
    files |= templates("macros")
    files |= staging_files(tables.values(), schema, tables.get(run_log or ""), load_method)
    files |= mart_files(left_out, roles)

    snapshots = []
    keyed = tuple(name for name, table in tables.items() if table.key)
    for name in snapshot_tables:
        if name in keyed:
            files |= snapshot_files(tables[name])
            snapshots.append(snapshot_name(tables[name]))
        else:
            reason = f"no selected table with a key is named {name}"
            left_out[f"snap_{name}"] = [Gap("snapshots", reason, keyed)]

    edited = folder.write(files, user_file=FILE)
    removed = sorted(enabled_before - _enabled_models(folder))
    empty = empty_roles(marts, roles)
    return Project(list(tables.values()), marts, snapshots, left_out, empty, edited, removed)


def _snapshot_tables(
    folder: Folder, tables: Mapping[str, Table], models: Collection[str]
) -> Sequence[str]:
    """Name the tables that roles.yml lists for snapshots, or else those that have one already.

    The list counts even in a file that was never edited, since a lost history cannot be rebuilt.
    """
    listed = parse_roles_file(folder.read(FILE) or b"").snapshots
    if listed is not None:
        return listed
    return [name for name, table in tables.items() if snapshot_name(table) in models]


def _enabled_models(folder: Folder) -> set[str]:
    """Name the generated models and snapshots that dbt would build from the folder as it is."""
    return {
        Path(path).stem
        for path, content in folder.generated_files()
        if path.startswith(("models/", "snapshots/"))
        and path.endswith(".sql")
        and not content.startswith(DISABLED.strip().encode())
    }
