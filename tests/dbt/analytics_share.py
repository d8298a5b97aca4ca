"""A share with the shapes of Atlassian's own views, and with the flaws of imported history.

Issues name their status, type, priority and resolution. Each `x_id` has an `x_ref` beside it, and
the change log holds the refs. Field values are one text column, with option ids for select fields.

The first site has one project of the sample. The others have one issue for each awkward case.
"""

from collections import defaultdict
from datetime import datetime, timedelta, timezone

from tap_atlassian_datalake.demo import site
from tap_atlassian_datalake.demo.envelope import METADATA_COLUMNS, TOMBSTONE
from tests.support.rows import NOW, row
from tests.support.sample import live_issues, rows_in, sample_snapshot

ISSUES, CHANGES = "jira_issue_enhanced_table", "jira_issue_history_change_item"
PROJECT = site.PROJECTS[0]
LIVE = [issue for issue in live_issues(NOW) if issue.project == PROJECT]
IMPORTED, PREFIXED = "imported-site", "prefixed-site"
DAY_0 = NOW - timedelta(days=60)
TEAMS = {"10020": "Red", "10021": "Blue"}

OPEN, DOING, DONE, CLOSED, REVIEW = "1", "2", "3", "4", "6"
# Each status's id, ref, name and category.
_STATUSES = [
    ("status/1", OPEN, "Open", "new"),
    ("status/2", DOING, "Doing", "indeterminate"),
    ("status/3", DONE, "Done", "done"),
    ("status/3", DONE, "Done", "done"),
    ("status/4", CLOSED, "Closed", "done"),
    # Team-managed projects repeat names, not always with the same category.
    ("status/5", "5", "Done", "done"),
    ("status/6", REVIEW, "Review", "indeterminate"),
    ("status/7", "7", "Review", "new"),
    (DOING, "8", "Has another's ref as its id", "done"),
]
# Each issue's present status, the day of `resolved_at`, and its log: id, day, old and new status.
HISTORIES = {
    "SAME-SECOND": ("Done", 1, [(20, 1, OPEN, DOING), (19, 1, DOING, DONE)]),
    "LOOP-IN-A-SECOND": (
        "Closed",
        2,
        [
            *[(1, 2, DONE, CLOSED), (2, 2, DOING, DONE), (3, 2, DOING, DONE)],
            *[(4, 2, DONE, DOING), (5, 2, OPEN, DOING)],
        ],
    ),
    "THERE-AND-BACK": ("Open", None, [(20, 1, OPEN, DONE), (19, 1, DONE, OPEN)]),
    "LOG-ENDS-EARLY": ("Done", 10, [(1, 2, OPEN, DOING)]),
    "NO-LOG": ("Done", 20, []),
    "LOG-STARTS-LATE": ("Closed", 20, [(1, 25, DONE, CLOSED)]),
    "NO-FINISH-TIME": ("Done", None, []),
    "RESOLVED-BEFORE-IMPORT": ("Done", -5, []),
    "LOGGED-CREATION": ("Done", 3, [(1, 0, None, OPEN), (2, 1, OPEN, DOING), (3, 3, DOING, DONE)]),
    "LOGGED-TWICE": ("Done", 4, [(1, 4, OPEN, DONE), (1, 4, OPEN, DONE)]),
    "GAP": ("Done", 4, [(1, 1, OPEN, DOING), (2, 4, REVIEW, DONE)]),
    "JUST-MOVED": ("Open", None, [(1, 59.99, OPEN, DOING)]),
    "DISAGREES": ("Open", None, [(1, 3, OPEN, DOING)]),
    "SHARED-NAME": ("Review", None, [(1, 3, OPEN, REVIEW)]),
    "UNDATED-CHANGE": ("Open", None, [(1, None, OPEN, DOING)]),
    "YEAR-ONE": ("Open", None, []),
    "NO-FIELD-ID": ("Done", 10, [(1, 8, OPEN, DOING), (2, 10, DOING, DONE)]),
    "REOPENED-UNLOGGED": ("Open", None, [(1, 1, OPEN, DOING), (2, 3, DOING, DONE)]),
    "STARTED-UNLOGGED": ("Doing", None, [(1, 49.9, DOING, OPEN)]),
}
_UPDATED_ON = {"REOPENED-UNLOGGED": 50, "STARTED-UNLOGGED": 50, "JUST-MOVED": 1}
# Each issue's parent. The issues are those of the sprints, which have estimates.
_PARENTS = {
    "COMMITTED": "UNDER-WAY",
    "REMOVED": "UNDER-WAY",
    "SUB-TASK": "COMMITTED",
    "ADDED": "MOVED-ON",
    "MOVED-ON": "ADDED",
    "DONE-BEFORE": "ADDED",
    "BOTH-FIELDS": "BOTH-FIELDS",
    "NEW-FIELD": "NOT-SHARED",
    "COMMA": "NEW-FIELD",
}
# Each sprint's ref, state, and the days of its start and completion.
_SPRINTS = [
    *[("1", "closed", 2, 10), ("2", "closed", 11, 20), ("3", "CLOSED", 21, 30)],
    *[("4", "active", 31, None), ("5", "future", None, None)],
    # Two that overlap, and one that the share does not date.
    *[("11", "closed", 10, 24), ("12", "closed", 12, 26), ("13", "closed", None, None)],
]
# Each issue's day of finishing, present sprints and points, and its log: day, field, old and new.
_SPRINT_CASES = {
    "COMMITTED": (5, ["1"], "3.0", []),
    "ADDED": (6, ["1"], "5.0", [(3, "sprint", None, "1"), (4, "points", "2", "5")]),
    "REMOVED": (None, [], "8.0", [(4, "sprint", "1", None)]),
    "CARRIED-TWICE": (
        25,
        ["1", "2", "3"],
        "13.0",
        [
            *[(10, "sprint", "1", "1, 2"), (20, "sprint", "1, 2", "1, 2, 3")],
            # Two estimates in one second, logged in the wrong order.
            *[(15, "points", "2", "13"), (15, "points", "1", "2")],
        ],
    ),
    "MOVED-ON": (12, ["2"], None, [(10, "sprint", "1", "2")]),
    "DONE-BEFORE": (1, ["1"], "1.0", []),
    "UNDER-WAY": (None, ["4", "5"], "2.0", []),
    "SUB-TASK": (5, ["1"], "21.0", []),
    "BOTH-FIELDS": (20, ["11"], "5.0", []),
    "NEW-FIELD": (20, ["11"], None, [(13, "estimate", None, "8"), (14, "points", "3", None)]),
    "FIELDS-DIFFER": (20, ["11"], "2.0", []),
    "COMMA": (20, ["11"], " 1,5", [(5, "points", "1", "1,5")]),
    "NO-NUMBER": (20, ["11"], "XL", [(15, "points", "1,500", "XL")]),
    "ADDED-WHEN-DONE": (15, ["11", "12"], "13.0", [(16, "sprint", "11", "11, 12")]),
    "IN-TWO-SPRINTS": (18, ["11", "12"], "20.0", [(16, "sprint", "11", "11, 12")]),
    "NO-SUCH-SPRINT": (None, ["Sprint@7f[id=11]"], None, []),
}
# The values of the second field of points, which Jira's team-managed projects use.
_ESTIMATES = {"BOTH-FIELDS": "5", "NEW-FIELD": "8", "FIELDS-DIFFER": "3"}
# Each field's name and ref, by the word that the cases above and the sample use for it.
_FIELDS = {
    "status": ("Status", "status"),
    "priority": ("Priority", "priority"),
    "sprint": ("Sprint", "customfield_1"),
    "points": ("Story Points", "customfield_2"),
    "team": ("Team", "customfield_3"),
    "estimate": ("Story point estimate", "customfield_5"),
    "labels": ("Labels", "labels"),
    "custom_status": ("Status", "customfield_4"),
}
_TYPES = {bool: "boolean", int: "long", str: "string", datetime: "timestamp"}


def day(number):
    return None if number is None else DAY_0 + timedelta(days=number)


def chosen_values(issue):
    """The teams and labels of an issue of the first site."""
    labels = ["risk, legal", "web"][: int(issue.issue_id) // 4 % 3]
    return {"team": sorted(TEAMS.values()) if issue.story_points == 5 else [], "labels": labels}


def serve(share):
    """Share the tables, and return them by name."""
    rows = defaultdict(list)
    for table, content in (*_sample_site(), *_imported_site(), *_prefixed_site()):
        rows[table].append(content)
    tables = {}
    for name, contents in rows.items():
        columns = {c: _TYPES[type(v)] for r in contents for c, v in r.items() if v is not None}
        tables[name] = share.add_table(name, columns, metadata_columns=name != ISSUES)
        if name != ISSUES:
            contents = [row(n, NOW, **content) for n, content in enumerate(contents)]  # noqa: PLW2901
        tables[name].add_file(contents)
    return tables


def _sample_rows(table):
    """The live rows of the sample's first site and of its accounts, less their metadata."""
    issue_ids = {issue.issue_id for issue in LIVE}
    for content in rows_in(sample_snapshot(table, NOW).files):
        if (
            not content.get(TOMBSTONE)
            and content["workspace_id"] != site.WORKSPACE_IDS[1]
            and content.get("project_id", PROJECT.project_id) == PROJECT.project_id
            and content.get("issue_id") in {None, *issue_ids}
        ):
            metadata = METADATA_COLUMNS.keys() - {"workspace_id"}
            yield {column: value for column, value in content.items() if column not in metadata}


def _sample_site():
    here = {"workspace_id": PROJECT.workspace_id}
    for table in ("atlassian_account", "atlassian_home_goal", "jira_project", "jira_issue_worklog"):
        yield from ((table, content) for content in _sample_rows(table))
    for kind in ("status", "issue_type", "priority", "resolution", "sprint"):
        table = "jira_sprint" if kind == "sprint" else f"jira_issue_{kind.removeprefix('issue_')}"
        for content in _sample_rows(table):
            ref = content[f"{kind}_id"]
            yield (
                table,
                _with_text_time(content) | {f"{kind}_id": f"{kind}/{ref}", f"{kind}_ref": ref},
            )
    yield from _fields(here, options_name_their_field=True)
    for issue in LIVE:
        yield from _sample_issue(here | {"issue_id": issue.issue_id}, issue)
    for content in _sample_rows(CHANGES):
        field = content["field_id"].removeprefix("story_")
        for side in ("from", "to"):
            text = content.pop(f"{side}_string")
            content[f"{side}_value"] = content[f"{side}_value"] or text
        yield CHANGES, content | {"field_id": _FIELDS[field][1]}


def _with_text_time(content):
    """Spell a sprint's start as text, with an offset that is not UTC's."""
    if not content.get("start_at"):
        return content
    local = content["start_at"].astimezone(timezone(timedelta(hours=2)))
    return content | {"start_at": local.isoformat()}


def _sample_issue(identity, issue):
    names = (
        "summary",
        "status",
        "issue_type",
        "priority",
        "resolution",
        "created_at",
        "resolved_at",
    )
    content = {name: getattr(issue, name) for name in names} | {
        "issue_key": issue.key,
        "project_id": PROJECT.project_id,
        "assignee_account_id": issue.assignee_id,
        "parent_issue_id": issue.parent_id,
    }
    yield ISSUES, identity | content
    points = issue.story_points and f"{issue.story_points}.0"
    sprints = [sprint.sprint_id for sprint in issue.sprints]
    yield from _values(identity, sprints, points, chosen_values(issue)["labels"])


def _fields(here, *, options_name_their_field):
    for name, ref in _FIELDS.values():
        field = {"field_id": f"field/{ref}", "field_ref": ref, "name": name}
        yield "jira_issue_field_metadata", here | field
    field_id = "field/customfield_3" if options_name_their_field else None
    # The last option's ref is also an estimate.
    for ref, name in {**TEAMS, "5.0": "Green"}.items():
        option = {"option_id": f"option/{ref}", "option_ref": ref, "value": name}
        yield "jira_issue_field_option", here | option | {"field_id": field_id}


def _values(identity, sprints, points, labels=()):
    values = [("Sprint", sprint) for sprint in sprints] + [("Story Points", points)]
    values += [("Story point estimate", _ESTIMATES.get(identity["issue_id"]))]
    values += [("Labels", label) for label in labels]
    values += [("Team", option) for option in TEAMS if points == "5.0"]
    for name, value in values:
        if value:
            yield "jira_issue_field", identity | {"name": name, "value": value}


def _issue(here, key, status, resolved_on, **others):
    content = {"issue_id": key, "issue_key": key, "project_id": "1", "status": status}
    times = {"created_at": DAY_0, "resolved_at": day(resolved_on)}
    return ISSUES, here | content | times | others


def _change(identity, field_ref, number, on_day, old, new):
    content = {"change_item_id": str(number), "field_id": field_ref, "created_at": day(on_day)}
    return CHANGES, identity | content | {"from_value": old, "to_value": new}


def _statuses(here, statuses):
    for values in statuses:
        columns = ("status_id", "status_ref", "name", "status_category")
        yield "jira_issue_status", here | dict(zip(columns, values, strict=True))


def _imported_site():
    here = {"workspace_id": IMPORTED}
    yield from _statuses(here, _STATUSES)
    yield from _fields(here, options_name_their_field=False)
    yield "jira_issue_type", here | {"issue_type_id": "1", "name": "Sub-task", "is_subtask": True}
    for key, (status, resolved_on, log) in HISTORIES.items():
        created_at = datetime(1, 1, 1, tzinfo=timezone.utc) if key == "YEAR-ONE" else DAY_0
        times = {"created_at": created_at, "updated_at": day(_UPDATED_ON.get(key))}
        yield _issue(here, key, status, resolved_on, **times)
        for change in log:
            table, content = _change(here | {"issue_id": key}, "status", *change)
            has_id = (key, change[0]) != ("NO-FIELD-ID", 1)
            yield table, content if has_id else content | {"field_id": None, "field": "status"}
    yield _change(here | {"issue_id": "GAP"}, None, 9, 1, "of no", "field")
    yield "jira_issue_worklog", here | {"worklog_id": "no time", "issue_id": "GAP"}
    yield _change(here | {"issue_id": "NO-LOG"}, "field/customfield_4", 1, 1, OPEN, DOING)

    for ref, state, start, completion in _SPRINTS:
        sprint = {
            "sprint_id": f"sprint/{ref}",
            "sprint_ref": ref,
            "name": f"S{ref}",
            "state": state,
        }
        times = {"start_at": day(start), "completed_at": day(completion)}
        yield "jira_sprint", here | sprint | _with_text_time(times)
    for key, (done_on, sprints, points, log) in _SPRINT_CASES.items():
        identity = here | {"issue_id": key}
        issue_type = {"SUB-TASK": "Sub-task", "UNDER-WAY": "Epic"}.get(key)
        others = {"issue_type": issue_type, "parent_issue_id": _PARENTS.get(key)}
        yield _issue(here, key, "Done" if done_on else "Open", done_on, **others)
        yield from _values(identity, sprints, points)
        for number, (on_day, field, old, new) in enumerate(log):
            yield _change(identity, _FIELDS[field][1], number, on_day, old, new)
        if done_on:
            yield _change(identity, "field/status", 9, done_on, OPEN, DONE)


def _prefixed_site():
    """A site whose log spells the status field in a way that roles.yml does not list."""
    here = {"workspace_id": PREFIXED}
    yield from _statuses(here, _STATUSES[:3])
    yield _issue(here, "PREFIXED", "Done", 7)
    yield _change(here | {"issue_id": "PREFIXED"}, "w1:status", 1, 7, OPEN, DONE)
