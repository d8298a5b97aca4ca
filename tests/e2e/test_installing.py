"""docs/guides/installing.md, followed as written in a new Meltano project."""

import json
import os
import re
from datetime import timedelta

import pytest
import yaml

from tests.e2e.copies import live_in_postgres
from tests.e2e.packages import REPOSITORY, borrow_bytecode, clone_work_tree, run
from tests.e2e.project import TAP
from tests.e2e.sample import now
from tests.e2e.tables import add_things

PAGE = (REPOSITORY / "docs" / "guides" / "installing.md").read_text(encoding="utf-8")
ADD, LINES, DOTENV, COMMANDS, *_ = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.extended
def test_own_project_copies_the_share_and_removes_a_deleted_row(
    installed_project, share, postgres, tmp_path
):
    meltano = installed_project.executable  # The plugins are the page's own.
    clone_work_tree(tmp_path / TAP)
    project = tmp_path / "warehouse"
    run(meltano, "init", project, cwd=tmp_path).ok()

    def shell(script):
        path = os.pathsep.join([str(meltano.parent), *os.get_exec_path()])
        return run("bash", "-e", "-c", script, cwd=project, env={"PATH": path}).ok()

    shell(ADD)
    definition = yaml.safe_load((project / "meltano.yml").read_text())
    added = yaml.safe_load(LINES)["plugins"]
    definition["plugins"]["extractors"][0] |= added["extractors"][0]
    definition["plugins"]["loaders"] = added["loaders"]
    (project / "meltano.yml").write_text(yaml.safe_dump(definition))
    (project / "credentials.share").write_text(json.dumps(share.profile))
    database = "{user}:{password}@{host}:{port}/{database}".format(**postgres.settings)
    (project / ".env").write_text(re.sub(r"(?<=://).*", database, DOTENV))
    install, sync = COMMANDS.splitlines()
    shell(install)
    for venv in project.glob(".meltano/*/*/venv"):
        borrow_bytecode(venv)

    share.clock.now = now() - timedelta(days=2)
    things = add_things(share)
    assert "unknown setting" not in shell(sync).stderr
    assert live_in_postgres(postgres, "things", things.schema) == things.live_rows()

    share.clock.advance(days=1)
    things.delete(1)
    shell(sync)
    assert live_in_postgres(postgres, "things", things.schema) == things.live_rows()
    assert len(postgres.rows("atlassian", "things")) == 4
