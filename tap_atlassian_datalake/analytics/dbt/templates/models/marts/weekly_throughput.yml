models:
- name: weekly_throughput
  description: >-
    One row for each project and week, quiet weeks too, up to the newest move in the share. Deleted
    issues are not counted.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: project_id
    description: The project's id.
  - name: project_key
    description: The project's key, such as WEB.
  - name: project_name
    description: The project's name.
  - name: week
    description: The week's Monday, in UTC.
  - name: created_issues
    description: Issues created in the week.
  - name: finished_issues
    description: Issues that are done now, and last became so in the week.
