"""The sample organization: who works there, and what happens to each issue and sprint.

Work never stops and old work is deleted, so the site has about the same size on any date.
Every event falls on a whole second.
"""

import random
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import lru_cache

FOUNDED = datetime(2020, 1, 5, 9, tzinfo=timezone.utc)
FIRST_WORKDAY = FOUNDED + timedelta(days=1)
TOMBSTONE_LIFE = timedelta(days=37)

STATUSES = TO_DO, IN_PROGRESS, DONE = ("To Do", "In Progress", "Done")
ISSUE_TYPES = ("Epic", "Story", "Task", "Bug")
PRIORITIES = ("Highest", "High", "Medium", "Low")
ACCOUNT_IDS = tuple(f"account-{number}" for number in range(1, 25))
WORKSPACE_IDS = ("11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222")
# Accounts belong to no site. With a null here, target-duckdb would refuse their key.
ORGANIZATION_WORKSPACE_ID = "00000000-0000-4000-8000-000000000000"

_EPIC_COUNT = 16
_ISSUE_INTERVAL = timedelta(hours=6)
_ISSUE_LIFE = timedelta(days=60)
_SPRINT_LENGTH = timedelta(days=14)
# A sprint outlives the issues that were created during it.
_SPRINT_LIFE = _SPRINT_LENGTH + _ISSUE_LIFE + timedelta(days=1)
_VERBS = ("Fix", "Speed up", "Document", "Redesign", "Test", "Monitor", "Translate", "Simplify")
_SUBJECTS = ("sign-in", "search", "checkout", "exports", "alerts", "billing", "uploads", "the menu")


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
class Worklog:
    """Time logged against an issue."""

    at: datetime
    seconds: int


@dataclass(frozen=True)
class Issue:
    """An issue and all that happens to it. `as_of` leaves out what has not happened yet."""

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
    worklogs: tuple[Worklog, ...] = ()
    story_points: int | None = None
    parent_id: str | None = None
    sprint_id: str | None = None
    deleted_at: datetime | None = None

    def as_of(self, moment: datetime) -> "Issue":
        """Return the issue with only the transitions and worklogs up to this moment."""
        return replace(
            self,
            transitions=tuple(move for move in self.transitions if move.at <= moment),
            worklogs=tuple(log for log in self.worklogs if log.at <= moment),
        )

    @property
    def status(self) -> str:
        """The status after the last transition."""
        return self.transitions[-1].to_status if self.transitions else TO_DO

    @property
    def resolved_at(self) -> datetime | None:
        """When the issue last entered Done, if it is there."""
        return self.transitions[-1].at if self.status == DONE else None


@dataclass(frozen=True)
class Sprint:
    """Two weeks of one project's work."""

    sprint_id: str
    name: str
    project: Project
    created_at: datetime
    started_at: datetime
    ended_at: datetime
    deleted_at: datetime


def horizon(now: datetime) -> datetime:
    """Return the last second whose events the share holds. The lake commits once a minute."""
    return now.astimezone(timezone.utc).replace(second=0, microsecond=0) - timedelta(seconds=1)


def recent_issues(moment: datetime) -> list[Issue]:
    """Return every issue that may have a row or a tombstone at this moment, and a few more."""
    return [*EPICS, *map(_issue, _recent(moment, _ISSUE_INTERVAL, _ISSUE_LIFE))]


def recent_sprints(moment: datetime) -> list[Sprint]:
    """Return every sprint that may have a row or a tombstone at this moment, and a few more."""
    numbers = _recent(moment, _SPRINT_LENGTH, _SPRINT_LIFE)
    return [_sprint(project, number) for number in numbers for project in PROJECTS]


def _recent(moment: datetime, interval: timedelta, life: timedelta) -> range:
    # The margin keeps the latest expired tombstone in view: its expiry moves a table's version.
    oldest = (moment - FIRST_WORKDAY - life - TOMBSTONE_LIFE) // interval - 2
    return range(max(oldest, 0), (moment - FIRST_WORKDAY) // interval + 2)


def _sprint(project: Project, number: int) -> Sprint:
    start = FIRST_WORKDAY + number * _SPRINT_LENGTH
    return Sprint(
        sprint_id=f"{project.project_id}{number:04}",
        name=f"{project.key} Sprint {number + 1}",
        project=project,
        created_at=start - timedelta(days=1),
        started_at=start,
        ended_at=start + _SPRINT_LENGTH,
        deleted_at=start + _SPRINT_LIFE,
    )


def _identity(serial: int) -> tuple[str, str, Project]:
    within_project, project_index = divmod(serial, len(PROJECTS))
    project = PROJECTS[project_index]
    return str(100_000 + serial), f"{project.key}-{within_project + 1}", project


def _epic(serial: int) -> Issue:
    return Issue(
        *_identity(serial),
        summary=f"Keep improving {_SUBJECTS[serial // 2]}",
        issue_type="Epic",
        priority="Medium",
        reporter_id=ACCOUNT_IDS[0],
        assignee_id=ACCOUNT_IDS[serial],
        created_at=FOUNDED,
        transitions=(Transition(FIRST_WORKDAY, TO_DO, IN_PROGRESS),),
    )


EPICS = tuple(map(_epic, range(_EPIC_COUNT)))
"""Standing work that is never finished or deleted."""


@lru_cache(maxsize=1024)
def _issue(number: int) -> Issue:
    dice = random.Random(number)  # noqa: S311 - the same issue in every process is the point
    issue_id, key, project = _identity(_EPIC_COUNT + number)
    created_at = FIRST_WORKDAY + number * _ISSUE_INTERVAL + _some_hours(dice, 0, 5)
    transitions = _transitions(dice, created_at)
    return Issue(
        issue_id,
        key,
        project,
        summary=f"{dice.choice(_VERBS)} {dice.choice(_SUBJECTS)}",
        issue_type=dice.choices(ISSUE_TYPES, weights=(0, 4, 3, 3))[0],
        priority=dice.choices(PRIORITIES, weights=(1, 3, 5, 2))[0],
        reporter_id=dice.choice(ACCOUNT_IDS),
        assignee_id=dice.choice(ACCOUNT_IDS),
        created_at=created_at,
        transitions=transitions,
        worklogs=tuple(
            Worklog(move.at + _some_hours(dice, 1, 2), seconds=900 * dice.randint(1, 16))
            for move in transitions
            if move.to_status == IN_PROGRESS
        ),
        story_points=dice.choice((1, 2, 3, 5, 8, 13)),
        parent_id=dice.choice([epic.issue_id for epic in EPICS if epic.project is project]),
        sprint_id=_sprint(project, (created_at - FIRST_WORKDAY) // _SPRINT_LENGTH).sprint_id,
        deleted_at=created_at + _ISSUE_LIFE,
    )


def _transitions(dice: random.Random, created_at: datetime) -> tuple[Transition, ...]:
    # Never started, stalled, done, or done and then reopened and done again.
    count = dice.choices((0, 1, 2, 4), weights=(2, 1, 15, 2))[0]
    at, status, transitions = created_at, TO_DO, []
    for next_status in (IN_PROGRESS, DONE, IN_PROGRESS, DONE)[:count]:
        at += _some_hours(dice, 3, 200)
        transitions.append(Transition(at, status, next_status))
        status = next_status
    return tuple(transitions)


def _some_hours(dice: random.Random, least: int, most: int) -> timedelta:
    return timedelta(seconds=dice.randint(least * 3600, most * 3600))
