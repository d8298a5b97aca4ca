"""Adds the columns that no map gives: the flag of a delete, and nulls that erase old values.

They are added last, so that no fingerprint depends on them, and gaining one sends no row again.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.singer.json_schema import JsonSchema
from tap_atlassian_datalake.sync.bookmark import Bookmark
from tap_atlassian_datalake.sync.spec import DELETED_AT, MappedStream, tombstone_flag

FLAG_SCHEMA = {"type": ["boolean", "null"]}
# By the names that `sync/columns.py` gives to types. Nulls of any other type travel as text.
_ARROW_TYPES = {
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "date": pa.date32(),
    "date-time": pa.timestamp("us", "UTC"),
}


@dataclass(frozen=True)
class AddedColumns:
    """The columns that are added to one alias's rows."""

    flag: str | None
    # The JSON Schema of each column that is being erased.
    erased: Mapping[str, JsonSchema]

    @classmethod
    def of(cls, stream: MappedStream, start: Bookmark, *, has_deletes: bool) -> "AddedColumns":
        """Find the columns that a read which starts from this bookmark adds."""
        erasing = {name for alias, name in start.erasing if alias == stream.alias}
        types = {old.name: old.type for old in start.columns if old.alias == stream.alias}
        # A member goes with its column, which is sent whole.
        objects = tuple(f"{name}." for name, kind in types.items() if kind.startswith("object"))
        columns = [name for name in sorted(erasing) if not name.startswith(objects)]
        erased = {name: _schema(name, types) for name in columns}
        return cls(tombstone_flag(stream) if has_deletes else None, erased)

    def schema(self, schema: JsonSchema) -> JsonSchema:
        """Add the columns to a SCHEMA."""
        properties = {**schema["properties"], **self.erased}
        if self.flag:
            properties.setdefault(self.flag, FLAG_SCHEMA)
        return {**schema, "properties": properties}

    def rows(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Add the columns to some rows."""
        for name, schema in self.erased.items():
            batch = batch.append_column(name, pa.nulls(batch.num_rows, _arrow_type(schema)))
        if self.flag is None:
            return batch
        if self.flag not in batch.schema.names:
            batch = batch.append_column(self.flag, pa.nulls(batch.num_rows, pa.bool_()))
        if batch[DELETED_AT].null_count == batch.num_rows:
            return batch
        flags, is_deleted = batch[self.flag], batch[DELETED_AT].is_valid()
        if flags.type == pa.json_():
            texts = pc.if_else(is_deleted, pa.repeat("true", len(flags)), flags.storage)
            flags = pa.ExtensionArray.from_storage(pa.json_(), texts)
        else:
            flags = pc.if_else(is_deleted, True, flags)  # noqa: FBT003
        return batch.set_column(batch.schema.get_field_index(self.flag), self.flag, flags)


def _schema(name: str, types: Mapping[str, str], kind: str | None = None) -> JsonSchema:
    """Write the JSON Schema of a column again, from the name of its type that state has kept."""
    kind, _, inner = (kind or types[name]).partition(" of ")
    if decimal := re.fullmatch(r"decimal\((\d+),(\d+)\)", kind):
        digits = {"precision": int(decimal[1]), "scale": int(decimal[2])}
        return {"type": ["string", "null"], "format": "x-singer.decimal", **digits}
    if kind in {"date", "date-time"}:
        return {"type": ["string", "null"], "format": kind}
    if kind == "base16":
        return {"type": ["string", "null"], "contentEncoding": kind}
    schema: JsonSchema = {"type": [*kind.split(" or "), "null"]}
    if inner:
        schema["items" if kind == "array" else "additionalProperties"] = _schema(name, types, inner)
    elif kind == "object":
        members = (path.removeprefix(f"{name}.") for path in types if path.startswith(f"{name}."))
        schema["properties"] = {m: _schema(f"{name}.{m}", types) for m in members if "." not in m}
    return schema


def _arrow_type(schema: JsonSchema) -> pa.DataType:
    kind = schema.get("format") or schema["type"][0]
    return _ARROW_TYPES.get(kind, pa.string())
