"""Generates the sample's sprints, epics and issues, each from its number alone.

Work never stops and old work is deleted, so the site has about the same size on any date.
Every event falls on a whole second.
"""

import random
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache

from tap_atlassian_datalake.demo.site import (
    ACCOUNT_IDS,
    DONE,
    FIRST_WORKDAY,
    IN_PROGRESS,
    PRIORITIES,
    PROJECTS,
    RESOLUTIONS,
    TO_DO,
    TOMBSTONE_LIFE,
    Edit,
    Issue,
    Project,
    Sprint,
    Transition,
    Worklog,
)

SPRINT_LENGTH = timedelta(days=14)

_ISSUE_INTERVAL = timedelta(hours=6)
_ISSUES_PER_SPRINT = SPRINT_LENGTH // _ISSUE_INTERVAL
_ISSUE_LIFE = timedelta(days=70)
# A sprint and its epic outlive the issues that were created during it.
_SPRINT_LIFE = SPRINT_LENGTH + _ISSUE_LIFE + timedelta(days=1)
_ISSUES_PER_SUBTASK = 11
_POINTS = (1, 2, 3, 5, 8)
_VERBS = ("Fix", "Speed up", "Document", "Redesign", "Test", "Monitor", "Translate", "Simplify")
_SUBJECTS = ("sign-in", "search", "checkout", "exports", "alerts", "billing", "uploads", "the menu")


def recent_issues(moment: datetime) -> list[Issue]:
    """Return every issue that may have a row or a tombstone at this moment, and a few more."""
    numbers = _recent_numbers(moment, _ISSUE_INTERVAL, _ISSUE_LIFE)
    return [*recent_epics(moment), *map(_issue, numbers)]


def recent_epics(moment: datetime) -> list[Issue]:
    """Return the epics among `recent_issues`. Each project begins one with each sprint."""
    numbers = _recent_numbers(moment, SPRINT_LENGTH, _SPRINT_LIFE)
    return [_epic(project, number) for number in numbers for project in PROJECTS]


def recent_sprints(moment: datetime) -> list[Sprint]:
    """Return every sprint that may have a row or a tombstone at this moment, and a few more."""
    numbers = _recent_numbers(moment, SPRINT_LENGTH, _SPRINT_LIFE)
    return [_sprint(project, number) for number in numbers for project in PROJECTS]


def sprint_number_at(moment: datetime) -> int:
    """Return the number of the sprint that is under way, from 0."""
    return (moment - FIRST_WORKDAY) // SPRINT_LENGTH


def _recent_numbers(moment: datetime, interval: timedelta, life: timedelta) -> range:
    # The margin keeps the latest expired tombstone in view: its expiry moves a table's version.
    oldest = (moment - FIRST_WORKDAY - life - TOMBSTONE_LIFE) // interval - 3
    return range(max(oldest, 0), (moment - FIRST_WORKDAY) // interval + 2)


@lru_cache(maxsize=256)
def _sprint(project: Project, number: int) -> Sprint:
    start = FIRST_WORKDAY + number * SPRINT_LENGTH
    return Sprint(
        sprint_id=f"{project.project_id}{number:04}",
        name=f"{project.key} Sprint {number + 1}",
        project=project,
        created_at=start - timedelta(days=1),
        started_at=start,
        planned_end_at=start + SPRINT_LENGTH,
        completed_at=start + SPRINT_LENGTH - timedelta(hours=16),
        deleted_at=start + _SPRINT_LIFE,
    )


def _identity(sprint_number: int, position: int) -> tuple[str, str, Project]:
    """Return the id, key and project of an issue, from its place among those of its sprint."""
    serial = sprint_number * (len(PROJECTS) + _ISSUES_PER_SPRINT) + position
    within_project, project_index = divmod(serial, len(PROJECTS))
    project = PROJECTS[project_index]
    return str(100_000 + serial), f"{project.key}-{within_project + 1}", project


@lru_cache(maxsize=256)
def _epic(project: Project, sprint_number: int) -> Issue:
    sprint, position = _sprint(project, sprint_number), PROJECTS.index(project)
    dice = random.Random(sprint.sprint_id)  # noqa: S311 - every process must get the same epic
    started_at = sprint.started_at + _some_hours(dice, 24, 240)
    return Issue(
        *_identity(sprint_number, position),
        summary=f"Improve {dice.choice(_SUBJECTS)}",
        issue_type="Epic",
        priority="Medium",
        reporter_id=ACCOUNT_IDS[0],
        assignee_id=ACCOUNT_IDS[position],
        created_at=sprint.started_at,
        transitions=(
            Transition(started_at, TO_DO, IN_PROGRESS),
            Transition(started_at + _some_hours(dice, 400, 600), IN_PROGRESS, DONE),
        ),
        deleted_at=sprint.deleted_at,
    )


@lru_cache(maxsize=1024)
def _issue(number: int) -> Issue:
    dice = random.Random(number)  # noqa: S311 - every process must get the same issue
    sprint_number, position = divmod(number, _ISSUES_PER_SPRINT)
    issue_id, key, project = _identity(sprint_number, len(PROJECTS) + position)
    created_at = FIRST_WORKDAY + number * _ISSUE_INTERVAL + _some_hours(dice, 0, 5)
    issue = Issue(
        issue_id,
        key,
        project,
        summary=f"{dice.choice(_VERBS)} {dice.choice(_SUBJECTS)}",
        issue_type=dice.choices(("Story", "Task", "Bug"), weights=(4, 3, 3))[0],
        priority=dice.choices(PRIORITIES, weights=(1, 3, 5, 2))[0],
        reporter_id=dice.choice(ACCOUNT_IDS),
        assignee_id=dice.choice(ACCOUNT_IDS),
        created_at=created_at,
        transitions=(),
        story_points=dice.choice(_POINTS),
        parent_id=_epic(project, sprint_number).issue_id,
        resolution_when_done=dice.choices(RESOLUTIONS, weights=(12, 1))[0],
        deleted_at=created_at + _ISSUE_LIFE,
    )
    if (number + 1) % _ISSUES_PER_SUBTASK == 0:
        return _as_subtask(dice, issue, parent=_issue(number - len(PROJECTS)))
    return _scheduled(dice, issue)


def _as_subtask(dice: random.Random, issue: Issue, parent: Issue) -> Issue:
    return replace(
        _worked_on(dice, issue, issue.created_at),
        issue_type="Sub-task",
        story_points=None,
        parent_id=parent.issue_id,
        deleted_at=parent.deleted_at,
    )


def _scheduled(dice: random.Random, issue: Issue) -> Issue:
    """Return the issue with its way through the sprints, and the work done in them."""
    fate = dice.choices(("planned", "added", "removed", "backlog"), weights=(14, 4, 1, 1))[0]
    if fate == "backlog":
        return issue
    joined_at = issue.created_at + _some_hours(dice, 1, 4)
    sprint = _sprint(issue.project, sprint_number_at(joined_at))
    if fate != "added" or joined_at >= sprint.completed_at:
        sprint = _next_sprint(sprint)
        joined_at = max(joined_at, sprint.created_at + _some_hours(dice, 1, 6))
    available_at = max(joined_at, sprint.started_at)
    edits = [Edit(joined_at, "sprints", (), (sprint,))]
    if fate == "removed":
        edits.append(Edit(available_at + _some_hours(dice, 24, 200), "sprints", (sprint,), ()))
    else:
        issue = _worked_on(dice, issue, available_at)
        edits += _carry_overs(issue, sprint)
    for attribute, values in (("story_points", _POINTS), ("priority", PRIORITIES)):
        old, new = getattr(issue, attribute), dice.choice(values)
        if dice.randrange(6) == 0 and new != old:
            edits.append(Edit(available_at + _some_hours(dice, 1, 100), attribute, old, new))
    return replace(issue, edits=tuple(sorted(edits, key=lambda edit: edit.at)))


def _worked_on(dice: random.Random, issue: Issue, available_at: datetime) -> Issue:
    """Return the issue with its transitions and worklogs. A few issues stall or are reopened."""
    # As on real teams, most issues take a few days and some take weeks.
    hours = min(int(90 * dice.lognormvariate(0, 0.8)), 800) + 4
    started_at = available_at + _some_hours(dice, 2, 230)
    finished_at = started_at + _some_hours(dice, hours, hours + 1)
    moves = [Transition(started_at, TO_DO, IN_PROGRESS), Transition(finished_at, IN_PROGRESS, DONE)]
    if dice.randrange(12) == 0:
        reopened_at = finished_at + _some_hours(dice, 3, 70)
        moves.append(Transition(reopened_at, DONE, IN_PROGRESS))
        moves.append(Transition(reopened_at + _some_hours(dice, 3, 70), IN_PROGRESS, DONE))
    worklogs = (
        Worklog(move.at + _some_hours(dice, 1, 2), seconds=900 * dice.randint(1, 16))
        for move in moves
        if move.to_status == IN_PROGRESS
    )
    return replace(issue, transitions=tuple(moves), worklogs=tuple(worklogs))


def _carry_overs(issue: Issue, first_sprint: Sprint) -> Iterator[Edit]:
    """Move the issue to the next sprint, for as long as a sprint ends before it is done."""
    sprints: tuple[Sprint, ...] = (first_sprint,)
    while issue.as_of(completed_at := sprints[-1].completed_at).status != DONE:
        earlier, sprints = sprints, (*sprints, _next_sprint(sprints[-1]))
        yield Edit(completed_at, "sprints", earlier, sprints)


def _next_sprint(sprint: Sprint) -> Sprint:
    return _sprint(sprint.project, sprint_number_at(sprint.planned_end_at))


def _some_hours(dice: random.Random, least: int, most: int) -> timedelta:
    return timedelta(seconds=dice.randint(least * 3600, most * 3600))
