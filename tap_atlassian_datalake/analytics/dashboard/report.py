"""`--dashboard`: writes the page, and says what it shows and what it lacks."""

from contextlib import closing
from datetime import date
from pathlib import Path

from tap_atlassian_datalake.analytics.dashboard.charts import CHARTS
from tap_atlassian_datalake.analytics.dashboard.content import NEXT_STEP, read_content
from tap_atlassian_datalake.analytics.dashboard.page import (
    plotly_script,
    room_for_choices,
    write_page,
)
from tap_atlassian_datalake.analytics.dbt.project import models_schema
from tap_atlassian_datalake.copy.url import DEFAULT_SCHEMA, connect
from tap_atlassian_datalake.reports import layout
from tap_atlassian_datalake.reports.report import Report
from tap_atlassian_datalake.settings import Settings


def dashboard(settings: Settings, path: Path, today: date) -> Report:
    """Write the page from the marts alone. The share is not contacted."""
    plotly = plotly_script()
    schema = models_schema(settings.copy_schema or DEFAULT_SCHEMA)
    with closing(connect(settings, schema)) as database:
        content = read_content(database, today, room_for_choices(plotly))
    write_page(path, content, plotly, is_sample=settings.demo)

    charts = [chart for chart in CHARTS if chart not in content.left_out]
    last_day = content.period.last_day.isoformat()
    slices = sum(choice.slice_by is not None for choice in content.choices)
    projects = len(content.choices) - slices - 1
    shown = (
        f"{layout.counted(len(charts), 'chart')} for {layout.counted(projects, 'project')} "
        f"and {layout.counted(slices, 'slice')}"
    )
    lines = [
        f"Wrote {path}: {shown}, up to {last_day}.",
        *(
            f"Left out the chart {CHARTS[chart].title}, since {reason}. {NEXT_STEP}"
            for chart, reason in content.left_out.items()
        ),
    ]
    if content.projects_left_out or content.slices_left_out:
        lines.append(
            "To keep the file under 10 MB, the least active "
            f"{layout.counted(content.projects_left_out, 'project')} and "
            f"{layout.counted(content.slices_left_out, 'slice')} cannot be chosen. "
            "Their issues still count in the other charts."
        )
    details = {
        "file": str(path),
        "schema": schema,
        "last_day": last_day,
        "charts": charts,
        "left_out": content.left_out,
        "projects": projects,
        "projects_left_out": content.projects_left_out,
        "slices": slices,
        "slices_left_out": content.slices_left_out,
    }
    return Report(text="\n".join(map(layout.paragraph, lines)), details=details)
