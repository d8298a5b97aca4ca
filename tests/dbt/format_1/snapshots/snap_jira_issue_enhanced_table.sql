{% snapshot snap_jira_issue_enhanced_table %}
select
    "workspace_id",
    "issue_id",
    "issue_key",
    "project_id",
    "summary",
    "issue_type_id",
    "status_id",
    "priority_id",
    "reporter_account_id",
    "assignee_account_id",
    "parent_issue_id",
    "sprint_id",
    "created_at",
    "updated_at",
    "resolved_at"
from {{ ref('atlassian_datalake', 'stg_jira_issue_enhanced_table') }}
{% endsnapshot %}
