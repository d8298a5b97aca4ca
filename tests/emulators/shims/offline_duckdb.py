"""Stop DuckDB from downloading extensions, which the guard on Python's sockets would not see."""

import duckdb


def forbid_downloads():
    original_connect = duckdb.connect

    def connect(*arguments, config=None, **options):
        offline = {"autoinstall_known_extensions": False, "custom_extension_repository": "/none"}
        return original_connect(*arguments, config={**(config or {}), **offline}, **options)

    duckdb.connect = connect
