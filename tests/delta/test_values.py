import json
import math
from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from tap_atlassian_datalake.delta.schema import MAX_TYPE_DEPTH
from tap_atlassian_datalake.sync.values import clean
from tests.delta.cases import UTC, every_type
from tests.delta.serving import column, content, failure, sent, serve
from tests.support import faults
from tests.support.process import run_tap_inline
from tests.support.rows import NOW, number, row


def as_text(records):
    """Unlike equality, this tells 1 from 1.0 and true, and 0.0 from -0.0."""
    return json.dumps(records, indent=1).splitlines()


def raw_text(*values):
    return pa.array(values, pa.binary()).view(pa.string())


@pytest.mark.parametrize("reply", [faults.ignore_capabilities, faults.force_delta_format()])
def test_every_type_is_exact_at_every_depth_in_either_reply_format(share, reply):
    data, expected = every_type()
    table = serve(share, data)
    # An old server shares timestamp_ntz without asking for the feature.
    snapshot = table.snapshot()
    snapshot.protocol.update(minReaderVersion=1, readerFeatures=[])
    share.always(reply, on=faults.api)

    assert as_text(sent(share)) == as_text(expected)


@pytest.mark.parametrize(
    "options",
    [
        {"column_mapping": "name"},
        {"column_mapping": "id"},
        {"row_group_size": 3, "use_dictionary": False, "compression": "zstd"},
        {"store_decimal_as_integer": True, "data_page_version": "2.0", "compression": "gzip"},
        {"int96": True, "use_compliant_nested_type": False},
    ],
    ids=str,
)
def test_every_type_is_exact_however_the_file_stores_it(share, options):
    data, expected = every_type()
    serve(share, data, **options)

    assert as_text(sent(share)) == as_text(expected)


def test_long_beside_a_null_keeps_its_last_digit(share):
    serve(share, {"v": [9007199254740993, None]})

    assert '"v":9007199254740993,' in run_tap_inline(share.config()).ok().stdout


def test_int96_keeps_the_years_1_and_9999(share):
    moments = [datetime(1, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)]
    serve(share, {"v": moments}, int96=True)

    assert column(share) == ["0001-01-01T00:00:00.000000+00:00", "9999-12-31T00:00:00.000000+00:00"]


@pytest.mark.parametrize(
    ("unit", "count", "time"),
    [("ms", 1500, "00:00:01.500000"), ("ns", 1_000_001_999, "00:00:01.000001")],
)
def test_timestamp_of_another_unit_is_sent_in_microseconds(share, unit, count, time):
    serve(share, {"v": pa.array([count], pa.timestamp(unit, "UTC"))})

    assert column(share) == [f"1970-01-01T{time}+00:00"]


def test_moment_outside_the_calendar_is_null_and_counted(share):
    days = pa.array([-719163, 2932897, 0], pa.date32())
    moments = pa.array([[2**63 - 1], [-(2**63)], [0]], pa.list_(pa.timestamp("us", "UTC")))
    serve(share, {"day": days, "at": moments})

    run = run_tap_inline(share.config()).ok()

    assert content(run.records()) == [
        {"day": None, "at": [None]},
        {"day": None, "at": [None]},
        {"day": "1970-01-01", "at": ["1970-01-01T00:00:00.000000+00:00"]},
    ]
    assert "replaced 4 values that were outside the years 1 to 9999" in run.stderr


def test_nul_and_invalid_utf8_are_replaced_at_any_depth(share):
    text = raw_text(b"a\0b", b"\xff\xc3", b"\xed\xa0\x80", "é".encode())
    one_each = [0, 1, 2, 3, 4]
    nested = pa.StructArray.from_arrays([pa.ListArray.from_arrays(one_each, text)], ["list"])
    serve(
        share, {"top": text, "nested": nested, "map": pa.MapArray.from_arrays(one_each, text, text)}
    )

    assert sent(share) == [
        {"top": each, "nested": {"list": [each]}, "map": {each: each}}
        for each in ["a\ufffdb", "\ufffd\ufffd", "\ufffd\ufffd\ufffd", "é"]
    ]


def test_character_split_between_two_values_is_invalid_in_both(share):
    serve(share, {"v": raw_text(b"\xc3", b"\xa9", None, b"")})

    assert column(share) == ["\ufffd", "\ufffd", None, ""]


def test_replaced_values_are_counted_and_reported_once_per_table(share):
    data = pa.table({"text": raw_text(b"\0\0", b"\xff\0", b"ok"), "n": [[math.nan], [], [1.0]]})
    serve(share, data).add_file(data)

    lines = run_tap_inline(share.config()).ok().stderr.splitlines()

    reports = [line.partition("things: ")[2] for line in lines if "things: replaced" in line]
    assert reports == [
        (
            "replaced 4 values that were text with NUL or invalid UTF-8, "
            "sent with U+FFFD in its place."
        ),
        "replaced 2 values that were NaN or infinite, sent as null.",
    ]


def test_slice_of_a_list_is_cleaned_without_its_parents_other_values():
    replaced = Counter()

    cleaned = clean(pa.array([["\0"], ["a\0"], ["\0"]]).slice(1, 1), replaced)

    assert cleaned.to_pylist() == [["a\ufffd"]]
    assert replaced.total() == 1


def test_map_keys_of_every_type_become_text(share):
    keys = [
        (pa.bool_(), True, "true"),
        (pa.int64(), 9007199254740993, "9007199254740993"),
        (pa.float32(), 0.1, "0.1"),
        (pa.float64(), -2.0, "-2.0"),
        (pa.float64(), math.nan, "nan"),
        (pa.decimal128(20, 10), Decimal("1E-10"), "0.0000000001"),
        (pa.string(), "", ""),
        (pa.string(), 'a"\n', 'a"\n'),
        (pa.binary(), b"\0\xff", "00ff"),
        (pa.date32(), date.min, "0001-01-01"),
        (pa.timestamp("us", "UTC"), NOW, "2025-03-10T12:00:00.000000+00:00"),
        (pa.timestamp("us"), NOW.replace(tzinfo=None), "2025-03-10T12:00:00.000000"),
        (pa.list_(pa.int64()), [1, None], "[1,null]"),
        (pa.list_(pa.float64()), [math.inf], "[null]"),
        (
            pa.struct([("a", pa.string()), ("b", pa.date32())]),
            {"a": "\0\n", "b": date.max},
            '{"a":"\ufffd\\n","b":"9999-12-31"}',
        ),
        (pa.map_(pa.list_(pa.int8()), pa.binary()), [([1], b"\1")], '{"[1]":"01"}'),
    ]
    columns = {
        f"m{at}": pa.array([[(key, 1)], [], None], pa.map_(kind, pa.int8()))
        for at, (kind, key, _) in enumerate(keys)
    }
    table = serve(share, columns)
    table.add_file(pa.table(columns).slice(2))

    full, empty, null, only_null = (list(record.values()) for record in sent(share))

    assert full == [{text: 1} for _, _, text in keys]
    assert empty == [{}] * len(keys)
    assert null == only_null == [None] * len(keys)


def test_map_key_outside_the_calendar_is_spelt_out(share):
    year_10000 = pa.array([253402300800 * 10**6], pa.timestamp("us", "UTC"))
    serve(share, {"v": pa.MapArray.from_arrays([0, 1], year_10000, [1])})

    assert column(share) == [{"10000-01-01T00:00:00.000000+00:00": 1}]


def test_map_keys_that_are_alike_once_cleaned_leave_the_last_value(share):
    pairs = [("a\0", 1), ("a\ufffd", 2)]
    serve(share, {"v": pa.array([pairs], pa.map_(pa.string(), pa.int8()))})

    assert column(share) == [{"a\ufffd": 2}]


def test_type_nested_to_the_limit_is_read(share):
    kind, value = pa.int64(), 1
    for _ in range(MAX_TYPE_DEPTH - 1):
        kind, value = pa.struct([("v", kind)]), {"v": value}
    serve(share, {"v": pa.array([value], kind)})

    assert column(share) == [value]


def test_type_nested_past_the_limit_is_refused(share):
    kind = pa.int64()
    for _ in range(MAX_TYPE_DEPTH):
        kind = pa.list_(kind)
    share.add_table("things", {"v": kind})

    assert "nest more than 32 levels" in failure(share)


@pytest.mark.parametrize("unit", ["us", "ns", "int96"])
def test_row_500_microseconds_past_its_files_maximum_statistic_is_sent(share, unit):
    stamp = NOW + timedelta(microseconds=500)
    table = share.add_table()
    kind = pa.timestamp("us" if unit == "int96" else unit, "UTC")
    data = pa.Table.from_pylist([row(1, NOW), row(2, stamp)])
    at = data.schema.get_field_index("row_refreshed_at")
    data = data.set_column(at, "row_refreshed_at", data[at].cast(kind))
    file = table.add_file(data, int96=unit == "int96", row_group_size=1)
    assert json.loads(file.stats)["maxValues"]["row_refreshed_at"].endswith("12:00:00.000Z")

    run = run_tap_inline(share.config(start_date=stamp.isoformat())).ok()

    assert list(map(number, run.records())) == [2]
