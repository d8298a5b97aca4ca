"""A file's columns, brought to the table's names and types."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.delta.arrays import list_with, map_with, struct_with
from tap_atlassian_datalake.delta.schema import Array, DeltaType, Field, Map, Struct, arrow_type
from tap_atlassian_datalake.errors import TableError

_PARQUET_FIELD_ID = b"PARQUET:field_id"


def find_field(wanted: Field, stored: Iterable[pa.Field]) -> int | None:
    """Say which of a file's fields holds a table's field, if any does."""
    stored = list(stored)
    if wanted.field_id is not None:
        ids = [(field.metadata or {}).get(_PARQUET_FIELD_ID) for field in stored]
        if any(ids):
            own_id = str(wanted.field_id).encode()
            return ids.index(own_id) if own_id in ids else None
    names = [field.name for field in stored]
    if wanted.physical_name in names:
        return names.index(wanted.physical_name)
    # Delta ignores case in names, and writers differ.
    folded = wanted.physical_name.lower()
    return next((index for index, name in enumerate(names) if name.lower() == folded), None)


def conform(array: pa.Array, delta_type: DeltaType, column: str) -> pa.Array:
    """Give the array the table's type, filling absent members with null at any depth."""
    stored, wanted = array.type, arrow_type(delta_type, column)
    if pa.types.is_null(stored):
        return pa.nulls(len(array), wanted)
    match delta_type:
        case Struct(fields) if pa.types.is_struct(stored):
            members = [_member(array, field, column) for field in fields]
            return struct_with(array, [field.name for field in fields], members)
        case Map(key, value) if pa.types.is_map(stored):
            keys, items = conform(array.keys, key, column), conform(array.items, value, column)
            return map_with(array, keys, items)
        case Array(element) if hasattr(stored, "value_field"):
            if not pa.types.is_list(stored):
                array = array.cast(pa.list_(stored.value_field))
            return list_with(array, conform(array.values, element, column))
    return array if stored == wanted else _cast(array, wanted, column)


def _member(array: pa.Array, field: Field, column: str) -> pa.Array:
    index = find_field(field, array.type)
    member = pa.nulls(len(array)) if index is None else array.field(index)
    return conform(member, field.type, column)


def _cast(array: pa.Array, wanted: pa.DataType, column: str) -> pa.Array:
    # Delta keeps microseconds, and text is repaired later. Any other loss is an error.
    options = pc.CastOptions(
        wanted, allow_invalid_utf8=True, allow_time_truncate=pa.types.is_timestamp(wanted)
    )
    try:
        return pc.cast(array, options=options)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        raise TableError(
            f"a file stores `{column}` as {array.type}, which does not fit the table's {wanted}. "
            "Deselect the column, and report it to the share's provider."
        ) from None
