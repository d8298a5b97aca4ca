select
    coalesce("workspace_id", '') as "workspace_id",
    nullif("status_id", '') as "status_id",
    nullif("name", '') as "name",
    case
        when lower(nullif("status_category", '')) in (lower('new'), lower('to do'), lower('to_do'), lower('todo')) then 'to_do'
        when lower(nullif("status_category", '')) in (lower('indeterminate'), lower('in progress'), lower('in_progress')) then 'in_progress'
        when lower(nullif("status_category", '')) in (lower('done')) then 'done'
    end as "status_category"
from {{ ref('atlassian_datalake', 'stg_jira_issue_status') }}
