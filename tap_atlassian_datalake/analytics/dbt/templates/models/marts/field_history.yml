models:
- name: field_history
  description: >-
    One row for each period in which a field of an issue had one value. It covers the fields that
    roles.yml lists under `fields.history`. A field that an issue never had gives no row.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: issue_id
    description: The issue's id.
  - name: issue_key
    description: The issue's key, such as WEB-1.
  - name: project_id
    description: The project that the issue is in now.
  - name: field_id
    description: The field's id.
  - name: field_name
    description: The field's name.
  - name: period_number
    description: The period's place in the history of this field of the issue, from 1.
  - name: string_value
    description: The value as text. Null while the field was empty.
  - name: number_value
    description: The value, if it is a number.
  - name: author_account_id
    description: The account that made the change. Null for the first period.
  - name: entered_at
    description: When the period began, in UTC.
  - name: left_at
    description: When the period ended, in UTC. Null for the present one.
  - name: days_with_value
    description: The period's length in calendar days. Null for the present one.
