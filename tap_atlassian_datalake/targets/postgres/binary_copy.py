"""Encodes Arrow columns in PostgreSQL's binary COPY format, with no Python code per row.

The format is at https://www.postgresql.org/docs/current/sql-copy.html. There is one encoder for
each SQL type. It produces the bytes that the server's `recv` function for that type reads, so that
the table gets the same value as it would from a RECORD.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from numpy.typing import NDArray

from tap_atlassian_datalake.targets.errors import LoadError
from tap_atlassian_datalake.targets.records import json_texts

# An encoder turns a column into a binary array, which is null where the value is SQL NULL.
Encoder = Callable[[pa.Array], pa.Array]

_HEADER = b"PGCOPY\n\xff\r\n\0" + struct.pack(">ii", 0, 0)
_TRAILER = struct.pack(">h", -1)
# Smaller blocks cost more calls. The socket's buffers keep the server busy while one is encoded.
_BLOCK_BYTES = 8 * 1024 * 1024
# PostgreSQL counts from 2000-01-01.
_EPOCH_DAYS = 10_957
_EPOCH_MICROSECONDS = _EPOCH_DAYS * 86_400 * 1_000_000
_NUMBER = r"^-?\d+(\.\d+)?([eE][-+]?\d{1,3})?$"
_NUMERIC_NEGATIVE = 0x4000
# JSON writes a whole double below this value as "1.0", and a numeric column keeps that one decimal.
_EXPONENT_FROM = 1e16
_JSONB_VERSION = b"\x01"
_INTEGER_TYPES = {"smallint": pa.int16(), "integer": pa.int32(), "bigint": pa.int64()}
# For each array type: the OID of its elements' type, which COPY needs, and their Arrow type.
_ARRAY_ELEMENTS = {
    "boolean[]": (16, pa.bool_()),
    "bigint[]": (20, pa.int64()),
    "text[]": (25, pa.string()),
}


def copy_data(rows: pa.Table, encoders: Sequence[Encoder]) -> Iterator[bytes | memoryview]:
    """Yield the whole input of one COPY, in blocks."""
    yield _HEADER
    block_rows = max(_BLOCK_BYTES * rows.num_rows // max(rows.nbytes, 1), 1)
    for batch in rows.to_batches(block_rows):
        if batch.num_rows:
            columns = [encode(column) for encode, column in zip(encoders, batch, strict=True)]
            yield memoryview(_data(_concatenated(*_row_parts(columns))))
    yield _TRAILER


def _row_parts(columns: Sequence[pa.Array]) -> Iterator[pa.Array]:
    """Yield the parts of each row: its number of fields, and then each one's length and bytes.

    Each part is costly to join, so neighbours that have one size in every row become one part.
    """
    rows = len(columns[0])
    neighbours: list[NDArray[np.generic]] = [np.full(rows, len(columns), ">i2")]
    for column in columns:
        lengths = _lengths(column)
        neighbours.append(lengths)
        if lengths.min() < lengths.max():
            yield _packed(np.rec.fromarrays(neighbours))
            yield column
            neighbours = []
        elif lengths[0] > 0:
            neighbours.append(np.frombuffer(_data(column), f"V{lengths[0]}"))
    if neighbours:
        yield _packed(np.rec.fromarrays(neighbours))


def encoder_for(kind: pa.DataType, sql_type: str) -> Encoder | None:  # noqa: C901, PLR0911
    """Return the encoder from an Arrow type to a SQL type, or None if SQL would have to cast."""
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    is_json, is_integer = isinstance(kind, pa.JsonType), pa.types.is_integer(kind)
    match sql_type:
        case "jsonb" if is_json or pa.types.is_nested(kind) or pa.types.is_null(kind):
            return _jsonb
        case _ if pa.types.is_null(kind):
            return _text
        case "text" | "character varying" if is_text:
            return _text
        case "boolean" if pa.types.is_boolean(kind):
            return partial(_integer, pa.int8())
        case "smallint" | "integer" | "bigint" if is_integer:
            return partial(_integer, _INTEGER_TYPES[sql_type])
        case "numeric" if (
            is_text or is_integer or pa.types.is_decimal(kind) or pa.types.is_float64(kind)
        ):
            return partial(_each_distinct, _numeric)
        case "date" if pa.types.is_date32(kind):
            return _date
        case "timestamp without time zone" if pa.types.is_timestamp(kind):
            return _timestamp
        case _ if sql_type in _ARRAY_ELEMENTS:
            oid, element = _ARRAY_ELEMENTS[sql_type]
            element = kind.value_type if pa.types.is_list(kind) else element
            encode = encoder_for(element, sql_type.removesuffix("[]"))
            if encode and (is_json or pa.types.is_list(kind)):
                return partial(_array, oid, element, encode)
    return None


def _text(values: pa.Array) -> pa.Array:
    return values.cast(pa.binary())


def _integer(kind: pa.DataType, values: pa.Array) -> pa.Array:
    numbers = _numbers(values.cast(kind))
    return _big_endian(numbers, f">i{kind.byte_width}", nulls_of=values)


def _date(values: pa.Array) -> pa.Array:
    return _big_endian(_numbers(values.view(pa.int32())) - _EPOCH_DAYS, ">i4", nulls_of=values)


def _timestamp(values: pa.Array) -> pa.Array:
    moments = values.cast(pa.timestamp("us", values.type.tz), safe=False).view(pa.int64())
    return _big_endian(_numbers(moments) - _EPOCH_MICROSECONDS, ">i8", nulls_of=values)


def _each_distinct(encode: Encoder, values: pa.Array) -> pa.Array:
    """Run a slow encoder only once for each value."""
    distinct = values.dictionary_encode(null_encoding="encode")
    return encode(distinct.dictionary).take(distinct.indices)


def _numeric(values: pa.Array) -> pa.Array:
    """Encode numbers as `numeric`, by way of their shortest decimal text.

    Doubles cannot be left to the server, whose cast keeps only 15 digits.
    """
    least_scale: NDArray[np.bool_] | int = 0
    if pa.types.is_floating(values.type):
        # JSON has no NaN or infinity, so a RECORD holds null for them.
        values = pc.if_else(pc.is_finite(values), values, None)
        least_scale = np.abs(_numbers(values)) < _EXPONENT_FROM
    texts = values.cast(pa.string()).fill_null("0")
    if pc.match_substring_regex(texts, _NUMBER).false_count:
        raise LoadError("a numeric column holds text that is no number. Check the tap.")
    digits, exponents = _digits_and_exponents(pc.ascii_ltrim(texts, "-"))
    # The server's digits are in base 10,000, and it drops the zeros at either end.
    digits = pc.binary_join_element_wise(digits, pc.binary_repeat("0", exponents % 4), "")
    count = -(-pc.max(pc.binary_length(digits)).as_py() // 4)
    decimal_digits = np.frombuffer(_data(pc.ascii_lpad(digits, 4 * count, "0")), np.uint8)
    words = np.empty((len(values), 4 + count), np.int16)
    # The header's four words: the number of digits, the weight, the sign and the scale.
    words[:, 0] = count
    words[:, 1] = exponents // 4 + count - 1
    words[:, 2] = _numbers(pc.starts_with(texts, "-").cast(pa.int16())) * _NUMERIC_NEGATIVE
    words[:, 3] = np.maximum(-exponents, least_scale)
    words[:, 4:] = (decimal_digits.reshape(-1, count, 4) - ord("0")) @ [1000, 100, 10, 1]
    return _big_endian(words, ">i2", nulls_of=values)


def _digits_and_exponents(texts: pa.Array) -> tuple[pa.Array, NDArray[np.integer]]:
    """Split numbers into digits and powers of ten: `1.25e+7` becomes `125` and 5."""
    parts = pc.split_pattern(pc.binary_join_element_wise(pc.ascii_lower(texts), "0", "e"), "e")
    mantissas = pc.list_element(parts, 0)
    exponents = _numbers(pc.ascii_ltrim(pc.list_element(parts, 1), "+").cast(pa.int32()))
    points = _numbers(pc.find_substring(mantissas, "."))
    places = np.where(points < 0, 0, _numbers(pc.binary_length(mantissas)) - points - 1)
    return pc.replace_substring(mantissas, ".", ""), exponents - places


def _jsonb(values: pa.Array) -> pa.Array:
    if pa.types.is_nested(values.type):
        values = json_texts(values.to_pylist(maps_as_pydicts="lossy"))
    # target-postgres stores a null as JSON's null.
    return _concatenated(_JSONB_VERSION, _text(values).fill_null(b"null"))


def _array(oid: int, element: pa.DataType, encode: Encoder, lists: pa.Array) -> pa.Array:
    if isinstance(lists.type, pa.JsonType):
        lists = _parsed(lists, pa.list_(element))
    sizes = _numbers(pc.list_value_length(lists))
    elements = encode(lists.flatten())
    fields = _concatenated(_packed(_lengths(elements)), elements)
    offsets = pa.array(np.append(0, sizes.cumsum()), pa.int32())
    bodies = pc.binary_join(pa.ListArray.from_arrays(offsets, fields), b"")
    # Dimensions, flags, the elements' type, their number and the first index.
    headers = _big_endian(np.column_stack(np.broadcast_arrays(1, 0, oid, sizes, 1)), ">i4")
    return pc.if_else(lists.is_valid(), _concatenated(headers, bodies), None)


def _parsed(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """Parse JSON texts as values of this type. Arrow parses only objects, so each is wrapped."""
    lines = _data(_concatenated(b'{"value":', _text(texts).fill_null(b"null"), b"}\n"))
    table = pyarrow.json.read_json(
        pa.BufferReader(lines),
        pyarrow.json.ReadOptions(use_threads=False, block_size=lines.size + 1),
        pyarrow.json.ParseOptions(explicit_schema=pa.schema({"value": kind})),
    )
    return table["value"].combine_chunks()


def _lengths(fields: pa.Array) -> NDArray[np.int32]:
    """Return the four bytes that precede each field: its length, or -1 for NULL."""
    return np.asarray(pc.binary_length(fields).fill_null(-1), ">i4")


def _numbers(values: pa.Array) -> NDArray[np.int64]:
    """Return the values as a NumPy array, with 0 in place of null."""
    numbers: NDArray[np.int64] = values.fill_null(0).to_numpy()
    return numbers


def _big_endian(
    numbers: NDArray[np.integer], dtype: str, nulls_of: pa.Array | None = None
) -> pa.Array:
    return _packed(numbers.astype(dtype, order="C"), nulls_of)


def _packed(data: NDArray[np.generic], nulls_of: pa.Array | None = None) -> pa.Array:
    """Pack each row of `data` into one binary value, which is null where `nulls_of` is."""
    offsets = np.arange(len(data) + 1, dtype=np.int32) * np.int32(data[:1].nbytes)
    validity = nulls_of.is_valid().buffers()[1] if nulls_of and nulls_of.null_count else None
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(data), buffers)


def _concatenated(*parts: pa.Array | bytes) -> pa.Array:
    """Join the parts row by row. A null adds no bytes."""
    return pc.binary_join_element_wise(*parts, b"", null_handling="replace")


def _data(values: pa.Array) -> pa.Buffer:
    """Return all of a binary array's values as one buffer."""
    _, offset_buffer, data = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[values.offset :]
    return data[offsets[0] : offsets[len(values)]]
