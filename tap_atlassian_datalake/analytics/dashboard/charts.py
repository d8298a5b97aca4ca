"""The numbers of each chart, for one project or for all of them. page.js draws them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tap_atlassian_datalake.analytics.dashboard import marts
from tap_atlassian_datalake.analytics.dashboard.marts import OLDEST_ISSUES_SHOWN, PROJECT, Mart

Numbers = Mapping[str, Any]

LONGEST_NAME = 80
_SPRINTS_SHOWN = 10
_SPRINT_OUTCOMES = ("committed", "added", "completed")


@dataclass(frozen=True)
class Chart:
    """A chart, and the function from its mart's summary, which has rows, to its numbers."""

    title: str
    mart: Mart
    numbers: Callable[[pl.DataFrame], Numbers]


def _cumulative_flow(summary: pl.DataFrame) -> Numbers:
    days = summary.group_by("day").agg(pl.col("^.*_issues$").sum()).sort("day")
    done = days["done_issues"]
    return {
        # daily_backlog has a row for each day, so the first is enough.
        "first_day": days["day"][0].isoformat(),
        "to_do": days["to_do_issues"].to_list(),
        "in_progress": days["in_progress_issues"].to_list(),
        # Years of finished issues would flatten the other two bands.
        "done": (done - done.min()).to_list(),
    }


def _cycle_times(summary: pl.DataFrame) -> Numbers:
    counts = summary.group_by("days").agg(pl.col("issues").sum()).sort("days")
    total = int(counts["issues"].sum())

    def percentile(percent: int) -> int:
        reached = counts["issues"].cast(pl.Int64).cum_sum() * 100 >= total * percent
        return int(counts["days"].filter(reached)[0])

    # A few very slow issues would squeeze all the others into the first bar.
    longest = 2 * percentile(85)
    bars = counts.group_by(pl.col("days").clip(upper_bound=longest + 1)).sum().sort("days")
    return {
        **bars.to_dict(as_series=False),
        "longest": longest,
        "total": total,
        "median": percentile(50),
        "p85": percentile(85),
    }


def _throughput(summary: pl.DataFrame) -> Numbers:
    weeks = summary.group_by("week").agg(pl.col("^.*_issues$").sum()).sort("week")
    return {
        "weeks": [week.isoformat() for week in weeks["week"]],
        "created": weeks["created_issues"].to_list(),
        "finished": weeks["finished_issues"].to_list(),
    }


def _ageing_work(summary: pl.DataFrame) -> Numbers:
    oldest = summary.sort("started_at", "issue_id").head(OLDEST_ISSUES_SHOWN)
    texts = {
        "keys": pl.coalesce("issue_key", "issue_id"),
        "summaries": pl.col("summary"),
        "types": pl.col("issue_type"),
        "statuses": pl.col("status"),
    }
    shortened = {name: _shortened(text) for name, text in texts.items()}
    return oldest.select("days", **shortened).to_dict(as_series=False)


def _velocity(summary: pl.DataFrame) -> Numbers:
    unit = "points" if summary["completed_points"].is_not_null().any() else "issues"
    amounts = {name: pl.col(f"{name}_{unit}").fill_null(0) for name in _SPRINT_OUTCOMES}
    sprints = summary.select("completed_at", names=_shortened(pl.col("sprint_name")), **amounts)
    # The sprints of several projects are too many to show, and have no common name.
    if by_week := summary.n_unique(PROJECT) > 1:
        week = pl.col("completed_at").dt.truncate("1w")
        sprints = sprints.group_by(week).agg(pl.col(_SPRINT_OUTCOMES).sum())
        sprints = sprints.with_columns(names=pl.col("completed_at").dt.strftime("%-d %b"))
    latest = sprints.sort("completed_at", "names").tail(_SPRINTS_SHOWN).drop("completed_at")
    return {**latest.to_dict(as_series=False), "unit": unit, "by_week": by_week}


def _shortened(text: pl.Expr) -> pl.Expr:
    return text.fill_null("").str.head(LONGEST_NAME)


# By the id of the chart's section in page.html.
CHARTS = {
    "cumulative_flow": Chart("Cumulative flow", marts.DAILY_BACKLOG, _cumulative_flow),
    "cycle_times": Chart("Cycle times", marts.CYCLE_TIMES, _cycle_times),
    "throughput": Chart("Throughput", marts.WEEKLY_THROUGHPUT, _throughput),
    "ageing_work": Chart("Ageing work", marts.ISSUES_IN_PROGRESS, _ageing_work),
    "velocity": Chart("Sprint velocity", marts.SPRINTS, _velocity),
}
