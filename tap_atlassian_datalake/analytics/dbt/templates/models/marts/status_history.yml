models:
- name: status_history
  description: >-
    One row for each period that an issue spent in a status, from its creation on. An issue that
    never moved has one. The change log can be hours fresher than the issue table, so the last
    period may be ahead of `issues`.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: issue_id
    description: The issue's id.
  - name: issue_key
    description: The issue's key, such as WEB-1.
  - name: project_id
    description: The project that the issue is in now.
  - name: period_number
    description: >-
      The period's place in the issue's history, from 1. Moves at one instant follow the chain of
      their old and new statuses.
  - name: status_id
    description: The status's id.
  - name: status
    description: The status's name.
  - name: status_category
    description: >-
      `to_do`, `in_progress` or `done`. Null if roles.yml does not list the share's word for it.
  - name: previous_status
    description: The status of the period before. Null for the first.
  - name: previous_status_category
    description: The category of that status.
  - name: author_account_id
    description: The account that made the move. Null for the first period.
  - name: entered_at
    description: When the period began, in UTC.
  - name: left_at
    description: When the period ended, in UTC. Null for the present one.
  - name: days_in_status
    description: The period's length in calendar days. Null for the present one.
  - name: is_inferred
    description: >-
      Whether the log lacks this period. It is then a done status that began at `resolved_at`, or
      the time before the first known status, which counts as `to_do`.
  - name: issue_type
    description: The name of the issue's present type.
  - name: is_subtask
    description: Whether the issue is a sub-task. Null if the share does not say.
  - name: resolution
    description: The name of the issue's present resolution, such as Done or Won't Do.
