"""The tap with only credentials: every run that exits 0 leaves an exact copy."""

import json
import os
import pty
import shutil
import stat
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from tap_atlassian_datalake.demo.envelope import TOMBSTONE
from tap_atlassian_datalake.sync import removals
from tap_atlassian_datalake.sync.ledger import index
from tests.support import catalog, faults, process
from tests.support.logs import logged, refusal
from tests.support.tables import row, tombstone
from tests.support.target import Target
from tests.sync.job import ENHANCED, Job, activations, issues, sent


@pytest.fixture
def job(share):
    """A job with no setting that matters, into a target that ignores activation."""
    job = Job(share)
    job.target = Target(honours_activation=False)
    return job


@pytest.fixture
def folder():
    return Path(os.environ["XDG_STATE_HOME"], "tap-atlassian-datalake", "ledger")


def hints(job):
    return [query.get("jsonPredicateHints") for query in job.queries]


def files_in(folder):
    return sorted(folder.rglob("*"))


def test_the_first_run_says_where_the_ledger_is_and_activates_nothing(job, table, folder):
    first, second = job.sync(), job.sync()

    assert str(folder) in logged(first, "INFO")
    assert str(folder) not in second.stderr
    assert not [message for message in first.messages if "version" in message]
    assert not logged(first, "WARNING")


def test_the_second_run_sends_a_hint_and_only_the_changes(job, table):
    job.sync()
    table.put(2, name="edited")

    run = job.sync()

    hint, whole_list = hints(job)
    assert (json.loads(hint)["children"][1]["value"], whole_list) == ("2025-03-10T06:00:00Z", None)
    assert (sent(run), job.downloads) == ([2], {table.files[-1].id})


def test_a_quiet_run_sends_no_schema_and_downloads_nothing(job, table):
    job.sync()
    run = job.sync()
    assert ({message["type"] for message in run.messages}, job.downloads) == ({"STATE"}, set())


def test_an_empty_table_gets_its_schema_when_it_is_new_or_has_changed(job, empty):
    runs = [job.sync(), job.sync()]
    empty.add_column("colour")
    runs += [job.sync(), job.sync()]
    assert [len(run.of_type("SCHEMA")) for run in runs] == [1, 0, 1, 0]


def test_a_late_row_and_a_silent_departure_are_found_and_counted(job, table, share):
    job.sync(run_log=True)
    table.put(4, stamp=share.clock.ago(days=21))
    table.put(5)
    table.remove(1)

    run = job.sync(run_log=True)

    job.assert_exact(table)
    (outcome,) = run.records("sync_runs")
    assert (outcome["mode"], outcome["rows"], outcome["late"]) == ("incremental", 3, 2)
    assert "2 rows and 1 delete sent (2 that the bookmark alone would have missed)" in run.stderr


def test_a_merge_reads_only_the_partitions_of_its_own_keys(job, empty, monkeypatch):
    monkeypatch.setattr("tap_atlassian_datalake.sync.ledger.merge.PARTITION_ROWS", 20)
    empty.add_file([row(0), row(1)])
    empty.add_file([row(n) for n in range(2, 600)])
    job.sync()
    empty.put(1, name="edited")
    read, real = set(), index.Index._read  # noqa: SLF001
    monkeypatch.setattr(index.Index, "_read", lambda *args: read.add(args[1:3]) or real(*args))

    assert sent(job.sync()) == [1]
    assert 1 <= len(read) <= 2


def test_a_full_table_is_sent_whole_with_a_flagged_delete_for_each_row_that_left(job, enhanced):
    job.sync()
    assert len(job.sync().records()) == 3
    enhanced.remove("3")

    records = job.sync().records()

    assert [(each["issue_id"], each["name"], each[TOMBSTONE]) for each in records] == [
        ("1", "open", None),
        ("2", "open", None),
        ("3", None, True),
    ]


@pytest.mark.parametrize(
    "body",
    [{TOMBSTONE: None}, {"__filter__": "name != 'out'"}, {"__else__": None, "name": "name"}],
    ids=str,
)
def test_a_delete_is_flagged_whatever_the_map(job, table, body):
    key = {name: name for name in table.key}
    job.settings["stream_maps"] = {"things": key | body}
    job.sync()
    table.delete(1)
    table.remove(2)
    assert [each[TOMBSTONE] for each in job.sync().records()] == [True, True]


@pytest.mark.parametrize("method", ["upsert", "UPSERT", " Upsert "])
def test_a_full_table_sends_only_changes_to_a_target_that_is_known_to_upsert(job, enhanced, method):
    job.sync()
    assert not job.sync(target_load_method=method).records()


def test_a_table_that_is_empty_for_two_runs_comes_back(job, table):
    job.sync()
    backup = table.backup()
    table.overwrite([])
    job.sync()
    job.sync()
    table.restore(backup)
    assert sent(job.sync()) == [1, 2, 3]


def test_a_daily_check_is_not_put_off_by_a_job_that_starts_early(job, table, share):
    job.settings["full_resync_days"] = 1
    job.sync()
    queries = []
    for hours in (12, 11.99, 23.99, 23.99):
        share.clock.advance(hours=hours)
        job.sync()
        queries.append(len(job.queries))
    assert queries == [1, 2, 2, 2]


@pytest.mark.parametrize("start_date", ["2020-01-01", "2025-03-09"])
def test_a_row_that_leaves_is_deleted_under_a_start_date(job, table, start_date):
    job.sync()
    job.sync(start_date=start_date)
    table.remove(1)
    assert sent(job.sync(start_date=start_date)) == [1]
    assert job.held() == [2, 3]


@pytest.mark.parametrize("workspace_ids", [None, ["workspace-a"]], ids=str)
@pytest.mark.parametrize("old_row", ["stays", "is replaced"])
def test_a_tombstone_with_no_site_deletes_its_row(job, table, workspace_ids, old_row):
    job.settings["workspace_ids"] = workspace_ids
    table.put(4, workspace_id="workspace-b")
    job.sync()
    if old_row == "is replaced":
        table.remove(1)
    table.add_file([tombstone(1, workspace_id=None), row(5)])

    job.sync()

    assert job.held() == ([2, 3, 5] if workspace_ids else [2, 3, 4, 5])
    assert sent(job.sync()) == []


def test_a_tombstone_with_no_site_deletes_a_row_that_has_none(job, empty):
    empty.add_file([row(1, workspace_id=None), row(2, workspace_id=None)])
    job.sync()
    empty.add_file([tombstone(1, workspace_id=None)])
    assert (sent(job.sync()), job.held()) == ([1], [2])


@pytest.mark.parametrize("method", ["INCREMENTAL", "FULL_TABLE"])
def test_a_partition_value_may_change_under_the_same_file_id(job, share, method):
    table = share.add_table(partition_by=["name"])
    file = table.add_file([row(1, name="old")])
    job.catalog = catalog.set_replication_method(catalog.discover(share.config()), "things", method)
    job.sync(target_load_method="upsert")
    moved = replace(file, partition_values={"name": "new"})
    share.serve("things", replace(table.snapshot(), files=[moved]))

    job.sync(target_load_method="upsert")

    assert [each["name"] for each in job.target.live_rows("things")] == ["new"]


def test_a_map_that_changes_an_integer_key_is_refused(job, share):
    table = share.add_table("typed", {"id": "long"}, metadata_columns=False, key=["id"])
    table.append([{"id": 1}])
    job.catalog = catalog.set_key(catalog.discover(share.config()), "typed", ["id"])
    job.sync()

    run = job.run(stream_maps={"typed": {"id": "int(id + 1000)"}})

    assert "before the map changed" in refusal(run)
    assert not run.records()


def test_a_table_that_is_rewritten_all_the_time_is_finished_in_one_run(job, empty, share):
    for n in range(40):
        empty.add_file([row(n)])
    victims = iter([39, 3, 38, 30, 2, 37, 1, 36, 35, 34])

    def rewrite():
        n = next(victims)
        empty.upsert(row(n))

    for nth in range(15, 151, 15):
        share.before(faults.data_file, rewrite, nth=nth)

    assert sent(job.sync(max_retries=1)) == list(range(40))
    job.assert_exact(empty)


def test_a_key_that_would_go_twice_fails_the_run_and_the_next_sends_it(job, table, share):
    def edit_and_compact():
        table.put(1, name="edited")
        table.compact()

    share.before(faults.download_of(table.files[2]), edit_and_compact, nth=2)
    run = job.run()

    assert "would send a key twice" in refusal(run)
    assert sent(run) == [1, 2]
    assert sent(job.sync()) == [1, 3]


def test_a_resumed_read_downloads_only_the_keys_of_the_files_that_it_has_sent(job, table, share):
    job.fail_at(table.files[2])
    assert sent(job.sync()) == [3]
    assert len(share.requests_to(faults.download_of(table.files[0]))) == 1
    job.sync()
    assert not job.downloads


def test_a_connection_test_downloads_a_few_files(job, empty, folder):
    for n in range(60):
        empty.add_file([row(n)])
    assert len(job.tap("--test", max_parallel_downloads=8).ok().records()) == 1
    assert (len(job.downloads), folder.exists()) == (1, False)


@pytest.mark.slow
@pytest.mark.usefixtures("preloaded_tap")
@pytest.mark.parametrize("output", ["terminal", "with the log"])
def test_a_run_that_no_loader_reads_leaves_the_ledger_alone(job, table, folder, tmp_path, output):
    job.sync()
    before = files_in(folder)
    (config := tmp_path / "config.json").write_text(json.dumps(job.share.config()))
    terminal = pty.openpty()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    if output == "terminal":
        pipes = {"stdout": terminal[1], "stderr": subprocess.PIPE}

    with subprocess.Popen([process.EXECUTABLE, "--config", config], **pipes) as tap:
        log = tap.stderr or tap.stdout
        assert any(b"leaves the ledger alone" in line for line in log)
        tap.terminate()
        for descriptor in terminal:
            os.close(descriptor)

    assert files_in(folder) == before
    assert sent(job.sync()) == []


def test_the_summary_file_is_for_its_owner(job, table, tmp_path):
    job.sync(summary_path=str(path := tmp_path / "new" / "summary.json"))
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]


@pytest.mark.parametrize("name", ["stream_map", "mask", "Masks", "workspace_id"])
def test_a_near_miss_of_a_setting_that_keeps_data_back_is_refused(job, table, name):
    run = job.tap(**{name: {"things": {"name": None}}})
    assert ("would be sent" in refusal(run), run.stdout) == (True, "")


def test_the_old_default_of_tombstone_activation_is_refused_with_its_upgrade_step(job, table):
    assert "Remove the setting" in refusal(job.tap(tombstone_activation="current"))
    job.sync(tombstone_activation="lowest")


def test_a_nested_key_is_refused(job, share):
    share.add_table(
        "things", {"id": {"type": "array", "elementType": "long", "containsNull": True}}
    )
    job.catalog = catalog.set_key(catalog.discover(share.config()), "things", ["id"])
    assert "nested column" in refusal(job.run())


@pytest.mark.parametrize(
    "settings",
    [{}, {"emit_activate_version_messages": True}, {"target_load_method": "overwrite"}],
    ids=str,
)
class TestMassRemoval:
    @pytest.fixture(autouse=True)
    def loaded(self, job, enhanced, settings):
        job.settings |= settings
        enhanced.overwrite(issues(*range(2 * removals.FEW_DEPARTURES + 2)))
        job.sync()

    def test_an_emptied_view_fails_until_it_is_allowed_once(self, job, enhanced):
        enhanced.overwrite([])
        for _ in range(2):
            run = job.run()
            assert "would remove 2,002 of its 2,002 live rows" in refusal(run)
            assert "MAX_REMOVAL_PERCENT=100" in refusal(run)
            assert {message["type"] for message in run.messages} <= {"STATE"}
        assert job.sync(max_removal_percent=100).of_type("SCHEMA")

    def test_half_of_a_table_may_leave(self, job, enhanced):
        enhanced.overwrite(issues(*range(removals.FEW_DEPARTURES + 1)))
        job.sync()


def test_any_number_of_rows_may_have_a_tombstone(job, table, monkeypatch):
    monkeypatch.setattr(removals, "FEW_DEPARTURES", 1)
    job.sync()
    table.delete(1, 2, 3)
    assert sent(job.sync()) == [1, 2, 3]


class TestALostLedger:
    @pytest.fixture(autouse=True)
    def lost(self, job, table, folder, tmp_path):
        job.sync()
        shutil.move(folder, tmp_path / "moved")
        table.remove(1)

    def test_every_run_fails_before_any_row_and_names_the_ways_out(self, job):
        for _ in range(2):
            run = job.run()
            assert not run.messages
            for way in ("`ledger_path`", "`check_copy`", "--full-refresh"):
                assert way in refusal(run)

    def test_it_may_be_found_again(self, job, tmp_path):
        job.run()
        assert sent(job.sync(ledger_path=str(tmp_path / "moved"))) == [1]

    def test_a_full_refresh_fills_the_dropped_table(self, job, table):
        job.target.drop("things")
        job.sync(full_refresh=True)
        job.sync()
        job.assert_exact(table)

    def test_an_activation_removes_the_rows_that_left(self, job, table, folder):
        job.target.honours_activation = True
        job.sync(emit_activate_version_messages=True, ledger_path=str(folder))
        job.assert_exact(table)

    def test_an_activation_cannot_under_a_start_date(self, job, folder):
        settings = {"emit_activate_version_messages": True, "ledger_path": str(folder)}
        assert "cannot be used" in refusal(job.run(start_date="2020-01-01", **settings))


class TestStateFromElsewhere:
    @pytest.mark.parametrize("activates", [False, True])
    def test_a_standard_bookmark_is_taken_at_its_word(self, job, table, folder, activates):
        job.settings |= {"emit_activate_version_messages": activates, "ledger_path": str(folder)}
        job.target.honours_activation = True
        job.sync()
        job.cut_state_to_the_standard_keys()
        table.put(4)

        assert sent(job.sync()) == [3, 4]
        assert job.downloads == {file.id for file in table.files[2:]}
        assert all(hints(job))
        assert sent(job.sync()) == []
        table.remove(1)
        table.put(5, stamp=table.clock.ago(days=20))
        run = job.sync()

        assert (sent(run), activations(run)) == ([1, 5], [])
        job.assert_exact(table)

    def test_older_rows_are_sent_if_the_map_changes_before_they_are_recorded(self, job, table):
        job.sync()
        job.cut_state_to_the_standard_keys()
        job.sync()
        assert sent(job.sync(stream_maps={"things": {"name": "'masked'"}})) == [1, 2, 3]

    def test_a_job_that_relied_on_activation_gets_one_more(self, job, table, enhanced):
        job.target = Target(hard_delete=True)
        job.sync(emit_activate_version_messages=True)
        table.remove(1)
        enhanced.remove("1")
        job.fail_at(table.files[-1])

        assert activations(job.sync())
        job.assert_exact(table)
        job.assert_exact(enhanced, ENHANCED)
        table.delete(2)
        run = job.sync()
        assert (sent(run), activations(run)) == ([2], [])

    def test_it_gets_none_if_activation_is_turned_off(self, job, table):
        job.sync(emit_activate_version_messages=True)
        assert not activations(job.sync(emit_activate_version_messages=False))


class TestAStreamWithNoKey:
    @pytest.fixture(autouse=True)
    def no_key(self, job, table, share):
        job.catalog = catalog.set_key(catalog.discover(share.config()), "things", [])

    def test_each_file_is_sent_once_however_late(self, job, table, share):
        job.sync()
        table.add_file([row(4, share.clock.ago(days=90))])
        share.clock.advance(days=40)
        assert [sent(job.sync()) for _ in range(2)] == [[4], []]

    def test_a_rewritten_file_fails_every_run_and_names_the_ways_out(self, job, table):
        job.sync()
        table.put(1, name="edited")
        for _ in range(2):
            run = job.run()
            assert "`key_properties`" in refusal(run)
            assert not run.records()
        job.target.drop("things")
        job.sync(full_refresh=True)
        assert job.held() == [1, 2, 3]

    def test_a_file_that_is_rewritten_during_the_read_is_not_added_again(self, job, table, share):
        job.sync()
        table.add_file([row(4)])
        share.before(faults.data_file, table.compact)
        assert (job.run().exit_code, job.held()) == (1, [1, 2, 3])

    def test_an_activation_replaces_the_rows(self, job, table):
        job.settings["emit_activate_version_messages"] = job.target.honours_activation = True
        job.sync()
        table.put(1, name="edited")
        job.sync()
        job.assert_exact(table)

    def test_a_target_that_only_appends_gets_the_changes(self, job, table):
        job.sync(target_load_method="append-only")
        table.put(1, name="edited")
        assert sent(job.sync(target_load_method="append-only")) == [1]

    @pytest.mark.parametrize(("file", "exit_code"), [(0, 0), (1, 1)])
    def test_a_failed_read_is_repeated_only_if_it_sent_no_row(self, job, table, file, exit_code):
        job.fail_at(table.files[file], key_reads=0)
        assert job.run().exit_code == exit_code

    def test_an_unchanged_full_table_is_not_sent_again(self, job, table):
        job.catalog = catalog.set_replication_method(job.catalog, "things", "FULL_TABLE")
        assert [sent(job.sync()) for _ in range(2)] == [[1, 2, 3], []]
