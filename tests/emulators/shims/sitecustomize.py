"""Keep this process on loopback, and patch a vendor's library when the library is imported.

Python imports this module at start-up when its folder is on PYTHONPATH. The modules beside it
run in the environments of emulators and clients, so they import nothing from the tests.
"""

import importlib
import importlib.util
import os
import sys

LOOPBACK = {"127.0.0.1", b"127.0.0.1", "localhost", "::1", None}
# Library: (the module that patches it, the variable that turns the patch on).
PATCHES = {
    "snowflake.connector": ("snowflake_client", "FAKESNOW_PORT"),
    "google.auth": ("google_credentials", "BQEMULATOR_PORT"),
    "google.cloud.bigquery": ("bigquery_client", "BQEMULATOR_PORT"),
    "google.api_core.grpc_helpers": ("bigquery_storage_client", "BQEMULATOR_PORT"),
    "target_snowflake": ("snowflake_stages", "FAKESNOW_PORT"),
    "target_bigquery": ("bigquery_loads", "BQEMULATOR_PORT"),
}


def refuse_other_hosts(event, arguments):
    """An audit hook. It sees Python's sockets only, so gRPC and DuckDB are handled separately."""
    if event in {"socket.getaddrinfo", "socket.gethostbyname"}:
        host = arguments[0]
    elif event in {"socket.connect", "socket.sendto"} and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in LOOPBACK:
        raise OSError(f"The tests allow only loopback, not {host}.")


class PatchOnImport:
    """Calls `patch(library)` from a library's module in PATCHES, once the library has loaded."""

    def __init__(self):
        self._waiting = {
            library: module for library, (module, switch) in PATCHES.items() if switch in os.environ
        }
        self._finding = set()

    def find_spec(self, name, path, target=None):
        if name not in self._waiting or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_patch(library):
                load(library)
                importlib.import_module(self._waiting[name]).patch(library)

            spec.loader.exec_module = load_and_patch
        return spec


sys.addaudithook(refuse_other_hosts)
sys.meta_path.insert(0, PatchOnImport())
