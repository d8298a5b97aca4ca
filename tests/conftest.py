import gc
import os
import signal
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from tap_atlassian_datalake.demo import sample
from tests.support import process
from tests.support.delta_log import unpack_tables
from tests.support.once import OncePerRun
from tests.support.preloaded import RARE_COLLECTIONS, TAP_LIBRARIES, preload
from tests.support.sample import snapshot_of
from tests.support.share import FaultServer

# Tests start the tap hundreds of times, and each start would compile its imports again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

pytest_plugins = ["tests.e2e.fixtures", "tests.emulators.fixtures"]

ONCE = pytest.StashKey[OncePerRun]()
# Fixtures that need a server, besides those whose names end in `_server` or `_store`.
SERVER_FIXTURES = {"pipeline", "postgres_copy", "s3"}


def pytest_configure(config):
    # The SDK warns of a Python's end of life from a certain date on, in every log.
    end_of_life = "ignore:Python 3:FutureWarning"
    config.addinivalue_line("filterwarnings", end_of_life)
    os.environ["PYTHONWARNINGS"] = end_of_life
    # NumPy starts threads that spin, in every process that imports it.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(RARE_COLLECTIONS)

    if hasattr(config, "workerinput"):
        config.stash[ONCE] = OncePerRun(Path(config.workerinput["once"]))
    else:
        # Not one of pytest's folders, which are closed to the user that PostgreSQL runs as.
        folder = tempfile.TemporaryDirectory(prefix="tap-tests-")
        Path(folder.name).chmod(0o711)
        config.stash[ONCE] = OncePerRun(Path(folder.name))
        config.add_cleanup(folder.cleanup)
        config.add_cleanup(config.stash[ONCE].end)
        # Stop the servers when the run is terminated too, as on Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_configure_node(node):
    node.workerinput["once"] = str(node.config.stash[ONCE].folder)


def pytest_xdist_auto_num_workers(config):
    """Files named on the command line run without workers, which take seconds to start."""
    return 0 if all(".py" in argument for argument in config.args) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that need a server, and those that are slow for a server or an installation.

    The slowest start first, so that no worker ends the run alone with one of them.
    """
    for item in items:
        if _needs_server(item):
            item.add_marker("server")
        # `-m "not slow"` replaces the default `-m "not extended"`, so it must cover those too.
        is_extended = item.get_closest_marker("extended")
        if "once" in item.fixturenames or is_extended or _needs_server(item):
            item.add_marker("slow")
    items.sort(
        key=lambda item: (
            "installed_project" not in item.fixturenames,
            item.get_closest_marker("slow") is None,
        )
    )


def _needs_server(item):
    # Some tests are given the name of their database's fixture as a parameter.
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = [*item.fixturenames, *(value for value in parameters if isinstance(value, str))]
    return any(name in SERVER_FIXTURES or name.endswith(("_server", "_store")) for name in names)


def pytest_collection_finish():
    """Spare each full garbage collection the libraries and the collected tests."""
    gc.freeze()


@pytest.fixture(scope="session")
def once(pytestconfig):
    return pytestconfig.stash[ONCE]


@pytest.fixture(scope="session", autouse=True)
def _sample_built_once_for_each_moment():
    with mock.patch.object(sample, "snapshot_at", lambda table, at: snapshot_of(table.name, at)):
        yield


@pytest.fixture(scope="session", autouse=True)
def _state_folder_of_session_fixtures(tmp_path_factory):
    """Keep the default ledger out of the user's own state folder."""
    with mock.patch.dict(os.environ, XDG_STATE_HOME=str(tmp_path_factory.mktemp("state"))):
        yield


@pytest.fixture(autouse=True)
def _state_folder_of_each_test(monkeypatch):
    # Not in `tmp_path`, whose files some tests count.
    monkeypatch.setenv("XDG_STATE_HOME", tempfile.mkdtemp(dir=os.environ["XDG_STATE_HOME"]))


@pytest.fixture
def preloaded_tap(once, monkeypatch):
    """Have `start_tap` and `run_tap` skip the libraries' imports."""

    def start(folder):
        launcher = folder / process.EXECUTABLE.name
        return preload(process.EXECUTABLE, TAP_LIBRARIES, launcher, once.at_end)

    monkeypatch.setattr(process, "EXECUTABLE", once.make("preloaded", start))


@pytest.fixture
def share():
    """A running Delta Sharing server with no tables yet."""
    server = FaultServer()
    with server.running():
        yield server


@pytest.fixture(scope="session")
def delta_tables(tmp_path_factory):
    """The folder of the Spark- and Databricks-written tables."""
    return unpack_tables(tmp_path_factory.mktemp("delta"))
