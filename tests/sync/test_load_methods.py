"""Each key is sent at most once in a run, and every live row if the target may overwrite."""

import itertools

import pytest

from tests.support import catalog, faults
from tests.support.logs import logged
from tests.support.tables import number, row, tombstone
from tests.support.target import Target
from tests.sync.job import ENHANCED, activations, sent


@pytest.fixture(params=[False, True], ids=["no ledger", "ledger"])
def with_and_without_a_ledger(request, job, tmp_path):
    if request.param:
        job.settings |= {"ledger_path": str(tmp_path), "ledger_ignores": []}


@pytest.mark.usefixtures("with_and_without_a_ledger")
@pytest.mark.parametrize("order", list(itertools.permutations(range(3)))[::2], ids=str)
def test_only_the_newest_row_of_a_key_is_sent(job, empty, order):
    files = [
        [row(1, name="old"), row(2, name="old"), row(2, version=2, name="new"), row(4)],
        [row(1, version=2, name="new"), row(3), row(4)],
        [tombstone(3, version=2)],
    ]
    for position in order:
        empty.add_file(files[position])

    run = job.sync()

    assert sent(run) == [1, 2, 3, 4]
    assert [each["name"] for each in job.target.live_rows("things")] == ["new", "new", None]


def test_an_older_row_of_a_delivered_key_is_not_sent(job, empty, share):
    job.settings["target_load_method"] = "upsert"
    empty.add_file([row(1, version=2, name="new")])
    job.sync()
    empty.add_file([row(1, share.clock.ago(hours=1), name="old"), row(2)])

    assert sent(job.sync()) == [2]
    assert sent(job.sync()) == []


def test_tied_rows_fail_the_table_before_any_row(job, empty):
    empty.add_file([row(1, name="one"), row(1, name="other"), row(2)])

    run = job.run(target_load_method="upsert")

    assert (run.exit_code, run.records()) == (1, [])
    assert "does not identify rows" in logged(run, "ERROR")


def test_a_superseded_row_is_sent_if_the_newer_leaves_before_it_was_sent(job, empty, share):
    job.settings["target_load_method"] = "upsert"
    empty.add_file([row(1, name="old"), row(2)])
    empty.add_file([row(1, version=2, name="new")])
    # Its first two downloads find the repeated key, and the third would send the row.
    share.inject(faults.status(500), faults.download_of(empty.files[1]), skip=2)
    assert sent(job.run()) == [2]
    empty.remove_where(lambda each: each["name"] == "new")

    job.sync()

    job.assert_exact(empty)


@pytest.mark.usefixtures("with_and_without_a_ledger")
def test_a_table_that_moves_after_its_first_rows_waits_for_the_next_run(job, table, share):
    job.settings["target_load_method"] = "upsert"

    def edit_and_compact():
        table.put(1, name="edited")
        table.compact()

    share.before(faults.download_of(table.files[2]), edit_and_compact, nth=2)
    run = job.run()

    assert (run.exit_code, sent(run)) == (1, [1, 2])
    assert "would send a key twice" in logged(run, "ERROR")
    job.sync()
    job.assert_exact(table)


def test_a_table_that_moves_before_its_first_row_is_read_in_the_same_run(job, table, share):
    share.before(faults.data_file, table.compact)
    assert sent(job.sync(target_load_method="upsert")) == [1, 2, 3]


@pytest.mark.usefixtures("with_and_without_a_ledger", "either_output")
def test_an_overwriting_target_gets_every_live_row_on_every_run(job, table, enhanced):
    job.settings |= {"target_load_method": "overwrite", "skip_unchanged_full_tables": True}
    table.delete(2)
    table.add_file([row(3, version=2, name="new")])
    job.fail_at(table.files[-1])
    for _ in range(2):
        run = job.tap().ok()
        job.target = Target()
        job.target.load(run)

        assert sorted(map(number, run.rows("things"))) == [1, 3]
        assert not activations(run)
        job.assert_exact(table)
        job.assert_exact(enhanced, ENHANCED)


@pytest.mark.usefixtures("either_output")
def test_an_unknown_target_is_exact_whether_it_upserts_or_overwrites(job, table, tmp_path):
    job.settings |= {
        "target_load_method": "unknown",
        "ledger_path": str(tmp_path),
        "emit_activate_version_messages": False,
    }
    job.fail_at(table.files[-1])
    changes = (lambda: None, lambda: table.delete(2), lambda: table.remove(3), lambda: None)
    for change in changes:
        change()
        run = job.sync()
        overwritten = Target()
        overwritten.load(run)

        job.assert_exact(table)
        assert overwritten.live_rows("things") == job.target.live_rows("things")
        assert "so every run sends every row" in logged(run, "WARNING")


@pytest.mark.parametrize("removed_by", ["the catalog", "a map"])
def test_a_stream_with_no_key_is_never_multiplied_in_an_unknown_target(
    job, table, share, removed_by
):
    share.add_table("others").put(1)
    job.settings |= {"target_load_method": "unknown", "emit_activate_version_messages": False}
    if removed_by == "a map":
        job.settings["stream_maps"] = {"things": {"__key_properties__": []}}
    else:
        job.catalog = catalog.set_key(catalog.discover(share.config()), "things", [])
    job.sync()

    refused = job.run()
    job.sync(emit_activate_version_messages=True)
    job.sync(emit_activate_version_messages=True)

    assert (refused.exit_code, sent(refused), sent(refused, "others")) == (1, [], [1])
    assert "would add its rows to the target again" in logged(refused, "ERROR")
    assert job.held() == [1, 2, 3]


def test_a_ledger_from_under_an_unknown_target_spares_the_rows_once_it_is_known(
    job, table, tmp_path
):
    job.settings |= {"ledger_path": str(tmp_path), "emit_activate_version_messages": False}
    job.sync(target_load_method="unknown")
    job.sync(target_load_method="unknown")
    table.put(1, name="edited")

    assert sent(job.sync(target_load_method="upsert")) == [1]


@pytest.mark.parametrize("aliases", [("a-issues", "b-issues"), ("Issues", "issues")], ids=str)
def test_aliases_that_load_one_table_are_refused_under_activation(job, table, enhanced, aliases):
    maps = {name: {"__alias__": a} for name, a in zip(("things", ENHANCED), aliases, strict=True)}

    run = job.tap(stream_maps=maps)

    assert (run.exit_code, run.records()) == (1, [])
    assert "would delete the other's rows" in logged(run, "ERROR")
    job.tap(stream_maps=maps, emit_activate_version_messages=False).ok()
