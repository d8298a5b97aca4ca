{{ config(severity='warn') }}

-- No sprint on these sites has an issue. The log may name sprints by an id that is in neither
-- `sprint.sprint_id` nor `sprint.sprint_ref`.
select workspace_id
from {{ ref('atlassian_datalake', 'sprints') }}
where started_at is not null
group by workspace_id
having sum(committed_issues + added_issues) = 0
