"""`--dbt`: what it writes, keeps and says. No dbt runs here."""

import json
import re

import pytest
import yaml
from jinja2 import Template

from tap_atlassian_datalake.analytics.dbt.marts import DISABLED, MARTS
from tap_atlassian_datalake.analytics.dbt.text import safe_names
from tests.support import catalog
from tests.support.process import run_tap_inline

ISSUES = "jira_issue_enhanced_table"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my project"


@pytest.fixture
def write(share, folder):
    """Run the command on a share that has goals, with their parents in a column `parent`."""
    columns = dict.fromkeys(("goal_id", "parent", "key", "name", "status", "owner_id"), "string")
    share.add_table("atlassian_home_goal", columns | {"is_private": "boolean"})

    def write(*flags, roles=None, **settings):
        if roles is not None:
            folder.mkdir(exist_ok=True)
            (folder / "roles.yml").write_bytes(
                roles if isinstance(roles, bytes) else roles.encode()
            )
        return run_tap_inline(share.config(**settings), "--dbt", folder, *flags)

    return write


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.*")}


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("naming", ["table", "share_schema_table"])
def test_sample_fills_every_role(folder, naming):
    run = run_tap_inline({"demo": True, "stream_naming": naming}, "--dbt", folder, "--json").ok()

    assert (run.json["marts"], run.json["empty_roles"]) == (list(MARTS), [])
    roles = yaml.safe_load((folder / "roles.yml").read_text())
    assert roles["issue"]["table"].endswith(ISSUES)
    assert roles["snapshots"] == run.json["snapshots"] == []


def test_each_mart_that_is_left_out_is_named_with_its_role_and_what_could_fill_it(write, folder):
    said = words(write().ok().stdout)

    assert re.findall(r"Left out (\w+),", said) == list(MARTS)
    assert "Left out goal_hierarchy, which lacks goal.parent_goal_id." in said
    advice = re.search(r"goal.parent_goal_id: no column .*? Could be: (.*?)\. ", said)[1]
    assert advice == "parent"
    assert f"issue.table: no selected table is named {ISSUES}." in said
    assert "Could be: atlassian_home_goal" not in said
    assert (folder / "models/staging/stg_atlassian_home_goal.sql").exists()
    mart = (folder / "models/marts/goal_hierarchy.sql").read_text()
    assert mart.startswith(f"{DISABLED}-- Disabled until roles.yml fills goal.parent_goal_id.")
    assert "with recursive" in mart


def test_an_unknown_target_is_modelled_as_one_that_appends(write, folder):
    projects = {}
    for method in ("unknown", "append-only", "upsert"):
        write(target_load_method=method).ok()
        projects[method] = contents(folder / "models")

    assert projects["unknown"] == projects["append-only"] != projects["upsert"]


def test_no_bookkeeping_column_is_offered_for_a_role(write, share):
    share.add_table("jira_issue_history_change_item", {"note": "string", "when": "timestamp"})

    gaps = write("--json").ok().json["left_out"]["status_history"]

    offered = {gap["role"]: gap["candidates"] for gap in gaps}
    assert offered["change.created_at"] == ["when"]
    assert offered["change.issue_id"] == []


def test_only_columns_with_a_like_name_are_offered_for_a_role(write, share):
    unlike = ("reporter_email", "description", "issue_url", "creator_id", "component_name")
    share.add_table(ISSUES, dict.fromkeys(("issue_id", "prio", "PriorityLevel", *unlike), "string"))

    gaps = write("--json", roles="issue: {project_id: issue_id, status_id: issue_id}").ok().json

    offered = {gap["role"]: gap["candidates"] for gap in gaps["empty_roles"]}
    assert offered["issue.priority_id"] == ["PriorityLevel", "prio"]


def test_start_date_is_said_to_cut_the_history(write):
    assert "`start_date` cuts the history" in write(start_date="2025-01-01").ok().stdout
    assert write("--json", start_date="2025-01-01").ok().json["warnings"]
    assert not write("--json").ok().json["warnings"]


@pytest.mark.parametrize("goal", ["{parent_goal_id: {sql: lower(parent)}}", "{model: my_goals}"])
def test_expression_or_model_fills_a_role(write, goal):
    assert write("--json", roles=f"goal: {goal}").ok().json["marts"] == ["goal_hierarchy"]


def test_edits_to_the_map_are_used_and_kept_byte_for_byte(write, folder):
    write().ok()
    written = (folder / "roles.yml").read_text()
    edited = written.replace("  parent_goal_id:", "  parent_goal_id: parent  # mine\n", 1)

    for run in (write("--json", roles=edited), write("--json")):
        assert (run.ok().json["marts"], run.json["edited_files"]) == (["goal_hierarchy"], [])
        assert (folder / "roles.yml").read_text() == edited


@pytest.mark.parametrize(
    "edit",
    [
        ("snapshots: []", "snapshots: [atlassian_home_goal]"),
        ("status_field: [status]", "status_field: [state]"),
    ],
    ids=str,
)
def test_edit_that_reads_as_the_command_would_write_it_outlasts_later_runs(write, folder, edit):
    write().ok()
    written = (folder / "roles.yml").read_text()
    edited = written.replace(*edit)
    assert edited != written

    write(roles=edited).ok()
    write().ok()

    assert (folder / "roles.yml").read_text() == edited


@pytest.mark.parametrize("roles", [None, "# Mine, with blanks.\nproject:\n  table:\n"])
def test_table_that_appears_later_fills_its_roles(write, share, roles):
    assert write("--json", roles=roles).ok().json["marts"] == []
    share.add_table("Jira_Project", {"PROJECT_ID": "long"})

    assert write("--json").ok().json["marts"] == ["projects"]


def test_streams_that_are_not_selected_and_their_removed_models_are_named(write, share, folder):
    share.add_table("jira_project", {"project_id": "string"})
    write(roles="snapshots: [jira_project]").ok()
    selection = catalog.deselect_stream(catalog.discover(share.config()), "jira_project")

    said = words(run_tap_inline(share.config(), "--dbt", folder, catalog=selection).ok().stdout)

    assert "int_project, projects, snap_jira_project, stg_jira_project. dbt leaves" in said
    assert "Not selected: jira_project. If that is wrong under Meltano" in said
    assert not re.search("Removed|Not selected", write().ok().stdout)


def test_role_that_a_mart_can_do_without_is_read_as_null_and_named(write):
    run = write(roles="goal: {parent_goal_id: parent, status: false, key: kee}").ok()

    assert "Read as null: goal.key, goal.status, account.table." in words(run.stdout)
    assert "is named kee. Could be: key." in words(run.stdout)


def test_table_with_no_site_needs_joins_on_the_site_turned_off(write, share, folder):
    share.add_table("jira_project", {"project_id": "string"}, metadata_columns=False)

    (gap,) = write("--json").ok().json["left_out"]["projects"]
    assert gap["role"] == "project.workspace_id"
    assert write("--json", roles="join_on_workspace: false").ok().json["marts"] == ["projects"]


def test_snapshot_of_a_table_with_no_key_is_left_out(write, share):
    share.add_table("log", {"line": "string"}, metadata_columns=False)

    report = write("--json", roles="snapshots: [log, atlassian_home_goal]").ok().json

    assert report["snapshots"] == ["snap_atlassian_home_goal"]
    assert report["left_out"]["snap_log"][0]["candidates"] == ["atlassian_home_goal"]


@pytest.mark.parametrize(
    ("roles", "problem"),
    [
        ("goal:\n\ttable: x", "line 2 is not valid YAML"),
        ("goal: {table: 2024-13-45}", "not valid YAML"),
        (b"goal: \xff", "not valid YAML"),
        ("goal: {key: false}\ngoal: {status: false}", "line 2 repeats 'goal'"),
        ("goal:\n  key: a\n  key: b", "line 3 repeats 'key'"),
        ("[goal]", "must hold lines of the form"),
        ("goals: {}", "has 'goals', which is none of project, issue"),
        ("goal: {parent: x}", "`goal` has 'parent'"),
        ("goal: {key: 7}", "`goal.key` must be one name"),
        ("issue: {issue_id: [a]}", "`issue.issue_id` must be one name"),
        ("goal: {key: {sql: 7}}", "`goal.key.sql` must be an expression"),
        ("goal: {key: {sq: a}}", 'or {sql: "an expression"}'),
        ("goal: {table: {sql: a}}", "`goal.table` must be one name"),
        ("goal: {table: a, model: b}", "has both `table` and `model`"),
        ("goal: {model: 'a b'}", "`goal.model` must be the name of a dbt model"),
        ("goal: {model: {sql: a}}", "`goal.model` must be the name of a dbt model"),
        ("fields: {history: Team}", "`fields.history` must be a list of text"),
        ("fields: {text_columns: [Team]}", "must hold lines of the form `column: field`"),
        ("fields: {text_columns: {My Team: Team}}", "A column's name must begin with a letter"),
        ("fields: {text_columns: {7: Team}}", "A column's name must begin with a letter"),
        ("fields: {text_columns: {status: Team}}", "'status', which `issues` has already"),
        ("fields: {text_columns: {a: A}, number_columns: {a: B}}", "`issues` has already"),
        ("fields: {number_columns: {lead_days: A}}", "which `cycle_times` has already"),
        ("values: {done: [3]}", "`values.done` must be a list of text"),
        ("snapshots: jira_project", "`snapshots` must be a list of text"),
        ("join_on_workspace: never", "must be true or false"),
    ],
)
def test_bad_map_is_refused_before_anything_is_written(write, folder, roles, problem):
    run = write(roles=roles)

    assert run.exit_code == 1
    assert re.search(f"roles.yml cannot be used: .*{re.escape(problem)}", run.stderr)
    assert list(contents(folder)) == ["roles.yml"]


def test_models_follow_selection_and_stream_maps(write, share, folder):
    share.add_table("unwanted")
    goals = {"__alias__": "lake-aims", "owner_id": None, "envelope_fields_is_tombstone": None}
    maps = {"atlassian_home_goal": goals, "unwanted": None}

    report = write("--json", stream_maps=maps).ok().json

    assert [row["models"] for row in report["streams"]] == [["stg_aims"]]
    model = (folder / "models/staging/stg_aims.sql").read_text()
    assert "goal_id" in model
    assert "owner_id" not in model
    # The tap marks deletes by the flag, even where a map drops the share's.
    assert model.count("envelope_fields_is_tombstone") == 1


@pytest.mark.parametrize("run_log", [False, True])
def test_sources_are_in_the_copys_schema_and_fresh_only_by_a_run_log(write, folder, run_log):
    write(copy_schema="Lake", run_log=run_log).ok()

    (source,) = yaml.safe_load((folder / "models/staging/sources.yml").read_text())["sources"]
    assert source["schema"].endswith("else var('atlassian_schema', 'Lake') }}")
    assert {table["name"]: "config" in table for table in source["tables"]} == {
        "atlassian_home_goal": run_log,
        **({"sync_runs": False} if run_log else {}),
    }


def test_source_has_the_name_that_each_databases_loader_gives_it(write, share, folder):
    share.add_table("My_Table 2")
    write().ok()

    (source,) = yaml.safe_load((folder / "models/staging/sources.yml").read_text())["sources"]
    (template,) = (Template(t["identifier"]) for t in source["tables"] if t["name"] == "my_table_2")
    names = [
        template.render(target={"type": database})
        for database in ("postgres", "duckdb", "snowflake", "bigquery")
    ]
    assert names == ["My_Table 2", "my_table 2", "MY_TABLE_2", "my_table_2"]


@pytest.mark.parametrize(("method", "filters"), [("upsert", True), ("overwrite", False)])
def test_staging_reads_every_row_of_a_copy_that_is_overwritten(write, folder, method, filters):
    write(target_load_method=method).ok()

    model = (folder / "models/staging/stg_atlassian_home_goal.sql").read_text()
    assert ("_sdc_deleted_at" in model) == filters


def test_second_run_removes_only_its_own_stale_files_and_keeps_edited_ones(write, share, folder):
    for name in ("gone", "gone_but_edited"):
        share.add_table(name)
    write().ok()
    edited = ["profiles.yml", "models/staging/stg_gone_but_edited.sql"]
    for path in (*edited, "models/staging/stg_mine.sql"):
        (folder / path).write_text("mine")
    before = contents(folder)
    share.drop_table("gone")
    share.drop_table("gone_but_edited")

    for _ in range(2):
        assert write("--json").ok().json["edited_files"] == edited
    after = contents(folder)
    assert before.keys() - after.keys() == {"models/staging/stg_gone.sql"}
    assert list(after.values()).count(b"mine") == 3


def test_line_endings_that_git_changed_are_no_edit(write, folder):
    write().ok()
    before = contents(folder)
    for path, content in before.items():
        (folder / path).write_bytes(content.replace(b"\n", b"\r\n"))

    assert write("--json").ok().json["edited_files"] == []
    assert contents(folder) == before


def test_another_project_is_left_alone(write, folder):
    folder.mkdir()
    (folder / "dbt_project.yml").write_text("name: mine")

    run = write()

    assert run.exit_code == 1
    assert "dbt_project.yml was not written by --dbt, so nothing was changed" in run.stderr
    assert contents(folder) == {"dbt_project.yml": b"name: mine"}


def test_nothing_outside_the_folder_is_removed(write, folder):
    write().ok()
    (outside := folder.parent / "outside.yml").write_bytes((folder / "profiles.yml").read_bytes())
    manifest = json.loads((folder / ".generated.json").read_text())
    manifest["../outside.yml"] = manifest["profiles.yml"]
    (folder / ".generated.json").write_text(json.dumps(manifest))

    write().ok()

    assert outside.exists()


def test_folder_that_cannot_be_made_is_named(write, folder):
    folder.write_text("a file")

    run = write("--json")

    assert run.exit_code == 1
    assert f"cannot use {folder}" in run.json["error"]


def test_table_that_cannot_be_read_fails_the_command_but_not_the_others(write, share, folder):
    share.add_table("odd", reader_features=["timeTravelToMars"])

    run = write()

    assert run.exit_code == 1
    assert "odd failed: " in run.stdout
    assert (folder / "models/staging/stg_atlassian_home_goal.sql").exists()


@pytest.mark.parametrize(
    "flags", [("--dbt", "x", "--views"), ("--dbt",), ("--dbt", ""), ("--dbt", "--json")]
)
def test_flag_needs_a_folder_and_no_other_report(flags):
    assert run_tap_inline({"demo": True}, *flags).exit_code == 2


def test_safe_names_are_distinct_and_short_and_leave_plain_names_alone():
    names = ["a_b", "A B", "a b", "a/b", "", "漢", "字", "Fine", "x" * 30, "x" * 31]

    safe = safe_names(names, 20)

    assert len(set(safe.values())) == len(names)
    assert all(re.fullmatch("[a-z0-9_]{1,20}", name) for name in safe.values())
    assert (safe["a_b"], safe["Fine"]) == ("a_b", "fine")
