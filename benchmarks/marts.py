"""Measures `dbt build` of the generated project on PostgreSQL and DuckDB, at two sizes."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb

from benchmarks.measures import Bench, Figures, require_rows
from benchmarks.processes import BIN
from tests.dbt.running import QUIET, postgres_variables
from tests.e2e.packages import clean_environment, install, run
from tests.e2e.postgres import Database, start_postgres
from tests.e2e.project import declared_plugin, project_file

_TYPES = {"string": "text", "integer": "bigint", "number": "numeric", "boolean": "boolean"}
_FORMATS = {"date": "date", "date-time": "timestamp"}
_CREATED = (
    "timestamp '2020-01-01' + n % {issues} * 1792::bigint * 86400 / {issues} * interval '1 second'"
)
_SPRINT_OF_ISSUE = "n % {issues} * 128::bigint / {issues} * 40 + n % {issues} % 40"
# Each table's row count, and its columns as expressions of the row's number n. There are two sites
# with 20 projects each. Every issue has an estimate, a team, a label and a worklog, joins a sprint,
# and starts and finishes once. One in 20 is the parent of the others.
_TABLES = {
    "atlassian_account": ("5000", {"account_id": "n", "name": "'User ' || n"}),
    "atlassian_home_goal": (
        "{issues} / 100",
        {"goal_id": "n", "name": "'Goal ' || n", "parent_goal_id": "n / 8 * 2 + n % 2 - 2"},
    ),
    "jira_project": ("40", {"project_id": "n", "project_key": "'P' || n", "name": "n"}),
    "jira_issue_status": (
        "6",
        {
            "status_id": "n / 2",
            "name": "'Status ' || n",
            "status_category": "(array['new', 'indeterminate', 'done'])[n / 2 + 1]",
        },
    ),
    "jira_issue_type": ("8", {"issue_type_id": "n / 2", "name": "'Type ' || n"}),
    "jira_issue_priority": ("8", {"priority_id": "n / 2", "name": "'Priority ' || n"}),
    "jira_issue_field_metadata": (
        "6",
        {"field_id": "n / 2", "name": "(array['Story Points', 'Team', 'Labels'])[n / 2 + 1]"},
    ),
    "jira_issue_field": (
        "3 * {issues}",
        {
            "issue_id": "n % {issues}",
            "workspace_id": "n % {issues} % 2",
            "field_id": "n / {issues}",
            "number_value": "(array[3])[n / {issues} + 1]",
            "string_value": "(array[null, 'Team ' || n % 120, 'l' || n % 997])[n / {issues} + 1]",
        },
    ),
    "jira_issue_enhanced_table": (
        "{issues}",
        {
            "issue_id": "n",
            "issue_key": "'P' || n % 40 || '-' || n",
            "project_id": "n % 40",
            "summary": "md5(n::text)",
            "issue_type_id": "n / 3 % 4",
            "status_id": "2",
            "parent_issue_id": "nullif(n / 800 * 800 + n % 40, n)",
            "priority_id": "n / 7 % 4",
            "assignee_account_id": "n % 4999",
            "created_at": _CREATED,
        },
    ),
    "jira_issue_history_change_item": (
        "3 * {issues}",
        {
            "change_item_id": "n",
            "issue_id": "n % {issues}",
            "workspace_id": "n % {issues} % 2",
            "field_id": "(array['sprint', 'status', 'status'])[n / {issues} + 1]",
            "from_value": "(array[null, 0, 1])[n / {issues} + 1]",
            "to_value": f"(array[{_SPRINT_OF_ISSUE}, 1, 2])[n / {{issues}} + 1]",
            "created_at": _CREATED
            + " + (array[0, 1, 2 + n % 29])[n / {issues} + 1] * interval '1 day'",
        },
    ),
    "jira_issue_worklog": (
        "{issues}",
        {"worklog_id": "n", "issue_id": "n", "time_spent_seconds": "900", "created_at": _CREATED},
    ),
    "jira_sprint": (
        "40 * 130",
        {
            "sprint_id": "n",
            "name": "'Sprint ' || n",
            "state": "'closed'",
            "start_at": "timestamp '2020-01-01' + n / 40 * interval '14 days'",
            "end_at": "timestamp '2020-01-15' + n / 40 * interval '14 days'",
        },
    ),
}


def _write_project(bench: Bench) -> tuple[Path, Path, list[dict]]:
    """Install dbt, and give it with the sample's dbt project and streams."""
    # New each time, as the workspace may be kept from an earlier run.
    folder = Path(tempfile.mkdtemp(dir=bench.workspace))
    dbt = install(folder, *declared_plugin(project_file(), "dbt")["pip_url"].split()) / "dbt"
    (folder / "tap.json").write_text('{"demo": true}')
    tap = (BIN / "tap-atlassian-datalake", "--config", folder / "tap.json")
    streams = run(*tap, "--discover", cwd=folder).ok().json["streams"]
    run(*tap, "--dbt", project := folder / "project", cwd=folder).ok()
    return dbt, project, streams


def duckdb_marts(bench: Bench) -> Figures:
    """Time a first build, with its tests, in DuckDB."""
    dbt, project, streams = _write_project(bench)
    for issues in (bench.mart_issues // 10, bench.mart_issues):
        path = project / f"issues_{issues}.duckdb"
        with duckdb.connect(path) as database:
            database.execute("SET integer_division = true")
            for stream in streams:
                _generate(database.execute, stream, issues)
        env = clean_environment(QUIET | {"TARGET_DUCKDB_PATH": str(path)})
        command = [dbt, "build", "--threads=1", "--target=duckdb", "--quiet"]
        subprocess.run(command, cwd=project, env=env, check=True)
        with duckdb.connect(path) as database:
            count = "SELECT count(cycle_days) FROM atlassian_dbt.cycle_times"
            require_rows("cycle_times", database.execute(count).fetchall()[0][0], issues)
        seconds = json.loads((project / "target/run_results.json").read_text())["elapsed_time"]
        yield (
            f"`dbt build`, DuckDB, {issues:,} issues",
            f"{seconds:.1f} s after parsing. Slowest: {_slowest_steps(project)}",
        )


def marts(bench: Bench) -> Figures:
    """Time a first build, with its tests, on PostgreSQL tables that have no statistics."""
    dbt, project, streams = _write_project(bench)
    # A folder of its own: the workspace is closed to the user that PostgreSQL runs as.
    with tempfile.TemporaryDirectory() as data, contextlib.ExitStack() as stack:
        server = start_postgres(Path(data), stack.callback)

        def build(issues: int) -> tuple[float, float]:
            database = server.create_another()
            for stream in streams:
                _generate(database.query, stream, issues, " WITH (autovacuum_enabled = off)")
            started, busy = time.perf_counter(), _busy_seconds(server, database)
            env = clean_environment(QUIET | postgres_variables(database))
            # Not the tests' `run`, whose time limit a million issues would pass.
            built = subprocess.run(
                [dbt, "build", "--threads=1"],
                cwd=project,
                env=env,
                capture_output=True,
                text=True,
                check=False,
            )
            seconds = time.perf_counter() - started
            if built.returncode:
                sys.exit(built.stdout)
            busy = _busy_seconds(server, database) - busy
            (found,) = database.query("SELECT count(cycle_days) FROM atlassian_dbt.cycle_times")
            require_rows("cycle_times", found["count"], issues)
            return seconds, busy

        # The first run compiles dbt's imports, and parses the project for the later ones.
        build(200)
        results = []
        for issues in (bench.mart_issues // 10, bench.mart_issues):
            results.append(build(issues))
            yield (
                f"`dbt build`, PostgreSQL, {issues:,} issues",
                "{:.1f} s, of which {:.1f} s in the database. ".format(*results[-1])
                + f"Slowest: {_slowest_steps(project)}",
            )
    wall, busy = (large / small for small, large in zip(*results, strict=True))
    yield (
        "`dbt build`, ten times the issues",
        f"{wall:.1f} times as long; {busy:.1f} in the database",
    )


def _slowest_steps(project: Path) -> str:
    results = json.loads((project / "target/run_results.json").read_text())["results"]
    slowest = sorted(results, key=lambda result: -result["execution_time"])[:5]
    return ", ".join(
        f"`{r['unique_id'].split('.')[2]}` {r['execution_time']:.1f} s" for r in slowest
    )


def _busy_seconds(server: Database, database: Database) -> float:
    """Return the time that the database has spent on queries, which leaves out dbt's own."""
    (row,) = server.query(
        f"SELECT active_time FROM pg_stat_database WHERE datname = '{database.name}'"  # noqa: S608
    )
    return row["active_time"] / 1000


def _generate(query: Callable[[str], object], stream: dict, issues: int, options: str = "") -> None:
    """Create and fill a table as target-postgres would, but without the key's unused index."""
    name, properties = stream["stream"], stream["schema"]["properties"]
    types = ", ".join(
        f"{column} {_FORMATS.get(schema.get('format')) or _TYPES[schema['type'][0]]}"
        for column, schema in properties.items()
    )
    count, values = _TABLES.get(name, ("0", {}))
    values = {**dict.fromkeys(stream["key_properties"], "n"), "workspace_id": "n % 2", **values}
    query(
        f"CREATE SCHEMA IF NOT EXISTS atlassian; "  # noqa: S608
        f"CREATE TABLE atlassian.{name} ({types}){options}; "
        f"INSERT INTO atlassian.{name} ({', '.join(values)}) SELECT {', '.join(values.values())} "
        f"FROM generate_series(0, {count} - 1) AS numbers (n)".format(issues=issues)
    )
