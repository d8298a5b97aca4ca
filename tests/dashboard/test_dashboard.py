"""`--dashboard`, on marts made by SQL. tests/dbt checks it on marts that dbt built."""

import re
import stat
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from uv import find_uv_bin

from tap_atlassian_datalake.analytics.dashboard import content
from tap_atlassian_datalake.analytics.dashboard.charts import CHARTS
from tap_atlassian_datalake.analytics.dashboard.page import plotly_script
from tests.dashboard.marts import SCHEMA, make_marts, page_data, run_sql
from tests.e2e.machine import require_program
from tests.e2e.packages import run
from tests.emulators.environments import installed
from tests.support.process import run_tap_inline
from tests.support.rows import NOW

MARTS = [chart.mart.name for chart in CHARTS.values()]
ODD_NAME = '<a href="x">a</a><b>$data'
ODD_PROJECT = '</script><img src="x" onerror="alert(1)"> <!-- ${script} %{x} 漢'


@pytest.fixture
def copy(tmp_path):
    make_marts(path := tmp_path / "copy.duckdb")
    return path


@pytest.fixture
def page(tmp_path):
    return tmp_path / "new folder" / "page.html"


@pytest.fixture
def write(share, copy, page):
    def write(*flags, now=NOW, **settings):
        config = share.config(copy_url=f"duckdb:///{copy}", **settings)
        return run_tap_inline(config, "--dashboard", page, *flags, now=now)

    return write


@pytest.fixture
def browse(once, tmp_path):
    chromium = require_program("chromium", "Chromium")
    python = installed(once, "playwright>=1.50,<2") / "python"

    def browse(page):
        script = Path(__file__).with_name("browse.py")
        seen = run(python, script, chromium, page, "page.png", cwd=tmp_path).ok().json
        assert (seen["requests"], seen["messages"]) == ([], [])
        assert not any(view["foreign_elements"] or view["overflows"] for view in seen["views"])
        return seen["views"]

    return browse


def charts_of(page):
    return {choice["label"]: choice["charts"] for choice in page_data(page)["choices"]}


def give_odd_names(copy):
    for mart in MARTS:
        run_sql(copy, f"update {SCHEMA}.{mart} set project_name = ? where p = 0", [ODD_PROJECT])
    run_sql(copy, f"update {SCHEMA}.issues_in_progress set summary = ?, issue_key = ''", [ODD_NAME])
    run_sql(copy, f"update {SCHEMA}.sprints set sprint_name = ?", [ODD_NAME])


def test_page_has_each_chart_for_each_project_and_for_all(write, page, share):
    report = write("--json").ok().json
    charts = charts_of(page)
    everything, second = charts["All projects"], charts["Project number 1 (P1)"]

    assert (report["charts"], report["projects"], report["left_out"]) == (list(CHARTS), 2, {})
    assert not share.requests
    flow = everything["cumulative_flow"]
    assert flow["first_day"] == str(NOW.date() - timedelta(weeks=25))
    assert (flow["to_do"][-1], flow["done"][:3], len(flow["done"])) == (11, [0, 4, 8], 25 * 7 + 1)
    assert second["throughput"]["created"] == [11] * 26
    assert second["cycle_times"] == {
        "days": list(range(1, 10)),
        "issues": [20] * 9,
        "total": 180,
        "median": 5,
        "p85": 8,
        "longest": 16,
    }
    assert second["ageing_work"]["days"] == list(range(199, 99, -10))
    assert everything["ageing_work"]["keys"][:3] == ["P0-199", "P1-199", "P0-189"]
    assert second["velocity"]["names"][-1] == "P1 Sprint 999"
    assert second["velocity"]["completed"] == list(range(30, 20, -1))
    assert everything["velocity"]["completed"] == list(range(60, 40, -2))


def test_old_copy_is_shown_up_to_its_own_last_day_and_future_dates_are_ignored(write, page, copy):
    run_sql(copy, f"update {SCHEMA}.daily_backlog set day = '9999-01-01' where day = '2024-06-01'")

    write(now=NOW + timedelta(days=900)).ok()

    assert page_data(page)["last_day"] == str(NOW.date())


def test_velocity_counts_issues_where_nothing_is_estimated(write, page, copy):
    run_sql(copy, f"update {SCHEMA}.sprints set completed_points = null where p = 0")

    write().ok()

    velocity = charts_of(page)["Project number 0 (P0)"]["velocity"]
    assert (velocity["unit"], velocity["completed"][-1]) == ("issues", 9)


def test_projects_of_one_name_are_told_apart_and_a_nameless_one_is_kept(write, page, copy):
    same_name = "workspace_id = 'other', project_key = 'P0', project_name = 'Project number 0'"
    for mart in MARTS:
        run_sql(copy, f"update {SCHEMA}.{mart} set {same_name} where p = 1")
    nameless = "project_id = null, project_key = null, project_name = null"
    run_sql(copy, f"update {SCHEMA}.sprints set {nameless} where p = 1")

    write().ok()

    assert list(charts_of(page))[1:] == [
        "No project",
        "Project number 0 (P0) on other",
        "Project number 0 (P0) on site",
    ]


def test_missing_mart_or_column_leaves_out_its_chart_and_says_why(write, page, copy):
    run_sql(copy, f"drop table {SCHEMA}.sprints; alter table {SCHEMA}.daily_backlog drop day")

    said = " ".join(write().ok().stdout.split())

    assert "3 charts for 2 projects" in said
    assert "Sprint velocity, since the schema atlassian_dbt has no mart sprints. Run --dbt" in said
    assert "Cumulative flow, since the mart daily_backlog has no column day." in said
    assert page_data(page)["left_out"].keys() == {"velocity", "cumulative_flow"}


def test_marts_with_no_rows_give_a_page_with_no_numbers(write, page, copy):
    for mart in MARTS:
        run_sql(copy, f"delete from {SCHEMA}.{mart}")

    write().ok()

    assert charts_of(page) == {"All projects": {}}


def test_no_marts_is_a_failure_that_keeps_the_last_page(write, page):
    write().ok()
    before = page.read_bytes()

    failed = write("--json", copy_schema="other")

    assert failed.exit_code == 1
    assert re.search("schema other_dbt of .* has none of the marts", failed.json["error"])
    assert page.read_bytes() == before


def test_names_from_the_share_stay_inside_the_pages_json(write, page, copy):
    give_odd_names(copy)

    write().ok()

    assert f"{ODD_PROJECT} (P0)" in charts_of(page)
    assert '<img src="x"' not in page.read_text(encoding="utf-8")


def test_least_active_projects_give_way_so_that_the_file_stays_under_10_mb(
    write, page, monkeypatch
):
    assert len(plotly_script().encode()) + content.MAX_PROJECT_BYTES < 9_500_000
    monkeypatch.setattr(content, "MAX_PROJECT_BYTES", 6000)

    said = " ".join(write().ok().stdout.split())

    assert list(charts := charts_of(page)) == ["All projects", "Project number 1 (P1)"]
    assert charts["All projects"]["cycle_times"]["total"] == 360
    assert "1 least active" in said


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


@pytest.mark.extended
def test_browser_shows_odd_names_as_text_and_says_what_is_missing(write, page, copy, browse):
    give_odd_names(copy)
    run_sql(
        copy, f"drop table {SCHEMA}.weekly_throughput; delete from {SCHEMA}.sprints where p = 1"
    )
    write().ok()

    _, odd, plain = browse(page)

    assert odd["project"] == f"{ODD_PROJECT} (P0)"
    assert f" {ODD_NAME}" in odd["sections"]["ageing_work"]["labels"]
    assert f"{ODD_NAME[:19]}…" in odd["sections"]["velocity"]["labels"]
    assert "has no mart weekly_throughput" in odd["sections"]["throughput"]["sentence"]
    assert plain["sections"]["velocity"]["sentence"] == "No sprint was completed in this period."
    assert plain["figures"] == {
        "To do": "6",
        "In progress": "3",
        "Half finish within": "5 days",
        "85% finish within": "8 days",
    }


@pytest.mark.extended
def test_readme_goes_from_a_fresh_clone_to_the_page(clone, browse):
    readme = (clone / "README.md").read_text(encoding="utf-8")
    for arguments in ("tap-atlassian-datalake target-duckdb", "dashboard"):
        command = f"uv run meltano run {arguments}"
        assert command in readme
        run(find_uv_bin(), *command.split()[1:], cwd=clone).ok()
    assert "output/demo-dashboard.html" in readme

    views = browse(clone / "output/demo-dashboard.html")

    assert [view["project"] for view in views[::4]] == ["All projects", "Web Shop (WEB)"]
    assert all(section["marks"] for section in views[0]["sections"].values())
    assert len(views[0]["figures"]) == 5
