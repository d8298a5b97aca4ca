select
    coalesce("workspace_id", '') as "workspace_id",
    nullif("goal_id", '') as "goal_id",
    nullif("key", '') as "key",
    nullif("name", '') as "name",
    nullif("status", '') as "status",
    nullif("owner_id", '') as "owner_id",
    nullif("parent_goal_id", '') as "parent_goal_id"
from {{ ref('atlassian_datalake', 'stg_atlassian_home_goal') }}
