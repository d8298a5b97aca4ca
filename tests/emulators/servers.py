"""Start the emulators, and describe them to tests and to client processes."""

import contextlib
import json
import os
import pickle
import signal
import subprocess
import tempfile
import time
import uuid
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.e2e.machine import free_ports, is_listening
from tests.e2e.packages import clean_environment, run
from tests.emulators.environments import installed

SHIMS = Path(__file__).with_name("shims")
START_SECONDS = 180
LOOPBACK_ONLY = {
    "PYTHONPATH": str(SHIMS),
    # A proxy on loopback would pass the guard, and forward requests anywhere.
    "no_proxy": "*",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DO_NOT_TRACK": "1",
    "NO_GCE_CHECK": "true",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
}
"""Variables that keep a Python process on loopback, and stop its metadata look-ups."""


@dataclass(frozen=True)
class Emulator:
    python: Path
    """An interpreter that has the vendor's client library."""
    port: int
    log: Path

    def query(self, *statements):
        """Run statements in one session, and return the last one's rows as dicts.

        Each call starts a process, which takes a second or two.
        """
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "in").write_text(json.dumps(statements))
            command = (self.python, SHIMS / "run_sql.py", self.vendor, "in", "out")
            run(*command, cwd=folder, env=self.environment).ok()
            return pickle.loads(Path(folder, "out").read_bytes())


@dataclass(frozen=True)
class Snowflake(Emulator):
    """A running fakesnow. It accepts any account, user and password."""

    vendor = "snowflake"

    @property
    def environment(self):
        return {**LOOPBACK_ONLY, "FAKESNOW_PORT": str(self.port)}

    def create_database(self):
        """Create an empty database, and return its name."""
        name = f"TEST_{uuid.uuid4().hex.upper()}"
        self.query(f"CREATE DATABASE {name}")
        return name


@dataclass(frozen=True)
class BigQuery(Emulator):
    """A running bqemulator with one project. Clients need no credentials."""

    grpc_port: int
    vendor = "bigquery"
    project = "test-project"

    @property
    def environment(self):
        return {
            **LOOPBACK_ONLY,
            "BQEMULATOR_PORT": str(self.port),
            "BQEMULATOR_GRPC_PORT": str(self.grpc_port),
            "GOOGLE_CLOUD_PROJECT": self.project,
        }

    def create_dataset(self):
        """Create an empty dataset, and return its name."""
        name = f"test_{uuid.uuid4().hex}"
        self.query(f"CREATE SCHEMA `{self.project}.{name}`")
        return name


def start_snowflake(once, folder):
    programs = installed(once, "fakesnow[server]==0.12.1", "snowflake-connector-python<5")
    (port,) = free_ports(1)
    command = [programs / "python", SHIMS / "snowflake_server.py", port]
    return Snowflake(programs / "python", port, serve(once, folder, command, [port]))


def start_bigquery(once, folder):
    programs = installed(once, "bqemulator==1.4.0", "numpy", "google-cloud-bigquery>=3,<4")
    port, grpc_port = free_ports(2)
    command = [programs / "python", SHIMS / "bigquery_server.py", BigQuery.project, port, grpc_port]
    log = serve(once, folder, command, [port, grpc_port])
    return BigQuery(programs / "python", port, log, grpc_port)


def serve(once, folder, command, ports):
    """Start a server that ends with the run, wait for its ports, and return the path of its log."""
    log = folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env=clean_environment(LOOPBACK_ONLY),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    once.at_end(partial(_stop, server.pid))
    deadline = time.monotonic() + START_SECONDS
    while not all(map(is_listening, ports)):
        assert server.poll() is None, log.read_text()
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.2)
    return log


def _stop(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
