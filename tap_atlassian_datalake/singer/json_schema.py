"""Delta types as JSON Schema."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tap_atlassian_datalake.delta.schema import Array, DeltaType, Field, Map, Primitive, Struct
from tap_atlassian_datalake.sync.spec import DELETED_AT

JsonSchema = dict[str, Any]

_PLAIN_KINDS = (
    (pa.types.is_boolean, {"type": "boolean"}),
    # No bounds: a target would pick a narrow column and never widen it.
    (pa.types.is_integer, {"type": "integer"}),
    (pa.types.is_floating, {"type": "number"}),
    (pa.types.is_binary, {"type": "string", "contentEncoding": "base16"}),
    (pa.types.is_date, {"type": "string", "format": "date"}),
    (pa.types.is_timestamp, {"type": "string", "format": "date-time"}),
)
# For any other `items`, target-postgres makes an array of jsonb or loses precision.
_TYPED_ITEMS = ({"type": "string"}, {"type": "integer"}, {"type": "boolean"})


@dataclass(frozen=True, kw_only=True)
class SizedField(Field):
    """A text column to which the catalog gives a `maxLength`, by which a target sizes it."""

    max_length: int


def stream_schema(columns: Sequence[Field], key: Sequence[str]) -> JsonSchema:
    """Describe a stream's records.

    Every column outside the key is nullable, because a tombstone holds only the key.
    """
    properties = {}
    for field in columns:
        properties[field.name] = _value_schema(field.type, nullable=field.name not in key)
        if isinstance(field, SizedField):
            properties[field.name]["maxLength"] = field.max_length
    properties[DELETED_AT] = {"type": ["string", "null"], "format": "date-time"}
    return {"type": "object", "properties": properties}


def with_comments(schema: JsonSchema, fields: Sequence[Field], comment: str | None) -> JsonSchema:
    """Add the comments of a table or struct, and of its fields, as descriptions."""
    properties = dict(schema.get("properties", {}))
    for field in fields:
        members = field.type.fields if isinstance(field.type, Struct) else ()
        properties[field.name] = with_comments(properties[field.name], members, field.comment)
    described = {"description": comment, **schema} if comment else schema
    return {**described, "properties": properties} if fields else described


def nullable_outside(key: Sequence[str], schema: JsonSchema) -> JsonSchema:
    """Make every column outside this key nullable.

    The ledger's tombstones hold only the target's key, which a stream map may have changed.
    """
    properties = dict(schema["properties"])
    for name, column in properties.items():
        if name not in key and "null" not in column["type"]:
            kinds = [column["type"]] if isinstance(column["type"], str) else column["type"]
            properties[name] = {**column, "type": [*kinds, "null"]}
    return {**schema, "properties": properties}


def json_types(schema: JsonSchema) -> set[str]:
    """Give the types that a schema allows, other than null."""
    types = schema.get("type") or ()
    return ({types} if isinstance(types, str) else set(types)) - {"null"}


def _value_schema(delta_type: DeltaType, *, nullable: bool = True) -> JsonSchema:
    schema = _non_null_schema(delta_type)
    return {**schema, "type": [schema["type"], "null"] if nullable else [schema["type"]]}


def _non_null_schema(delta_type: DeltaType) -> JsonSchema:
    match delta_type:
        case Struct(fields):
            return {"type": "object", "properties": {f.name: _value_schema(f.type) for f in fields}}
        case Map(_, value):
            return {"type": "object", "additionalProperties": _value_schema(value)}
        case Array(element):
            is_typed = _non_null_schema(element) in _TYPED_ITEMS
            return {"type": "array", **({"items": _value_schema(element)} if is_typed else {})}
        case Primitive(name, None):
            return {"type": "string", "description": f"Unsupported Delta type {name}: deselect it."}
    kind = delta_type.arrow
    if kind is not None and pa.types.is_decimal(kind):
        digits = {"precision": kind.precision, "scale": kind.scale}
        return {"type": "string", "format": "x-singer.decimal", **digits}
    return next((schema for matches, schema in _PLAIN_KINDS if matches(kind)), {"type": "string"})
