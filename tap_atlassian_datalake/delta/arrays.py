"""Helpers that take Arrow arrays apart and rebuild them, with no Python work for each row."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Convert = Callable[[pa.Array], pa.Array]


def struct_with(original: pa.Array, names: Sequence[str], members: Sequence[pa.Array]) -> pa.Array:
    """Return a struct array with the original's nulls and these members."""
    if not members:
        validity = original.is_valid().buffers()[1]
        return pa.Array.from_buffers(pa.struct([]), len(original), [validity])
    nulls = original.is_null() if original.null_count else None
    return pa.StructArray.from_arrays(members, names, mask=nulls)


def list_with(original: pa.Array, values: pa.Array) -> pa.Array:
    """Return a list array with the original's lengths and nulls, and these values."""
    return _with_child(original, pa.list_(values.type), values)


def map_with(original: pa.Array, keys: pa.Array, items: pa.Array) -> pa.Array:
    """Return a map array with the original's lengths and nulls, and these entries."""
    map_type = pa.map_(keys.type, items.type)
    fields = [map_type.key_field, map_type.item_field]
    return _with_child(original, map_type, pa.StructArray.from_arrays([keys, items], fields=fields))


def convert_leaves(array: pa.Array, leaf: Convert, map_keys: Convert) -> pa.Array:
    """Convert every value inside an array, however deeply it is nested.

    `map_keys` converts the keys of maps, and `leaf` converts all other values that are not nested.
    """
    kind = array.type
    if not kind.num_fields:
        return leaf(array)
    if pa.types.is_struct(kind):
        members = [convert_leaves(member, leaf, map_keys) for member in array.flatten()]
        return struct_with(array, kind.names, members)
    if array.offsets[-1].as_py() - array.offsets[0].as_py() < len(array.values):
        # A slice still refers to all of its parent's values. Copy it to convert only its own.
        array = pa.concat_arrays([array])
    if pa.types.is_map(kind):
        return map_with(array, map_keys(array.keys), convert_leaves(array.items, leaf, map_keys))
    return list_with(array, convert_leaves(array.values, leaf, map_keys))


def text_buffers(texts: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Return a string array's offsets, starting from zero, and a view of its bytes."""
    _, offset_buffer, data = texts.buffers()
    if not len(texts) or data is None:
        return np.zeros(len(texts) + 1, np.int32), np.zeros(0, np.uint8)
    offsets = np.frombuffer(offset_buffer, np.int32, len(texts) + 1, 4 * texts.offset)
    start, end = offsets[0], offsets[-1]
    return offsets - start if start else offsets, np.frombuffer(data, np.uint8)[start:end]


def text_array(
    offsets: NDArray[np.integer], data: NDArray[np.uint8], nulls_of: pa.Array | None = None
) -> pa.Array:
    """Return a string array over these bytes, with another array's nulls if one is named."""
    has_nulls = nulls_of is not None and nulls_of.null_count
    validity = pc.is_valid(nulls_of).buffers()[1] if has_nulls else None
    buffers = [validity, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def _with_child(original: pa.Array, new_type: pa.DataType, child: pa.Array) -> pa.Array:
    """Return a list or map array with the original's offsets and nulls, and a new child array."""
    validity_and_offsets = original.buffers()[:2]
    return pa.Array.from_buffers(
        new_type, len(original), validity_and_offsets, offset=original.offset, children=[child]
    )
