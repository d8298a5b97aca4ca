import json
import logging
import signal
import time
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from singer_sdk import Sink
from singer_sdk.helpers._batch import BaseBatchFileEncoding

from tap_atlassian_datalake.singer import batch_files
from tap_atlassian_datalake.sync import read
from tests.delta.cases import every_type
from tests.delta.serving import content, serve
from tests.e2e import packages
from tests.singer.runs import load, metric, properties, sync, things
from tests.support import catalog as catalogs
from tests.support import faults
from tests.support.logs import logged, refusal
from tests.support.process import start_tap
from tests.support.rows import number, row
from tests.support.target import Target, read_batch_file

every_format = pytest.mark.parametrize("form", ["arrow", "jsonl", "parquet"])

ARROW_SDK = ("singer-sdk==0.55.0b7", "nanoarrow>=0.7,<1")
READ_AS_A_SINK = """
import datetime, decimal, json, logging, sys, types
from singer_sdk.helpers._batch import BaseBatchFileEncoding
from singer_sdk.sinks import BatchSink

def spelt(value):
    if isinstance(value, decimal.Decimal):
        return float(value)
    is_moment = isinstance(value, datetime.datetime)
    return value.isoformat(timespec="microseconds") if is_moment else value.isoformat()

class PrintingSink(BatchSink):
    def process_batch(self, context):
        print(json.dumps(context["records"], default=spelt))

message = json.loads(sys.argv[1])
target = types.SimpleNamespace(config={}, logger=logging.getLogger(), initialized_at=0)
PrintingSink(target, "things", {"properties": {}}, []).process_batch_files(
    BaseBatchFileEncoding(**message["encoding"]), message["manifest"]
)
"""


def batching(root, form="jsonl", compression=None, size=None, **storage):
    encoding = {"format": form, "compression": compression}
    config = {"encoding": encoding, "storage": {"root": str(root), **storage}, "batch_size": size}
    return {"batch_config": config}


def files_of(run):
    """The rows of each announced file."""
    batches = run.of_type("BATCH")
    return [read_batch_file(url, each["encoding"]) for each in batches for url in each["manifest"]]


def rows_of(run):
    return [each for file in files_of(run) for each in file]


def five_files(share):
    table = share.add_table()
    for first in range(0, 10, 2):
        table.add_file([row(n, name=f"thing {n}") for n in (first, first + 1)])
    return table


@pytest.mark.parametrize(
    ("form", "compression", "suffix", "opening"),
    [
        ("jsonl", "gzip", ".jsonl.gz", b"\x1f\x8b"),
        ("jsonl", "none", ".jsonl", b'{"'),
        ("jsonl", None, ".jsonl", b'{"'),
        ("parquet", "gzip", ".parquet", b"PAR1"),
        ("parquet", "none", ".parquet", b"PAR1"),
    ],
)
def test_file_is_encoded_as_declared(share, tmp_path, form, compression, suffix, opening):
    table, target = things(share), Target()

    run = load(share, target, **batching(tmp_path, form, compression, prefix="lake-", params=None))

    (file,), (message,) = tmp_path.iterdir(), run.of_type("BATCH")
    assert message["encoding"] == {"format": form, "compression": compression or "none"}
    assert file.name.startswith("lake-things-")
    assert file.name.endswith(suffix)
    assert file.read_bytes().startswith(opening)
    if form == "parquet":
        codec = pq.read_metadata(file).row_group(0).column(0).compression
        assert codec == ("GZIP" if compression == "gzip" else "UNCOMPRESSED")
    assert target.live_rows("things") == table.live_rows()
    assert not run.records()


@every_format
@pytest.mark.parametrize("size", [3, None])
def test_every_type_has_the_value_of_its_record(share, tmp_path, form, size):
    data, expected = every_type()
    serve(share, data)

    run = sync(share, **batching(tmp_path, form, size=size)).ok()

    assert json.dumps(content(rows_of(run))) == json.dumps(expected)


def test_arrow_file_is_read_by_the_sdk_that_knows_the_format(share, tmp_path, once):
    programs = once.make("sdk-0.55", lambda folder: packages.install(folder, *ARROW_SDK))
    data, expected = every_type()
    serve(share, data)

    (message,) = sync(share, **batching(tmp_path, "arrow", "gzip")).ok().of_type("BATCH")
    loaded = packages.run(
        programs / "python", "-c", READ_AS_A_SINK, json.dumps(message), cwd=tmp_path
    ).ok()

    assert message["encoding"] == {"format": "arrow", "compression": "none"}
    assert json.dumps(content(loaded.json)) == json.dumps(expected)


def test_parquet_keeps_sql_types_and_warns_of_a_map_at_any_depth(share, tmp_path):
    data, _ = every_type(["top", "deep"])
    serve(share, data.select(["money_top", "timestamp_top", "date_top", "long_top", "long_deep"]))

    run = sync(share, **batching(tmp_path, "parquet")).ok()

    (file,) = tmp_path.iterdir()
    kept = [pa.decimal128(9, 2), pa.timestamp("us", "UTC"), pa.date32(), pa.int64()]
    assert pq.read_schema(file).types[:4] == kept
    assert "things has a map column" in logged(run, "WARNING")


@every_format
def test_struct_keeps_its_other_members_when_one_is_left_empty(share, tmp_path, form):
    serve(share, {"person": [{"id": 1, "contact": {"email": "secret@example.com"}}]})
    catalog = catalogs.discover(share.config())
    catalog = catalogs.deselect_member(catalog, "things", "person", "contact", "email")

    (sent,) = rows_of(sync(share, catalog=catalog, **batching(tmp_path, form)).ok())

    assert sent["person"] == {"id": 1, "contact": None if form == "parquet" else {}}


@every_format
def test_tables_own_column_does_not_pass_for_the_version(share, tmp_path, form):
    serve(share, {"v": [1], "_sdc_table_version": [0], "_sdc_deleted_at": ["then"]})
    target = Target(hard_delete=True)

    load(share, target, **batching(tmp_path, form))

    assert target.live_rows("things") == [{"v": 1}]


@every_format
def test_files_are_filled_to_the_batch_size_and_counted(share, tmp_path, form):
    five_files(share)

    run = sync(share, **batching(tmp_path, form, size=3)).ok()

    numbers = [list(map(number, file)) for file in files_of(run)]
    assert numbers == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9]]
    assert (metric(run, "record_count"), metric(run, "batch_count")) == (10, 4)


def test_file_ends_early_when_its_rows_are_large(share, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_files, "MAX_FILE_BYTES", 1)
    monkeypatch.setattr(read, "_MAX_WAITING_FILES", 1)
    five_files(share)

    assert list(map(len, files_of(sync(share, **batching(tmp_path)).ok()))) == [2] * 5


@every_format
@pytest.mark.parametrize("hard_delete", [True, False])
def test_edits_and_deletes_reach_the_target(share, tmp_path, form, hard_delete):
    table, target = five_files(share), Target(hard_delete=hard_delete)
    settings = {"emit_activate_version_messages": True, **batching(tmp_path, form)}
    first = load(share, target, **settings)
    share.clock.advance(hours=1)
    table.put(1, name="edited")
    table.delete(2, by="vector")

    second = load(share, target, **settings)
    quiet = load(share, target, **settings)

    (version,) = {m["version"] for m in first.of_type("ACTIVATE_VERSION")}
    versions = {number(each): each["_sdc_table_version"] for each in rows_of(second)}
    assert versions == {0: version, 1: version, 2: None, 3: version}
    assert properties(second)["_sdc_table_version"] == {"type": ["integer", "null"]}
    kinds = [message["type"] for message in second.messages]
    assert kinds[-3:] == ["BATCH", "ACTIVATE_VERSION", "STATE"]
    assert target.live_rows("things") == table.live_rows()
    assert len(target.rows("things")) == (9 if hard_delete else 10)
    assert not quiet.of_type("BATCH")
    assert len(list(tmp_path.iterdir())) == 2


def test_rows_carry_no_version_when_activation_is_off(share, tmp_path):
    things(share)

    run = sync(share, emit_activate_version_messages=False, **batching(tmp_path)).ok()

    assert [each["_sdc_table_version"] for each in rows_of(run)] == [None] * 3
    assert not run.of_type("ACTIVATE_VERSION")


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 3, 100])
def test_run_cut_after_any_message_is_completed_by_the_next(share, tmp_path, size):
    table, settings = five_files(share), batching(tmp_path, size=size)
    messages = sync(share, **settings).ok().messages

    for cut in range(len(messages)):
        target = Target(hard_delete=True)
        target.load(messages[:cut])
        load(share, target, **settings)

        assert target.live_rows("things") == table.live_rows()


@every_format
def test_failed_read_announces_its_rows_and_resumes_at_the_next_file(share, tmp_path, form):
    table, target = five_files(share), Target(hard_delete=True)
    settings = {"max_retries": 0, **batching(tmp_path, form)}
    # The first download is that of the file's keys.
    fault = share.inject(faults.status(500), faults.download_of(table.files[3]), times=None, skip=1)
    failed = sync(share, **settings)
    target.load(failed)
    fault.cancel()

    resumed = load(share, target, **settings)

    assert "things failed" in refusal(failed)
    assert not failed.of_type("ACTIVATE_VERSION")
    assert list(map(number, rows_of(failed) + rows_of(resumed))) == list(range(10))
    assert len(rows_of(resumed)) == 4
    assert target.live_rows("things") == table.live_rows()


@pytest.mark.slow
def test_stopped_run_announces_its_open_file_and_is_resumed(share, tmp_path):
    table, target, settings = (
        five_files(share),
        Target(hard_delete=True),
        batching(tmp_path, size=3),
    )
    # A slow second file makes the tap send the first file's rows alone, with their checkpoint.
    slow = faults.call(lambda: time.sleep(2 * read._MAX_WAITING_SECONDS + 1))  # noqa: SLF001
    share.inject(slow, on=faults.download_of(table.files[1]), skip=1)
    share.inject(faults.hang(), on=faults.download_of(table.files[2]), skip=1)
    with start_tap(share.config(**settings)) as tap:
        tap.read_until("BATCH")
        stopped = tap.finish(signal.SIGTERM)
    target.load(stopped)
    share.clear_faults()

    with start_tap(share.config(**settings), state=target.state) as tap:
        resumed = tap.finish().ok()
    target.load(resumed)

    assert stopped.exit_code == 128 + signal.SIGTERM
    assert [list(map(number, file)) for file in files_of(stopped)] == [[0, 1, 2], [3]]
    assert len(rows_of(resumed)) < 10
    assert target.live_rows("things") == table.live_rows()


@pytest.mark.parametrize(
    "settings",
    [
        {"stream_maps": {"things": {"name": "name.upper()"}}},
        {"flattening_enabled": True, "flattening_max_depth": 1},
    ],
    ids=["map", "flattening"],
)
def test_mapped_stream_falls_back_to_records(share, tmp_path, settings):
    share.add_table("things", {"name": "string", "tags": pa.list_(pa.string())}).put(1, name="a")

    run = sync(share, **settings, **batching(tmp_path)).ok()

    assert run.records() == sync(share, **settings).ok().records()
    assert "things is sent as RECORDs" in run.stderr
    assert not list(tmp_path.iterdir())


def test_masked_stream_stays_in_batches_with_the_values_of_its_records(share, tmp_path):
    things(share).delete(1)
    masks = {"__alias__": "masked", "name": "md5(self)", "site": "'eu'", "shard_id": None}
    flat = {"flattening_enabled": True, "flattening_max_depth": 1}
    by_row, in_files = Target(), Target()
    load(share, by_row, stream_maps={"things": masks | {"__filter__": "True"}}, **flat)

    run = load(share, in_files, stream_maps={"things": masks}, **flat, **batching(tmp_path))

    assert not run.records()
    assert [row["site"] for row in in_files.live_rows("masked")] == ["eu", "eu"]
    assert in_files.live_rows("masked") == by_row.live_rows("masked")


def test_map_of_another_stream_leaves_this_one_in_batches(share, tmp_path):
    things(share)
    things(share, name="mapped")

    run = sync(share, stream_maps={"mapped": {"name": "name[0]"}}, **batching(tmp_path)).ok()

    assert [message["stream"] for message in run.of_type("BATCH")] == ["things"]


def test_test_flag_sends_one_record_and_writes_no_file(share, tmp_path):
    things(share)

    assert len(sync(share, "--test", **batching(tmp_path)).ok().records()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("root", ["{}/file/batches", "nosuch://bucket"])
def test_unwritable_root_stops_the_run_and_loses_nothing(share, tmp_path, root):
    table, target = five_files(share), Target(hard_delete=True)
    things(share, name="zoo")
    (tmp_path / "file").touch()

    failed = sync(share, **batching(root.format(tmp_path)))
    target.load(failed)
    load(share, target, **batching(tmp_path))

    assert "`batch_config.storage`" in refusal(failed)
    assert {message["type"] for message in failed.messages} == {"SCHEMA", "STATE"}
    assert not failed.of_type("SCHEMA", "zoo")
    assert target.live_rows("things") == table.live_rows()


def test_stream_name_cannot_steer_a_file_out_of_the_root(share, tmp_path):
    things(share, name="a/../../b")

    sync(share, **batching(tmp_path / "root")).ok()

    assert [file.parent.name for file in tmp_path.rglob("*.jsonl")] == ["root"]


def read_as_an_sdk_target(message):
    loaded = []

    class ListSink(Sink):
        def process_record(self, record, context):
            raise AssertionError(record)

        def process_batch(self, context):
            loaded.extend(context["records"])

    # A real SDK target would take over this process's signals and logging.
    sink = ListSink(
        mock.Mock(config={}, logger=logging.getLogger(__name__)), "things", {"properties": {}}, []
    )
    sink.process_batch_files(BaseBatchFileEncoding(**message["encoding"]), message["manifest"])
    return loaded


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    "root", ["{}/my files é", "file://{}/my files é", "my files é", "{}/50%25"]
)
@pytest.mark.parametrize("prefix", [None, "to day/run 1-"])
def test_sdk_target_finds_the_file_under_any_name(share, tmp_path, monkeypatch, form, root, prefix):
    things(share)
    monkeypatch.chdir(tmp_path)

    run = sync(share, **batching(root.format(tmp_path), form, "gzip", prefix=prefix)).ok()

    monkeypatch.chdir(tmp_path.parent)
    (message,) = run.of_type("BATCH")
    assert list(map(number, read_as_an_sdk_target(message))) == [1, 2, 3]
    assert [folder.name for folder in tmp_path.iterdir()] == [root.rpartition("/")[2]]


def test_root_may_start_at_the_home_folder(share, tmp_path, monkeypatch):
    things(share)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    sync(share, **batching("~/batches")).ok()

    (file,) = tmp_path.rglob("*.jsonl")
    assert file.parent == tmp_path / "home" / "batches"


def test_empty_root_is_refused(share):
    assert "`batch_config.storage.root`" in refusal(sync(share, **batching("")))


@pytest.mark.parametrize("file_format", ["arrow", "parquet", "jsonl"])
@pytest.mark.parametrize(
    ("folder_mode", "modes"), [(0o755, (0o700, 0o600)), (0o2775, (0o2770, 0o660))]
)
def test_files_are_private_unless_their_folder_is_shared(
    share, tmp_path, file_format, folder_mode, modes
):
    things(share)
    tmp_path.chmod(folder_mode)
    root = tmp_path / "batches"

    sync(
        share, batch_config={"encoding": {"format": file_format}, "storage": {"root": str(root)}}
    ).ok()

    assert tuple(path.stat().st_mode & 0o7777 for path in (root, *root.iterdir())) == modes
