{{ config(severity='warn') }}

-- Issues name these sprints, but no sprint has such an id or name, or several have.
select workspace_id, spelling, count(distinct issue_id) as issues
from {{ ref('atlassian_datalake', 'step_sprint_stays') }}
where sprint_id is null
group by workspace_id, spelling
