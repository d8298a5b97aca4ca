"""The sample organization: its people and projects, and the types of its issues and sprints."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import Any

FOUNDED = datetime(2020, 1, 5, 9, tzinfo=timezone.utc)
FIRST_WORKDAY = FOUNDED + timedelta(days=1)
TOMBSTONE_LIFE = timedelta(days=37)

STATUSES = TO_DO, IN_PROGRESS, DONE = ("To Do", "In Progress", "Done")
ISSUE_TYPES = ("Epic", "Story", "Task", "Bug", "Sub-task")
RESOLUTIONS = ("Done", "Won't Do")
PRIORITIES = ("Highest", "High", "Medium", "Low")
ACCOUNT_IDS = tuple(f"account-{number}" for number in range(1, 25))
WORKSPACE_IDS = ("11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222")
# Accounts belong to no site. With a null here, target-duckdb would refuse their key.
ORGANIZATION_WORKSPACE_ID = "00000000-0000-4000-8000-000000000000"


@dataclass(frozen=True)
class Project:
    """A Jira project on one of the two sites."""

    project_id: str
    key: str
    name: str
    workspace_id: str


PROJECTS = (
    Project("1001", "WEB", "Web Shop", WORKSPACE_IDS[0]),
    Project("1002", "APP", "Mobile App", WORKSPACE_IDS[0]),
    Project("2001", "DATA", "Data Platform", WORKSPACE_IDS[1]),
    Project("2002", "OPS", "Operations", WORKSPACE_IDS[1]),
)


@dataclass(frozen=True)
class Transition:
    """An issue's move from one status to the next."""

    at: datetime
    from_status: str
    to_status: str


@dataclass(frozen=True)
class Edit:
    """A change to an issue's `priority`, `story_points` or `sprints`."""

    at: datetime
    attribute: str
    old: Any
    new: Any


@dataclass(frozen=True)
class Worklog:
    """Time logged against an issue."""

    at: datetime
    seconds: int


@dataclass(frozen=True)
class Sprint:
    """Two weeks of one project's work. It is completed shortly before its planned end."""

    sprint_id: str
    name: str
    project: Project
    created_at: datetime
    started_at: datetime
    planned_end_at: datetime
    completed_at: datetime
    deleted_at: datetime


@dataclass(frozen=True)
class Issue:
    """An issue as it was created, and all that happens to it later."""

    issue_id: str
    key: str
    project: Project
    summary: str
    issue_type: str
    priority: str
    reporter_id: str
    assignee_id: str
    created_at: datetime
    transitions: tuple[Transition, ...]
    edits: tuple[Edit, ...] = ()
    worklogs: tuple[Worklog, ...] = ()
    story_points: int | None = None
    parent_id: str | None = None
    # As in Jira, an issue that is carried over keeps its earlier sprints in the list.
    sprints: tuple[Sprint, ...] = ()
    resolution_when_done: str = RESOLUTIONS[0]
    deleted_at: datetime | None = None

    def as_of(self, moment: datetime) -> "Issue":
        """Return the issue with its values at this moment, and only the events up to then."""
        first_values = {edit.attribute: edit.old for edit in reversed(self.edits)}
        edits = tuple(edit for edit in self.edits if edit.at <= moment)
        return replace(
            self,
            transitions=tuple(move for move in self.transitions if move.at <= moment),
            edits=edits,
            worklogs=tuple(log for log in self.worklogs if log.at <= moment),
            **first_values | {edit.attribute: edit.new for edit in edits},
        )

    @property
    def status(self) -> str:
        """The status after the last transition."""
        return self.transitions[-1].to_status if self.transitions else TO_DO

    @property
    def resolved_at(self) -> datetime | None:
        """When the issue last entered Done, if it is there."""
        return self.transitions[-1].at if self.status == DONE else None

    @property
    def resolution(self) -> str | None:
        """How the issue ended, if it is done."""
        return self.resolution_when_done if self.resolved_at else None


def horizon(now: datetime) -> datetime:
    """Return the last second whose events the share holds. The lake commits once a minute."""
    return now.astimezone(timezone.utc).replace(second=0, microsecond=0) - timedelta(seconds=1)
