models:
- name: daily_flow
  description: >-
    One row for each project, slice and day on which one of the slice's issues was created or moved.
    An issue counts in each of its present slices, so add up only the rows of `issue_type` to count
    each issue once.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: project_id
    description: The project that the issues are in now.
  - name: project_key
    description: The project's key, such as WEB.
  - name: project_name
    description: The project's name.
  - name: slice_by
    description: >-
      `issue_type`, or the name of a column under `fields.text_columns` in roles.yml.
  - name: slice_value
    description: One value of that column, such as one label. Null for an issue that has no type.
  - name: day
    description: The day, in UTC.
  - name: created_issues
    description: The issues that were created that day.
  - name: finished_issues
    description: The issues that are done now, and last became done that day.
  - name: to_do_change
    description: By how many the issues to do grew that day.
  - name: to_do_issues
    description: The issues that were to do at the end of that day.
  - name: in_progress_change
    description: By how many the issues in progress grew that day.
  - name: in_progress_issues
    description: The issues that were in progress at the end of that day.
  - name: done_change
    description: By how many the issues that are done grew that day.
  - name: done_issues
    description: The issues that were done at the end of that day.
