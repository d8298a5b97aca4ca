{{ config(severity='warn') }}

-- Two fields give these issues different estimates, or the log has lost an estimate's last change.
-- This is no join, since PostgreSQL would join the new tables row by row, in quadratic time.
with estimates as (
    select workspace_id, issue_id, story_points, null as latest
    from {{ ref('atlassian_datalake', 'issues') }}

    union all

    select workspace_id, issue_id, null, number_value
    from {{ ref('atlassian_datalake', 'step_field_periods') }}
    where field_key = ':points' and left_at is null
),

compared as (
    select
        workspace_id,
        issue_id,
        max(story_points) as present,
        min(latest) as lowest,
        max(latest) as highest,
        sum(count(story_points)) over (partition by workspace_id) as estimated_on_site
    from estimates
    group by workspace_id, issue_id
)

select workspace_id, issue_id, present, lowest, highest
from compared
-- A share may have the log and not the present values.
where estimated_on_site > 0 and (lowest < highest or lowest is distinct from present)
