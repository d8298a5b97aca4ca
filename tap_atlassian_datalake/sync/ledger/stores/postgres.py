"""Keeps a ledger's files as rows of one table in PostgreSQL."""

import io
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any, TypeVar, cast

import psycopg
from psycopg import sql
from psycopg.errors import DuplicateTable, UndefinedTable

from tap_atlassian_datalake import postgres
from tap_atlassian_datalake.errors import SettingsError

T = TypeVar("T")

DEFAULT_SCHEMA = "atlassian_ledger"
# A file is cut into rows of this size, so that neither side holds all of it in memory.
PART_BYTES = 1024 * 1024
_CONNECT_SECONDS = 30
_SCHEMA_PARAMETER = re.compile(r"(?<=[?&])schema=(\w+)(?:&|$)")
_THE_COPY = re.compile(r"postgres(ql)?://\??")

# With no compression, the server reads only the bytes that `substring` asks for.
_CREATE_TABLE = """
CREATE TABLE {table} (
    folder text COLLATE "C", name text COLLATE "C", start bigint, content bytea NOT NULL,
    PRIMARY KEY (folder, name, start)
);
ALTER TABLE {table} ALTER content SET STORAGE EXTERNAL
"""
_FOLDERS = """
SELECT DISTINCT split_part(substr(folder, length(%(prefix)s) + 1), '/', 1) FROM {table}
WHERE starts_with(folder, %(prefix)s)
"""
_FILES = "SELECT name FROM {table} WHERE folder = %(folder)s AND start = 0"
_SIZE = "SELECT sum(length(content)) FROM {table} WHERE folder = %(folder)s AND name = %(name)s"
_READ = """
SELECT substring(
    content FROM (greatest(%(first)s - start, 0) + 1)::int
    FOR (%(end)s - greatest(%(first)s, start))::int
)
FROM {table} WHERE folder = %(folder)s AND name = %(name)s
    AND start < %(end)s AND start + length(content) > %(first)s
ORDER BY start
"""
_DELETE = "DELETE FROM {table} WHERE folder = %(folder)s AND name = ANY(%(names)s)"
_INSERT = "INSERT INTO {table} VALUES (%s, %s, %s, %b)"


def open_database(ledger_path: str, copy_url: str) -> "PostgresStore":
    """Give the store for a `postgresql://` URL. With no address, that is the copy's database."""
    named = _SCHEMA_PARAMETER.search(ledger_path)
    url = _SCHEMA_PARAMETER.sub("", ledger_path)
    is_the_copy = _THE_COPY.fullmatch(url)
    try:
        parameters = postgres.parameters(copy_url if is_the_copy else url)
    except ValueError:
        raise SettingsError(
            "`ledger_path` means the copy's database, but neither `copy_url` nor the "
            "TARGET_POSTGRES_* variables name one in PostgreSQL. Correct them, or write "
            "postgresql://host/database."
            if is_the_copy
            else "`ledger_path` is not a database's URL. Write postgresql://host/database, "
            "percent-encode any @, /, ?, &, = or % in a password, and keep a `schema` to letters, "
            "digits and underscores."
        ) from None
    return _shared_store(tuple(parameters.items()), named[1] if named else DEFAULT_SCHEMA)


@lru_cache(maxsize=1)
def _shared_store(parameters: tuple[tuple[str, str], ...], schema: str) -> "PostgresStore":
    """Let all the streams of a run share one connection."""
    return PostgresStore(dict(parameters), schema)


class PostgresStore:
    """The table `files` in a schema of its own. The first write creates both."""

    def __init__(self, parameters: Mapping[str, str], schema: str) -> None:
        self._parameters, self._schema = parameters, schema
        self._connection: psycopg.Connection[Any] | None = None
        self._lock = threading.Lock()

    def folders(self, folder: str) -> list[str]:
        """Name the folders in a folder, which need not exist."""
        return self._column(_FOLDERS, prefix=f"{folder}/")

    def files(self, folder: str) -> list[str]:
        """Name the files in a folder, which need not exist."""
        return self._column(_FILES, folder=folder)

    def open(self, path: str) -> IO[bytes]:
        """Open a file for reading. Each read is one query."""
        folder, _, name = path.rpartition("/")
        size = next(iter(self._column(_SIZE, folder=folder, name=name)), None)
        if size is None:
            raise FileNotFoundError(path)

        def read(first: int, end: int) -> bytes:
            if not (parts := self._column(_READ, folder=folder, name=name, first=first, end=end)):
                raise FileNotFoundError(path)
            return b"".join(parts)

        return cast("IO[bytes]", _Reader(read, size))

    def write(self, path: str, content: IO[bytes]) -> None:
        """Store a file in one transaction."""
        folder, _, name = path.rpartition("/")

        def replace(connection: psycopg.Connection[Any]) -> None:
            with connection.transaction():
                connection.execute(self._sql(_DELETE), {"folder": folder, "names": [name]})
                # An empty file has one row too.
                for start in range(0, content.seek(0, os.SEEK_END) or 1, PART_BYTES):
                    content.seek(start)
                    row = (folder, name, start, content.read(PART_BYTES))
                    connection.execute(self._sql(_INSERT), row)

        try:
            self._run(replace)
        except UndefinedTable:
            self._run(self._create_table)
            self._run(replace)

    def remove(self, folder: str, names: Iterable[str]) -> None:
        """Remove those of these files that exist."""
        self._column(f"{_DELETE} RETURNING name", folder=folder, names=list(names))

    def _column(self, query: str, **values: object) -> list[Any]:
        """Run a query that gives one column. Before the first write, it finds nothing."""
        with suppress(UndefinedTable):
            rows = self._run(lambda c: c.execute(self._sql(query), values, binary=True).fetchall())
            return [value for (value,) in rows]
        return []

    def _create_table(self, connection: psycopg.Connection[Any]) -> None:
        with connection.transaction():
            # Workers may all find the table missing at once.
            connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [self._schema])
            # Not IF NOT EXISTS, which needs the right to create a schema even if there is one.
            found = connection.execute(
                "SELECT FROM pg_namespace WHERE nspname = %s", [self._schema]
            )
            if not found.rowcount:
                connection.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(self._schema)))
            with suppress(DuplicateTable), connection.transaction():
                connection.execute(self._sql(_CREATE_TABLE))

    def _sql(self, statement: str) -> sql.Composed:
        return sql.SQL(statement).format(table=sql.Identifier(self._schema, "files"))

    def _run(self, work: Callable[[psycopg.Connection[Any]], T]) -> T:
        """Do work that is safe to repeat, on a new connection if the server has ended the last."""
        with self._lock:
            if self._connection:
                try:
                    return work(self._connection)
                except psycopg.Error:
                    if not self._connection.closed:
                        raise
            with postgres.conninfo(self._parameters, _CONNECT_SECONDS) as conninfo:
                # A pooler may hand each transaction to another session, so nothing is prepared.
                self._connection = psycopg.connect(
                    conninfo, autocommit=True, prepare_threshold=None, client_encoding="utf8"
                )
            weakref.finalize(self, self._connection.close)
            return work(self._connection)


class _Reader(io.RawIOBase):
    """A file of a known size, whose ranges of bytes come from a function."""

    def __init__(self, read_range: Callable[[int, int], bytes], size: int) -> None:
        self._read_range, self._size, self._position = read_range, size, 0

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._position + size, self._size)
        content = self._read_range(self._position, end) if self._position < end else b""
        self._position += len(content)
        return content

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position
