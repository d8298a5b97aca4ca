"""How a run ends: its summary, its metrics and its one line for each failure."""

import errno
import signal

import pytest

from tests.reports.running import tap
from tests.singer.runs import metric
from tests.support import faults
from tests.support.process import start_tap
from tests.support.rows import row, tombstone


def summary(run):
    lines = (line.partition("Summary of ")[2] for line in run.stderr.splitlines())
    return dict(line.split(": ", 1) for line in lines if line)


def errors(run):
    return [line for line in run.stderr.splitlines() if "| ERROR" in line]


@pytest.fixture
def three_tables(share):
    tables = [share.add_table(name) for name in ("first", "second", "third")]
    for table in tables:
        table.add_file([row(1)])
        table.add_file([row(2)])
    return tables


def test_summary_gives_files_rows_deletes_bookmark_and_freshness(share):
    table = share.add_table()
    table.add_file([row(1)])
    state = tap(share).ok().state
    table.add_file([row(2, share.clock.advance(hours=1)), tombstone(3, share.clock.now)])
    share.clock.advance(minutes=25)

    assert summary(tap(share, state=state).ok()) == {
        "things": "incremental read; 1 file read, 1 skipped (1 seen before); "
        "1 row and 1 delete sent; "
        "bookmark 2025-03-10T13:00:00Z, 25 min old."
    }


def test_failed_table_is_in_the_summary_and_its_cause_on_one_line(share, three_tables):
    share.inject(faults.status(500), faults.download_of(three_tables[1].files[1]), skip=1)

    run = tap(share, max_retries=0)

    assert run.exit_code == 1
    assert summary(run)["second"] == (
        "ended in the error above; 1 file read, 0 skipped; 1 row and 0 deletes sent; no bookmark."
    )
    assert summary(run)["third"].startswith("whole read, as there is no bookmark; 2 files read")
    assert "Total: 2 of 3 tables synced; 5 rows and 0 deletes sent." in run.stderr
    (line,) = (line for line in run.stderr.splitlines() if "answered 500" in line)
    assert "second failed" in line
    assert run.stderr.endswith("1 of 3 tables failed: second.\n")


@pytest.mark.slow
def test_stopped_run_says_how_far_each_stream_came(share, three_tables):
    gate = faults.Gate()
    share.always(gate, on=faults.storage_of(three_tables[1]))
    with start_tap(share.config()) as running:
        gate.wait_until_reached()
        run = running.finish(signal.SIGINT)

    assert run.exit_code == 128 + signal.SIGINT
    outcomes = [line.partition(";")[0] for line in summary(run).values()]
    assert outcomes == ["whole read, as there is no bookmark", "stopped"]
    assert "Total: 1 of 3 tables synced" in run.stderr


def test_refused_credentials_end_the_run_with_one_message(share, three_tables):
    share.always(faults.status(401), on=faults.query_of("second"))

    run = tap(share)

    (line,) = errors(run)
    assert (run.exit_code, list(summary(run))) == (1, ["first", "second"])
    assert "failed at second" in line


@pytest.mark.parametrize("flags", [(), ("--audit",)])
def test_full_disk_ends_the_run_with_one_message(share, three_tables, monkeypatch, flags):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)

    run = tap(share, *flags)

    (line,) = errors(run)
    assert (run.exit_code, summary(run)) == (1, {})
    assert "failed at first: cannot use the temporary folder: No space left" in line


def test_test_run_is_not_called_a_whole_read(share, three_tables):
    assert summary(tap(share, "--test").ok())["first"].startswith("sampled;")


def test_failed_table_is_not_blamed_on_workspace_ids(share, three_tables):
    three_tables[1].append([row(3, workspace_id="wanted")])
    share.always(faults.status(404), on=faults.query_of("second"))

    run = tap(share, workspace_ids=["wanted"])

    assert run.exit_code == 1
    assert not any("workspace_ids" in line for line in errors(run))
    assert "as second could not be read" in run.stderr


def test_corrected_workspace_ids_pass_a_test_run(share, three_tables):
    mistyped = tap(share, workspace_ids=["typo"])

    corrected = tap(share, "--test", state=mistyped.state, workspace_ids=["workspace-a"])

    assert (mistyped.exit_code, corrected.exit_code) == (1, 0)


@pytest.mark.parametrize("path", ["records", "mapped", "flattened", "jsonl", "parquet"])
def test_record_count_is_true_on_every_path(share, tmp_path, path):
    share.add_table().append([row(1), row(2), tombstone(3)])
    settings = {
        "records": {},
        "mapped": {"stream_maps": {"things": {"name": None}}},
        "flattened": {"flattening_enabled": True, "flattening_max_depth": 1},
    }.get(
        path, {"batch_config": {"encoding": {"format": path}, "storage": {"root": str(tmp_path)}}}
    )

    run = tap(share, **settings).ok()

    assert metric(run, "record_count") == 3
    assert metric(run, "batch_count") == len(run.of_type("BATCH"))
    assert "2 rows and 1 delete sent" in summary(run)["things"]
