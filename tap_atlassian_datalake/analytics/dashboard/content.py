"""Gathers what the page shows: the charts of all projects together, and of each by itself."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from tap_atlassian_datalake.analytics.dashboard import marts
from tap_atlassian_datalake.analytics.dashboard.charts import CHARTS, LONGEST_NAME, Numbers
from tap_atlassian_datalake.analytics.dashboard.marts import PROJECT, Period
from tap_atlassian_datalake.copy.database import Database
from tap_atlassian_datalake.errors import SettingsError

# With Plotly's script, which is under 5 MB, this keeps the file under 10 MB.
MAX_PROJECT_BYTES = 4_000_000
NEXT_STEP = "Run --dbt, which names any role that a mart lacks, and then dbt build."

_Project = tuple[Any, ...]


@dataclass(frozen=True)
class Choice:
    """One entry of the page's list of projects, with the numbers of each chart that has any."""

    label: str
    charts: Mapping[str, Numbers]


@dataclass(frozen=True)
class Content:
    """All that the page shows.

    Attributes:
        choices: All projects together, and then each project.
        left_out: For each chart that cannot be drawn, the reason.
        projects_left_out: How many projects count only towards the first choice, for lack of room.
    """

    period: Period
    choices: list[Choice]
    left_out: Mapping[str, str]
    projects_left_out: int


def read_content(database: Database, today: date) -> Content:
    """Read the marts in the database's schema. It is an error if none of them is there."""
    reasons = {name: chart.mart.why_unreadable(database) for name, chart in CHARTS.items()}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    charts = {name: chart for name, chart in CHARTS.items() if name not in left_out}
    if not charts:
        raise SettingsError(
            f"the schema {database.schema} of {database.address} has none of the marts that the "
            f"page shows. Check `copy_url` and `copy_schema`. {NEXT_STEP}"
        )
    readable = [chart.mart for chart in charts.values()]
    period = Period.ending(_last_day(database, readable, today))
    summaries = {name: chart.mart.summary(database, period) for name, chart in charts.items()}

    by_project = _by_project(summaries)
    labels, projects, size = _labels(list(by_project)), [], 0
    for project in sorted(by_project, key=lambda p: (-_activity(by_project[p]), labels[p])):
        choice = _choice(labels[project], by_project[project])
        size += len(to_json(vars(choice)).encode())
        if size > MAX_PROJECT_BYTES:
            break
        projects.append(choice)
    projects.sort(key=lambda choice: choice.label.casefold())
    choices = [_choice("All projects", summaries), *projects]
    return Content(period, choices, left_out, len(by_project) - len(projects))


def to_json(value: Any) -> str:
    """Write JSON that can stand inside an HTML script element, whatever text it holds."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _last_day(database: Database, readable: list[marts.Mart], today: date) -> date:
    """Return the last day on which an issue moved, so that an old copy still fills the charts."""
    for mart, column in ((marts.DAILY_BACKLOG, "day"), (marts.CYCLE_TIMES, "finished_at")):
        if mart in readable and (day := marts.newest_day(database, mart, column, today)):
            return day
    return today


def _by_project(summaries: Mapping[str, pl.DataFrame]) -> dict[_Project, dict[str, pl.DataFrame]]:
    parts: dict[_Project, dict[str, pl.DataFrame]] = defaultdict(dict)
    for chart, summary in summaries.items():
        for project, rows in summary.partition_by(PROJECT, as_dict=True).items():
            parts[project][chart] = rows
    return parts


def _labels(projects: list[_Project]) -> dict[_Project, str]:
    """Label each project by its name and key, and by its site too if another has those."""

    def label(project_id: str | None, key: str | None, name: str | None) -> str:
        if name and key:
            return f"{name[:LONGEST_NAME]} ({key[:LONGEST_NAME]})"
        return (name or key or (f"Project {project_id}" if project_id else "No project"))[
            :LONGEST_NAME
        ]

    labels = {project: label(*project[1:]) for project in projects}
    uses = Counter(labels.values())
    return {
        project: text if uses[text] == 1 else f"{text} on {project[0]}"
        for project, text in labels.items()
    }


def _activity(summaries: Mapping[str, pl.DataFrame]) -> int:
    """Count the issues that a project created or finished in the period."""
    if (weeks := summaries.get("throughput")) is None:
        return 0
    return int((weeks["created_issues"] + weeks["finished_issues"]).sum())


def _choice(label: str, summaries: Mapping[str, pl.DataFrame]) -> Choice:
    with_rows = {chart: summary for chart, summary in summaries.items() if summary.height}
    return Choice(label, {chart: CHARTS[chart].numbers(rows) for chart, rows in with_rows.items()})
