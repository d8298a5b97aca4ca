"""A ledger on a real S3 server, reached by the usual AWS variables."""

import fsspec
import pytest

from tests.e2e.s3 import BUCKET
from tests.ledger.test_changes import changes
from tests.support.logs import logged
from tests.sync.job import ENHANCED, issues


@pytest.fixture
def root(s3, job, monkeypatch, request):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3["key"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3["secret"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3["endpoint_url"])
    monkeypatch.setenv("LOGLEVEL", "debug")
    # A cached client would keep the keys of another test.
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    job.settings["ledger_path"] = f"s3://{BUCKET}/{request.node.name}"
    return job.settings["ledger_path"]


def test_changes_deletes_and_lost_state(job, enhanced, s3, root):
    job.sync()
    enhanced.overwrite([*issues(1, 4), *issues(2, name="edited")])
    job.target.load(job.tap().ok(), keep_state=False)
    enhanced.overwrite(issues(1, 2))

    run = job.sync()

    assert changes(run) == (["2"], ["3", "4"])
    job.assert_exact(enhanced, ENHANCED)
    assert not job.sync().records()
    assert [word for word in (s3["key"], s3["secret"], "Signature") if word in run.stderr] == []
    stored = fsspec.filesystem("s3", skip_instance_cache=True, **s3).find(root)
    assert sorted(name.rpartition("/")[2].partition(".")[2] for name in stored) == [
        "",
        "files",
        "sorted.parquet",
    ]


def test_refused_keys_fail_before_any_row(job, enhanced, root, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")

    run = job.run()

    assert (run.exit_code, run.records()) == (1, [])
    assert "`ledger_path`" in logged(run, "ERROR")
    assert "a-wrong-secret" not in run.stderr
