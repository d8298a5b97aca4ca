"""One real `dbt build` for each database, over an append-only copy of analytics_share.py.

Snowflake and BigQuery are emulators, which accept SQL that the real services refuse. So their
compiled SQL is also parsed by sqlglot, and searched for constructs that those services lack.
"""

import json
import re
from dataclasses import dataclass
from datetime import timedelta

import pytest

from tap_atlassian_datalake.analytics.dbt.marts import MARTS
from tap_atlassian_datalake.demo.envelope import METADATA_COLUMNS
from tests.dashboard.marts import page_charts
from tests.dbt import analytics_share as lake
from tests.dbt import answers, warehouses
from tests.dbt.running import bag, cloud_dbt
from tests.e2e.packages import install, run
from tests.support.process import run_tap_inline
from tests.support.rows import number
from tests.support.share import FaultServer

# No role is edited. These lines choose a snapshot and fields, and the last field does not exist.
ROLES = """snapshots: [jira_issue_enhanced_table]
fields:
  history: [priority, story points, team]
  text_columns: {team: Team, labels: Labels, region: "Region's {{ name }} \\\\"}
"""
ON_EMULATORS = pytest.mark.parametrize(
    ("built", "dialect"), [("snowflake",) * 2, ("bigquery",) * 2], indirect=["built"]
)
_PARSE = """import pathlib, sys, sqlglot
for path in pathlib.Path("target/compiled").rglob("*.sql"):
    print(path.name)
    sqlglot.parse_one(path.read_text(), read=sys.argv[1])"""
_POSTGRES_ONLY = (
    r"(?i)::|\bfilter \(|distinct on|\bwindow \w+ as|is (not )?true|collate| ~ |interval '"
)
_REFUSED = {
    "snowflake": rf"{_POSTGRES_ONLY}|`|unnest|\bbool_or|(?-i:\"[a-z_]+\")",
    "bigquery": rf"{_POSTGRES_ONLY}|as (text|double)|\bbool_or|within group|\"\w+\"|union\s+select",
}


@dataclass
class Built:
    project: object
    report: dict
    warnings: dict
    marts: dict
    schema: str
    env: dict

    def on_site(self, mart, workspace_id):
        return [row for row in self.marts[mart] if row["workspace_id"] == workspace_id]

    def imported(self, mart, *columns):
        rows = self.on_site(mart, lake.IMPORTED)
        return sorted((tuple(row[column] for column in columns) for row in rows), key=str)


def build(warehouse, folder):
    project = folder / "project"
    project.mkdir()
    (project / "roles.yml").write_text(ROLES)
    with (share := FaultServer()).running():
        config = share.config(
            target_load_method="append-only", copy_schema=warehouse.schema, run_log=True
        )
        tables = lake.serve(share)
        # The second run corrects one worklog and deletes another.
        worklogs = tables["jira_issue_worklog"]
        kept = worklogs.rows()[0]
        content = {
            c: v for c, v in kept.items() if c not in METADATA_COLUMNS or c == "workspace_id"
        }
        worklogs.put(number(kept), **content | {"time_spent_seconds": 1})
        worklogs.put(9999, **content | {"worklog_id": "deleted"})
        first = run_tap_inline(config, now=share.clock).ok()
        share.clock.advance(hours=1)
        worklogs.put(number(kept), **content)
        worklogs.delete(9999, workspace_id=kept["workspace_id"])
        second = run_tap_inline(config, state=first.state, now=share.clock).ok()
        report = run_tap_inline(config, "--dbt", project, "--json").ok().json
    warehouse.adapt(project)
    warehouse.append(first, second)
    warnings = warehouse.build(project, "--threads", "1")
    # A second snapshot merges from a temporary table, which fakesnow cannot create.
    if warehouse.target != "snowflake":
        snapshot = warehouse.dbt(project, "snapshot")
        assert snapshot.exit_code == 0, snapshot.stdout
    models = [*MARTS, f"snap_{lake.ISSUES}"]
    marts = {model: warehouse.rows(model) for model in models}
    return Built(project, report, warnings, marts, warehouse.schema, warehouse.env)


@pytest.fixture(params=warehouses.NAMES)
def built(request, once):
    def make(folder):
        return build(warehouses.open_warehouse(request.param, request, once, folder), folder)

    return once.make(f"shapes-{request.param}", make)


def test_shapes_fill_every_role_with_no_edit(built):
    assert (built.report["marts"], built.report["empty_roles"]) == (list(MARTS), [])
    assert len(built.marts[f"snap_{lake.ISSUES}"]) == len(built.marts["issues"])


@pytest.mark.parametrize("mart", sorted(MARTS.keys() - {"issue_fields", "projects"}))
def test_mart_equals_what_the_generator_says(built, mart):
    here = lake.PROJECT.workspace_id
    chosen = [lake.chosen_values] if mart in {"issue_slices", "daily_flow"} else []
    expected = [r for r in getattr(answers, mart)(lake.LIVE, *chosen) if r["workspace_id"] == here]
    rows = built.on_site(mart, here)
    if mart == "daily_backlog":  # Another site's issue moved later.
        rows = [row for row in rows if row["day"] <= max(row["day"] for row in expected)]
    if mart == "field_history":  # This share spells 5 as 5.0, and has teams.
        rows = [row for row in rows if row["field_name"] != "Team"]
        rows = [row | {"string_value": row["string_value"].removesuffix(".0")} for row in rows]
    if "sprint_id" in expected[0]:
        expected = [row | {"sprint_id": f"sprint/{row['sprint_id']}"} for row in expected]

    assert bag(rows, expected[0]) == bag(expected)


@pytest.mark.parametrize("mart", ["issues", "cycle_times", "issues_in_progress"])
def test_chosen_fields_are_columns_of_the_marts_about_issues(built, mart):
    issues = {issue.key: lake.chosen_values(issue) for issue in lake.LIVE}
    rows = built.on_site(mart, lake.PROJECT.workspace_id)

    assert any(row["labels"] for row in rows)
    for column in ("team", "labels"):
        for row in rows:
            assert row[column] == (", ".join(issues[row["issue_key"]][column]) or None)


def test_hierarchy_adds_up_every_depth_and_gives_no_counts_in_a_cycle(built):
    columns = ("root_issue_id", "depth", "descendants", "done_descendants")
    points = ("descendant_points", "done_descendant_points")
    rows = built.imported("issue_hierarchy", "issue_key", "has_cycle", *columns, *points)
    places = {key: tuple(place) for key, has_cycle, *place in rows if not has_cycle}

    assert places["UNDER-WAY"] == ("UNDER-WAY", 0, 3, 2, 32, 24)
    assert places["COMMITTED"] == ("UNDER-WAY", 1, 1, 1, 21, 21)
    assert places["SUB-TASK"] == ("UNDER-WAY", 2, 0, 0, None, None)
    assert places["NEW-FIELD"] == ("NEW-FIELD", 0, 1, 1, 1.5, 1.5)
    assert [row for row in rows if row[1]] == [
        (key, True, *[None] * 6) for key in ("ADDED", "BOTH-FIELDS", "DONE-BEFORE", "MOVED-ON")
    ]


def test_estimate_is_that_of_the_first_field_that_has_a_number(built):
    points = dict(built.imported("issues", "issue_key", "story_points"))
    keys = ("BOTH-FIELDS", "NEW-FIELD", "FIELDS-DIFFER", "COMMA", "NO-NUMBER")

    assert [points[key] for key in keys] == [5, 8, 2, 1.5, None]


@pytest.mark.parametrize("workspace_id", [lake.PROJECT.workspace_id, lake.IMPORTED])
def test_option_ids_become_names_and_other_values_do_not(built, workspace_id):
    columns = ("field_id", "field_name", "string_value", "number_value", "option_id")
    values = {tuple(map(row.get, columns)) for row in built.on_site("issue_fields", workspace_id)}
    issues = built.on_site("issues", workspace_id)

    assert values >= {
        ("field/customfield_3", "Team", "Red", None, "option/10020"),
        ("field/customfield_2", "Story Points", "5.0", 5, None),
    }
    assert {(row["story_points"] == 5, row["team"], row["region"]) for row in issues} == {
        (True, "Blue, Red", None),
        (False, None, None),
    }


def test_imported_history_gives_the_right_times(built):
    rows = built.imported("cycle_times", "issue_key", "cycle_days", "lead_days", "times_reopened")

    assert {key: tuple(times) for key, *times in rows if key in lake.HISTORIES} == {
        "SAME-SECOND": (0, 1, 0),
        "LOOP-IN-A-SECOND": (0, 2, 1),
        "LOG-ENDS-EARLY": (8, 10, 0),
        "NO-LOG": (None, 20, 0),
        "LOG-STARTS-LATE": (None, 20, 0),
        "NO-FINISH-TIME": (None, None, 0),
        "RESOLVED-BEFORE-IMPORT": (None, None, 0),
        "LOGGED-CREATION": (2, 3, 0),
        "LOGGED-TWICE": (None, 4, 0),
        "GAP": (3, 4, 0),
        "NO-FIELD-ID": (2, 10, 0),
    }
    assert [row["lead_days"] for row in built.on_site("cycle_times", lake.PREFIXED)] == [7]


@pytest.mark.parametrize(
    ("key", "statuses"),
    [
        ("SAME-SECOND", "Open Doing Done"),
        ("LOOP-IN-A-SECOND", "Open Doing Done Doing Done Closed"),
        ("THERE-AND-BACK", "Open Done Open"),
        ("LOG-ENDS-EARLY", "Open Doing Done?"),
        ("NO-LOG", "None? Done?"),
        ("LOG-STARTS-LATE", "None? Done? Closed"),
        ("LOGGED-CREATION", "Open Doing Done"),
        ("LOGGED-TWICE", "Open Done"),
        ("JUST-MOVED", "Open Doing"),
        ("UNDATED-CHANGE", "Open"),
        ("DISAGREES", "Open Doing Open?"),
        ("REOPENED-UNLOGGED", "Open Doing Done Open?"),
        ("STARTED-UNLOGGED", "Doing Open Doing?"),
    ],
)
def test_history_has_these_periods_and_marks_the_inferred_ones(built, key, statuses):
    rows = built.imported("status_history", "issue_key", "period_number", "status", "is_inferred")

    periods = [f"{status}{'?' * inferred}" for k, _, status, inferred in rows if k == key]
    assert periods == statuses.split()


def test_name_that_statuses_share_gives_only_what_they_agree_on(built):
    issues = built.imported("issues", "issue_key", "status", "status_id", "status_category")
    periods = built.imported("status_history", "issue_key", "status_id", "status_category")

    assert ("GAP", "Done", None, "done") in issues
    assert ("SHARED-NAME", "Review", None, None) in issues
    assert ("SHARED-NAME", "status/6", "in_progress") in periods


def test_calendars_begin_with_the_first_plausible_day_and_still_count_older_issues(built):
    days = dict(built.imported("daily_backlog", "day", "open_issues"))
    weeks = built.imported("weekly_throughput", "week", "created_issues", "finished_issues")
    issue_count = len(built.on_site("issues", lake.IMPORTED))

    assert (min(days), len(days)) == (lake.DAY_0.date(), 61)
    # Two issues are done from their creation. One open issue is from the year 1.
    assert days[min(days)] == issue_count - 2
    assert sum(created for _, created, _ in weeks) == issue_count - 1
    assert min(weeks)[0] > lake.DAY_0.date() - timedelta(days=14)


def test_each_way_through_a_sprint(built):
    flags = ("is_committed", "is_added", "is_removed", "is_completed", "is_carried_over")
    found = {
        (row["issue_key"], row["sprint_name"]): (
            " ".join(flag.removeprefix("is_") for flag in flags if row[flag]),
            *(row["points_at_start"], row["points_at_end"], row["times_carried_over"]),
        )
        for row in built.on_site("sprint_issues", lake.IMPORTED)
    }

    assert found == {
        ("COMMITTED", "S1"): ("committed completed", 3, 3, 0),
        ("ADDED", "S1"): ("added completed", 2, 5, 0),
        ("REMOVED", "S1"): ("committed removed", 8, 8, 0),
        ("CARRIED-TWICE", "S1"): ("committed carried_over", 1, 1, 1),
        ("CARRIED-TWICE", "S2"): ("committed carried_over", 1, 13, 2),
        ("CARRIED-TWICE", "S3"): ("committed completed", 13, 13, 2),
        ("MOVED-ON", "S1"): ("committed carried_over", None, None, 1),
        ("MOVED-ON", "S2"): ("committed completed", None, None, 1),
        ("DONE-BEFORE", "S1"): ("committed", 1, 1, 0),
        ("UNDER-WAY", "S4"): ("committed", 2, 2, 0),
        ("SUB-TASK", "S1"): ("committed completed", 21, 21, 0),
        ("BOTH-FIELDS", "S11"): ("committed completed", 5, 5, 0),
        ("NEW-FIELD", "S11"): ("committed completed", 3, 8, 0),
        ("FIELDS-DIFFER", "S11"): ("committed completed", 2, 2, 0),
        ("COMMA", "S11"): ("committed completed", 1.5, 1.5, 0),
        ("NO-NUMBER", "S11"): ("committed completed", None, None, 0),
        ("ADDED-WHEN-DONE", "S11"): ("committed completed", 13, 13, 0),
        ("ADDED-WHEN-DONE", "S12"): ("added", 13, 13, 0),
        ("IN-TWO-SPRINTS", "S11"): ("committed", 20, 20, 0),
        ("IN-TWO-SPRINTS", "S12"): ("added completed", 20, 20, 0),
    }


def test_sprint_totals_leave_out_sub_tasks(built):
    columns = ("sprint_name", "state", "project_id", "committed_issues", "committed_points")

    assert built.imported("sprints", *columns, "completed_points", "carried_over_issues") == [
        ("S1", "closed", "1", 5, 13, 8, 2),
        ("S11", "closed", "1", 7, 44.5, 29.5, 0),
        ("S12", "closed", "1", 0, 0, 20, 0),
        ("S13", "closed", None, 0, None, None, 0),
        ("S2", "closed", "1", 2, 1, 0, 1),
        ("S3", "closed", "1", 1, 13, 13, 0),
        ("S4", "active", "1", 1, 2, 0, 0),
        ("S5", "future", None, 0, None, None, 0),
    ]


def test_build_warns_of_each_flaw_and_of_nothing_else(built):
    assert built.warnings == {
        "status_id_does_not_repeat": 1,  # Done
        "every_issue_has_a_status_category": 1,  # SHARED-NAME
        "log_has_status_changes": 1,  # the site that writes w1:status
        "log_ends_at_present_status": 4,  # LOG-ENDS-EARLY, DISAGREES and the two UNLOGGED
        "status_changes_follow_each_other": 1,  # GAP
        "done_issues_have_a_lead_time": 2,  # NO-FINISH-TIME and RESOLVED-BEFORE-IMPORT
        "dates_are_plausible": 2,  # YEAR-ONE and UNDATED-CHANGE
        "chosen_fields_exist": 1,  # the region
        "values_are_numbers": 1,  # XL
        "past_estimates_are_numbers": 2,  # 1,500 and XL
        "estimates_agree": 1,  # FIELDS-DIFFER
        "logged_sprints_exist": 1,  # NO-SUCH-SPRINT
        "sprints_have_dates": 1,  # S13
        "changes_name_their_field": 1,  # GAP
        "worklogs_have_a_time": 1,  # GAP
        "parents_exist": 5,  # the four in or under a cycle, and NEW-FIELD
    }


@pytest.mark.extended
@ON_EMULATORS
def test_compiled_sql_is_in_the_dialect(built, dialect, once):
    parsed = run(cloud_dbt(once) / "python", "-c", _PARSE, dialect, cwd=built.project).ok()

    assert {f"{mart}.sql" for mart in MARTS} < set(parsed.stdout.split())
    for path in (built.project / "target/compiled").rglob("*.sql"):
        sql = re.sub(r"--.*", "", path.read_text())
        assert not re.findall(_REFUSED[dialect], sql), path.name


@pytest.mark.extended
@ON_EMULATORS
def test_dashboard_reads_the_marts_through_the_vendors_client(
    built, dialect, once, wheel, tmp_path
):
    requirement = f"{wheel}[bigquery,dashboard,snowflake]"
    programs = once.make("dashboard-tap", lambda folder: install(folder, requirement))
    config = {"demo": True, "copy_url": f"{dialect}://", "copy_schema": built.schema}
    (tmp_path / "tap.json").write_text(json.dumps(config))
    flags = ("--config", "tap.json", "--dashboard", "page.html")

    run(programs / "tap-atlassian-datalake", *flags, cwd=tmp_path, env=built.env).ok()

    choices = page_charts(tmp_path / "page.html")
    charts, finished = choices["Web Shop (WEB)", None], list(answers.cycle_times(lake.LIVE))
    assert (
        charts["cycle_times"]["total"] == charts["cumulative_flow"]["finished"][-1] == len(finished)
    )
    assert choices["Web Shop (WEB)", "risk, legal"]["finished_work"]["total"] == sum(
        issue.status == "Done" and bool(lake.chosen_values(issue)["labels"]) for issue in lake.LIVE
    )
    sprints = choices[f"Project 1 on {lake.IMPORTED}", None]["velocity"]["latest"]
    assert [sprint["completed"] for sprint in sprints] == [8, 0, 29.5, 20, 13]
