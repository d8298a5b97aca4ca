"""Replaces the values that JSON or a database cannot hold, at any depth, and counts them."""

from collections import Counter
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.delta.arrays import convert_leaves, text_buffers
from tap_atlassian_datalake.parsing import EARLIEST, EPOCH, LATEST

BAD_TEXT = "text with NUL or invalid UTF-8, sent with U+FFFD in its place"
NOT_FINITE = "NaN or infinite, sent as null"
OUT_OF_CALENDAR = "outside the years 1 to 9999, sent as null"

_DAYS = tuple((day - EPOCH.date()).days for day in (date.min, date.max))
_MICROSECONDS = tuple((end - EPOCH) // timedelta(microseconds=1) for end in (EARLIEST, LATEST))


def clean(array: pa.Array, replaced: Counter[str]) -> pa.Array:
    """Give the array with only values that every target accepts, and count the others."""

    def leaf(values: pa.Array) -> pa.Array:
        kind = values.type
        if pa.types.is_string(kind):
            return _clean_text(values, replaced)
        if pa.types.is_floating(kind):
            return _null_unless(pc.is_finite(values), values, NOT_FINITE, replaced)
        if pa.types.is_timestamp(kind):
            return _within(values, values.view(pa.int64()), _MICROSECONDS, replaced)
        if pa.types.is_date(kind):
            return _within(values, values.view(pa.int32()), _DAYS, replaced)
        return values

    def map_keys(keys: pa.Array) -> pa.Array:
        # A key cannot be null. It is sent as text, which can spell NaN and any year.
        if pa.types.is_string(keys.type) or keys.type.num_fields:
            return convert_leaves(keys, leaf, map_keys)
        return keys

    return convert_leaves(array, leaf, map_keys)


def _clean_text(values: pa.Array, replaced: Counter[str]) -> pa.Array:
    if _is_clean_text(values):
        return values
    has_nul = pc.match_substring(values.view(pa.binary()), "\0")
    if not _is_utf8(values):
        # Arrow has no repair for UTF-8. Only a batch that needs one takes this slow path.
        stored = values.view(pa.binary()).to_pylist()
        texts = [text and text.decode(errors="replace").encode() for text in stored]
        repaired = pa.array(texts, pa.binary())
        has_nul = pc.or_(has_nul, pc.not_equal(repaired, values.view(pa.binary())))
        values = repaired.view(pa.string())
    replaced[BAD_TEXT] += has_nul.true_count
    return pc.replace_substring(values, "\0", "\ufffd")


def _is_clean_text(values: pa.Array) -> bool:
    """Tell whether all texts are UTF-8 with no NUL. One scan of all their bytes is fastest."""
    _, data = text_buffers(values)
    # As signed bytes, NUL is 0 and every byte of a longer character is negative.
    if not data.size or data.view(np.int8).min() > 0:
        return True
    return bool(data.min()) and _is_utf8(values)


def _is_utf8(values: pa.Array) -> bool:
    try:
        values.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _within(
    values: pa.Array, numbers: pa.Array, limits: tuple[int, ...], replaced: Counter[str]
) -> pa.Array:
    first, last = limits
    extremes = pc.min_max(numbers).as_py()
    if extremes["min"] is None or (first <= extremes["min"] and extremes["max"] <= last):
        return values
    fits = pc.and_(pc.greater_equal(numbers, first), pc.less_equal(numbers, last))
    return _null_unless(fits, values, OUT_OF_CALENDAR, replaced)


def _null_unless(
    fits: pa.Array, values: pa.Array, problem: str, replaced: Counter[str]
) -> pa.Array:
    if not fits.false_count:
        return values
    replaced[problem] += fits.false_count
    return pc.if_else(fits, values, pa.scalar(None, values.type))
