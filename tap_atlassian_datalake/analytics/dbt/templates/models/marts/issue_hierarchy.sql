-- An issue has one parent, so a walk down from the top issues can never enter a cycle.
with recursive issues as (
    select * from {{ ref('atlassian_datalake', 'issues') }}
),

tree as (
    select issues.workspace_id, issues.issue_id, issues.issue_id as root_issue_id, 0 as depth
    from issues
    left join issues as parents
        on parents.workspace_id = issues.workspace_id and parents.issue_id = issues.parent_issue_id
    where parents.issue_id is null

    union all

    select children.workspace_id, children.issue_id, tree.root_issue_id, tree.depth + 1
    from tree
    inner join issues as children
        on children.workspace_id = tree.workspace_id and children.parent_issue_id = tree.issue_id
),

-- One row for each issue and each issue above it. The walk up begins only where it has an end.
ancestors as (
    select
        issues.workspace_id,
        issues.parent_issue_id as ancestor_id,
        issues.status_category,
        issues.story_points
    from issues
    inner join tree on tree.workspace_id = issues.workspace_id and tree.issue_id = issues.issue_id
    where tree.depth > 0

    union all

    select ancestors.workspace_id, issues.parent_issue_id, ancestors.status_category, ancestors.story_points
    from ancestors
    inner join issues
        on issues.workspace_id = ancestors.workspace_id and issues.issue_id = ancestors.ancestor_id
    where issues.parent_issue_id is not null
),

totals as (
    select
        workspace_id,
        ancestor_id,
        count(*) as descendants,
        count(case when status_category = 'done' then 1 end) as done_descendants,
        sum(story_points) as descendant_points,
        sum(story_points * case when status_category = 'done' then 1 else 0 end) as done_descendant_points
    from ancestors
    group by workspace_id, ancestor_id
)

select
    issues.workspace_id,
    issues.issue_id,
    issues.issue_key,
    issues.summary,
    issues.project_id,
    issues.project_key,
    issues.project_name,
    issues.issue_type,
    {{ atlassian_datalake.is_one_of('issues.issue_type', atlassian_datalake.role_values().epic_type) }} as is_epic,
    issues.status_category,
    issues.parent_issue_id,
    tree.root_issue_id,
    tree.depth,
    tree.depth is null as has_cycle,
    {%- for count in ['descendants', 'done_descendants'] %}
    case when tree.depth is not null then coalesce(totals.{{ count }}, 0) end as {{ count }},
    {%- endfor %}
    totals.descendant_points,
    totals.done_descendant_points
from issues
left join tree on tree.workspace_id = issues.workspace_id and tree.issue_id = issues.issue_id
left join totals on totals.workspace_id = issues.workspace_id and totals.ancestor_id = issues.issue_id
