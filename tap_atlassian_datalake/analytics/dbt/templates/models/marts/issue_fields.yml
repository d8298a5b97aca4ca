models:
- name: issue_fields
  description: One row for each value of a field of an issue. A field may have several values.
  columns:
  - name: workspace_id
    description: The site. Two sites can use the same ids, so join on this too.
  - name: issue_id
    description: The issue's id.
  - name: issue_key
    description: The issue's key, such as WEB-1.
  - name: field_id
    description: The field's id.
  - name: field_name
    description: The field's name.
  - name: string_value
    description: The value, if it is text or if the share holds every value as text.
  - name: number_value
    description: The value, if it is a number.
  - name: option_id
    description: The id of the option, if the value is one. `string_value` then has its name.
