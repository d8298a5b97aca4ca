with periods as (
    select
        *,
        min(entered_at) over (partition by workspace_id, issue_id) as started_at
    from {{ ref('atlassian_datalake', 'status_history') }}
    where status_category = 'in_progress'
)

select
    issues.workspace_id,
    issues.issue_id,
    issues.issue_key,
    issues.summary,
    issues.project_id,
    issues.project_key,
    issues.project_name,
    periods.status,
    issues.issue_type,
    issues.is_subtask,
    issues.assignee_name,
    periods.started_at,
    periods.entered_at as status_entered_at{{ atlassian_datalake.chosen_columns('issues') }}
from periods
inner join {{ ref('atlassian_datalake', 'issues') }} as issues
    on issues.workspace_id = periods.workspace_id and issues.issue_id = periods.issue_id
where periods.left_at is null
