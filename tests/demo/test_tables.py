"""The test tables hold what they say they hold, by the official client's reading."""

from datetime import datetime, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

from tap_atlassian_datalake.demo.envelope import GENERATION, STAMP, TOMBSTONE, VERSION
from tap_atlassian_datalake.demo.parquet import parquet_bytes
from tests.support.delta_log import TABLE_NAMES, expected_rows, read_snapshot
from tests.support.tables import NOW, Table, in_order, number, row, tombstone


def names(records):
    return {number(record): record["name"] for record in records if not record[TOMBSTONE]}


@pytest.mark.parametrize("partition_by", [(), ("workspace_id", "row_refreshed_at_day")])
@pytest.mark.parametrize(
    ("by", "column_mapping", "use_delta_format"),
    [
        ("rewrite", None, False),
        ("rewrite", None, True),
        ("vector", None, None),
        ("inline", None, None),
        ("vector", "name", None),
        ("rewrite", "id", None),
    ],
)
def test_official_client_sees_every_change(
    share, official_client, by, column_mapping, use_delta_format, partition_by
):
    table = share.add_table(column_mapping=column_mapping, partition_by=partition_by)
    table.add_file([row(n, name="old") for n in range(1, 6)], row_group_size=2)
    share.clock.advance(days=1)
    table.put(1, name="new", by=by)
    table.delete(2, by=by)
    table.remove(3, by=by)
    table.add_column("extra")
    table.put(6, name="added", extra="x")

    records = official_client(share, "things", use_delta_format=use_delta_format).to_dict("records")

    assert names(records) == names(table.live_rows()) == {1: "new", 4: "old", 5: "old", 6: "added"}
    assert [number(record) for record in records if record[TOMBSTONE]] == [2]
    assert {record["workspace_id"] for record in records} == {"workspace-a"}


def test_column_mapping_reaches_nested_fields(share, official_client):
    point = pa.struct([("x", pa.int64())])
    columns = {"one": point, "many": pa.list_(point), "named": pa.map_(pa.string(), point)}
    table = share.add_table(columns=columns, column_mapping="name")
    file = table.add_file([row(1, one={"x": 1}, many=[{"x": 2}], named={"a": {"x": 3}})])

    (record,) = official_client(share, "things").to_dict("records")

    assert b"named" not in file.content
    assert record["one"] == {"x": 1}
    assert list(record["many"]) == [{"x": 2}]
    assert record["named"] == [("a", {"x": 3})]


def test_live_rows_keep_the_highest_generation_then_version_then_stamp():
    table = Table()
    early = table.clock.ago(hours=1)
    table.add_file([row(1, early, generation=1, name="wins"), row(1, version=9, name="loses")])
    table.add_file([row(2, early, version=2, name="wins"), row(2, name="loses")])
    table.add_file([row(3, name="wins"), row(3, early, name="loses"), row(3, None, name="loses")])
    table.add_file([tombstone(4), row(4, name="loses")])

    assert names(table.live_rows()) == {1: "wins", 2: "wins", 3: "wins"}


def test_live_rows_are_in_the_form_of_records():
    cases = {
        "big": ("long", 9007199254740993, 9007199254740993),
        "nan": ("double", float("nan"), None),
        "single": ("float", 0.1, 0.1),
        "money": ("decimal(38,18)", Decimal("1E-18"), "0.000000000000000001"),
        "raw": ("binary", b"\x00\xff", "00ff"),
        "texts": (pa.list_(pa.string()), ["a\0"], ["a\ufffd"]),
        "pairs": (pa.map_(pa.int32(), pa.bool_()), [(1, True)], {"1": True}),
        "local": ("timestamp_ntz", NOW.replace(tzinfo=None), "2025-03-10T12:00:00.000000"),
        "far": (
            "timestamp",
            datetime(9999, 12, 31, tzinfo=timezone.utc),
            "9999-12-31T00:00:00.000000+00:00",
        ),
    }
    table = Table({name: case[0] for name, case in cases.items()})
    table.add_file([row(1, workspace_id=None, **{k: case[1] for k, case in cases.items()})])

    (record,) = table.live_rows()

    assert {name: record[name] for name in cases} == {k: case[2] for k, case in cases.items()}
    assert record["workspace_id"] == ""


def test_live_rows_follow_the_tables_schema_and_not_a_files():
    table = Table({"name": "string", "n": "long"}, metadata_columns=False, partition_by=["n"])
    not_utf8 = pa.array([b"a\xff"]).view(pa.string())
    table.add_file(pa.table({"NAME": not_utf8}), partition_values={"n": "7"})
    table.add_file(parquet_bytes(pa.table({"other": [1]})), partition_values={"n": ""})

    assert table.live_rows() == [{"name": "a\ufffd", "n": 7}, {"name": None, "n": None}]


def test_upkeep_changes_files_and_not_content():
    table = Table()
    table.put(1, name="one")
    table.put(2, name="two")
    table.delete(2)
    table.clock.advance(days=38)

    table.expire_tombstones()
    table.put(3, name="three")
    table.restamp()
    table.compact()

    assert len(table.files) == 1
    assert [(number(r), r[VERSION], r[STAMP]) for r in table.rows()] == [
        (1, 1, table.clock.now),
        (3, 1, table.clock.now),
    ]


def test_entity_that_comes_back_starts_a_generation():
    table = Table()
    table.put(1)
    table.delete(1)
    table.put(1)

    assert [(r[GENERATION], r[VERSION]) for r in table.live_rows()] == [(1, 3)]


def test_recreated_table_has_a_new_id_and_starts_at_version_zero():
    table = Table()
    table.put(1)
    old = table.snapshot()

    table.recreate([row(2)])

    assert table.snapshot().metadata["id"] != old.metadata["id"]
    assert table.snapshot().version == 0
    assert list(map(number, table.live_rows())) == [2]


@pytest.mark.parametrize(
    ("name", "count"),
    list(zip(TABLE_NAMES, [4, 10, 3, 9, 35, 35, 5, 6, 6, 8, 5, 2, 6], strict=True)),
)
def test_official_client_reads_a_table_replayed_from_its_log(
    share, official_client, delta_tables, name, count
):
    share.serve("real", read_snapshot(delta_tables / name / "delta"))

    assert len(official_client(share, "real", use_delta_format=True)) == count
    expected = expected_rows(delta_tables / name)
    assert expected is None or len(expected) == count


@pytest.mark.parametrize("name", ["dv-partitioned-with-checkpoint", "dv-with-columnmapping"])
def test_replayed_deletion_vectors_leave_the_authors_rows(
    share, official_client, delta_tables, name
):
    share.serve("real", read_snapshot(delta_tables / name / "delta"))

    records = official_client(share, "real").to_dict("records")

    assert in_order(records) == expected_rows(delta_tables / name)
