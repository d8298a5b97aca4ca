with counts as (
    select
        workspace_id,
        project_id,
        {{ atlassian_datalake.monday('entered_at') }} as week,
        -- Weeks with other moves are kept, so that the calendar reaches the newest move.
        count(case when period_number = 1 then 1 end) as created,
        0 as finished
    from {{ ref('atlassian_datalake', 'status_history') }}
    where entered_at is not null
    group by 1, 2, 3

    union all

    select workspace_id, project_id, {{ atlassian_datalake.monday('finished_at') }}, 0, count(*)
    from {{ ref('atlassian_datalake', 'cycle_times') }}
    where finished_at is not null
    group by 1, 2, 3
),

{{ atlassian_datalake.calendar('counts', 'week') }},

every_week as (
    select workspace_id, project_id, week, created, finished from counts
    union all
    select workspace_id, project_id, week, 0, 0 from calendar
)

select
    every_week.workspace_id,
    every_week.project_id,
    projects.project_key,
    projects.name as project_name,
    cast(every_week.week as date) as week,
    cast(sum(every_week.created) as bigint) as created_issues,
    cast(sum(every_week.finished) as bigint) as finished_issues
from every_week
left join {{ ref('atlassian_datalake', 'int_project') }} as projects
    on projects.workspace_id = every_week.workspace_id and projects.project_id = every_week.project_id
where every_week.week >= cast('{{ atlassian_datalake.first_day() }}' as date)
group by 1, 2, 3, 4, 5
