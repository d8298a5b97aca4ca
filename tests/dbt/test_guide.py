"""The modelling guide's examples work, and the reference names every mart and check."""

import re

import pytest

from tap_atlassian_datalake.analytics.dbt.marts import MARTS
from tap_atlassian_datalake.analytics.dbt.text import templates
from tests.dbt import analytics_share as lake
from tests.dbt import answers, warehouses
from tests.dbt.running import bag, preloaded_dbt
from tests.docs.pages import code_blocks, page
from tests.support.process import run_tap_inline
from tests.support.rows import row

GUIDE = page("guides/modelling.md")


def write(share, project, roles):
    project.mkdir(exist_ok=True)
    (project / "roles.yml").write_text(roles)
    return run_tap_inline(share.config(), "--dbt", project).ok()


def serve_status_history(share):
    """Share the guide's table in place of the change log."""
    tables = lake.serve(share)
    share.drop_table(lake.CHANGES)
    columns = dict.fromkeys(("issue_id", "status", "prev_status"), "string")
    entries = [
        {"issue_id": p["issue_id"], "status": p["status"], "prev_status": p["previous_status"]}
        | {"started_at": p["entered_at"], "workspace_id": p["workspace_id"]}
        for p in answers.status_history(lake.LIVE)
    ]
    history = share.add_table("jira_issue_status_history", columns | {"started_at": "timestamp"})
    history.add_file([row(number, **entry) for number, entry in enumerate(entries)])
    return tables


def test_every_example_is_a_valid_roles_file(share, tmp_path):
    serve_status_history(share)
    (message,) = code_blocks(GUIDE, "text")

    assert message in write(share, tmp_path, "").stdout
    for example in code_blocks(GUIDE, "yaml"):
        is_left_out = message in write(share, tmp_path, example).stdout
        assert is_left_out != example.startswith("change:")


def test_reference_names_every_mart_check_and_variable():
    files = templates("data_tests", "macros")
    checks = re.findall(r"data_tests/(\w+)", " ".join(files))
    variables = re.findall(r"var\('(\w+)'", " ".join(files.values()))

    assert {*MARTS, *checks, *variables} < set(re.findall(r"`(\w+)`", page("reference/marts.md")))


@pytest.mark.extended
def test_table_of_another_shape_fits_by_roles_or_by_a_model(
    share, tmp_path, once, installed_project
):
    serve_status_history(share)
    warehouse = warehouses.in_duckdb(preloaded_dbt(once, installed_project), tmp_path)
    warehouse.append(run_tap_inline(share.config()).ok())
    project, model = tmp_path / "transform", tmp_path / "transform/models/my_changes.sql"
    by_roles, by_model = code_blocks(GUIDE, "yaml")[:2]
    (sql,) = code_blocks(GUIDE, "sql")

    expected = list(answers.cycle_times(lake.LIVE))

    for roles in (by_roles, by_model):
        warehouse.execute("drop table if exists atlassian_dbt.cycle_times")
        write(share, project, roles)
        model.write_text(sql)
        warehouse.build(project, "--select", "+daily_flow", "--indirect-selection", "cautious")
        rows = [r for r in warehouse.rows("cycle_times") if r["project_key"] == lake.PROJECT.key]
        assert bag(rows, expected[0]) == bag(expected)

    (by_team,) = code_blocks(page("reference/marts.md"), "sql")
    finished = [row["finished"] for row in warehouse.execute(by_team) if row["team"] == "Red"]
    assert (
        sum(finished)
        == sum(row["team"] == "Blue, Red" for row in warehouse.rows("cycle_times"))
        > 0
    )

    model.write_text(sql.replace("as to_string", "as other"))
    failed = warehouse.dbt(project, "run", "--select", "my_changes", "int_field_change")
    assert "my_changes has no column to_value or to_string" in failed.stdout

    issues = f"atlassian.{lake.ISSUES}"
    warehouse.execute(f"insert into {issues} select * from {issues} limit 1")
    failed = warehouse.dbt(project, "build", "--select", "int_issue", "step_issues")
    assert re.search(r"FAIL 1 issues_key(?s:.*)SKIP relation \S*step_issues", failed.stdout)
