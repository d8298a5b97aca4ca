"""The ledger holds a row back only while nothing could have removed it from the target."""

import pytest

from tests.ledger.test_changes import changes
from tests.support import catalog, faults
from tests.support.logs import logged
from tests.support.target import Target
from tests.sync.job import ENHANCED, sent


def only(run, *types):
    return [message for message in run.messages if message["type"] in types]


@pytest.mark.parametrize("start_date", [None, "2025-01-01"])
def test_a_dropped_table_is_filled_after_its_reload_was_interrupted(job, table, share, start_date):
    job.settings["start_date"] = start_date
    job.sync()
    job.target.drop("things")
    share.inject(faults.status(500), faults.download_of(table.files[1]))
    job.target.load(job.tap(full_refresh=True), keep_state=False)

    run = job.sync()

    assert "a full refresh failed" in run.stderr
    job.assert_exact(table)
    assert not job.sync().records()


def test_a_table_that_the_failed_reload_never_reached_is_filled_too(job, table, enhanced, share):
    job.sync()
    job.target.drop("things")
    share.inject(faults.status(401), faults.query_of(ENHANCED))
    assert not job.tap(full_refresh=True).records()

    job.sync()

    job.assert_exact(table)


@pytest.mark.parametrize("sites", [None, ["workspace-a"]], ids=["same scope", "another scope"])
def test_rows_come_back_after_a_target_activated_and_then_failed_to_load(job, table, sites):
    job.target = Target(hard_delete=True)
    job.sync()
    reload = job.tap(full_refresh=True, workspace_ids=sites).ok()
    job.target.load(only(reload, "SCHEMA", "ACTIVATE_VERSION"))
    assert job.held() == []

    job.sync()

    job.assert_exact(table)


def test_a_resend_that_is_itself_interrupted_is_finished(job, table):
    job.sync()
    job.tap(full_refresh=True).ok()
    job.target.drop("things")
    job.tap().ok()
    job.fail_at(table.files[1])

    job.sync()

    job.assert_exact(table)


def test_sending_again_from_a_date_does_not_bring_a_resend(job, table):
    job.sync()
    job.target.load(job.tap(full_refresh=True, start_date="2025-03-09").ok(), keep_state=False)
    assert sent(job.sync()) == []


def test_a_second_pipeline_costs_resends_only_at_first(new_job, table):
    first, second = new_job(), new_job()
    for job in (first, first, second, first, second):
        job.sync()
    assert [sent(job.sync()) for job in (first, second) * 2] == [[]] * 4


@pytest.mark.parametrize("way", ["selection", "map"])
def test_a_column_that_was_dropped_while_it_was_not_sent_is_filled_again(job, table, share, way):
    job.sync()
    if way == "selection":
        job.catalog = catalog.deselect_column(catalog.discover(share.config()), "things", "name")
        job.sync()
    else:
        job.fail_at(table.files[0], stream_maps={"things": {"name": None}})
    for row in job.target.stored_rows("things").values():
        row["name"] = None
    job.catalog = None

    job.sync()

    job.assert_exact(table)


@pytest.mark.parametrize("has_ledger", [True, False])
def test_resend_days_sends_every_row_and_tombstone_that_often(
    job, table, enhanced, share, has_ledger
):
    job.settings |= {"resend_days": 7, "skip_unchanged_full_tables": True}
    if not has_ledger:
        del job.settings["ledger_path"]
    table.delete(1)
    job.sync()
    for days, is_due in [(6, False), (2, True), (6, False), (2, True)]:
        share.clock.advance(days=days)
        run = job.sync(max_removal_percent=0)
        assert sent(run) == [1, 2, 3] * is_due
        assert changes(run) == (["1", "2", "3"] * is_due, [])
        assert ("`resend_days`" in run.stderr) == is_due
        assert not logged(run, "WARNING")


def test_resend_days_counts_from_the_upgrade(job, table, share):
    job.sync()
    del job.saved()["resent_at"]
    share.clock.advance(days=20)
    assert sent(job.sync(resend_days=7)) == []
    share.clock.advance(days=8)
    assert sent(job.sync(resend_days=7)) == [1, 2, 3]


def test_replaced_rows_are_counted_as_removals_with_no_state(job, table):
    job.sync()
    table.remove(1, 2, 3)
    for n in (4, 5, 6):
        table.put(n)

    for _ in range(2):
        run = job.run(full_refresh=True, max_removal_percent=10)
        assert "would remove 3 of its 3 live rows" in logged(run, "ERROR")
        assert job.held() == [1, 2, 3]


MASK = {"things": {"envelope_fields_resource_ari_value": "md5(envelope_fields_resource_ari_value)"}}


@pytest.mark.parametrize(("before", "after"), [({}, MASK), (MASK, {})], ids=["added", "removed"])
def test_a_new_mask_on_the_key_is_refused_if_the_old_rows_would_stay(job, table, before, after):
    job.settings["start_date"] = "2025-01-01"
    job.sync(stream_maps=before)

    run = job.run(stream_maps=after)

    assert (run.exit_code, run.records()) == (1, [])
    assert "under their old keys" in logged(run, "ERROR")
    job.target.drop("things")
    job.sync(stream_maps=after, full_refresh=True)
    job.sync(stream_maps={"things": {**after.get("things", {}), "name": "'other'"}})
    assert len(job.target.live_rows("things")) == 3


def test_a_new_mask_on_the_key_replaces_the_rows(job, table):
    job.sync()
    job.sync(stream_maps=MASK)
    keys = [row["envelope_fields_resource_ari_value"] for row in job.target.live_rows("things")]
    assert list(map(len, keys)) == [32] * 3
