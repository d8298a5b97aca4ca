{%- set points_by_outcome = {
    'committed': 'points_at_start',
    'added': 'points_at_start',
    'removed': 'points_at_end',
    'completed': 'points_at_end',
    'carried_over': 'points_at_end',
} -%}
with members as (
    select *
    from {{ ref('atlassian_datalake', 'sprint_issues') }}
    -- A sub-task is part of its parent's work, so Jira's own sprint reports leave it out too.
    where not coalesce(is_subtask, false)
),

totals as (
    select
        workspace_id,
        sprint_id,
        count(coalesce(points_at_start, points_at_end)) as estimated_issues
        {%- for outcome, points in points_by_outcome.items() %},
        count(case when is_{{ outcome }} then 1 end) as {{ outcome }}_issues,
        coalesce(sum(case when is_{{ outcome }} then {{ points }} end), 0) as {{ outcome }}_points
        {%- endfor %}
    from members
    group by workspace_id, sprint_id
),

-- In Jira a sprint belongs to a board, so the share may not name its project.
main_projects as (
    select
        workspace_id,
        sprint_id,
        project_id,
        row_number() over (
            partition by workspace_id, sprint_id order by count(*) desc, project_id
        ) as place
    from members
    group by workspace_id, sprint_id, project_id
)

select
    sprints.workspace_id,
    sprints.sprint_id,
    sprints.sprint_name,
    coalesce(sprints.project_id, main_projects.project_id) as project_id,
    projects.project_key,
    projects.name as project_name,
    sprints.state,
    sprints.started_at,
    sprints.planned_end_at,
    sprints.completed_at
    {%- for outcome in points_by_outcome %},
    coalesce(totals.{{ outcome }}_issues, 0) as {{ outcome }}_issues,
    case when totals.estimated_issues > 0 then totals.{{ outcome }}_points end as {{ outcome }}_points
    {%- endfor %}
from {{ ref('atlassian_datalake', 'step_sprints') }} as sprints
left join totals
    on totals.workspace_id = sprints.workspace_id and totals.sprint_id = sprints.sprint_id
left join main_projects
    on main_projects.workspace_id = sprints.workspace_id
    and main_projects.sprint_id = sprints.sprint_id
    and main_projects.place = 1
left join {{ ref('atlassian_datalake', 'int_project') }} as projects
    on projects.workspace_id = sprints.workspace_id
    and projects.project_id = coalesce(sprints.project_id, main_projects.project_id)
