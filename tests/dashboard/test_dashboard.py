"""`--dashboard`, on marts made by SQL. tests/dbt checks it on marts that dbt built."""

import math
import re
import stat
import sys
from collections import Counter
from datetime import timedelta

import pytest

from tap_atlassian_datalake.analytics.dashboard import page as page_module
from tap_atlassian_datalake.analytics.dashboard.charts import CHARTS
from tests.dashboard.marts import PROJECT, SCHEMA, TEAM, page_charts, page_data, run_sql
from tests.support.process import run_tap_inline
from tests.support.rows import NOW

MARTS = {chart.mart.name for chart in CHARTS.values()}
FIRST, SECOND = f"{PROJECT} 0 (P0)", f"{PROJECT} 1 (P1)"
FIRST_DAY = NOW.date() - timedelta(weeks=25)


def test_page_has_each_project_and_slice_and_reads_no_share(write, page, share):
    report = write("--json").ok().json

    assert (report["charts"], report["projects"], report["left_out"]) == (list(CHARTS), 2, {})
    assert not share.requests
    assert page_data(page)["first_day"] == str(FIRST_DAY)
    assert {value for project, value in page_charts(page) if project == FIRST} == {
        *(None, "Bug", "Epic", "Story", f"{TEAM} 0", f"{TEAM} 1")
    }
    assert report["slices"] == len(page_charts(page)) - 3


@pytest.mark.parametrize(
    ("choice", "condition"),
    [
        ((None, None), "true"),
        ((SECOND, None), "p = 1"),
        ((None, f"{TEAM} 1"), "p + turn % 2 = 1"),
        ((FIRST, "Bug"), "p = 0 and issue_type = 'Bug'"),
    ],
)
def test_every_chart_counts_the_same_issues_of_a_site_older_than_the_period(
    write, page, copy, choice, condition
):
    columns = "created_at::date, started_at::date, finished_at::date, turn % 10 + 1, resolution"
    issues = run_sql(copy, f"select {columns} from {SCHEMA}.issues where {condition}")
    finished = [issue for issue in issues if issue[2] and issue[2] >= FIRST_DAY]
    days = sorted(issue[3] for issue in finished)
    p85 = days[math.ceil(len(days) * 0.85) - 1]
    ages = sorted((NOW.date() - start).days for _, start, end, *_ in issues if start and not end)

    write().ok()

    charts = page_charts(page)[choice]
    flow, weeks, ageing = charts["cumulative_flow"], charts["throughput"], charts["ageing_work"]
    assert any(issue[2] == FIRST_DAY for issue in issues) or choice != (None, None)
    assert flow["finished"][-1] == sum(weeks["finished"]) == len(finished)
    assert charts["cycle_times"]["total"] == charts["finished_work"]["total"] == len(finished)
    assert dict(charts["finished_work"]["resolutions"]) == Counter(i[4] for i in finished)
    assert sum(weeks["created"]) == sum(issue[0] >= FIRST_DAY for issue in issues)
    assert (len(flow["to_do"]), len(weeks["weeks"])) == (25 * 7 + 1, 26)
    assert flow["to_do"][-1] == sum(not issue[1] for issue in issues)
    assert flow["in_progress"][-1] == ageing["total"] == len(ages)
    assert (charts["cycle_times"]["p85"], ageing["late"]) == (p85, sum(a > p85 for a in ages))
    assert [issue["days"] for issue in ageing["oldest"]] == ages[::-1][:10]


def test_largest_open_epics_show_their_progress(write, page):
    write().ok()

    epics = page_charts(page)[SECOND, None]["epics"]
    assert (epics["total"], len(epics["largest"])) == (14, 10)
    shown = ("key", "done", "issues", "done_points", "points")
    assert [epics["largest"][0][name] for name in shown] == ["P1-1409", 46, 140, 112, 287]


def test_velocity_is_by_sprint_for_a_project_and_by_week_for_all(write, page):
    write().ok()

    charts = page_charts(page)
    sprints, weeks = (charts[project, None]["velocity"]["latest"] for project in (SECOND, None))
    assert [sprint["name"][-3:] for sprint in sprints] == list(map(str, range(173, 183)))
    assert [sprint["completed"] for sprint in sprints] == list(range(30, 20, -1))
    assert [week["completed"] for week in weeks] == list(range(60, 40, -2))


def test_old_copy_is_shown_up_to_its_own_last_day_and_future_dates_are_ignored(write, page, copy):
    run_sql(copy, f"update {SCHEMA}.daily_flow set day = '9999-01-01' where day = '2024-06-01'")

    write(now=NOW + timedelta(days=900)).ok()

    assert page_data(page)["last_day"] == str(NOW.date())


def test_velocity_counts_issues_where_nothing_is_estimated(write, page, copy):
    run_sql(copy, f"update {SCHEMA}.sprints set completed_points = null where p = 0")

    write().ok()

    velocity = page_charts(page)[FIRST, None]["velocity"]
    assert (velocity["unit"], velocity["latest"][-1]["completed"]) == ("issues", 9)


def test_projects_of_one_name_are_told_apart_and_a_nameless_one_is_kept(write, page, copy):
    same_name = f"workspace_id = 'other', project_key = 'P0', project_name = '{PROJECT} 0'"
    for mart in MARTS:
        run_sql(copy, f"update {SCHEMA}.{mart} set {same_name} where p = 1")
    nameless = "project_id = null, project_key = null, project_name = null"
    run_sql(copy, f"update {SCHEMA}.sprints set {nameless} where p = 1")

    write().ok()

    projects = {project for project, _ in page_charts(page)}
    assert projects == {None, "No project", f"{FIRST} on other", f"{FIRST} on site"}


def test_missing_mart_or_column_leaves_out_its_chart_and_says_why(write, page, copy):
    run_sql(copy, f"drop table {SCHEMA}.sprints; alter table {SCHEMA}.daily_flow drop day")

    said = " ".join(write().ok().stdout.split())

    assert "4 charts for 2 projects" in said
    assert "Sprint velocity, since the schema atlassian_dbt has no mart sprints. Run --dbt" in said
    assert "Cumulative flow, since the mart daily_flow has no column day." in said
    assert page_data(page)["left_out"].keys() == {"velocity", "cumulative_flow", "throughput"}


def test_marts_with_no_rows_give_a_page_with_no_numbers(write, page, copy):
    for mart in MARTS:
        run_sql(copy, f"delete from {SCHEMA}.{mart}")

    write().ok()

    assert page_charts(page) == {(None, None): {}}


def test_no_marts_is_a_failure_that_keeps_the_last_page(write, page):
    write().ok()
    before = page.read_bytes()

    failed = write("--json", copy_schema="other")

    assert failed.exit_code == 1
    assert re.search("schema other_dbt of .* has none of the marts", failed.json["error"])
    assert page.read_bytes() == before


def test_least_active_choices_give_way_so_that_the_file_stays_within_its_limit(
    write, page, monkeypatch
):
    limit = len(page_module.plotly_script().encode()) + 90_000
    assert limit < page_module.MAX_BYTES / 1.5
    monkeypatch.setattr(page_module, "MAX_BYTES", limit)

    said = " ".join(write().ok().stdout.split())

    assert page.stat().st_size < limit
    chosen = list(page_charts(page))
    assert chosen[0] == (None, None)
    assert {*chosen[1:5]} == {
        (FIRST, None),
        (None, "Story"),
        (None, "label-0"),
        (None, f"{TEAM} 1"),
    }
    assert re.search(r"least active \d projects? and \d+ slices cannot be chosen", said)


@pytest.mark.parametrize(("folder_mode", "mode"), [(0o755, 0o600), (0o2775, 0o660)])
def test_page_is_its_owners_alone_unless_the_folder_is_shared(write, page, folder_mode, mode):
    page.parent.mkdir()
    page.parent.chmod(folder_mode)

    for _ in ("a new page", "a page that anyone could read"):
        write().ok()
        assert stat.S_IMODE(page.stat().st_mode) == mode
        page.chmod(0o644)


def test_missing_library_names_the_extra(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly.offline", None)

    assert "tap-atlassian-datalake[dashboard]" in write("--json").json["error"]


def test_file_that_cannot_be_written_is_named(write, page):
    page.mkdir(parents=True)

    assert f"cannot write {page}" in write("--json").json["error"]


@pytest.mark.parametrize("flags", [(), ("",), ("--json",), ("x", "--views")])
def test_flag_needs_a_file_and_no_other_report(flags):
    assert run_tap_inline({"demo": True}, "--dashboard", *flags).exit_code == 2
