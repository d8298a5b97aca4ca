"""One spelling for each value, whether it comes from the share or from a database.

Values are compared as text, so that a value of the wrong type is a difference and not a crash.
"""

import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum, auto
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tap_atlassian_datalake.parsing import parse_timestamp
from tap_atlassian_datalake.sync.json_text import column_text, json_values

_NUMBER = r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$"
_TIMESTAMP = pa.timestamp("us")


class Kind(Enum):
    """The ways in which databases respell a value."""

    # Also integers, booleans, dates and hex, which come back as they were sent.
    TEXT = auto()
    NUMBER = auto()
    DECIMAL = auto()
    TIMESTAMP = auto()
    JSON = auto()


def kind_of(schema: Mapping[str, Any]) -> Kind:
    """Tell a column's kind from its JSON Schema, as a target does."""
    declared = schema.get("type", ())
    types = {declared} if isinstance(declared, str) else set(declared)
    if types & {"object", "array"}:
        return Kind.JSON
    formats = {"date-time": Kind.TIMESTAMP, "x-singer.decimal": Kind.DECIMAL}
    return formats.get(schema.get("format", ""), Kind.NUMBER if "number" in types else Kind.TEXT)


def from_share(values: pa.Array, kind: Kind) -> pa.Array:
    """Spell a column that would be sent."""
    if kind is Kind.JSON:
        return from_database(column_text(values).texts, kind)
    if values.type == pa.json_():
        values = each_distinct(values.storage, _unquoted)
    if kind is Kind.TIMESTAMP and not pa.types.is_timestamp(values.type):
        return each_distinct(values, respelled_timestamp)
    return from_database(values, kind)


def from_database(values: pa.Array, kind: Kind) -> pa.Array:
    """Spell a column that a reader gave, as text or in any plain Arrow type."""
    if kind is Kind.TIMESTAMP and pa.types.is_timestamp(values.type):
        # Databases leave out the zeros that end a second's fraction.
        return pc.ascii_rtrim(pc.ascii_rtrim(values.cast(_TIMESTAMP).cast(pa.string()), "0"), ".")
    texts = json_values(values).cast(pa.string())
    if kind is Kind.NUMBER:
        numbers = null_unless(pc.match_substring_regex(texts, _NUMBER), texts)
        # Adding zero turns -0.0, which PostgreSQL's numeric lacks, into 0.0.
        return pc.coalesce(pc.add(numbers.cast(pa.float64()), 0.0).cast(pa.string()), texts)
    if kind is Kind.DECIMAL:
        trimmed = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
        return pc.if_else(pc.match_substring(texts, "."), trimmed, texts)
    # No kernel reads JSON of any shape, and jsonb reorders members and respells numbers.
    return each_distinct(texts, _respelled_json) if kind is Kind.JSON else texts


def lookup_text(keys: pa.Array, kind: Kind) -> pa.Array:
    """Spell a key column so that a database's cast gives the value that the target stored."""
    if kind in {Kind.TIMESTAMP, Kind.JSON}:
        return from_share(keys, kind)
    # A target may keep a decimal as text, where 1.50 is not 1.5.
    return from_share(keys, Kind.TEXT)


def to_share(texts: pa.Array, kind: Kind, sent: pa.DataType) -> pa.Array:
    """Undo `from_share` for a key column. What its type cannot hold becomes null."""
    if sent == pa.json_():
        texts = pc.replace_substring(texts, " ", "T") if kind is Kind.TIMESTAMP else texts
        return each_distinct(texts, json.dumps).cast(sent)
    try:
        if pa.types.is_binary(sent):
            return pa.array([text and bytes.fromhex(text) for text in texts.to_pylist()], sent)
        return (texts.cast(_TIMESTAMP) if kind is Kind.TIMESTAMP else texts).cast(sent)
    except (ValueError, pa.ArrowNotImplementedError):
        if len(texts) == 1:
            return pa.nulls(1, sent)
        halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
        return pa.concat_arrays([to_share(half, kind, sent) for half in halves])


def null_unless(keep: pa.Array, texts: pa.Array) -> pa.Array:
    """Replace the texts that are not kept with nulls."""
    # By way of `take`, since pyarrow 23's `if_else` garbles a slice of a string array.
    return texts.take(pc.if_else(keep, pa.arange(0, len(texts)), None))


def each_distinct(texts: pa.Array, convert: Callable[[str], str | None]) -> pa.Array:
    """Convert a column of texts in Python, with one call for each distinct text."""
    encoded = texts.dictionary_encode()
    converted = [convert(text) for text in encoded.dictionary.to_pylist()]
    return pa.array(converted, pa.string()).take(encoded.indices)


def _unquoted(text: str) -> str:
    return str(json.loads(text)) if text.startswith('"') else text


def respelled_timestamp(text: str) -> str:
    """Spell a time in UTC, as databases do. Any other text is returned as it is."""
    with suppress(ValueError):
        moment = parse_timestamp(text).replace(tzinfo=None)
        return moment.isoformat(" ", "microseconds").rstrip("0").rstrip(".")
    return text


def _number(text: str) -> float | int:
    """Parse a JSON number. A whole one becomes an integer, since jsonb writes 1e22 as one."""
    value = float(text)
    return int(Decimal(repr(value))) if math.isfinite(value) and value.is_integer() else value


_decode = json.JSONDecoder(parse_float=_number).decode
_encode = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def _respelled_json(text: str) -> str | None:
    try:
        value = _decode(text)
    except (ValueError, RecursionError):
        return text
    # target-postgres stores a null as JSON's.
    return None if value is None else _encode(value)
