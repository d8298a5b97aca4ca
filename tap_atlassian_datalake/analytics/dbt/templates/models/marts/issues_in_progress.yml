models:
- name: issues_in_progress
  description: One row for each issue whose history ends in a status of the category `in_progress`.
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
    description: The project that the issue is in now.
  - name: project_key
    description: The project's key, such as WEB.
  - name: project_name
    description: The project's name.
  - name: status
    description: The name of the issue's status.
  - name: issue_type
    description: The name of the issue's present type.
  - name: is_subtask
    description: Whether the issue is a sub-task. Null if the share does not say.
  - name: assignee_name
    description: The name of the account to which the issue is assigned.
  - name: started_at
    description: When the issue was first in progress, in UTC. Its cycle time will count from here.
  - name: status_entered_at
    description: When the issue entered its present status, in UTC.
