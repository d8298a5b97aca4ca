"""`--views`: SQL for the live rows of each table in the target."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tap_atlassian_datalake.copy import loaders
from tap_atlassian_datalake.copy.dialects import parquet_files
from tap_atlassian_datalake.copy.live_rows import LiveRows
from tap_atlassian_datalake.copy.url import DEFAULT_SCHEMA, load_method_of, loader_of, path_of
from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.reports.report import Report, Row, describe_streams, failures
from tap_atlassian_datalake.settings import Settings
from tap_atlassian_datalake.sync.job import Job, TableJob
from tap_atlassian_datalake.sync.spec import DELETED_AT, MappedStream

logger = logging.getLogger(__name__)


@dataclass
class ViewRow(Row):
    """The statements for one stream: a map may send it to several tables."""

    sql: str | None = None


def views(jobs: Sequence[Job], settings: Settings) -> Report:
    """Write a view for each table that the streams load, in the dialect of `copy_url`."""
    rows = describe_streams(jobs, ViewRow, partial(_fill, settings))
    comments = "\n".join(f"-- {line}" for line in failures(rows).splitlines())
    return Report(rows, layout.sections(*(row.sql or "" for row in rows), comments))


def count_sql(job: TableJob, settings: Settings) -> str:
    """Give the query that counts the live rows of the stream's first table, on one line."""
    query = _live_rows(settings, job.spec.maps[0], "count(*)")
    return re.sub(r"\n(?=WHERE |QUALIFY |ORDER BY )", " ", f"{query};")


def _fill(settings: Settings, job: TableJob, row: ViewRow) -> None:
    row.sql = layout.sections(*(_view(settings, stream) for stream in job.spec.maps))


def _view(settings: Settings, stream: MappedStream) -> str:
    loader = loader_of(settings)
    view = loader.table_name(f"{stream.alias}_live")
    is_long = len(view.encode(errors="replace")) > loaders.LONGEST_POSTGRES_NAME_BYTES
    if is_long and loader is loaders.POSTGRES:
        logger.warning(
            "PostgreSQL cuts the name %s to %d bytes. Give the stream a shorter `__alias__`.",
            view,
            loaders.LONGEST_POSTGRES_NAME_BYTES,
        )
    return (
        f"CREATE OR REPLACE VIEW {_sql_name(settings, view)}{loader.dialect.view_options} AS\n"
        f"{_live_rows(settings, stream, _select_list(loader, stream))};"
    )


def _select_list(loader: loaders.Loader, stream: MappedStream) -> str:
    """Name a view's columns, unless `*` serves better.

    PostgreSQL expands `*` once, in the table's order, which is the only order in which it can
    replace a view. A flattened object's columns are known only from the table.
    """
    if loader.flattens_objects or not loader.dialect.views_need_column_names:
        return "*"
    names = (name for name in stream.schema["properties"] if name != DELETED_AT)
    return ", ".join(loader.dialect.quote(loader.column_name(name)) for name in names)


def _live_rows(settings: Settings, stream: MappedStream, select_list: str) -> str:
    """Write a query of a table's live rows. With no connection, every column is taken to exist."""
    loader = loader_of(settings)
    table = loader.table_name(stream.alias)
    if loader is loaders.PARQUET:
        source = parquet_files(path_of(settings) / table)
    else:
        source = _sql_name(settings, table)
    live = LiveRows.of(stream, load_method_of(settings), loader.column_name)
    return live.query(loader.dialect, select_list, source)


def _sql_name(settings: Settings, name: str) -> str:
    loader = loader_of(settings)
    schema = loader.schema_name(settings.copy_schema or DEFAULT_SCHEMA)
    return loader.dialect.identifier(*([schema] if loader.dialect.qualifies_views else []), name)
