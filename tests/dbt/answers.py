"""What each mart should hold, worked out from the generator's issues and goals with no SQL."""

from collections import Counter, defaultdict
from datetime import timedelta
from itertools import pairwise

from tap_atlassian_datalake.demo import site, work
from tap_atlassian_datalake.demo.goals import GOALS
from tap_atlassian_datalake.demo.site import DONE, IN_PROGRESS, TO_DO
from tests.dbt import share
from tests.support.rows import NOW

DAY = timedelta(days=1)
CATEGORY = {TO_DO: "to_do", IN_PROGRESS: "in_progress", DONE: "done", share.CLOSED: "done"}
NAMES = {account: f"Sample User {n}" for n, account in enumerate(site.ACCOUNT_IDS, start=1)}


def projects(_):
    for project, lead in zip(site.PROJECTS, site.ACCOUNT_IDS, strict=False):
        lead_and_time = {"lead_account_id": lead, "lead_name": NAMES[lead]}
        yield _project(project) | lead_and_time | {"created_at": site.FOUNDED}
    yield _project(share.PROJECT) | dict.fromkeys(("lead_account_id", "lead_name", "created_at"))


def issues(live):
    for issue in live:
        yield {
            **_issue(issue),
            **_project(issue.project),
            "summary": issue.summary,
            "status": issue.status,
            "status_category": CATEGORY[issue.status],
            **_slices(issue),
            "story_points": issue.story_points,
            "priority": issue.priority,
            "assignee_account_id": issue.assignee_id,
            "assignee_name": NAMES.get(issue.assignee_id),
            "parent_issue_id": issue.parent_id,
            "created_at": issue.created_at,
            "resolved_at": issue.resolved_at,
        }


def story_points(live):
    for issue in live:
        if issue.story_points:
            field = {"field_id": "story_points", "field_name": "Story Points", "option_id": None}
            yield _issue(issue) | field | {"string_value": None, "number_value": issue.story_points}


def status_history(live):
    for issue in live:
        previous = None
        periods = pairwise([*_entries(issue), (None, None)])
        for number, ((entered, status), (left, _)) in enumerate(periods, start=1):
            yield _issue(issue) | {
                "project_id": issue.project.project_id,
                "period_number": number,
                "status": status,
                "status_category": CATEGORY[status],
                "previous_status": previous,
                "previous_status_category": CATEGORY.get(previous),
                "author_account_id": previous and issue.assignee_id,
                "entered_at": entered,
                "left_at": left,
                "days_in_status": left and (left - entered) / DAY,
                "is_inferred": False,
                **_slices(issue),
            }
            previous = status


def cycle_times(live):
    for issue in live:
        if finished := _finished_at(issue):
            created = _entries(issue)[0][0]
            started = next((at for at, status in _entries(issue) if status == IN_PROGRESS), None)
            is_done = [CATEGORY[status] == "done" for _, status in _entries(issue)]
            yield {
                **_issue(issue),
                **_project(issue.project),
                "created_at": created,
                "started_at": started,
                "finished_at": finished,
                "cycle_days": started and (finished - started) / DAY,
                "lead_days": (finished - created) / DAY,
                "times_reopened": list(pairwise(is_done)).count((True, False)),
                **_slices(issue),
            }


def issues_in_progress(live):
    for issue in live:
        if issue.status == IN_PROGRESS:
            starts = [at for at, status in _entries(issue) if status == IN_PROGRESS]
            yield {
                **_issue(issue),
                **_project(issue.project),
                "summary": issue.summary,
                "status": IN_PROGRESS,
                "issue_type": issue.issue_type,
                "is_subtask": _slices(issue)["is_subtask"],
                "assignee_name": NAMES[issue.assignee_id],
                "started_at": starts[0],
                "status_entered_at": starts[-1],
            }


def goal_hierarchy(_):
    goals = {(goal.workspace_id, goal.goal_id): goal for goal in GOALS}
    for goal in GOALS:
        line = [goal]
        while (parent := goals.get((goal.workspace_id, line[0].parent_id))) not in {None, *line}:
            line.insert(0, parent)
        place = {
            "root_goal_id": line[0].goal_id,
            "depth": len(line) - 1,
            "path": " > ".join(ancestor.name for ancestor in line),
        }
        yield {
            "workspace_id": goal.workspace_id,
            "goal_id": goal.goal_id,
            "goal_key": f"GOAL-{goal.goal_id}",
            "goal_name": goal.name,
            "status": goal.status,
            "owner_account_id": goal.owner_id,
            "owner_name": NAMES[goal.owner_id],
            "parent_goal_id": goal.parent_id,
            **(dict.fromkeys(place) if parent else place),
            "has_cycle": parent is not None,
        }


def issue_hierarchy(live):
    by_id = {(issue.project.workspace_id, issue.issue_id): issue for issue in live}

    def line(issue):
        parent = by_id.get((issue.project.workspace_id, issue.parent_id))
        return [*line(parent), issue] if parent else [issue]

    lines = [line(issue) for issue in live]
    for issue in live:
        under = [others[-1] for others in lines if any(o is issue for o in others[:-1])]
        done = [other for other in under if CATEGORY[other.status] == "done"]
        points = [other.story_points for other in under if other.story_points]
        yield {
            **_issue(issue),
            **_project(issue.project),
            "summary": issue.summary,
            "issue_type": issue.issue_type,
            "is_epic": issue.issue_type == "Epic",
            "status_category": CATEGORY[issue.status],
            "parent_issue_id": issue.parent_id,
            "root_issue_id": line(issue)[0].issue_id,
            "depth": len(line(issue)) - 1,
            "has_cycle": False,
            "descendants": len(under),
            "done_descendants": len(done),
            "descendant_points": sum(points) if points else None,
            "done_descendant_points": sum(o.story_points or 0 for o in done) if points else None,
        }


def issue_slices(live, chosen_values=lambda _: {}):
    for issue in live:
        identity = {"workspace_id": issue.project.workspace_id, "issue_id": issue.issue_id}
        for by, value in _slices_of(issue, chosen_values):
            yield identity | {"slice_by": by, "slice_value": value}


def daily_flow(live, chosen_values=lambda _: {}):
    """Counts the issues of each slice at the end of a day and of the day before."""
    groups = defaultdict(list)
    for issue in live:
        for by, value in _slices_of(issue, chosen_values):
            groups[issue.project, by, value].append(issue)
    for (project, by, value), members in groups.items():
        histories = list(map(_entries, members))
        ends = [at.date() for at in map(_finished_at, members) if at]
        for day in {at.date() for entries in histories for at, _ in entries}:
            before, after = _categories(histories, day - DAY), _categories(histories, day)
            yield {
                **_project(project),
                "slice_by": by,
                "slice_value": value,
                "day": day,
                "created_issues": sum(entries[0][0].date() == day for entries in histories),
                "finished_issues": ends.count(day),
                **{f"{name}_change": after[name] - before[name] for name in CATEGORY.values()},
                **{f"{name}_issues": after[name] for name in CATEGORY.values()},
            }


def daily_backlog(live):
    for project, histories, days in _calendars(live):
        for day in days:
            counts = _categories(histories, day)
            yield {
                **_project(project),
                "day": day,
                **{f"{category}_issues": counts[category] for category in CATEGORY.values()},
                "open_issues": counts.total() - counts["done"],
            }


def weekly_throughput(live):
    for project, histories, days in _calendars(live):
        ends = [_finished_at(issue) for issue in live if issue.project == project]
        created = Counter(_monday(entries[0][0].date()) for entries in histories)
        finished = Counter(_monday(at.date()) for at in ends if at)
        for week in set(map(_monday, days)):
            counts = {"created_issues": created[week], "finished_issues": finished[week]}
            yield _project(project) | {"week": week} | counts


def field_history(live):
    """The periods of the two default fields that the sample has ids and names for."""
    for issue in live:
        for attribute, name in (("priority", "Priority"), ("story_points", "Story Points")):
            edits = [edit for edit in issue.edits if edit.attribute == attribute]
            starts = [issue.created_at, *(edit.at for edit in edits)]
            for number, (entered, left) in enumerate(pairwise([*starts, None]), start=1):
                if value := getattr(issue.as_of(entered), attribute):
                    yield _issue(issue) | {
                        "project_id": issue.project.project_id,
                        "field_name": name,
                        "period_number": number,
                        "string_value": str(value),
                        "number_value": value if attribute == "story_points" else None,
                        "author_account_id": issue.assignee_id if number > 1 else None,
                        "entered_at": entered,
                        "left_at": left,
                        "days_with_value": left and (left - entered) / DAY,
                    }


def sprint_issues(live):
    """Looks at each issue at the sprint's start, after each of its edits, and at the end."""
    for issue in live:
        times_carried_over = 0
        for sprint in _sprints_of(issue.project):
            end = min(sprint.completed_at, NOW)
            moments = [
                sprint.started_at,
                *(e.at for e in issue.edits if sprint.started_at < e.at < end),
            ]
            inside = [at for at in moments if at < end and sprint in issue.as_of(at).sprints]
            if not inside:
                continue
            removed_at = next((at for at in moments if at > inside[-1]), None)
            at_end = issue.as_of(removed_at or end)
            is_done = at_end.status == DONE
            is_carried_over = not (removed_at or is_done) and sprint.completed_at < NOW
            times_carried_over += is_carried_over
            yield _issue(issue) | {
                "sprint_id": sprint.sprint_id,
                "sprint_name": sprint.name,
                "project_id": issue.project.project_id,
                "issue_type": issue.issue_type,
                "is_subtask": False,
                "joined_at": inside[0],
                "removed_at": removed_at,
                "is_committed": inside[0] == sprint.started_at,
                "is_added": inside[0] > sprint.started_at,
                "is_removed": bool(removed_at),
                "is_completed": is_done and not removed_at and at_end.resolved_at >= inside[0],
                "is_carried_over": is_carried_over,
                "times_carried_over": times_carried_over,
                "points_at_start": issue.as_of(inside[0]).story_points,
                "points_at_end": at_end.story_points,
            }


def sprints(live):
    members = list(sprint_issues(live))
    for project in {issue.project for issue in live}:
        for sprint in _sprints_of(project):
            rows = [row for row in members if row["sprint_id"] == sprint.sprint_id]
            totals = {}
            for outcome in ("committed", "added", "removed", "completed", "carried_over"):
                estimate = (
                    "points_at_start" if outcome in {"committed", "added"} else "points_at_end"
                )
                points = [row[estimate] for row in rows if row[f"is_{outcome}"]]
                totals[f"{outcome}_issues"] = len(points)
                totals[f"{outcome}_points"] = sum(points) if rows else None
            is_closed = sprint.completed_at < NOW
            yield {
                **_project(project),
                "sprint_id": sprint.sprint_id,
                "sprint_name": sprint.name,
                "state": "closed" if is_closed else "active",
                "started_at": sprint.started_at,
                "planned_end_at": sprint.planned_end_at,
                "completed_at": sprint.completed_at if is_closed else None,
                **totals,
            }


def worklogs(live):
    for issue in live:
        for number, log in enumerate(issue.worklogs, start=1):
            yield {
                **_issue(issue),
                **_project(issue.project),
                "worklog_id": f"{issue.issue_id}{number:02}",
                "issue_type": issue.issue_type,
                "author_account_id": issue.assignee_id,
                "author_name": NAMES[issue.assignee_id],
                "started_at": log.at,
                "hours_spent": log.seconds / 3600,
            }


def _sprints_of(project):
    """The project's sprints at NOW, when none is still in the future."""
    return [
        sprint
        for sprint in work.recent_sprints(NOW)
        if sprint.project == project and sprint.created_at < NOW < sprint.deleted_at
    ]


def _categories(histories, day):
    """Count the issues in each category at the end of a day."""
    so_far = ([status for at, status in entries if at.date() <= day] for entries in histories)
    return Counter(CATEGORY[statuses[-1]] for statuses in so_far if statuses)


def _slices_of(issue, chosen_values):
    chosen = {"issue_type": [issue.issue_type], **chosen_values(issue)}
    return [(by, value) for by, values in chosen.items() for value in values]


def _slices(issue):
    return {
        "issue_type": issue.issue_type,
        "is_subtask": issue.issue_type and issue.issue_type == "Sub-task",
        "resolution": issue.issue_type and issue.resolution,
    }


def _project(project):
    return {
        "workspace_id": project.workspace_id,
        "project_id": project.project_id,
        "project_key": project.key,
        "project_name": project.name,
    }


def _issue(issue):
    workspace_id = issue.project.workspace_id
    return {"workspace_id": workspace_id, "issue_id": issue.issue_id, "issue_key": issue.key}


def _entries(issue):
    moves = [(move.at, move.to_status) for move in issue.transitions]
    return [(min([issue.created_at, *(at for at, _ in moves)]), TO_DO), *moves]


def _finished_at(issue):
    finished = None
    for at, status in _entries(issue):
        finished = (finished or at) if CATEGORY[status] == "done" else None
    return finished


def _calendars(live):
    last = max(at for issue in live for at, _ in _entries(issue)).date()
    for project in {issue.project for issue in live}:
        histories = [_entries(issue) for issue in live if issue.project == project]
        first = min(entries[0][0] for entries in histories).date()
        yield project, histories, [first + n * DAY for n in range((last - first).days + 1)]


def _monday(day):
    return day - day.weekday() * DAY
