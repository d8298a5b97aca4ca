select
    coalesce("workspace_id", '') as "workspace_id",
    nullif("change_item_id", '') as "change_item_id",
    nullif("issue_id", '') as "issue_id",
    nullif("field_id", '') as "field_id",
    nullif("from_value", '') as "from_value",
    nullif("to_value", '') as "to_value",
    nullif("author_account_id", '') as "author_account_id",
    "created_at" as "created_at"
from {{ ref('atlassian_datalake', 'stg_jira_issue_history_change_item') }}
where lower(nullif("field_id", '')) in (lower('status'))
