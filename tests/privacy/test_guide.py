"""docs/guides/privacy.md, as it is written, through Meltano and dbt into PostgreSQL."""

import re
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from tests.dbt import analytics_share as lake
from tests.dbt.running import QUIET
from tests.docs.pages import code_blocks, page, tables
from tests.e2e.packages import run
from tests.e2e.postgres import postgres_program
from tests.e2e.project import ARROW_TAP, TAP, declared_plugin
from tests.reports.running import tap
from tests.support.rows import row

GUIDE = page("guides/privacy.md")
ACCOUNTS = "atlassian_account"
NAME, ADDRESS, ACCOUNT_ID = "Ada Lovelace", "countess@analytical.example", "712020:abc"
# The sample's own people, and one whom an issue names until it is deleted.
SAMPLE_ADDRESS, DELETED_NAME = "user1@example.com", "Charles Babbage"


def plant(share):
    """Share the tables that the marts need, with one person in several of them."""
    shared = lake.serve(share)
    shared[ACCOUNTS].put(9001, account_id=ACCOUNT_ID, email=ADDRESS, name=NAME)
    shared["jira_issue_field"].put(9001, issue_id="1", name="Contact", value=ADDRESS)
    shared[lake.CHANGES].put(9001, issue_id="1", field_id="contact", to_value=f"cc {ADDRESS}")
    shared["jira_project"].put(9001, project_id="9001", name=f"Engine of {DELETED_NAME}")
    first, *others = shared[lake.ISSUES].rows()
    shared[lake.ISSUES].overwrite([first | {"summary": f"Call {NAME} <{ADDRESS}>"}, *others])
    return shared


class Reader:
    """Follows the guide's commands in their order."""

    def __init__(self, project, database):
        self.project = project
        self.preamble, *self.steps = code_blocks(GUIDE, "sh")
        self.env = QUIET | {f"PG{k.upper()}": str(v) for k, v in database.settings.items()}

    def next_step(self):
        return self.shell(self.steps.pop(0))

    def shell(self, script):
        script = script.replace("uv run meltano", shlex.quote(str(self.project.executable)))
        script = f'PATH="{postgres_program("psql").parent}:$PATH"\n{self.preamble}{script}'
        command = ("bash", "-e", "-o", "pipefail", "-c", script)
        return run(*command, cwd=self.project.root, env=self.env).ok()

    def places(self, *values):
        """The project's files that hold any of the values, and "the database" if its dump does."""
        contents = {"the database": self.shell("pg_dump").stdout.encode()}
        for path in filter(lambda path: path.is_file(), self.project.root.rglob("*")):
            content = path.read_bytes()
            if content.startswith(b"PAR1"):
                content = str(pq.read_table(path).to_pylist()).encode()
            contents[str(path.relative_to(self.project.root))] = content
        sought = re.compile("|".join(map(re.escape, values)).encode(), re.IGNORECASE)
        return {place for place, content in contents.items() if sought.search(content)}


@pytest.mark.extended
def test_the_guide_leads_to_a_masked_copy_and_to_proof_of_erasure(project, share, postgres):
    shared, reader = plant(share), Reader(project, postgres)
    (project.root / "transform").mkdir()
    (project.root / "transform/roles.yml").write_text(f"snapshots: [{lake.ISSUES}, jira_project]")

    reader.next_step()
    report = (project.root / "share.txt").read_text()
    suggested = yaml.safe_load(report[report.index("masks:") :])
    (example,) = map(yaml.safe_load, code_blocks(GUIDE, "yaml"))
    assert example["masks"].items() <= suggested["masks"].items()
    declared_plugin(project.definition, TAP)["config"] |= suggested
    project.save()
    reader.next_step()

    assert not reader.places(ADDRESS, SAMPLE_ADDRESS)
    assert reader.places(NAME) == reader.places(DELETED_NAME) == {"the database"}
    values = {each["value"] for each in postgres.rows("atlassian", "jira_issue_field")}
    assert {"[email]", "5.0"} <= values

    shared["jira_project"].delete(9001)
    later = share.add_table("later", {"cc": pa.list_(pa.struct({"to": pa.string()}))})
    later.put(1, cc=[{"to": ADDRESS}])
    naming_her = reader.next_step().stdout.split()
    assert {f"atlassian.{lake.ISSUES}", f"atlassian_dbt.snap_{lake.ISSUES}"} <= set(naming_her)
    while len(reader.steps) > 1:
        reader.next_step()
    proof = reader.next_step()

    assert proof.stdout.endswith("Not found\n")
    inherited = reader.shell(f"uv run meltano config print {ARROW_TAP}").stdout
    assert ACCOUNT_ID in inherited
    assert "summary" in inherited
    assert not reader.places(NAME, ADDRESS, SAMPLE_ADDRESS, DELETED_NAME)
    accounts = postgres.rows("atlassian", ACCOUNTS)
    assert len(accounts) == len(shared[ACCOUNTS].live_rows()) - 1
    assert ACCOUNT_ID not in {account["account_id"] for account in accounts}
    assert postgres.rows("atlassian", "later")[0]["cc"] == [{"to": "[email]"}]
    assert len(postgres.rows("atlassian_dbt", "issues")) == len(shared[lake.ISSUES].rows())


def test_each_action_does_what_its_example_says(share):
    share.add_table().add_file([row(1, name="Ask ada@example.com")])
    (examples,) = (table for table in tables(GUIDE) if table[0][0] == "`erase`")

    for action, _, result in examples:
        (record,) = tap(share, masks={"things.name": action.strip("`")}).ok().records()
        assert (record["name"] or "null").startswith(result.strip("`…"))
