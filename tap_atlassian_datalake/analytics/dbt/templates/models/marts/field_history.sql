select
    periods.workspace_id,
    periods.issue_id,
    issues.issue_key,
    issues.project_id,
    periods.field_id,
    periods.field_name,
    periods.period_number,
    periods.string_value,
    periods.number_value,
    periods.author_account_id,
    periods.entered_at,
    periods.left_at,
    {{ atlassian_datalake.days_between('periods.entered_at', 'periods.left_at') }} as days_with_value
from {{ ref('atlassian_datalake', 'step_field_periods') }} as periods
inner join {{ ref('atlassian_datalake', 'step_issues') }} as issues
    on issues.workspace_id = periods.workspace_id and issues.issue_id = periods.issue_id
where periods.is_in_history
