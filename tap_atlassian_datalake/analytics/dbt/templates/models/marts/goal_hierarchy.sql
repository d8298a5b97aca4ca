-- int_goal has one row, and so one parent, for each goal. A walk down from the top goals can
-- therefore never enter a cycle.
with recursive goals as (
    select * from {{ ref('atlassian_datalake', 'int_goal') }}
),

tree as (
    select
        goals.workspace_id,
        goals.goal_id,
        goals.goal_id as root_goal_id,
        0 as depth,
        coalesce(goals.name, goals.goal_id) as path
    from goals
    left join goals as parents
        on parents.workspace_id = goals.workspace_id and parents.goal_id = goals.parent_goal_id
    where parents.goal_id is null

    union all

    select
        children.workspace_id,
        children.goal_id,
        tree.root_goal_id,
        tree.depth + 1,
        tree.path || ' > ' || coalesce(children.name, children.goal_id)
    from tree
    inner join goals as children
        on children.workspace_id = tree.workspace_id and children.parent_goal_id = tree.goal_id
)

select
    goals.workspace_id,
    goals.goal_id,
    goals.key as goal_key,
    goals.name as goal_name,
    goals.status,
    goals.owner_id as owner_account_id,
    accounts.name as owner_name,
    goals.parent_goal_id,
    tree.root_goal_id,
    tree.depth,
    tree.path,
    tree.depth is null as has_cycle
from goals
left join tree on tree.workspace_id = goals.workspace_id and tree.goal_id = goals.goal_id
-- Accounts belong to the organization, not to a site.
left join {{ ref('atlassian_datalake', 'int_account') }} as accounts
    on accounts.account_id = goals.owner_id
