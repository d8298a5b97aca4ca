"""The guide's settings for a machine that loses output/, with a real S3 server."""

import json
import re
import shutil

import pytest

from tests.e2e.packages import REPOSITORY
from tests.e2e.project import TAP
from tests.e2e.s3 import BUCKET
from tests.e2e.tables import add_things


@pytest.mark.extended
def test_run_on_a_new_machine_sends_only_what_changed(s3, project, share, postgres):
    page = (REPOSITORY / "docs" / "guides" / "targets.md").read_text(encoding="utf-8")
    (lines,) = re.findall(r"```dotenv\n(MELTANO_STATE_BACKEND_URI.*?)```", page, re.DOTALL)
    lines = lines.replace("my-bucket", f"{BUCKET}/{postgres.name}")
    lines = lines.replace("my-key", s3["key"]).replace("my-secret", s3["secret"])
    with (project.root / ".env").open("a") as dotenv:
        dotenv.write(lines)
        for client in ("AWS", "MELTANO_STATE_BACKEND_S3"):
            dotenv.write(f"{client}_ENDPOINT_URL={s3['endpoint_url']}\n")
    project.configure(TAP, summary_path="summary.json")
    things = add_things(share)
    project.run()

    shutil.rmtree(project.root / "output", ignore_errors=True)
    share.clock.advance(hours=1)
    things.delete(1)
    project.run()

    (sent,) = json.loads((project.root / "summary.json").read_text())["streams"]
    assert (sent["rows"], sent["deletes"]) == (1, 1)
    assert len(postgres.rows("atlassian", "things")) == 4
