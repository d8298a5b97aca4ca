"""A project that an earlier release wrote carries on.

format_2.tar.gz is a whole project for the sample. format_1/ holds some files of an older one.
"""

import shutil
import tarfile
from pathlib import Path

import pytest

from tap_atlassian_datalake.analytics.dbt.marts import MARTS
from tests.dbt import answers, warehouses
from tests.dbt.running import bag, preloaded_dbt
from tests.support.process import run_tap_inline
from tests.support.rows import NOW
from tests.support.sample import live_issues

SAMPLE = {"demo": True}
ISSUES = "jira_issue_enhanced_table"
SNAPSHOT = f"snap_{ISSUES}"


@pytest.fixture(params=["format_1", "format_2"])
def project(request, tmp_path):
    fixture, folder = Path(__file__).with_name(request.param), tmp_path / "project"
    if fixture.is_dir():
        return shutil.copytree(fixture, folder)
    with tarfile.open(fixture.with_suffix(".tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def warehouse(once, installed_project, tmp_path):
    warehouse = warehouses.in_duckdb(preloaded_dbt(once, installed_project), tmp_path)
    warehouse.append(run_tap_inline(SAMPLE, now=NOW).ok())
    return warehouse


def write(folder):
    return run_tap_inline(SAMPLE, "--dbt", folder, "--json", now=NOW).ok().json


def contents(folder):
    files = (p for p in folder.rglob("*") if p.suffix in {".sql", ".yml"} and p.stem != "roles")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def edit(path):
    comment = {".yml": "# Mine.", ".sql": "{# Mine. #}"}[path.suffix]
    path.write_text(f"{path.read_text()}{comment}\n")


def test_unedited_project_becomes_a_new_one_that_has_its_snapshot(project, tmp_path):
    (new := tmp_path / "new").mkdir()
    (new / "roles.yml").write_text(f"snapshots: [{ISSUES}]")
    write(new)

    for _ in range(2):
        report = write(project)
        assert (report["edited_files"], report["removed_models"]) == ([], [])
        assert contents(project) == contents(new)
        assert f"edited out or masked. This project has {SNAPSHOT}." in report["warnings"][0]


@pytest.mark.parametrize(
    ("listed", "snapshots"), [(f"[{ISSUES}] # Mine.", [SNAPSHOT]), ("", [SNAPSHOT]), ("[]", [])]
)
def test_edited_roles_are_kept_and_only_an_empty_list_ends_the_snapshot(project, listed, snapshots):
    roles = project / "roles.yml"
    edited = roles.read_text().replace(f"[{ISSUES}]", listed)
    roles.write_text(edited)

    report = write(project)

    assert (report["marts"], report["empty_roles"]) == (list(MARTS), [])
    assert (report["snapshots"], roles.read_text()) == (snapshots, edited)


@pytest.mark.extended
def test_edited_marts_macros_and_settings_build_on_the_old_snapshot(project, warehouse):
    # Edited `int_` and `step_` models lack the columns that later releases add.
    edited = [path for path in contents(project) if not path.name.startswith(("int_", "step_"))]
    if (project / "profiles.yml").exists():
        warehouse.build(project, "--select", f"+{SNAPSHOT}")
    for path in edited:
        edit(project / path)

    assert len(write(project)["edited_files"]) == len(edited)
    assert warehouse.build(project) == {}

    assert len(warehouse.rows(SNAPSHOT)) == len(live_issues(NOW))
    for mart in ("daily_backlog", "weekly_throughput", "goal_hierarchy", "sprints"):
        assert bag(warehouse.rows(mart)) == bag(getattr(answers, mart)(live_issues(NOW))), mart
