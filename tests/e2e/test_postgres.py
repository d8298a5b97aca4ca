"""The main job: `meltano run tap-atlassian-datalake target-postgres`."""

import re

import pytest

from tests.e2e.copies import as_duckdb_stores, live_in_duckdb, live_in_postgres
from tests.e2e.project import DUCKDB, POSTGRES, TAP
from tests.e2e.tables import ENHANCED, add_enhanced, add_every_type, add_things, rebuild_enhanced
from tests.support import catalog, faults
from tests.support.process import run_tap_inline
from tests.support.rows import number, row

JOB = f"production:{TAP}-to-{POSTGRES}"


def test_copy_follows_the_share_value_for_value(project, share, postgres):
    project.use_short_log()

    def run():
        log = project.run().stderr.splitlines()
        assert "Total: 3 of 3 tables synced" in log[-1]
        assert not [line for line in log if re.search(rf"\[info +\] {POSTGRES}|Block run", line)]
        return log

    def first_run():
        assert any("warning" in line and "every_type: replaced" in line for line in run())

    def plan_and_run():
        state = project.root / "state.json"
        state.write_text(project.meltano("state", "get", JOB).ok().stdout)
        before = project.saved_state()
        flags = ("--plan", "--json", "--state", state)
        plan = project.meltano("invoke", TAP, *flags).ok().json["streams"][-1]
        assert (plan["stream"], plan["mode"]) == ("things", "incremental")
        assert not share.requests_to(faults.storage)
        assert project.saved_state() == before
        run()

    tables = follow_a_day_of_changes(share, postgres, first_run, plan_and_run)
    assert marked_deleted(postgres) == ([], [])

    # PostgreSQL's bookmarks must not spare DuckDB its first load.
    project.run(loader=DUCKDB)
    # That target ignores activation, so only the ledger can remove an issue that has left.
    rebuild_enhanced(tables[ENHANCED], "3", "5", status="Done")
    project.run(loader=DUCKDB)
    for name, table in tables.items():
        rows = live_in_duckdb(project.root / "output" / "production.duckdb", name, table.schema)
        assert rows == as_duckdb_stores(table.live_rows())


def test_refused_write_logs_its_cause_and_no_row(project, share, postgres):
    things = add_things(share)
    project.run()
    postgres.query("ALTER TABLE atlassian.things ADD CONSTRAINT refuse CHECK (false) NOT VALID")
    things.put(6, stamp=share.clock.advance(hours=1), name="confidential")

    failed = project.meltano("run", TAP, POSTGRES)

    assert failed.exit_code == 1
    assert 'violates check constraint "refuse"' in failed.stderr
    assert "confidential" not in failed.stderr


def test_without_hard_delete_rows_are_marked_and_kept(share, postgres, postgres_copy):
    def run():
        postgres_copy.sync(share)

    follow_a_day_of_changes(share, postgres, run, run)

    assert marked_deleted(postgres) == ([(1, None)], ["1"])


def follow_a_day_of_changes(share, postgres, first_run, second_run):
    """Row 8 is not sent again when its file is rewritten."""
    things = add_things(share)
    old = share.clock.now
    bookmark = share.clock.advance(days=1)
    things.add_file(
        [row(6, old, name="old"), row(7, old, name="old"), row(8, bookmark, name="new")]
    )
    enhanced = add_enhanced(share, "1", "2", "3")
    tables = {"things": things, ENHANCED: enhanced, "every_type": add_every_type(share)}

    def assert_copied():
        for name, table in tables.items():
            assert live_in_postgres(postgres, name, table.schema) == table.live_rows()

    first_run()
    assert_copied()
    first_load = max(r["_sdc_received_at"] for r in postgres.rows("atlassian", "things"))

    things.put(9, stamp=share.clock.ago(hours=5), name="committed late")
    share.clock.advance(days=1)
    things.put(6, name="edited")  # Rewrites the file that also holds 7 and 8.
    things.put(10, name="added")
    things.delete(1, by="vector")
    rebuild_enhanced(enhanced, "2", "3", "4", status="Done")
    share.requests.clear()
    second_run()
    assert_copied()

    stored = postgres.rows("atlassian", "things")
    written = {number(r) for r in stored if r["_sdc_received_at"] > first_load}
    assert written - {1} == {6, 9, 10}
    return tables


def marked_deleted(postgres):
    things, issues = (
        [r for r in postgres.rows("atlassian", name) if r["_sdc_deleted_at"]]
        for name in ("things", ENHANCED)
    )
    return [(number(r), r["name"]) for r in things], [r["issue_id"] for r in issues]


@pytest.mark.extended
def test_concurrent_jobs_over_disjoint_tables_share_a_database(
    project, share, postgres, postgres_copy
):
    tables = {name: add_things(share, name) for name in ("left", "right")}
    # Meltano keeps a run's catalog and state in a folder named after the plugin, so jobs that
    # overlap in one project need plugins of their own. That gives them their own state ids too.
    for name in tables:
        project.add("extractors", name=f"tap-{name}", inherit_from=TAP, select=[f"{name}.*"])
        project.add("loaders", name=f"target-{name}", inherit_from=POSTGRES)
    # Two first runs would race to create the schema.
    postgres.query("CREATE SCHEMA atlassian")

    def assert_copied():
        for name, table in tables.items():
            assert live_in_postgres(postgres, name, table.schema) == table.live_rows()

    share.always(faults.hang(), on=faults.storage)  # Until both jobs are under way.
    with (
        project.start(extractor="tap-left", loader="target-left") as left,
        project.start(extractor="tap-right", loader="target-right") as right,
    ):
        left.wait_until(lambda: share.requests_to(faults.storage_of(tables["left"])))
        right.wait_until(lambda: share.requests_to(faults.storage_of(tables["right"])))
        share.clear_faults()
        left.finish().ok()
        right.finish().ok()
    assert_copied()

    share.clock.advance(days=1)
    tables["left"].delete(1)
    tables["right"].put(1, name="edited")
    runs = []
    for name in tables:
        state = project.saved_state(f"tap-{name}", f"target-{name}")
        assert list(state["bookmarks"]) == [name]
        (other,) = tables.keys() - {name}
        selection = catalog.deselect_stream(catalog.discover(share.config()), other)
        config = share.config(ledger_path=str(project.root / "output" / "ledger" / "production"))
        runs.append(run_tap_inline(config, state=state, catalog=selection))
    postgres_copy.load(*runs)
    assert_copied()
