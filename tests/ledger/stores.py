"""Servers for each store of the ledger, and the variables by which a user reaches them.

PostgreSQL and SeaweedFS are real servers. Azurite and gcp-storage-emulator are emulators.
"""

import base64
import uuid
from dataclasses import dataclass
from functools import partial

import fsspec
import pytest

from tests.e2e.machine import free_ports, require_program
from tests.e2e.s3 import BUCKET
from tests.emulators.environments import installed
from tests.emulators.servers import serve

AZURE_KEY = base64.b64encode(b"synthetic-azure-key").decode()


@dataclass
class Store:
    """An empty `ledger_path`, the secret that opens it, and the variable that has its address."""

    path: str
    secret: str
    port: int
    address_variable: str


@pytest.fixture
def postgres_store(postgres, monkeypatch):
    settings = postgres.settings | {"password": "synthetic-password"}
    for name, value in settings.items():
        monkeypatch.setenv(f"TARGET_POSTGRES_{name.upper()}", str(value))
    return Store("postgresql://", settings["password"], postgres.port, "TARGET_POSTGRES_PORT")


@pytest.fixture
def s3_store(s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3["key"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3["secret"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3["endpoint_url"])
    port = int(s3["endpoint_url"].rpartition(":")[2])
    return Store(_new_folder("s3"), s3["secret"], port, "AWS_ENDPOINT_URL")


@pytest.fixture
def azure_store(once, monkeypatch):
    port = once.make("azurite", partial(_start_azurite, once))
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", _azure_connection_string(port))
    return Store(_new_folder("azure"), AZURE_KEY, port, "AZURE_STORAGE_CONNECTION_STRING")


@pytest.fixture
def gcs_store(once, monkeypatch):
    port = once.make("gcs", partial(_start_gcs, once))
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
    # Otherwise gcsfs looks for Google's credentials, and newer releases ask Google about a bucket.
    monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    return Store(_new_folder("gs"), "Authorization", port, "STORAGE_EMULATOR_HOST")


def _new_folder(scheme):
    return f"{scheme}://{BUCKET}/{uuid.uuid4().hex}"


def _azure_connection_string(port):
    return f"AccountName=tests;AccountKey={AZURE_KEY};BlobEndpoint=http://127.0.0.1:{port}/tests"


def _start_azurite(once, folder):
    (port,) = free_ports(1)
    command = [
        *("env", f"AZURITE_ACCOUNTS=tests:{AZURE_KEY}", require_program("azurite-blob", "Azurite")),
        *("--disableTelemetry", "--skipApiVersionCheck", "--silent"),
        *("--blobHost", "127.0.0.1", "--blobPort", port),
    ]
    serve(once, folder, command, [port])
    fsspec.filesystem("az", connection_string=_azure_connection_string(port)).mkdir(BUCKET)
    return port


def _start_gcs(once, folder):
    program = installed(once, "gcp-storage-emulator==2026.7.19") / "gcp-storage-emulator"
    (port,) = free_ports(1)
    options = ("--host=127.0.0.1", f"--port={port}", "--in-memory", f"--default-bucket={BUCKET}")
    serve(once, folder, [program, "start", "--quiet", *options], [port])
    return port
