"""`run_log` and `summary_path`: a scheduler can tell a quiet table from a dead pipeline."""

import json
import os
import signal
from datetime import timedelta

import pytest

from tests.e2e.tables import add_things
from tests.reports.running import picked, tap
from tests.support import catalog, faults
from tests.support.logs import failure
from tests.support.process import run_tap_inline
from tests.targets.loading import Copy

LOG = "sync_runs"


def logged_rows(run):
    return {row["stream"]: row for row in run.records(LOG)}


@pytest.fixture
def summary(tmp_path):
    return tmp_path / "new folder" / "summary.json"


def test_busy_quiet_and_failed_tables_each_get_a_row(share, summary):
    busy, _, broken = (add_things(share, name) for name in ("busy", "quiet", "broken"))
    first = tap(share, run_log=True).ok()
    loaded_at, now = share.clock.now, share.clock.advance(days=1)
    busy.put(6)
    busy.delete(1, by="vector", stamp=now)
    broken.add_file(b"not Parquet")
    share.before(faults.storage_of(busy), lambda: share.clock.advance(seconds=5))

    run = tap(share, state=first.state, run_log=True, summary_path=str(summary))

    rows, facts = logged_rows(run), ("status", "mode", "deletes", "bookmark")
    assert picked(rows["busy"], *facts) == ("succeeded", "incremental", 1, now.isoformat())
    assert picked(rows["quiet"], *facts) == ("succeeded", "incremental", 0, loaded_at.isoformat())
    assert [rows[name]["rows"] for name in ("busy", "quiet")] == [len(run.records("busy")), 0]
    times = (now.isoformat(), (now + timedelta(seconds=5)).isoformat())
    assert picked(rows["busy"], "started_at", "finished_at") == times
    assert rows["broken"]["status"] == "failed"
    assert failure(run, "broken") == f"broken failed: {rows['broken']['error']}"
    written = json.loads(summary.read_text())
    assert (written["ok"], written["error"], written["streams"]) == (False, None, run.records(LOG))
    assert list(summary.parent.iterdir()) == [summary]


def test_runs_form_a_chain_in_which_a_restore_leaves_a_gap(share, postgres):
    add_things(share)
    copy, ids = Copy.stock(postgres, "public", hard_delete=True), [None]
    for _ in range(3):
        run = tap(share, state=copy.state, run_log=True).ok()
        copy.load(run.stdout).ok()
        ids.append(copy.state["bookmarks"][LOG]["run_id"])

    rows = postgres.rows("public", LOG)
    assert {row["run_id"]: row["previous_run_id"] for row in rows} == dict(
        zip(ids[1:], ids, strict=False)
    )
    assert copy.state["bookmarks"][LOG] == {"run_id": ids[-1]}


def test_stream_is_discovered_and_only_its_setting_turns_it_on(share):
    add_things(share)
    discovered = catalog.discover(share.config(run_log=True))
    entry = catalog.entry(discovered, LOG)
    masks = {"*": {"added": "1"}}

    on = tap(
        share, catalog=catalog.deselect_stream(discovered, LOG), run_log=True, stream_maps=masks
    )
    off = tap(share, catalog=discovered).ok()

    assert entry["key_properties"] == ["run_id", "stream"]
    assert logged_rows(on.ok())["things"].keys() == entry["schema"]["properties"].keys()
    assert LOG not in off.stdout + tap(share, "--discover").ok().stdout
    assert tap(share, "--test=schema", run_log=True).ok().of_type("SCHEMA", LOG)


def test_table_or_alias_with_the_logs_name_is_refused(share):
    add_things(share)
    aliased = tap(share, run_log=True, stream_maps={"things": {"__alias__": "Sync_Runs"}})
    add_things(share, LOG)

    assert "turn `run_log` off" in failure(aliased)
    assert "turn `run_log` off" in failure(tap(share, run_log=True))
    assert len(tap(share).ok().records(LOG)) == 5


@pytest.mark.parametrize(
    ("fault", "exit_code", "status"),
    [
        (faults.status(401), 1, "failed"),
        (faults.call(lambda: os.kill(os.getpid(), signal.SIGTERM)), 143, "stopped"),
    ],
    ids=["credentials", "signal"],
)
def test_run_that_ends_early_still_tells_of_every_stream(share, summary, fault, exit_code, status):
    for name in "abc":
        add_things(share, name)
    share.inject(fault, faults.query_of("b"))

    run = tap(share, run_log=True, summary_path=str(summary))

    rows, written = run.records(LOG), json.loads(summary.read_text())
    assert run.exit_code == exit_code
    assert [row["status"] for row in rows] == ["succeeded", status, "not started"]
    assert [row["error"] for row in rows] == [None, written["error"], written["error"]]
    assert (written["ok"], written["streams"]) == (False, rows)
    assert run.state["bookmarks"][LOG] == {"run_id": written["run_id"]}


@pytest.mark.parametrize(
    ("flags", "inputs", "cause"),
    [
        ((), {"max_retries": -1}, "`max_retries`"),
        ((), {"state": b"{"}, "--state"),
        (("--discover",), {"demo": True}, "set together"),
    ],
    ids=["setting", "state", "discovery"],
)
def test_summary_of_a_good_run_gives_way_to_an_early_failure(share, summary, flags, inputs, cause):
    add_things(share)
    tap(share, summary_path=str(summary)).ok()
    assert json.loads(summary.read_text())["ok"]

    tap(share, *flags, summary_path=str(summary), **inputs)

    written = json.loads(summary.read_text())
    assert (written["ok"], written["streams"]) == (False, [])
    assert cause in written["error"]


@pytest.mark.parametrize("flag", ["--discover", "--test", "--plan"])
def test_what_is_not_a_run_is_neither_logged_nor_summed_up(share, summary, flag):
    add_things(share)

    run = tap(share, flag, run_log=True, summary_path=str(summary)).ok()

    assert '"previous_run_id":null' not in run.stdout
    assert not summary.exists()


@pytest.mark.parametrize("name", [".", "file/summary.json"])
def test_path_that_cannot_be_written_fails_before_any_row(tmp_path, name):
    (tmp_path / "file").touch()

    run = run_tap_inline({"demo": True, "summary_path": str(tmp_path / name)})

    assert "cannot write `summary_path`" in failure(run)
    assert not run.stdout
