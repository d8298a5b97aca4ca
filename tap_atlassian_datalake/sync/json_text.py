"""Gives the JSON text of each value in a column, with no Python per value."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tap_atlassian_datalake.delta.arrays import convert_leaves, text_array, text_buffers

_DATE_LENGTH = len("2025-01-31")
_TIMESTAMP_LENGTH = len("2025-01-31T09:00:00.000000")
_UTC_OFFSET = "+00:00"
_QUOTE_BIT, _SPACE, _BACKSLASH = np.array([2, ord(" "), ord("\\")], np.uint8)
# Small enough that numpy's temporary arrays stay in the processor's cache.
_BLOCK_BYTES = 120 * 1024
# By byte, the letter that follows the backslash. Zero where JSON has no two-character escape.
_ESCAPE_LETTERS = np.zeros(256, np.uint8)
_ESCAPE_LETTERS[list(b'"\\\b\f\n\r\t')] = list(b'"\\bfnrt')


@dataclass(frozen=True)
class ColumnText:
    """A value that is not null is written as `opening`, its text, then `closing`."""

    texts: pa.Array
    opening: str = ""
    closing: str = ""


def column_text(values: pa.Array) -> ColumnText:
    """Spell the types that make up most of a share with Arrow, and leave the rest to polars."""
    kind = values.type
    if kind == pa.json_():
        return ColumnText(values.storage)
    if pa.types.is_integer(kind):
        return ColumnText(values.cast(pa.string()))
    if pa.types.is_timestamp(kind):
        return ColumnText(_clock_text(values), '"', f'{_UTC_OFFSET}"' if kind.tz else '"')
    if pa.types.is_date(kind):
        return ColumnText(values.cast(pa.string()), '"', '"')
    values = json_values(values)
    if pa.types.is_string(values.type) and (escaped := _escaped(values)) is not None:
        return ColumnText(escaped, '"', '"')
    return ColumnText(_polars_text(values))


def json_values(array: pa.Array) -> pa.Array:
    """Spell as text, at any depth, the values that JSON has no type for."""
    return convert_leaves(array, _json_leaf, _key_text)


def text_bytes(column: pa.Array) -> pa.Array:
    """Spell a key as RECORDs do, so that it stays the same when a map starts to run by row."""
    if column.type == pa.json_():
        texts = column.storage.to_pylist()
        unquoted = [json.loads(text) if text and text[0] == '"' else text for text in texts]
        return pa.array(unquoted, pa.binary())
    values = json_values(column)
    if pa.types.is_floating(values.type):
        # No kernel spells a float as Python does.
        return pa.array(map(repr, values.to_pylist()), pa.binary())
    return values.cast(pa.string()).view(pa.binary())


def _json_leaf(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_timestamp(kind):
        text, end = _clock_text(values), _TIMESTAMP_LENGTH
        return pc.binary_replace_slice(text, end, end, _UTC_OFFSET) if kind.tz else text
    if pa.types.is_date(kind):
        return values.cast(pa.string())
    if pa.types.is_float32(kind):
        # By way of its shortest spelling, so that 0.1 does not become 0.10000000149.
        return values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_decimal(kind) or pa.types.is_binary(kind):
        import polars as pl

        # Arrow would write a small decimal with an exponent, and has no hex.
        series = pl.Series(values)
        text = series.bin.encode("hex") if pa.types.is_binary(kind) else series.cast(pl.String)
        return text.to_arrow().cast(pa.string())
    return values


def _key_text(keys: pa.Array) -> pa.Array:
    kind = keys.type
    if pa.types.is_timestamp(kind):
        # A key cannot be null, so its year may have any number of digits.
        text = pc.replace_substring(keys.view(pa.timestamp("us")).cast(pa.string()), " ", "T")
        return pc.binary_join_element_wise(text, _UTC_OFFSET if kind.tz else "", "")
    if pa.types.is_floating(kind):
        # Arrow spells 1.0 as 1, unlike JSON writers.
        return pc.replace_substring_regex(keys.cast(pa.string()), r"^-?\d+$", r"\0.0")
    if kind.num_fields or pa.types.is_struct(kind):
        return _polars_text(json_values(keys))
    return _json_leaf(keys).cast(pa.string())


def _clock_text(moments: pa.Array) -> pa.Array:
    # Without its zone, which is always UTC, Arrow formats a timestamp many times faster.
    texts = moments.view(pa.timestamp("us")).cast(pa.string())
    offsets, data = text_buffers(texts)
    # Arrow puts a space before the time. The buffer is new, so it can be changed in place.
    data[offsets[:-1][np.diff(offsets) > _DATE_LENGTH] + _DATE_LENGTH] = ord("T")
    return texts


def _escaped(texts: pa.Array) -> pa.Array | None:
    """Escape a whole column's bytes at once. None if it holds a rare control character."""
    offsets, data = text_buffers(texts)
    found = list(_places_to_escape(data))
    if not found:
        return texts
    places = np.concatenate(found)
    letters = _ESCAPE_LETTERS[data[places]]
    if not letters.all():
        return None
    stretches = text_array(np.concatenate([[0], places, [data.size]]), data)
    as_one_list = pa.ListArray.from_arrays(np.array([0, len(stretches)], np.int32), stretches)
    _, escaped = text_buffers(pc.binary_join(as_one_list, "\\"))
    escaped[places + np.arange(1, places.size + 1)] = letters
    return text_array(offsets + np.searchsorted(places, offsets), escaped, nulls_of=texts)


def _places_to_escape(data: NDArray[np.uint8]) -> Iterator[NDArray[np.intp]]:
    for start in range(0, data.size, _BLOCK_BYTES):
        block = data[start : start + _BLOCK_BYTES]
        # Flipping this bit moves the quote to just above the control characters.
        needs_escape = (block ^ _QUOTE_BIT) <= _SPACE
        needs_escape |= block == _BACKSLASH
        if (places := needs_escape.nonzero()[0]).size:
            yield places + start


def _polars_text(values: pa.Array) -> pa.Array:
    import polars as pl

    series = pl.Series("", values)
    if pa.types.is_floating(values.type) and not pc.is_finite(values).false_count:
        return series.cast(pl.String).to_arrow().cast(pa.string())
    # polars writes only whole rows, so each value is cut out of a line {"":...}.
    lines = io.BytesIO()
    series.to_frame().write_ndjson(lines)
    data = np.frombuffer(lines.getbuffer(), np.uint8)
    rows = text_array(np.append(0, np.flatnonzero(data == ord("\n")) + 1), data)
    return pc.binary_slice(rows.view(pa.binary()), len('{"":'), -len("}\n")).view(pa.string())
