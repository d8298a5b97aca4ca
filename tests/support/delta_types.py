"""Delta types to Arrow types and back, and column mapping."""

import re

import pyarrow as pa

from tap_atlassian_datalake.demo.snapshot import struct_type

COLUMN_ID = "delta.columnMapping.id"
PHYSICAL_NAME = "delta.columnMapping.physicalName"

_PRIMITIVES = {
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
}
_PRIMITIVE_NAMES = {arrow: name for name, arrow in _PRIMITIVES.items()} | {
    pa.large_string(): "string",
    pa.string_view(): "string",
    pa.large_binary(): "binary",
    pa.null(): "string",
}


def to_arrow(delta):
    match delta:
        case {"type": "struct", "fields": fields}:
            return pa.struct([(field["name"], to_arrow(field["type"])) for field in fields])
        case {"type": "array", "elementType": element}:
            return pa.list_(to_arrow(element))
        case {"type": "map", "keyType": key, "valueType": value}:
            return pa.map_(to_arrow(key), to_arrow(value))
    if decimal := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", delta):
        return pa.decimal128(int(decimal[1]), int(decimal[2]))
    return _PRIMITIVES[delta]


def to_delta(arrow):
    """The Delta type of an Arrow type or schema. A Delta type is returned as it is."""
    match arrow:
        case pa.Schema() | pa.StructType():
            return struct_type({field.name: to_delta(field.type) for field in arrow})
        case pa.MapType():
            key, value = to_delta(arrow.key_type), to_delta(arrow.item_type)
            return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
        case pa.ListType() | pa.LargeListType():
            element = to_delta(arrow.value_type)
            return {"type": "array", "elementType": element, "containsNull": True}
        case pa.Decimal128Type():
            return f"decimal({arrow.precision},{arrow.scale})"
        case pa.TimestampType():
            return "timestamp" if arrow.tz else "timestamp_ntz"
    return _PRIMITIVE_NAMES[arrow] if isinstance(arrow, pa.DataType) else arrow


def find_field(struct, name):
    """The field of a Delta struct with this name, in any case, or None."""
    return next((f for f in struct["fields"] if f["name"].lower() == name.lower()), None)


def physical_name(field):
    return field["metadata"].get(PHYSICAL_NAME, field["name"])


def with_column_ids(delta, ids):
    """The same type, with an id from `ids` and a physical name on every field that has none."""
    match delta:
        case {"type": "struct", "fields": fields}:
            return delta | {"fields": [_with_column_id(field, ids) for field in fields]}
        case {"type": "array", "elementType": element}:
            return delta | {"elementType": with_column_ids(element, ids)}
        case {"type": "map", "keyType": key, "valueType": value}:
            key, value = with_column_ids(key, ids), with_column_ids(value, ids)
            return delta | {"keyType": key, "valueType": value}
    return delta


def _with_column_id(field, ids):
    if COLUMN_ID in field["metadata"]:
        return field
    column_id = next(ids)
    metadata = field["metadata"] | {COLUMN_ID: column_id, PHYSICAL_NAME: f"col-{column_id}"}
    return field | {"type": with_column_ids(field["type"], ids), "metadata": metadata}


def to_physical(table, schema):
    """An Arrow table under the physical names and field ids of a mapped Delta schema."""
    fields = [_physical_field(field, schema) for field in table.schema]
    columns = [
        column.combine_chunks().view(field.type)
        for column, field in zip(table.columns, fields, strict=True)
    ]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _physical_field(arrow, struct):
    field = find_field(struct, arrow.name)
    if field is None:
        return arrow
    metadata = {"PARQUET:field_id": str(field["metadata"][COLUMN_ID])}
    arrow_type = _physical_type(arrow.type, field["type"])
    return pa.field(physical_name(field), arrow_type, metadata=metadata)


def _physical_type(arrow, delta):
    match arrow:
        case pa.StructType():
            return pa.struct([_physical_field(field, delta) for field in arrow])
        case pa.MapType():
            key = _physical_type(arrow.key_type, delta["keyType"])
            return pa.map_(key, _physical_type(arrow.item_type, delta["valueType"]))
        case pa.ListType():
            return pa.list_(_physical_type(arrow.value_type, delta["elementType"]))
    return arrow
