"""Pipelines into Snowflake's and BigQuery's emulators, and into a folder of Parquet files."""

import json
import uuid
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from singer_sdk.helpers._flattening import flatten_record, flatten_schema

from tests.e2e.packages import run
from tests.reports.running import tap
from tests.support.messages import parse_lines

FLATTEN_LEVELS = 100
ARROW_TYPES = {"boolean": pa.bool_(), "integer": pa.int64(), "number": pa.float64()}


class ProcessPipeline:
    """The installed tap and a real loader, each as a process with these variables."""

    def __init__(self, share, folder, programs, loader_settings, environment, **settings):
        self.share, self._folder, self.environment = share, folder, environment
        self._tap, self._loader = programs
        (folder / "loader.json").write_text(json.dumps(loader_settings))
        self.settings = {
            "ledger_path": str(folder / "ledger"),
            "emit_activate_version_messages": False,
            **settings,
        }
        self._state = {}

    def tap(self, *flags, env=None, **settings):
        config = self.share.config(**self.settings | settings)
        (self._folder / "tap.json").write_text(json.dumps(config))
        (self._folder / "state.json").write_text(json.dumps(self._state))
        command = (self._tap, "--config=tap.json", "--state=state.json", *flags)
        return run(*command, cwd=self._folder, env=self.environment | (env or {}))

    def verify(self, *flags, **inputs):
        return self.tap("--verify", "--json", *flags, **inputs)

    def run(self, **settings):
        sent = self.tap(**settings).ok()
        messages = self._folder / "messages.jsonl"
        messages.write_text(sent.stdout, encoding="utf-8")
        with messages.open() as stdin:
            command = (self._loader, "--config=loader.json")
            loaded = run(*command, cwd=self._folder, stdin=stdin, env=self.environment).ok()
        self._state = parse_lines(loaded.stdout)[-1]
        return sent


class ModelParquetPipeline:
    """The tap in this process, and a model of Automattic's target-parquet, which PyPI lacks."""

    def __init__(self, share, folder):
        self.share, self.folder = share, folder / "it's [the] copy"
        self.folder.mkdir()
        self.settings = {
            "copy_url": f"parquet:///{self.folder}",
            "ledger_path": str(folder / "ledger"),
            "target_load_method": "append-only",
            "emit_activate_version_messages": False,
        }
        self.catalog = self._state = None

    def tap(self, *flags, **settings):
        settings = self.settings | settings
        return tap(self.share, *flags, state=self._state, catalog=self.catalog, **settings)

    def verify(self, *flags, **settings):
        return self.tap("--verify", "--json", *flags, **settings)

    def run(self, **settings):
        self.share.clock.advance(minutes=1)
        sent = self.tap(**settings).ok()
        for schema in sent.of_type("SCHEMA"):
            if messages := sent.of_type("RECORD", schema["stream"]):
                _write_file(self.folder / schema["stream"], schema["schema"], messages)
        self._state = sent.state
        return sent


def _write_file(folder: Path, schema, messages):
    """Flatten objects, and store as text whatever is not a number or a boolean."""
    flat = flatten_schema(schema, max_level=FLATTEN_LEVELS)
    rows = [flatten_record(message["record"], flat, FLATTEN_LEVELS) for message in messages]
    columns = {"_sdc_extracted_at": [message["time_extracted"] for message in messages]}
    for name, column in flat["properties"].items():
        values = [row.get(name) for row in rows]
        if column.get("format") == "date-time":
            values = [value and datetime.fromisoformat(value) for value in values]
        kind = next((ARROW_TYPES[t] for t in column["type"] if t in ARROW_TYPES), pa.string())
        columns[name] = pa.array(values).cast(kind)
    folder.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), folder / f"{uuid.uuid4().hex}.parquet")
