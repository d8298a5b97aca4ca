{{ config(severity='warn') }}

-- Sprints on these sites have begun, but no change matches `values.sprint_field` in roles.yml.
-- Each issue then counts as having been in its present sprint since its creation.
select workspace_id
from {{ ref('atlassian_datalake', 'step_sprints') }}
where started_at is not null
    and workspace_id not in (
        select distinct workspace_id
        from {{ ref('atlassian_datalake', 'step_field_periods') }}
        where field_key = ':sprint' and period_number > 1
    )
group by workspace_id
