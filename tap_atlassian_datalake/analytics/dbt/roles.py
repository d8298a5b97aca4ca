"""What the marts read: entities, and the role that each of their columns plays.

Atlassian publishes few column names, so most of the names here are guesses. A role is named for
the column that most likely fills it, and may list other names to try.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tap_atlassian_datalake.analytics.dbt.tables import Column
from tap_atlassian_datalake.atlassian import ENHANCED_TABLE, WORKSPACE

TEXT, TIMESTAMP, NUMBER, BOOLEAN = "text", "timestamp", "double precision", "boolean"

# The types of column that a role of each type can be read from, the best first.
_SOURCE_TYPES = {
    TEXT: (TEXT, "bigint", "numeric"),
    TIMESTAMP: (TIMESTAMP, "date", TEXT),
    NUMBER: (NUMBER, "bigint", "numeric", TEXT),
    BOOLEAN: (BOOLEAN,),
}


@dataclass(frozen=True)
class Role:
    """A column that the marts read.

    Attributes:
        other_names: Column names to try after the role's own.
        stands_in_for: A role that this one can replace, as a name can replace an id.
        is_extra: Whether many shares lack it, so that its absence is not worth a message.
    """

    description: str
    type: str = TEXT
    other_names: tuple[str, ...] = ()
    stands_in_for: str | None = None
    is_extra: bool = False

    def accepts(self, column: Column) -> bool:
        """Tell whether the column can be cast to the role's type."""
        return column.type.startswith(_SOURCE_TYPES[self.type])


@dataclass(frozen=True)
class Entity:
    """A table that the marts read.

    Attributes:
        tables: The table names to try.
        id_role: If set, the intermediate model keeps only the newest row for each such id.
        is_extra: Whether many shares lack it, so that its absence is not worth a message.
    """

    description: str
    tables: tuple[str, ...]
    roles: Mapping[str, Role]
    id_role: str | None = None
    is_extra: bool = False

    def alternatives(self, role: str) -> list[str]:
        """Name a role and those that can replace it."""
        return [role, *(name for name, other in self.roles.items() if other.stands_in_for == role)]


def _on_a_site(description: str, *tables: str, **roles: Role) -> Entity:
    return Entity(description, tables, {WORKSPACE: Role("The site."), **roles})


def _with_id(description: str, table: str, **roles: Role) -> Entity:
    """Describe an entity whose first role identifies it on its site."""
    return replace(_on_a_site(description, table, **roles), id_role=next(iter(roles)))


def _lookup(kind: str, description: str, table: str, **roles: Role) -> Entity:
    """Describe an entity that other tables refer to by its id, its ref or its name."""
    identity = {
        f"{kind}_id": Role("Its id.", other_names=(f"issue_{kind}_id", "id", f"{kind}_ref")),
        f"{kind}_ref": Role("Its id within the site, as in the change log.", is_extra=True),
        "name": Role("Its name.", other_names=(f"{kind}_name", kind, "value")),
    }
    return _with_id(description, table, **identity, **roles)


def _reference(kind: str, what: str) -> dict[str, Role]:
    """Describe the two ways in which an issue can refer to a `_lookup` entity."""
    return {
        f"{kind}_id": Role(f"The id of {what}.", other_names=(f"{kind}_ref",)),
        kind: Role(f"Or the name of {what}.", TEXT, (f"{kind}_name",), f"{kind}_id"),
    }


_OPTION = _lookup(
    "option",
    "One row for each option of a select field.",
    "jira_issue_field_option",
    field_id=Role("The id of its field.", other_names=("field_ref",), is_extra=True),
)

ENTITIES = {
    "project": _with_id(
        "One row for each project.",
        "jira_project",
        project_id=Role("The project's id."),
        project_key=Role("Its key, such as WEB.", other_names=("key",)),
        name=Role("Its name."),
        lead_account_id=Role("The account that leads it."),
        created_at=Role("When it was created.", TIMESTAMP),
    ),
    "issue": _on_a_site(
        "One row for each issue.",
        ENHANCED_TABLE,
        "jira_issue",
        issue_id=Role("The issue's id."),
        issue_key=Role("Its key, such as WEB-1."),
        summary=Role("Its title."),
        project_id=Role("The id of its project."),
        **_reference("status", "its present status"),
        **_reference("issue_type", "its type"),
        **_reference("priority", "its priority"),
        **_reference("resolution", "its resolution"),
        assignee_account_id=Role("The account to which it is assigned."),
        parent_issue_id=Role("The id of its parent."),
        is_subtask=Role("Whether it is a sub-task.", BOOLEAN, is_extra=True),
        sprint_id=Role("The id of its latest sprint.", other_names=("sprint_ref",), is_extra=True),
        created_at=Role("When it was created.", TIMESTAMP),
        updated_at=Role("When it last changed.", TIMESTAMP, is_extra=True),
        resolved_at=Role("When it was resolved.", TIMESTAMP, ("resolution_at",)),
    ),
    "status": _lookup(
        "status",
        "One row for each status.",
        "jira_issue_status",
        status_category=Role(
            "Whether it means to do, in progress or done.", other_names=("category",)
        ),
    ),
    "issue_type": _lookup(
        "issue_type",
        "One row for each type of issue.",
        "jira_issue_type",
        is_subtask=Role("Whether its issues are sub-tasks.", BOOLEAN, ("subtask",)),
    ),
    "priority": _lookup("priority", "One row for each priority.", "jira_issue_priority"),
    "resolution": _lookup("resolution", "One row for each resolution.", "jira_issue_resolution"),
    "change": _on_a_site(
        "One row for each change to a field of an issue.",
        "jira_issue_history_change_item",
        change_item_id=Role("An id that grows with each change."),
        issue_id=Role("The id of the issue."),
        field_id=Role("The id of the field.", other_names=("field_ref",)),
        field_name=Role("Or the name of the field.", TEXT, ("field",), "field_id"),
        from_value=Role("The old value: for a status, its id."),
        from_string=Role("Or the old value as text: its name.", stands_in_for="from_value"),
        to_value=Role("The new value: for a status, its id."),
        to_string=Role("Or the new value as text: its name.", stands_in_for="to_value"),
        author_account_id=Role("The account that made the change."),
        created_at=Role("When it was made.", TIMESTAMP),
    ),
    "field": _lookup("field", "One row for each field.", "jira_issue_field_metadata"),
    "field_value": _on_a_site(
        "One row for each value of a field of an issue.",
        "jira_issue_field",
        issue_id=Role("The id of the issue."),
        field_id=Role("The id of the field.", other_names=("field_ref",)),
        field_name=Role("Or the name of the field.", TEXT, ("name",), "field_id"),
        string_value=Role("The value, if it is text or an option's id.", TEXT, ("value",)),
        number_value=Role("The value, if it is a number.", NUMBER, ("value",)),
    ),
    "option": replace(_OPTION, is_extra=True),
    "sprint": _lookup(
        "sprint",
        "One row for each sprint.",
        "jira_sprint",
        project_id=Role("The id of its project.", is_extra=True),
        state=Role("Whether it is future, active or closed.", other_names=("status",)),
        start_at=Role("When it began.", TIMESTAMP, ("started_at", "start_date")),
        end_at=Role("When it was meant to end.", TIMESTAMP, ("ended_at", "end_date")),
        completed_at=Role("When it was completed.", TIMESTAMP, ("complete_date",), "end_at"),
    ),
    "worklog": _with_id(
        "One row for each entry of logged time.",
        "jira_issue_worklog",
        worklog_id=Role("The entry's id."),
        issue_id=Role("The id of the issue."),
        author_account_id=Role("The account that logged it."),
        time_spent_seconds=Role("The time, in seconds.", NUMBER),
        started_at=Role("When the work began.", TIMESTAMP, ("start_at", "created_at")),
    ),
    "goal": _with_id(
        "One row for each goal.",
        "atlassian_home_goal",
        goal_id=Role("The goal's id."),
        key=Role("Its key."),
        name=Role("Its name."),
        status=Role("Its status."),
        owner_id=Role("The account that owns it."),
        parent_goal_id=Role("The id of the goal that it serves."),
    ),
    "account": Entity(
        "One row for each account of the organization.",
        ("atlassian_account",),
        {"account_id": Role("The account's id."), "name": Role("Its name.")},
        id_role="account_id",
    ),
}

# How a share may spell what the marts look for. Case is ignored.
CATEGORIES = {
    "to_do": ("new", "to do", "to_do", "todo"),
    "in_progress": ("indeterminate", "in progress", "in_progress"),
    "done": ("done",),
}
VALUES = {
    "status_field": ("status",),
    "sprint_field": ("sprint",),
    "points_field": ("story points", "story point estimate", "story_points"),
    "epic_type": ("epic",),
    **CATEGORIES,
}
HISTORY_FIELDS = ("assignee", "priority", "story points", "story point estimate")
TEXT_COLUMNS = {"team": "Team", "labels": "Labels"}
