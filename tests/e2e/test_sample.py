"""The README's commands on the sample share."""

import re

from uv import find_uv_bin

from tests.e2e.copies import as_duckdb_stores, live_in_duckdb, live_in_postgres
from tests.e2e.packages import run
from tests.e2e.project import TAP
from tests.e2e.sample import now, sample_schema, versions_since
from tests.e2e.tables import ENHANCED
from tests.support.sample import TABLE_NAMES


def test_first_command_fills_duckdb_in_a_fresh_clone(clone):
    def copy_after_run():
        run(find_uv_bin(), "run", "meltano", "run", TAP, "target-duckdb", cwd=clone).ok()
        path = clone / "output" / "demo.duckdb"
        return {name: live_in_duckdb(path, name, sample_schema(name)) for name in TABLE_NAMES}

    started = now()
    first = copy_after_run()
    for name, rows in first.items():
        assert rows in map(as_duckdb_stores, versions_since(started, name)), name

    started = now()
    for name, rows in copy_after_run().items():
        versions = versions_since(started, name)
        if name == ENHANCED:  # This target keeps an issue that has left the table meanwhile.
            versions = [
                ({r["issue_id"]: r for r in [*first[name], *version]}).values()
                for version in versions
            ]
        assert rows in map(as_duckdb_stores, versions), name

    readme = (clone / "README.md").read_text(encoding="utf-8")
    (query,) = re.findall(r'uv run python -c "(.*?)"\n', readme, re.DOTALL)
    assert "Web Shop" in run(find_uv_bin(), "run", "python", "-c", query, cwd=clone).ok().stdout
    assert run("git", "status", "--porcelain", cwd=clone).ok().stdout == ""


def test_sample_reaches_postgres_apart_from_production(project, share, postgres):
    started = now()
    project.run(environment="demo")

    for name in TABLE_NAMES:
        rows = live_in_postgres(postgres, name, sample_schema(name), "atlassian_demo")
        assert rows in versions_since(started, name), name
    assert not share.requests, "the credentials in .env are for production"
    assert not postgres.query("SELECT 1 FROM pg_namespace WHERE nspname = 'atlassian'")
