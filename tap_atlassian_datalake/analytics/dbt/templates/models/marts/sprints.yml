models:
- name: sprints
  description: >-
    One row for each sprint, with the totals of `sprint_issues`. Sub-tasks are not counted. The
    points are null if no issue of the sprint has an estimate.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: sprint_id
    description: The sprint's id.
  - name: sprint_name
    description: The sprint's name.
  - name: project_id
    description: The sprint's project, or else the project that has most of its issues.
  - name: project_key
    description: The project's key, such as WEB.
  - name: project_name
    description: The project's name.
  - name: state
    description: >-
      `future`, `active` or `closed`.
  - name: started_at
    description: When the sprint began, in UTC. Null for a future sprint.
  - name: planned_end_at
    description: When the sprint was meant to end, in UTC.
  - name: completed_at
    description: When a closed sprint was completed, or else its planned end, in UTC.
  - name: committed_issues
    description: Issues that were in the sprint at its start.
  - name: committed_points
    description: The estimates of those issues then.
  - name: added_issues
    description: Issues that joined after the start.
  - name: added_points
    description: The estimates of those issues when they joined.
  - name: removed_issues
    description: Issues that left before the sprint was completed.
  - name: removed_points
    description: The estimates of those issues when they left.
  - name: completed_issues
    description: Issues that became done during the sprint.
  - name: completed_points
    description: The estimates of those issues at the sprint's completion.
  - name: carried_over_issues
    description: Issues that were not done at the sprint's completion.
  - name: carried_over_points
    description: The estimates of those issues then.
