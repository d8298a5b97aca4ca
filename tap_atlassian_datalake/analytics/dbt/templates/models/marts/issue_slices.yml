models:
- name: issue_slices
  description: >-
    One row for each issue's type, and for each value of its chosen text fields, such as its team
    and each of its labels. Join it to another mart to slice that mart.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: issue_id
    description: The issue's id.
  - name: slice_by
    description: >-
      `issue_type`, or the name of a column under `fields.text_columns` in roles.yml.
  - name: slice_value
    description: One value of that column, such as one label. Null for an issue that has no type.
