"""Gathers what the page shows: the charts of each choice of a project and a slice."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from tap_atlassian_datalake.analytics.dashboard import marts
from tap_atlassian_datalake.analytics.dashboard.charts import (
    CHARTS,
    Numbers,
    Selection,
    chart_numbers,
    shortened,
)
from tap_atlassian_datalake.analytics.dashboard.marts import PROJECT, SLICE, Period
from tap_atlassian_datalake.copy.database import Database
from tap_atlassian_datalake.errors import SettingsError

NEXT_STEP = "Run --dbt, which names any role that a mart lacks, and then dbt build."

# More than can fit in a page. The rows of the others are never divided up.
_MAX_CHOICES = 10_000
_CHOICE = ("project", *SLICE)


@dataclass(frozen=True)
class Choice:
    """A project or all, and a slice or none, with the numbers of each chart that has any.

    Attributes:
        project: The ids of the site and the project, which stay the same in a later page.
    """

    project: str | None
    project_label: str | None
    slice_by: str | None
    slice_value: str | None
    charts: Mapping[str, Numbers]


@dataclass(frozen=True)
class Content:
    """All that the page shows.

    Attributes:
        choices: All issues, and then the other choices, the most active first.
        left_out: For each chart that cannot be drawn, the reason.
        projects_left_out: How many projects cannot be chosen, for lack of room.
        slices_left_out: The same for slices, of all projects or of one.
    """

    period: Period
    choices: list[Choice]
    left_out: Mapping[str, str]
    projects_left_out: int
    slices_left_out: int


def read_content(database: Database, today: date, room: int) -> Content:
    """Read the marts in the database's schema, and keep the choices that fit in `room` bytes."""
    reasons = {name: chart.mart.why_unreadable(database) for name, chart in CHARTS.items()}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    readable = {chart.mart.name: chart.mart for name, chart in CHARTS.items() if not reasons[name]}
    if not readable:
        raise SettingsError(
            f"the schema {database.schema} of {database.address} has none of the marts that the "
            f"page shows. Check `copy_url` and `copy_schema`. {NEXT_STEP}"
        )
    period = Period.ending(_last_day(database, list(readable.values()), today))
    rows = marts.read_rows(database, list(readable.values()), period)
    rows = {mart: _with_all_projects(found) for mart, found in rows.items()}
    ranked = _most_active_first(rows)

    choices = []
    for choice in _choices(ranked.head(_MAX_CHOICES), rows, period):
        room -= len(to_json(vars(choice)).encode()) + 1
        if room < 0:
            break
        choices.append(choice)
    sliced = ranked["slice_by"].slice(len(choices))
    return Content(period, choices, left_out, sliced.null_count(), sliced.count())


def to_json(value: Any) -> str:
    """Write JSON that can stand inside an HTML script element, whatever text it holds."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _last_day(database: Database, readable: Sequence[marts.Mart], today: date) -> date:
    """Return the last day on which an issue moved, so that an old copy still fills the charts."""
    for mart, column in ((marts.DAILY_FLOW, "day"), (marts.CYCLE_TIMES, "finished_at")):
        if mart in readable and (day := marts.newest_day(database, mart, column, today)):
            return day
    return today


def _with_all_projects(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each row twice: under its project, and under a null `project`."""
    project = pl.concat_str("workspace_id", "project_id", separator="/", ignore_nulls=True)
    return pl.concat([rows.with_columns(project=project), rows], how="diagonal")


def _most_active_first(rows: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """List the choices. The projects and each field's slices take turns, and then their pairs."""
    named = pl.concat(found.select(*_CHOICE, *PROJECT) for found in rows.values())
    # A day with moves, a finished issue and an open one each count as activity.
    choices = named.group_by(_CHOICE).agg(activity=pl.len())
    everything = choices.clear(1)
    choices = pl.concat([choices, everything]).unique(_CHOICE, keep="first")
    filters = pl.col("project").is_not_null().cast(pl.Int8) + pl.col("slice_by").is_not_null()
    turn = pl.int_range(pl.len()).over(filters.alias("filters"), "slice_by")
    by_activity = choices.sort(-pl.col("activity").cast(pl.Int64), *_CHOICE)
    ranked = by_activity.sort(filters, turn, "slice_by")
    return ranked.join(_project_labels(named), on="project", how="left", maintain_order="left")


def _project_labels(rows: pl.DataFrame) -> pl.DataFrame:
    """Label each project by its name and key, and by its site too if another has those."""
    projects = rows.drop_nulls("project").group_by("project").agg(pl.col(PROJECT).max())
    name, key = shortened(pl.col("project_name")), shortened(pl.col("project_key"))
    by_id = "Project " + pl.col("project_id")
    label = pl.coalesce(name + " (" + key + ")", name, key, by_id, pl.lit("No project"))
    on_site = label + " on " + pl.col("workspace_id")
    return projects.select(
        "project", project_label=pl.when(label.is_unique()).then(label).otherwise(on_site)
    )


def _choices(
    wanted: pl.DataFrame, rows: Mapping[str, pl.DataFrame], period: Period
) -> Iterator[Choice]:
    parts = {
        mart: found.join(wanted, on=_CHOICE, how="semi", nulls_equal=True).partition_by(
            _CHOICE, as_dict=True
        )
        for mart, found in rows.items()
    }
    for project, slice_by, slice_value, label in wanted.select(*_CHOICE, "project_label").rows():
        key = (project, slice_by, slice_value)
        selection = Selection(period, {m: found[key] for m, found in parts.items() if key in found})
        yield Choice(project, label, slice_by, slice_value, chart_numbers(selection))
