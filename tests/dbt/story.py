"""A user's first days with the project: every case, packed into few runs of dbt.

They load a share whose names are not the expected ones, and take snapshots. Three days later they
load again, edit roles.yml and build the marts. PostgreSQL is first loaded from batches, and uses
the project by itself. DuckDB uses it as a package of a project that has its own `issues`.
"""

import json
from dataclasses import dataclass

import pyarrow as pa
import yaml

from tests.dashboard.marts import page_charts
from tests.dbt import share as lake
from tests.dbt.running import QUIET, postgres_variables
from tests.e2e.packages import run
from tests.e2e.tables import add_every_type, add_things
from tests.e2e.targets import Postgres
from tests.support.process import run_tap_inline
from tests.support.rows import NOW, row
from tests.support.share import FaultServer

ODD_TABLE = "Odd {{ 1 + 1 }} {# it's #}: 100%"
GROWING_TABLE = "gains_an_array"
_ODD_COLUMNS = (
    *("{{ 7 * 7 }}", "{% endraw %}{# x", "ref('x')", "a: b # c", "it's; -- \\", "$SCHEMA"),
    *("Ärger", "漢字", "Two Words", "two_words", "select", "no", "line\nbreak"),
)
_SNAPSHOTS = [lake.ISSUES, "jira_issue_status", "every_type", ODD_TABLE, GROWING_TABLE]
# dbt judges freshness by the real clock, which is years past the share's.
_VARS = "{atlassian_warn_after_hours: 1000000, atlassian_error_after_hours: 1000000}"
# DuckDB takes the machine's zone. The PostgreSQL server has one of its own.
_NOT_UTC = {"TZ": "America/New_York"}
_LATER_FAILURE = """INSERT INTO sync_runs (run_id, stream, status, finished_at)
    VALUES ('later', 'jira_project', 'failed', '2025-06-01')"""
_ROLES = {
    "issue": {"status_id": lake.STATE},
    "change": {"table": lake.CHANGE_LOG},
    # Braces are not Jinja here, and a comment ends with its line.
    "status": {"name": {"sql": "replace('{{ x }}' || name, '{{ x }}', '') -- {# mine"}},
    "worklog": {"model": "my_worklogs", "time_spent_seconds": {"sql": "minutes * 60"}},
    "fields": {"text_columns": {"order": "Rank"}, "number_columns": {"size": "story_points"}},
}
_MY_WORKLOGS = """select workspace_id, worklog_id, issue_id, author_account_id,
    time_spent_seconds / 60 as minutes, created_at as started_at
from {{ ref('atlassian_datalake', 'stg_jira_issue_worklog') }}"""
_OWN_PROJECT = {
    "dbt_project.yml": "{name: own, profile: atlassian_datalake}",
    "packages.yml": "packages: [{local: ../generated}]",
    "models/issues.sql": "{{ config(alias='own_issues') }} select 1 as one",
}


@dataclass
class Outcome:
    """What came of it. `first` and `second` map each model to its rows after that day."""

    odd_columns: tuple
    reports: tuple
    first: dict
    second: dict
    manifest: dict
    results: list
    freshness: list
    dashboard: dict


def play(folder, program, copy):
    is_postgres = isinstance(copy, Postgres)
    generated = folder / "generated"
    generated.mkdir()
    if is_postgres:
        root, target, env = generated, "postgres", postgres_variables(copy.database)
        copy.settings["validate_records"] = False
        copy_url = "postgresql://{user}@{host}:{port}/{database}".format(**copy.database.settings)
    else:
        root, target, env = _own_project(folder), "duckdb", {"TARGET_DUCKDB_PATH": copy.path}
        copy_url = f"duckdb:///{copy.path}"
    # target-duckdb cannot load a name that has a double quote.
    odd_columns = (*_ODD_COLUMNS, 'say "x"') if is_postgres else _ODD_COLUMNS
    batches = {"encoding": {"format": "jsonl"}, "storage": {"root": str(folder / "batches")}}

    def tap(*flags, **settings):
        config = share.config(run_log=True, ledger_path=str(folder / "ledger"), **settings)
        return run_tap_inline(config, *flags, now=share.clock).ok()

    def write_project(**roles):
        (generated / "roles.yml").write_text(yaml.safe_dump({"snapshots": _SNAPSHOTS, **roles}))
        return tap("--dbt", generated, "--json").json

    def dbt(*command):
        options = ("--profiles-dir", generated, "--target", target, "--vars", _VARS)
        finished = run(program, *command, *options, cwd=root, env=QUIET | env | _NOT_UTC)
        assert finished.exit_code == 0, finished.stdout[-8000:] + finished.stderr

    with (share := FaultServer()).running():
        _fill(share, odd_columns)
        growing = add_things(share, GROWING_TABLE, rows_per_file=2)
        copy.load(tap(batch_config=batches) if is_postgres else tap())
        first_report = write_project()
        if not is_postgres:
            dbt("deps")
        dbt("build", "--select", "+resource_type:snapshot")
        first = _models(copy)

        share.clock.now = NOW
        growing.add_column("labels", pa.list_(pa.string()))
        growing.put(1, name="thing 1", labels=["new"])
        copy.load(tap())  # With no state, every row is loaded again, changed or not.
        copy.query(_LATER_FAILURE)
        (root / "models/my_worklogs.sql").write_text(_MY_WORKLOGS)
        report = write_project(**_ROLES)
        dbt("build")
        dbt("source", "freshness")
        tap("--dashboard", folder / "page.html", copy_url=copy_url)

    manifest, results, sources = (
        json.loads((root / "target" / f"{name}.json").read_text())
        for name in ("manifest", "run_results", "sources")
    )
    reports, second = (first_report, report), _models(copy)
    built = results["results"], sources["results"], page_charts(folder / "page.html")
    return Outcome(odd_columns, reports, first, second, manifest, *built)


def _fill(share, odd_columns):
    share.clock.now = lake.EARLIER
    lake.serve(share)
    add_every_type(share)
    odd = share.add_table(ODD_TABLE, dict.fromkeys(odd_columns, "string"))
    odd.add_file([row(1, lake.EARLIER, **{name: f"in {name}" for name in odd_columns})])


def _own_project(folder):
    (folder / "own" / "models").mkdir(parents=True)
    for path, text in _OWN_PROJECT.items():
        (folder / "own" / path).write_text(text)
    return folder / "own"


def _models(copy):
    listed = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'atlassian_dbt'"
    names = [table["table_name"] for table in copy.query(listed)]
    return {name: copy.query(f"SELECT * FROM atlassian_dbt.{name}") for name in names}
