"""Reads the marts in batches, and keeps only the few rows for each project that the charts need.

The rows are summarised here and not in SQL, so that one implementation serves every database.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl
import pyarrow as pa

from tap_atlassian_datalake.copy.database import Database

WEEKS_SHOWN = 26
OLDEST_ISSUES_SHOWN = 10
PROJECT = ("workspace_id", "project_id", "project_key", "project_name")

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
    """A mart, the columns to read beside the project's, and how to shrink one batch of it."""

    name: str
    columns: dict[str, pa.DataType]
    shrink: Callable[[pl.DataFrame, Period], pl.DataFrame]

    def why_unreadable(self, database: Database) -> str | None:
        """Say why the mart cannot be read, if it cannot."""
        stored = {name.lower() for name in database.columns(database.table_for(self.name))}
        if not stored:
            return f"the schema {database.schema} has no mart {self.name}"
        if lacking := [name for name in (*PROJECT, *self.columns) if name not in stored]:
            return f"the mart {self.name} has no column {lacking[0]}"
        return None

    def summary(self, database: Database, period: Period) -> pl.DataFrame:
        """Read the whole mart, and return what `shrink` keeps of each batch."""
        schema = pa.schema(dict.fromkeys(PROJECT, pa.string()) | self.columns)
        return pl.concat(
            self.shrink(frame, period) for frame in _frames(database, self.name, schema)
        )


def newest_day(database: Database, mart: Mart, column: str, today: date) -> date | None:
    """Return the latest date in a mart's column. A date after today is a mistake, and ignored."""
    days = pl.col(column).cast(pl.Date)
    frames = _frames(database, mart.name, pa.schema({column: mart.columns[column]}))
    newest = (frame.select(days.filter(days <= today).max()).item() for frame in frames)
    return max(filter(None, newest), default=None)


def _frames(database: Database, mart: str, schema: pa.Schema) -> Iterator[pl.DataFrame]:
    """Yield a mart's batches. The first is empty, so that a mart with no rows has its columns."""
    yield pl.DataFrame(schema.empty_table())
    with closing(database.read_columns(database.table_for(mart), schema.names)) as batches:
        for batch in batches:
            yield pl.DataFrame(batch.cast(schema, safe=False))


def _count_by_cycle_days(issues: pl.DataFrame, period: Period) -> pl.DataFrame:
    finished = issues.filter(period.covers("finished_at"), pl.col("cycle_days") >= 0)
    # Rounded up, so that "finished within 3 days" is true of every issue that counts as 3.
    days = pl.col("cycle_days").ceil().cast(pl.Int64).clip(lower_bound=1).alias("days")
    return finished.group_by(*PROJECT, days).agg(issues=pl.len())


def _oldest_of_each_project(issues: pl.DataFrame, period: Period) -> pl.DataFrame:
    age = pl.lit(period.last_day) - pl.col("started_at").cast(pl.Date)
    aged = issues.drop_nulls("started_at").with_columns(
        days=age.dt.total_days().clip(lower_bound=0)
    )
    oldest_first = aged.sort("started_at", "issue_id")
    return oldest_first.filter(pl.int_range(pl.len()).over(PROJECT) < OLDEST_ISSUES_SHOWN)


DAILY_BACKLOG = Mart(
    "daily_backlog",
    {"day": pa.date32()}
    | dict.fromkeys(("to_do_issues", "in_progress_issues", "done_issues"), pa.int64()),
    lambda days, period: days.filter(period.covers("day")),
)
CYCLE_TIMES = Mart(
    "cycle_times", {"finished_at": _TIME, "cycle_days": pa.float64()}, _count_by_cycle_days
)
WEEKLY_THROUGHPUT = Mart(
    "weekly_throughput",
    {"week": pa.date32(), "created_issues": pa.int64(), "finished_issues": pa.int64()},
    lambda weeks, period: weeks.filter(period.covers("week")),
)
ISSUES_IN_PROGRESS = Mart(
    "issues_in_progress",
    dict.fromkeys(("issue_id", "issue_key", "summary", "issue_type", "status"), pa.string())
    | {"started_at": _TIME},
    _oldest_of_each_project,
)
SPRINTS = Mart(
    "sprints",
    {"sprint_name": pa.string(), "completed_at": _TIME}
    | dict.fromkeys(("committed_issues", "added_issues", "completed_issues"), pa.int64())
    | dict.fromkeys(("committed_points", "added_points", "completed_points"), pa.float64()),
    # A sprint may be completed after the last day on which an issue moved.
    lambda sprints, period: sprints.filter(pl.col("completed_at").dt.date() >= period.first_day),
)
