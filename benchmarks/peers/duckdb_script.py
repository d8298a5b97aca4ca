"""Loads the share with a short DuckDB script."""

import sys
from importlib.util import find_spec
from pathlib import Path

import duckdb

from benchmarks.peers import KEY, STAMP, TOMBSTONE, download

_KEY = ", ".join(KEY)
_OPTIONS = {"autoinstall_known_extensions": False, "preserve_insertion_order": False}


def _attach_postgres(database: duckdb.DuckDBPyConnection, address: str, folder: str) -> None:
    package = Path(find_spec("duckdb_extension_postgres").origin).parent
    # DuckDB takes an extension's name from its file's.
    extension = Path(folder, "postgres_scanner.duckdb_extension")
    extension.unlink(missing_ok=True)
    extension.symlink_to(next(package.rglob("*.duckdb_extension")))
    database.execute(f"LOAD '{extension}'; ATTACH '{address}' AS db (TYPE postgres)")


def main(profile_path: str, destination: str, folder: str, run: str) -> None:
    """Load the table into the schema `copy`."""
    source = f"read_parquet({download(profile_path, folder)})"
    database = duckdb.connect(config=_OPTIONS)
    if is_postgres := destination.startswith("postgresql:"):
        _attach_postgres(database, destination, folder)
    else:
        database.execute(f"ATTACH '{destination}' AS db (STORAGE_VERSION 'v1.0.0')")

    def on_server(statement: str) -> None:
        wrapped = f"CALL postgres_execute('db', $${statement}$$)"
        database.execute(wrapped if is_postgres else f"USE db; {statement}")

    if run == "first":
        database.execute(
            "CREATE SCHEMA db.copy;"
            f"CREATE TABLE db.copy.issues AS FROM {source} WHERE NOT {TOMBSTONE}"
        )
        if is_postgres:
            on_server(f"ALTER TABLE copy.issues ADD PRIMARY KEY ({_KEY})")
    else:
        newest = f"SELECT max({STAMP}) FROM copy.issues"
        newest = f"FROM postgres_query('db', '{newest}')" if is_postgres else f"USE db; {newest}"
        ((stamp,),) = database.execute(newest).fetchall()
        database.execute(f"CREATE TABLE db.copy.changes AS FROM {source} WHERE {STAMP} > '{stamp}'")
        on_server(
            f"DELETE FROM copy.issues WHERE ({_KEY}) IN (SELECT {_KEY} FROM copy.changes);"
            f"INSERT INTO copy.issues SELECT * FROM copy.changes WHERE NOT {TOMBSTONE};"
            "DROP TABLE copy.changes"
        )
    database.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
