"""From batches, the loader makes the tables that the stock target makes from RECORDs."""

import json
import math
import random
import struct
from decimal import Decimal

import pyarrow as pa
import pytest
from s3fs import S3FileSystem

from tap_atlassian_datalake.targets.postgres import binary_copy, writer
from tests.delta.cases import every_type
from tests.delta.serving import serve
from tests.e2e.s3 import BUCKET
from tests.e2e.tables import add_enhanced, add_things, rebuild_enhanced
from tests.singer.runs import sync
from tests.support.rows import row
from tests.targets.loading import ODD_NAMES, Copy, batch, batching, record, schema

ROW_BY_ROW = "loaded row by row"


def assert_same(copy, stock):
    found, expected = copy.contents(), stock.contents()
    assert any(rows for _, rows in expected.values())
    assert found.keys() == expected.keys()
    for table, (definitions, rows) in expected.items():
        assert found[table][0] == definitions
        for found_row, expected_row in zip(found[table][1], rows, strict=True):
            assert found_row == expected_row


def test_stock_target_stores_the_same_values_without_validation(share, postgres):
    serve(share, every_type()[0])
    records = sync(share).ok().stdout
    stock, unvalidated = Copy.stock(postgres), Copy.stock(postgres, "lax", validate_records=False)

    stock.load(records).ok()
    unvalidated.load(records).ok()

    assert_same(unvalidated, stock)


def test_every_type_at_every_depth_is_stored_alike(share, postgres, tmp_path, caplog, monkeypatch):
    # So that a file is split and encoded in slices, as a large one is.
    monkeypatch.setattr(binary_copy, "_BLOCK_BYTES", 8000)
    monkeypatch.setattr(writer, "_LEAST_BYTES_TO_SPLIT", 0)
    serve(share, every_type()[0])
    stock = Copy.stock(postgres)
    stock.load(sync(share).ok().stdout).ok()

    for form in ("arrow", "parquet"):
        copy = Copy(postgres, form)
        copy.load(sync(share, **batching(tmp_path, form, size=5)).ok().stdout).ok()

        assert_same(copy, stock)
    assert ROW_BY_ROW not in caplog.text
    assert not list(tmp_path.rglob("*.*"))


def test_numbers_keep_every_digit_and_their_scale(share, postgres, tmp_path):
    draw = random.Random(0)
    doubles = [
        *(sign * 10.0**power for power in range(-25, 25) for sign in (1, -1.5)),
        *struct.unpack("200d", draw.randbytes(1600)),
        *(round(draw.uniform(-1e5, 1e5), draw.randrange(6)) for _ in range(200)),
    ]
    columns = {"double": doubles}
    for scale in (0, 1, 4, 7, 38):
        wholes = (draw.randrange(10 ** draw.randrange(39)) * draw.choice((1, -1)) for _ in doubles)
        decimals = [Decimal(f"{whole}e-{scale}") for whole in wholes]
        columns[f"scale_{scale}"] = pa.array(decimals, pa.decimal128(38, scale))
    serve(share, columns)
    stock, copy = Copy.stock(postgres), Copy(postgres, "copy")

    stock.load(sync(share).ok().stdout).ok()
    copy.load(sync(share, **batching(tmp_path, size=64)).ok().stdout).ok()

    assert_same(copy, stock)


@pytest.mark.parametrize("hard_delete", [True, False])
def test_edits_deletes_and_a_new_column_are_stored_alike(
    share, postgres, tmp_path, caplog, hard_delete
):
    things, enhanced = add_things(share, files=2), add_enhanced(share, "1", "2", "3")
    odd = share.add_table("Odd name", dict.fromkeys(ODD_NAMES, "string"))
    odd.add_file([row(n, **{name: name for name in ODD_NAMES}) for n in (1, 2)])
    stock = Copy.stock(postgres, hard_delete=hard_delete)
    copy = Copy(postgres, "copy", hard_delete=hard_delete)

    def load_both():
        # The stock target removes tombstones only on activation.
        activation = {"emit_activate_version_messages": True, "ledger_path": str(tmp_path / "a")}
        stock.load(sync(share, state=stock.state, **activation).ok().stdout).ok()
        settings = batching(tmp_path, size=4) | activation | {"ledger_path": str(tmp_path / "b")}
        copy.load(sync(share, state=copy.state, **settings).ok().stdout).ok()

    load_both()
    assert_same(copy, stock)

    share.clock.advance(days=1)
    things.add_column("labels", pa.list_(pa.string()))
    things.put(1, name=None, labels=["new"])
    things.put(11, name="added")
    things.delete(2, 7)
    odd.put(1, **dict.fromkeys(ODD_NAMES, "edited"))
    rebuild_enhanced(enhanced, "2", "4", status="Done")
    load_both()
    for each in (stock, copy):
        # An activation marks rows with the target's own time.
        postgres.query(
            f"UPDATE {each.schema}.jira_issue_enhanced_table SET _sdc_deleted_at = 'epoch'"
            " WHERE _sdc_deleted_at IS NOT NULL"
        )
    assert_same(copy, stock)
    assert len(postgres.rows("copy", "things")) == (9 if hard_delete else 11)
    assert ROW_BY_ROW not in caplog.text


@pytest.mark.parametrize(
    "ids",
    [([1, 2, 1], [3, 3, 2]), ([1, 2], [3, 1], [4]), ([0.0, -0.0, 1.5], [1.5])],
    ids=["in one file", "across files", "zeros"],
)
def test_later_row_wins_when_a_key_repeats(postgres, tmp_path, ids):
    declared = schema(key=("id", "site"), id="number", site="string")
    records, batches = [], []
    for number, file in enumerate(ids):
        names = [f"{number}.{place}" for place in range(len(file))]
        records += [record(id=i, site="", name=n) for i, n in zip(file, names, strict=True)]
        batches += [batch(tmp_path / f"{number}", id=file, site=[""] * len(file), name=names)]
    stock, copy = Copy.stock(postgres), Copy(postgres, "copy")

    stock.load(declared, *records).ok()
    copy.load(declared, *batches).ok()

    assert_same(copy, stock)


def test_loaders_take_turns_on_one_table_and_keep_the_order_of_messages(postgres, tmp_path):
    Copy.stock(postgres, "copy").load(schema(old="string"), record(id=1, name="a", old="kept")).ok()
    copy = Copy(postgres, "copy")
    (tmp_path / "2").write_text('{"id": 3, "name": "from JSONL"}\n')
    jsonl = {"encoding": {"format": "jsonl"}, "manifest": [(tmp_path / "2").as_uri()]}

    copy.load(
        schema(),
        *(record(id=number, name="early") for number in (1, 2, 3)),
        arrow := batch(tmp_path / "1", name=["from Arrow"] * 2, id=[1, 2], undeclared=[1, 2]),
        arrow | jsonl,
        batch(tmp_path / "empty", id=[], name=[]),
        record(id=2, name="late"),
    ).ok()

    assert copy.rows(columns=("id", "name", "old")) == [
        (1, "from Arrow", "kept"),
        (2, "late", None),
        (3, "from JSONL", None),
    ]


@pytest.mark.parametrize(
    ("earlier", "settings"),
    [
        (schema(key=()), {}),
        (schema(size="string"), {}),
        (None, {"interpret_content_encoding": True}),
        (None, {"sanitize_null_text_characters": True}),
        (None, {"stream_maps": {"things": {"name": "md5(name)"}}}),
        (None, {"flattening_enabled": True, "flattening_max_depth": 1}),
    ],
    ids=["no primary key", "another type", "bytea", "sanitizing", "stream map", "flattening"],
)
def test_what_copy_cannot_load_goes_row_by_row(postgres, tmp_path, caplog, earlier, settings):
    declared = schema(
        size="integer",
        ratio="number",
        hex={"type": ["string", "null"], "contentEncoding": "base16"},
        price={"type": ["string"], "format": "x-singer.decimal", "precision": 20, "scale": 9},
        owner={"type": ["object"], "properties": {"id": {"type": ["integer"]}}},
    )
    values = {"id": 1, "name": "a", "size": 5, "ratio": 0.1 + 0.2, "hex": "00ff"}
    columns = {name: [value] for name, value in values.items()}
    columns |= {"price": [Decimal("1e-9")], "owner": pa.array(['{"id": 7}'], pa.json_())}
    stock, copy = Copy.stock(postgres, **settings), Copy(postgres, "copy", **settings)
    if earlier:
        stock.load(earlier).ok()
        copy.load(earlier).ok()

    stock.load(declared, record(**values, price="0.000000001", owner={"id": 7})).ok()
    copy.load(declared, batch(tmp_path / "1", **columns)).ok()

    assert_same(copy, stock)
    assert ROW_BY_ROW in caplog.text
    assert not list(tmp_path.iterdir())


def test_another_taps_arrow_types_are_stored_alike(postgres, tmp_path, caplog):
    strings = {"type": ["array", "null"], "items": {"type": ["string", "null"]}}
    small = {"type": ["integer"], "minimum": 0, "maximum": 9}
    declared = schema(tags=strings, lines=strings, small=small, ratio="number", absent="object")
    tags = [None, [], ["2025-01-31", None]]
    columns = {
        "id": pa.array([1, 2, 3], pa.uint8()),
        "name": pa.array(["a", None, ""], pa.large_string()),
        "tags": pa.array(tags),
        "small": pa.array([0, 5, 9]),
        "ratio": pa.array([math.nan, -math.inf, 1.0]),
    }
    lines = pa.array([json.dumps(each, indent=1) for each in tags], pa.json_())
    settings = {"add_record_metadata": False, "activate_version": False}
    stock, copy = Copy.stock(postgres, **settings), Copy(postgres, "copy", **settings)

    rows = pa.table(columns).to_pylist()
    stock.load(declared, *(record(**each, lines=each["tags"]) for each in rows)).ok()
    copy.load(declared, batch(tmp_path / "1", **columns, lines=lines)).ok()

    assert_same(copy, stock)
    assert ROW_BY_ROW not in caplog.text


def test_files_in_s3_are_loaded_and_left_there(share, postgres, s3):
    add_things(share)
    storage = {"root": f"s3://{BUCKET}/loader", "params": s3}
    batch_config = {"encoding": {"format": "arrow"}, "storage": storage}
    stock, copy = Copy.stock(postgres), Copy(postgres, "copy", batch_config=batch_config)

    stock.load(sync(share).ok().stdout).ok()
    copy.load(sync(share, batch_config=batch_config).ok().stdout).ok()

    assert_same(copy, stock)
    assert len(S3FileSystem(**s3).find(f"{BUCKET}/loader")) == 1


def test_text_survives_a_connection_in_another_encoding(postgres, tmp_path):
    postgres.query(f"ALTER DATABASE {postgres.name} SET client_encoding = 'LATIN1'")
    copy = Copy(postgres, "copy")

    copy.load(schema(), batch(tmp_path / "1", id=[1], name=["é"])).ok()

    assert copy.rows() == [(1, "é")]
