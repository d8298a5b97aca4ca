"""Reads the marts in batches, and keeps only the rows about the period and about open work.

The rows are summarised here and not in SQL, so that one implementation serves every database.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl
import pyarrow as pa

from tap_atlassian_datalake.copy.database import Database

WEEKS_SHOWN = 26
PROJECT = ("workspace_id", "project_id", "project_key", "project_name")
# Both are null in the rows that count every issue.
SLICE = ("slice_by", "slice_value")

_ISSUE = ("workspace_id", "issue_id")
_FLOW_COUNTS = ("created_issues", "finished_issues")
_FLOW_CHANGES = ("to_do_change", "in_progress_change")
_TIME = pa.timestamp("us")


@dataclass(frozen=True)
class Period:
    """The days that the charts cover, with both ends included."""

    first_day: date
    last_day: date

    @classmethod
    def ending(cls, last_day: date) -> "Period":
        """Return the period that begins on a Monday and has `WEEKS_SHOWN` weeks."""
        monday = last_day - timedelta(days=last_day.weekday())
        return cls(monday - timedelta(weeks=WEEKS_SHOWN - 1), last_day)

    def covers(self, column: str) -> pl.Expr:
        """Tell whether a column's date or time is in the period."""
        return pl.col(column).cast(pl.Date).is_between(self.first_day, self.last_day)


@dataclass(frozen=True)
class Mart:
    """A mart, the columns to read, and how to shrink one batch of it."""

    name: str
    columns: Mapping[str, pa.DataType]
    shrink: Callable[[pl.DataFrame, Period], pl.DataFrame] = lambda rows, _: rows

    def why_unreadable(self, database: Database) -> str | None:
        """Say why the mart cannot be read, if it cannot."""
        stored = {name.lower() for name in database.columns(database.table_for(self.name))}
        if not stored:
            return f"the schema {database.schema} has no mart {self.name}"
        if lacking := [name for name in self.columns if name not in stored]:
            return f"the mart {self.name} has no column {lacking[0]}"
        return None

    def batches(self, database: Database, *columns: str) -> Iterator[pl.DataFrame]:
        """Yield these columns, or all. The first batch is empty, so that there always is one."""
        schema = pa.schema({name: self.columns[name] for name in columns or self.columns})
        yield pl.DataFrame(schema.empty_table())
        with closing(database.read_columns(database.table_for(self.name), schema.names)) as batches:
            for batch in batches:
                yield pl.DataFrame(batch.cast(schema, safe=False))


def newest_day(database: Database, mart: Mart, column: str, today: date) -> date | None:
    """Return the latest date in a mart's column. A date after today is a mistake, and ignored."""
    days = pl.col(column).cast(pl.Date)
    batches = mart.batches(database, column)
    newest = (batch.select(days.filter(days <= today).max()).item() for batch in batches)
    return max(filter(None, newest), default=None)


def read_rows(database: Database, marts: Sequence[Mart], period: Period) -> dict[str, pl.DataFrame]:
    """Return the rows that each mart keeps, once with no slice and once for each of theirs."""
    kept = {
        mart.name: pl.concat(mart.shrink(batch, period) for batch in mart.batches(database))
        for mart in marts
    }
    parts = {name: [rows] for name, rows in kept.items()}
    if not ISSUE_SLICES.why_unreadable(database):
        about_issues = [name for name, rows in kept.items() if "issue_id" in rows.columns]
        issues = (kept[name].select(_ISSUE) for name in about_issues)
        slices = _slices_of(database, pl.concat([_no_rows(_ISSUE), *issues]))
        for name in about_issues:
            parts[name].append(kept[name].join(slices, on=_ISSUE))
    return {name: pl.concat([_no_rows(SLICE), *parts[name]], how="diagonal") for name in kept}


def _slices_of(database: Database, issues: pl.DataFrame) -> pl.DataFrame:
    batches = ISSUE_SLICES.batches(database)
    return pl.concat(batch.join(issues, on=_ISSUE, how="semi") for batch in batches)


def _no_rows(columns: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(schema=dict.fromkeys(columns, pl.String))


def _flow_in_period(days: pl.DataFrame, period: Period) -> pl.DataFrame:
    """Move the changes of earlier days to the period's first, and add the rows with no slice."""
    days = days.filter(pl.col("day") <= period.last_day).with_columns(
        pl.col("day").clip(lower_bound=period.first_day),
        pl.col(_FLOW_COUNTS) * period.covers("day"),
    )
    # Each issue has one type, so those rows count each issue once.
    every_issue = days.filter(slice_by="issue_type").drop(SLICE)
    both = pl.concat([days, every_issue], how="diagonal")
    return both.group_by(*PROJECT, *SLICE, "day").sum()


def _texts(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, pa.string())


ISSUE_SLICES = Mart("issue_slices", _texts(*_ISSUE, *SLICE))
DAILY_FLOW = Mart(
    "daily_flow",
    _texts(*PROJECT, *SLICE)
    | {"day": pa.date32()}
    | dict.fromkeys((*_FLOW_COUNTS, *_FLOW_CHANGES), pa.int64()),
    _flow_in_period,
)
CYCLE_TIMES = Mart(
    "cycle_times",
    _texts(*PROJECT, "issue_id", "issue_type", "resolution")
    | {"finished_at": _TIME, "cycle_days": pa.float64()},
    lambda issues, period: issues.filter(period.covers("finished_at")),
)
ISSUES_IN_PROGRESS = Mart(
    "issues_in_progress",
    _texts(*PROJECT, "issue_id", "issue_key", "summary", "issue_type", "status")
    | {"started_at": _TIME},
)
ISSUE_HIERARCHY = Mart(
    "issue_hierarchy",
    _texts(*PROJECT, "issue_id", "issue_key", "summary", "status_category")
    | {"is_epic": pa.bool_()}
    | dict.fromkeys(("descendants", "done_descendants"), pa.int64())
    | dict.fromkeys(("descendant_points", "done_descendant_points"), pa.float64()),
    lambda issues, _: issues.filter(
        "is_epic", pl.col("status_category").ne_missing("done"), pl.col("descendants") > 0
    ),
)
SPRINTS = Mart(
    "sprints",
    _texts(*PROJECT, "sprint_name")
    | {"completed_at": _TIME}
    | dict.fromkeys(("committed_issues", "added_issues", "completed_issues"), pa.int64())
    | dict.fromkeys(("committed_points", "added_points", "completed_points"), pa.float64()),
    # A sprint may be completed after the last day on which an issue moved.
    lambda sprints, period: sprints.filter(pl.col("completed_at").dt.date() >= period.first_day),
)
