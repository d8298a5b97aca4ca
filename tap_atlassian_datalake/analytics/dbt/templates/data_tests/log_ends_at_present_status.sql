{{ config(severity='warn') }}

-- The log has lost the last changes of these issues, or holds values that the roles misread.
with changes as (
    select
        *,
        max(case
            when created_at <= {{ atlassian_datalake.timestamp_literal(run_started_at) }} then created_at
        end) over () as newest_change_at
    from {{ ref('atlassian_datalake', 'step_status_changes') }}
)

select workspace_id, issue_id, to_status as last_logged_status, created_at
from changes
where is_last
    and not leads_to_present_status
    -- The two tables are refreshed at different times, so either may lack a recent change.
    and {{ atlassian_datalake.days_between(
        'greatest(created_at, coalesce(issue_updated_at, created_at))', 'newest_change_at'
    ) }} * 24 > {{ atlassian_datalake.lag_hours() }}
