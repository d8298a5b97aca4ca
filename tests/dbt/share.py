"""The sample share, with a third site of awkward cases and a few names that no role expects."""

from dataclasses import replace
from datetime import timedelta

from tap_atlassian_datalake.demo import site
from tap_atlassian_datalake.demo.entities import TABLES, Change, Entity
from tap_atlassian_datalake.demo.lake import snapshot_at
from tap_atlassian_datalake.demo.site import DONE, FOUNDED, IN_PROGRESS, TO_DO, Transition
from tests.support.rows import NOW
from tests.support.sample import live_issues

EARLIER = NOW - timedelta(days=3)
ISSUES = "jira_issue_enhanced_table"
# What this share calls the issue's `status_id`, and the sample's change log.
STATE = "State {{ id }}"
CHANGE_LOG = "Who's {% changed %} what"

CLOSED = "Closed"
WORKSPACE = "third-site"
# Every id here is also one of the first site, where it means something else.
PROJECT = site.Project("1001", "TWIN", "Same Ids", WORKSPACE)
STATUS_IDS = {DONE: "10001", TO_DO: "10002", IN_PROGRESS: "10003", CLOSED: "10004"}
_CATEGORIES = {DONE: "Done", TO_DO: "To Do", IN_PROGRESS: "In Progress", CLOSED: "done"}
_ISSUE_IDS = [issue.issue_id for issue in live_issues(EARLIER) if issue.project.key == "WEB"]
CREATED = NOW - timedelta(days=20)


def _issue(number, key, *moves, **others):
    statuses = [TO_DO, *(status for _, status in moves)]
    transitions = tuple(
        Transition(CREATED + timedelta(days=days), before, after)
        for before, (days, after) in zip(statuses, moves, strict=False)
    )
    names = {"summary": key, "issue_type": None, "priority": None, "reporter_id": None}
    return site.Issue(
        _ISSUE_IDS[-number],
        key,
        PROJECT,
        **names,
        assignee_id=site.ACCOUNT_IDS[0] if moves else None,
        created_at=CREATED,
        transitions=transitions,
        **others,
    )


AWKWARD = (
    _issue(1, "NEVER-MOVED"),
    _issue(2, "ONE-INSTANT", (1, IN_PROGRESS), (1, DONE)),
    _issue(3, "REOPENED", (1, IN_PROGRESS), (2, DONE), (8, IN_PROGRESS), (18.5, DONE)),
    _issue(4, "OPEN-AGAIN", (1, IN_PROGRESS), (2, DONE), (3, TO_DO)),
    _issue(5, "CLOSED-LATER", (1, IN_PROGRESS), (2, DONE), (12, CLOSED)),
    _issue(6, "NEVER-STARTED", (4, DONE)),
    _issue(7, "IMPORTED", (-9, IN_PROGRESS), (1, DONE)),
    _issue(8, "DELETED", (1, IN_PROGRESS), (2, DONE), deleted_at=NOW - timedelta(days=1)),
)


def issues_at(now):
    alive = [issue for issue in AWKWARD if not (issue.deleted_at and issue.deleted_at < now)]
    return [*live_issues(now), *(issue.as_of(now) for issue in alive)]


def serve(share):
    """Share the tables as they stand by the server's clock."""
    for table in map(_extended, TABLES):
        share.serve(table.name, lambda t=table: snapshot_at(t, site.horizon(share.clock())))


def _extended(table):
    added = [
        Entity(f"ari:{WORKSPACE}/{number}", WORKSPACE, changes)
        for number, changes in enumerate(_third_site(table.name))
    ]
    names = {"status_id": STATE} if table.name == ISSUES else {}

    def renamed(row):
        return row and {names.get(name, name): value for name, value in row.items()}

    def entities(moment):
        for entity in (*table.entities(moment), *added):
            changes = [Change(change.at, renamed(change.content)) for change in entity.changes]
            if table.name == "jira_issue_status":  # A backfill: new stamps, the same content.
                changes.append(Change(NOW - timedelta(days=1), changes[-1].content))
            yield replace(entity, changes=changes)

    name = CHANGE_LOG if table.name == "jira_issue_history_change_item" else table.name
    return replace(table, name=name, columns=renamed(table.columns), entities=entities)


def _third_site(table):
    """The changes of each entity that the third site adds to a table."""
    if table == ISSUES:
        return map(_issue_changes, AWKWARD)
    if table == "jira_issue_history_change_item":
        # They outlive their issue: whether a real share deletes them with it is unknown.
        return [[Change(row["created_at"], row)] for issue in AWKWARD for row in _log(issue)]
    rows = {
        # An account that the share repeats for a site.
        "atlassian_account": [{"account_id": site.ACCOUNT_IDS[0], "name": "Sample User 1"}],
        "jira_project": [{"project_id": "1001", "project_key": "TWIN", "name": PROJECT.name}],
        "jira_issue_status": [
            {"status_id": STATUS_IDS[name], "name": name, "status_category": category}
            for name, category in _CATEGORIES.items()
        ],
    }
    return [[Change(FOUNDED, row)] for row in rows.get(table, ())]


def _issue_changes(issue):
    def row(then):
        return {
            "workspace_id": WORKSPACE,
            "issue_id": issue.issue_id,
            "issue_key": issue.key,
            "summary": issue.summary,
            "project_id": PROJECT.project_id,
            "status_id": STATUS_IDS[then.status],
            "assignee_account_id": issue.assignee_id or "",
            "created_at": issue.created_at,
            "resolved_at": then.resolved_at,
        }

    times = sorted([issue.created_at, *(move.at for move in issue.transitions)])
    deletion = [Change(issue.deleted_at, None)] if issue.deleted_at else []
    return [*(Change(at, row(issue.as_of(at))) for at in times), *deletion]


def _log(issue):
    common = {"issue_id": issue.issue_id, "author_account_id": issue.assignee_id}
    # Newest first, and with ids whose order as text is not their order as numbers.
    for number, move in reversed(list(enumerate(issue.transitions, start=9))):
        yield common | {
            "change_item_id": str(number),
            "field_id": "status",
            "from_value": STATUS_IDS[move.from_status],
            "to_value": STATUS_IDS[move.to_status],
            "created_at": move.at,
        }
    other = {"change_item_id": "1", "field_id": "priority", "to_value": STATUS_IDS[DONE]}
    yield common | other | {"created_at": CREATED + timedelta(hours=1)}
