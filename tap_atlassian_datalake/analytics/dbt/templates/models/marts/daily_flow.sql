{%- set categories = ['to_do', 'in_progress', 'done'] -%}
with events as (
    select
        workspace_id, issue_id, project_id, entered_at as happened_at, status_category,
        previous_status_category, case when period_number = 1 then 1 else 0 end as created, 0 as finished
    from {{ ref('atlassian_datalake', 'status_history') }}

    union all

    select workspace_id, issue_id, project_id, finished_at, null, null, 0, 1
    from {{ ref('atlassian_datalake', 'cycle_times') }}
),

days as (
    select
        events.workspace_id,
        events.project_id,
        slices.slice_by,
        slices.slice_value,
        cast(events.happened_at as date) as day,
        sum(events.created) as created_issues,
        sum(events.finished) as finished_issues
        {%- for category in categories %},
        count(case when events.status_category = '{{ category }}' then 1 end)
            - count(case when events.previous_status_category = '{{ category }}' then 1 end)
            as {{ category }}_change
        {%- endfor %}
    from events
    inner join {{ ref('atlassian_datalake', 'issue_slices') }} as slices
        on slices.workspace_id = events.workspace_id and slices.issue_id = events.issue_id
    where events.happened_at is not null
    group by 1, 2, 3, 4, 5
)

select
    days.workspace_id,
    days.project_id,
    projects.project_key,
    projects.name as project_name,
    days.slice_by,
    days.slice_value,
    days.day,
    cast(days.created_issues as bigint) as created_issues,
    cast(days.finished_issues as bigint) as finished_issues
    {%- for category in categories %},
    days.{{ category }}_change,
    cast(sum(days.{{ category }}_change) over (
        partition by days.workspace_id, days.project_id, days.slice_by, days.slice_value
        order by days.day rows unbounded preceding
    ) as bigint) as {{ category }}_issues
    {%- endfor %}
from days
left join {{ ref('atlassian_datalake', 'int_project') }} as projects
    on projects.workspace_id = days.workspace_id and projects.project_id = days.project_id
