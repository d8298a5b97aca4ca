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
from tap_atlassian_datalake.singer.masks.patterns import Action
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.context import RunContext
from tap_atlassian_datalake.sync.job import FailedTable, TableJob
from tap_atlassian_datalake.sync.spec import StreamSpec

_ADVICE = (
    "`Personal` is a guess from names and a few rows, so read the lists above too. These masks "
    "hide the columns that it marks, and the addresses in any text of any table. They leave the "
    "names and telephone numbers within a text: to be rid of those, `erase` its column."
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
    """One table, as the share has it. The selection of columns, masks and maps do not apply."""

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
    masks = {"*.*": Action.REDACT_EMAILS.value}
    parallel = context.settings.max_parallel_downloads
    rows = describe_streams(jobs, DescribeRow, partial(_fill, context, masks), parallel)
    rows.sort(key=lambda row: (-(row.bytes or 0), row.stream))
    details = {"masks": dict(sorted(masks.items()))}
    settings = yaml.safe_dump(details, sort_keys=False, width=1000).rstrip()
    text = layout.sections(
        _sizes(rows),
        *map(_columns, rows),
        failures(rows),
        layout.paragraph(_ADVICE, indent=0),
        settings,
    )
    return Report(rows, text, details=details)


def _fill(context: RunContext, masks: dict[str, str], job: TableJob, row: DescribeRow) -> None:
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
    found = {f.name: personal.guess(spec, f, sample.get(f.name)) for f in spec.columns}
    row.columns = [
        ColumnRow(f.name, type_name(f.type), f.comment, bool(found[f.name]), f.name in sample)
        for f in spec.columns
    ]
    for parts in found.values():
        masks |= {".".join((job.name, *path)): act.value for path, act in parts.items() if act}


def _is_worth_sampling(field: Field) -> bool:
    with suppress(TableError):
        arrow_type(field.type, field.name)  # Refuses a type that cannot be read.
        return personal.may_hold_text(field)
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
