"""The real targets, run in this process, and what they leave in their databases."""

import io
import json
import os
import signal
import tempfile
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from unittest import mock

import duckdb
import pyarrow as pa
from psycopg import sql
from singer_sdk.singerlib.json import serialize_json
from sqlalchemy import create_engine
from target_postgres.target import TargetPostgres

from tap_atlassian_datalake.targets.duckdb.target import TargetDuckDBArrow
from tap_atlassian_datalake.targets.postgres.target import TargetPostgresArrow
from tests.support.messages import parse_lines
from tests.support.process import Run

# Each target stamps these with its own clock.
LOAD_TIMES = {
    *("_sdc_extracted_at", "_sdc_received_at", "_sdc_batched_at"),
    *("_sdc_sequence", "_sdc_sync_started_at"),
}
ODD_NAMES = ["Mixed Case", 'a "quote"', "50%s", "a.b", "select", "名前", "{x}", "a;--'", "rowid"]


class _Loader:
    """One target, which keeps the last state that it printed."""

    state = None

    def load(self, *messages):
        """Load messages, or a tap's whole output. The target's log goes to pytest's `caplog`."""
        text = "".join(m if isinstance(m, str) else f"{serialize_json(m)}\n" for m in messages)
        exit_code = 0
        with ExitStack() as stack:
            config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "target.json")
            config.write_text(json.dumps(self.settings))
            (lines := config.with_name("messages")).write_text(text, encoding="utf-8")
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.getsignal(number))
            stack.enter_context(mock.patch.dict(os.environ, PGTZ="UTC"))
            stack.enter_context(mock.patch("sqlalchemy.create_engine", partial(_engine, stack)))
            stack.enter_context(mock.patch("duckdb.connect", partial(_connection, stack)))
            stdout = stack.enter_context(redirect_stdout(io.StringIO()))
            try:
                self.target.get_singer_command().main([f"--config={config}", f"--input={lines}"])
            except SystemExit as end:
                exit_code = end.code
        self.state = [self.state, *parse_lines(stdout.getvalue())][-1]
        return Run(exit_code, stdout.getvalue(), "")


class DuckDBCopy(_Loader):
    """A DuckDB file, loaded by target-duckdb-arrow."""

    target = TargetDuckDBArrow

    def __init__(self, path, **settings):
        self.path, self.settings = path, {"path": str(path), **settings}

    def query(self, statement):
        with duckdb.connect(self.path) as connection:
            return connection.execute(f"USE {self.path.stem}.atlassian; {statement}").fetchall()

    def rows(self, table="things", columns=("id", "name")):
        selected = sql.SQL(", ").join(map(sql.Identifier, columns))
        query = sql.SQL("SELECT {} FROM {} ORDER BY ALL").format(selected, sql.Identifier(table))
        return self.query(query.as_string())


class Copy(_Loader):
    """One schema of a PostgreSQL database."""

    def __init__(self, database, schema, target=TargetPostgresArrow, **settings):
        self.database, self.schema, self.target = database, schema, target
        self.settings = {**database.settings, "default_target_schema": schema, **settings}

    @classmethod
    def stock(cls, database, schema="stock", **settings):
        return cls(database, schema, TargetPostgres, **settings)

    def rows(self, table="things", columns=("id", "name")):
        rows = self.database.rows(self.schema, table)
        return sorted(tuple(row[name] for name in columns) for row in rows)

    def contents(self):
        """Each table's definition and rows. Values are PostgreSQL's text, so 1.0 is not 1."""
        with self.database.connect() as connection:
            columns = connection.execute(
                "SELECT relname, attname, format_type(atttypid, atttypmod), attnotnull"
                " FROM pg_attribute JOIN pg_class ON attrelid = oid"
                " WHERE relnamespace = %s::regnamespace AND relkind = 'r' AND attnum > 0",
                [self.schema],
            ).fetchall()
            tables = {column["relname"]: {} for column in columns}
            for table, name, *definition in (column.values() for column in columns):
                tables[table][name] = definition
            return {
                table: (definitions, self._texts(connection, table, definitions))
                for table, definitions in tables.items()
            }

    def _texts(self, connection, table, names):
        values = sql.SQL(", ").join(
            sql.SQL("{0} IS NULL AS {0}" if name in LOAD_TIMES else "{0}::text").format(
                sql.Identifier(name)
            )
            for name in sorted(names)
        )
        query = sql.SQL("SELECT {} FROM {}").format(values, sql.Identifier(self.schema, table))
        return sorted(connection.execute(query).fetchall(), key=repr)


def _engine(stack, *args, **options):
    """A target leaves its connections open until its process ends."""
    engine = create_engine(*args, **options)
    stack.callback(engine.dispose)
    return engine


def _connection(stack, *args, connect=duckdb.connect, **options):
    """A target that fails holds its file until its process ends."""
    return stack.enter_context(connect(*args, **options))


def schema(key=("id",), stream="things", **properties):
    """A SCHEMA message. Each property is a JSON type's name, or a whole schema."""
    given = {"id": "integer", "name": "string"} | properties
    whole = {n: {"type": [p, "null"]} if isinstance(p, str) else p for n, p in given.items()}
    return {
        "type": "SCHEMA",
        "stream": stream,
        "schema": {"type": "object", "properties": whole},
        "key_properties": list(key),
    }


def record(stream="things", **values):
    return {"type": "RECORD", "stream": stream, "record": values, "time_extracted": "2025-01-31"}


def state(number):
    return {"type": "STATE", "value": {"number": number}}


def batch(path, stream="things", **columns):
    """Write an Arrow file, and give its BATCH message."""
    table = pa.table(columns)
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)
    encoding = {"format": "arrow"}
    return {"type": "BATCH", "stream": stream, "encoding": encoding, "manifest": [path.as_uri()]}


def batching(folder, form="arrow", size=None):
    """The tap's settings for batch files."""
    storage = {"root": str(folder / "my files é")}
    return {"batch_config": {"encoding": {"format": form}, "storage": storage, "batch_size": size}}
