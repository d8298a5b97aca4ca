"""A changed type stops the table, and an alias that is no longer sent is named."""

import pyarrow as pa
import pytest

from tests.support import delta_types
from tests.support.logs import logged
from tests.support.tables import row
from tests.sync.job import sent


def retype(table, kind, rows=()):
    new = delta_types.to_delta(kind)
    fields = [f | {"type": new} if f["name"] == "size" else f for f in table.schema["fields"]]
    table.schema = table.schema | {"fields": fields}
    table.overwrite(rows)


def as_format_1(job):
    job.saved().update(state_format=1, target_columns=None, table_address=None, live_rows=None)


CHANGES = [
    ("integer", "double", "`size` of things from integer to number"),
    ("long", "string", "from integer to string"),
    ("string", "long", "from string to integer"),
    ("date", "timestamp_ntz", "from date to date-time"),
    ("string", "binary", "from string to base16"),
    ("decimal(10,2)", "decimal(12,4)", "from decimal(10,2) to decimal(12,4)"),
    (pa.list_(pa.int32()), pa.list_(pa.string()), "from array of integer to array of string"),
]
NESTED = [
    (pa.struct({"n": pa.int32()}), pa.struct({"n": pa.float64()}), "`size.n` of things from"),
    (pa.map_(pa.string(), pa.int32()), pa.map_(pa.string(), pa.string()), "object of integer to"),
]


@pytest.mark.parametrize(
    ("old", "new", "words", "state_format"),
    [(*each, 2) for each in CHANGES + NESTED] + [(*each, 1) for each in CHANGES],
    ids=str,
)
def test_a_changed_type_fails_its_table_before_any_message(
    job, share, old, new, words, state_format
):
    table = share.add_table("things", {"size": old})
    table.put(1)
    job.sync()
    if state_format == 1:
        as_format_1(job)
    retype(table, new, [row(1)])

    run = job.run()

    assert (run.exit_code, run.stdout) == (1, "")
    assert words in logged(run, "ERROR")
    assert "Drop the table" in logged(run, "ERROR")


def test_warn_lets_a_changed_type_through_once(job, share):
    table = share.add_table("things", {"size": "integer"})
    table.put(1, size=1)
    job.sync()
    retype(table, "double", [row(1, size=0.5)])
    assert "from integer to number" in logged(job.sync(on_type_change="warn"), "WARNING")
    job.assert_exact(table)
    assert logged(job.sync(), "WARNING") == ""


def test_a_type_that_a_map_changes_fails_too(job, table):
    job.sync()
    run = job.run(stream_maps={"things": {"name": "int(envelope_fields_version)"}})
    assert "`name` of things from string to integer" in logged(run, "ERROR")


def test_a_column_that_comes_back_must_have_its_old_type(job, share):
    table = share.add_table("things", {"size": "integer"})
    job.sync()
    job.sync(stream_maps={"things": {"size": None}})
    retype(table, "string")
    assert "from integer to string" in logged(job.run(), "ERROR")


@pytest.mark.parametrize(
    ("old", "new"),
    [("byte", "integer"), ("integer", "long"), (pa.list_(pa.int16()), pa.list_(pa.int64()))],
)
def test_a_wider_integer_needs_nothing(job, share, old, new):
    table = share.add_table("things", {"size": old})
    table.put(1, stamp=share.clock.ago(days=3))
    table.put(2)
    job.sync()
    retype(table, new, table.rows()[:1])
    run = job.sync()
    assert (sent(run), logged(run, "WARNING")) == ([], "")


def test_an_alias_that_is_no_longer_sent_is_named(job, table):
    job.sync()
    run = job.sync(stream_maps={"things": {"__alias__": "stuff"}})
    assert "no longer sending the table things" in logged(run, "WARNING")
