{{ config(severity='warn') }}

-- These changes have neither a field's id nor its name, so every mart passes over them.
select workspace_id, issue_id, created_at
from {{ ref('atlassian_datalake', 'int_field_change') }}
where field_id is null and field_name is null
