"""The main job: `meltano run tap-atlassian-datalake target-postgres`."""

import pytest

from tests.e2e.copies import live_in_postgres
from tests.e2e.project import POSTGRES, TAP
from tests.e2e.tables import ENHANCED, add_enhanced, add_every_type, add_things, rebuild_enhanced
from tests.support import faults
from tests.support.rows import number, row


@pytest.mark.parametrize("hard_delete", [True, False])
def test_copy_follows_the_share_value_for_value(project, share, postgres, hard_delete):
    project.configure(POSTGRES, hard_delete=hard_delete)
    things = add_things(share)
    (old_file,) = things.files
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

    project.run()
    assert_copied()
    first_load = max(r["_sdc_received_at"] for r in postgres.rows("atlassian", "things"))

    things.put(9, stamp=share.clock.ago(hours=5), name="committed late")
    share.clock.advance(days=1)
    things.put(6, name="edited")  # Rewrites the file that also holds 7 and 8.
    things.put(10, name="added")
    things.delete(1, by="vector")
    rebuild_enhanced(enhanced, "2", "3", "4", status="Done")
    share.requests.clear()
    project.run()
    assert_copied()

    stored = postgres.rows("atlassian", "things")
    sent = {number(r) for r in stored if r["_sdc_received_at"] > first_load}
    assert sent - {1} == {6, 8, 9, 10}
    assert not share.requests_to(faults.download_of(old_file))
    marked = [(number(r), r["name"]) for r in stored if r["_sdc_deleted_at"]]
    left = [r["issue_id"] for r in postgres.rows("atlassian", ENHANCED) if r["_sdc_deleted_at"]]
    assert (marked, left) == (([], []) if hard_delete else ([(1, None)], ["1"]))


def test_concurrent_jobs_over_disjoint_tables_share_a_database(project, share, postgres):
    tables = {name: add_things(share, name) for name in ("left", "right")}
    # Meltano keeps a run's catalog and state in a folder named after the plugin, so jobs that
    # overlap in one project need plugins of their own. That gives them their own state ids too.
    for name in tables:
        project.add("extractors", name=f"tap-{name}", inherit_from=TAP, select=[f"{name}.*"])
        project.add("loaders", name=f"target-{name}", inherit_from=POSTGRES)
    # Two first runs would race to create the schema, and Meltano's own database.
    postgres.query("CREATE SCHEMA atlassian")
    project.meltano("state", "list").ok()

    def run_both():
        share.requests.clear()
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
        for name, table in tables.items():
            assert live_in_postgres(postgres, name, table.schema) == table.live_rows()

    run_both()
    share.clock.advance(days=1)
    tables["left"].delete(1)
    tables["right"].put(1, name="edited")
    run_both()

    for name in tables:
        state = project.meltano("state", "get", f"production:tap-{name}-to-target-{name}").ok().json
        assert list(state["singer_state"]["bookmarks"]) == [name]
