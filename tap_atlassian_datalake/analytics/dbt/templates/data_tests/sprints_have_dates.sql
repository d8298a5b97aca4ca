{{ config(severity='warn') }}

-- A sprint with no start has no issues, and a closed one with no end is counted up to now.
select workspace_id, sprint_id, sprint_name
from {{ ref('atlassian_datalake', 'sprints') }}
where (state <> 'future' and started_at is null) or (state = 'closed' and completed_at is null)
