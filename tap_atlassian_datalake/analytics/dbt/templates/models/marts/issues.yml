models:
- name: issues
  description: One row for each issue, with its project, status, type, priority and assignee.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: issue_id
    description: The issue's id.
  - name: issue_key
    description: The issue's key, such as WEB-1.
  - name: summary
    description: The issue's title.
  - name: project_id
    description: The project's id.
  - name: project_key
    description: The project's key, such as WEB.
  - name: project_name
    description: The project's name.
  - name: status_id
    description: The id of the issue's status.
  - name: status
    description: The name of that status.
  - name: status_category
    description: >-
      `to_do`, `in_progress` or `done`. Null if roles.yml does not list the share's word for it.
  - name: issue_type
    description: The name of the issue's type.
  - name: priority
    description: The name of the issue's priority.
  - name: assignee_account_id
    description: The account to which the issue is assigned.
  - name: assignee_name
    description: The name of that account.
  - name: parent_issue_id
    description: The id of the issue's parent, such as its epic.
  - name: created_at
    description: When the issue was created, in UTC.
  - name: resolved_at
    description: When Jira says that the issue was resolved, in UTC.
  - name: resolution
    description: The name of the issue's present resolution, such as Done or Won't Do.
  - name: is_subtask
    description: Whether the issue is a sub-task. Null if the share does not say.
  - name: story_points
    description: The issue's estimate, from the first field in `values.points_field` that has one.
