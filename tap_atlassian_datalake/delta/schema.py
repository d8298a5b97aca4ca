"""Parses a table's Delta schema, and maps its types to Arrow's."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

import pyarrow as pa

from tap_atlassian_datalake.errors import TableError, quoted
from tap_atlassian_datalake.sharing.protocol import PHYSICAL_NAME, TableHead, comment_text

MAX_TYPE_DEPTH = 32

_FIELD_ID = "delta.columnMapping.id"
_DECIMAL = re.compile(r"decimal\( ?(\d{1,2}) ?, ?(\d{1,2}) ?\)", re.ASCII)
_MAX_PRECISION = 38
_PRIMITIVES = {
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "decimal": pa.decimal128(10, 0),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    # A column that has only ever held nulls.
    "void": pa.string(),
}


@dataclass(frozen=True)
class Primitive:
    """A type that is not nested. `arrow` is None if the tap does not know the type."""

    name: str
    arrow: pa.DataType | None


@dataclass(frozen=True)
class Field:
    """A column, or a member of a struct."""

    name: str
    type: "DeltaType"
    # The field's name in Parquet files. Under column mapping, a rename does not change it.
    physical_name: str
    # Set only where files are matched by id.
    field_id: int | None
    is_partition: bool = False
    # A comment that is edited does not make the column another.
    comment: str | None = dataclasses.field(default=None, compare=False)


@dataclass(frozen=True)
class Struct:
    """A type that has named members."""

    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Array:
    """A list whose elements all have one type."""

    element: "DeltaType"


@dataclass(frozen=True)
class Map:
    """A mapping from keys of one type to values of another."""

    key: "DeltaType"
    value: "DeltaType"


DeltaType = Primitive | Struct | Array | Map


def parse_columns(head: TableHead) -> tuple[Field, ...]:
    """Read the table's columns. An unknown type is kept, so that it can be deselected."""
    root = _parse_type(head.schema, head.column_mapping, 0)
    if not isinstance(root, Struct) or not root.fields:
        raise _malformed("it has no columns")
    partitions = {name.lower() for name in head.partition_columns}
    return tuple(
        replace(field, is_partition=field.name.lower() in partitions) for field in root.fields
    )


def walk(delta_type: DeltaType, path: tuple[Field, ...] = ()) -> Iterator[tuple[Field, ...]]:
    """Yield the path to every field inside a type, parents first."""
    match delta_type:
        case Struct(fields):
            for field in fields:
                yield (*path, field)
                yield from walk(field.type, (*path, field))
        case Array(element):
            yield from walk(element, path)
        case Map(key, value):
            yield from walk(key, path)
            yield from walk(value, path)


def type_name(delta_type: DeltaType) -> str:
    """Spell a type as Spark SQL does, as in `array<struct<id:long>>`."""
    match delta_type:
        case Struct(fields):
            return f"struct<{','.join(f'{f.name}:{type_name(f.type)}' for f in fields)}>"
        case Array(element):
            return f"array<{type_name(element)}>"
        case Map(key, value):
            return f"map<{type_name(key)},{type_name(value)}>"
    return delta_type.name


def holds_map(delta_type: DeltaType) -> bool:
    """Return whether a type is a map, or contains one at any depth."""
    match delta_type:
        case Struct(fields):
            return any(holds_map(field.type) for field in fields)
        case Array(element):
            return holds_map(element)
    return isinstance(delta_type, Map)


def arrow_type(delta_type: DeltaType, column: str) -> pa.DataType:
    """Return the Arrow type for a Delta type. `column` names the column if the type is unknown."""
    match delta_type:
        case Struct(fields):
            return pa.struct([(field.name, arrow_type(field.type, column)) for field in fields])
        case Array(element):
            return pa.list_(arrow_type(element, column))
        case Map(key, value):
            return pa.map_(arrow_type(key, column), arrow_type(value, column))
        case Primitive(name, None):
            raise TableError(
                f"the column `{column}` has the Delta type {quoted(name)}, which the tap does not "
                "know. Deselect the column, or upgrade the tap."
            )
    return delta_type.arrow


def primitive_types() -> Iterator[Primitive]:
    """Yield every primitive type that the tap can read."""
    decimals = (f"decimal({p},{s})" for p in range(1, _MAX_PRECISION + 1) for s in range(p + 1))
    return map(_primitive, (*_PRIMITIVES, *decimals))


def _parse_type(node: Any, mapping: str, depth: int) -> DeltaType:
    if depth > MAX_TYPE_DEPTH:
        raise _malformed(f"its types nest more than {MAX_TYPE_DEPTH} levels deep")
    match node:
        case str():
            return _primitive(node)
        case {"type": "struct", "fields": list(members)}:
            fields = tuple(_parse_field(member, mapping, depth + 1) for member in members)
            if len({field.name.lower() for field in fields}) < len(fields):
                raise _malformed("two fields have one name")
            return Struct(fields)
        case {"type": "array", "elementType": element}:
            return Array(_parse_type(element, mapping, depth + 1))
        case {"type": "map", "keyType": key, "valueType": value}:
            return Map(_parse_type(key, mapping, depth + 1), _parse_type(value, mapping, depth + 1))
        case {"type": str(name)} if name not in {"struct", "array", "map"}:
            return Primitive(name, None)
    raise _malformed(f"{quoted(node)} is not a type")


def _parse_field(node: Any, mapping: str, depth: int) -> Field:
    if not (isinstance(node, dict) and _is_name(node.get("name")) and "type" in node):
        raise _malformed(f"{quoted(node)} is not a field")
    metadata = node["metadata"] if isinstance(node.get("metadata"), dict) else {}
    physical_name = node["name"] if mapping == "none" else metadata.get(PHYSICAL_NAME, node["name"])
    field_id = metadata.get(_FIELD_ID) if mapping == "id" else None
    if not _is_name(physical_name) or not isinstance(field_id, int | None):
        raise _malformed(f"the column mapping of {quoted(node['name'])} is not valid")
    kind, comment = _parse_type(node["type"], mapping, depth), comment_text(metadata.get("comment"))
    return Field(node["name"], kind, physical_name, field_id, comment=comment)


def _is_name(name: Any) -> TypeGuard[str]:
    # Arrow can hold neither NUL nor half a surrogate pair in a name.
    return isinstance(name, str) and not re.search("[\0\ud800-\udfff]", name)


def _primitive(name: str) -> Primitive:
    if match := _DECIMAL.fullmatch(name):
        precision, scale = map(int, match.groups())
        if precision > 0 and scale <= precision <= _MAX_PRECISION:
            return Primitive(name, pa.decimal128(precision, scale))
    return Primitive(name, _PRIMITIVES.get(name))


def _malformed(problem: str) -> TableError:
    return TableError(
        f"the table's schema cannot be read: {problem}. "
        "Deselect the stream, and report it to the share's provider."
    )
