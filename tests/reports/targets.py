"""Databases loaded by the real targets that meltano.yml pins, with deletes marked and kept."""

import json

import duckdb

from tests.e2e.packages import install, run
from tests.e2e.project import declared_plugin, project_file

SCHEMA = "atlassian"


def install_target(name, folder):
    return install(folder, *declared_plugin(project_file(), name)["pip_url"].split()) / name


class _Copy:
    def __init__(self, program, folder, settings):
        self._program, self._folder = program, folder
        config = {"default_target_schema": SCHEMA, **settings}
        (folder / "target.json").write_text(json.dumps(config))

    def load(self, tap_run):
        messages = self._folder / "messages.jsonl"
        messages.write_text(tap_run.ok().stdout)
        with messages.open() as stdin:
            command = (self._program, "--config", "target.json")
            run(*command, cwd=self._folder, stdin=stdin, env={"PGTZ": "UTC"}).ok()


class Postgres(_Copy):
    def __init__(self, program, folder, database):
        super().__init__(program, folder, database.settings)
        self._database = database

    def query(self, sql):
        with self._database.connect() as connection:
            connection.execute(f"SET search_path = {SCHEMA}")
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []


class DuckDB(_Copy):
    def __init__(self, program, folder):
        self._path = str(folder / "copy.duckdb")
        super().__init__(program, folder, {"path": self._path, "add_metadata_columns": True})

    def query(self, sql):
        with duckdb.connect(self._path) as connection:
            connection.execute(f"SET search_path = {SCHEMA}")
            cursor = connection.execute(sql)
            names = [column[0] for column in cursor.description or ()]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
