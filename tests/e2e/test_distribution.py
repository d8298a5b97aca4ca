"""The tap installed by itself, and piped into targets without Meltano."""

import json
import subprocess
import zipfile

import pytest

from tests.e2e.copies import as_duckdb_stores, live_in_duckdb
from tests.e2e.packages import install, run
from tests.e2e.project import TAP
from tests.e2e.sample import now, sample_schema, versions_since
from tests.support.messages import parse_lines
from tests.support.rows import in_order
from tests.support.sample import TABLE_NAMES
from tests.support.target import Target

PACKAGE = "tap_atlassian_datalake"


def pipe(tap, tap_config, target, target_config, folder):
    (folder / "tap.json").write_text(json.dumps(tap_config))
    (folder / "target.json").write_text(json.dumps(target_config))
    with subprocess.Popen([tap, "--config", "tap.json"], cwd=folder, stdout=subprocess.PIPE) as out:
        loaded = run(target, "--config", "target.json", cwd=folder, stdin=out.stdout).ok()
    assert out.returncode == 0
    assert set(parse_lines(loaded.stdout)[-1]["bookmarks"]) == set(TABLE_NAMES)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_clean_installation_reads_the_sample(source, request, tmp_path):
    if source == "wheel":
        requirement = request.getfixturevalue("wheel")
    else:
        requirement = f"git+{request.getfixturevalue('clone').as_uri()}"
    programs = install(tmp_path / "user", requirement)
    (tmp_path / "config.json").write_text('{"demo": true}')

    started = now()
    target = Target()
    target.load(run(programs / TAP, "--config", "config.json", cwd=tmp_path).ok())

    for name in TABLE_NAMES:
        assert target.live_rows(name) in versions_since(started, name), name
    assert list(programs.parent.glob(f"lib/*/site-packages/{PACKAGE}/py.typed"))


def test_wheel_holds_the_package_and_no_tests(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]

    assert {name.partition("/")[0] for name in names} == {PACKAGE}
    assert not [name for name in names if "/test" in name or "conftest" in name]


def test_pipe_into_target_jsonl(installed_project, tmp_path):
    target = install(tmp_path / "target", "target-jsonl==0.1.4") / "target-jsonl"
    tap = installed_project.program("extractors", TAP)

    started = now()
    pipe(tap, {"demo": True}, target, {"do_timestamp_file": False}, tmp_path)

    for name in TABLE_NAMES:
        columns = [field["name"] for field in sample_schema(name)["fields"]]
        records = parse_lines((tmp_path / f"{name}.jsonl").read_text())
        live = [{c: r.get(c) for c in columns} for r in records if not r.get("_sdc_deleted_at")]
        assert in_order(live) in versions_since(started, name), name


def test_pipe_into_target_duckdb(installed_project, tmp_path):
    target = installed_project.program("loaders", "target-duckdb")
    tap = installed_project.program("extractors", TAP)
    loading = {"path": "copy.duckdb", "default_target_schema": "atlassian", "hard_delete": True}

    started = now()
    pipe(tap, {"demo": True}, target, loading, tmp_path)

    for name in TABLE_NAMES:
        rows = live_in_duckdb(tmp_path / "copy.duckdb", name, sample_schema(name))
        assert rows in map(as_duckdb_stores, versions_since(started, name)), name
