"""The sample's tables: their columns, and the site's events as changes to their rows.

The table names are Atlassian's. Most content columns are ours, since theirs are not published.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from tap_atlassian_datalake.demo import site, work
from tap_atlassian_datalake.demo.goals import GOALS
from tap_atlassian_datalake.demo.site import FIRST_WORKDAY, FOUNDED, Edit, Issue, Transition

_MINUTE = timedelta(minutes=1)
_STATUS_CATEGORIES = dict(zip(site.STATUSES, ("new", "indeterminate", "done"), strict=True))
_IS_SUBTASK = {name: name == "Sub-task" for name in site.ISSUE_TYPES}
FIELD_NAMES = {
    "flagged": "Flagged",
    "priority": "Priority",
    "rank": "Rank",
    "sprint": "Sprint",
    "story_points": "Story Points",
}
# The newest epics are ranked and flagged in turn, so that the sample changes every minute.
_BUSY_SPRINTS = 4
_BUSY_EPICS = _BUSY_SPRINTS * len(site.PROJECTS)


@dataclass(frozen=True)
class Change:
    """An entity's content from a moment on. None deletes it."""

    at: datetime
    content: Mapping[str, Any] | None


@dataclass(frozen=True)
class Entity:
    """One key of a table, with its changes in order.

    A `busy` entity changes every few minutes. It lists only its latest changes, and counts the
    earlier ones in `first_version` and `generation`.
    """

    ari: str
    workspace_id: str
    changes: Sequence[Change]
    busy: bool = False
    first_version: int = 1
    generation: int = 0


@dataclass(frozen=True)
class SampleTable:
    """A table's content columns, and a function from a moment to its entities around then."""

    name: str
    columns: Mapping[str, str]
    entities: Callable[[datetime], Iterable[Entity]]
    has_metadata_columns: bool = True
    partitioned: bool = False


def _ari(workspace_id: str, path: str) -> str:
    return f"ari:cloud:jira:{workspace_id}:{path}"


def _lookup_id(workspace_id: str, names: Sequence[str], name: str) -> str:
    """Return the id of a status, type, priority or resolution. Each site has its own."""
    return f"{site.WORKSPACE_IDS.index(workspace_id) + 1}{names.index(name) + 1:04}"


def _part_of(issue: Issue, path: str, *changes: Change) -> Entity:
    """Return an entity that is deleted with its issue."""
    workspace_id = issue.project.workspace_id
    deletion = [Change(issue.deleted_at, None)] if issue.deleted_at else []
    return Entity(_ari(workspace_id, path), workspace_id, [*changes, *deletion])


def _turn(moment: datetime, slot: int, minutes: int) -> tuple[int, datetime]:
    """Return the number and time of the latest turn of something done every so many minutes."""
    first = FIRST_WORKDAY + slot * _MINUTE + timedelta(seconds=20)
    turn = max((moment - first) // (minutes * _MINUTE), 0)
    return turn, first + turn * minutes * _MINUTE


def _accounts(_: datetime) -> Iterator[Entity]:
    for number, account_id in enumerate(site.ACCOUNT_IDS, start=1):
        content = {
            "account_id": account_id,
            "account_status": "active" if number % 12 else "inactive",
            "email": f"user{number}@example.com",
            "is_managed": bool(number % 5),
            "name": f"Sample User {number}",
            "org_id": "sample-org",
        }
        ari = f"ari:cloud:identity::user/{account_id}"
        yield Entity(ari, site.ORGANIZATION_WORKSPACE_ID, [Change(FOUNDED, content)])


def _goals(_: datetime) -> Iterator[Entity]:
    for goal in GOALS:
        content = {
            "goal_id": goal.goal_id,
            "key": f"GOAL-{goal.goal_id}",
            "name": goal.name,
            "owner_id": goal.owner_id,
            "parent_goal_id": goal.parent_id,
            "status": goal.status,
        }
        ari = f"ari:cloud:townsquare:{goal.workspace_id}:goal/{goal.goal_id}"
        yield Entity(ari, goal.workspace_id, [Change(FOUNDED, content)])


def _fields(_: datetime) -> Iterator[Entity]:
    for workspace_id in site.WORKSPACE_IDS:
        for field_id, name in FIELD_NAMES.items():
            changes = [Change(FOUNDED, {"field_id": field_id, "name": name})]
            yield Entity(_ari(workspace_id, f"field/{field_id}"), workspace_id, changes)


def _lookup_table(kind: str, names: Sequence[str], **extras: Mapping[str, Any]) -> SampleTable:
    id_column = f"{kind}_id"

    def entities(_: datetime) -> Iterator[Entity]:
        for workspace_id in site.WORKSPACE_IDS:
            for name in names:
                lookup_id = _lookup_id(workspace_id, names, name)
                content = {id_column: lookup_id, "name": name}
                content |= {column: by_name[name] for column, by_name in extras.items()}
                ari = _ari(workspace_id, f"{kind.replace('_', '-')}/{lookup_id}")
                yield Entity(ari, workspace_id, [Change(FOUNDED, content)])

    columns = {id_column: "string", "name": "string"}
    for column, by_name in extras.items():
        columns[column] = "boolean" if isinstance(by_name[names[0]], bool) else "string"
    return SampleTable(f"jira_issue_{kind.removeprefix('issue_')}", columns, entities)


def _projects(moment: datetime) -> Iterator[Entity]:
    for slot, project in enumerate(site.PROJECTS):
        turn, at = _turn(moment, slot, len(site.PROJECTS))
        content = {
            "project_id": project.project_id,
            "project_key": project.key,
            "name": project.name,
            "lead_account_id": site.ACCOUNT_IDS[slot],
            "created_at": FOUNDED,
        }
        changes = [
            Change(FOUNDED, content | {"last_viewed_at": None}),
            Change(at, content | {"last_viewed_at": at}),
        ]
        ari = _ari(project.workspace_id, f"project/{project.project_id}")
        yield Entity(ari, project.workspace_id, changes, busy=True, first_version=turn + 1)


def _sprints(moment: datetime) -> Iterator[Entity]:
    for sprint in work.recent_sprints(moment):
        content = {
            "sprint_id": sprint.sprint_id,
            "project_id": sprint.project.project_id,
            "name": sprint.name,
            "start_at": sprint.started_at,
            "end_at": sprint.planned_end_at,
        }
        closed = {"state": "closed", "completed_at": sprint.completed_at}
        changes = [
            Change(sprint.created_at, content | {"state": "future"}),
            Change(sprint.started_at, content | {"state": "active"}),
            Change(sprint.completed_at, content | closed),
            Change(sprint.deleted_at, None),
        ]
        workspace_id = sprint.project.workspace_id
        yield Entity(_ari(workspace_id, f"sprint/{sprint.sprint_id}"), workspace_id, changes)


def _issues(moment: datetime) -> Iterator[Entity]:
    for issue in work.recent_issues(moment):
        # This table has no row versions to count, so only the latest change matters.
        past = (event.at for event in _events(issue) if event.at <= moment)
        updated_at = max(past, default=issue.created_at)
        change = Change(updated_at, _issue_content(issue.as_of(updated_at), updated_at))
        yield _part_of(issue, f"issue/{issue.issue_id}", change)


def _events(issue: Issue) -> list[Transition | Edit]:
    events: list[Transition | Edit] = [*issue.transitions, *issue.edits]
    return sorted(events, key=lambda event: event.at)


def _issue_content(issue: Issue, updated_at: datetime) -> dict[str, Any]:
    workspace_id = issue.project.workspace_id
    return {
        "issue_id": issue.issue_id,
        "issue_key": issue.key,
        "project_id": issue.project.project_id,
        "summary": issue.summary,
        "issue_type_id": _lookup_id(workspace_id, site.ISSUE_TYPES, issue.issue_type),
        "status_id": _lookup_id(workspace_id, site.STATUSES, issue.status),
        "priority_id": _lookup_id(workspace_id, site.PRIORITIES, issue.priority),
        "reporter_account_id": issue.reporter_id,
        "assignee_account_id": issue.assignee_id,
        "parent_issue_id": issue.parent_id,
        "sprint_id": issue.sprints[-1].sprint_id if issue.sprints else None,
        "resolution_id": issue.resolution
        and _lookup_id(workspace_id, site.RESOLUTIONS, issue.resolution),
        "created_at": issue.created_at,
        "updated_at": updated_at,
        "resolved_at": issue.resolved_at,
        "workspace_id": workspace_id,
    }


def _change_items(moment: datetime) -> Iterator[Entity]:
    for issue in work.recent_issues(moment):
        workspace_id = issue.project.workspace_id
        for number, event in enumerate(_events(issue), start=1):
            if isinstance(event, Transition):
                field_id, old, new = "status", event.from_status, event.to_status
            else:
                field_id = "sprint" if event.attribute == "sprints" else event.attribute
                old, new = event.old, event.new
            change_id = f"{issue.issue_id}{number:02}"
            content = {
                "change_item_id": change_id,
                "issue_id": issue.issue_id,
                "author_account_id": issue.assignee_id,
                "field_id": field_id,
                "created_at": event.at,
            }
            content["from_value"], content["from_string"] = _logged(workspace_id, field_id, old)
            content["to_value"], content["to_string"] = _logged(workspace_id, field_id, new)
            yield _part_of(issue, f"change-item/{change_id}", Change(event.at, content))


def _logged(workspace_id: str, field_id: str, value: Any) -> tuple[str | None, str | None]:
    """Return a value as Jira's change log spells it: as ids, and as text."""
    if not value:
        return None, None
    if field_id == "story_points":
        return None, str(value)
    if field_id == "sprint":
        ids, names = [sprint.sprint_id for sprint in value], [sprint.name for sprint in value]
        return ", ".join(ids), ", ".join(names)
    choices = site.STATUSES if field_id == "status" else site.PRIORITIES
    return _lookup_id(workspace_id, choices, value), value


def _worklogs(moment: datetime) -> Iterator[Entity]:
    for issue in work.recent_issues(moment):
        for number, log in enumerate(issue.worklogs, start=1):
            worklog_id = f"{issue.issue_id}{number:02}"
            content = {
                "worklog_id": worklog_id,
                "issue_id": issue.issue_id,
                "author_account_id": issue.assignee_id,
                "time_spent_seconds": log.seconds,
                "created_at": log.at,
            }
            yield _part_of(issue, f"worklog/{worklog_id}", Change(log.at, content))


def _field_values(moment: datetime) -> Iterator[Entity]:
    for issue in work.recent_issues(moment):
        if issue.story_points:
            estimates = [(issue.created_at, issue.story_points)]
            estimates += [(e.at, e.new) for e in issue.edits if e.attribute == "story_points"]
            changes = (
                Change(at, _field_value(issue, "story_points", number_value=points))
                for at, points in estimates
            )
            yield _part_of(issue, _field_path(issue, "story_points"), *changes)
    for epic in work.recent_epics(moment):
        yield from _rank_and_flag(epic, moment)


def _field_path(issue: Issue, field_id: str) -> str:
    return f"issuefieldvalue/{issue.issue_id}/{field_id}"


def _field_value(issue: Issue, field_id: str, **value: Any) -> dict[str, Any]:
    return {"issue_id": issue.issue_id, "field_id": field_id, **value}


def _rank_and_flag(epic: Issue, moment: datetime) -> Iterator[Entity]:
    """Each minute one epic is ranked and flagged, and another epic's flag is deleted.

    The same keys come back, since a new one each minute would leave 53,000 tombstones.
    """
    busy_until = epic.created_at + _BUSY_SPRINTS * work.SPRINT_LENGTH
    slot = work.sprint_number_at(epic.created_at) % _BUSY_SPRINTS * len(site.PROJECTS)
    slot += site.PROJECTS.index(epic.project)
    turn, at = _turn(min(moment, busy_until), slot, _BUSY_EPICS)
    if at < epic.created_at:
        return
    is_busy = moment < busy_until + _BUSY_EPICS * _MINUTE

    ranked = Change(at, _field_value(epic, "rank", string_value=f"0|{turn:06x}{slot:x}"))
    rank = _part_of(epic, _field_path(epic, "rank"), ranked)
    yield replace(rank, busy=is_busy, first_version=turn + 1)

    flagged = Change(at, _field_value(epic, "flagged", string_value="Impediment"))
    changes = [flagged, Change(at + _BUSY_EPICS // 2 * _MINUTE, None)]
    yield Entity(
        _ari(rank.workspace_id, _field_path(epic, "flagged")),
        rank.workspace_id,
        changes,
        busy=is_busy,
        first_version=len(changes) * turn + 1,
        generation=turn,
    )


def _columns(strings: str, **others: str) -> dict[str, str]:
    return dict.fromkeys(strings.split(), "string") | others


TABLES = (
    SampleTable(
        "atlassian_account",
        _columns("account_id account_status email name org_id", is_managed="boolean"),
        _accounts,
    ),
    SampleTable(
        "atlassian_home_goal", _columns("goal_id key name owner_id parent_goal_id status"), _goals
    ),
    SampleTable(
        "jira_issue_enhanced_table",
        _columns(
            "workspace_id issue_id issue_key project_id summary issue_type_id status_id "
            "priority_id reporter_account_id assignee_account_id parent_issue_id sprint_id",
            created_at="timestamp",
            updated_at="timestamp",
            resolved_at="timestamp",
            resolution_id="string",
        ),
        _issues,
        has_metadata_columns=False,
        partitioned=True,
    ),
    SampleTable(
        "jira_issue_field",
        _columns("issue_id field_id string_value", number_value="double"),
        _field_values,
        partitioned=True,
    ),
    SampleTable("jira_issue_field_metadata", _columns("field_id name"), _fields),
    SampleTable(
        "jira_issue_history_change_item",
        _columns(
            "change_item_id issue_id author_account_id field_id "
            "from_value from_string to_value to_string",
            created_at="timestamp",
        ),
        _change_items,
        partitioned=True,
    ),
    _lookup_table("priority", site.PRIORITIES),
    _lookup_table("resolution", site.RESOLUTIONS),
    _lookup_table("status", site.STATUSES, status_category=_STATUS_CATEGORIES),
    _lookup_table("issue_type", site.ISSUE_TYPES, is_subtask=_IS_SUBTASK),
    SampleTable(
        "jira_issue_worklog",
        _columns(
            "worklog_id issue_id author_account_id",
            time_spent_seconds="long",
            created_at="timestamp",
        ),
        _worklogs,
        partitioned=True,
    ),
    SampleTable(
        "jira_project",
        _columns(
            "project_id project_key name lead_account_id",
            created_at="timestamp",
            last_viewed_at="timestamp",
        ),
        _projects,
    ),
    SampleTable(
        "jira_sprint",
        _columns(
            "sprint_id project_id name state",
            start_at="timestamp",
            end_at="timestamp",
            completed_at="timestamp",
        ),
        _sprints,
    ),
)
