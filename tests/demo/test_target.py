"""The model target does what target-postgres was seen to do."""

import gzip
import json

import pyarrow as pa
import pytest

from tap_atlassian_datalake.demo.parquet import parquet_bytes
from tests.support.target import DELETED_AT, TABLE_VERSION, ProtocolError, Target


def schema(key=("id",), columns=("name",)):
    properties = {"id": {"type": "integer"}} | {c: {"type": ["string", "null"]} for c in columns}
    body = {"properties": properties}
    return {"type": "SCHEMA", "stream": "s", "schema": body, "key_properties": key}


def record(n, version=None, **content):
    return {"type": "RECORD", "stream": "s", "record": {"id": n, **content}, "version": version}


def activate(version):
    return {"type": "ACTIVATE_VERSION", "stream": "s", "version": version}


def test_last_record_wins_and_an_omitted_column_is_null():
    target = Target()
    target.load([schema(), record(1, name="old"), record(1)])

    assert target.live_rows("s") == [{"id": 1, "name": None}]


def test_stream_without_a_key_is_appended():
    target = Target()
    target.load([schema(key=()), record(1), record(1)])

    assert len(target.live_rows("s")) == 2


def test_dropped_column_keeps_stale_values():
    target = Target()
    target.load([schema(), record(1, name="stale"), record(2)])
    target.load([schema(columns=["extra"]), record(1, extra="x")])

    found = {row["id"]: (row["name"], row["extra"]) for row in target.live_rows("s")}
    assert found == {1: ("stale", "x"), 2: (None, None)}


@pytest.mark.parametrize(("hard_delete", "stored"), [(True, 1), (False, 4)])
def test_activation_ends_rows_with_a_lower_version_or_none(hard_delete, stored):
    target = Target(hard_delete=hard_delete)
    tombstone = record(4, **{DELETED_AT: "2025-01-01T00:00:00+00:00"})
    target.load([schema(), record(1, 2), record(2, 1), record(3), tombstone])
    assert (len(target.rows("s")), len(target.live_rows("s"))) == (4, 3)

    target.load([schema(), activate(2)])

    assert [row["id"] for row in target.live_rows("s")] == [1]
    assert len(target.rows("s")) == stored


@pytest.mark.parametrize(
    ("file_format", "compression"), [("jsonl", "none"), ("jsonl", "gzip"), ("parquet", "gzip")]
)
def test_batch_rows_survive_activation_only_with_their_own_version(
    tmp_path, file_format, compression
):
    rows = [{"id": 1, TABLE_VERSION: 5}, {"id": 2, TABLE_VERSION: None}]
    content = "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    if file_format == "parquet":
        content = parquet_bytes(pa.Table.from_pylist(rows))
    elif compression == "gzip":
        content = gzip.compress(content)
    path = tmp_path / "a batch"
    path.write_bytes(content)
    encoding = {"format": file_format, "compression": compression}
    batch = {"type": "BATCH", "stream": "s", "encoding": encoding, "manifest": [path.as_uri()]}
    target = Target()

    target.load([schema(), batch, activate(5)])

    assert target.live_rows("s") == [{"id": 1, "name": None}]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, {"b": 2}), ({"merge_state": True}, {"a": 1, "b": 2}), ({"keep_state": False}, {"a": 1})],
)
def test_state_is_replaced_merged_or_lost(options, expected):
    target = Target()
    target.load([{"type": "STATE", "value": {"s": {"a": 1}}}])
    target.load([{"type": "STATE", "value": {"s": {"b": n}}} for n in (1, 2)], **options)

    assert target.state == {"s": expected}


@pytest.mark.parametrize(
    ("output", "complaint"),
    [
        ([record(1)], "before its SCHEMA"),
        ([activate(1)], "before its SCHEMA"),
        ([schema(), record(None)], "null in the key"),
        ([schema(), record(1, name="\0")], "NUL"),
        ([schema(), schema(columns=())], "changed during the run"),
        ([schema(), schema(key=())], "key of s changed"),
        ('{"type": "STATE", "value": {}}', "cut"),
        ('{"type": "STATE", "value": NaN}\n', "not a JSON line"),
    ],
)
def test_breach_of_the_protocol_is_raised(output, complaint):
    with pytest.raises(ProtocolError, match=complaint):
        Target().load(output)
