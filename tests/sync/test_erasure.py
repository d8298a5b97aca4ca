"""What is no longer sent is erased, and a table that leaves the share is named."""

from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support import catalog
from tests.support.logs import logged, refusal
from tests.support.tables import NOW
from tests.sync.job import Job, sent

VALUES = {
    "text": ("string", "a@example.com"),
    "whole": ("long", 1),
    "real": ("double", 0.5),
    "flag": ("boolean", True),
    "bytes": ("binary", b"a"),
    "day": ("date", date(2025, 1, 1)),
    "moment": ("timestamp", NOW),
    "amount": ("decimal(10,2)", Decimal("1.50")),
    "texts": (pa.list_(pa.string()), ["a"]),
    "pairs": (pa.map_(pa.string(), pa.int64()), [("a", 1)]),
    "owner": (pa.struct({"mail": pa.string(), "id": pa.int64()}), {"mail": "a", "id": 1}),
}
REMOVED = {"things": dict.fromkeys(VALUES)}


@pytest.fixture(params=[{}, {"emit_activate_version_messages": True}], ids=["ledger", "no ledger"])
def job(share, request):
    return Job(share, **request.param)


@pytest.fixture
def table(share, job):
    table = share.add_table("things", {name: kind for name, (kind, _) in VALUES.items()})
    for n in (1, 2):
        content = {name: value for name, (_, value) in VALUES.items()}
        table.put(n, stamp=share.clock.ago(days=10 * n), **content)
    job.first = job.sync()
    return table


def stored(job, name):
    return [each[name] for each in job.target.rows("things")]


def properties(run):
    (message,) = run.of_type("SCHEMA")
    return message["schema"]["properties"]


@pytest.mark.parametrize("how", ["dropped", "deselected", "mapped away"])
def test_a_column_is_sent_as_null_once_and_then_left_out(job, table, share, how):
    if how == "dropped":
        table.schema = table.schema | {"fields": table.schema["fields"][1:]}
        table.commit()
    elif how == "deselected":
        job.catalog = catalog.deselect_column(catalog.discover(share.config()), "things", "text")
    else:
        job.settings["stream_maps"] = {"things": {"text": None}}

    job.sync()
    assert stored(job, "text") == [None, None]
    table.put(3)
    run = job.sync()
    assert (sent(run), "text" in properties(run)) == ([3], False)


@pytest.mark.parametrize("batches", [None, "arrow", "parquet"])
def test_a_column_of_any_type_keeps_its_schema_while_it_is_erased(job, table, tmp_path, batches):
    config = batches and {"encoding": {"format": batches}, "storage": {"root": str(tmp_path)}}

    run = job.sync(stream_maps=REMOVED, batch_config=config)

    for name in VALUES:
        assert properties(run)[name] == properties(job.first)[name]
        assert stored(job, name) == [None, None]


def test_a_member_is_erased_with_its_column_sent_again(job, table, share):
    discovered = catalog.discover(share.config())
    job.catalog = catalog.deselect_member(discovered, "things", "owner", "mail")
    job.sync()
    assert stored(job, "owner") == [{"id": 1}, {"id": 1}]


def test_a_column_that_is_only_spelled_otherwise_is_not_erased(job, table):
    run = job.sync(stream_maps={"things": {"Text": "text", "text": None}})
    assert {"text", "Text"} & properties(run).keys() == {"Text"}
    assert "`text` is now sent as `Text`" in logged(run, "WARNING")


def test_an_interrupted_erasure_is_finished(job, table):
    job.settings["stream_maps"] = REMOVED
    job.fail_at(table.files[1])
    assert sent(job.sync()) == [2]
    assert stored(job, "text") == [None, None]


@pytest.mark.parametrize("job", [{}], indirect=True)
def test_a_full_refresh_erases_what_the_ledger_knows_to_have_been_sent(job, table):
    job.sync(stream_maps=REMOVED, full_refresh=True)
    assert stored(job, "text") == [None, None]


def test_a_table_that_leaves_the_share_fails_one_run_after_the_others(job, table, share):
    share.add_table("zebras").put(1)
    share.drop_table("things")

    run = job.run()

    assert "Drop things there" in refusal(run)
    assert sent(run, "zebras") == [1]
    assert run.stderr.index("Summary of zebras") < run.stderr.index("things failed")
    assert not logged(job.sync(), "WARNING")
