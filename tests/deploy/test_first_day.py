"""The commands of docs/guides/first-day.md, as they are written, through Meltano."""

import hashlib
import shlex

import pytest
import yaml

from tests.docs.pages import code_blocks, page
from tests.e2e.packages import run
from tests.e2e.project import TAP, declared_plugin
from tests.support.rows import row

ADDRESS = "someone@corp.example"


@pytest.mark.extended
def test_the_guide_leads_to_a_masked_and_verified_copy(project, share, postgres):
    people = {"email": ADDRESS, "name": "Some One", "e.mail": ADDRESS}
    accounts = share.add_table("atlassian_account", dict.fromkeys(people, "string"))
    accounts.add_file([row(1, share.clock.now, **people)])
    guide = page("guides/first-day.md")
    describe, *later_steps = code_blocks(guide, "sh")

    def follow(script):
        script = script.replace("uv run meltano", shlex.quote(str(project.executable)))
        env = {"MELTANO_ENVIRONMENT": "production"}
        return run("bash", "-ec", script, cwd=project.root, env=env).ok()

    follow(describe)
    report = (project.root / "share.txt").read_text()
    masks = yaml.safe_load(report[report.index("masks:") :])
    declared_plugin(project.definition, TAP)["config"] |= masks
    project.save()
    for step in later_steps:
        follow(step)

    (example,) = map(yaml.safe_load, code_blocks(guide, "yaml"))
    assert example["masks"].items() <= masks["masks"].items()
    assert ADDRESS not in report
    (copied,) = postgres.rows("atlassian", "atlassian_account")
    for column, value in people.items():
        assert copied[column] == hashlib.sha256(value.encode()).hexdigest()
