"""The copy's tables as the project sees them: their columns, with real types and safe names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tap_atlassian_datalake import atlassian
from tap_atlassian_datalake.analytics.dbt.text import safe_names
from tap_atlassian_datalake.sync.spec import DELETED_AT, table_name

_MAX_COLUMN_NAME = 63
# PostgreSQL's 63 bytes, less our prefix `snap_` and dbt's suffix `__dbt_backup`.
_MAX_MODEL_NAME = 46
_FORMATS = {"date": "date", "date-time": "timestamp"}
_TYPES = {"string": "text", "number": "double precision", "integer": "bigint", "boolean": "boolean"}


@dataclass(frozen=True)
class CopiedStream:
    """What one stream sends under one alias, after selection and stream maps."""

    stream: str
    alias: str
    schema: Mapping[str, Any]
    key: tuple[str, ...]
    tombstone_flag: str | None = None
    # The share's comment on the table, and its comments on the columns, by column.
    comment: str | None = None
    column_comments: Mapping[str, str] = field(default_factory=dict)

    @property
    def table(self) -> str:
        """The table's name."""
        return table_name(self.alias)


@dataclass(frozen=True)
class Column:
    """A column, with its name in the copy and in the staging model."""

    name: str
    safe_name: str
    # A type as PostgreSQL names it, or `json` or `array`.
    type: str
    comment: str | None

    @property
    def is_bookkeeping(self) -> bool:
        """Whether it tells how Atlassian stored the row, rather than what the row says."""
        name = self.name.lower()
        return name in atlassian.BOOKKEEPING_COLUMNS or name.startswith(atlassian.ENVELOPE_PREFIX)


@dataclass(frozen=True)
class Table:
    """A table of the copy, less its `_sdc_` columns."""

    stream: str
    alias: str
    name: str
    safe_name: str
    columns: Mapping[str, Column]
    key: tuple[str, ...]
    tombstone_flag: str | None
    has_deletes: bool
    comment: str | None

    @property
    def staging_model(self) -> str:
        """The name of the model with its live rows."""
        return f"stg_{self.safe_name}"

    def column_named(self, lower_case_name: str) -> Column | None:
        """Find a column, whatever the case of its name."""
        return next((c for c in self.columns.values() if c.name.lower() == lower_case_name), None)


def describe_tables(streams: Sequence[CopiedStream]) -> dict[str, Table]:
    """Give each stream's table, by its name in the copy."""
    names = safe_names([stream.table for stream in streams], _MAX_MODEL_NAME)
    return {stream.table: _table(stream, names[stream.table]) for stream in streams}


def _table(stream: CopiedStream, safe_name: str) -> Table:
    schemas = {
        name: schema
        for name, schema in stream.schema["properties"].items()
        if name in stream.key or not name.startswith("_sdc_")
    }
    names = safe_names(schemas, _MAX_COLUMN_NAME)
    columns = {
        name: Column(name, names[name], _sql_type(schema), stream.column_comments.get(name))
        for name, schema in schemas.items()
    }
    has_deletes = DELETED_AT in stream.schema["properties"]
    return Table(
        stream.stream,
        stream.alias,
        stream.table,
        safe_name,
        columns,
        stream.key,
        stream.tombstone_flag,
        has_deletes,
        stream.comment,
    )


def _sql_type(schema: Mapping[str, Any]) -> str:
    types = schema.get("type", ())
    if "object" in types or "array" in types:
        return "array" if "items" in schema else "json"
    if schema.get("format") == "x-singer.decimal":
        return f"numeric({schema['precision']:d}, {schema['scale']:d})"
    plain = next((sql for json_type, sql in _TYPES.items() if json_type in types), "text")
    return _FORMATS.get(schema.get("format", ""), plain)
