"""Marts made directly by SQL in DuckDB, at any size, and a way to read a page's numbers back."""

import json
import re

import duckdb

from tests.support.rows import NOW

SCHEMA = "atlassian_dbt"
# Issue n belongs to project n % projects. Each project gets its issues in turn, so `turn` is the
# issue's place in its project. Nine in ten are done, after `turn % 10` days and a half.
_MARTS = """
create schema {schema};
use {schema};
create temp view projects as
    select range as p, 'site' as workspace_id, range::text as project_id,
        'P' || range as project_key, 'Project number ' || range as project_name
    from range({projects});
create temp view numbered_issues as
    select projects.*, range as n, range // {projects} as turn
    from range({issues}) join projects on p = range % {projects};
create table daily_backlog as
    select projects.*, date '{today}' - range::int as day, 5 + p as to_do_issues,
        3 as in_progress_issues, 100000 - 2 * range as done_issues
    from projects, range({days});
create table weekly_throughput as
    select projects.*, date_trunc('week', date '{today}')::date - 7 * range::int as week,
        10 + p as created_issues, 8 + range % 2 as finished_issues
    from projects, range({days} // 7);
create table cycle_times as
    select *, timestamp '{today}' - to_days((turn % 100)::int) as finished_at,
        (turn % 10 + 0.5)::double as cycle_days
    from numbered_issues where turn % 10 < 9;
create table issues_in_progress as
    select *, n::text as issue_id, project_key || '-' || turn as issue_key,
        repeat(md5(n::text), 8) as summary, 'Story' as issue_type, 'In Progress' as status,
        timestamp '{today}' - to_days(turn::int) as started_at
    from numbered_issues where turn % 10 = 9;
create table sprints as
    select projects.*, project_key || ' Sprint ' || (1000 - range) as sprint_name,
        case when range > 0 then timestamp '{today}' - to_days(14 * range::int) end as completed_at,
        10 as committed_issues, 2 as added_issues, 9 as completed_issues,
        30::double as committed_points, 5::double as added_points,
        20::double + range as completed_points
    from projects, range({days} // 14);
"""


def make_marts(path, *, projects=2, issues=400, days=400):
    sizes = {"projects": projects, "issues": issues, "days": days}
    run_sql(path, _MARTS.format(schema=SCHEMA, today=NOW.date(), **sizes))


def run_sql(path, sql, parameters=None):
    with duckdb.connect(str(path)) as connection:
        connection.execute(sql, parameters)


def page_data(path):
    """The numbers that a page holds for its script."""
    (text,) = re.findall(r'id="data">(.*?)</script>', path.read_text(encoding="utf-8"))
    return json.loads(text)
