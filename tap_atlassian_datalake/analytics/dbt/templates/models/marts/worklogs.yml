models:
- name: worklogs
  description: One row for each entry of time that was logged on an issue.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: worklog_id
    description: The entry's id.
  - name: issue_id
    description: The issue's id.
  - name: issue_key
    description: The issue's key, such as WEB-1.
  - name: project_id
    description: The project that the issue is in now.
  - name: project_key
    description: The project's key, such as WEB.
  - name: project_name
    description: The project's name.
  - name: issue_type
    description: The name of the issue's present type.
  - name: author_account_id
    description: The account that logged the time.
  - name: author_name
    description: The name of that account.
  - name: started_at
    description: When the work began, or else when it was logged, in UTC.
  - name: hours_spent
    description: The time logged, in hours.
