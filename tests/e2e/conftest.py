"""Servers and installations are made once per process, so xdist workers share nothing."""

from datetime import datetime, timedelta, timezone

import pytest

from tests.e2e.packages import build_wheel, clone_work_tree
from tests.e2e.postgres import running_postgres
from tests.e2e.project import POSTGRES, TAP, Project
from tests.e2e.s3 import running_s3


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """An empty database of this test's own."""
    return postgres_server.create_another()


@pytest.fixture
def s3(tmp_path_factory, monkeypatch):
    """The fsspec parameters of an S3 server with one empty bucket."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with running_s3(tmp_path_factory.mktemp("s3")) as params:
        yield params


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("dist"))


@pytest.fixture
def clone(tmp_path):
    return clone_work_tree(tmp_path / "clone")


@pytest.fixture(scope="session")
def installed_project(tmp_path_factory, wheel):
    return Project.install(tmp_path_factory.mktemp("installed"), wheel)


@pytest.fixture
def project(postgres, installed_project, share, tmp_path):
    """A project whose .env names `share` and `postgres`."""
    # An installed tap reads the real time, so the share's history starts three days before that.
    share.clock.now = datetime.now(timezone.utc) - timedelta(days=3)
    project = installed_project.copy(tmp_path / "my project")
    project.configure(TAP, **share.config())
    project.configure(POSTGRES, **postgres.settings)
    return project
