models:
- name: cycle_times
  description: >-
    One row for each issue that is done now. A reopened issue counts once, with its whole span.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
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
  - name: created_at
    description: When the issue's history begins, in UTC.
  - name: started_at
    description: When the issue was first in progress, in UTC. Null if it never was.
  - name: finished_at
    description: When the issue last became done, in UTC. Null if the share does not say.
  - name: cycle_days
    description: Calendar days from `started_at` to `finished_at`.
  - name: lead_days
    description: Calendar days from `created_at` to `finished_at`. Null if that is negative.
  - name: times_reopened
    description: How often the issue went from done to not done.
  - name: issue_type
    description: The name of the issue's present type.
  - name: is_subtask
    description: Whether the issue is a sub-task. Null if the share does not say.
  - name: resolution
    description: The name of the issue's present resolution, such as Done or Won't Do.
