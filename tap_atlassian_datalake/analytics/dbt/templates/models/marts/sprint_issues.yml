models:
- name: sprint_issues
  description: >-
    One row for each issue that was in a sprint at any time between the sprint's start and its
    completion. The rows of an active sprint tell how it stands now.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: sprint_id
    description: The sprint's id.
  - name: sprint_name
    description: The sprint's name.
  - name: issue_id
    description: The issue's id.
  - name: issue_key
    description: The issue's key, such as WEB-1.
  - name: project_id
    description: The project that the issue is in now.
  - name: issue_type
    description: The name of the issue's present type.
  - name: is_subtask
    description: Whether the issue is a sub-task. Null if the share does not say.
  - name: joined_at
    description: The sprint's start, or when the issue was first added after it, in UTC.
  - name: removed_at
    description: When the issue left the sprint for good before its completion, in UTC.
  - name: is_committed
    description: Whether the issue was in the sprint at its start.
  - name: is_added
    description: Whether the issue joined after the start.
  - name: is_removed
    description: Whether the issue left before the sprint was completed, and did not return.
  - name: is_completed
    description: >-
      Whether the issue became done while in the sprint, and was still done and in the sprint at its
      completion. Of sprints that overlap, only the one that the issue joined last counts.
  - name: is_carried_over
    description: Whether the issue was in the sprint and not done when the sprint was completed.
  - name: times_carried_over
    description: How many sprints, up to and including this one, carried the issue over.
  - name: points_at_start
    description: The issue's estimate at `joined_at`.
  - name: points_at_end
    description: The issue's estimate when it was removed, or when the sprint was completed.
