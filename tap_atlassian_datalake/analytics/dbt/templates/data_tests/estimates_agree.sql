{{ config(severity='warn') }}

-- Two fields give these issues different estimates, or the log has lost an estimate's last change.
with issues as (
    select
        workspace_id,
        issue_id,
        story_points,
        count(story_points) over (partition by workspace_id) as estimated_on_site
    from {{ ref('atlassian_datalake', 'issues') }}
),

latest as (
    select workspace_id, issue_id, min(number_value) as lowest, max(number_value) as highest
    from {{ ref('atlassian_datalake', 'step_field_periods') }}
    where field_key = ':points' and left_at is null
    group by workspace_id, issue_id
)

select issues.workspace_id, issues.issue_id, issues.story_points, latest.lowest, latest.highest
from issues
inner join latest on latest.workspace_id = issues.workspace_id and latest.issue_id = issues.issue_id
-- A share may have the log and not the present values.
where issues.estimated_on_site > 0
    and (latest.lowest < latest.highest or latest.lowest is distinct from issues.story_points)
