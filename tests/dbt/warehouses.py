"""Databases that hold an append-only copy, and that real dbt builds a project in.

The copy is made by plain INSERTs of the tap's records, with the names and types that each
database's loader uses. No loader runs, since story.py and the loaders' own tests cover those.
"""

import json
import re
from dataclasses import dataclass, field

import duckdb
import pytest

from tests.dbt.running import QUIET, cloud_dbt, postgres_variables, preloaded_dbt
from tests.e2e.packages import run
from tests.support.messages import parse_lines

NAMES = [
    "duckdb",
    *(pytest.param(n, marks=pytest.mark.extended) for n in ("postgres", "snowflake", "bigquery")),
]
_TYPES = {"string": "text", "integer": "bigint", "number": "double precision", "boolean": "boolean"}
_FORMATS = {"date": "date", "date-time": "timestamp"}
_EXTRACTED_AT = {"_sdc_extracted_at": {"type": ["string"], "format": "date-time"}}


@dataclass
class Warehouse:
    """`execute` runs statements, and returns the last one's rows as dicts."""

    target: str
    dbt_program: object
    execute: object
    env: dict
    schema: str = "atlassian"
    prefix: str = ""
    types: dict = field(default_factory=dict)

    def append(self, *tap_runs):
        """Create the tables, and add every record of these runs as a row."""
        columns, rows = {}, {}
        loads = ((f"{2025 + n}-01-01", parse_lines(r.stdout)) for n, r in enumerate(tap_runs))
        for loaded_at, message in ((at, m) for at, messages in loads for m in messages):
            if message["type"] == "SCHEMA":
                columns[message["stream"]] = message["schema"]["properties"] | _EXTRACTED_AT
            elif message["type"] == "RECORD":
                record = message["record"] | {"_sdc_extracted_at": loaded_at}
                rows.setdefault(message["stream"], []).append(record)
        statements = [f"create schema if not exists {self.prefix}{self.schema}"]
        for stream, schemas in columns.items():
            table = f"{self.prefix}{self.schema}.{stream}"
            definitions = ", ".join(f"{name} {self._type(s)}" for name, s in schemas.items())
            values = ", ".join(
                f"({', '.join(self._literal(row.get(name), s) for name, s in schemas.items())})"
                for row in rows[stream]
            )
            statements += [
                f"create table {table} ({definitions})",
                f"insert into {table} ({', '.join(schemas)}) values {values}",
            ]
        self.execute(*statements)

    def adapt(self, project):
        """Take out what an emulator cannot run: fakesnow has no session time zone to set."""
        if self.target == "snowflake":
            macros = project / "macros/snapshots.sql"
            text = macros.read_text()
            macros.write_text(re.sub(r"alter session \w+ timezone( = 'UTC')?", "", text))

    def dbt(self, project, *command):
        return run(
            self.dbt_program, *command, "--target", self.target, cwd=project, env=QUIET | self.env
        )

    def build(self, project, *options):
        """Build the project, and return the number of rows that each warning names."""
        built = self.dbt(project, "build", *options)
        assert built.exit_code == 0, built.stdout[-8000:] + built.stderr
        results = json.loads((project / "target/run_results.json").read_text())["results"]
        return {
            r["unique_id"].split(".")[2]: r["failures"] for r in results if r["status"] == "warn"
        }

    def rows(self, model):
        found = self.execute(f"select * from {self.prefix}{self.schema}_dbt.{model}")
        return [{name.lower(): value for name, value in row.items()} for row in found]

    def _type(self, schema):
        name = _FORMATS.get(schema.get("format")) or _TYPES[schema["type"][0]]
        return self.types.get(name, name)

    def _literal(self, value, schema):
        if not isinstance(value, str):
            return json.dumps(value)
        if schema.get("format") == "date-time":
            value = value.removesuffix("+00:00").removesuffix("Z").replace("T", " ")
        return "'{}'".format(value.replace("'", "\\'" if self.target == "bigquery" else "''"))


def open_warehouse(name, request, once, folder):
    if name in {"snowflake", "bigquery"}:
        emulator = request.getfixturevalue(f"{name}_emulator")
        in_cloud = in_snowflake if name == "snowflake" else in_bigquery
        return in_cloud(cloud_dbt(once) / "dbt", emulator)
    dbt = preloaded_dbt(once, request.getfixturevalue("installed_project"))
    if name == "postgres":
        return in_postgres(dbt, request.getfixturevalue("postgres_server").create_another())
    return in_duckdb(dbt, folder)


def in_duckdb(dbt_program, folder):
    path = str(folder / "copy.duckdb")

    def execute(*statements):
        with duckdb.connect(path) as connection:
            rows = connection.execute(";".join(statements)).fetchall()
            names = [column[0] for column in connection.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    return Warehouse("duckdb", dbt_program, execute, {"TARGET_DUCKDB_PATH": path})


def in_postgres(dbt_program, database):
    def execute(*statements):
        return database.query(";".join(statements))

    return Warehouse("postgres", dbt_program, execute, postgres_variables(database))


def in_snowflake(dbt_program, emulator):
    database = emulator.create_database()
    settings = {"ACCOUNT": "tests", "USER": "tests", "PASSWORD": "unused", "DATABASE": database}
    env = emulator.environment | {f"TARGET_SNOWFLAKE_{k}": v for k, v in settings.items()}
    types = {"timestamp": "timestamp_ntz"}
    return Warehouse(
        "snowflake", dbt_program, emulator.query, env, prefix=f"{database}.", types=types
    )


def in_bigquery(dbt_program, emulator):
    env = emulator.environment | {"TARGET_BIGQUERY_PROJECT": emulator.project}
    types = {"text": "string", "bigint": "int64", "double precision": "float64", "boolean": "bool"}
    return Warehouse(
        "bigquery", dbt_program, emulator.query, env, emulator.create_dataset(), "", types
    )
