{%- set lookup = atlassian_datalake.lookup -%}
-- Tables are read one after another, so an issue can arrive a run before what it refers to.
select
    issues.workspace_id,
    issues.issue_id,
    issues.issue_key,
    issues.summary,
    issues.project_id,
    projects.project_key,
    projects.name as project_name,
    coalesce(statuses.status_id, issues.status_id) as status_id,
    coalesce(statuses.name, issues.status) as status,
    statuses.status_category,
    coalesce(issue_types.name, issues.issue_type) as issue_type,
    coalesce(priorities.name, issues.priority) as priority,
    issues.assignee_account_id,
    accounts.name as assignee_name,
    issues.parent_issue_id,
    issues.created_at,
    issues.resolved_at,
    coalesce(resolutions.name, issues.resolution) as resolution,
    coalesce(issues.is_subtask, issue_types.subtask_flag = 1) as is_subtask,
    issues.sprint_id,
    issues.updated_at
from {{ ref('atlassian_datalake', 'int_issue') }} as issues
left join {{ ref('atlassian_datalake', 'int_project') }} as projects
    on projects.workspace_id = issues.workspace_id and projects.project_id = issues.project_id
left join {{ lookup(
    ref('atlassian_datalake', 'int_status'), 'status', {'status_category': 'status_category'}
) }} as statuses
    on statuses.workspace_id = issues.workspace_id
    and statuses.spelling = coalesce(issues.status_id, issues.status)
left join {{ lookup(
    ref('atlassian_datalake', 'int_issue_type'),
    'issue_type',
    {'subtask_flag': 'case when is_subtask then 1 when not is_subtask then 0 end'},
) }} as issue_types
    on issue_types.workspace_id = issues.workspace_id
    and issue_types.spelling = coalesce(issues.issue_type_id, issues.issue_type)
left join {{ lookup(ref('atlassian_datalake', 'int_priority'), 'priority') }} as priorities
    on priorities.workspace_id = issues.workspace_id
    and priorities.spelling = coalesce(issues.priority_id, issues.priority)
left join {{ lookup(ref('atlassian_datalake', 'int_resolution'), 'resolution') }} as resolutions
    on resolutions.workspace_id = issues.workspace_id
    and resolutions.spelling = coalesce(issues.resolution_id, issues.resolution)
-- Accounts belong to the organization, not to a site.
left join {{ ref('atlassian_datalake', 'int_account') }} as accounts
    on accounts.account_id = issues.assignee_account_id
