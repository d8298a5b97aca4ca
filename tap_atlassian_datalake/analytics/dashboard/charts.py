"""The numbers of each chart, for one choice of project and slice. charts.js draws them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tap_atlassian_datalake.analytics.dashboard import marts
from tap_atlassian_datalake.analytics.dashboard.marts import PROJECT, Mart, Period

Numbers = Mapping[str, Any]

_LONGEST_TEXT = 120
_ROWS_SHOWN = 10
_KINDS_SHOWN = 5
_SPRINT_OUTCOMES = ("committed", "added", "completed")


@dataclass(frozen=True)
class Selection:
    """The rows of one project and slice, by the name of each mart that has any."""

    period: Period
    rows: Mapping[str, pl.DataFrame]


@dataclass(frozen=True)
class Chart:
    """A chart, and the function from its mart's rows to its numbers, or to None if it has none."""

    title: str
    mart: Mart
    numbers: Callable[[pl.DataFrame, Selection], Numbers | None]


def chart_numbers(selection: Selection) -> dict[str, Numbers]:
    """Return the numbers of each chart that has any."""
    return {
        name: numbers
        for name, chart in CHARTS.items()
        if (rows := selection.rows.get(chart.mart.name)) is not None
        and (numbers := chart.numbers(rows, selection))
    }


def shortened(text: pl.Expr) -> pl.Expr:
    """Cut a text that would crowd the page, and show that it was cut."""
    is_long = text.str.len_chars() > _LONGEST_TEXT
    return pl.when(is_long).then(text.str.head(_LONGEST_TEXT - 1) + "…").otherwise(text)


def _every_day(flow: pl.DataFrame, period: Period) -> pl.DataFrame:
    """Add up the flow by day, with a row for each day from its first to the period's last."""
    calendar = flow.select(day=pl.date_range(pl.col("day").min(), period.last_day))
    days = pl.concat([flow.select("day", "^.*_(issues|change)$"), calendar], how="diagonal")
    return days.group_by("day").sum().sort("day")


def _cumulative_flow(flow: pl.DataFrame, selection: Selection) -> Numbers:
    days = _every_day(flow, selection.period)
    bands = days.select(
        to_do=pl.col("to_do_change").cum_sum(),
        in_progress=pl.col("in_progress_change").cum_sum(),
        # The issues that the other charts count. Years of earlier ones would flatten the bands.
        finished=pl.col("finished_issues").cum_sum(),
    )
    return {"first_day": days["day"][0].isoformat(), **bands.to_dict(as_series=False)}


def _throughput(flow: pl.DataFrame, selection: Selection) -> Numbers:
    by_week = _every_day(flow, selection.period).group_by(
        weeks=pl.col("day").dt.truncate("1w").cast(pl.String)
    )
    weeks = by_week.agg(created=pl.sum("created_issues"), finished=pl.sum("finished_issues"))
    return weeks.sort("weeks").to_dict(as_series=False)


def _cycle_days(finished: pl.DataFrame) -> pl.Series:
    """Round up, so that "finished within 3 days" is true of every issue that counts as 3."""
    days = finished["cycle_days"].filter(finished["cycle_days"] >= 0)
    return days.ceil().cast(pl.Int64).clip(lower_bound=1).sort().alias("days")


def _percentile(days: pl.Series, percent: int) -> int | None:
    """Return the least of the sorted days within which this percentage of them lies."""
    return int(days[(len(days) * percent - 1) // 100]) if len(days) else None


def _cycle_times(finished: pl.DataFrame, _: Selection) -> Numbers | None:
    days = _cycle_days(finished)
    if (p85 := _percentile(days, 85)) is None:
        return None
    # A few very slow issues would squeeze all the others into the first bar.
    longest = 2 * p85
    bars = days.clip(upper_bound=longest + 1).value_counts(name="issues").sort("days")
    return {
        **bars.to_dict(as_series=False),
        "longest": longest,
        "total": len(days),
        "never_started": finished.height - len(days),
        "median": _percentile(days, 50),
        "p85": p85,
    }


def _finished_work(finished: pl.DataFrame, _: Selection) -> Numbers:
    def commonest(column: str) -> list[tuple[Any, ...]]:
        counts = finished.group_by(name=shortened(pl.col(column))).len()
        return counts.sort("len", "name", descending=[True, False]).head(_KINDS_SHOWN).rows()

    return {
        "total": finished.height,
        "types": commonest("issue_type"),
        "resolutions": commonest("resolution"),
    }


def _ageing_work(issues: pl.DataFrame, selection: Selection) -> Numbers:
    age = pl.lit(selection.period.last_day) - pl.col("started_at").cast(pl.Date)
    issues = issues.with_columns(days=age.dt.total_days().clip(lower_bound=0))
    oldest = issues.sort("started_at", "issue_id", nulls_last=True).head(_ROWS_SHOWN)
    texts = {"type": shortened(pl.col("issue_type")), "status": shortened(pl.col("status"))}
    finished = selection.rows.get(marts.CYCLE_TIMES.name)
    p85 = None if finished is None else _percentile(_cycle_days(finished), 85)
    return {
        "total": issues.height,
        "late": None if p85 is None else (issues["days"] > p85).sum(),
        "oldest": oldest.select("days", **_issue_names(), **texts).to_dicts(),
    }


def _epics(epics: pl.DataFrame, _: Selection) -> Numbers:
    largest = epics.sort("descendants", "issue_id", descending=[True, False]).head(_ROWS_SHOWN)
    progress = largest.select(
        **_issue_names(),
        issues="descendants",
        done="done_descendants",
        points="descendant_points",
        done_points="done_descendant_points",
    )
    return {"total": epics.height, "largest": progress.to_dicts()}


def _issue_names() -> dict[str, pl.Expr]:
    key = pl.coalesce("issue_key", "issue_id")
    return {"key": shortened(key), "summary": shortened(pl.col("summary"))}


def _velocity(sprints: pl.DataFrame, _: Selection) -> Numbers:
    unit = "points" if sprints["completed_points"].is_not_null().any() else "issues"
    # The sprints of several projects are too many to show, and have no common name.
    by_week = sprints.n_unique(PROJECT) > 1
    sprints = sprints.select(
        day=pl.col("completed_at").dt.date(),
        name=shortened(pl.col("sprint_name")),
        **{name: pl.col(f"{name}_{unit}") for name in _SPRINT_OUTCOMES},
    )
    if by_week:
        weeks = sprints.group_by(pl.col("day").dt.truncate("1w"))
        sprints = weeks.agg(pl.col(_SPRINT_OUTCOMES).sum())
    latest = sprints.sort(pl.all()).tail(_ROWS_SHOWN).cast({"day": pl.String})
    return {"unit": unit, "by_week": by_week, "latest": latest.to_dicts()}


# In the page's order, and by the name of the function in charts.js that draws each.
CHARTS = {
    "cumulative_flow": Chart("Cumulative flow", marts.DAILY_FLOW, _cumulative_flow),
    "throughput": Chart("Throughput", marts.DAILY_FLOW, _throughput),
    "cycle_times": Chart("Cycle times", marts.CYCLE_TIMES, _cycle_times),
    "finished_work": Chart("Finished work", marts.CYCLE_TIMES, _finished_work),
    "ageing_work": Chart("Ageing work", marts.ISSUES_IN_PROGRESS, _ageing_work),
    "epics": Chart("Open epics", marts.ISSUE_HIERARCHY, _epics),
    "velocity": Chart("Sprint velocity", marts.SPRINTS, _velocity),
}
