"""A project that release 0.1.0 wrote carries on. release_0_1_0/ holds some of its files."""

import shutil
from pathlib import Path

import pytest

from tap_atlassian_datalake.analytics.dbt.marts import MARTS
from tests.dbt import answers, warehouses
from tests.dbt.running import bag, preloaded_dbt
from tests.support.process import run_tap_inline
from tests.support.rows import NOW
from tests.support.sample import live_issues

RELEASED = Path(__file__).with_name("release_0_1_0")
SAMPLE = {"demo": True}


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "project")


def write(folder):
    return run_tap_inline(SAMPLE, "--dbt", folder, "--json", now=NOW).ok().json


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def edit(path):
    comment = {".yml": "# Mine.", ".sql": "{# Mine. #}"}[path.suffix]
    path.write_text(f"{path.read_text()}{comment}\n")


def test_unedited_project_becomes_a_new_one(project, tmp_path):
    report = write(project)
    write(tmp_path / "new")

    assert (report["edited_files"], report["removed_models"]) == ([], [])
    assert contents(project) == contents(tmp_path / "new")


def test_edited_roles_are_kept_and_the_new_roles_are_filled_by_name(project):
    edit(project / "roles.yml")
    edited = (project / "roles.yml").read_bytes()

    report = write(project)

    assert (report["marts"], report["empty_roles"]) == (list(MARTS), [])
    assert (project / "roles.yml").read_bytes() == edited


@pytest.mark.extended
def test_edited_models_macros_and_settings_still_build(project, once, installed_project, tmp_path):
    edited = [path for path in project.rglob("*") if path.suffix in {".sql", ".yml"}]
    for path in edited:
        edit(path)
    warehouse = warehouses.in_duckdb(preloaded_dbt(once, installed_project), tmp_path)
    warehouse.append(run_tap_inline(SAMPLE, now=NOW).ok())

    assert len(write(project)["edited_files"]) == len(edited) - 1  # Not roles.yml.
    assert warehouse.build(project) == {}

    for mart in ("daily_backlog", "weekly_throughput", "goal_hierarchy", "sprints"):
        assert bag(warehouse.rows(mart)) == bag(getattr(answers, mart)(live_issues(NOW))), mart
