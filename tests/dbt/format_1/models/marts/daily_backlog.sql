-- A running sum of entries and exits, so that the work grows with moves, not with issues times days.
with events as (
    select workspace_id, project_id, status_category, entered_at as happened_at, 1 as change
    from {{ ref('atlassian_datalake', 'status_history') }}

    union all

    select workspace_id, project_id, status_category, left_at, -1
    from {{ ref('atlassian_datalake', 'status_history') }}
    where left_at is not null
),

changes as (
    select
        workspace_id,
        project_id,
        status_category,
        date_trunc('day', happened_at) as day,
        sum(change) as change
    from events
    group by 1, 2, 3, 4
),

{{ atlassian_datalake.calendar('changes', 'day') }},

every_day as (
    select workspace_id, project_id, status_category, day, change from changes
    union all
    select workspace_id, project_id, null, day, 0 from calendar
),

backlog as (
    select
        workspace_id,
        project_id,
        cast(day as date) as day,
        {%- for category in ['to_do', 'in_progress', 'done'] %}
        cast(
            sum(sum(case when status_category = '{{ category }}' then change else 0 end)) over so_far
            as bigint
        ) as {{ category }}_issues{{ ',' if not loop.last }}
        {%- endfor %}
    from every_day
    group by workspace_id, project_id, every_day.day
    window so_far as (partition by workspace_id, project_id order by every_day.day)
)

select
    workspace_id,
    project_id,
    project.project_key,
    project.name as project_name,
    day,
    to_do_issues,
    in_progress_issues,
    done_issues,
    to_do_issues + in_progress_issues as open_issues
from backlog
left join {{ ref('atlassian_datalake', 'int_project') }} as project using (workspace_id, project_id)
