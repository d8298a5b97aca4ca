select
    projects.workspace_id,
    projects.project_id,
    projects.project_key,
    projects.name as project_name,
    projects.lead_account_id,
    accounts.name as lead_name,
    projects.created_at
from {{ ref('atlassian_datalake', 'int_project') }} as projects
-- Accounts belong to the organization, not to a site.
left join {{ ref('atlassian_datalake', 'int_account') }} as accounts
    on accounts.account_id = projects.lead_account_id
