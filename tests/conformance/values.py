"""A table of every type, and the comparison of its values with what a loader stored.

The values are ones that a real share could hold. The limits of each type, such as the year 1,
are tested against PostgreSQL and DuckDB only.
"""

import json
from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa
from dateutil.parser import isoparse

from tests.support.rows import number, row

_MOMENT = datetime(2025, 3, 9, 2, 30, 5, tzinfo=timezone.utc)
_STRUCT = pa.struct({"count": pa.int64(), "label": pa.string()})
# Each column tests one thing that a loader may lose: its type, then its value.
COLUMNS = {
    "a_boolean": ("boolean", False),
    "a_byte": ("byte", -128),
    "a_short": ("short", 32767),
    "an_integer": ("integer", -(2**31)),
    "a_long": ("long", 2**63 - 1),
    "a_float": ("float", -0.1),
    "a_double": ("double", 0.1234567890123456),
    "a_large_double": ("double", 1e22),
    "a_decimal": ("decimal(38,18)", Decimal("12345678901234567890.123456789012345678")),
    "a_negative_decimal": ("decimal(4,2)", Decimal("-1.50")),
    "plain_text": ("string", 'é "漢" 🙂, 100%s'),
    "text_with_escapes": ("string", "one\ntwo\tthree \\ four"),
    "text_with_crlf": ("string", "one\r\ntwo"),
    "a_formula": ("string", "=1+1"),
    "long_text": ("string", "long text " * 3_000),
    "empty_text": ("string", ""),
    "some_binary": ("binary", b"\x00\xff"),
    "a_date": ("date", date(2024, 2, 29)),
    "a_timestamp": ("timestamp", _MOMENT),
    "a_timestamp_ntz": ("timestamp_ntz", _MOMENT.replace(tzinfo=None)),
    "microseconds": ("timestamp", _MOMENT.replace(microsecond=123456)),
    "array_of_text": (pa.list_(pa.string()), ["a", "b"]),
    "array_with_a_null": (pa.list_(pa.string()), ["a", None]),
    "empty_array": (pa.list_(pa.string()), []),
    "array_of_structs": (pa.list_(_STRUCT), [{"count": 1, "label": "a"}]),
    "a_struct": (_STRUCT, {"count": 2, "label": "b"}),
    "a_map": (pa.map_(pa.string(), pa.string()), [("key", "value")]),
    "nested_double": (pa.struct({"share": pa.float64()}), {"share": 0.5}),
}


def add_every_type(share, name, without=()):
    """Share a table whose first row has a value of each type, and whose second is all nulls."""
    columns = {column: spec for column, spec in COLUMNS.items() if column not in without}
    table = share.add_table(name, {column: kind for column, (kind, _) in columns.items()})
    values = {column: value for column, (_, value) in columns.items()}
    table.add_file([row(1, share.clock.now, **values), row(2, share.clock.now)])
    return table


def changed_values(table, stored_rows):
    """Describe each value that the loader did not keep, by its column or by "null <column>"."""
    types = {field["name"]: field["type"] for field in table.schema["fields"]}
    stored = {number(record): record for record in stored_rows}
    assert sorted(map(number, stored_rows)) == [1, 2], f"the rows stored are {stored_rows}"
    changes = {}
    for sent in table.live_rows():
        for column in COLUMNS.keys() & sent.keys():
            value = _stored_value(stored[number(sent)], column)
            if not _is_same(sent[column], value, types[column]):
                label = f"null {column}" if sent[column] is None else column
                changes[label] = f"sent {sent[column]!r:.60}, stored {value!r:.60}"
    return dict(sorted(changes.items()))


def _stored_value(record, column):
    """A column's value. A struct that was flattened into several columns is put together."""
    prefix = f"{column}__"
    members = {
        name.removeprefix(prefix): float(value) if isinstance(value, Decimal) else value
        for name, value in record.items()
        if name.startswith(prefix) and value is not None
    }
    return members or record.get(column)


def _is_same(sent, stored, delta_type):
    """Compare by meaning. A value may be stored as text, provided that it can be read back."""
    try:
        if isinstance(delta_type, dict) and isinstance(stored, str):
            stored = json.loads(stored)
        if isinstance(sent, list) and isinstance(stored, list) and len(sent) == len(stored):
            pairs = zip(sent, stored, strict=True)
            return all(_is_same(*pair, delta_type["elementType"]) for pair in pairs)
        if sent is None or stored is None or isinstance(delta_type, dict):
            return sent == stored
        return _comparable(sent, delta_type) == _comparable(stored, delta_type)
    except (ValueError, ArithmeticError):
        return False


def _comparable(value, delta_type):
    if delta_type in {"string", "binary"}:
        return value
    text = str(value)
    if delta_type == "boolean":
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower())
    if delta_type.startswith(("date", "timestamp")):
        moment = isoparse(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return float(text) if delta_type in {"float", "double"} else Decimal(text)
