"""The README's commands on the sample share."""

import re
from collections import defaultdict
from datetime import timedelta
from statistics import median

import pytest
from uv import find_uv_bin

from tests.dbt.running import preloaded_dbt
from tests.e2e.copies import live_in_duckdb, live_in_postgres
from tests.e2e.packages import run
from tests.e2e.project import DUCKDB, POSTGRES, TAP
from tests.e2e.sample import now, sample_schema, versions_since
from tests.e2e.tables import add_things
from tests.support.sample import TABLE_NAMES, cycle_time, live_issues


def check_cycle_times(clone, loaded_since):
    """The README's second command prints the medians of the issues that the first one loaded."""
    minutes = range((now() - loaded_since) // timedelta(minutes=1) + 2)
    command = "uv run meltano run cycle-times"
    assert command in (clone / "README.md").read_text(encoding="utf-8")

    log = run(find_uv_bin(), *command.split()[1:], cwd=clone).ok().stderr

    rows = re.findall(r"\| (\w[\w ]*?) +\| +(\d+) \| +([\d.]+) \|", log)
    printed = {name: (int(count), float(days)) for name, count, days in rows}
    assert printed in [median_cycle_days(loaded_since + timedelta(minutes=n)) for n in minutes]


def median_cycle_days(moment):
    days = defaultdict(list)
    for issue in filter(cycle_time, live_issues(moment)):
        days[issue.project.name].append(cycle_time(issue) / timedelta(days=1))
    return {name: (len(d), pytest.approx(median(d), abs=0.051)) for name, d in days.items()}


@pytest.mark.extended
@pytest.mark.readme
def test_first_commands_fill_duckdb_and_answer_in_a_fresh_clone(clone, once, installed_project):
    def load(*options):
        return (
            run(find_uv_bin(), "run", "meltano", *options, "run", "duckdb", cwd=clone).ok().stderr
        )

    def copy():
        path = clone / "output" / "demo.duckdb"
        return {name: live_in_duckdb(path, name, sample_schema(name)) for name in TABLE_NAMES}

    started = now()
    log = load()
    assert not re.search(r"\[info +\] target-|Block run", log), log
    assert sorted(re.findall(r"Summary of (\w+): whole read", log)) == sorted(TABLE_NAMES)
    for name, rows in copy().items():
        assert rows in versions_since(started, name), name
    # Meltano installed this dbt from the same meltano.yml, and it starts far sooner than a new one.
    preloaded_dbt(once, installed_project)
    (clone / ".meltano/utilities").symlink_to(installed_project.root / ".meltano/utilities")
    check_cycle_times(clone, started)

    started = now()
    assert re.search(r"\[debug +\]", load("--log-config=none", "--log-level=debug"))
    for name, rows in copy().items():
        assert rows in versions_since(started, name), name

    verify = ("run", "meltano", "invoke", TAP, "--verify", "--json")
    verified = run(find_uv_bin(), *verify, cwd=clone).ok().json["streams"]
    assert {each["table"] for each in verified if each["rows"]} == set(TABLE_NAMES)

    readme = (clone / "README.md").read_text(encoding="utf-8")
    (query,) = re.findall(r'uv run python -c "(.*?)"\n', readme, re.DOTALL)
    assert "Web Shop" in run(find_uv_bin(), "run", "python", "-c", query, cwd=clone).ok().stdout
    assert run("git", "status", "--porcelain", cwd=clone).ok().stdout == ""


@pytest.mark.parametrize(
    ("loader", "settings", "cause"),
    [
        (DUCKDB, {"path": "missing/copy.duckdb"}, "Cannot open file"),
        (POSTGRES, {"database": "missing"}, 'database "missing" does not exist'),
    ],
)
def test_short_log_keeps_the_cause_of_a_loaders_failure(project, share, loader, settings, cause):
    project.use_short_log()
    project.configure(loader, **settings)
    add_things(share)

    failed = project.meltano("run", TAP, loader)

    log = failed.stderr
    assert failed.exit_code == 1, log
    assert cause in log
    # Meltano reports the broken pipe instead if it is passing on a message as the loader exits.
    assert re.search(r"\[error +\] meltano .*(Loader failed|Broken pipe)", log), log


def test_sample_reaches_postgres_apart_from_production(project, share, postgres):
    started = now()
    project.use_short_log()
    log = project.run(environment="demo").stderr

    for name in TABLE_NAMES:
        rows = live_in_postgres(postgres, name, sample_schema(name), "atlassian_demo")
        assert rows in versions_since(started, name), name
    assert "Reading the synthetic sample, as `demo` is on" in log
    assert not share.requests, "the credentials in .env are for production"
    assert not postgres.query("SELECT 1 FROM pg_namespace WHERE nspname = 'atlassian'")
