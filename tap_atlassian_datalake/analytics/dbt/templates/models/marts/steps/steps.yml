# Work that several marts share. Their columns may change in any release, so build on the marts.
models:
- name: step_issues
  description: One row for each issue, with the names of its status, type and the like.
- name: step_status_changes
  description: One row for each change of status, in order, with both statuses looked up.
- name: step_fields
  description: One row for each id or name by which a table refers to a field.
- name: step_options
  description: One row for each id by which a value refers to an option of a field.
- name: step_field_values
  description: One row for each value of a field, with its field and option looked up.
- name: step_field_periods
  description: The periods of the sprint field, the estimate and the fields in `fields.history`.
- name: step_sprints
  description: One row for each sprint, with its state and the time of its completion.
- name: step_chosen_values
  description: One row for each estimate and each value of a chosen field, as text and as a number.
- name: step_sprint_stays
  description: One row for each sprint in each period of an issue's sprint field.
