"""What a value should look like in a record, worked out in plain Python without the tap."""

import json
import math
from datetime import date, datetime, timezone
from decimal import Context, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.delta_types import physical_name, to_arrow


def json_value(value, delta):
    """The JSON form of a Python value of this Delta type. A row is a value of the schema."""
    if value is None:
        return None
    match delta:
        case {"type": "struct", "fields": fields}:
            return {f["name"]: json_value(field_value(value, f), f["type"]) for f in fields}
        case {"type": "array", "elementType": element}:
            return [json_value(item, element) for item in value]
        case {"type": "map", "keyType": key, "valueType": item}:
            pairs = value.items() if isinstance(value, dict) else value
            return {_map_key(json_value(k, key)): json_value(v, item) for k, v in pairs}
    if delta.startswith("decimal"):
        step = Decimal(1).scaleb(-to_arrow(delta).scale)
        return format(Decimal(value).quantize(step, context=Context(prec=38)), "f")
    return _PRIMITIVES[delta](value) if delta in _PRIMITIVES else value


def field_value(struct, field):
    """A field's value in a dict that may spell its name in another case, or lack it."""
    if field["name"] in struct:
        return struct[field["name"]]
    names = {field["name"].lower(), physical_name(field).lower()}
    return next((value for name, value in struct.items() if name.lower() in names), None)


def read_parquet(source):
    """A Parquet file, from its bytes or path, with INT96 dates read right."""
    source = pa.BufferReader(source) if isinstance(source, bytes) else source
    with pq.ParquetFile(source, coerce_int96_timestamp_unit="us") as file:
        return file.read(use_threads=False)


def python_rows(table):
    """The rows of an Arrow table, even if its strings are not UTF-8."""
    try:
        return table.to_pylist()
    except UnicodeDecodeError:
        return [_python_value(row) for row in table.to_struct_array()]


def partition_text(value):
    """A Python value as Delta writes it among a file's partition values."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return _utc(value).replace(tzinfo=None).isoformat(" ", "microseconds")
    return value if value is None else str(value)


def partition_value(text, delta):
    """The reverse of `partition_text`."""
    if not text:
        return None
    if delta.startswith("timestamp"):
        return pa.scalar(text.removesuffix("Z")).cast(pa.timestamp("us")).as_py()
    return pa.scalar(text).cast(to_arrow(delta)).as_py()


def _python_value(scalar):
    if not scalar.is_valid:
        return None
    match scalar:
        case pa.StringScalar():
            return scalar.as_buffer().to_pybytes().decode(errors="replace")
        case pa.StructScalar():
            return {name: _python_value(scalar[name]) for name in scalar}
        case pa.MapScalar():
            return [(_python_value(pair[0]), _python_value(pair[1])) for pair in scalar.values]
        case pa.ListScalar():
            return [_python_value(item) for item in scalar.values]
    return scalar.as_py()


def _map_key(key):
    return key if isinstance(key, str) else json.dumps(key, separators=(",", ":"))


def _utc(moment):
    # INT96 values and partition values have no zone, and mean UTC.
    return moment.astimezone(timezone.utc) if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


def _finite(value):
    return float(value) if math.isfinite(value) else None


_PRIMITIVES = {
    "float": lambda value: _finite(float(str(np.float32(value)))),
    "double": _finite,
    "string": lambda value: value.replace("\0", "\ufffd"),
    "binary": bytes.hex,
    "date": date.isoformat,
    "timestamp": lambda value: _utc(value).isoformat(timespec="microseconds"),
    "timestamp_ntz": lambda value: value.isoformat(timespec="microseconds"),
}
