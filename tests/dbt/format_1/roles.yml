# Which table and column of the copy fills each role in the marts. After an edit, run --dbt again.
# A blank is filled if a name matches. Write `false` to leave a role empty.

# One row for each project.
project:
  table: jira_project
  workspace_id: workspace_id                  # The site.
  project_id: project_id                      # The project's id.
  project_key: project_key                    # Its key, such as WEB.
  name: name                                  # Its name.
  lead_account_id: lead_account_id            # The account that leads it.
  created_at: created_at                      # When it was created.

# One row for each issue.
issue:
  table: jira_issue_enhanced_table
  workspace_id: workspace_id                  # The site.
  issue_id: issue_id                          # The issue's id.
  issue_key: issue_key                        # Its key, such as WEB-1.
  summary: summary                            # Its title.
  project_id: project_id                      # The id of its project.
  status_id: status_id                        # The id of its present status.
  issue_type_id: issue_type_id                # The id of its type.
  priority_id: priority_id                    # The id of its priority.
  assignee_account_id: assignee_account_id    # The account to which it is assigned.
  parent_issue_id: parent_issue_id            # The id of its parent.
  created_at: created_at                      # When it was created.
  resolved_at: resolved_at                    # When it was resolved.

# One row for each status.
status:
  table: jira_issue_status
  workspace_id: workspace_id                  # The site.
  status_id: status_id                        # The status's id.
  name: name                                  # Its name.
  status_category: status_category            # Whether it means to do, in progress or done.

# One row for each type of issue.
issue_type:
  table: jira_issue_type
  workspace_id: workspace_id                  # The site.
  issue_type_id: issue_type_id                # The type's id.
  name: name                                  # Its name.

# One row for each priority.
priority:
  table: jira_issue_priority
  workspace_id: workspace_id                  # The site.
  priority_id: priority_id                    # The priority's id.
  name: name                                  # Its name.

# One row for each change to a field of an issue.
change:
  table: jira_issue_history_change_item
  workspace_id: workspace_id                  # The site.
  change_item_id: change_item_id              # An id that grows, which orders changes made at one instant.
  issue_id: issue_id                          # The id of the issue.
  field_id: field_id                          # The field that changed.
  from_value: from_value                      # The old value: for a status, its id.
  to_value: to_value                          # The new value: for a status, its id.
  author_account_id: author_account_id        # The account that made the change.
  created_at: created_at                      # When it was made.

# One row for each field.
field:
  table: jira_issue_field_metadata
  workspace_id: workspace_id                  # The site.
  field_id: field_id                          # The field's id.
  name: name                                  # Its name.

# One row for each value of a field of an issue.
field_value:
  table: jira_issue_field
  workspace_id: workspace_id                  # The site.
  issue_id: issue_id                          # The id of the issue.
  field_id: field_id                          # The id of the field.
  string_value: string_value                  # The value, if it is text.
  number_value: number_value                  # The value, if it is a number.

# One row for each goal.
goal:
  table: atlassian_home_goal
  workspace_id: workspace_id                  # The site.
  goal_id: goal_id                            # The goal's id.
  key: key                                    # Its key.
  name: name                                  # Its name.
  status: status                              # Its status.
  owner_id: owner_id                          # The account that owns it.
  parent_goal_id: parent_goal_id              # The id of the goal that it serves.

# One row for each account of the organization.
account:
  table: atlassian_account
  account_id: account_id                      # The account's id.
  name: name                                  # Its name.

# Set this to false if a table has no column for the site, and no two sites share an id.
join_on_workspace: true

# The share's words for the status in change.field_id, and in status.status_category.
values:
  status_field: [status]
  to_do: [new, to do, to_do, todo]
  in_progress: [indeterminate, in progress, in_progress]
  done: [done]

# The tables whose history dbt keeps. A blank means the issues, and [] none.
snapshots: [jira_issue_enhanced_table]
