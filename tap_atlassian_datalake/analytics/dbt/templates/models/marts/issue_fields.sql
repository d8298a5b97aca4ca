select
    field_values.workspace_id,
    field_values.issue_id,
    issues.issue_key,
    field_values.field_id,
    field_values.field_name,
    field_values.string_value,
    field_values.number_value,
    field_values.option_id
from {{ ref('atlassian_datalake', 'step_field_values') }} as field_values
inner join {{ ref('atlassian_datalake', 'step_issues') }} as issues
    on issues.workspace_id = field_values.workspace_id and issues.issue_id = field_values.issue_id
