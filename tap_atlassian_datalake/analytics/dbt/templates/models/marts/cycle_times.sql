{#- A move between two done statuses, as from Resolved to Closed, finishes nothing. -#}
{%- set finishes = "status_category = 'done' and previous_status_category is distinct from 'done'" -%}
with done_issues as (
    select
        workspace_id,
        issue_id,
        min(entered_at) as created_at,
        min(case when status_category = 'in_progress' then entered_at end) as started_at,
        -- An issue's first period tells when it was created, not when it was finished.
        max(case when {{ finishes }} and period_number > 1 then entered_at end) as last_done_at,
        count(
            case when previous_status_category = 'done' and status_category <> 'done' then 1 end
        ) as times_reopened
    from {{ ref('atlassian_datalake', 'status_history') }}
    group by workspace_id, issue_id
    having count(case when status_category = 'done' and left_at is null then 1 end) > 0
),

spans as (
    select
        issues.workspace_id,
        issues.issue_id,
        issues.issue_key,
        issues.project_id,
        issues.project_key,
        issues.project_name,
        done_issues.created_at,
        done_issues.started_at,
        coalesce(done_issues.last_done_at, issues.resolved_at) as finished_at,
        done_issues.times_reopened,
        issues.issue_type,
        issues.is_subtask,
        issues.resolution{{ atlassian_datalake.chosen_columns('issues') }}
    from done_issues
    inner join {{ ref('atlassian_datalake', 'issues') }} as issues
        on issues.workspace_id = done_issues.workspace_id and issues.issue_id = done_issues.issue_id
)

select
    workspace_id,
    issue_id,
    issue_key,
    project_id,
    project_key,
    project_name,
    created_at,
    started_at,
    finished_at,
    {{ atlassian_datalake.days_between('started_at', 'finished_at') }} as cycle_days,
    -- An import can create an issue after its resolution.
    case
        when finished_at >= created_at then {{ atlassian_datalake.days_between('created_at', 'finished_at') }}
    end as lead_days,
    times_reopened,
    issue_type,
    is_subtask,
    resolution{{ atlassian_datalake.chosen_columns('spans') }}
from spans
