{{ config(severity='warn') }}

-- The time of these worklogs is empty, or cannot be read as a number of seconds.
select workspace_id, worklog_id, issue_key
from {{ ref('atlassian_datalake', 'worklogs') }}
where hours_spent is null
