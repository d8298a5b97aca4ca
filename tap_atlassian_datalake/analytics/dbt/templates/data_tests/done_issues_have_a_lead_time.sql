{{ config(severity='warn') }}

-- The log does not show these issues being finished, and `resolved_at` is empty or too early.
select workspace_id, issue_id, issue_key, created_at, finished_at
from {{ ref('atlassian_datalake', 'cycle_times') }}
where lead_days is null
