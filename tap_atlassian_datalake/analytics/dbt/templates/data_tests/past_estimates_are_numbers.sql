{{ config(severity='warn') }}

-- These estimates cannot be read as numbers, and add nothing to a sprint's points.
select workspace_id, issue_id, field_name, string_value, entered_at
from {{ ref('atlassian_datalake', 'step_field_periods') }}
where field_key = ':points' and string_value is not null and number_value is null
