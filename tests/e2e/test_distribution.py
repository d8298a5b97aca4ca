"""The tap installed by itself, and piped into targets without Meltano."""

import json
import zipfile

import pytest

from tests.e2e.copies import as_duckdb_stores, live_in_duckdb
from tests.e2e.packages import install, run
from tests.e2e.project import ARROW_LOADER, TAP
from tests.e2e.sample import now, sample_schema, versions_since
from tests.support.messages import parse_lines
from tests.support.rows import in_order
from tests.support.sample import TABLE_NAMES
from tests.support.target import Target
from tests.targets.loading import batch, schema

PACKAGE = "tap_atlassian_datalake"


def pipe_the_sample(requirement, target, target_config, folder):
    """Install the tap alone, pipe it into a target, and return the time at which it started."""
    programs = install(folder / "user", requirement)
    assert list(programs.parent.glob(f"lib/*/site-packages/{PACKAGE}/py.typed"))
    (folder / "tap.json").write_text('{"demo": true}')
    (folder / "target.json").write_text(json.dumps(target_config))
    script = '"$0" --config tap.json | tee messages | "$1" --config target.json'

    started = now()
    loaded = run("bash", "-o", "pipefail", "-c", script, programs / TAP, target, cwd=folder).ok()

    assert set(parse_lines(loaded.stdout)[-1]["bookmarks"]) == set(TABLE_NAMES)
    model = Target()
    model.load((folder / "messages").read_text(encoding="utf-8"))
    for name in TABLE_NAMES:
        assert model.live_rows(name) in versions_since(started, name), name
    return started


@pytest.mark.extended
def test_loader_installed_from_a_git_url_loads_a_batch(clone, postgres, tmp_path):
    programs = install(tmp_path / "user", f"{TAP}[postgres] @ git+{clone.as_uri()}")
    (tmp_path / "target.json").write_text(json.dumps(postgres.settings))
    messages = [schema(), batch(tmp_path / "1.arrow", id=[1], name=["a"])]
    (tmp_path / "messages").write_text("\n".join(map(json.dumps, messages)))

    run(programs / ARROW_LOADER, "--config=target.json", "--input=messages", cwd=tmp_path).ok()

    assert [row["name"] for row in postgres.rows("melty", "things")] == ["a"]


def test_wheel_holds_the_package_and_no_tests(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]

    assert {name.partition("/")[0] for name in names} == {PACKAGE}
    assert not [name for name in names if "/test" in name or "conftest" in name]


@pytest.mark.extended
def test_wheel_pipes_into_target_jsonl(wheel, tmp_path):
    target = install(tmp_path / "target", "target-jsonl==0.1.4") / "target-jsonl"

    started = pipe_the_sample(wheel, target, {"do_timestamp_file": False}, tmp_path)

    for name in TABLE_NAMES:
        columns = [field["name"] for field in sample_schema(name)["fields"]]
        records = parse_lines((tmp_path / f"{name}.jsonl").read_text())
        live = [{c: r.get(c) for c in columns} for r in records if not r.get("_sdc_deleted_at")]
        assert in_order(live) in versions_since(started, name), name


@pytest.mark.extended
def test_git_url_pipes_into_target_duckdb(clone, target_duckdb, tmp_path):
    loading = {"path": "copy.duckdb", "default_target_schema": "atlassian", "hard_delete": True}

    started = pipe_the_sample(f"git+{clone.as_uri()}", target_duckdb, loading, tmp_path)

    for name in TABLE_NAMES:
        rows = live_in_duckdb(tmp_path / "copy.duckdb", name, sample_schema(name))
        assert rows in map(as_duckdb_stores, versions_since(started, name)), name
