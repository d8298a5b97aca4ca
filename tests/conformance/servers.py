"""MySQL and ClickHouse on loopback, for the loaders that are installed from their source."""

import os
import subprocess
from dataclasses import dataclass

from tests.e2e.machine import free_ports, require_program
from tests.emulators.environments import installed
from tests.emulators.servers import LOOPBACK_ONLY, SHIMS, Emulator, serve

MYSQL_USER = "loader"
MYSQL_PASSWORD = "synthetic"


@dataclass(frozen=True)
class MySQLServer(Emulator):
    """A real server, queried in the same way as the emulators."""

    vendor = "mysql"

    @property
    def environment(self):
        return {**LOOPBACK_ONLY, "MYSQL_TCP_PORT": str(self.port)}


def start_mysql(once, folder):
    mysqld = [require_program("mysqld", "MySQL"), "--no-defaults", f"--datadir={folder / 'data'}"]
    if os.geteuid() == 0:
        mysqld.append("--user=root")
    subprocess.run([*mysqld, "--initialize-insecure"], check=True, capture_output=True)
    (port,) = free_ports(1)
    addresses = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder / 'socket'}"]
    log = serve(once, folder, [*mysqld, *addresses, "--mysqlx=OFF", "--skip-log-bin"], [port])
    server = MySQLServer(installed(once, "pymysql[rsa]") / "python", port, log)
    server.query(
        f"CREATE USER {MYSQL_USER} IDENTIFIED BY '{MYSQL_PASSWORD}'",
        f"GRANT ALL ON *.* TO {MYSQL_USER}",
        "CREATE DATABASE warehouse",
    )
    return server


def start_clickhouse(once, folder, database):
    """Start ClickHouse's engine with one empty database, and return its HTTP port."""
    python = installed(once, "chdb-core") / "python"
    (port,) = free_ports(1)
    serve(once, folder, [python, SHIMS / "clickhouse_server.py", port, database], [port])
    return port
