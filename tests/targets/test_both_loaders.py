"""What the PostgreSQL loader and the DuckDB loader both promise."""

import pyarrow as pa
import pytest

from tests.targets.loading import ODD_NAMES, Copy, DuckDBCopy, batch, record, schema, state

GONE = "2025-01-31T09:00:00+00:00"
DELETED_AT = {"_sdc_deleted_at": {"type": ["string", "null"], "format": "date-time"}}


@pytest.fixture(params=["postgres", "duckdb"])
def copy(request, tmp_path):
    if request.param == "duckdb":
        return DuckDBCopy(tmp_path / "copy.duckdb")
    return Copy(request.getfixturevalue("postgres"), "copy", hard_delete=True)


@pytest.fixture(params=["records", "batches"])
def send(request, tmp_path):
    """Makes the messages for some rows. A row with no name is a tombstone."""

    def messages(*rows):
        ids, names = map(list, zip(*rows, strict=True))
        marks = [None if name else GONE for name in names]
        if request.param == "records":
            return [
                record(id=i, name=name, _sdc_deleted_at=mark)
                for i, name, mark in zip(ids, names, marks, strict=True)
            ]
        marks = pa.array(marks, pa.string()).cast(pa.timestamp("us", "UTC"))
        names = pa.array(names, pa.string())
        return [batch(tmp_path / f"{hash(rows)}", id=ids, name=names, _sdc_deleted_at=marks)]

    return messages


def test_tombstones_are_removed_as_they_load(copy, send):
    declared = schema(**DELETED_AT)

    copy.load(
        declared,
        *send((1, "a"), (2, "b"), (3, "c"), (4, "d"), (4, None), (5, None), (5, "back"), (9, None)),
        *send((1, None), (6, "f")),
    ).ok()
    assert copy.rows() == [(2, "b"), (3, "c"), (5, "back"), (6, "f")]

    copy.load(declared, *send((2, None), (3, "edited"), (1, "back"), (8, None))).ok()
    assert copy.rows() == [(1, "back"), (3, "edited"), (5, "back"), (6, "f")]


def test_key_comes_back_after_a_tombstone_in_the_same_run(copy, send):
    rows = [*send((1, "a"), (2, "b"), (1, None)), *send((1, "again")), *send((2, None))]
    copy.load(schema(**DELETED_AT), *rows).ok()
    assert copy.rows() == [(1, "again")]


def test_tombstones_stay_marked_without_hard_delete(copy, send):
    copy.settings["hard_delete"] = False

    copy.load(schema(**DELETED_AT), *send((1, "a"), (2, "b")), *send((1, None))).ok()

    rows = copy.rows(columns=("id", "name", "_sdc_deleted_at"))
    assert [(i, name, bool(mark)) for i, name, mark in rows] == [(1, None, True), (2, "b", False)]


def test_stream_with_no_key_is_appended_without_its_tombstones(copy, send):
    copy.load(schema(key=(), **DELETED_AT), *send((1, "a"), (1, "a"), (1, None))).ok()

    assert copy.rows() == [(1, "a"), (1, "a")]


def test_rows_keep_their_order_across_a_change_of_schema(copy, send):
    copy.load(
        schema(**DELETED_AT),
        *send((1, "early"), (2, "b")),
        schema(**DELETED_AT, added="string"),
        *send((1, "late")),
        record(id=3, name="c", added="x"),
    ).ok()

    assert copy.rows(columns=("id", "name", "added")) == [
        (1, "late", None),
        (2, "b", None),
        (3, "c", "x"),
    ]


def test_table_gains_columns_of_any_name(copy, tmp_path):
    names = [*ODD_NAMES, "done_%", "%(x)s", ":x", "a?", "$1"]
    values = {name: name for name in names}
    copy.load(schema(stream='50% "done"')).ok()

    copy.load(
        schema(stream='50% "done"', **dict.fromkeys(names, "string")),
        batch(tmp_path / "1", '50% "done"', id=[1], **{name: [name] for name in names}),
        record('50% "done"', id=2, **values),
    ).ok()

    assert copy.rows('50% "done"', names) == [tuple(names)] * 2


@pytest.mark.parametrize("validate_records", [True, False])
@pytest.mark.parametrize(
    "bad",
    [
        record(id="private"),
        record(id=None, name="private"),
        record(id=1, name="private", flag="private"),
        record(id=1, _sdc_deleted_at="private"),
        {"type": "RECORD", "record": {"name": "private"}},
        '{"type": "RECORD", "record": {"name": "private',
    ],
    ids=["number", "null key", "boolean", "time", "no stream", "cut short"],
)
def test_bad_record_fails_the_load_and_is_not_logged(copy, caplog, bad, validate_records):
    copy.settings["validate_records"] = validate_records

    run = copy.load(schema(flag="boolean", **DELETED_AT), state(1), bad)

    assert (run.exit_code, run.stdout) == (1, "")
    assert caplog.messages[-1].endswith(("Check the tap.", "and run again."))
    assert "private" not in caplog.text


@pytest.mark.parametrize(
    "columns",
    [{"id": ["private"]}, {"id": [1], "owner": pa.array(["private"], pa.json_())}],
    ids=["number", "JSON"],
)
def test_bad_batch_fails_the_load_and_is_not_logged(copy, caplog, tmp_path, columns):
    run = copy.load(schema(owner="object"), state(1), batch(tmp_path / "1", **columns))

    assert (run.exit_code, run.stdout) == (1, "")
    assert caplog.messages[-1].startswith("things: ")
    assert "private" not in caplog.text
