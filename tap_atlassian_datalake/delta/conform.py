"""Converts the columns that a file stores to the names and types of the table's schema."""

from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.delta.arrays import list_with, map_with, struct_with
from tap_atlassian_datalake.delta.rebase import Rebase
from tap_atlassian_datalake.delta.schema import (
    Array,
    DeltaType,
    Field,
    Map,
    Primitive,
    Struct,
    arrow_type,
)
from tap_atlassian_datalake.errors import TableError

_PARQUET_FIELD_ID = b"PARQUET:field_id"
_BYTES = (
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_string_view,
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)
# For each type in a table, the types that a file may store it as: Arrow's equivalent types, and
# those that Delta can widen to it. Arrow alone would allow lossy casts, such as 2 to true.
_STORED_AS = (
    (pa.types.is_string, _BYTES),
    (pa.types.is_binary, _BYTES),
    (pa.types.is_integer, (pa.types.is_integer,)),
    (pa.types.is_float64, (pa.types.is_floating, pa.types.is_integer)),
    (pa.types.is_decimal, (pa.types.is_decimal, pa.types.is_integer)),
    (pa.types.is_date, (pa.types.is_date,)),
    (pa.types.is_timestamp, (pa.types.is_timestamp, pa.types.is_date)),
)
_WIDEST_INTEGER = pa.decimal128(20, 0)
# A placeholder type for `needed_leaves`, which selects every Parquet column inside a field.
_ALL_LEAVES = Primitive("whole", None)


def find_field(wanted: Field, stored: Iterable[pa.Field]) -> int | None:
    """Return the index of the file's field that holds a table's field, or None if there is none."""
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


def needed_leaves(stored: pa.DataType, delta_type: DeltaType | None) -> list[bool]:
    """Return, for each Parquet leaf column in a stored type, whether the table's type needs it."""
    if isinstance(stored, pa.BaseExtensionType):
        stored = stored.storage_type
    children = [stored.field(index) for index in range(stored.num_fields)]
    if not children:
        return [delta_type is not None]
    wanted: dict[int, DeltaType] = {}
    if isinstance(delta_type, Struct) and pa.types.is_struct(stored):
        places = ((find_field(field, children), field.type) for field in delta_type.fields)
        # Read at least one member, since Parquet records a struct's nulls only in its members.
        wanted = {at: kind for at, kind in places if at is not None} or {0: _ALL_LEAVES}
    elif delta_type is not None:
        wanted = dict.fromkeys(range(len(children)), _ALL_LEAVES)
    return [
        needed
        for at, child in enumerate(children)
        for needed in needed_leaves(child.type, wanted.get(at))
    ]


def conform(array: pa.Array, delta_type: DeltaType, column: str, rebase: Rebase) -> pa.Array:
    """Convert an array to the table's type, at every depth.

    A struct member that the file lacks becomes null, and dates in Spark's legacy calendar are
    rebased. `column` names the column in errors.
    """
    stored, wanted = array.type, arrow_type(delta_type, column)
    if pa.types.is_null(stored):
        return pa.nulls(len(array), wanted)
    if isinstance(stored, pa.BaseExtensionType):
        return conform(array.storage, delta_type, column, rebase)
    match delta_type:
        case Struct(fields) if pa.types.is_struct(stored):
            members = [_conform_member(array, field, column, rebase) for field in fields]
            return struct_with(array, [field.name for field in fields], members)
        case Map(key, value) if pa.types.is_map(stored):
            keys = conform(array.keys, key, column, rebase)
            return map_with(array, keys, conform(array.items, value, column, rebase))
        case Array(element) if hasattr(stored, "value_field"):
            if not pa.types.is_list(stored):
                array = array.cast(pa.list_(stored.value_field))
            return list_with(array, conform(array.values, element, column, rebase))
    array = rebase.apply(array, wanted)
    return array if array.type == wanted else _cast(array, wanted, column)


def _conform_member(array: pa.Array, field: Field, column: str, rebase: Rebase) -> pa.Array:
    index = find_field(field, array.type)
    member = pa.nulls(len(array)) if index is None else array.field(index)
    return conform(member, field.type, column, rebase)


def _cast(array: pa.Array, wanted: pa.DataType, column: str) -> pa.Array:
    """Cast an array that is not nested, or raise if the table's type cannot hold its values."""
    stored = array.type
    if any(fits(stored) for is_wanted, forms in _STORED_AS if is_wanted(wanted) for fits in forms):
        # Delta keeps microseconds, and text is repaired later. Any other loss is an error.
        options = pc.CastOptions(
            wanted, allow_invalid_utf8=True, allow_time_truncate=pa.types.is_timestamp(wanted)
        )
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if pa.types.is_integer(stored) and pa.types.is_decimal(wanted):
                # A direct cast fails unless the decimal can hold the integer type's largest value.
                array = array.cast(_WIDEST_INTEGER)
            return pc.cast(array, options=options)
    raise TableError(
        f"a file stores `{column}` as {stored}, which does not fit the table's {wanted}. "
        "Deselect the column, and report it to the share's provider."
    )
