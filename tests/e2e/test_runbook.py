"""Each command of docs/guides/runbook.md, as it is written, through Meltano into PostgreSQL."""

import json
import re
import shlex
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.copy.pipelines import where
from tests.e2e.packages import REPOSITORY, run
from tests.e2e.postgres import postgres_program
from tests.e2e.project import ARROW_LOADER, ARROW_TAP, TAP
from tests.e2e.tables import add_things
from tests.reports.running import tap
from tests.support.rows import number, row
from tests.targets.loading import Copy

PROJECTS, ACCOUNTS = "jira_project", "atlassian_account"


class Runbook:
    def __init__(self, project, database):
        self.project, self.database = project, database
        page = (REPOSITORY / "docs" / "guides" / "runbook.md").read_text()
        self.untried = dict(re.findall(r"^## (.*)\n\n```sh\n((?s:.*?))```", page, re.MULTILINE))
        assert len(self.untried) == page.count("\n## ")

    def follow(self, heading):
        meltano = shlex.quote(str(self.project.executable))
        script = self.untried.pop(heading).replace("uv run python", shlex.quote(sys.executable))
        return self.shell(script.replace("uv run meltano", meltano))

    def shell(self, script):
        settings = self.database.settings
        env = {f"PG{name.upper()}": str(value) for name, value in settings.items()}
        script = f'PATH="$PATH:{postgres_program("psql").parent}"\n{script}'
        env["MELTANO_ENVIRONMENT"] = "production"
        return run("bash", "-c", script, cwd=self.project.root, env=env).ok()

    def sent(self):
        """The rows and the deletes of the last run, by stream."""
        streams = self.read("summary.json")["streams"]
        return {each["stream"]: (each["rows"], each["deletes"]) for each in streams}

    def read(self, name):
        return json.loads((self.project.root / name).read_text())

    def rows(self, table):
        return {number(each): each for each in self.database.rows("atlassian", table)}


@pytest.mark.extended
def test_every_entry_does_what_it_says(project, postgres, share):
    projects = add_things(share, PROJECTS, rows_per_file=100)
    accounts = share.add_table(ACCOUNTS, {"account_id": "string", "email": "string"})
    people = {1: "712020:abc", 2: "712020:def"}
    old = share.clock.now.replace(year=2024, day=1)
    accounts.add_file(
        [row(n, old, account_id=who, email="a@example.com") for n, who in people.items()]
    )
    project.configure(TAP, run_log=True, summary_path="summary.json")
    runbook = Runbook(project, postgres)

    # The backup is of an earlier load, so its rows also carry an older activation version.
    earlier = tap(share, run_log=True, emit_activate_version_messages=True).ok()
    Copy.stock(postgres, "atlassian").load(earlier.stdout).ok()
    runbook.shell("pg_dump --clean --schema atlassian > backup.sql")
    share.clock.advance(hours=1)
    projects.upsert(*(row(n, share.clock.now, version=2, name="edited") for n in range(51, 111)))
    projects.delete(*range(1, 11))
    share.clock.advance(days=1)
    projects.put(11, name="thing 11", stamp=share.clock.now)
    project.run()
    runbook.shell("psql -v ON_ERROR_STOP=1 --file backup.sql")

    repair = runbook.follow("After a restore")
    assert "10 missing rows, 10 extra rows, 51 different rows" in repair.stdout
    assert runbook.sent() == {PROJECTS: (71, 10), ACCOUNTS: (0, 0)}
    assert runbook.rows(PROJECTS).keys() == set(range(11, 111))

    postgres.query(f"UPDATE atlassian.{PROJECTS} SET name = NULL")
    runbook.follow("Reload one table")
    assert runbook.sent() == {PROJECTS: (110, 10)}

    postgres.query(f"DELETE FROM atlassian.{PROJECTS} {where(12)}")
    runbook.follow("Send again from a date")
    assert runbook.sent() == {PROJECTS: (110, 10), ACCOUNTS: (0, 0)}

    projects.put(13, name="changed since")
    runbook.follow("Prove the copy")
    proof = runbook.read("proof.json")
    assert proof["ok"]
    assert [(each["rows"], each["pending"]) for each in proof["streams"]] == [(2, 0), (100, 1)]

    stale = f"finished_at = finished_at - interval '7 hours' WHERE stream = '{ACCOUNTS}'"
    postgres.query(f"UPDATE atlassian.sync_runs SET {stale}")
    assert runbook.follow("Alert on failure and on staleness").stdout.split() == [ACCOUNTS]

    require_old_runs_to_be_pruned(runbook, project)
    assert not runbook.untried


@pytest.mark.extended
def test_alert_works_with_the_fast_loader(project, postgres, share):
    add_things(share)
    project.configure(TAP, run_log=True)
    project.meltano("run", ARROW_TAP, ARROW_LOADER).ok()
    runbook = Runbook(project, postgres)
    # As its comment says, the command takes another schema for this loader.
    alert = runbook.untried["Alert on failure and on staleness"]
    alert = re.sub(r"=atlassian +# (\w+).*", r"=\1", alert)

    assert runbook.shell(alert).stdout == ""
    postgres.query("UPDATE atlassian_arrow_production.sync_runs SET status = 'failed'")
    assert runbook.shell(alert).stdout == "things\n"


def require_old_runs_to_be_pruned(runbook, project):
    with closing(sqlite3.connect(project.root / ".meltano" / "meltano.db")) as history:
        count = "SELECT count(*) FROM runs"
        ((runs,),) = history.execute(count).fetchall()
        history.executescript("UPDATE runs SET ended_at = '2020-01-01' WHERE id = 1")
        runbook.follow("Prune Meltano's run history")
        assert history.execute(count).fetchall() == [(runs - 1,)]
