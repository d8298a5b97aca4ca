"""What the servers of these tests need from the machine: programs and ports."""

import contextlib
import os
import shutil
import socket
from pathlib import Path

import pytest


def require_program(name, package, folders=()):
    """The program's path. Without it the test is skipped, except in CI, where it fails.

    It is looked for in `folders` and on PATH. .ci/bare hides the folders.
    """
    if os.environ.get("TESTS_SEARCH_ONLY_PATH"):
        folders = ()
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), *os.get_exec_path()]))
    if found is None:
        reason = f"{package} is not installed: no `{name}` was found"
        if os.environ.get("CI"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return Path(found)


def free_ports(count):
    """Distinct loopback ports that nothing listens on."""
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
