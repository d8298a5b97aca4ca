from datetime import timedelta

from tests.reports.running import picked, rows_of, table_row, tap
from tests.support import faults
from tests.support.rows import NOW, row


def plan(share, **inputs):
    share.requests.clear()
    (only,) = rows_of(tap(share, "--plan", "--json", **inputs).ok()).values()
    assert not share.requests_to(faults.storage)
    return only


def test_first_plan_is_whole_and_counts_every_file(share):
    table = share.add_table()
    files = [table.add_file([row(1), row(2)]), table.add_file([row(3)])]

    assert plan(share) == {
        "stream": "things",
        "error": None,
        "mode": "whole",
        "reason": "there is no bookmark",
        "lower_bound": None,
        "files": 2,
        "files_skipped": 0,
        "files_seen": 0,
        "bytes_seen": 0,
        "bytes": sum(len(file.content) for file in files),
        "max_rows": 3,
        "ledger_rows": 0,
    }


def test_plan_counts_what_the_next_run_downloads(share):
    table = share.add_table()
    table.add_file([row(1, share.clock.ago(days=2))])
    table.add_file([row(2)])
    state = tap(share).ok().state
    new = table.add_file([row(3, share.clock.advance(hours=1)), row(4, share.clock.now)])

    planned = plan(share, state=state, lookback_minutes=60)
    run = tap(share, state=state, lookback_minutes=60).ok()

    assert picked(planned, "mode", "files", "files_skipped") == ("incremental", 1, 2)
    assert planned["lower_bound"] == (NOW - timedelta(hours=1)).isoformat()
    assert planned["bytes"] == len(new.content)
    assert {faults.file_id(r) for r in share.requests_to(faults.data_file)} == {new.id}
    assert planned["max_rows"] == len(run.records()) == 2


def test_quiet_table_plans_nothing(share):
    share.add_table().append([row(1)])

    planned = plan(share, state=tap(share).ok().state)

    assert picked(planned, "files", "bytes", "max_rows") == (0, 0, 0)


def test_interrupted_read_is_planned_as_resumed(share):
    table = share.add_table()
    table.add_file([row(1)])
    last = table.add_file([row(2)])
    share.inject(faults.status(500), faults.download_of(last), skip=1)
    state = tap(share, max_retries=0).state

    planned = plan(share, state=state)

    assert picked(planned, "mode", "files", "bytes") == ("resumed", 1, len(last.content))


def test_whole_read_gives_its_reason(share):
    share.add_table().append([row(1)])
    state = tap(share).ok().state
    share.clock.advance(days=31)

    run = tap(share, "--plan", state=state).ok()

    assert table_row(run, "things")[:4] == ["things", "whole", "-", "0"]
    assert "max_sync_gap_days" in run.stdout
    assert "--state" not in run.stdout


def test_plan_without_state_says_how_to_give_it(share):
    share.add_table()

    assert "--state" in tap(share, "--plan").ok().stdout


def test_unchanged_full_table_is_planned_as_skipped(share):
    columns = {"issue_id": "string"}
    table = share.add_table("jira_issue_enhanced_table", columns, metadata_columns=False)
    table.append([{"issue_id": "1"}])

    planned = plan(share, state=tap(share).ok().state, skip_unchanged_full_tables=True)

    assert picked(planned, "mode", "files", "bytes") == ("skipped", 0, 0)


def test_plan_follows_start_date_and_workspaces(share):
    table = share.add_table(partition_by=["workspace_id"])
    table.append([row(1, share.clock.ago(days=9))])
    table.append([row(2), row(3, workspace_id="other")])

    planned = plan(share, start_date="2025-03-09", workspace_ids=["other"])

    assert picked(planned, "files", "lower_bound") == (1, "2025-03-09T00:00:00+00:00")


def test_most_rows_leaves_out_deletion_vectors(share):
    table = share.add_table()
    table.append([row(1), row(2), row(3)])
    table.remove(2, by="vector")

    assert plan(share)["max_rows"] == 2


def test_most_rows_is_unknown_without_statistics(share):
    table = share.add_table()
    table.add_file([row(1)])
    table.add_file([row(2)], stats=False)

    assert plan(share)["max_rows"] is None
    assert table_row(tap(share, "--plan").ok(), "Total")[-1] == "-"
