"""Every Delta type at its extremes, with the value that a record must hold."""

import math
from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa

UTC = timezone.utc

# Name: (Arrow type, [(stored, sent), ...]).
EXTREMES = {
    "boolean": (pa.bool_(), [(True, True), (False, False)]),
    "byte": (pa.int8(), [(-128, -128), (127, 127)]),
    "short": (pa.int16(), [(-32768, -32768), (32767, 32767)]),
    "integer": (pa.int32(), [(-2147483648, -2147483648), (2147483647, 2147483647)]),
    "long": (
        pa.int64(),
        [
            (-9223372036854775808, -9223372036854775808),
            (9223372036854775807, 9223372036854775807),
            (9007199254740993, 9007199254740993),
        ],
    ),
    "float": (
        pa.float32(),
        [
            (0.1, 0.1),
            (3.4028235e38, 3.4028235e38),
            (1e-45, 1e-45),
            (math.nan, None),
            (-math.inf, None),
        ],
    ),
    "double": (
        pa.float64(),
        [
            (0.30000000000000004, 0.30000000000000004),
            (1.7976931348623157e308, 1.7976931348623157e308),
            (5e-324, 5e-324),
            (-0.0, -0.0),
            (math.nan, None),
            (math.inf, None),
        ],
    ),
    "whole_decimal": (
        pa.decimal128(38, 0),
        [(Decimal("9" * 38), "9" * 38), (Decimal("-" + "9" * 38), "-" + "9" * 38), (0, "0")],
    ),
    "fraction_decimal": (
        pa.decimal128(38, 38),
        [
            (Decimal("1E-38"), "0." + "0" * 37 + "1"),
            (Decimal("-0." + "9" * 38), "-0." + "9" * 38),
            (Decimal(0), "0." + "0" * 38),
        ],
    ),
    "money": (pa.decimal128(9, 2), [(Decimal("1.5"), "1.50"), (Decimal("-0.01"), "-0.01")]),
    "string": (
        pa.string(),
        [
            ("", ""),
            ('"\\\n\r\t\x01\x7f', '"\\\n\r\t\x01\x7f'),
            ("é日本🙂\u2028\u0085", "é日本🙂\u2028\u0085"),
            ("a\0b", "a\ufffdb"),
        ],
    ),
    "binary": (pa.binary(), [(b"", ""), (b"\x00\xff\n", "00ff0a")]),
    "date": (
        pa.date32(),
        [(date.min, "0001-01-01"), (date.max, "9999-12-31"), (date(1582, 10, 10), "1582-10-10")],
    ),
    "timestamp": (
        pa.timestamp("us", "UTC"),
        [
            (datetime(1, 1, 1, tzinfo=UTC), "0001-01-01T00:00:00.000000+00:00"),
            (datetime(9999, 12, 31, 23, 59, 59, 999999, UTC), "9999-12-31T23:59:59.999999+00:00"),
            (datetime(1969, 12, 31, 23, 59, 59, 1, UTC), "1969-12-31T23:59:59.000001+00:00"),
        ],
    ),
    "timestamp_ntz": (
        pa.timestamp("us"),
        [
            (datetime.fromisoformat("0001-01-01"), "0001-01-01T00:00:00.000000"),
            (datetime.fromisoformat("9999-12-31T23:59:59.999999"), "9999-12-31T23:59:59.999999"),
        ],
    ),
}

# Name: (how it wraps a type, how it wraps a value).
DEPTHS = {
    "top": (lambda kind: kind, lambda value: value),
    "struct": (lambda kind: pa.struct([("v", kind)]), lambda value: {"v": value}),
    "array": (pa.list_, lambda value: [value, None]),
    "map": (lambda kind: pa.map_(pa.string(), kind), lambda value: {"k": value}),
    "deep": (
        lambda kind: pa.list_(pa.map_(pa.string(), pa.struct([("v", pa.list_(kind))]))),
        lambda value: [{"k": {"v": [value]}, "no": None, "empty": {"v": []}}, {}, None],
    ),
}
ROW_COUNT = 8


def every_type(depths=tuple(DEPTHS)):
    """A table with each type at each depth, whose last row is null, and its expected records."""
    stored, sent = {}, {}
    for name, (kind, pairs) in EXTREMES.items():
        padded = pairs + [(None, None)] * (ROW_COUNT - 1 - len(pairs))
        for depth in depths:
            wrap_type, wrap = DEPTHS[depth]
            column = f"{name}_{depth}"
            stored[column] = pa.array([*(wrap(v) for v, _ in padded), None], wrap_type(kind))
            sent[column] = [*(wrap(v) for _, v in padded), None]
    return pa.table(stored), [{k: v[at] for k, v in sent.items()} for at in range(ROW_COUNT)]
