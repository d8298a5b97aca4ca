"""`--describe`: lists each table's size and columns, and guesses which hold personal data.

It prints no value from any row, so its output can be attached to a bug report.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import yaml

from tap_atlassian_datalake.commands import personal
from tap_atlassian_datalake.delta.sample import sample_columns
from tap_atlassian_datalake.delta.schema import Field, arrow_type, type_name
from tap_atlassian_datalake.errors import TableError
from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.reports.report import Report, Row, describe_streams, failures
from tap_atlassian_datalake.sharing.links import Links
from tap_atlassian_datalake.sharing.protocol import total_rows
from tap_atlassian_datalake.sharing.storage import Storage
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import FailedTable, TableJob
from tap_atlassian_datalake.sync.spec import StreamSpec

_NO_MASKS = "No column looks personal. That is a guess, so read the lists above too."
_MASKS = (
    "`Personal` is a guess from names and a few rows, and free text may hold anything. These "
    "settings would mask the columns that it marks:"
)


@dataclass
class ColumnRow:
    """One column of a table."""

    name: str
    type: str
    comment: str | None
    personal: bool
    # Whether the guess saw any of the column's values, and not only its name.
    sampled: bool


@dataclass
class DescribeRow(Row):
    """One table, as the share has it. The selection of columns and the maps do not apply."""

    table: str | None = None
    comment: str | None = None
    # It includes tombstones. None also when a file has no statistics.
    rows: int | None = None
    bytes: int | None = None
    files: int | None = None
    columns: list[ColumnRow] | None = None
    # The columns that may hold text, whose values the guess did not see.
    unsampled_text_columns: list[str] | None = None


def describe(tables: Mapping[str, StreamSpec | TableError], context: RunContext) -> Report:
    """Describe the tables, largest first."""
    jobs = [
        FailedTable(name, Bookmark(), spec)
        if isinstance(spec, TableError)
        else TableJob(name, Bookmark(), spec)
        for name, spec in tables.items()
    ]
    masks: dict[str, dict[str, str]] = {}
    parallel = context.settings.max_parallel_downloads
    rows = describe_streams(jobs, DescribeRow, partial(_fill, context, masks), parallel)
    rows.sort(key=lambda row: (-(row.bytes or 0), row.stream))
    details = {"stream_maps": dict(sorted(masks.items()))}
    settings = yaml.safe_dump(details, sort_keys=False, width=1000).rstrip()
    text = layout.sections(
        _sizes(rows),
        *map(_columns, rows),
        failures(rows),
        layout.paragraph(_MASKS if masks else _NO_MASKS, indent=0),
        settings if masks else "",
    )
    return Report(rows, text, details=details)


def _fill(
    context: RunContext, masks: dict[str, dict[str, str]], job: TableJob, row: DescribeRow
) -> None:
    spec = job.spec
    row.table, row.comment = str(spec.table), spec.head.comment
    listing = context.client.list_files(spec.table, None)
    listing.head.require_readable()
    files = listing.files
    row.rows, row.bytes, row.files = total_rows(files), sum(f.size for f in files), len(files)
    storage = Storage(context.client.transport, Links(context.client, listing, pinned=False))
    texts = list(filter(_is_worth_sampling, spec.columns))
    sample = sample_columns(storage, files, texts)
    row.unsampled_text_columns = [field.name for field in texts if field.name not in sample]
    found = [
        f for f in spec.columns if personal.is_personal(spec.table.name, f, sample.get(f.name))
    ]
    row.columns = [
        ColumnRow(
            f.name, type_name(f.type), f.comment, personal=f in found, sampled=f.name in sample
        )
        for f in spec.columns
    ]
    if found:
        masks[job.name] = personal.masks(found)


def _is_worth_sampling(field: Field) -> bool:
    with suppress(TableError):
        arrow_type(field.type, field.name)  # Refuses a type that cannot be read.
        return personal.holds_text(field)
    return False


def _sizes(rows: Sequence[DescribeRow]) -> str:
    return layout.table(
        ("Stream", ">Rows", ">Size", ">Files", ">Columns", ""),
        (
            (
                row.stream,
                row.rows,
                None if row.bytes is None else layout.size(row.bytes),
                row.files,
                None if row.columns is None else len(row.columns),
                layout.ERROR if row.error else "",
            )
            for row in rows
        ),
    )


def _columns(row: DescribeRow) -> str:
    if not row.columns:
        return ""
    guesses = dict.fromkeys(row.unsampled_text_columns or (), "not sampled")
    guesses |= {column.name: "yes" for column in row.columns if column.personal}
    lines = ((c.name, c.type, guesses.get(c.name, ""), c.comment or "") for c in row.columns)
    title = layout.paragraph(f"{row.stream}: {row.comment}" if row.comment else row.stream)
    return f"{title}\n{layout.table(('Column', 'Type', 'Personal', 'Comment'), lines)}"
