models:
- name: daily_backlog
  description: >-
    One row for each project and day, up to the newest move in the share, with its issues at the
    day's end. A deleted issue is missing from past days too, and an issue counts under its present
    project throughout.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: project_id
    description: The project's id.
  - name: project_key
    description: The project's key, such as WEB.
  - name: project_name
    description: The project's name.
  - name: day
    description: The day, in UTC.
  - name: to_do_issues
    description: Issues in a status of the category `to_do`.
  - name: in_progress_issues
    description: Issues in a status of the category `in_progress`.
  - name: done_issues
    description: Issues in a status of the category `done`.
  - name: open_issues
    description: Issues to do or in progress.
