select
    worklogs.workspace_id,
    worklogs.worklog_id,
    worklogs.issue_id,
    issues.issue_key,
    issues.project_id,
    issues.project_key,
    issues.project_name,
    issues.issue_type,
    worklogs.author_account_id,
    accounts.name as author_name,
    worklogs.started_at,
    worklogs.time_spent_seconds / 3600 as hours_spent
from {{ ref('atlassian_datalake', 'int_worklog') }} as worklogs
inner join {{ ref('atlassian_datalake', 'step_issues') }} as issues
    on issues.workspace_id = worklogs.workspace_id and issues.issue_id = worklogs.issue_id
-- Accounts belong to the organization, not to a site.
left join {{ ref('atlassian_datalake', 'int_account') }} as accounts
    on accounts.account_id = worklogs.author_account_id
