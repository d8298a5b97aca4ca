import pytest

from tests.support.target import Target
from tests.sync.conftest import either_output, empty, enhanced, no_waits, table  # noqa: F401
from tests.sync.job import Job


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my ledger [1]"


@pytest.fixture
def new_job(share, folder):
    """A job with a ledger, into a target that removes rows only by `_sdc_deleted_at`."""

    def make(**settings):
        job = Job(share)
        job.target = Target(hard_delete=True, honours_activation=False)
        job.settings |= {"ledger_path": str(folder), "emit_activate_version_messages": True}
        job.settings |= settings
        return job

    return make


@pytest.fixture
def job(new_job):
    return new_job()
