"""Real `dbt build` on PostgreSQL and DuckDB. story.py tells what was loaded and run."""

import math
from collections import Counter
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from tap_atlassian_datalake.analytics.dbt.marts import MARTS
from tap_atlassian_datalake.demo.site import PROJECTS
from tests.dbt import answers, share, story
from tests.dbt.running import bag, preloaded_dbt
from tests.e2e.targets import DuckDB, Postgres
from tests.support.rows import NOW, number
from tests.support.sample import sample_live_rows

# The story takes a minute. The default run has a `dbt build` in test_other_shapes.py.
pytestmark = pytest.mark.extended

LIVE = share.issues_at(NOW)


@pytest.fixture(scope="session")
def outcomes(once, installed_project, postgres_server, target_postgres, target_duckdb):
    dbt = preloaded_dbt(once, installed_project)
    copies = {
        "postgres": lambda at: Postgres(target_postgres, at, postgres_server.create_another()),
        "duckdb": lambda at: DuckDB(target_duckdb, at),
    }
    return {
        name: once.make(f"dbt-{name}", lambda at, copy=copy: story.play(at, dbt, copy(at)))
        for name, copy in copies.items()
    }


@pytest.fixture(params=["postgres", "duckdb"])
def built(outcomes, request):
    return outcomes[request.param]


def of_issue(rows, key):
    return [row for row in rows if row["issue_key"] == key]


def staged(models, report, stream):
    ((model,),) = (row["models"] for row in report["streams"] if row["stream"] == stream)
    return models[model]


@pytest.mark.parametrize("mart", MARTS)
def test_both_databases_give_the_same_rows(outcomes, mart):
    assert outcomes["postgres"].second[mart]
    assert bag(outcomes["postgres"].second[mart]) == bag(outcomes["duckdb"].second[mart])


@pytest.mark.parametrize("mart", sorted(MARTS.keys() - {"issue_fields", "field_history"}))
def test_mart_equals_what_the_generator_says(built, mart):
    expected = list(getattr(answers, mart)(LIVE))
    rows = [row for row in built.second[mart] if row.get("slice_by") != "order"]

    assert rows[0].keys() - {"status_id", "order", "size"} == expected[0].keys()
    assert bag(rows, expected[0]) == bag(expected)


def test_issue_fields_has_each_live_value_with_its_fields_name(built):
    rows = built.second["issue_fields"]
    columns = ("issue_id", "field_id", "string_value", "number_value")

    assert bag(rows, columns) == bag(sample_live_rows("jira_issue_field", NOW), columns)
    assert bag(r for r in rows if r["number_value"]) == bag(answers.story_points(LIVE))
    assert {row["field_name"] for row in rows} == {"Story Points", "Rank", "Flagged"}


def test_field_history_has_each_priority_estimate_and_assignee(built):
    rows = [row for row in built.second["field_history"] if row["workspace_id"] != share.WORKSPACE]
    live = [issue for issue in LIVE if issue.project != share.PROJECT]
    expected = list(answers.field_history(live))
    assignees = {r["issue_key"]: r["string_value"] for r in rows if r["field_id"] == "assignee"}

    assert {row["field_name"] for row in expected if row["left_at"]} == {"Priority", "Story Points"}
    assert bag((r for r in rows if r["field_id"] != "assignee"), expected[0]) == bag(expected)
    assert assignees == {issue.key: answers.NAMES[issue.assignee_id] for issue in live}


def test_sample_has_every_way_through_a_sprint():
    rows = list(answers.sprint_issues(LIVE))

    for outcome in ("is_committed", "is_added", "is_removed", "is_completed"):
        assert any(row[outcome] for row in rows), outcome
    assert any(row["points_at_start"] != row["points_at_end"] for row in rows)
    assert any(row["times_carried_over"] == 2 for row in rows)


def test_chosen_fields_are_columns_of_issues(built):
    rows = built.second["issues"]
    values = sample_live_rows("jira_issue_field", NOW)
    ranks = {row["issue_id"]: row["string_value"] for row in values if row["field_id"] == "rank"}

    assert {row["issue_id"]: row["order"] for row in rows if row["order"]} == ranks
    assert all(row["size"] == row["story_points"] for row in rows)


def test_dashboard_shows_what_the_generator_says(built):
    live = [issue for issue in LIVE if issue.project == PROJECTS[0]]
    charts = built.dashboard["Web Shop (WEB)", None]
    statuses = Counter(issue.status for issue in live)
    days = sorted(math.ceil(row["cycle_days"]) for row in answers.cycle_times(live))
    oldest = sorted(answers.issues_in_progress(live), key=lambda row: row["started_at"])
    sprints = [row for row in answers.sprints(live) if row["completed_at"]]
    epics = (row for row in answers.issue_hierarchy(live) if row["is_epic"])
    open_epics = [row["descendants"] for row in epics if row["status_category"] != "done"]
    bugs = built.dashboard["Web Shop (WEB)", "Bug"]

    def shown(chart, rows, column):
        return [row[column] for row in charts[chart][rows]]

    assert charts["cumulative_flow"]["to_do"][-1] == statuses["To Do"]
    assert sum(charts["throughput"]["finished"]) == statuses["Done"]
    assert charts["cycle_times"]["p85"] == days[math.ceil(len(days) * 0.85) - 1]
    assert shown("ageing_work", "oldest", "key") == [row["issue_key"] for row in oldest][:10]
    assert shown("velocity", "latest", "completed") == [row["completed_points"] for row in sprints]
    assert shown("epics", "largest", "issues") == sorted(filter(None, open_epics), reverse=True)
    assert bugs["cumulative_flow"]["finished"][-1] == sum(
        (issue.issue_type, issue.status) == ("Bug", "Done") for issue in live
    )


def test_snapshot_takes_a_new_array_column(built):
    rows = built.second[f"snap_{story.GROWING_TABLE}"]
    present = {number(row): row["labels"] for row in rows if not row["dbt_valid_to"]}

    assert "new" in str(present.pop(1))
    assert present == {2: None}


def test_build_scans_no_source_for_its_key(built):
    ran = [result["unique_id"] for result in built.results]

    assert any("issues_key" in name for name in ran)
    assert not any(".source_" in name for name in ran)
    assert any(".source_jira_project_key" in name for name in built.manifest["disabled"])


def test_awkward_issues_have_the_cycle_times_that_the_guide_defines(built):
    rows = [row for row in built.second["cycle_times"] if row["workspace_id"] == share.WORKSPACE]

    assert {r["issue_key"]: (r["cycle_days"], r["times_reopened"]) for r in rows} == {
        "ONE-INSTANT": (0, 0),
        "REOPENED": (17.5, 1),
        "CLOSED-LATER": (1, 0),
        "NEVER-STARTED": (None, 0),
        "IMPORTED": (10, 0),
    }
    (period,) = of_issue(built.second["status_history"], "NEVER-MOVED")
    assert (period["status"], period["left_at"]) == ("To Do", None)


def test_two_sites_with_the_same_ids_stay_apart(built):
    sites = Counter(row["issue_id"] for row in built.second["issues"])

    assert list(sites.values()).count(2) == len(share.AWKWARD) - 1


def test_deleted_issue_leaves_past_backlog_too_and_stays_in_the_snapshot(built):
    (day,) = (
        row
        for row in built.second["daily_backlog"]
        if (row["project_key"], row["day"]) == ("TWIN", share.CREATED.date())
    )
    (kept,) = of_issue(built.second[f"snap_{share.ISSUES}"], "DELETED")

    assert day["open_issues"] == len(share.AWKWARD) - 1
    assert kept["dbt_valid_to"]


def test_goals_in_or_under_a_cycle_are_flagged(built):
    flagged = {row["goal_name"] for row in built.second["goal_hierarchy"] if row["has_cycle"]}

    assert flagged == {"Cut costs", "Run fewer servers", "Archive old exports"}


def test_other_names_give_staging_models_at_once_and_marts_after_an_edit(built):
    before, after = built.reports

    assert len(staged(built.first, before, share.ISSUES)) == len(share.issues_at(share.EARLIER))
    assert before["marts"] == ["projects", "issue_fields", "goal_hierarchy", "worklogs"]
    assert before["left_out"].keys() == MARTS.keys() - before["marts"]
    assert (after["marts"], after["left_out"], after["empty_roles"]) == (list(MARTS), {}, [])
    assert {result["status"] for result in built.results} == {"success", "pass"}


def test_odd_names_stay_text(built):
    (row,) = staged(built.second, built.reports[1], story.ODD_TABLE)
    (model,) = (n for n in built.manifest["nodes"].values() if n["name"].startswith("stg_odd"))
    described = {column["description"]: row[name] for name, column in model["columns"].items()}

    assert story.ODD_TABLE in model["description"]
    for name in built.odd_columns:
        assert described[f"The copy's column {name} (text)."] == f"in {name}"


def test_staging_gives_real_types(built):
    rows = {number(row): row for row in built.second["stg_every_type"]}

    assert rows[2]["decimal"] == Decimal("12345678901234567890.123456789012345678")
    assert rows[3]["date"] == date(2024, 2, 29)
    assert rows[3]["timestamp"] == datetime.fromisoformat("2025-03-09T02:30:00.000001")
    assert (rows[1]["long"], rows[2]["double"]) == (-(2**63), 1.7976931348623157e308)
    assert not [name for name in rows[1] if name.startswith("_sdc")]


def test_snapshot_gains_no_row_when_rows_are_restamped_or_loaded_again(built):
    changed = {f"snap_{share.ISSUES}", f"snap_{story.GROWING_TABLE}"}
    unchanged = [name for name in built.first.keys() - changed if "snap_" in name]
    stamps = [
        {row["row_refreshed_at"] for row in models["stg_jira_issue_status"]}
        for models in (built.first, built.second)
    ]

    assert not stamps[0] & stamps[1]
    assert len(unchanged) == 3
    for name in unchanged:
        assert len(built.second[name]) == len(built.first[name]) > 0
        assert not any(row["dbt_valid_to"] for row in built.second[name])


def test_snapshot_records_each_edit_and_delete_and_nothing_else(built):
    def states(now):
        return {(i.key, len(i.transitions + i.edits)) for i in share.issues_at(now)}

    before, after = states(share.EARLIER), states(NOW)
    rows = built.second[f"snap_{share.ISSUES}"]
    closed = Counter(row["issue_key"] for row in rows if row["dbt_valid_to"])

    assert closed == Counter(key for key, _ in before - after)
    assert len(rows) == len(before | after)


def test_snapshot_times_are_utc_whatever_the_sessions_zone(built):
    rows = built.second[f"snap_{share.ISSUES}"]
    stamps = {row[name] for row in rows for name in ("dbt_valid_from", "dbt_valid_to")} - {None}
    now = datetime.now(timezone.utc).replace(tzinfo=None)

    assert now - timedelta(hours=2) < min(stamps) < max(stamps) < now


def test_source_is_as_fresh_as_its_last_successful_run_even_if_its_rows_are_old(built):
    streams = {row["stream"] for row in built.reports[1]["streams"]}
    times = [datetime.fromisoformat(source["max_loaded_at"]) for source in built.freshness]

    assert times == [NOW] * len(streams)


def test_every_model_and_column_is_described(built):
    nodes = [
        node
        for node in built.manifest["nodes"].values()
        if node["resource_type"] in {"model", "snapshot"}
        and node["name"] != "my_worklogs"
        and node["package_name"] != "own"
    ]

    assert {node["name"] for node in nodes} == built.second.keys() - {"own_issues", "my_worklogs"}
    for node in nodes:
        assert node["description"]
        # The steps' columns are no part of the contract. The sample has no options to read.
        if not node["name"].startswith(("step_", "int_option")):
            columns = {c for c in built.second[node["name"]][0] if not c.startswith("dbt_")}
            described = {name for name, column in node["columns"].items() if column["description"]}
            assert described == columns, node["name"]
