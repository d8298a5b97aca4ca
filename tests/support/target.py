"""A model of target-postgres, and of the Meltano run that keeps its state.

target = Target(hard_delete=True)
target.load(run_tap_inline(config, state=target.state))
assert target.live_rows("things") == table.live_rows()
"""

import gzip
import json
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pyarrow as pa

from tap_atlassian_datalake.demo.envelope import TOMBSTONE, VERSION
from tests.support import values
from tests.support.delta_types import to_delta
from tests.support.messages import ProtocolError, parse_lines
from tests.support.rows import in_order

DELETED_AT = "_sdc_deleted_at"
TABLE_VERSION = "_sdc_table_version"
DEACTIVATED = "deactivated"
"""Stands in `_sdc_deleted_at` for the time at which an activation flagged the row."""


def _older_or_none(row_version, activated):
    return row_version is None or row_version < activated


@dataclass
class _Table:
    key: list
    columns: dict = field(default_factory=dict)
    rows: dict = field(default_factory=dict)


class Target:
    """Keeps tables and `state` from one load to the next. Raises `ProtocolError` on a breach."""

    def __init__(
        self,
        *,
        hard_delete=False,
        honours_activation=True,
        keeps_order=True,
        removes=_older_or_none,
    ):
        """Like target-duckdb, one that ignores activation removes a row when it is marked.

        Without `keeps_order`, the first of a key's rows in a load wins. `removes` says which
        rows an activation removes.
        """
        self.keeps_order, self.removes = keeps_order, removes
        self.honours_activation = honours_activation
        self.hard_delete = hard_delete
        self.state = None
        self._tables = {}
        self._loaded_keys = set()

    def load(self, output, *, merge_state=False, keep_state=True):
        """Load one run: its result, its standard output, or a list of its messages.

        `merge_state` saves state as `meltano run --full-refresh` does. Without `keep_state` the
        rows are committed and the state is lost, as when a target dies at the end.
        """
        output = getattr(output, "stdout", output)
        schemas, state = {}, None
        self._loaded_keys = set()
        for message in parse_lines(output) if isinstance(output, str) else output:
            if message["type"] == "STATE":
                state = message["value"]
            elif message["type"] == "SCHEMA":
                self._declare(message, schemas)
            elif message["stream"] in schemas:
                self._apply(message, schemas[message["stream"]])
            else:
                raise ProtocolError(f"{message['type']} for {message['stream']} before its SCHEMA")
        for table in (
            self._tables.values() if self.hard_delete and not self.honours_activation else ()
        ):
            table.rows = {key: row for key, row in table.rows.items() if row[DELETED_AT] is None}
        if state is not None and keep_state:
            self.state = deep_merge(self.state or {}, state) if merge_state else state

    def rows(self, stream):
        """Every stored row, flagged ones too, with `_sdc_deleted_at` and `_sdc_table_version`."""
        table = self._tables.get(stream, _Table([]))
        return in_order(dict.fromkeys(table.columns) | row for row in table.rows.values())

    def live_rows(self, stream):
        """The rows not marked deleted, without added columns, ordered as `Table.live_rows`."""
        return in_order(
            {name: value for name, value in row.items() if not _is_added(name, row)}
            for row in self.rows(stream)
            if row[DELETED_AT] is None
        )

    def columns(self, stream):
        """The JSON Schema of each of a table's columns. A missing table has none."""
        return self._tables.get(stream, _Table([])).columns

    def stored_rows(self, stream):
        """The table's own rows by key, for a test to damage."""
        return self._tables.get(stream, _Table([])).rows

    def drop(self, stream):
        self._tables.pop(stream, None)

    def _declare(self, message, schemas):
        stream, properties = message["stream"], message["schema"]["properties"]
        key = list(message.get("key_properties") or ())
        if schemas.setdefault(stream, properties) != properties:
            raise ProtocolError(f"the SCHEMA of {stream} changed during the run")
        table = self._tables.setdefault(stream, _Table(key))
        if table.key != key:
            raise ProtocolError(f"the key of {stream} changed, and its table was not dropped")
        table.columns |= properties

    def _apply(self, message, properties):
        table = self._tables[message["stream"]]
        if message["type"] == "RECORD":
            record = message["record"] | {TABLE_VERSION: message.get("version")}
            self._load_row(table, properties, record)
        elif message["type"] == "BATCH":
            for url in message["manifest"]:
                for record in read_batch_file(url, message["encoding"]):
                    self._load_row(table, properties, record)
        elif message["type"] == "ACTIVATE_VERSION":
            if self.honours_activation:
                self._activate(table, message["version"])
        else:
            raise ProtocolError(f"unknown message type {message['type']}")

    def _load_row(self, table, properties, record):
        key = (id(table), *(record.get(name) for name in table.key))
        if self.keeps_order or key not in self._loaded_keys:
            _upsert(table, properties, record)
        if not self.keeps_order:
            self._loaded_keys.add(key)

    def _activate(self, table, version):
        for key, row in list(table.rows.items()):
            if not self.removes(row[TABLE_VERSION], version):
                continue
            if self.hard_delete:
                del table.rows[key]
            else:
                row[DELETED_AT] = row[DELETED_AT] or DEACTIVATED


def _is_added(name, row):
    """Whether a column is the tap's or the target's, and not the share's."""
    is_taps_flag = name == TOMBSTONE and row[name] is None and VERSION not in row
    return name.startswith("_sdc_") or is_taps_flag


def deep_merge(old, new):
    """Merge as Meltano merges state: dicts key by key, and anything else replaced."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {name: deep_merge(old.get(name), value) for name, value in new.items()}


def rows_of(messages, stream):
    rows = []
    for message in messages:
        if message.get("stream") == stream and message["type"] == "RECORD":
            rows.append(message["record"])
        elif message.get("stream") == stream and message["type"] == "BATCH":
            for url in message["manifest"]:
                rows += read_batch_file(url, message["encoding"])
    return rows


def read_batch_file(url, encoding):
    """The JSON rows of a local BATCH file, which must be encoded as its message declares."""
    content = Path(url2pathname(urlsplit(url).path)).read_bytes()
    if encoding["format"] == "arrow":
        table = pa.ipc.open_file(content).read_all()
        columns = {name: _json_values(table[name]) for name in table.column_names}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if encoding["format"] == "parquet":
        table = values.read_parquet(content)
        schema = to_delta(table.schema)
        return [values.json_value(row, schema) for row in table.to_pylist()]
    if encoding.get("compression") == "gzip":
        content = gzip.decompress(content)
    return parse_lines(content.decode())


def _json_values(column):
    if column.type == pa.json_():
        return [text and json.loads(text) for text in column.to_pylist()]
    return [values.json_value(value, to_delta(column.type)) for value in column.to_pylist()]


def _upsert(table, properties, record):
    # An upsert sets every column of the SCHEMA, and drops any field that the SCHEMA lacks.
    row = {name: record.get(name) for name in (*properties, DELETED_AT, TABLE_VERSION)}
    for name in table.key:
        if row.get(name) is None:
            raise ProtocolError(f"null in the key column {name}: {record}")
    for name, column in properties.items():
        if row[name] is None and "null" not in column.get("type", "null"):
            raise ProtocolError(f"null in {name}, which is not nullable: {record}")
    if _holds_nul(row):
        raise ProtocolError(f"PostgreSQL cannot store a NUL: {record}")
    key = tuple(row[name] for name in table.key) or object()
    table.rows[key] = table.rows.get(key, {}) | row


def _holds_nul(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return any(map(_holds_nul, value))
    return isinstance(value, str) and "\0" in value
