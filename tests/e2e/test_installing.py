"""docs/guides/installing.md, followed as written in a new Meltano project."""

import json
import os
import re
from datetime import timedelta

import pytest
import yaml

from tests.dbt.running import QUIET
from tests.e2e.copies import live_in_postgres
from tests.e2e.packages import REPOSITORY, borrow_bytecode, run
from tests.e2e.sample import now
from tests.e2e.tables import add_things
from tests.support.sample import TABLE_NAMES, sample_snapshot

PAGE = (REPOSITORY / "docs" / "guides" / "installing.md").read_text(encoding="utf-8")


@pytest.mark.extended
def test_own_project_gets_an_incremental_copy_its_proof_and_marts(
    installed_project, clone, share, postgres, tmp_path
):
    page = PAGE.replace("https://example.com/tap-atlassian-datalake", clone.as_uri())
    add, lines, dotenv, load, verify, marts, *_ = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    meltano = installed_project.executable  # The plugins are the page's own.
    project = tmp_path / "warehouse"
    run(meltano, "init", project, cwd=tmp_path).ok()

    def shell(script):
        path = os.pathsep.join([str(meltano.parent), *os.get_exec_path()])
        return run("bash", "-e", "-c", script, cwd=project, env={"PATH": path, **QUIET}).ok()

    shell(add)
    definition = yaml.safe_load((project / "meltano.yml").read_text())
    added = yaml.safe_load(lines)["plugins"]
    added["extractors"][0] |= definition["plugins"]["extractors"][0]
    (project / "meltano.yml").write_text(yaml.safe_dump(definition | {"plugins": added}))
    (project / "credentials.share").write_text(json.dumps(share.profile))
    database = "{user}:{password}@{host}:{port}/{database}".format(**postgres.settings)
    (project / ".env").write_text(re.sub(r"(?<=://).*", database, dotenv))
    # The page's commands would install the plugins too, but with no bytecode to borrow.
    shell("meltano install")
    for venv in project.glob(".meltano/*/*/venv"):
        borrow_bytecode(venv)

    share.clock.now = now() - timedelta(days=2)
    for name in TABLE_NAMES:
        share.serve(name, sample_snapshot(name, share.clock.now))
    things = add_things(share)
    assert "unknown setting" not in shell(load).stderr
    loaded_at = postgres.query("SELECT max(_sdc_received_at) FROM atlassian.jira_project")

    share.clock.advance(days=1)
    things.delete(1)
    later = add_things(share, "later")
    shell(load)
    # The server's zone is New York, so these also show that the definition gives the loader UTC.
    assert live_in_postgres(postgres, "things", things.schema) == things.live_rows()
    assert live_in_postgres(postgres, "later", later.schema) == later.live_rows()
    assert len(postgres.rows("atlassian", "things")) == 4
    assert postgres.query("SELECT max(_sdc_received_at) FROM atlassian.jira_project") == loaded_at

    assert "jira_project" in shell(verify).stdout
    shell(marts)
    assert postgres.rows("atlassian_dbt", "cycle_times")
    assert "Web Shop" in (project / "output" / "dashboard.html").read_text(encoding="utf-8")
