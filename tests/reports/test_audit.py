import random
import types
from datetime import timedelta

import pytest

from tap_atlassian_datalake.demo.envelope import ARI, TOMBSTONE
from tap_atlassian_datalake.sync import spill
from tests.reports.running import picked, rows_of, table_row, tap
from tests.support import catalog, faults
from tests.support.process import run_tap_inline
from tests.support.rows import NOW, row, tombstone
from tests.support.sample import TABLE_NAMES, sample_live_rows

COUNTS = ("live_rows", "tombstones", "duplicate_keys")


def audit(share, *, exit_code=0, **inputs):
    run = tap(share, "--audit", "--json", **inputs)
    assert run.exit_code == exit_code, run.stdout + run.stderr
    (only,) = rows_of(run).values()
    return only


def test_audit_counts_live_rows_and_tombstones(share):
    table = share.add_table()
    table.append([row(1), row(2, **{TOMBSTONE: None}), row(3, None), row(4)])
    table.append([tombstone(5, NOW + timedelta(seconds=1))])
    table.remove(4, by="vector")

    found = audit(share)

    assert picked(found, *COUNTS, "rows", "null_stamps") == (3, 1, 0, 4, 1)
    assert found["newest_stamp"] == "2025-03-10T12:00:01+00:00"
    words = table_row(tap(share, "--audit").ok(), "things")
    assert words == ["things", "3", "1", "0", "0", "2025-03-10T12:00:01Z"]


def test_sample_share_has_the_live_rows_of_its_files():
    rows = rows_of(run_tap_inline({"demo": True}, "--audit", "--json", now=NOW).ok())

    expected = {name: len(sample_live_rows(name, NOW)) for name in TABLE_NAMES}
    assert {name: found["live_rows"] for name, found in rows.items()} == expected


def test_empty_table_has_zero_counts(share):
    share.add_table()

    assert picked(audit(share), *COUNTS, "newest_stamp") == (0, 0, 0, None)


def test_newest_version_of_a_key_decides_whether_it_is_live(share):
    table = share.add_table()
    table.append([row(1, version=2), tombstone(2), row(3, generation=1)])
    table.append([row(1), row(2), tombstone(3)])

    assert picked(audit(share), *COUNTS, "tied_keys") == (2, 2, 3, 0)
    assert "3 keys with several row versions" in tap(share, "--audit").ok().stdout


@pytest.mark.parametrize("seed", range(3))
def test_counts_stay_exact_when_keys_spill_to_disk(share, monkeypatch, seed):
    monkeypatch.setattr(spill, "RUN_BYTES", 2048)
    dice, table = random.Random(seed), share.add_table()
    for version in dice.sample(range(1, 6), 5):
        kinds = dice.choices((row, tombstone), k=150)
        numbers = dice.sample(range(400), 150)
        table.append([kind(n, version=version) for kind, n in zip(kinds, numbers, strict=True)])
    keys = [each[ARI] for each in table.rows()]

    assert picked(audit(share), *COUNTS) == (
        len(table.live_rows()),
        sum(each[TOMBSTONE] for each in table.rows()),
        sum(keys.count(key) > 1 for key in set(keys)),
    )


def test_rows_that_tie_mean_the_key_does_not_identify_rows(share):
    table = share.add_table()
    table.append([row(1, name="private words"), row(2), row(3)])
    table.append([row(1, name="other words"), row(2, version=2)])

    found, as_text = audit(share, exit_code=1), tap(share, "--audit")

    assert picked(found, *COUNTS, "tied_keys") == (3, 0, 2, 1)
    assert "key_properties" in found["error"]
    assert table_row(as_text, "things")[-1] == "ERROR"
    for hidden in ("words", "ari:cloud", "workspace-a"):
        assert hidden not in as_text.stdout + as_text.stderr


def test_null_keys_are_counted_and_fail_the_audit(share):
    share.add_table().append([row(1), row(2, **{ARI: None}), row(3, **{ARI: None})])

    found = audit(share, exit_code=1)

    assert picked(found, *COUNTS, "null_keys") == (1, 0, 0, 2)
    assert "null in 2 rows" in found["error"]


def test_null_workspace_is_part_of_a_good_key(share):
    table = share.add_table()
    table.append([row(1, workspace_id=None), row(1), row(2, workspace_id=None)])
    table.append([row(2, workspace_id="", version=2)])

    assert picked(audit(share), *COUNTS, "null_keys", "null_workspaces") == (3, 0, 1, 0, 2)


@pytest.mark.parametrize(("method", "exit_code"), [("INCREMENTAL", 1), ("FULL_TABLE", 0)])
def test_key_that_tombstones_lose_fails_where_a_run_would(share, method, exit_code):
    share.add_table().append([row(1, name="one"), tombstone(2)])
    chosen = catalog.set_key(catalog.discover(share.config()), "things", ["name"])
    chosen = catalog.set_replication_method(chosen, "things", method)

    found = audit(share, catalog=chosen, exit_code=exit_code)

    assert picked(found, "key", "live_rows", "null_keys") == (["name"], 1, exit_code)
    assert tap(share, catalog=chosen).exit_code == exit_code


def test_table_without_key_or_metadata_counts_every_row(share):
    share.add_table(metadata_columns=False).append([{"name": "same"}] * 3)

    assert picked(audit(share), *COUNTS, "key") == (3, 0, 0, [])


def test_state_and_start_date_do_not_limit_the_audit(share):
    share.add_table().append([row(1, share.clock.ago(days=20)), row(2)])

    found = audit(share, state=tap(share).ok().state, start_date="2025-03-09")

    assert found["live_rows"] == 2


@pytest.mark.parametrize("partition_by", [(), ("workspace_id",)])
def test_audit_keeps_to_the_chosen_workspaces(share, partition_by):
    table = share.add_table(partition_by=partition_by)
    table.append([row(1), row(2, workspace_id="b"), tombstone(3), row(4, workspace_id=None)])

    assert picked(audit(share, workspace_ids=["b"]), *COUNTS) == (1, 0, 0)


def test_audit_fetches_only_the_key_and_metadata_columns(share):
    dice = random.Random(0)
    rows = [row(n, name=dice.randbytes(2000).hex()) for n in range(1000)]
    file = share.add_table().add_file(rows)

    assert audit(share)["live_rows"] == 1000

    ranges = [r.headers["range"][6:].split("-") for r in share.requests_to(faults.data_file)]
    assert sum(int(end) - int(start) for start, end in ranges) < len(file.content) / 20


def test_table_compacted_during_the_audit_is_counted_afresh(share):
    table = share.add_table()
    for n in range(5):
        table.add_file([row(n)])
    share.before(faults.data_file, table.compact, nth=4)

    assert picked(audit(share, max_parallel_downloads=1), *COUNTS) == (5, 0, 0)


def test_table_whose_files_stay_gone_fails_without_counts(share):
    share.add_table().append([row(1)])
    share.always(faults.status(404), on=faults.data_file)

    found = audit(share, exit_code=1, max_retries=1)

    assert found["live_rows"] is None
    assert "try again later" in found["error"]


def test_it_says_what_disk_it_needs_and_stops_before_any_download_without_it(share, monkeypatch):
    share.add_table("a_small_one").put(1)
    share.add_table().add_file([row(n) for n in range(1000)])
    assert "things needs about" in tap(share, "--audit").ok().stderr
    share.requests.clear()
    monkeypatch.setattr("shutil.disk_usage", lambda _: types.SimpleNamespace(free=56_000))

    run = tap(share, "--audit")

    assert run.exit_code == 1
    assert "has 56.0 kB free. Set TMPDIR" in run.stderr
    assert not share.requests_to(faults.data_file)


def test_it_says_when_the_disk_estimate_leaves_rows_out(share):
    table = share.add_table()
    table.add_file([row(1)])
    assert "no row count" not in tap(share, "--audit").ok().stderr
    table.add_file([row(2)], stats=False)

    assert "things has files with no row count" in tap(share, "--audit").ok().stderr
