"""target-duckdb-arrow: its values, the files that it carries on with, and its failures."""

import json
import random
import resource
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest

from tests.copy.pipelines import found
from tests.delta.cases import every_type
from tests.delta.serving import serve
from tests.e2e.tables import add_every_type, add_things
from tests.reports.running import tap
from tests.singer.runs import sync
from tests.support.rows import row
from tests.targets.loading import ODD_NAMES, DuckDBCopy, batch, batching, record, schema, state

LOADER = Path(sys.executable).with_name("target-duckdb-arrow")


@pytest.fixture
def copy(tmp_path):
    # The file has the schema's name, and its folder does not exist.
    return DuckDBCopy(tmp_path / "output" / "atlassian.duckdb")


def start(copy, *messages, **options):
    """Start the loader as a process, and leave its input open."""
    config = copy.path.parent.with_name("target.json")
    config.write_text(json.dumps(copy.settings))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    loader = subprocess.Popen([LOADER, "--config", config], text=True, **pipes, **options)
    print(*map(json.dumps, messages), sep="\n", file=loader.stdin, flush=True)
    return loader


def verify(share, copy):
    return tap(share, "--verify", "--json", copy_url=f"duckdb:///{copy.path}")


@pytest.mark.parametrize("form", [None, "arrow", "parquet", "jsonl"])
def test_every_type_at_every_depth_keeps_its_value(share, copy, tmp_path, form):
    stored, expected = every_type()
    serve(share, stored)

    copy.load(sync(share, **(batching(tmp_path, form) if form else {})).ok().stdout).ok()

    types = {name: kind for name, kind, *_ in copy.query("DESCRIBE things")}
    spellings = {
        "timestamp_top": "strftime({}, '%Y-%m-%dT%H:%M:%S.%f+00:00')",
        "timestamp_ntz_top": "strftime({}, '%Y-%m-%dT%H:%M:%S.%f')",
        **dict.fromkeys(("date_top", "whole_decimal_top", "money_top"), "{}::VARCHAR"),
    }
    names = stored.column_names
    selected = ", ".join(spellings.get(name, "{}").format(name) for name in names)
    rows = copy.query(f"SELECT {selected} FROM things ORDER BY _sdc_sequence")
    for values, sent in zip(rows, expected, strict=True):
        for name, value in zip(names, values, strict=True):
            is_json = types[name] == "JSON" and value is not None
            assert repr(json.loads(value) if is_json else value) == repr(sent[name]), name
    assert [types[f"{name}_top"] for name in ("long", "money", "date", "timestamp")] == [
        *("BIGINT", "DECIMAL(9,2)", "DATE", "TIMESTAMP")
    ]


def test_verify_and_check_copy_read_the_file(share, copy, tmp_path):
    add_every_type(share)
    things = add_things(share)
    odd = share.add_table("Odd name", dict.fromkeys(ODD_NAMES, "string"))
    odd.add_file([row(1, **{name: name for name in ODD_NAMES})])
    settings = {
        **batching(tmp_path),
        "target_load_method": "upsert",
        "check_copy": True,
        "copy_url": f"duckdb:///{copy.path}",
    }

    def run():
        share.clock.advance(days=1)
        copy.load(sync(share, state=copy.state, **settings).ok().stdout).ok()

    run()
    things.put(1, name="edited")
    things.delete(2)
    run()
    assert found(verify(share, copy)) == {}

    copy.query("DELETE FROM things WHERE name = 'thing 3'")
    assert found(verify(share, copy)) == {"missing": 1}
    run()
    assert found(verify(share, copy)) == {}


def test_it_takes_turns_with_target_duckdb_on_one_file(share, duckdb_copy, tmp_path):
    table = add_every_type(share)
    settings = {"target_load_method": "upsert"}
    copy = DuckDBCopy(Path(duckdb_copy.path))
    duckdb_copy.load(sync(share, **settings).ok())

    for entity, loader in enumerate([copy, duckdb_copy, copy], start=1):
        share.clock.advance(days=1)
        table.delete(entity)
        # With no state, every row is sent again, and replaces the other loader's.
        if loader is copy:
            copy.load(sync(share, **settings, **batching(tmp_path)).ok().stdout).ok()
        else:
            duckdb_copy.load(sync(share, **settings).ok())
        assert found(verify(share, copy), "every_type") == {}


@pytest.mark.parametrize(("hard_delete", "left"), [(True, []), (False, [(1, True)])])
def test_activation_removes_or_marks_older_versions(copy, hard_delete, left):
    copy.settings["hard_delete"] = hard_delete
    activate = {"type": "ACTIVATE_VERSION", "stream": "things"}
    marks = "SELECT id, _sdc_deleted_at IS NOT NULL FROM things ORDER BY id"

    copy.load(schema(), record(id=1), record(id=2), activate | {"version": 1}).ok()
    assert copy.query(marks) == [(1, False), (2, False)]

    copy.load(schema(), record(id=2) | {"version": 5}, activate | {"version": 5}).ok()
    assert copy.query(marks) == [*left, (2, False)]


def test_times_are_stored_in_utc(copy, tmp_path):
    declared = schema(at_time={"type": ["string"], "format": "date-time"})
    in_tokyo = pa.array([0], pa.timestamp("s", "Asia/Tokyo"))

    copy.load(
        declared,
        record(id=1, at_time="1970-01-01T02:00:00+02:00"),
        batch(tmp_path / "1", id=[2], at_time=in_tokyo),
    ).ok()

    assert copy.query("SELECT at_time::VARCHAR FROM things") == [("1970-01-01 00:00:00",)] * 2


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([schema(size="number")], "`size` is BIGINT in the table, and DOUBLE in SCHEMA"),
        ([schema(size="integer"), record(id=1, size=1.5)], "`size` has a value that is no int64"),
        ([schema(Name="string")], "differ only in case"),
    ],
)
def test_what_would_change_a_value_is_refused(copy, caplog, messages, cause):
    copy.load(schema(size="integer"), record(id=1, size=1)).ok()

    assert copy.load(*messages).exit_code == 1
    assert cause in caplog.messages[-1]
    assert copy.rows(columns=["size"]) == [(1,)]


def test_file_is_not_opened_before_the_first_schema(copy):
    copy.load(state(1)).ok()

    assert copy.state == {"number": 1}
    assert not copy.path.exists()


def test_file_that_is_no_database_is_named_and_kept(copy, caplog):
    copy.path.parent.mkdir()
    copy.path.write_text("notes\n" * 5000)

    assert copy.load(schema()).exit_code == 1
    assert "Check `path`" in caplog.messages[-1]
    assert copy.path.read_text() == "notes\n" * 5000


def test_running_loader_locks_out_another_and_its_kill_loses_nothing(copy, tmp_path, caplog):
    copy.load(schema(), record(id=1, name="a")).ok()
    edit = batch(file := tmp_path / "1", id=[1, 2], name=["edited", "b"])

    with start(copy, schema(), edit, state(1)) as loader:
        while file.exists():
            assert loader.poll() is None, loader.stderr.read()
            time.sleep(0.05)
        second = copy.load(schema(), record(id=3), state(2))
        loader.kill()
        assert loader.stdout.read() == ""

    assert (second.exit_code, second.stdout) == (1, "")
    assert "Close the program that has the file open" in caplog.messages[-1]
    assert copy.rows() == [(1, "a")]


def test_values_that_do_not_fit_in_memory_name_the_limit(copy, tmp_path, caplog):
    copy.settings["memory_limit"] = "20MB"
    rows = batch(tmp_path / "1", id=range(6), name=["x" * 5_000_000] * 6)

    assert copy.load(schema(), rows).exit_code == 1
    assert "Raise the loader's `memory_limit`" in caplog.messages[-1]


def test_full_disk_is_named_and_loses_nothing(copy, tmp_path):
    copy.load(schema(), record(id=1, name="a")).ok()
    most = copy.path.stat().st_size + 100_000
    names = [random.Random(n).randbytes(500).hex() for n in range(3000)]
    rows = batch(tmp_path / "1", id=range(3000), name=names)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))

    with start(copy, schema(), rows, state(1), preexec_fn=limit_files) as loader:
        stdout, stderr = loader.communicate()

    assert (loader.returncode, stdout) == (1, "")
    assert "Free some space" in stderr
    assert "Traceback" not in stderr
    assert copy.rows() == [(1, "a")]
