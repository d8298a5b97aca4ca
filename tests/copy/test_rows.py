"""Which rows `--verify` expects in the copy, and what it says of those that are wrong."""

import random
import types

import pytest

from tap_atlassian_datalake.sync import spill
from tests.copy.pipelines import found, numbers, tables_of, where
from tests.e2e.tables import ENHANCED, add_enhanced, add_things, rebuild_enhanced
from tests.reports.running import picked, table_row
from tests.support import catalog, faults
from tests.support.logs import refusal
from tests.support.rows import row, tombstone


@pytest.fixture
def pipeline(pipeline):
    """With no ledger, so that a change in the share counts as a difference."""
    pipeline.settings["emit_activate_version_messages"] = True
    return pipeline


def test_missing_extra_and_different_rows_are_named_without_their_content(share, pipeline):
    things = add_things(share)
    pipeline.run()
    things.remove(5)
    pipeline.execute(
        f"DELETE FROM things {where(1)}",
        f"UPDATE things SET _sdc_deleted_at = now() {where(2)}",
        f"UPDATE things SET name = 'private' {where(3)}",
        "ALTER TABLE things ADD note text",
    )

    run, text = pipeline.verify(), pipeline.tap("--verify")

    assert [numbers(run, kind) for kind in ("missing", "different", "extra")] == [[1, 2], [3], [5]]
    facts = ("rows", "columns", "copy_only_columns", "delta_version", "verified_at")
    expected = (4, ["name"], ["note"], things.version, share.clock.now.isoformat())
    assert picked(tables_of(run)["things"], *facts) == expected
    assert table_row(text, "things") == ["things", "4", "2", "1", "1", "0", "2", "ERROR"]
    assert "1 of 1 tables failed" in refusal(text)
    for words in ("Values differ in name", "Only the copy has note", "recent changes count as"):
        assert words in text.stdout
    for content in ("private", "thing 3"):
        assert content not in run.stdout + run.stderr + text.stdout
    assert "ari:" not in text.stdout


def test_random_damage_is_counted_exactly_through_temporary_disk(share, pipeline, monkeypatch):
    things = add_things(share, files=6, rows_per_file=50)
    pipeline.run()
    chosen = random.Random(1).sample(range(1, 301), 120)
    lost, gone, edited = chosen[:30], chosen[30:70], chosen[70:]
    things.remove(*gone)
    pipeline.execute(
        f"DELETE FROM things {where(*lost)}", f"UPDATE things SET name = '' {where(*edited)}"
    )
    monkeypatch.setattr(spill, "RUN_BYTES", 2000)

    run = pipeline.verify()

    assert found(run) == {"missing": 30, "extra": 40, "different": 50}
    for kind, among in {"missing": lost, "extra": gone, "different": edited}.items():
        assert len(set(numbers(run, kind)) & set(among)) == len(numbers(run, kind)) == 20


def test_missing_table_counts_as_missing_rows_and_a_missing_column_as_nulls(share, pipeline):
    add_things(share)
    add_things(share, "others")
    share.add_table("empty")
    pipeline.run()
    pipeline.execute("DROP TABLE things, empty", "ALTER TABLE others DROP name")

    run = pipeline.verify()

    assert [found(run, name) for name in ("things", "others", "empty")] == [
        {"missing": 5},
        {"different": 5},
        {},
    ]
    assert "not in the copy" in tables_of(run)["things"]["notes"][0]


def test_rows_of_a_missing_table_are_never_pending(share, pipeline):
    enhanced = add_enhanced(share, "1", "2")
    pipeline.run()
    rebuild_enhanced(enhanced, "3", status="Done")
    pipeline.execute(f"DROP TABLE {ENHANCED}")

    assert found(pipeline.verify(state=pipeline.target.state), ENHANCED) == {"missing": 1}


def test_proof_says_what_was_compared_and_what_was_not(share, pipeline):
    add_things(share)
    add_things(share, "unwanted")
    pipeline.catalog = catalog.deselect_stream(catalog.discover(share.config()), "unwanted")
    pipeline.run()

    run, text = pipeline.verify().ok(), " ".join(pipeline.tap("--verify").ok().stdout.split())

    copy = pipeline.settings["copy_url"].replace("postgres@", "")
    facts = picked(run.json, "copy", "copy_schema", "not_selected")
    assert facts == (copy, "atlassian", ["unwanted"])
    assert run.json["share_host"] in share.profile["endpoint"]
    assert tables_of(run)["things"]["shared_table"] == "site.lake.things"
    assert f"Compared the schema atlassian of {copy} with the share (127.0.0.1" in text
    assert "Not selected: unwanted." in text


def test_map_whose_values_are_not_of_its_columns_type_is_explained(share, pipeline):
    add_things(share)
    pipeline.target.settings["validate_records"] = False
    pipeline.settings["stream_maps"] = {"things": {"words": "name.split()"}}
    pipeline.run()

    assert "A column that a map computes" in tables_of(pipeline.verify())["things"]["notes"][0]


@pytest.mark.parametrize(
    "target",
    [{"hard_delete": False}, {"add_record_metadata": False, "activate_version": False}],
    ids=["marked", "flagged"],
)
def test_tombstones_that_the_target_keeps_are_not_extra(share, pipeline, target):
    things = add_things(share)
    things.delete(1)
    pipeline.target.settings |= target
    pipeline.run()
    assert found(pipeline.verify()) == {}

    things.delete(2)
    assert numbers(pipeline.verify(), "extra") == [2]


def test_newest_row_version_of_a_key_counts_wherever_it_lies(share, pipeline):
    things = share.add_table()
    things.add_file([row(1, version=2, name="new"), tombstone(2), row(3, name="old")])
    things.add_file([row(1, name="old"), row(2), row(3, version=2, name="new")])
    pipeline.run()
    assert tables_of(pipeline.verify().ok())["things"]["rows"] == 2

    pipeline.execute("UPDATE things SET name = 'old', envelope_fields_version = 1")
    assert numbers(pipeline.verify(), "different") == [1, 3]


def test_key_that_the_copy_holds_twice_is_extra_and_needs_a_reload(share, pipeline, tmp_path):
    things = add_things(share)
    pipeline.settings["ledger_path"] = str(tmp_path / "ledger")
    pipeline.run()
    pipeline.execute(
        "ALTER TABLE things DROP CONSTRAINT things_pkey",
        f"INSERT INTO things SELECT * FROM things {where(2)}",
    )

    assert found(pipeline.verify()) == {"extra": 1}

    things.put(2, name="edited")
    run = pipeline.verify("--repair")
    assert found(run) == {"extra": 1, "pending": 1}
    assert "It repeats keys, so drop the table" in tables_of(run)["things"]["error"]
    assert '["things"]' in run.json["reload_command"]


def test_rows_with_no_key_are_counted_with_their_repeats(share, pipeline):
    names = share.add_table("things", metadata_columns=False)
    names.add_file([{"name": name} for name in ("a", "a", "a", "b", None)])
    pipeline.run()
    assert found(pipeline.verify()) == {}

    pipeline.execute(
        "TRUNCATE things", "INSERT INTO things (name) VALUES ('a'), ('b'), ('b'), (NULL)"
    )
    assert found(pipeline.verify()) == {"missing": 2, "extra": 1}

    names.add_file([{"name": "c"}])
    assert found(pipeline.verify(state=pipeline.target.state)) == {"pending": 4}


def test_selection_and_maps_shape_what_is_expected(share, pipeline):
    things = share.add_table("things", {"name": "string", "email": "string", "size": "long"})
    things.add_file([row(n, name=f"n{n}", email=f"{n}@example.com", size=n) for n in range(1, 5)])
    add_things(share, "unwanted")
    discovered = catalog.deselect_stream(catalog.discover(share.config()), "unwanted")
    pipeline.catalog = catalog.deselect_column(discovered, "things", "name")
    pipeline.settings["stream_maps"] = {
        "things": {"email": "md5(email)", "__alias__": "masked"},
        "large": {"__source__": "things", "__filter__": "size > 2", "email": "md5(email)"},
    }
    pipeline.run()
    counts = {name: each["rows"] for name, each in tables_of(pipeline.verify().ok()).items()}
    assert counts == {"masked": 4, "large": 2}

    things.add_file([row(4, version=2, email="4@example.com", size=0)])
    pipeline.execute(f"UPDATE masked SET email = '1@example.com' {where(1)}")
    run = pipeline.verify()
    assert numbers(run, "different", "masked") == [1, 4]
    assert found(run, "large") == {"extra": 1}


def test_rows_of_another_stream_in_the_same_table_are_not_extra(share, pipeline):
    first = add_things(share, "first")
    share.add_table("second").put(6)
    merged = {"stream_maps": {"*": {"__alias__": "things"}}}
    pipeline.settings |= merged | {"emit_activate_version_messages": False}
    pipeline.run()
    pipeline.verify().ok()

    first.delete(1)
    assert [each["pending"] for each in pipeline.verify().json["streams"]] == [1, 0]


def test_rows_before_start_date_may_be_there_or_not_and_other_sites_may_not(share, pipeline):
    things = share.add_table()
    old = share.clock.ago(days=9)
    things.add_file([row(1, old), row(2, old), row(3), row(4), row(5, workspace_id="other")])
    pipeline.run()
    pipeline.execute(f"DELETE FROM things {where(2, 4)}")

    run = pipeline.verify(start_date="2025-03-09", workspace_ids=["workspace-a"])

    assert found(run) == {"missing": 1, "extra": 1}
    assert (numbers(run, "missing"), numbers(run, "extra")) == ([4], [5])


@pytest.mark.parametrize("settings", [{}, {"full_resync_days": 1}], ids=["increment", "resync due"])
def test_with_state_only_what_the_next_increment_sends_is_pending(share, pipeline, settings):
    things = add_things(share)
    pipeline.run()
    share.clock.advance(days=2)
    things.put(1, name="edited", by="vector")
    things.put(6)
    things.delete(2, by="vector")
    assert found(pipeline.verify()) == {"missing": 1, "extra": 1, "different": 1}
    assert found(pipeline.verify(state=pipeline.target.state, **settings)) == {"pending": 3}

    pipeline.run()
    things.put(7, stamp=share.clock.ago(days=1))
    pipeline.execute(f"UPDATE things SET name = 'damaged' {where(1, 3)}")
    run = pipeline.verify(state=pipeline.target.state, **settings)
    assert found(run) == {"missing": 1, "different": 2}


def test_full_table_stream_is_pending_only_if_its_table_has_changed(share, pipeline):
    enhanced = add_enhanced(share, "1", "2")
    pipeline.run()
    pipeline.execute(f"UPDATE {ENHANCED} SET status = NULL")
    assert found(pipeline.verify(state=pipeline.target.state), ENHANCED) == {"different": 2}

    rebuild_enhanced(enhanced, "2", "3", status="Done")
    assert found(pipeline.verify(state=pipeline.target.state), ENHANCED) == {"pending": 3}


def test_row_that_duckdb_will_never_remove_is_extra_not_pending(share, duckdb_pipeline):
    enhanced = add_enhanced(share, "1", "2")
    duckdb_pipeline.settings["emit_activate_version_messages"] = True
    duckdb_pipeline.run()
    rebuild_enhanced(enhanced, "2", status="Done")

    run = duckdb_pipeline.verify(state=duckdb_pipeline.target.state)

    assert found(run, ENHANCED) == {"extra": 1, "pending": 1}


def test_table_that_is_compacted_under_the_read_is_compared_afresh(share, pipeline):
    things = add_things(share, files=3)
    pipeline.run()
    share.before(faults.data_file, things.compact, nth=2)

    run = pipeline.verify(max_parallel_downloads=1).ok()

    assert picked(tables_of(run)["things"], "rows", "delta_version") == (15, things.version)


def test_too_little_temporary_disk_stops_it_before_any_download(share, pipeline, monkeypatch):
    add_things(share)
    monkeypatch.setattr("shutil.disk_usage", lambda _: types.SimpleNamespace(free=100))

    assert "things needs about" in refusal(pipeline.verify())
    assert not share.requests_to(faults.data_file)
