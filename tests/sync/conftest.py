import pytest

from tap_atlassian_datalake.sharing import transport
from tests.support.tables import row
from tests.sync.job import ENHANCED, Job, issues


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_WAIT_SECONDS", 0)


@pytest.fixture
def job(share):
    """A job with activation and no ledger, into target-postgres."""
    return Job(share, emit_activate_version_messages=True)


@pytest.fixture
def empty(share):
    return share.add_table()


@pytest.fixture
def table(empty):
    """Entities 1, 2 and 3, a file each, stamped ten days ago, five days ago and now."""
    for n, days in [(1, 10), (2, 5), (3, 0)]:
        empty.add_file([row(n, empty.clock.ago(days=days), name="first")])
    return empty


@pytest.fixture
def enhanced(share):
    """Issues 1, 2 and 3, a file each."""
    columns = dict.fromkeys(["issue_id", "workspace_id", "name"], "string")
    table = share.add_table(ENHANCED, columns, metadata_columns=False)
    for n in (1, 2, 3):
        table.add_file(issues(n))
    return table


@pytest.fixture(params=["records", "batches"])
def either_output(request, job, tmp_path):
    if request.param == "batches":
        job.settings["batch_config"] = {
            "encoding": {"format": "jsonl"},
            "storage": {"root": str(tmp_path)},
            "batch_size": 2,
        }
