"""Marts made directly by SQL in DuckDB, at any size, and a way to read a page's numbers back."""

import json
import re

import duckdb

from tests.support.rows import NOW

SCHEMA = "atlassian_dbt"
PROJECT = "Customer Identity and Access Management Platform"
TEAM = "Payments, Risk & Fraud Engineering"
TITLE = "Move the settlement reports of every regional subsidiary to the new ledger service"
# Issue n belongs to project n % projects. Each project gets its issues in turn, at even intervals
# up to today. Nine in ten are finished after `turn % 10` days and a half, and one in 100 never is.
_MARTS = """
create schema {schema};
use {schema};
create temp view projects as
    select range as p, 'site' as workspace_id, range::text as project_id,
        'P' || range as project_key, '{project} ' || range as project_name
    from range({projects});
create table issues as
    select projects.*, range::text as issue_id, range // {projects} as turn,
        project_key || '-' || turn as issue_key, '{title}' as summary,
        case when turn % 50 = 9 then 'Epic' when turn % 3 = 0 then 'Bug' else 'Story' end
            as issue_type,
        case when turn % 14 = 0 then 'Won''t Do' else 'Done' end as resolution,
        timestamp '{today}' - to_days((turn * {days} * {projects} // {issues})::int) as created_at,
        case when turn % 10 <> 8 or turn > 60 then created_at + to_hours(1) end as started_at,
        case when turn % 100 = 9 then null else started_at + to_hours(turn % 10 * 24 + 12) end
            as due_at,
        case when due_at < timestamp '{today}' then due_at end as finished_at
    from range({issues}) join projects on p = range % {projects};
create table issue_slices as
    select workspace_id, issue_id, 'issue_type' as slice_by, issue_type as slice_value from issues
    union all
    select workspace_id, issue_id, 'team', '{team} ' || (p + turn % 2) from issues
    union all
    select workspace_id, issue_id, 'labels', 'label-' || (turn % {labels}) from issues
    where turn % 4 = 0 and p > 0;
create table daily_flow as
    select p, workspace_id, project_id, project_key, project_name, slice_by, slice_value,
        moment::date as day, sum(created)::bigint as created_issues,
        sum(finished)::bigint as finished_issues, sum(created - started)::bigint as to_do_change,
        sum(started - finished)::bigint as in_progress_change
    from issues join issue_slices using (workspace_id, issue_id),
        (values (1, 0, 0), (0, 1, 0), (0, 0, 1)) as events(created, started, finished),
        (select [created_at, started_at, finished_at][1 + started + 2 * finished] as moment)
    where moment is not null
    group by all;
create table cycle_times as
    select *, (turn % 10 + 0.5)::double as cycle_days from issues where finished_at is not null;
create table issues_in_progress as
    select *, 'Waiting for review' as status from issues
    where started_at is not null and finished_at is null;
create table issue_hierarchy as
    select *, issue_type = 'Epic' as is_epic,
        case when finished_at is null then 'in_progress' else 'done' end as status_category,
        turn // 10 as descendants, turn // 30 as done_descendants,
        nullif(turn // 100, 1) * 20.5 as descendant_points,
        nullif(turn // 100, 1) * 8.0 as done_descendant_points
    from issues;
create table sprints as
    select projects.*, 'Data Platform Team Sprint ' || (183 - range) as sprint_name,
        case when range > 0 then timestamp '{today}' - to_days(14 * range::int) end as completed_at,
        10 as committed_issues, 2 as added_issues, 9 as completed_issues,
        30::double as committed_points, 5::double as added_points,
        20::double + range as completed_points
    from projects, range({days} // 14);
"""


def make_marts(path, *, projects=2, issues=2920, labels=2):
    """Make two years of history. By default each project gains two issues a day."""
    sizes = {"projects": projects, "issues": issues, "labels": labels, "days": 730}
    names = {"schema": SCHEMA, "project": PROJECT, "team": TEAM, "title": TITLE}
    run_sql(path, _MARTS.format(today=NOW.date(), **names, **sizes))


def run_sql(path, sql, parameters=None):
    with duckdb.connect(str(path)) as connection:
        return connection.execute(sql, parameters).fetchall()


def page_data(path):
    """The numbers that a page holds for its script."""
    (text,) = re.findall(r'id="data">(.*?)</script>', path.read_text(encoding="utf-8"))
    return json.loads(text)


def page_charts(path):
    """Each choice's charts, by its project's label and its slice's value."""
    choices = page_data(path)["choices"]
    return {
        (choice["project_label"], choice["slice_by"] and str(choice["slice_value"])): choice[
            "charts"
        ]
        for choice in choices
    }
