"""The sample site keeps the promises of a real share, on any date and over any gap."""

import subprocess
import sys
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from pathlib import Path

import pytest

from tap_atlassian_datalake.demo import serve_sample_share, site, work
from tap_atlassian_datalake.demo.envelope import (
    ARI,
    GENERATION,
    METADATA_COLUMNS,
    STAMP,
    TOMBSTONE,
    VERSION,
)
from tests.support.rows import NOW, Clock
from tests.support.sample import (
    TABLE_NAMES,
    cycle_time,
    live_issues,
    rows_in,
    sample_live_rows,
    sample_snapshot,
)

ENHANCED = "jira_issue_enhanced_table"
STAMPED = [name for name in TABLE_NAMES if name != ENHANCED]
MINUTE = timedelta(minutes=1)
AN_ISSUE = live_issues(NOW)[-1]
A_SPRINT = work.recent_sprints(NOW)[-1]
# Each of these is the minute before something happens, or an ordinary one.
TIMES = [
    NOW + timedelta(seconds=59, microseconds=999_999),
    AN_ISSUE.created_at,
    AN_ISSUE.deleted_at,
    AN_ISSUE.deleted_at + site.TOMBSTONE_LIFE,
    A_SPRINT.started_at,
    A_SPRINT.deleted_at + site.TOMBSTONE_LIFE,
    datetime(2028, 2, 29, 23, 59, 30, tzinfo=timezone(timedelta(hours=5, minutes=45))),
    datetime(2099, 12, 31, 23, 59, tzinfo=timezone.utc),
]
GAPS = [MINUTE, timedelta(minutes=16), timedelta(hours=7), timedelta(days=36, hours=23)]


@lru_cache(maxsize=128)
def rows_by_key(name, now):
    rows = rows_in(sample_snapshot(name, now).files)
    by_key = {row["issue_id" if name == ENHANCED else ARI]: row for row in rows}
    assert len(by_key) == len(rows), f"{name} repeats a key"
    return by_key


def live(name, now):
    return [row for row in rows_by_key(name, now).values() if not row.get(TOMBSTONE)]


@pytest.mark.slow
@pytest.mark.parametrize("use_delta_format", [False, True])
@pytest.mark.parametrize("name", TABLE_NAMES)
def test_official_client_reads_the_table(official_client, name, use_delta_format):
    with serve_sample_share(Clock()) as server:
        frame = official_client(server, name, use_delta_format=use_delta_format)

    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    key = "issue_id" if name == ENHANCED else ARI
    assert len(records) == len(rows_by_key(name, NOW))
    assert {record[key]: record for record in records} == rows_by_key(name, NOW)


def test_running_server_follows_its_clock(official_client):
    clock = Clock()
    with serve_sample_share(clock) as server:
        before = official_client(server, "jira_project")[VERSION].sum()
        clock.advance(minutes=3)
        assert official_client(server, "jira_project")[VERSION].sum() == before + 3


@pytest.mark.slow
@pytest.mark.parametrize("now", TIMES, ids=str)
def test_site_is_small_and_never_stamped_in_the_future(now):
    assert 1500 < sum(len(rows_by_key(name, now)) for name in TABLE_NAMES) < 4000
    assert sum(len(sample_snapshot(name, now).files) for name in TABLE_NAMES) < 200
    assert len(rows_by_key(ENHANCED, now)) < 350
    assert all(row[STAMP] <= now for name in STAMPED for row in rows_by_key(name, now).values())


def test_only_the_enhanced_table_lacks_metadata_columns():
    for name in STAMPED:
        assert live(name, NOW)[0].keys() >= METADATA_COLUMNS.keys()
    assert live(ENHANCED, NOW)[0].keys() & METADATA_COLUMNS.keys() == {"workspace_id"}


def test_tombstones_are_purged_of_content():
    rows = [row for name in STAMPED for row in rows_by_key(name, NOW).values() if row[TOMBSTONE]]

    kept = {column for row in rows for column, value in row.items() if value is not None}

    assert TOMBSTONE in kept
    assert kept < METADATA_COLUMNS.keys()


def test_accounts_belong_to_no_site_and_to_nobody():
    accounts = sample_live_rows("atlassian_account", NOW)

    assert {account["workspace_id"] for account in accounts} == {site.ORGANIZATION_WORKSPACE_ID}
    assert {account["email"].partition("@")[2] for account in accounts} == {"example.com"}


@pytest.mark.slow
@pytest.mark.parametrize("gap", GAPS, ids=str)
@pytest.mark.parametrize("now", [site.FOUNDED, site.FIRST_WORKDAY, *TIMES], ids=str)
def test_every_change_shows_in_versions_stamps_and_file_ids(now, gap):
    later = now + gap
    for name in TABLE_NAMES:
        old, new = sample_snapshot(name, now), sample_snapshot(name, later)
        old_rows, new_rows = rows_by_key(name, now), rows_by_key(name, later)
        assert new.metadata == old.metadata
        assert new.version >= old.version
        assert (new.version == old.version) == (new_rows == old_rows)
        files = {(f.id, f.content, str(f.partition_values)) for f in [*old.files, *new.files]}
        assert len(files) == len({file[0] for file in files}) == len({file[1:] for file in files})
        if name != ENHANCED:
            check_row_changes(old_rows, new_rows, now, later)


def check_row_changes(old_rows, new_rows, now, later):
    for key, new in new_rows.items():
        old = old_rows.get(key)
        if new != old:
            assert new[STAMP] > now - MINUTE
            assert not old or new[VERSION] > old[VERSION]
            assert not old or new[GENERATION] >= old[GENERATION] + (old[TOMBSTONE] > new[TOMBSTONE])
        assert not new[TOMBSTONE] or later - new[STAMP] < site.TOMBSTONE_LIFE + MINUTE
    for key in old_rows.keys() - new_rows.keys():
        assert old_rows[key][TOMBSTONE]
        assert later - old_rows[key][STAMP] >= site.TOMBSTONE_LIFE


@pytest.mark.slow
@pytest.mark.parametrize("now", [*TIMES, *(NOW + n * MINUTE for n in range(1, 16))], ids=str)
def test_a_minute_brings_a_few_edits_a_delete_and_little_else(now):
    edits = deletes = resent = 0
    for name in STAMPED:
        old_rows = rows_by_key(name, now)
        lower_bound = max(row[STAMP] for row in old_rows.values()) - timedelta(hours=6)
        seen = {file.id for file in sample_snapshot(name, now).files}
        for row in rows_in(
            f for f in sample_snapshot(name, now + MINUTE).files if f.id not in seen
        ):
            old = old_rows.get(row[ARI])
            resent += row[STAMP] >= lower_bound
            if old and not old[TOMBSTONE] and row != old:
                deletes += row[TOMBSTONE]
                edits += not row[TOMBSTONE]

    assert edits >= 2
    assert deletes >= 1
    assert resent <= 30


@pytest.mark.slow
@pytest.mark.parametrize("now", TIMES, ids=str)
def test_ids_resolve(now):
    references = {
        (ENHANCED, "project_id"): ("jira_project", "project_id"),
        (ENHANCED, "status_id"): ("jira_issue_status", "status_id"),
        (ENHANCED, "issue_type_id"): ("jira_issue_type", "issue_type_id"),
        (ENHANCED, "priority_id"): ("jira_issue_priority", "priority_id"),
        (ENHANCED, "sprint_id"): ("jira_sprint", "sprint_id"),
        (ENHANCED, "parent_issue_id"): (ENHANCED, "issue_id"),
        (ENHANCED, "assignee_account_id"): ("atlassian_account", "account_id"),
        ("atlassian_home_goal", "owner_id"): ("atlassian_account", "account_id"),
        ("jira_issue_field", "issue_id"): (ENHANCED, "issue_id"),
        ("jira_issue_worklog", "issue_id"): (ENHANCED, "issue_id"),
        ("jira_issue_history_change_item", "issue_id"): (ENHANCED, "issue_id"),
        (ENHANCED, "resolution_id"): ("jira_issue_resolution", "resolution_id"),
    }
    for (name, column), (parent, parent_column) in references.items():
        ids = [row[parent_column] for row in live(parent, now)]
        assert len(ids) == len(set(ids))
        assert {row[column] for row in live(name, now)} - {None} <= set(ids)


@pytest.mark.slow
@pytest.mark.parametrize("now", TIMES, ids=str)
def test_history_gives_each_issues_status_and_cycle_time(now):
    statuses = {row["status_id"]: row["name"] for row in live("jira_issue_status", now)}
    history = sorted(live("jira_issue_history_change_item", now), key=lambda r: r["created_at"])
    history = [move for move in history if move["field_id"] == "status"]
    found = {}
    for issue in live(ENHANCED, now):
        moves = [move for move in history if move["issue_id"] == issue["issue_id"]]
        path = ["To Do", *(statuses[move["to_value"]] for move in moves)]
        assert [move["from_string"] for move in moves] == path[:-1]
        assert statuses[issue["status_id"]] == path[-1]
        cycle = moves[-1]["created_at"] - moves[0]["created_at"] if path[-1] == "Done" else None
        found[issue["issue_key"]] = path[-1], cycle

    assert found == {i.key: (i.status, cycle_time(i)) for i in live_issues(now)}
    assert {status for status, _ in found.values()} == set(site.STATUSES)


@pytest.mark.parametrize("now", TIMES, ids=str)
def test_issues_move_on_most_days_of_the_history(now):
    issues = live_issues(now)
    first_day = min(issue.created_at for issue in issues).date()
    busy_days = {move.at.date() for issue in issues for move in issue.transitions}

    assert len(busy_days) > 0.75 * (now.date() - first_day).days > 50


@pytest.mark.parametrize("now", TIMES, ids=str)
def test_nothing_happens_to_an_issue_before_its_creation_or_after_its_deletion(now):
    for issue in work.recent_issues(now):
        for event in (*issue.transitions, *issue.edits, *issue.worklogs):
            assert issue.created_at < event.at < issue.deleted_at


@pytest.mark.slow
def test_another_process_builds_the_same_files_without_the_tap():
    script = """
import sys
from tap_atlassian_datalake.demo import serve_sample_share
from tests.support.rows import Clock
with serve_sample_share(Clock()) as server:
    print(*(file.id for table in server.tables.values() for file in table().files))
assert not {"delta_sharing", "polars", "singer_sdk"} & sys.modules.keys()
"""
    result = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        check=True,
        cwd=Path(__file__).parents[2],
    )

    assert result.stdout.split() == [
        f.id for n in TABLE_NAMES for f in sample_snapshot(n, NOW).files
    ]
    assert result.stderr == ""
