"""Synthetic tables for the pipelines to copy."""

import math
from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa

from tests.support.rows import WORKSPACE, row

ENHANCED = "jira_issue_enhanced_table"
UTC = timezone.utc

# Each column's type, then its values in three rows: the least, the greatest and an awkward one.
_EVERY_TYPE = {
    "boolean": ("boolean", False, True, None),
    "byte": ("byte", -128, 127, 0),
    "short": ("short", -32768, 32767, 0),
    "integer": ("integer", -(2**31), 2**31 - 1, 0),
    "long": ("long", -(2**63), 2**63 - 1, 9007199254740993),
    "float": ("float", -0.1, 3.4e38, math.inf),
    "double": ("double", 5e-324, 1.7976931348623157e308, math.nan),
    "decimal": (
        "decimal(38,18)",
        Decimal("-0.000000000000000001"),
        Decimal("12345678901234567890.123456789012345678"),
        Decimal(0),
    ),
    "string": ("string", "", 'é "漢" 🙂,\r\n\t\\ %s \u2028', "a\0b"),
    "binary": ("binary", b"", b"\x00\xff", b"abc"),
    "date": ("date", date.min, date.max, date(2024, 2, 29)),
    "timestamp": (
        "timestamp",
        datetime.min.replace(tzinfo=UTC),
        datetime.max.replace(tzinfo=UTC),
        datetime(2025, 3, 9, 2, 30, 0, 1, UTC),  # an hour that the server's time zone skips
    ),
    "timestamp_ntz": (
        "timestamp_ntz",
        datetime.fromisoformat("0001-01-01T00:00:00"),
        datetime.fromisoformat("9999-12-31T23:59:59.999999"),
        datetime.fromisoformat("2025-03-09T02:30:00"),
    ),
    "array": (pa.list_(pa.string()), [], ["a", None, ""], ["a\0b"]),
    "struct": (
        pa.struct(
            {
                "count": pa.int64(),
                "price": pa.decimal128(10, 2),
                "at": pa.timestamp("us", "UTC"),
                "notes": pa.list_(pa.struct({"text": pa.string()})),
            }
        ),
        {},
        {"count": 2**63 - 1, "price": Decimal("1.50"), "at": datetime.max.replace(tzinfo=UTC)},
        {"notes": [{"text": "a\0b"}, None]},
    ),
    "map": (pa.map_(pa.int32(), pa.float64()), [], [(1, 0.5), (2, None)], [(3, math.nan)]),
}


def add_every_type(share, without=()):
    """A table with a column of each Delta type. Its fourth row is all nulls."""
    columns = {name: spec for name, spec in _EVERY_TYPE.items() if name not in without}
    table = share.add_table("every_type", {name: spec[0] for name, spec in columns.items()})
    now = share.clock.now
    rows = [row(n, now, **{name: spec[n] for name, spec in columns.items()}) for n in (1, 2, 3)]
    table.add_file([*rows, row(4, now)])
    return table


def add_things(share, name="things", files=1, rows_per_file=5):
    """A table of entities numbered from 1, all stamped now."""
    table = share.add_table(name)
    for first in range(1, files * rows_per_file, rows_per_file):
        numbers = range(first, first + rows_per_file)
        table.add_file([row(n, share.clock.now, name=f"thing {n}") for n in numbers])
    return table


def add_enhanced(share, *issues):
    columns = {"workspace_id": "string", "issue_id": "string", "status": "string"}
    table = share.add_table(ENHANCED, columns, metadata_columns=False)
    rebuild_enhanced(table, *issues, status="To Do")
    return table


def rebuild_enhanced(table, *issues, status):
    table.overwrite([{"workspace_id": WORKSPACE, "issue_id": i, "status": status} for i in issues])
