{%- set categories = ['to_do', 'in_progress', 'done'] -%}
-- A running sum of entries and exits, so that the work grows with moves, not with issues times days.
with events as (
    select workspace_id, project_id, status_category, cast(entered_at as date) as day, 1 as delta
    from {{ ref('atlassian_datalake', 'status_history') }}
    where entered_at is not null

    union all

    select workspace_id, project_id, status_category, cast(left_at as date), -1
    from {{ ref('atlassian_datalake', 'status_history') }}
    where left_at is not null
),

{{ atlassian_datalake.calendar('events', 'day') }},

every_day as (
    select workspace_id, project_id, status_category, day, delta from events
    union all
    select workspace_id, project_id, null, day, 0 from calendar
),

deltas as (
    select
        workspace_id,
        project_id,
        day
        {%- for category in categories %},
        sum(case when status_category = '{{ category }}' then delta else 0 end) as {{ category }}_delta
        {%- endfor %}
    from every_day
    group by workspace_id, project_id, day
),

backlog as (
    select
        workspace_id,
        project_id,
        day
        {%- for category in categories %},
        cast(sum({{ category }}_delta) over (
            partition by workspace_id, project_id order by day rows unbounded preceding
        ) as bigint) as {{ category }}_issues
        {%- endfor %}
    from deltas
)

select
    backlog.workspace_id,
    backlog.project_id,
    projects.project_key,
    projects.name as project_name,
    backlog.day,
    backlog.to_do_issues,
    backlog.in_progress_issues,
    backlog.done_issues,
    backlog.to_do_issues + backlog.in_progress_issues as open_issues
from backlog
left join {{ ref('atlassian_datalake', 'int_project') }} as projects
    on projects.workspace_id = backlog.workspace_id and projects.project_id = backlog.project_id
-- Earlier days get no row, but the running sum has counted their issues.
where backlog.day >= cast('{{ atlassian_datalake.first_day() }}' as date)
