"""A throwaway PostgreSQL server, run from the machine's own binaries."""

import dataclasses
import os
import shutil
import subprocess
import uuid
from functools import partial
from pathlib import Path

import psycopg
from psycopg import sql
from psycopg.rows import dict_row

from tests.e2e.machine import free_ports, require_program

_SERVER_USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
SERVER_OPTIONS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
# Not UTC, so that a loader that lacks PGTZ=UTC stores shifted timestamps and a test fails.
timezone = 'America/New_York'
"""


@dataclasses.dataclass(frozen=True)
class Database:
    """One database on the test server."""

    port: int
    name: str

    @property
    def settings(self):
        """The connection, as target-postgres spells it."""
        return {
            "host": "127.0.0.1",
            "port": self.port,
            "user": "postgres",
            "password": "trusted",  # The server asks for none, but the target insists on one.
            "database": self.name,
        }

    def connect(self):
        """A connection that commits each statement and returns rows as dicts."""
        settings = self.settings
        return psycopg.connect(
            dbname=settings.pop("database"), autocommit=True, row_factory=dict_row, **settings
        )

    def query(self, statement):
        """Run SQL, and return its rows if it has any."""
        with self.connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def rows(self, schema, table):
        return self.query(sql.SQL("SELECT * FROM {}").format(sql.Identifier(schema, table)))

    def dump(self, table, path):
        self._run("pg_dump", "--format=custom", f"--table={table}", f"--file={path}")

    def restore(self, path):
        """Put a dump's table in the place of the present one."""
        self._run("pg_restore", "--clean", path)

    def _run(self, program, *arguments):
        address = f"postgresql://postgres@127.0.0.1:{self.port}/{self.name}"
        subprocess.run([postgres_program(program), f"--dbname={address}", *arguments], check=True)

    def create_another(self):
        """A new, empty database on the same server."""
        name = f"test_{uuid.uuid4().hex}"
        self.query(f"CREATE DATABASE {name}")
        return dataclasses.replace(self, name=name)


def postgres_program(name):
    # Debian and Ubuntu keep the server's programs off PATH.
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return require_program("initdb", "PostgreSQL", folders).resolve().with_name(name)


def _run_as_server(folder, program, *arguments):
    command = [postgres_program(program), "--pgdata", folder / "data", *arguments]
    subprocess.run(command, user=_SERVER_USER, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def control_postgres(folder, action, mode="immediate"):
    """Start, stop or restart the server in `folder`. The default mode is that of a crash."""
    _run_as_server(folder, "pg_ctl", "--log", folder / "data/log", "--wait", "--mode", mode, action)


def start_postgres(folder, at_end, options=""):
    """Start a server on a free loopback port, and return its maintenance database.

    `options` are lines for postgresql.conf. The server may read the files that are in `folder`.
    """
    if _SERVER_USER:
        for path in (folder, *folder.iterdir()):
            shutil.chown(path, _SERVER_USER)
    (port,) = free_ports(1)
    initdb = ("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
    _run_as_server(folder, *initdb)
    with (folder / "data/postgresql.conf").open("a") as file:
        file.write(f"{SERVER_OPTIONS}port = {port}\n{options}\n")
    control_postgres(folder, "start")
    at_end(partial(control_postgres, folder, "stop"))
    return Database(port, "postgres")
