"""A copy that is older than the state, in target-postgres with activation on."""

import pytest

from tests.e2e.copies import live_in_postgres
from tests.e2e.tables import add_things
from tests.support import catalog
from tests.support.process import run_tap_inline


@pytest.mark.parametrize("hard_delete", [True, False])
def test_a_delete_removes_one_row_after_a_restore_or_a_run_on_older_state(
    share, postgres, postgres_copy, tmp_path, hard_delete
):
    postgres_copy.settings["hard_delete"] = hard_delete
    config = share.config(emit_activate_version_messages=True)
    # A table for each mishap, so that they share the target's starts.
    restored = add_things(share, "restored", rows_per_file=1000)
    rerun = add_things(share, "rerun")

    def edit(table, number):
        """A day apart, so that the lookback does not send the other rows again and repair them."""
        share.clock.advance(days=1)
        table.put(number, name="edited")

    def sync(state, selection=None):
        now = share.clock.advance(hours=1)
        postgres_copy.load(run_tap_inline(config, state=state, catalog=selection, now=now))
        return postgres_copy.state

    edit(restored, 2)
    older = sync(None)
    postgres.dump("atlassian.restored", tmp_path / "dump")
    edit(rerun, 2)
    edit(rerun, 3)
    newer = sync(None)  # As --full-refresh: every row again, under a higher activation version.
    current = postgres.rows("atlassian", "rerun")[0]["_sdc_table_version"]

    postgres.restore(tmp_path / "dump")
    sync(older, catalog.deselect_stream(catalog.discover(config), "restored"))
    restored.delete(1)
    rerun.delete(1)
    sync(newer)

    for name, table, count in [("restored", restored, 999), ("rerun", rerun, 4)]:
        live = live_in_postgres(postgres, name, table.schema)
        stored = postgres.rows("atlassian", name)
        assert (len(live), len(stored)) == (count, count + (not hard_delete)), name
        assert live == table.live_rows()
        # These are the rows that activating the current version would have removed.
        assert any((row["_sdc_table_version"] or current) < current for row in stored)
