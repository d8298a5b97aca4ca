"""With a ledger, `--verify` needs no state, and `--repair` has the next run mend the copy."""

import shutil
from datetime import date
from decimal import Decimal

import pytest

from tests.copy.pipelines import found, numbers, tables_of, where
from tests.e2e.tables import ENHANCED, add_enhanced, add_things, rebuild_enhanced
from tests.support import catalog
from tests.support.rows import NOW, ari, number, row

INVENTED = (
    "INSERT INTO things (workspace_id, envelope_fields_resource_ari_value) "
    f"VALUES ('workspace-a', '{ari(99)}')"
)


@pytest.fixture
def ledger(tmp_path):
    return {"ledger_path": str(tmp_path / "ledger"), "emit_activate_version_messages": True}


@pytest.fixture
def pipeline(pipeline, ledger):
    pipeline.settings |= ledger
    return pipeline


def sent(run):
    """By row number, whether it went out as a delete."""
    return sorted((number(each), each["_sdc_deleted_at"] is not None) for each in run.records())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "maps", [{}, {"things": {"name": "name.upper()"}}], ids=["in Arrow", "by row"]
)
def test_next_run_sends_exactly_the_wrong_rows_and_the_deletes(share, pipeline, tmp_path, maps):
    things = add_things(share, rows_per_file=9)
    things.delete(9)
    pipeline.settings["stream_maps"] = maps
    pipeline.run()
    pipeline.execute(
        f"DELETE FROM things {where(1)}",
        f"UPDATE things SET name = NULL {where(2)}",
        INVENTED,
        INVENTED.replace(ari(99), ari(9)),
    )
    damage, before = {"missing": 1, "extra": 2, "different": 1}, contents(tmp_path / "ledger")
    assert found(pipeline.verify()) == damage
    assert contents(tmp_path / "ledger") == before

    assert tables_of(pipeline.verify("--repair"))["things"]["repaired"] == 4
    assert found(pipeline.verify()) == damage

    assert sent(pipeline.run()) == [(1, False), (2, False), (9, True), (99, True)]
    assert found(pipeline.verify()) == {}
    assert not pipeline.run().records()


@pytest.mark.parametrize("has_state", [False, True], ids=["no state", "state"])
def test_only_changes_that_the_next_run_will_send_are_pending(share, pipeline, has_state):
    things = add_things(share, rows_per_file=6)
    pipeline.settings["stream_maps"] = {"things": {"__filter__": "name != 'hidden'"}}
    pipeline.run()
    share.clock.advance(hours=1)
    things.restamp()
    things.put(1, name="edited")
    things.put(2, name="hidden")
    things.put(7)
    things.delete(3)
    things.remove(4)
    things.put(8, stamp=share.clock.ago(days=1))
    pipeline.execute(f"UPDATE things SET name = 'damaged' {where(5)}")

    run = pipeline.verify(state=pipeline.target.state if has_state else None)

    assert found(run) == {"pending": 6, "different": 1}
    assert numbers(run, "different") == [5]
    assert "row_refreshed_at" in tables_of(run)["things"]["ignored_columns"]
    assert [n for n, _ in sent(pipeline.run())] == [1, 2, 3, 4, 7, 8]


def test_damage_to_a_full_table_is_not_hidden_by_its_rebuild(share, pipeline):
    enhanced = add_enhanced(share, "1", "2")
    pipeline.run()
    pipeline.execute(
        f"UPDATE {ENHANCED} SET status = NULL WHERE issue_id = '2'",
        f"INSERT INTO {ENHANCED} (workspace_id, issue_id) VALUES ('workspace-a', '9')",
    )
    rebuild_enhanced(enhanced, "2", "3", status="To Do")

    assert found(pipeline.verify(), ENHANCED) == {"pending": 2, "different": 1, "extra": 1}


def test_repair_reaches_a_state_whose_ledger_is_not_the_newest(share, pipeline):
    add_things(share)
    pipeline.run()
    pipeline.run()
    share.clock.advance(minutes=1)
    pipeline.tap(state=pipeline.tap().ok().state).ok()
    pipeline.execute(f"DELETE FROM things {where(1)}")

    assert "pass --state" in pipeline.tap("--verify", "--repair").stdout
    assert sent(pipeline.run()) == [(1, False)]


@pytest.mark.parametrize("loss", ["removed", "damaged"])
def test_lost_ledger_hides_nothing_and_extra_rows_are_still_deleted(
    share, pipeline, tmp_path, loss
):
    things = add_things(share)
    pipeline.run()
    things.put(6)
    pipeline.execute(INVENTED)
    for path in contents(tmp_path / "ledger"):
        path.write_bytes(b"not a ledger")
    if loss == "removed":
        shutil.rmtree(tmp_path / "ledger")

    assert found(pipeline.verify("--repair")) == {"missing": 1, "extra": 1}
    assert found(pipeline.verify()) == {"missing": 1, "extra": 1}
    assert (99, True) in sent(pipeline.run())
    assert found(pipeline.verify()) == {}


@pytest.mark.parametrize("maps", [{}, {"things": {"__filter__": "True"}}], ids=["Arrow", "by row"])
def test_extra_row_is_deleted_whatever_the_types_of_its_key(share, pipeline, maps):
    key = {
        "long": 2**62,
        "double": 0.5,
        "boolean": True,
        "binary": b"\xff",
        "date": date(2024, 2, 29),
        "timestamp": NOW,
        "decimal(10,2)": Decimal("1.50"),
    }
    names = [f"k{at}" for at in range(len(key))]
    things = share.add_table("things", dict(zip(names, key, strict=True)))
    things.add_file([row(1, **dict(zip(names, key.values(), strict=True)))])
    pipeline.catalog = catalog.set_key(catalog.discover(share.config()), "things", names)
    pipeline.settings["stream_maps"] = maps
    pipeline.run()
    pipeline.execute("UPDATE things SET k0 = 7")
    assert found(pipeline.verify("--repair")) == {"missing": 1, "extra": 1}

    pipeline.run()
    assert found(pipeline.verify()) == {}


def test_key_that_no_row_could_have_is_left_to_the_user(share, pipeline):
    share.add_table("things", {"day": "date"}).add_file(
        [row(n, day=date(2024, 1, n)) for n in (1, 2)]
    )
    pipeline.catalog = catalog.set_key(catalog.discover(share.config()), "things", ["day"])
    pipeline.run()
    pipeline.execute("INSERT INTO things (day) VALUES ('infinity'), ('2020-01-01')")

    (things,) = pipeline.verify("--repair").json["streams"]

    assert (things["extra"], things["repaired"]) == (2, 1)
    assert "Delete them yourself" in things["notes"][0]


def test_with_no_ledger_repair_names_the_command_that_reloads(share, pipeline):
    add_things(share)
    add_things(share, "sound")
    del pipeline.settings["ledger_path"]
    pipeline.run()
    pipeline.execute("DELETE FROM things")

    run = pipeline.tap("--verify", "--repair")

    assert run.exit_code == 1
    assert """SELECT_FILTER='["things"]' meltano run --full-refresh""" in run.stdout


def test_duckdb_copy_is_repaired_too(share, duckdb_pipeline, ledger):
    add_things(share)
    duckdb_pipeline.settings |= ledger
    duckdb_pipeline.target.settings["hard_delete"] = True
    duckdb_pipeline.run()
    duckdb_pipeline.execute(INVENTED, f"DELETE FROM things {where(1)}")
    assert found(duckdb_pipeline.verify("--repair")) == {"missing": 1, "extra": 1}

    assert sent(duckdb_pipeline.run()) == [(1, False), (99, True)]
    assert found(duckdb_pipeline.verify()) == {}


@pytest.mark.parametrize("has_state", [False, True], ids=["no state", "state"])
def test_an_emptied_copy_is_missing_though_every_fingerprint_has_changed(
    share, pipeline, has_state
):
    things = share.add_table("things", {"name": "string", "size": "long"})
    things.add_file([row(n, size=n) for n in (1, 2, 3)])
    pipeline.run()
    fields = [field for field in things.schema["fields"] if field["name"] != "size"]
    things.schema = things.schema | {"fields": fields}
    pipeline.run()
    pipeline.execute(f"DELETE FROM things {where(1, 2)}", "UPDATE things SET name = 'damaged'")

    run = pipeline.verify("--repair", state=pipeline.target.state if has_state else None)

    assert found(run) == {"missing": 2, "different": 1}
    pipeline.run()
    assert found(pipeline.verify()) == {}


def test_a_lost_row_is_missing_even_if_the_share_has_changed_it(share, pipeline):
    things = add_things(share)
    pipeline.run()
    things.put(1, name="edited")
    pipeline.execute(f"DELETE FROM things {where(1)}")

    assert found(pipeline.verify()) == {"missing": 1}


@pytest.mark.parametrize("damage", ["DELETE FROM things", "UPDATE things SET name = 'damaged'"])
def test_an_older_row_version_does_not_make_its_key_pending(share, pipeline, damage):
    things = share.add_table()
    things.add_file([row(1, name="old"), row(1, version=2, name="new")])
    pipeline.run()
    things.compact()
    pipeline.execute(damage)

    assert set(found(pipeline.verify())) in ({"missing"}, {"different"})


def test_with_no_ledger_an_emptied_copy_is_not_pending(share, pipeline):
    enhanced = add_enhanced(share, "1", "2")
    del pipeline.settings["ledger_path"]
    pipeline.run()
    rebuild_enhanced(enhanced, "1", "2", status="Done")
    pipeline.execute(f"TRUNCATE {ENHANCED}")

    assert found(pipeline.verify(state=pipeline.target.state), ENHANCED) == {"missing": 2}
