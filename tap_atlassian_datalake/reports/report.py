"""The parts that all reports share: a row for each stream, and output as text or JSON."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from tap_atlassian_datalake.errors import TableError, working_on
from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.sharing.read_ahead import ReadAhead
from tap_atlassian_datalake.sync.job import Job, TableJob, runnable


@dataclass
class Row:
    """One stream in a report. `--json` prints its fields, with null for any that is unknown."""

    stream: str
    error: str | None = None


AnyRow = TypeVar("AnyRow", bound=Row)


@dataclass(frozen=True)
class Report:
    """A report's result: `text` for people, and `rows` and `details` for `--json`."""

    rows: Sequence[Row] = ()
    text: str = ""
    # A failure that does not belong to one stream.
    error: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether nothing failed."""
        return not (self.error or any(row.error for row in self.rows))

    def as_json(self) -> str:
        """Return the report as one JSON object."""
        streams = [asdict(row) for row in self.rows]
        document = {"ok": self.ok, "error": self.error, **self.details, "streams": streams}
        return json.dumps(document, indent=2, default=datetime.isoformat)


def describe_streams(
    jobs: Sequence[Job],
    new_row: Callable[[str], AnyRow],
    fill: Callable[[TableJob, AnyRow], None],
    parallel: int = 0,
) -> list[AnyRow]:
    """Make a row for each job, and call `fill` on it.

    A `TableError` goes into that row's `error`, and does not stop the other rows. Up to `parallel`
    rows are filled at once.
    """

    def describe(job: Job) -> AnyRow:
        row = new_row(job.name)
        try:
            with working_on(job.name):
                fill(runnable(job), row)
        except TableError as error:
            row.error = str(error)
        return row

    if not parallel:
        return list(map(describe, jobs))
    with ReadAhead(describe, jobs, parallel) as described:
        return [row.result() for _, row in described]


def not_selected(streams: Sequence[str]) -> str:
    """Return a note that names the unselected streams, as Meltano may have used an old catalog."""
    if not streams:
        return ""
    return layout.paragraph(
        f"Not selected: {', '.join(streams)}. If that is wrong under Meltano, first run "
        "`meltano invoke --dump=catalog` for the tap."
    )


def failures(rows: Sequence[Row]) -> str:
    """List the failed streams with their causes. Lines are not wrapped, so grep finds both."""
    return "\n".join(
        layout.printable(f"{row.stream} failed: {row.error}") for row in rows if row.error
    )
