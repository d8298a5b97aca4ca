select
    coalesce("workspace_id", '') as "workspace_id",
    nullif("issue_id", '') as "issue_id",
    nullif("issue_key", '') as "issue_key",
    nullif("summary", '') as "summary",
    nullif("project_id", '') as "project_id",
    nullif("status_id", '') as "status_id",
    nullif("issue_type_id", '') as "issue_type_id",
    nullif("priority_id", '') as "priority_id",
    nullif("assignee_account_id", '') as "assignee_account_id",
    nullif("parent_issue_id", '') as "parent_issue_id",
    "created_at" as "created_at",
    "resolved_at" as "resolved_at"
from {{ ref('atlassian_datalake', 'stg_jira_issue_enhanced_table') }}
