"""`--dbt`: writes the project for the selected streams, and says what it holds and lacks."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tap_atlassian_datalake.analytics.dbt.project import Project, write_project
from tap_atlassian_datalake.analytics.dbt.role_map import Gap
from tap_atlassian_datalake.analytics.dbt.roles_file import FILE
from tap_atlassian_datalake.analytics.dbt.tables import CopiedStream
from tap_atlassian_datalake.copy.url import DEFAULT_SCHEMA
from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.reports.report import (
    Report,
    Row,
    describe_streams,
    failures,
    not_selected,
)
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.singer import run_stream
from tap_atlassian_datalake.sync.job import Job, TableJob
from tap_atlassian_datalake.sync.spec import MappedStream, tombstone_flag

_MAX_CANDIDATES = 8
_START_DATE_WARNING = (
    "`start_date` cuts the history: the copy lacks each change, status and field value that was "
    "last refreshed before it. The marts' times and counts are wrong for older issues. Unset "
    "`start_date`, and run the pipeline with --full-refresh."
)
_SNAPSHOT_WARNING = (
    "A snapshot keeps every value that dbt has seen, including those that were since deleted, "
    "edited out or masked. This project has {snapshots}. To erase what the copy no longer has, run "
    "`dbt run-operation erase_from_snapshots`, and name each column that you have masked since: "
    "`--args '{{columns: [email]}}'`. To keep no history, write `snapshots: []` in {roles_file}, "
    "and run --dbt again."
)
_RUN_LOG = CopiedStream(run_stream.NAME, run_stream.NAME, run_stream.SCHEMA, run_stream.KEY)


@dataclass
class DbtRow(Row):
    """The staging models of one stream: a map may send it to several tables."""

    models: list[str] = field(default_factory=list)


def dbt(jobs: Sequence[Job], unselected: Sequence[str], settings: Settings, folder: Path) -> Report:
    """Write the project. A stream that cannot be described is left out, and fails the report."""
    streams = [_RUN_LOG] if settings.run_log else []

    def collect(job: TableJob, _: DbtRow) -> None:
        streams.extend(_copied(job, mapped) for mapped in job.spec.maps)

    rows = describe_streams(jobs, DbtRow, collect)
    schema = settings.copy_schema or DEFAULT_SCHEMA
    run_log = _RUN_LOG.table if settings.run_log else None
    project = write_project(folder, streams, schema, run_log, settings.copy_load_method)
    warnings = [_START_DATE_WARNING] if settings.start_date else []
    if project.snapshots:
        snapshots = ", ".join(project.snapshots)
        warnings.append(_SNAPSHOT_WARNING.format(snapshots=snapshots, roles_file=folder / FILE))
    for row in rows:
        row.models = [table.staging_model for table in project.tables if table.stream == row.stream]
    details = {
        "folder": str(folder),
        "copy_schema": schema,
        "marts": project.marts,
        "snapshots": project.snapshots,
        "left_out": {name: list(map(asdict, gaps)) for name, gaps in project.left_out.items()},
        "empty_roles": list(map(asdict, project.empty_roles)),
        "edited_files": project.edited_files,
        "removed_models": project.removed_models,
        "not_selected": unselected,
        "warnings": warnings,
    }
    text = layout.sections(
        _describe(project, folder, schema),
        *map(layout.paragraph, warnings),
        not_selected(unselected),
        failures(rows),
    )
    return Report(rows, text, details=details)


def _copied(job: TableJob, mapped: MappedStream) -> CopiedStream:
    spec = job.spec
    # A comment is about the share's values, so it may be untrue of those that a map computes.
    comments = {
        column.name: column.comment
        for column in spec.columns
        if column.comment and column.name not in mapped.computed
    }
    return CopiedStream(
        job.name,
        mapped.alias,
        mapped.schema,
        mapped.key,
        tombstone_flag(mapped),
        spec.head.comment,
        comments,
    )


def _describe(project: Project, folder: Path, schema: str) -> str:
    wrote = (
        f"Wrote a dbt project to {folder} for the copy in the schema {schema}: "
        f"{layout.counted(len(project.tables), 'staging model')}, "
        f"{layout.counted(len(project.snapshots), 'snapshot')} and "
        f"{layout.counted(len(project.marts), 'mart')}."
    )
    lacks = [
        f"Left out {name}, which lacks {', '.join(gap.role for gap in gaps)}."
        for name, gaps in project.left_out.items()
    ]
    if project.empty_roles:
        lacks.append(f"Read as null: {', '.join(gap.role for gap in project.empty_roles)}.")
    gaps = [gap for gaps in (*project.left_out.values(), project.empty_roles) for gap in gaps]
    advice = list(map(_advice, dict.fromkeys(gaps)))
    if advice:
        advice.append(f"To fill a role, edit {folder / FILE} and run --dbt again.")
    kept = [
        f"Kept your edits to {folder / path}, which may be out of date. Delete it to have it "
        "written anew."
        for path in project.edited_files
    ]
    removed = (
        f"Removed or disabled {', '.join(project.removed_models)}. dbt leaves what it built of "
        "them in the database, with the values of that time: drop those tables and views."
    )
    parts = ([wrote], lacks, advice, kept, [removed] if project.removed_models else [])
    return layout.sections(*("\n".join(map(layout.paragraph, lines)) for lines in parts))


def _advice(gap: Gap) -> str:
    shown = list(gap.candidates[:_MAX_CANDIDATES])
    if more := len(gap.candidates) - len(shown):
        shown.append(f"and {more} more")
    return f"{gap.role}: {gap.reason}." + (f" Could be: {', '.join(shown)}." if shown else "")
