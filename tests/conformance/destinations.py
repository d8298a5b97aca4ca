"""Where each loader puts its rows, and how the story reads them back and makes a load fail."""

import contextlib
import io
import json
import shlex
import subprocess
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import requests

from tests.conformance.pipeline import BREAK_INPUT
from tests.support.messages import parse_lines


class Destination:
    """`settings` are the loader's, as Meltano resolved them."""

    can_verify = False
    """Whether the tap's `--verify` can read this copy."""
    appends = False
    """Whether the loader is known only to add rows, whatever the tap has been told."""
    overwrites = False
    """Whether the loader is known to replace each table, whatever the tap has been told."""

    def __init__(self, settings, server=None):
        self.settings = settings
        self.server = server

    def rows(self, table):
        """Every stored row, marked ones too, as dicts with lower-case keys, oldest first."""
        raise NotImplementedError

    def drop(self, table):
        """Drop a table, and tell whether that was possible."""
        raise NotImplementedError

    def purge_marked_rows(self, table):
        """Remove marked rows as the guide tells users to, where that takes only a statement."""

    @contextlib.contextmanager
    def refusing_writes(self, table):
        """Make loads of a table fail, and yield the variables that the run needs for that.

        Where the destination cannot be made to refuse, the loader's input is cut short.
        """
        yield {BREAK_INPUT: "1"}


class _Sql(Destination):
    schema_setting = "default_target_schema"

    def rows(self, table):
        rows = self._query(f"SELECT * FROM {self._qualified(table)}")
        return [{name.lower(): value for name, value in row.items()} for row in rows]

    def drop(self, table):
        self._query(f"DROP TABLE {self._qualified(table)}")
        return True

    def purge_marked_rows(self, table):
        self._query(f"DELETE FROM {self._qualified(table)} WHERE _sdc_deleted_at IS NOT NULL")

    def _qualified(self, table):
        return f"{self.settings[self.schema_setting]}.{table}"

    def _query(self, statement):
        return self.server.query(statement)


class _Constrained(_Sql):
    """A database in which a constraint refuses new rows."""

    constraint = "CHECK (false)"

    @contextlib.contextmanager
    def refusing_writes(self, table):
        alter = f"ALTER TABLE {self._qualified(table)}"
        self._query(f"{alter} ADD CONSTRAINT refuse {self.constraint}")
        yield {}
        self._query(f"{alter} DROP CONSTRAINT refuse")


class _Emulated(_Sql):
    can_verify = True

    @contextlib.contextmanager
    def refusing_writes(self, table):
        yield {"EMULATOR_REFUSES_LOADS": "1"}


class Postgres(_Constrained):
    can_verify = True
    constraint = "CHECK (false) NOT VALID"


class PipelinewisePostgres(Postgres):
    can_verify = False


class SingerPostgres(PipelinewisePostgres):
    schema_setting = "postgres_schema"


class DuckDB(_Sql):
    can_verify = True

    def _query(self, statement):
        with duckdb.connect(self.settings["path"]) as database:
            result = database.sql(statement)
            return result.to_arrow_table().to_pylist() if result is not None else []


class Snowflake(_Emulated):
    def _qualified(self, table):
        return f"{self.settings['database']}.{super()._qualified(table)}"


class BigQuery(_Emulated):
    schema_setting = "dataset"

    def _qualified(self, table):
        return f"`{self.settings['project']}.{super()._qualified(table)}`"


class MySQL(_Sql):
    @contextlib.contextmanager
    def refusing_writes(self, table):
        trigger = f"{self._qualified(table)}_refuses"
        self._query(
            f"CREATE TRIGGER {trigger} BEFORE UPDATE ON {self._qualified(table)} "
            "FOR EACH ROW SIGNAL SQLSTATE '45000'"
        )
        yield {}
        self._query(f"DROP TRIGGER {trigger}")


class ClickHouse(_Constrained):
    schema_setting = "database"

    def rows(self, table):
        return self._query(f"SELECT * FROM {self._qualified(table)} FINAL")

    def purge_marked_rows(self, table):
        self._query(f"OPTIMIZE TABLE {self._qualified(table)} FINAL")
        super().purge_marked_rows(table)

    def _query(self, statement):
        address = f"http://127.0.0.1:{self.settings['port']}/?default_format=JSONEachRow"
        reply = requests.post(address, statement, timeout=60)
        assert reply.ok, reply.text
        return [json.loads(line) for line in reply.content.splitlines()]


class Parquet(Destination):
    can_verify = True

    def rows(self, table):
        # File by file, since a later file may have more columns.
        rows = [row for file in self._files(table) for row in pq.read_table(file).to_pylist()]
        return sorted(rows, key=lambda row: row["_sdc_extracted_at"])

    def drop(self, table):
        for file in self._files(table):
            file.unlink()
        return True

    def _files(self, table):
        return list(Path(self.settings["destination_path"], table).glob("*.parquet"))


class _Files(Destination):
    """A file for each table."""

    def drop(self, table):
        self._file(table).unlink()
        return True


class Csv(_Files):
    overwrites = True

    def rows(self, table):
        return _parse_csv(self._file(table).read_bytes().decode())

    def _file(self, table):
        return Path(self.settings["output_path"], f"{table}.csv")


class Jsonl(_Files):
    appends = True

    def rows(self, table):
        return parse_lines(self._file(table).read_text(encoding="utf-8"))

    def _file(self, table):
        return Path(self.settings["destination_path"], f"{table}.jsonl")


class Commands(Destination):
    """A destination that a user reaches by shell commands, in which `{table}` is replaced."""

    def __init__(self, rows_command, drop_command, *, can_verify):
        self._rows_command = rows_command
        self._drop_command = drop_command
        self.can_verify = can_verify

    def rows(self, table):
        text = self._run(self._rows_command, table)
        if text.startswith("{"):
            rows = [json.loads(line) for line in text.split("\n") if line.strip()]
        else:
            rows = _parse_csv(text)
        return [{name.lower(): value for name, value in row.items()} for row in rows]

    def drop(self, table):
        if self._drop_command:
            self._run(self._drop_command, table)
        return bool(self._drop_command)

    @staticmethod
    def _run(template, table):
        command = template.replace("{table}", shlex.quote(table))
        finished = subprocess.run(command, shell=True, capture_output=True, check=False)
        assert finished.returncode == 0, f"the command failed: {finished.stderr.decode()}"
        return finished.stdout.decode()


def _parse_csv(text):
    """Every field is read as text, and one that is empty and has no quotes as null."""
    names = text.partition("\n")[0].strip().replace('"', "").split(",")
    as_text = pa.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    parsing = pa.csv.ParseOptions(newlines_in_values=True)
    rows = pa.csv.read_csv(
        io.BytesIO(text.encode()), parse_options=parsing, convert_options=as_text
    )
    return rows.to_pylist()
