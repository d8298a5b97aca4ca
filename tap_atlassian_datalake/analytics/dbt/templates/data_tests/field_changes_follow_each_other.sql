{{ config(severity='warn') }}

-- These changes start from another value than the one before led to. The log has a gap, or the
-- field is one whose changes add or remove a single item, such as components.
select workspace_id, issue_id, field_id, field_name, entered_at
from {{ ref('atlassian_datalake', 'step_field_periods') }}
where not follows_previous
