{{ config(severity='warn') }}

-- These changes start from another status than the one before led to: the log has a gap.
select workspace_id, issue_id, from_status, created_at
from {{ ref('atlassian_datalake', 'step_status_changes') }}
where not follows_previous
