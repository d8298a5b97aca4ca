"""What docs/guides/targets.md says of target-duckdb."""

from tests.e2e.copies import as_duckdb_stores, live_in_duckdb
from tests.e2e.tables import ENHANCED, add_enhanced, add_every_type, add_things, rebuild_enhanced


def test_duckdb_removes_tombstones_and_rows_that_leave_a_full_table(duckdb_copy, share):
    tables = {"things": add_things(share), "every_type": add_every_type(share)}
    enhanced = add_enhanced(share, "1", "2")
    duckdb_copy.settings["hard_delete"] = True
    path = duckdb_copy.path
    duckdb_copy.sync(share)

    share.clock.advance(days=1)
    tables["things"].put(1, name="edited")
    tables["things"].delete(2)
    rebuild_enhanced(enhanced, "2", status="Done")
    duckdb_copy.sync(share)

    for name, table in tables.items():
        assert live_in_duckdb(path, name, table.schema) == as_duckdb_stores(table.live_rows())
    issues = live_in_duckdb(path, ENHANCED, enhanced.schema)
    assert [(r["issue_id"], r["status"]) for r in issues] == [("2", "Done")]
